#include "core/shape.h"

#include "core/error.h"

#include <stdio.h>

static gdnn_status copy_sizes(gdnn_context *ctx, int32_t rank, const int64_t *sizes, gdnn_shape *shape) {
    if (rank < 0 || rank > GDNN_MAX_RANK)
        return gdnn_invalid(ctx, "rank must be from 0 to %d, got %" PRId32, GDNN_MAX_RANK, rank);
    if (rank && !sizes) return gdnn_null_pointer(ctx, "shape");
    shape->rank = rank;
    for (int32_t axis = 0; axis < GDNN_MAX_RANK; axis++)
        shape->size[axis] = axis < rank ? sizes[axis] : 0;
    return GDNN_OK;
}

gdnn_status gdnn_shape_from(gdnn_context *ctx, int32_t rank, const int64_t *sizes, gdnn_shape *shape) {
    GDNN_TRY(copy_sizes(ctx, rank, sizes, shape));
    return gdnn_shape_check(ctx, shape);
}

gdnn_status gdnn_shape_pattern(gdnn_context *ctx, int32_t rank, const int64_t *sizes, gdnn_shape *pattern) {
    GDNN_TRY(copy_sizes(ctx, rank, sizes, pattern));
    gdnn_shape known = *pattern;
    int32_t open_axes = 0;
    for (int32_t axis = 0; axis < rank; axis++)
        if (known.size[axis] == -1) known.size[axis] = ++open_axes;
    if (open_axes > 1)
        return gdnn_invalid(ctx, "shape %s has more than one size of -1", gdnn_shape_text(pattern).text);
    return gdnn_shape_check(ctx, &known);
}

gdnn_status gdnn_shape_check(gdnn_context *ctx, const gdnn_shape *shape) {
    int64_t count = 1;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        int64_t size = shape->size[axis];
        if (size < 0) return gdnn_invalid(ctx, "shape %s has a negative size", gdnn_shape_text(shape).text);
        if (__builtin_mul_overflow(count, size ? size : 1, &count) || count >= GDNN_MAX_ELEMENTS)
            return gdnn_invalid(ctx, "shape %s is too large: the limit is 2^48 elements",
                                gdnn_shape_text(shape).text);
    }
    return GDNN_OK;
}

gdnn_status gdnn_shape_fit(gdnn_context *ctx, gdnn_shape *pattern, int64_t count) {
    int64_t known = gdnn_shape_count(pattern); /* negative if a size is open */
    if (known < 0 ? count % known != 0 : count != known)
        return gdnn_mismatch(ctx, "%" PRId64 " elements do not make shape %s", count,
                             gdnn_shape_text(pattern).text);
    for (int32_t axis = 0; axis < pattern->rank; axis++)
        if (pattern->size[axis] == -1) pattern->size[axis] = known ? count / -known : 0;
    return GDNN_OK;
}

gdnn_shape_words gdnn_shape_text(const gdnn_shape *shape) {
    gdnn_shape_words words = {"("};
    size_t length = 1;
    for (int32_t axis = 0; axis < shape->rank; axis++)
        length += (size_t)snprintf(words.text + length, sizeof words.text - length, "%s%" PRId64,
                                   axis ? ", " : "", shape->size[axis]);
    words.text[length] = ')';
    return words;
}
