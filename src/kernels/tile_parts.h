/* The stages of one register tile, whose rows and vectors are constants after inlining. */
#pragma once

#include "kernels/functions.h"
#include "kernels/tile.h"

#define MOST_ROWS 8 /* each takes an address register */
#define MOST_VECTORS 8
#define USUAL_VECTORS (REGISTERS == 32 ? 4 : 2)

/* A tile needs its sums, a row of B and one element of A in registers. With one row, B is not reused. */
#define FITS(rows, vectors)           \
    ((vectors)*LANES <= GDNN_PANEL && \
     ((rows) == 1 || ((vectors) <= 4 && (rows) * (vectors) + (vectors) + 1 <= REGISTERS)))

typedef vec tile_sums[MOST_ROWS][MOST_VECTORS];

/* Only a tile's last vector can be ragged; `last` is the floats left for it. */
INLINE vec load_vector(const float *row, int v, int vectors, int64_t last) {
    return vec_load_up_to(row + v * LANES, v == vectors - 1 ? last : LANES);
}

INLINE void tile_begin(int rows, int vectors, tile_sums sums, const gdnn_block *block, int64_t i, int64_t j,
                       int64_t last) {
    if (block->start) {
        const float *start = block->start + i * block->start_stride + j;
        UNROLL
        for (int r = 0; r < rows; r++, start += block->start_stride) {
            UNROLL
            for (int v = 0; v < vectors; v++)
                sums[r][v] = load_vector(start, v, vectors, last);
        }
    } else {
        UNROLL
        for (int r = 0; r < rows; r++) {
            UNROLL
            for (int v = 0; v < vectors; v++)
                sums[r][v] = vec_zero();
        }
    }
}

/* `last` is the floats that may be read for the last vector of a row of B. Unless `ahead` is NULL,
 * each step of depth fetches the next line from there. */
INLINE void tile_accumulate_with(int rows, int vectors, tile_sums sums, const gdnn_block *block, int64_t i,
                                 int64_t j, int64_t last, const float *ahead) {
    const int64_t row_stride = block->a_row_stride, a_step = block->a_depth_stride, b_step = block->b_stride;
    const float *a = block->a + i * row_stride, *b = block->b + j;
    int64_t left = block->depth;
    do {
        vec b_row[MOST_VECTORS];
        UNROLL
        for (int v = 0; v < vectors; v++)
            b_row[v] = load_vector(b, v, vectors, last);
        UNROLL
        for (int r = 0; r < rows; r++) {
            vec a_element = vec_splat(a[r * row_stride]);
            UNROLL
            for (int v = 0; v < vectors; v++)
                sums[r][v] = vec_add_terms(a_element, b_row[v], sums[r][v]);
        }
        a += a_step;
        b += b_step;
        if (ahead) {
            __builtin_prefetch(ahead, 0, 2);
            ahead += GDNN_LINE;
        }
    } while (--left);
}

INLINE void tile_accumulate(int rows, int vectors, tile_sums sums, const gdnn_block *block, int64_t i,
                            int64_t j) {
    tile_accumulate_with(rows, vectors, sums, block, i, j, LANES, NULL);
}

INLINE void tile_store(int rows, int vectors, tile_sums sums, float *c, int64_t stride, int64_t last) {
    UNROLL
    for (int r = 0; r < rows; r++, c += stride) {
        UNROLL
        for (int v = 0; v < vectors; v++)
            vec_store_up_to(c + v * LANES, v == vectors - 1 ? last : LANES, sums[r][v]);
    }
}

INLINE void tile_finish(int rows, int vectors, tile_sums sums, const gdnn_block *block, int64_t i, int64_t j,
                        int64_t last) {
    const int64_t stride = block->c_stride, at = i * stride + j;
    if (block->relu) {
        UNROLL
        for (int s = 0; s < rows * vectors; s++)
            sums[s / vectors][s % vectors] = vec_relu(sums[s / vectors][s % vectors]);
    } else if (block->gate) {
        const float *gate = block->gate + at;
        UNROLL
        for (int r = 0; r < rows; r++, gate += stride) {
            UNROLL
            for (int v = 0; v < vectors; v++)
                sums[r][v] = vec_relu_gradient(load_vector(gate, v, vectors, last), sums[r][v]);
        }
    }
    if (last >= LANES)
        tile_store(rows, vectors, sums, block->c + at, stride, LANES);
    else
        tile_store(rows, vectors, sums, block->c + at, stride, last);
}
