/* Products as dot products, for when both operands run along the depth and one has too few rows to be worth
 * transposing the other. */
#pragma once

#include "kernels/matrix.h"

/* C = start + alpha A B^T, where A is (rows, depth) and B is `columns` stored rows from `first_of_b`. */
typedef struct gdnn_dots {
    int64_t rows, columns, depth;
    const float *a;
    int64_t a_stride;
    const gdnn_matrix *b;
    int64_t first_of_b;
    float alpha;
    const float *start;   /* NULL for zero */
    int64_t start_stride; /* 0 for a bias */
    float *c;
    int64_t c_stride;
} gdnn_dots;

struct gdnn_dot_kernels {
    void (*multiply)(const gdnn_dots *dots);
};
GDNN_KERNEL_TABLE(gdnn_dot_kernels)
