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

/* Adds the products along one panel of B, or all of a B in rows. Past an edge, the last row is repeated. */
INLINE void add_run(int rows, int columns, dot_sums sums, const gdnn_dots *dots, int64_t i, int64_t j,
                    const float *a_run, gdnn_place b_run, int64_t depth) {
    const float *a[SIDE] = {a_run + i * dots->a_stride}, *b[SIDE] = {b_run.data + j * b_run.stride};
    UNROLL
    for (int r = 1; r < rows; r++)
        a[r] = a[r - 1] + (i + r < dots->rows ? dots->a_stride : 0);
    UNROLL
    for (int c = 1; c < columns; c++)
        b[c] = b[c - 1] + (j + c < dots->columns ? b_run.stride : 0);
    int64_t k = 0;
    for (; k + SUM_LANES <= depth; k += SUM_LANES)
        add_products(rows, columns, sums, a, b, k, SUM_LANES);
    const int64_t rest = depth & (SUM_LANES - 1);
    if (rest) add_products(rows, columns, sums, a, b, k, rest);
}

/* Returns the totals as vec_totals() lays them out. */
INLINE vec dot_tile(int rows, int columns, const gdnn_dots *dots, const gdnn_matrix *b, int64_t i,
                    int64_t j) {
    dot_sums sums;
    UNROLL
    for (int s = 0; s < rows * columns * SUM_PARTS; s++)
        sums[s / SUM_PARTS][s % SUM_PARTS] = vec_zero();
    const int64_t run = b->rows_of_panels ? GDNN_PANEL : dots->depth;
    int64_t first = 0;
    do
        add_run(rows, columns, sums, dots, i, j, dots->a + first, gdnn_matrix_at(b, dots->first_of_b, first),
                gdnn_min(run, dots->depth - first));
    while (b->rows_of_panels && (first += run) < dots->depth);

    vec narrow[SIDE * SIDE];
    UNROLL
    for (int s = 0; s < rows * columns; s++)
        narrow[s] = vec_narrow(sums[s]);
    return vec_totals(narrow, rows * columns);
}

/* Writes a tile whose rows stand side by side in `totals`, each straight from its own lanes. */
INLINE void store_square(const gdnn_dots *dots, vec totals, int64_t i, int64_t j) {
    const int64_t count = gdnn_min(SIDE, dots->columns - j);
    UNROLL
    for (int r = 0; r < SIDE; r++) {
        if (i + r >= dots->rows) break;
        vec row = vec_from_lane(totals, r * SIDE);
        if (dots->start) row += vec_load_up_to(dots->start + (i + r) * dots->start_stride + j, count);
        vec_store_up_to(dots->c + (i + r) * dots->c_stride + j, count, row);
    }
}

INLINE void run_tiles(int rows, int columns, bool panels, const gdnn_dots *shared) {
    const gdnn_dots dots = *shared; /* a copy, which stores cannot alias */
    gdnn_matrix b = *dots.b;
    if (!panels) b.rows_of_panels = 0;
    for (int64_t j = 0; j < dots.columns; j += columns)
        for (int64_t i = 0; i < dots.rows; i += rows) {
            const vec totals = dot_tile(rows, columns, &dots, &b, i, j) * dots.alpha;
            if (rows * columns == SIDE * SIDE) {
                store_square(&dots, totals, i, j);
                continue;
            }
            UNROLL
            for (int s = 0; s < rows * columns; s++) {
                int64_t row = i + s / columns, column = j + s % columns;
                if (row >= dots.rows || column >= dots.columns) continue;
                float total = totals[s * (LANES / (rows * columns))];
                dots.c[row * dots.c_stride + column] =
                    dots.start ? dots.start[row * dots.start_stride + column] + total : total;
            }
        }
}

INLINE void choose_tile(bool panels, const gdnn_dots *dots) {
    if (dots->columns == 1)
        run_tiles(SIDE, 1, panels, dots);
    else if (dots->rows == 1 || SQUARE_ROWS == 1)
        run_tiles(1, SIDE, panels, dots);
    else
        run_tiles(SQUARE_ROWS, SIDE, panels, dots);
}

static void multiply(const gdnn_dots *dots) {
    if (dots->b->rows_of_panels)
        choose_tile(true, dots);
    else
        choose_tile(false, dots);
}

const struct gdnn_dot_kernels FOR_THIS_ISA(gdnn_dot_kernels) = {multiply};
