/* Softmax and its logarithm, along rows of `width` floats. */
#pragma once

#include "kernels/table.h"

typedef struct gdnn_row_function {
    void (*forward)(int64_t rows, int64_t width, const float *x, float *y);
    void (*backward)(int64_t rows, int64_t width, const float *y, const float *dy, float *dx);
} gdnn_row_function;

struct gdnn_softmax_kernels {
    gdnn_row_function softmax, log_softmax;
};
GDNN_KERNEL_TABLE(gdnn_softmax_kernels)
