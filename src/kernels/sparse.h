/* Products that skip the zeros of A, such as blank pixels and what a ReLU has cut off. The other terms keep
 * their order, so the result has the bits that tiles give. */
#pragma once

#include "kernels/tile.h"

#define GDNN_SPARSE_ROWS 128
#define GDNN_SPARSE_PANELS 3

struct gdnn_sparse_kernels {
    int64_t least_panels; /* that hold enough independent sums for one row to keep the multipliers busy */
    float break_even;     /* the density under which this beats tiles */
    /* Estimates the share of a matrix that is not zero. */
    float (*density)(int64_t rows, int64_t columns, const float *a, int64_t stride);
    /* Multiplies fewer than 2 least_panels blocks. They share an A that is in rows, and each has a whole,
     * packed panel of B. Sums wait in `partial`, which has room for all of their C, and may be that. */
    void (*multiply)(const gdnn_block *blocks, int64_t count, float *partial);
};
GDNN_KERNEL_TABLE(gdnn_sparse_kernels)
