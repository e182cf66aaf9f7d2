/* The losses with a term for each element of y. */
#include "core/convert.h"
#include "core/parallel.h"
#include "kernels/distance.h"
#include "losses/loss.h"

#define CHUNK 1024 /* terms that are summed as floats */

typedef struct elementwise_kind {
    gdnn_loss_kind kind;
    gdnn_measure measure;
} elementwise_kind;

typedef struct job {
    const gdnn_comparison *comparison;
    gdnn_measure measure;
    float scale;
} job;

static gdnn_status check(const gdnn_comparison *c) {
    GDNN_TRY(gdnn_check_shaped(c->ctx, c->target, "the target", c->shape));
    return gdnn_check_example_weights(c);
}

static double sum_range(const void *argument, gdnn_range range, int32_t part) {
    const job *j = argument;
    const gdnn_comparison *c = j->comparison;
    double sum = 0;
    for (int64_t i = range.first; i < range.end; i += CHUNK) {
        float spare[CHUNK], weights[CHUNK];
        const int64_t count = gdnn_min(CHUNK, range.end - i);
        if (c->weights) gdnn_spread_example_weights(c, c->target->count, i, count, weights);
        const gdnn_distances distances = {
            .measure = j->measure,
            .delta = (float)gdnn_loss_setting(c->loss, GDNN_HUBER_DELTA),
            .scale = j->scale,
            .count = count,
            .y = c->y + i,
            .target = gdnn_view_floats(c->target, i, count, spare),
            .weights = c->weights ? weights : NULL,
            .gradient = c->dy ? c->dy + i : NULL,
        };
        sum += gdnn_distance_kernels(c->ctx->isa)->sum(&distances);
    }
    return sum;
}

static gdnn_status evaluate(const gdnn_comparison *c, gdnn_score *score) {
    const int64_t count = c->target->count;
    const double factor = gdnn_loss_factor(c->loss, (double)count);
    const job j = {c, ((const elementwise_kind *)c->loss->kind)->measure, (float)factor};
    const int64_t time = gdnn_pass_time(count, j.measure == GDNN_LOGISTIC ? 12 : 3);
    *score = (gdnn_score){factor * gdnn_sum(c->ctx, count, CHUNK, time, sum_range, &j), (double)count};
    return GDNN_OK;
}

static const gdnn_setting common[] = {GDNN_COMMON_LOSS_SETTINGS, {0}};

gdnn_loss *gdnn_mse(gdnn_context *ctx) {
    static const elementwise_kind mse = {{"mse", common, check, evaluate}, GDNN_SQUARED};
    return gdnn_loss_create(ctx, &mse.kind);
}

gdnn_loss *gdnn_l1(gdnn_context *ctx) {
    static const elementwise_kind l1 = {{"l1", common, check, evaluate}, GDNN_ABSOLUTE};
    return gdnn_loss_create(ctx, &l1.kind);
}

gdnn_loss *gdnn_huber(gdnn_context *ctx) {
    static const gdnn_setting settings[] = {
        GDNN_COMMON_LOSS_SETTINGS, GDNN_SETTING(GDNN_HUBER_DELTA, GDNN_POSITIVE, 1), {0}};
    static const elementwise_kind huber = {{"huber", settings, check, evaluate}, GDNN_HUBER};
    return gdnn_loss_create(ctx, &huber.kind);
}

gdnn_loss *gdnn_binary_cross_entropy(gdnn_context *ctx) {
    static const elementwise_kind logistic = {{"binary_cross_entropy", common, check, evaluate},
                                              GDNN_LOGISTIC};
    return gdnn_loss_create(ctx, &logistic.kind);
}
