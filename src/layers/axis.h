/* Axes as a host gives them: a negative one counts from the last. */
#pragma once

#include "net/layer.h"

/* Refuses an axis that no shape of `rank` has. */
static inline gdnn_status gdnn_check_axis(gdnn_context *ctx, int64_t axis, int32_t rank) {
    if (axis >= -rank && axis < rank) return GDNN_OK;
    return gdnn_invalid(ctx, "an axis must be from %" PRId32 " to %" PRId32 ", got %" PRId64, -rank, rank - 1,
                        axis);
}

static inline gdnn_status gdnn_check_has_axis(gdnn_context *ctx, const gdnn_shape *shape, int64_t axis) {
    if (axis >= -shape->rank && axis < shape->rank) return GDNN_OK;
    return gdnn_mismatch(ctx, "shape %s has no axis %" PRId64, gdnn_shape_text(shape).text, axis);
}

/* The place of an axis that has been checked. */
static inline int32_t gdnn_axis_in(const gdnn_shape *shape, int64_t axis) {
    return (int32_t)(axis < 0 ? axis + shape->rank : axis);
}
