#include "kernels/dot.h"

#include "simd/vec.h"

#define SIDE 4
#define SQUARE_ROWS (LANES == 16 ? SIDE : 1) /* elsewhere one row's 16-lane sums fill the registers */

typedef vec dot_sums[SIDE * SIDE][SUM_PARTS];

INLINE void add_products(int rows, int columns, dot_sums sums, const float *const *a, const float *const *b,
                         int64_t k, int64_t left) {
    UNROLL
    for (int part = 0; part < SUM_PARTS; part++) {
        vec b_part[SIDE];
        UNROLL
        for (int c = 0; c < columns; c++)
            b_part[c] = vec_load_up_to(b[c] + k + part * LANES, left - part * LANES);
        UNROLL
        for (int r = 0; r < rows; r++) {
            vec a_part = vec_load_up_to(a[r] + k + part * LANES, left - part * LANES);
            UNROLL
            for (int c = 0; c < columns; c++)
                sums[r * columns + c][part] = vec_fma(a_part, b_part[c], sums[r * columns + c][part]);
        }
    }
}

/* Returns the totals as vec_totals() lays them out. Past an edge, the last row or column is repeated. */
INLINE vec dot_tile(int rows, int columns, const gdnn_dots *dots, int64_t i, int64_t j) {
    dot_sums sums;
    UNROLL
    for (int s = 0; s < rows * columns * SUM_PARTS; s++)
        sums[s / SUM_PARTS][s % SUM_PARTS] = vec_zero();

    const int64_t run = dots->b->rows_of_panels ? GDNN_PANEL : dots->depth;
    for (int64_t first = 0; first < dots->depth; first += run) {
        gdnn_place panel = gdnn_matrix_at(dots->b, dots->first_of_b, first);
        const float *a[SIDE], *b[SIDE];
        UNROLL
        for (int r = 0; r < rows; r++)
            a[r] = dots->a + gdnn_min(i + r, dots->rows - 1) * dots->a_stride + first;
        UNROLL
        for (int c = 0; c < columns; c++)
            b[c] = panel.data + gdnn_min(j + c, dots->columns - 1) * panel.stride;
        int64_t k = 0, depth = gdnn_min(run, dots->depth - first);
        for (; k + SUM_LANES <= depth; k += SUM_LANES)
            add_products(rows, columns, sums, a, b, k, SUM_LANES);
        if (k < depth) add_products(rows, columns, sums, a, b, k, depth - k);
    }

    vec narrow[SIDE * SIDE];
    UNROLL
    for (int s = 0; s < rows * columns; s++)
        narrow[s] = vec_narrow(sums[s]);
    return vec_totals(narrow, rows * columns);
}

INLINE void run_tiles(int rows, int columns, const gdnn_dots *shared) {
    const gdnn_dots dots = *shared;
    const int spacing = LANES / (rows * columns);
    for (int64_t j = 0; j < dots.columns; j += columns)
        for (int64_t i = 0; i < dots.rows; i += rows) {
            float totals[LANES];
            vec_store(totals, dot_tile(rows, columns, &dots, i, j) * dots.alpha);
            UNROLL
            for (int s = 0; s < rows * columns; s++) {
                int64_t row = i + s / columns, column = j + s % columns;
                if (row >= dots.rows || column >= dots.columns) continue;
                float start = dots.start ? dots.start[row * dots.start_stride + column] : 0;
                dots.c[row * dots.c_stride + column] = start + totals[s * spacing];
            }
        }
}

static void multiply(const gdnn_dots *dots) {
    if (dots->columns == 1)
        run_tiles(SIDE, 1, dots);
    else if (dots->rows == 1 || SQUARE_ROWS == 1)
        run_tiles(1, SIDE, dots);
    else
        run_tiles(SQUARE_ROWS, SIDE, dots);
}

const struct gdnn_dot_kernels FOR_THIS_ISA(gdnn_dot_kernels) = {multiply};
