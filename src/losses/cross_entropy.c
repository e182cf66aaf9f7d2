#include "core/convert.h"
#include "core/parallel.h"
#include "kernels/softmax.h"
#include "losses/loss.h"

#define CHUNK 256 /* labels on the stack */

static gdnn_status check(const gdnn_comparison *c) {
    if (c->shape->rank != 2)
        return gdnn_mismatch(c->ctx, "y must be (batch, classes), got %s", gdnn_shape_text(c->shape).text);
    GDNN_TRY(gdnn_check_indices(c->ctx, c->target, "the target"));
    const gdnn_shape rows = {1, {c->shape->size[0]}};
    if (!gdnn_same_shape(&c->target->shape, &rows))
        return gdnn_mismatch(c->ctx, "the target must have shape %s, got %s", gdnn_shape_text(&rows).text,
                             gdnn_shape_text(&c->target->shape).text);
    const int64_t classes = c->shape->size[1],
                  at = gdnn_find_bad_index(c->target, gdnn_min(classes, INT32_MAX), NULL);
    if (at < 0) return GDNN_OK;
    return gdnn_invalid(c->ctx,
                        "label %" PRId64 " at position %" PRId64 " is not among the %" PRId64 " classes",
                        gdnn_index_at(c->target, at), at, classes);
}

static double factor_of(const gdnn_comparison *c) {
    return gdnn_loss_factor(c->loss, (double)c->target->count);
}

static double sum_rows(const void *job, gdnn_range rows, int32_t part) {
    const gdnn_comparison *c = job;
    const int64_t classes = c->shape->size[1];
    double sum = 0;
    for (int64_t i = rows.first; i < rows.end; i += CHUNK) {
        int32_t labels[CHUNK];
        int64_t count = gdnn_min(CHUNK, rows.end - i);
        gdnn_load_indices(c->target, i, count, labels);
        sum += gdnn_softmax_kernels(c->ctx->isa)
                   ->cross_entropy(count, classes, c->y + i * classes, labels, (float)factor_of(c),
                                   c->dy ? c->dy + i * classes : NULL);
    }
    return sum;
}

static double evaluate(const gdnn_comparison *c) {
    const int64_t rows = c->shape->size[0], classes = c->shape->size[1];
    const int64_t time = gdnn_pass_time(rows * (classes + 2 * GDNN_LINE), 10);
    return factor_of(c) * gdnn_sum(c->ctx, rows, classes < 1024 ? 32 : 1, time, sum_rows, c);
}

static const gdnn_loss_kind cross_entropy = {
    "cross_entropy",
    (const gdnn_setting[]){GDNN_COMMON_LOSS_SETTINGS, {0}},
    check,
    evaluate,
};

gdnn_loss *gdnn_cross_entropy(gdnn_context *ctx) {
    return gdnn_loss_create(ctx, &cross_entropy);
}
