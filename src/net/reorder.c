/* Each image is a matrix, (channels, pixels) or (pixels, channels), to be transposed. */
#include "net/reorder.h"

#include "core/parallel.h"
#include "kernels/array.h"

/* The pixels taken at a time, so that both sides' cache lines are used up while they are in L1. */
#define STRIP 64

typedef struct job {
    const struct gdnn_array_kernels *kernels;
    int64_t channels, pixels;
    bool to_last;
    const float *from;
    float *to;
} job;

static void transpose_strips(const void *argument, gdnn_range range, int32_t part) {
    const job *j = argument;
    for (int64_t at = range.first, count; at < range.end; at += count) {
        const int64_t pixel = at % j->pixels, in_planes = (at - pixel) * j->channels + pixel,
                      in_pixels = at * j->channels;
        count = gdnn_min(STRIP, gdnn_min(range.end - at, j->pixels - pixel));
        if (j->to_last)
            j->kernels->transpose(j->channels, count, j->from + in_planes, j->pixels, j->to + in_pixels,
                                  j->channels);
        else
            j->kernels->transpose(count, j->channels, j->from + in_pixels, j->channels, j->to + in_planes,
                                  j->pixels);
    }
}

/* Fills `to`, which belongs to `port`. */
static gdnn_status reorder(gdnn_context *ctx, const float *from, const gdnn_port *port, float *to) {
    const gdnn_shape *shape = &port->shape;
    const job j = {gdnn_array_kernels(ctx->isa), shape->size[1], gdnn_shape_span(shape, 2, shape->rank),
                   port->channels_last,          from,           to};
    if (j.pixels <= 1 || j.channels <= 1)
        gdnn_copy(ctx, port->count, from, to);
    else
        gdnn_for(ctx, port->count / j.channels, GDNN_LINE, gdnn_pass_time(port->count, 6), transpose_strips,
                 &j);
    return GDNN_OK;
}

static gdnn_status forward(const gdnn_pass *pass, const gdnn_op *op) {
    return reorder(pass->ctx, op->inputs[0].data, &op->output, op->output.data);
}

static gdnn_status backward(const gdnn_pass *pass, const gdnn_op *op) {
    return reorder(pass->ctx, op->output.gradient, &op->inputs[0], op->inputs[0].gradient);
}

const gdnn_layer_kind gdnn_reorder_kind = {.name = "reorder", .forward = forward, .backward = backward};
