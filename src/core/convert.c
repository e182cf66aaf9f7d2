#include "core/convert.h"

#include "core/parallel.h"

#include <string.h>

void gdnn_load_floats(const gdnn_tensor *tensor, int64_t first, int64_t count, float *to) {
    if (tensor->dtype == GDNN_F32) {
        if (count) memcpy(to, gdnn_floats_of(tensor) + first, (size_t)count * sizeof *to);
    } else if (tensor->dtype == GDNN_F64) {
        const double *from = tensor->memory.data;
        for (int64_t i = 0; i < count; i++)
            to[i] = (float)from[first + i];
    } else {
        for (int64_t i = 0; i < count; i++)
            to[i] = (float)gdnn_index_at(tensor, first + i);
    }
}

const float *gdnn_view_floats(const gdnn_tensor *tensor, int64_t first, int64_t count, float *spare) {
    if (tensor->dtype == GDNN_F32) return gdnn_floats_of(tensor) + first;
    gdnn_load_floats(tensor, first, count, spare);
    return spare;
}

void gdnn_store_floats(gdnn_tensor *tensor, int64_t first, int64_t count, const float *from) {
    if (tensor->dtype == GDNN_F32) {
        if (count) memcpy(gdnn_floats_of(tensor) + first, from, (size_t)count * sizeof *from);
        return;
    }
    double *to = tensor->memory.data;
    for (int64_t i = 0; i < count; i++)
        to[first + i] = from[i];
}

void gdnn_load_indices(const gdnn_tensor *tensor, int64_t first, int64_t count, int32_t *to) {
    for (int64_t i = 0; i < count; i++)
        to[i] = (int32_t)gdnn_index_at(tensor, first + i);
}

int64_t gdnn_find_bad_index(const gdnn_tensor *tensor, int64_t limit, const int64_t *excused) {
    for (int64_t i = 0; i < tensor->count; i++) {
        int64_t index = gdnn_index_at(tensor, i);
        if ((index < 0 || index >= limit) && !(excused && index == *excused)) return i;
    }
    return -1;
}

void gdnn_import(gdnn_context *ctx, const gdnn_tensor *tensor, float *to) {
    if (tensor->dtype == GDNN_F32)
        gdnn_copy(ctx, tensor->count, gdnn_floats_of(tensor), to);
    else
        gdnn_load_floats(tensor, 0, tensor->count, to);
}

void gdnn_export(gdnn_context *ctx, const float *from, gdnn_tensor *tensor) {
    if (tensor->dtype == GDNN_F32)
        gdnn_copy(ctx, tensor->count, from, gdnn_floats_of(tensor));
    else
        gdnn_store_floats(tensor, 0, tensor->count, from);
}
