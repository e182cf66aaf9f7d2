#pragma once

#include "core/memory.h"
#include "core/shape.h"

struct gdnn_tensor {
    gdnn_context *ctx;
    int32_t dtype;
    bool owned, read_only;
    gdnn_shape shape;
    int64_t count;
    gdnn_buffer memory; /* a wrapped tensor's capacity is its size */
};

size_t gdnn_dtype_size(int32_t dtype);
const char *gdnn_dtype_name(int32_t dtype);

static inline bool gdnn_is_real(int32_t dtype) {
    return dtype == GDNN_F32 || dtype == GDNN_F64;
}

/* A tensor that owns data which is yet to be written. */
gdnn_tensor *gdnn_tensor_allocate(gdnn_context *ctx, int32_t dtype, const gdnn_shape *shape);

void gdnn_tensor_zero(gdnn_tensor *tensor);

/* The checks below name the tensor by its `role` and record failures in `ctx`, which need not be its own. */

gdnn_status gdnn_check_reals(gdnn_context *ctx, const gdnn_tensor *tensor, const char *role);
gdnn_status gdnn_check_indices(gdnn_context *ctx, const gdnn_tensor *tensor, const char *role);
gdnn_status gdnn_check_shape_of(gdnn_context *ctx, const gdnn_tensor *tensor, const char *role,
                                const gdnn_shape *shape);

/* Real numbers in exactly this shape. */
gdnn_status gdnn_check_shaped(gdnn_context *ctx, const gdnn_tensor *tensor, const char *role,
                              const gdnn_shape *shape);

/* Either may be NULL. */
gdnn_status gdnn_check_apart(gdnn_context *ctx, const gdnn_tensor *output, const char *output_role,
                             const gdnn_tensor *other, const char *other_role);

/* An output is readied in two steps, so that a call which fails between them leaves it as it was. The first
 * checks it and makes room; the second gives it its type and shape. For F32, a wrapped F64 will do. */
gdnn_status gdnn_output_reserve(gdnn_context *ctx, gdnn_tensor *output, const char *role, int32_t dtype,
                                const gdnn_shape *shape);
void gdnn_output_commit(gdnn_tensor *output, int32_t dtype, const gdnn_shape *shape);

/* Both steps, for a call in which nothing else can fail. */
gdnn_status gdnn_output_prepare(gdnn_context *ctx, gdnn_tensor *output, const char *role, int32_t dtype,
                                const gdnn_shape *shape);
