/* Softmax and its logarithm, along the last axis. */
#include "kernels/softmax.h"

#include "core/parallel.h"
#include "net/layer.h"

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

static gdnn_status run(const gdnn_pass *pass, const gdnn_op *op, const gdnn_row_function *function,
                       void (*body)(const void *, gdnn_range, int32_t)) {
    if (!op->output.count) return GDNN_OK;
    const int64_t width = gdnn_last_size(&op->output.shape), rows = op->output.count / width;
    gdnn_for(pass->ctx, rows, 1, gdnn_pass_time(rows * (width + GDNN_LINE), 8), body,
             &(job){function, op, width});
    return GDNN_OK;
}

static gdnn_status forward(const gdnn_pass *pass, const gdnn_op *op) {
    return run(pass, op, &gdnn_softmax_kernels(pass->ctx->isa)->softmax, forward_rows);
}

static gdnn_status backward(const gdnn_pass *pass, const gdnn_op *op) {
    return run(pass, op, &gdnn_softmax_kernels(pass->ctx->isa)->softmax, backward_rows);
}

static gdnn_status log_forward(const gdnn_pass *pass, const gdnn_op *op) {
    return run(pass, op, &gdnn_softmax_kernels(pass->ctx->isa)->log_softmax, forward_rows);
}

static gdnn_status log_backward(const gdnn_pass *pass, const gdnn_op *op) {
    return run(pass, op, &gdnn_softmax_kernels(pass->ctx->isa)->log_softmax, backward_rows);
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
    .forward = log_forward,
    .backward = log_backward,
};

gdnn_layer *gdnn_softmax(gdnn_context *ctx) {
    return gdnn_layer_create(ctx, &gdnn_softmax_kind, NULL);
}

gdnn_layer *gdnn_log_softmax(gdnn_context *ctx) {
    return gdnn_layer_create(ctx, &gdnn_log_softmax_kind, NULL);
}
