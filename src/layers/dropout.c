/* The mask is a hash of the pass's key and each position, so it is never stored: backward makes it again. */
#include "layers/dropout.h"

#include "core/parallel.h"
#include "core/random.h"
#include "kernels/elementwise.h"
#include "net/layer.h"

/* The hash counts in 32 bits, so each stretch of this many positions has a key of its own. */
#define STRETCH ((int64_t)1 << 20)

typedef struct dropout {
    double rate;
} dropout;

typedef struct job {
    const gdnn_pass *pass;
    double rate;
    const float *from;
    float *to;
} job;

static void drop_range(const void *argument, gdnn_range range, int32_t part) {
    const job *j = argument;
    for (int64_t at = range.first, count; at < range.end; at += count) {
        count = gdnn_min(range.end - at, STRETCH - at % STRETCH);
        const uint64_t key = gdnn_random_bits(j->pass->random_key, (uint64_t)(at / STRETCH));
        gdnn_elementwise_kernels(j->pass->ctx->isa)
            ->drop(key, j->rate, (uint32_t)(at % STRETCH), count, j->from + at, j->to + at);
    }
}

void gdnn_drop_elements(const gdnn_pass *pass, double rate, int64_t count, const float *from, float *to) {
    if (pass->training && rate > 0)
        gdnn_for(pass->ctx, count, GDNN_LINE, gdnn_pass_time(count, 3), drop_range,
                 &(job){pass, rate, from, to});
    else
        gdnn_copy(pass->ctx, count, from, to);
}

static gdnn_status run(const gdnn_pass *pass, const gdnn_op *op, const float *from, float *to) {
    gdnn_drop_elements(pass, ((const dropout *)op->config)->rate, op->output.count, from, to);
    return GDNN_OK;
}

static gdnn_status forward(const gdnn_pass *pass, const gdnn_op *op) {
    return run(pass, op, op->inputs[0].data, op->output.data);
}

static gdnn_status backward(const gdnn_pass *pass, const gdnn_op *op) {
    return run(pass, op, op->output.gradient, op->inputs[0].gradient);
}

const gdnn_layer_kind gdnn_dropout_kind = {
    .name = "dropout",
    .config_size = sizeof(dropout),
    .fields = (const gdnn_field[]){GDNN_REAL_FIELD(dropout, rate, GDNN_UP_TO_ONE, GDNN_DROPOUT_RATE), {0}},
    .traits = {.order = GDNN_EITHER_ORDER},
    .forward = forward,
    .backward = backward,
};

gdnn_layer *gdnn_dropout(gdnn_context *ctx, double rate) {
    return gdnn_layer_create(ctx, &gdnn_dropout_kind, &(dropout){rate});
}
