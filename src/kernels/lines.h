/* Products whose elements are whole cache lines, which hold one number from each of 16 images. */
#pragma once

#include "kernels/table.h"

/* C = start + A B, with the chains of multiply-adds of kernels/gather.h, and A found in the same way. */
typedef struct gdnn_line_product {
    int64_t rows, columns, depth;
    const float *a;
    const int64_t *a_rows, *a_depths;
    const float *b;
    int64_t b_depth_stride, b_column_stride;
    bool b_in_lines; /* or else each element is one number, for all images */
    float *c;
    const int64_t *c_rows;
    bool add;          /* C starts from itself, */
    const float *bias; /* or else from a number for each column, or else from zero */
} gdnn_line_product;

struct gdnn_line_kernels {
    void (*multiply)(const gdnn_line_product *product);
    /* Sums each of `count` lines, starting from `sums` if `add` is set. */
    void (*total)(int64_t count, const float *lines, bool add, float *sums);
};
GDNN_KERNEL_TABLE(gdnn_line_kernels)
