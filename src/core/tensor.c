#include "core/tensor.h"

#include "core/error.h"

#include <string.h>

static const struct {
    const char *name;
    size_t size;
} dtypes[] = {
    [GDNN_F32] = {"F32", 4}, [GDNN_F64] = {"F64", 8}, [GDNN_I32] = {"I32", 4},
    [GDNN_I64] = {"I64", 8}, [GDNN_U8] = {"U8", 1},
};

size_t gdnn_dtype_size(int32_t dtype) {
    return dtypes[dtype].size;
}

const char *gdnn_dtype_name(int32_t dtype) {
    return dtypes[dtype].name;
}

static gdnn_status check_type_and_shape(gdnn_context *ctx, int32_t dtype, int32_t rank, const int64_t *sizes,
                                        gdnn_shape *shape) {
    if (dtype < GDNN_F32 || dtype > GDNN_U8) return gdnn_invalid(ctx, "%" PRId32 " names no dtype", dtype);
    return gdnn_shape_from(ctx, rank, sizes, shape);
}

static gdnn_tensor *adopt(gdnn_context *ctx, const gdnn_tensor *contents) {
    gdnn_tensor *tensor = gdnn_new(ctx, sizeof *tensor, "a tensor");
    if (!tensor) return NULL;
    *tensor = *contents;
    tensor->ctx = gdnn_context_retain(ctx);
    return tensor;
}

gdnn_tensor *gdnn_tensor_allocate(gdnn_context *ctx, int32_t dtype, const gdnn_shape *shape) {
    gdnn_tensor *tensor = adopt(ctx, &(gdnn_tensor){.owned = true});
    if (!tensor || !gdnn_output_prepare(ctx, tensor, "a tensor", dtype, shape)) return tensor;
    gdnn_tensor_free(tensor);
    return gdnn_no_handle(ctx);
}

void gdnn_tensor_zero(gdnn_tensor *tensor) {
    if (tensor->count) memset(tensor->memory.data, 0, (size_t)tensor->count * gdnn_dtype_size(tensor->dtype));
}

gdnn_tensor *gdnn_tensor_create(gdnn_context *ctx, int32_t dtype, int32_t rank, const int64_t *sizes) {
    if (!ctx) return NULL;
    gdnn_shape shape;
    if (check_type_and_shape(ctx, dtype, rank, sizes, &shape)) return gdnn_no_handle(ctx);
    gdnn_tensor *tensor = gdnn_tensor_allocate(ctx, dtype, &shape);
    if (tensor) gdnn_tensor_zero(tensor);
    return tensor;
}

gdnn_tensor *gdnn_tensor_empty(gdnn_context *ctx) {
    return gdnn_tensor_create(ctx, GDNN_F32, 1, (int64_t[]){0});
}

static gdnn_status bind(gdnn_context *ctx, gdnn_tensor *tensor, int32_t rank, const int64_t *sizes,
                        const void *data) {
    gdnn_shape shape;
    GDNN_TRY(check_type_and_shape(ctx, tensor->dtype, rank, sizes, &shape));
    int64_t count = gdnn_shape_count(&shape);
    size_t size = gdnn_dtype_size(tensor->dtype);
    if (count && !data) return gdnn_null_pointer(ctx, "data");
    if ((uintptr_t)data & (size - 1) & (_Alignof(double) - 1))
        return gdnn_invalid(ctx, "data at %p is not aligned for %s", data, gdnn_dtype_name(tensor->dtype));
    tensor->shape = shape;
    tensor->count = count;
    tensor->memory = (gdnn_buffer){(void *)data, gdnn_bytes(count, size)};
    return GDNN_OK;
}

static gdnn_tensor *wrap(gdnn_context *ctx, gdnn_tensor contents, int32_t rank, const int64_t *sizes,
                         const void *data) {
    if (!ctx) return NULL;
    return bind(ctx, &contents, rank, sizes, data) ? gdnn_no_handle(ctx) : adopt(ctx, &contents);
}

gdnn_tensor *gdnn_tensor_wrap(gdnn_context *ctx, int32_t dtype, int32_t rank, const int64_t *shape,
                              void *data) {
    return wrap(ctx, (gdnn_tensor){.dtype = dtype}, rank, shape, data);
}

gdnn_tensor *gdnn_tensor_wrap_const(gdnn_context *ctx, int32_t dtype, int32_t rank, const int64_t *shape,
                                    const void *data) {
    return wrap(ctx, (gdnn_tensor){.dtype = dtype, .read_only = true}, rank, shape, data);
}

gdnn_status gdnn_tensor_rebind(gdnn_tensor *tensor, int32_t rank, const int64_t *shape, const void *data) {
    if (!tensor) return GDNN_INVALID_ARGUMENT;
    if (tensor->owned)
        return gdnn_invalid(tensor->ctx, "only a wrapped tensor can be rebound; this owns its data");
    return bind(tensor->ctx, tensor, rank, shape, data);
}

gdnn_status gdnn_tensor_reshape(gdnn_tensor *tensor, int32_t rank, const int64_t *sizes) {
    if (!tensor) return GDNN_INVALID_ARGUMENT;
    gdnn_shape shape;
    GDNN_TRY(gdnn_shape_pattern(tensor->ctx, rank, sizes, &shape));
    GDNN_TRY(gdnn_shape_fit(tensor->ctx, &shape, tensor->count));
    tensor->shape = shape;
    return GDNN_OK;
}

void gdnn_tensor_free(gdnn_tensor *tensor) {
    if (!tensor) return;
    gdnn_context *ctx = tensor->ctx;
    if (tensor->owned) gdnn_deallocate(ctx, tensor->memory.data);
    gdnn_deallocate(ctx, tensor);
    gdnn_context_free(ctx);
}

void *gdnn_tensor_data(const gdnn_tensor *tensor) {
    return tensor ? tensor->memory.data : NULL;
}

int32_t gdnn_tensor_dtype(const gdnn_tensor *tensor) {
    return tensor ? tensor->dtype : 0;
}

int32_t gdnn_tensor_rank(const gdnn_tensor *tensor) {
    return tensor ? tensor->shape.rank : 0;
}

const int64_t *gdnn_tensor_shape(const gdnn_tensor *tensor) {
    return tensor ? tensor->shape.size : NULL;
}

int64_t gdnn_tensor_count(const gdnn_tensor *tensor) {
    return tensor ? tensor->count : 0;
}
