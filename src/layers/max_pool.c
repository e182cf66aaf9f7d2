/* The largest of each window. Forward notes which tap that was, so backward never reads the input. */
#include "kernels/max_pool.h"

#include "core/parallel.h"
#include "layers/window.h"

#include <string.h>

typedef struct job {
    gdnn_isa isa;
    const gdnn_op *op;
    gdnn_max_pooling pooling;
} job;

static job job_of(const gdnn_pass *pass, const gdnn_op *op) {
    const gdnn_shape *x = &op->inputs[0].shape;
    const gdnn_max_pooling pooling = {gdnn_sweeps_of(op->config, x, &op->output.shape), x->size[1], op->saved,
                                      op->gate.activation.function == GDNN_FUNCTION_RELU};
    return (job){pass->ctx->isa, op, pooling};
}

static int64_t time_of(const job *j) {
    const gdnn_sweeps *sweeps = &j->pooling.sweeps;
    return gdnn_pass_time(gdnn_output_pixels(sweeps) * gdnn_round_up(j->pooling.channels, GDNN_LINE),
                          gdnn_min(gdnn_taps(sweeps), 1024) + 2);
}

static gdnn_status declare(gdnn_layer *layer) {
    const gdnn_window *window = layer->config;
    GDNN_TRY(gdnn_declare_pool(layer));
    return gdnn_check_size(layer->ctx, "a window's area", gdnn_shape_count(&window->size));
}

static gdnn_status shape(gdnn_context *ctx, gdnn_op *op) {
    GDNN_TRY(gdnn_shape_windows(ctx, op, op->config));
    GDNN_TRY(gdnn_shape_check(ctx, &op->output.shape));
    op->saved_bytes = gdnn_bytes(gdnn_shape_count(&op->output.shape), sizeof(float));
    return GDNN_OK;
}

static gdnn_range floats_of(const job *j, gdnn_range rows) {
    const int64_t width = j->pooling.sweeps.across.outputs * j->pooling.channels;
    return (gdnn_range){rows.first * width, rows.end * width};
}

static void forward_rows(const void *argument, gdnn_range rows, int32_t part) {
    const job *j = argument;
    const float *x = j->op->inputs[0].data;
    float *y = j->op->output.data;
    const gdnn_range own = floats_of(j, rows);
    if (j->op->is_taken_over)
        memcpy(y + own.first, x + own.first, (size_t)gdnn_length(own) * sizeof(float));
    else
        gdnn_max_pool_kernels(j->isa)->forward(&j->pooling, rows, x, y);
    gdnn_apply_activation(j->isa, j->op, own);
}

static gdnn_status forward(const gdnn_pass *pass, const gdnn_op *op) {
    const job j = job_of(pass, op);
    gdnn_for(pass->ctx, j.pooling.sweeps.batch * j.pooling.sweeps.down.outputs, 1, time_of(&j), forward_rows,
             &j);
    return GDNN_OK;
}

/* With no gate, this copies. */
static void pass_gate(const job *j, gdnn_range range, const float *gradient) {
    const gdnn_epilogue *gate = &j->op->gate;
    gdnn_activation_kernels(j->isa)->derive(gate->activation, &(gdnn_patch){1, gdnn_length(range), 0},
                                            (gate->data ? gate->data : gradient) + range.first,
                                            gradient + range.first, j->op->inputs[0].gradient + range.first);
}

static void backward_images(const void *argument, gdnn_range images, int32_t part) {
    const job *j = argument;
    const gdnn_sweeps *sweeps = &j->pooling.sweeps;
    const float *dy = j->op->output.gradient;
    float *dx = j->op->inputs[0].gradient;
    const int64_t count = j->op->inputs[0].count / sweeps->batch, height = sweeps->down.outputs;
    if (j->op->is_taken_over) {
        pass_gate(j, floats_of(j, (gdnn_range){images.first * height, images.end * height}), dy);
        return;
    }
    const bool add = !gdnn_windows_tile(&sweeps->down) || !gdnn_windows_tile(&sweeps->across);
    for (int64_t i = images.first; i < images.end; i++) {
        if (add) memset(dx + i * count, 0, (size_t)count * sizeof(float));
        gdnn_max_pool_kernels(j->isa)->backward(&j->pooling, (gdnn_range){i * height, (i + 1) * height}, dy,
                                                add, dx);
        if (j->op->gate.activation.function && !j->pooling.rectified)
            pass_gate(j, (gdnn_range){i * count, (i + 1) * count}, dx);
    }
}

static gdnn_status backward(const gdnn_pass *pass, const gdnn_op *op) {
    const job j = job_of(pass, op);
    gdnn_for(pass->ctx, j.pooling.sweeps.batch, 1, time_of(&j), backward_images, &j);
    return GDNN_OK;
}

const gdnn_layer_kind gdnn_max_pool_kind = {
    .name = "max_pool",
    .config_size = sizeof(gdnn_window),
    .fields = (const gdnn_field[]){GDNN_WINDOW_FIELDS, {0}},
    .traits = {.takes_epilogues = true, .is_max_pooling = true, .order = GDNN_CHANNELS_LAST},
    .declare = declare,
    .shape = shape,
    .forward = forward,
    .backward = backward,
};

gdnn_layer *gdnn_max_pool1d(gdnn_context *ctx, int64_t size, const gdnn_pool_options *options) {
    return gdnn_pool_create(ctx, &gdnn_max_pool_kind, (gdnn_shape){1, {size}}, options);
}

gdnn_layer *gdnn_max_pool2d(gdnn_context *ctx, int64_t height, int64_t width,
                            const gdnn_pool_options *options) {
    return gdnn_pool_create(ctx, &gdnn_max_pool_kind, (gdnn_shape){2, {height, width}}, options);
}
