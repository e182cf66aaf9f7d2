/* Layer norm and RMS norm, along contiguous rows. */
#pragma once

#include "kernels/table.h"

typedef struct gdnn_row_norm {
    int64_t width;
    bool centred; /* layer norm is; RMS norm subtracts no mean and adds no bias */
    float epsilon;
    const float *weight, *bias; /* each may be NULL */
} gdnn_row_norm;

/* A normalised element is (x - centre) scale + shift. */
typedef struct gdnn_row_statistics {
    float centre, scale, shift;
} gdnn_row_statistics;

struct gdnn_row_norm_kernels {
    /* `statistics` may be NULL. */
    void (*forward)(const gdnn_row_norm *norm, int64_t rows, const float *x, float *y,
                    gdnn_row_statistics *statistics);
    /* Adds to `sums` the weight's gradient and, from the next whole line, the bias's. Either that or dx may
     * be NULL. */
    void (*backward)(const gdnn_row_norm *norm, int64_t rows, const gdnn_row_statistics *statistics,
                     const float *x, const float *dy, float *dx, float *sums);
};
GDNN_KERNEL_TABLE(gdnn_row_norm_kernels)
