/* For a matrix: m = momentum m + (1 - momentum) g, and w descends along the nearly orthogonal matrix that
 * five Newton-Schulz steps make of m, or of its look-ahead. The rest follow AdamW. */
#include "core/pool.h"
#include "kernels/gradient.h"
#include "optim/adam.h"
#include "optim/gradients.h"

#include <math.h>

/* Axes after the first count as one. */
typedef struct sides {
    int64_t rows, columns, shorter, longer;
} sides;

static sides sides_of(const gdnn_parameter *p) {
    const int64_t rows = p->shape.size[0], columns = p->count / rows;
    return (sides){rows, columns, gdnn_min(rows, columns), gdnn_max(rows, columns)};
}

static gdnn_status reserve(gdnn_context *ctx, gdnn_optimizer *optimizer, const gdnn_parameter *p) {
    const sides s = sides_of(p);
    GDNN_TRY(gdnn_pool_reserve(ctx, gdnn_gemm_scratch(s.longer, s.longer, s.longer)));
    const size_t bytes =
        gdnn_bytes(2 * (p->stored + gdnn_round_up(s.shorter * s.shorter, GDNN_LINE)), sizeof(float));
    return gdnn_buffer_reserve(ctx, optimizer->ctx, &optimizer->work, bytes, 0, "Muon's matrices");
}

/* next = (a + b G + c G^2) x, where G = x x^T; for a tall x, the transpose of all that. The coefficients are
 * Keller Jordan's. */
static void newton_schulz(gdnn_context *ctx, sides s, const float *x, float *gram, float *factor,
                          float *next) {
    const float a = 3.4445F, b = -4.7750F, c = 2.0315F;
    const int64_t n = s.shorter;
    const bool tall = s.rows > s.columns;
    const gdnn_matrix plain = gdnn_in_rows(x, s.columns), flipped = gdnn_transposed(plain);
    const gdnn_matrix g = gdnn_in_rows(gram, n), f = gdnn_in_rows(factor, n);
    gdnn_gemm(ctx, &(gdnn_product){n, n, s.longer, tall ? flipped : plain, tall ? plain : flipped, .c = g});
    gdnn_gemm(ctx, &(gdnn_product){n, n, n, g, g, .c = f});
    gdnn_gradient_kernels(ctx->isa)->mix(n * n, gram, b, factor, c, factor);
    for (int64_t i = 0; i < n; i++)
        factor[i * n + i] += a;
    gdnn_gemm(ctx, &(gdnn_product){s.rows, s.columns, n, tall ? plain : f, tall ? f : plain,
                                   .c = gdnn_in_rows(next, s.columns)});
}

static void redirect(gdnn_context *ctx, const gdnn_optimizer *optimizer, gdnn_slot *slot) {
    const struct gdnn_gradient_kernels *kernels = gdnn_gradient_kernels(ctx->isa);
    const gdnn_parameter *p = slot->parameter;
    const sides s = sides_of(p);
    const gdnn_average momentum = gdnn_decaying(optimizer, GDNN_MOMENTUM);
    float *mean = slot->update.state[0], *direction = mean;
    kernels->mix(p->stored, mean, momentum.keep, p->gradient, momentum.take, mean);
    if (gdnn_optimizer_setting(optimizer, GDNN_NESTEROV) != 0)
        kernels->mix(p->stored, mean, momentum.keep, p->gradient, momentum.take, direction = p->gradient);

    float *x[2] = {optimizer->work.data, (float *)optimizer->work.data + p->stored}, *gram = x[1] + p->stored;
    gdnn_parameter_get(ctx->isa, p, direction, 0, p->count, x[0]);
    gdnn_shrink(ctx->isa, p->count, x[0], 1 / fmax(gdnn_norm(ctx, p->count, x[0]), 1e-7));
    for (int step = 0; step < 5; step++)
        newton_schulz(ctx, s, x[step % 2], gram, gram + gdnn_round_up(s.shorter * s.shorter, GDNN_LINE),
                      x[1 - step % 2]);
    gdnn_parameter_put(ctx->isa, p, p->gradient, 0, p->count, x[1]);

    /* This gives the step the root mean square that AdamW's usually have. */
    slot->update.rule = GDNN_RULE_DESCENT;
    slot->update.rate = (float)(gdnn_slot_rate(optimizer, slot) * 0.2 * sqrt((double)s.longer));
}

static const gdnn_setting settings[] = {
    GDNN_ADAM_SETTINGS(0.1),
    GDNN_SETTING(GDNN_MOMENTUM, GDNN_BELOW_ONE, 0.95),
    GDNN_SETTING(GDNN_NESTEROV, GDNN_ZERO_OR_ONE, 1),
    {0},
};

static const gdnn_optimizer_kind muon = {
    "muon",  settings, {"exp_avg", "exp_avg_sq"}, .decouples_decay = true, gdnn_describe_adam,
    reserve, redirect,
};

gdnn_optimizer *gdnn_muon(gdnn_context *ctx, gdnn_layer *layer, double learning_rate) {
    return gdnn_optimizer_create(ctx, &muon, layer, learning_rate);
}
