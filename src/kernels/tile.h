/* Products in register tiles. Each element is one chain of multiply-adds in order of depth, so its bits do
 * not depend on the tile's shape, on the blocking, or on who computes it. */
#pragma once

#include "kernels/matrix.h"

#define GDNN_MOST_STRETCHES 32

/* Stretches of memory that will be needed next. A product fetches them a line at a time, behind its
 * multiplies. */
typedef struct gdnn_look_ahead {
    const float *next[GDNN_MOST_STRETCHES], *end[GDNN_MOST_STRETCHES];
    int32_t count;
} gdnn_look_ahead;

/* Takes the next `lines` cache lines, which may run past a stretch's end. Returns NULL when none are left. */
static inline const float *gdnn_look_further(gdnn_look_ahead *ahead, int64_t lines) {
    if (!ahead || !ahead->count) return NULL;
    const int32_t i = ahead->count - 1;
    const float *taken = ahead->next[i];
    if (ahead->end[i] - taken <= lines * GDNN_LINE)
        ahead->count--;
    else
        ahead->next[i] += lines * GDNN_LINE;
    return taken;
}

/* C = start + A B, for at most one panel of columns. */
typedef struct gdnn_block {
    int64_t rows, columns, depth;
    const float *a;
    int64_t a_row_stride, a_depth_stride;
    const float *b;
    int64_t b_stride;
    const float *start;   /* NULL for zero */
    int64_t start_stride; /* 0 for a bias */
    float *c;
    int64_t c_stride;
    bool relu;         /* applies one to the result */
    const float *gate; /* the output of a ReLU, laid out like C, to take the result back through; or NULL */
    bool ragged_b;     /* its rows cannot be read up to a whole cache line, which costs some speed */
    bool cold;         /* C is worth asking for a tile early */
    gdnn_look_ahead *ahead; /* or NULL */
} gdnn_block;

struct gdnn_tile_kernels {
    void (*multiply)(const gdnn_block *block);
    /* Copies rows of at most a panel's width, padding each with zeros to whole cache lines. */
    void (*pack)(int64_t rows, int64_t columns, const float *from, int64_t from_stride, float *to);
};
GDNN_KERNEL_TABLE(gdnn_tile_kernels)
