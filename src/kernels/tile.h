/* Products in register tiles. Each element is one chain of multiply-adds in order of depth, so its bits do
 * not depend on the tile's shape, on the blocking, or on who computes it. */
#pragma once

#include "kernels/matrix.h"

/* C = start + A B, for at most one panel of columns. */
typedef struct gdnn_block {
    int64_t rows, columns, depth;
    const float *a;
    int64_t a_row_stride, a_depth_stride;
    const float *b; /* each row readable up to a whole cache line */
    int64_t b_stride;
    const float *start;   /* NULL for zero */
    int64_t start_stride; /* 0 for a bias */
    float *c;
    int64_t c_stride;
    bool relu;         /* applies one to the result */
    const float *gate; /* the output of a ReLU, laid out like C, to take the result back through; or NULL */
} gdnn_block;

struct gdnn_tile_kernels {
    void (*multiply)(const gdnn_block *block);
    /* Copies rows of at most a panel's width, padding each with zeros to whole cache lines. */
    void (*pack)(int64_t rows, int64_t columns, const float *from, int64_t from_stride, float *to);
};
GDNN_KERNEL_TABLE(gdnn_tile_kernels)
