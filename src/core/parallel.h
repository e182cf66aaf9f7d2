/* Loops and array passes, shared among the context's threads where that pays. */
#pragma once

#include "core/pool.h"

/* One part's share of `count` items, cut at multiples of `unit`. */
static inline gdnn_range gdnn_share(int64_t count, int64_t unit, int32_t part, int32_t parts) {
    if (parts == 1) return (gdnn_range){0, count};
    int64_t units = gdnn_divide_up(count, unit);
    return (gdnn_range){gdnn_min(count, gdnn_divide_up(units * part, parts) * unit),
                        gdnn_min(count, gdnn_divide_up(units * (part + 1), parts) * unit)};
}

/* The nanoseconds of `passes` simple passes, each a read or a write, over `count` floats in L2. */
static inline int64_t gdnn_pass_time(int64_t count, int64_t passes) {
    return count * passes / 48;
}

/* Calls `body` on ranges that cover `count` items, cut at multiples of `unit`. `part` picks its scratch. */
void gdnn_for(gdnn_context *ctx, int64_t count, int64_t unit, int64_t nanoseconds,
              void (*body)(const void *job, gdnn_range range, int32_t part), const void *job);

/* Adds up what `body` returns for such ranges, which, like their order, rest on `count` and `unit` alone. */
double gdnn_sum(gdnn_context *ctx, int64_t count, int64_t unit, int64_t nanoseconds,
                double (*body)(const void *job, gdnn_range range, int32_t part), const void *job);

void gdnn_copy(gdnn_context *ctx, int64_t count, const float *from, float *to);
void gdnn_fill(gdnn_context *ctx, int64_t count, float value, float *to);
void gdnn_add_arrays(gdnn_context *ctx, int64_t count, const float *a, const float *b, float *sum);

/* At least the largest magnitude, and at most 64 times that. Not finite if an element is not. */
double gdnn_bound(gdnn_context *ctx, int64_t count, const float *x);

/* Sums each column of a contiguous matrix, starting from `sums` if `add` is set. */
void gdnn_column_sums(gdnn_context *ctx, int64_t rows, int64_t columns, const float *x, bool add,
                      float *sums);
