#pragma once

#include "core/context.h"

#define GDNN_MAX_ELEMENTS ((int64_t)1 << 48)

typedef struct gdnn_shape {
    int32_t rank;
    int64_t size[GDNN_MAX_RANK];
} gdnn_shape;

/* Checks a host's shape and copies it. */
gdnn_status gdnn_shape_from(gdnn_context *ctx, int32_t rank, const int64_t *sizes, gdnn_shape *shape);

/* Refuses negative sizes, and sizes whose product, leaving out zeros, reaches GDNN_MAX_ELEMENTS. */
gdnn_status gdnn_shape_check(gdnn_context *ctx, const gdnn_shape *shape);

/* Like gdnn_shape_from(), but one size may be -1, for gdnn_shape_fit() to fill in. */
gdnn_status gdnn_shape_pattern(gdnn_context *ctx, int32_t rank, const int64_t *sizes, gdnn_shape *pattern);

/* Makes a pattern into a shape of `count` elements. */
gdnn_status gdnn_shape_fit(gdnn_context *ctx, gdnn_shape *pattern, int64_t count);

/* The product of the sizes from axis `first` up to `end`. */
static inline int64_t gdnn_shape_span(const gdnn_shape *shape, int32_t first, int32_t end) {
    int64_t count = 1;
    for (int32_t axis = first; axis < end; axis++)
        count *= shape->size[axis];
    return count;
}

static inline int64_t gdnn_shape_count(const gdnn_shape *shape) {
    return gdnn_shape_span(shape, 0, shape->rank);
}

static inline int64_t gdnn_last_size(const gdnn_shape *shape) {
    return shape->rank ? shape->size[shape->rank - 1] : 1;
}

static inline bool gdnn_same_shape(const gdnn_shape *a, const gdnn_shape *b) {
    if (a->rank != b->rank) return false;
    for (int32_t axis = 0; axis < a->rank; axis++)
        if (a->size[axis] != b->size[axis]) return false;
    return true;
}

/* "(128, 784)", for a message: gdnn_shape_text(&shape).text */
typedef struct gdnn_shape_words {
    char text[GDNN_MAX_RANK * 22 + 3];
} gdnn_shape_words;
gdnn_shape_words gdnn_shape_text(const gdnn_shape *shape);
