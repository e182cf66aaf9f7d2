/* The library's own floats, as a tensor for the length of a callback. */
#pragma once

#include "core/tensor.h"

static inline gdnn_tensor gdnn_lent_tensor(gdnn_context *ctx, const gdnn_shape *shape, const float *data,
                                           bool read_only) {
    const int64_t count = gdnn_shape_count(shape);
    const gdnn_buffer memory = {(void *)data, data ? gdnn_bytes(count, sizeof(float)) : 0};
    return (gdnn_tensor){
        ctx, GDNN_F32, .read_only = read_only, .shape = *shape, .count = count, .memory = memory};
}
