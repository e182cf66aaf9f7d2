/* Each loss and option against float64, on each instruction set. */
#include "core/system.h"
#include "support/tensors.h"

#include <math.h>

/* Evaluates on each set, and expects the oracle's results and equal bits from all but the portable one. */
static void expect_loss(gdnn_loss *loss, gdnn_tensor *y, gdnn_tensor *target, gdnn_tensor *weights,
                        double sum, const double *gradient, double divisor) {
    gdnn_tensor *first = NULL;
    double first_value = 0, value, alone;
    for (int set = GDNN_KERNELS_PORTABLE; set <= GDNN_LAST_ISA; set++) {
        if (gdnn_context_set(ctx, GDNN_KERNELS, set)) continue;
        OK(gdnn_context_set(ctx, GDNN_THREADS, set));
        gdnn_tensor *dy = random_tensor(gdnn_tensor_rank(y), gdnn_tensor_shape(y));
        const int64_t allocations = allocator.calls;
        OK(gdnn_loss_eval_weighted(loss, y, target, weights, &value, dy));
        OK(gdnn_loss_eval_weighted(loss, y, target, weights, &alone, NULL));
        ck_assert(allocator.calls == allocations && alone == value);
        expect_near(value, divisor ? sum / divisor : 0, 1e-5, "the loss", set);
        for (int64_t i = 0; i < gdnn_tensor_count(y); i++)
            expect_near(floats(dy)[i] * (divisor ? divisor : 1), gradient[i], 1e-5, "dy", i);
        if (set == GDNN_KERNELS_PORTABLE) continue;
        if (first) expect_equal(dy, first);
        if (first) ck_assert(value == first_value);
        first = dy;
        first_value = value;
    }
}

TEST_EACH(elementwise_losses_match_float64, 8) {
    static gdnn_loss *(*const makers[])(gdnn_context *) = {gdnn_mse, gdnn_l1, gdnn_huber,
                                                           gdnn_binary_cross_entropy};
    static double gradient[31 * 71];
    const int kind = _i / 2;
    gdnn_tensor *y = random_tensor(SHAPE(31, 71)), *target = random_tensor(SHAPE(31, 71));
    gdnn_tensor *weights = _i % 2 ? random_tensor(SHAPE(31)) : NULL;
    double sum = 0;
    for (int i = 0; i < COUNT(gradient); i++) {
        const double x = floats(y)[i] *= 3, t = floats(target)[i] = fabsf(floats(target)[i]), e = x - t;
        const double weight = weights ? floats(weights)[i / 71] : 1;
        sum += weight * (double[]){e * e, fabs(e), fabs(e) < 1 ? e * e / 2 : fabs(e) - 0.5,
                                   log1p(exp(x)) - x * t}[kind];
        gradient[i] =
            weight * (double[]){2 * e, copysign(1, e), fmax(-1, fmin(1, e)), 1 / (1 + exp(-x)) - t}[kind];
    }
    expect_loss(KEEP(makers[kind](ctx)), y, target, weights, sum, gradient, COUNT(gradient));
}

enum { SOFT = 1, SMOOTH = 2, CLASS_WEIGHTS = 4, IGNORED = 8, WEIGHTS = 16, MIXES = 32 };
static const struct {
    int64_t batch, classes, inner;
} shapes[] = {{1, 10, 1}, {700, 7, 1}, {37, 13, 1}, {40, 1, 1}, {50, 270, 1}, {3, 5, 301}};

TEST_EACH(cross_entropy_matches_float64, MIXES *COUNT(shapes)) {
    static double gradient[50 * 270];
    const int64_t batch = shapes[_i / MIXES].batch, n = shapes[_i / MIXES].classes,
                  inner = shapes[_i / MIXES].inner;
    gdnn_tensor *y = random_tensor(SHAPE(batch, n, inner)), *soft = random_tensor(SHAPE(batch, n, inner));
    gdnn_tensor *labels = random_indices(n, SHAPE(batch, inner)), *by_class = random_tensor(SHAPE(n));
    gdnn_tensor *weights = _i & WEIGHTS ? random_tensor(SHAPE(batch)) : NULL;
    for (int64_t c = 0; c < n; c++)
        floats(by_class)[c] = _i & CLASS_WEIGHTS ? floats(by_class)[c] + 1.5F : 1;
    const double smoothing = _i & SMOOTH ? 0.25 : 0;
    double sum = 0, divisor = 0, q[270];
    for (int64_t p = 0; p < batch * inner; p++) {
        int32_t *label = (int32_t *)gdnn_tensor_data(labels) + p;
        const int64_t at = p / inner * n * inner + p % inner;
        const bool ignored = (_i & (IGNORED | SOFT)) == IGNORED && p % 3 == 0;
        const double weight = ignored ? 0 : weights ? floats(weights)[p / inner] : 1;
        double exponentials = 0, total = 0;
        for (int64_t c = 0; c < n; c++) {
            float *share = floats(soft) + at + c * inner;
            const double t = _i & SOFT ? (*share = fabsf(*share) / n) : c == *label;
            total += q[c] = weight * floats(by_class)[c] * (t * (1 - smoothing) + smoothing / n);
            exponentials += exp((double)floats(y)[at + c * inner]);
        }
        for (int64_t c = 0; c < n; c++) {
            const double log_probability = floats(y)[at + c * inner] - log(exponentials);
            sum -= q[c] * log_probability;
            gradient[at + c * inner] = total * exp(log_probability) - q[c];
        }
        divisor += _i & SOFT ? 1 : ignored ? 0 : floats(by_class)[*label];
        if (ignored) *label = -100;
        if (ignored && p == 3) floats(y)[at] = NAN;
    }
    gdnn_loss *loss = KEEP(gdnn_cross_entropy(ctx));
    OK(gdnn_loss_set(loss, GDNN_LABEL_SMOOTHING, smoothing));
    OK(gdnn_write_class_weights(loss, _i & CLASS_WEIGHTS ? by_class : NULL));
    expect_loss(loss, y, _i & SOFT ? soft : labels, weights, sum, gradient, divisor);
}
