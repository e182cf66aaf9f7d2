/* The sum and the product of inputs of one shape. */
#include "core/parallel.h"
#include "kernels/elementwise.h"
#include "net/layer.h"

/* Backward takes this many floats at a time, so that its second product finds dy in L1. */
#define PIECE 1024

typedef struct job {
    const struct gdnn_elementwise_kernels *kernels;
    const gdnn_op *op;
} job;

static void forward_range(const void *argument, gdnn_range range, int32_t part) {
    const job *j = argument;
    const gdnn_port *x = j->op->inputs;
    j->kernels->multiply(gdnn_length(range), x[0].data + range.first, x[1].data + range.first,
                         j->op->output.data + range.first);
}

static void backward_range(const void *argument, gdnn_range range, int32_t part) {
    const job *j = argument;
    const gdnn_port *x = j->op->inputs;
    for (int64_t at = range.first; at < range.end; at += PIECE)
        for (int i = 0; i < 2; i++)
            if (x[i].gradient)
                j->kernels->multiply(gdnn_min(PIECE, range.end - at), j->op->output.gradient + at,
                                     x[1 - i].data + at, x[i].gradient + at);
}

static gdnn_status run(const gdnn_pass *pass, const gdnn_op *op, int64_t passes,
                       void (*body)(const void *, gdnn_range, int32_t)) {
    job j = {gdnn_elementwise_kernels(pass->ctx->isa), op};
    gdnn_for(pass->ctx, op->output.count, GDNN_LINE, gdnn_pass_time(op->output.count, passes), body, &j);
    return GDNN_OK;
}

static gdnn_status forward(const gdnn_pass *pass, const gdnn_op *op) {
    return run(pass, op, 3, forward_range);
}

static gdnn_status backward(const gdnn_pass *pass, const gdnn_op *op) {
    return run(pass, op, 5, backward_range);
}

const gdnn_layer_kind gdnn_add_kind = {
    .name = "add",
    .traits = {.least_inputs = 2,
               .most_inputs = GDNN_MAX_PORTS,
               .passes_gradient = true,
               .takes_activation = true,
               .order = GDNN_EITHER_ORDER},
    .shape = gdnn_shape_of_equals,
    .forward = gdnn_add_inputs,
};

const gdnn_layer_kind gdnn_multiply_kind = {
    .name = "multiply",
    .traits = {.least_inputs = 2, .keeps_inputs = true, .order = GDNN_EITHER_ORDER},
    .shape = gdnn_shape_of_equals,
    .forward = forward,
    .backward = backward,
};

gdnn_layer *gdnn_add(gdnn_context *ctx) {
    return gdnn_layer_create(ctx, &gdnn_add_kind, NULL);
}

gdnn_layer *gdnn_multiply(gdnn_context *ctx) {
    return gdnn_layer_create(ctx, &gdnn_multiply_kind, NULL);
}
