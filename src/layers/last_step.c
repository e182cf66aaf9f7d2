/* y (batch, features) = x (batch, time, features) at each sequence's last step, or zeros if it has none. */
#include "core/parallel.h"
#include "layers/sequence.h"

#include <string.h>

static gdnn_status shape(gdnn_context *ctx, gdnn_op *op) {
    GDNN_TRY(gdnn_check_sequences(ctx, op));
    const int64_t *size = op->inputs[0].shape.size;
    op->output.shape = (gdnn_shape){2, {size[0], size[2]}};
    return GDNN_OK;
}

/* Where a sequence's last step starts in x, or -1. */
static int64_t last_of(const gdnn_op *op, int64_t sequence) {
    const int64_t *size = op->inputs[0].shape.size;
    const int32_t *lengths = gdnn_lengths_of(op);
    const int64_t length = lengths ? lengths[sequence] : size[1];
    return length ? (sequence * size[1] + length - 1) * size[2] : -1;
}

static void take(const void *job, gdnn_range sequences, int32_t part) {
    const gdnn_op *op = job;
    const int64_t features = op->output.shape.size[1];
    for (int64_t i = sequences.first; i < sequences.end; i++) {
        float *y = op->output.data + i * features;
        if (last_of(op, i) < 0)
            memset(y, 0, (size_t)features * sizeof(float));
        else
            memcpy(y, op->inputs[0].data + last_of(op, i), (size_t)features * sizeof(float));
    }
}

static void give_back(const void *job, gdnn_range sequences, int32_t part) {
    const gdnn_op *op = job;
    const int64_t features = op->output.shape.size[1], whole = op->inputs[0].shape.size[1] * features;
    float *dx = op->inputs[0].gradient;
    memset(dx + sequences.first * whole, 0, (size_t)(gdnn_length(sequences) * whole) * sizeof(float));
    for (int64_t i = sequences.first; i < sequences.end; i++)
        if (last_of(op, i) >= 0)
            memcpy(dx + last_of(op, i), op->output.gradient + i * features, (size_t)features * sizeof(float));
}

static gdnn_status forward(const gdnn_pass *pass, const gdnn_op *op) {
    if (op->output.count)
        gdnn_for(pass->ctx, op->output.shape.size[0], 1, gdnn_pass_time(op->output.count, 2), take, op);
    return GDNN_OK;
}

static gdnn_status backward(const gdnn_pass *pass, const gdnn_op *op) {
    if (op->inputs[0].count)
        gdnn_for(pass->ctx, op->output.shape.size[0], 1, gdnn_pass_time(op->inputs[0].count, 1), give_back,
                 op);
    return GDNN_OK;
}

const gdnn_layer_kind gdnn_last_step_kind = {
    .name = "last_step",
    .traits = {.least_inputs = 1, .most_inputs = 2, .index_inputs = 2, .keeps_inputs = true},
    .shape = shape,
    .forward = forward,
    .backward = backward,
};

gdnn_layer *gdnn_last_step(gdnn_context *ctx) {
    return gdnn_layer_create(ctx, &gdnn_last_step_kind, NULL);
}
