/* The class that scores highest, and how often that is right. */
#include "core/convert.h"
#include "core/parallel.h"
#include "kernels/largest.h"
#include "losses/loss.h"

#include <math.h>

typedef struct job {
    const gdnn_tensor *y, *labels;
    int64_t width;
    int32_t *indices;
} job;

/* F64 scores are compared as they are, since narrowing could make a tie. */
static int32_t first_largest_double(int64_t width, const double *scores) {
    int32_t best = 0;
    for (int32_t i = 1; i < width && !isnan(scores[best]); i++)
        if (!(scores[i] <= scores[best])) best = i;
    return best;
}

/* NaN counts as the largest, as in PyTorch. */
static int32_t best_class(const job *j, int64_t row) {
    const void *scores = j->y->memory.data;
    if (j->y->dtype == GDNN_F64)
        return first_largest_double(j->width, (const double *)scores + row * j->width);
    return gdnn_largest_kernels(j->y->ctx->isa)->find(j->width, (const float *)scores + row * j->width);
}

static int64_t time_of(const job *j) {
    return gdnn_pass_time(j->y->count, 2) + 3 * (j->y->count / j->width);
}

/* Finds y's shape without its last axis. */
static gdnn_status check_scores(const gdnn_tensor *y, gdnn_shape *rows) {
    GDNN_TRY(gdnn_check_reals(y->ctx, y, "y"));
    if (!y->shape.rank || gdnn_last_size(&y->shape) < 1 || gdnn_last_size(&y->shape) > INT32_MAX)
        return gdnn_mismatch(y->ctx, "y must be (..., classes) with from 1 to 2^31 - 1 classes, got %s",
                             gdnn_shape_text(&y->shape).text);
    *rows = y->shape;
    rows->size[--rows->rank] = 0;
    return GDNN_OK;
}

static void write_classes(const void *argument, gdnn_range rows, int32_t part) {
    const job *j = argument;
    for (int64_t row = rows.first; row < rows.end; row++)
        j->indices[row] = best_class(j, row);
}

gdnn_status gdnn_argmax(const gdnn_tensor *y, gdnn_tensor *indices) {
    if (!y) return GDNN_INVALID_ARGUMENT;
    GDNN_OWN_FLOAT_MODE;
    gdnn_shape rows;
    GDNN_TRY(check_scores(y, &rows));
    GDNN_TRY(gdnn_check_apart(y->ctx, indices, "indices", y, "y"));
    GDNN_TRY(gdnn_output_prepare(y->ctx, indices, "indices", GDNN_I32, &rows));
    const job j = {y, .width = gdnn_last_size(&y->shape), .indices = indices->memory.data};
    gdnn_for(y->ctx, indices->count, GDNN_LINE, time_of(&j), write_classes, &j);
    return GDNN_OK;
}

static double count_hits(const void *argument, gdnn_range rows, int32_t part) {
    const job *j = argument;
    int64_t hits = 0;
    for (int64_t row = rows.first; row < rows.end; row++)
        hits += gdnn_index_at(j->labels, row) == best_class(j, row);
    return (double)hits;
}

gdnn_status gdnn_accuracy(const gdnn_tensor *y, const gdnn_tensor *labels, double *fraction) {
    if (!y) return GDNN_INVALID_ARGUMENT;
    GDNN_OWN_FLOAT_MODE;
    gdnn_context *ctx = y->ctx;
    gdnn_shape rows;
    GDNN_TRY(check_scores(y, &rows));
    GDNN_TRY(gdnn_check_indices(ctx, labels, "labels"));
    GDNN_TRY(gdnn_check_shape_of(ctx, labels, "labels", &rows));
    if (!fraction) return gdnn_null_pointer(ctx, "fraction");
    const job j = {y, labels, .width = gdnn_last_size(&y->shape)};
    int64_t counted = 0;
    for (int64_t i = 0; i < labels->count; i++) {
        if (gdnn_index_at(labels, i) >= j.width) return gdnn_bad_label(ctx, labels, i, j.width);
        counted += gdnn_index_at(labels, i) >= 0;
    }
    const double hits = gdnn_sum(ctx, labels->count, GDNN_LINE, time_of(&j), count_hits, &j);
    *fraction = counted ? hits / (double)counted : 0;
    return GDNN_OK;
}
