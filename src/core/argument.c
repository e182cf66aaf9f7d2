/* Tensors as the arguments of other calls. */
#include "core/error.h"
#include "core/tensor.h"

gdnn_status gdnn_check_reals(gdnn_context *ctx, const gdnn_tensor *tensor, const char *role) {
    if (!tensor) return gdnn_null_handle(ctx, role);
    if (gdnn_is_real(tensor->dtype)) return GDNN_OK;
    return gdnn_invalid(ctx, "%s must be F32 or F64, got %s", role, gdnn_dtype_name(tensor->dtype));
}

gdnn_status gdnn_check_indices(gdnn_context *ctx, const gdnn_tensor *tensor, const char *role) {
    if (!tensor) return gdnn_null_handle(ctx, role);
    if (!gdnn_is_real(tensor->dtype)) return GDNN_OK;
    return gdnn_invalid(ctx, "%s must hold indices, as I32, I64 or U8, got %s", role,
                        gdnn_dtype_name(tensor->dtype));
}

gdnn_status gdnn_check_shape_of(gdnn_context *ctx, const gdnn_tensor *tensor, const char *role,
                                const gdnn_shape *shape) {
    if (gdnn_same_shape(&tensor->shape, shape)) return GDNN_OK;
    return gdnn_mismatch(ctx, "%s must have shape %s, got %s", role, gdnn_shape_text(shape).text,
                         gdnn_shape_text(&tensor->shape).text);
}

gdnn_status gdnn_check_shaped(gdnn_context *ctx, const gdnn_tensor *tensor, const char *role,
                              const gdnn_shape *shape) {
    GDNN_TRY(gdnn_check_reals(ctx, tensor, role));
    return gdnn_check_shape_of(ctx, tensor, role, shape);
}

gdnn_status gdnn_check_apart(gdnn_context *ctx, const gdnn_tensor *output, const char *output_role,
                             const gdnn_tensor *other, const char *other_role) {
    if (!output || !other) return GDNN_OK;
    uintptr_t a = (uintptr_t)output->memory.data, b = (uintptr_t)other->memory.data;
    size_t a_size = output->memory.capacity, b_size = other->memory.capacity;
    if (output != other && (!a_size || !b_size || a >= b + b_size || b >= a + a_size)) return GDNN_OK;
    return gdnn_invalid(ctx, "%s overlaps %s", output_role, other_role);
}

gdnn_status gdnn_output_reserve(gdnn_context *ctx, gdnn_tensor *output, const char *role, int32_t dtype,
                                const gdnn_shape *shape) {
    if (!output) return gdnn_null_handle(ctx, role);
    if (output->owned) {
        size_t bytes = gdnn_bytes(gdnn_shape_count(shape), gdnn_dtype_size(dtype));
        size_t used = (size_t)output->count * gdnn_dtype_size(output->dtype);
        return gdnn_buffer_reserve(ctx, output->ctx, &output->memory, bytes, used, role);
    }
    if (output->read_only) return gdnn_invalid(ctx, "%s is an output, but wraps read-only data", role);
    if (dtype == GDNN_F32) return gdnn_check_shaped(ctx, output, role, shape);
    if (output->dtype != dtype)
        return gdnn_invalid(ctx, "%s must be %s, got %s", role, gdnn_dtype_name(dtype),
                            gdnn_dtype_name(output->dtype));
    return gdnn_check_shape_of(ctx, output, role, shape);
}

void gdnn_output_commit(gdnn_tensor *output, int32_t dtype, const gdnn_shape *shape) {
    if (!output->owned) return;
    output->dtype = dtype;
    output->shape = *shape;
    output->count = gdnn_shape_count(shape);
}

gdnn_status gdnn_output_prepare(gdnn_context *ctx, gdnn_tensor *output, const char *role, int32_t dtype,
                                const gdnn_shape *shape) {
    GDNN_TRY(gdnn_output_reserve(ctx, output, role, dtype, shape));
    gdnn_output_commit(output, dtype, shape);
    return GDNN_OK;
}
