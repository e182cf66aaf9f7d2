/* Softmax along rows of `width` floats, and the cross-entropy built on it. */
#pragma once

#include "kernels/table.h"

struct gdnn_softmax_kernels {
    void (*forward)(int64_t rows, int64_t width, const float *x, float *y);
    /* dx = y (dy - sum(dy y)) */
    void (*backward)(int64_t rows, int64_t width, const float *y, const float *dy, float *dx);
    /* Returns the sum over rows of -log softmax(logits)[label]. Unless it is NULL, writes
     * gradient = scale (softmax(logits) - one_hot(label)). */
    double (*cross_entropy)(int64_t rows, int64_t width, const float *logits, const int32_t *labels,
                            float scale, float *gradient);
};
GDNN_KERNEL_TABLE(gdnn_softmax_kernels)
