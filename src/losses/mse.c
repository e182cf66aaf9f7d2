#include "core/convert.h"
#include "core/parallel.h"
#include "kernels/distance.h"
#include "losses/loss.h"

#define CHUNK 1024 /* terms that are summed as floats */

static gdnn_status check(const gdnn_comparison *c) {
    return gdnn_check_shaped(c->ctx, c->target, "the target", c->shape);
}

static double factor_of(const gdnn_comparison *c) {
    return gdnn_loss_factor(c->loss, (double)c->target->count);
}

static double sum_range(const void *job, gdnn_range range, int32_t part) {
    const gdnn_comparison *c = job;
    const float scale = (float)factor_of(c);
    double sum = 0;
    for (int64_t i = range.first; i < range.end; i += CHUNK) {
        float spare[CHUNK];
        int64_t count = gdnn_min(CHUNK, range.end - i);
        const float *target = gdnn_view_floats(c->target, i, count, spare);
        sum += gdnn_distance_kernels(c->ctx->isa)
                   ->squared(count, c->y + i, target, scale, c->dy ? c->dy + i : NULL);
    }
    return sum;
}

static double evaluate(const gdnn_comparison *c) {
    const int64_t count = c->target->count;
    return factor_of(c) * gdnn_sum(c->ctx, count, CHUNK, gdnn_pass_time(count, 3), sum_range, c);
}

static const gdnn_loss_kind mse = {"mse", (const gdnn_setting[]){GDNN_COMMON_LOSS_SETTINGS, {0}}, check,
                                   evaluate};

gdnn_loss *gdnn_mse(gdnn_context *ctx) {
    return gdnn_loss_create(ctx, &mse);
}
