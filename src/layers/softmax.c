/* Softmax and its logarithm, along the last axis. */
#include "kernels/softmax.h"

#include "core/parallel.h"
#include "net/layer.h"

extern const gdnn_layer_kind gdnn_softmax_kind;

typedef struct job {
    const gdnn_row_function *function;
    const gdnn_op *op;
    int64_t width;
} job;

static void forward_rows(const void *argument, gdnn_range rows, int32_t part) {
    const job *j = argument;
    int64_t at = rows.first * j->width;
    j->function->forward(gdnn_length(rows), j->width, j->op->inputs[0].data + at, j->op->output.data + at);
}

static void backward_rows(const void *argument, gdnn_range rows, int32_t part) {
    const job *j = argument;
    const gdnn_port *y = &j->op->output;
    int64_t at = rows.first * j->width;
    j->function->backward(gdnn_length(rows), j->width, y->data + at, y->gradient + at,
                          j->op->inputs[0].gradient + at);
}

static gdnn_status run(const gdnn_pass *pass, const gdnn_op *op,
                       void (*body)(const void *, gdnn_range, int32_t)) {
    const struct gdnn_softmax_kernels *kernels = gdnn_softmax_kernels(pass->ctx->isa);
    job j = {op->layer->kind == &gdnn_softmax_kind ? &kernels->softmax : &kernels->log_softmax, op,
             gdnn_last_size(&op->output.shape)};
    if (!op->output.count) return GDNN_OK;
    int64_t rows = op->output.count / j.width;
    gdnn_for(pass->ctx, rows, 1, gdnn_pass_time(rows * (j.width + GDNN_LINE), 8), body, &j);
    return GDNN_OK;
}

static gdnn_status forward(const gdnn_pass *pass, const gdnn_op *op) {
    return run(pass, op, forward_rows);
}

static gdnn_status backward(const gdnn_pass *pass, const gdnn_op *op) {
    return run(pass, op, backward_rows);
}

const gdnn_layer_kind gdnn_softmax_kind = {
    .name = "softmax",
    .traits = {.keeps_output = true},
    .forward = forward,
    .backward = backward,
};

const gdnn_layer_kind gdnn_log_softmax_kind = {
    .name = "log_softmax",
    .traits = {.keeps_output = true},
    .forward = forward,
    .backward = backward,
};

gdnn_layer *gdnn_softmax(gdnn_context *ctx) {
    return gdnn_layer_create(ctx, &gdnn_softmax_kind, NULL);
}

gdnn_layer *gdnn_log_softmax(gdnn_context *ctx) {
    return gdnn_layer_create(ctx, &gdnn_log_softmax_kind, NULL);
}
