/* Passes over plain arrays. An output may be the same array as an input. */
#pragma once

#include "kernels/table.h"

struct gdnn_array_kernels {
    void (*fill)(int64_t count, float value, float *to);
    /* sum = a + b */
    void (*add)(int64_t count, const float *a, const float *b, float *sum);
    /* y = x scale + shift */
    void (*scale)(int64_t count, const float *x, float scale, float shift, float *y);
    void (*scale_bytes)(int64_t count, const uint8_t *x, float scale, float shift, float *y);
    /* The largest magnitude, or NaN if there is one. */
    float (*peak)(int64_t count, const float *x);
    /* Sums each column from top to bottom, starting from `sums` if `add` is set. */
    void (*column_sums)(int64_t rows, int64_t columns, const float *x, int64_t stride, bool add, float *sums);
    /* to[column][row] = from[row][column] */
    void (*transpose)(int64_t rows, int64_t columns, const float *from, int64_t from_stride, float *to,
                      int64_t to_stride);
};
GDNN_KERNEL_TABLE(gdnn_array_kernels)
