/* Between the types that hosts hold and the floats and 32-bit indices that gdnn computes with. */
#pragma once

#include "core/tensor.h"

/* The tensor's own elements if they are floats, or else NULL. */
static inline float *gdnn_floats_of(const gdnn_tensor *tensor) {
    return tensor->dtype == GDNN_F32 ? tensor->memory.data : NULL;
}

static inline int64_t gdnn_index_at(const gdnn_tensor *tensor, int64_t i) {
    if (tensor->dtype == GDNN_I32) return ((const int32_t *)tensor->memory.data)[i];
    if (tensor->dtype == GDNN_I64) return ((const int64_t *)tensor->memory.data)[i];
    return ((const uint8_t *)tensor->memory.data)[i];
}

/* Converts `count` elements of any type, from element `first` on. */
void gdnn_load_floats(const gdnn_tensor *tensor, int64_t first, int64_t count, float *to);

/* The same, but returns the tensor's own elements if they are floats, leaving `spare` unwritten. */
const float *gdnn_view_floats(const gdnn_tensor *tensor, int64_t first, int64_t count, float *spare);

/* Writes floats to a tensor of F32 or F64. */
void gdnn_store_floats(gdnn_tensor *tensor, int64_t first, int64_t count, const float *from);

/* Narrows indices that have been checked. */
void gdnn_load_indices(const gdnn_tensor *tensor, int64_t first, int64_t count, int32_t *to);

/* The position of the first index outside [0, limit) that is not `*excused`, or -1. `excused` may be NULL. */
int64_t gdnn_find_bad_index(const gdnn_tensor *tensor, int64_t limit, const int64_t *excused);

/* Whole real tensors, on the context's threads. Either does nothing if the data is already in place. */
void gdnn_import(gdnn_context *ctx, const gdnn_tensor *tensor, float *to);
void gdnn_export(gdnn_context *ctx, const float *from, gdnn_tensor *tensor);
