/* Products in register tiles, with an A that is never written out: its element (i, k) lies at the sum of an
 * offset for i and one for k. With pixels for one and taps for the other, A is the matrix of an image's
 * windows.
 *
 * As in kernels/tile.h, each element of C is one chain of multiply-adds in order of depth. */
#pragma once

#include "kernels/finish.h"
#include "kernels/matrix.h"

/* C = start + A B, for at most one panel of columns. */
typedef struct gdnn_gathered {
    int64_t rows, columns, depth; /* the depth may be 0 */
    const float *a;
    const int64_t *a_rows, *a_depths;
    const float *b; /* each row readable up to a whole cache line */
    int64_t b_stride;
    /* For a depthwise product, or else NULL: the offsets of B's rows, which need no padding. Column j then
     * has an A of its own, at a + j. */
    const int64_t *b_depths;
    float *c;
    const int64_t *c_rows; /* no two rows overlap */
    bool add;              /* C starts from itself, */
    const float *bias;     /* or else from this row, or else from zero */
    gdnn_finish finish;
} gdnn_gathered;

struct gdnn_gather_kernels {
    void (*multiply)(const gdnn_gathered *product);
    /* Copies the rows at these offsets to be a B, padding each with zeros to whole cache lines. */
    void (*pack)(int64_t rows, int64_t columns, const float *from, const int64_t *offsets, float *to);
};
GDNN_KERNEL_TABLE(gdnn_gather_kernels)
