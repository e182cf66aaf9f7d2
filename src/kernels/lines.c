#include "kernels/lines.h"

#include "simd/vec.h"

#define TALL (REGISTERS / 8)
#define WIDE 6

/* One vector's worth of the lanes of a tile at row i and column j. */
INLINE void run_tile(int rows, int columns, bool b_in_lines, const gdnn_line_product *p, int64_t i, int64_t j,
                     int64_t lane) {
    vec sums[TALL][WIDE];
    const float *a[TALL];
    float *c[TALL];
    UNROLL
    for (int r = 0; r < rows; r++) {
        a[r] = p->a + p->a_rows[i + r] + lane;
        c[r] = p->c + p->c_rows[i + r] + j * GDNN_LINE + lane;
        __asm__("" : "+r"(a[r])); /* or the compiler takes the sum apart, and adds it up in the loop */
    }
    if (p->add) {
        UNROLL
        for (int s = 0; s < rows * columns; s++)
            sums[s / columns][s % columns] = vec_load(c[s / columns] + s % columns * GDNN_LINE);
    } else {
        UNROLL
        for (int s = 0; s < rows * columns; s++)
            sums[s / columns][s % columns] = p->bias ? vec_splat(p->bias[j + s % columns]) : vec_zero();
    }

    const int64_t depth_stride = p->b_depth_stride,
                  column_stride = b_in_lines ? GDNN_LINE : p->b_column_stride;
    const float *b = p->b + j * column_stride + (b_in_lines ? lane : 0);
    const int64_t *offset = p->a_depths, *end = offset + p->depth;
    do {
        vec a_column[TALL];
        UNROLL
        for (int r = 0; r < rows; r++)
            a_column[r] = vec_load(a[r] + *offset);
        UNROLL
        for (int v = 0; v < columns; v++) {
            const vec factor = b_in_lines ? vec_load(b + v * column_stride) : vec_splat(b[v * column_stride]);
            UNROLL
            for (int r = 0; r < rows; r++)
                sums[r][v] = vec_fma(a_column[r], factor, sums[r][v]);
        }
        b += depth_stride;
    } while (++offset != end);

    UNROLL
    for (int s = 0; s < rows * columns; s++)
        vec_store(c[s / columns] + s % columns * GDNN_LINE, sums[s / columns][s % columns]);
}

INLINE void run_strip(int columns, bool b_in_lines, const gdnn_line_product *p, int64_t j) {
    for (int64_t lane = 0; lane < GDNN_LINE; lane += LANES) {
        int64_t i = 0;
        for (; i + TALL <= p->rows; i += TALL)
            run_tile(TALL, columns, b_in_lines, p, i, j, lane);
        for (; i < p->rows; i++)
            run_tile(1, columns, b_in_lines, p, i, j, lane);
    }
}

#define EACH_WIDTH(X, in_lines) \
    X(1, in_lines) X(2, in_lines) X(3, in_lines) X(4, in_lines) X(5, in_lines) X(6, in_lines)
#define DEFINE_STRIP(columns, in_lines)                                               \
    static void strip_##columns##_##in_lines(const gdnn_line_product *p, int64_t j) { \
        run_strip(columns, in_lines, p, j);                                           \
    }
#define LIST_STRIP(columns, in_lines) strip_##columns##_##in_lines,

EACH_WIDTH(DEFINE_STRIP, 0)
EACH_WIDTH(DEFINE_STRIP, 1)

static void multiply(const gdnn_line_product *p) {
    static void (*const strips[2][WIDE])(const gdnn_line_product *, int64_t) = {{EACH_WIDTH(LIST_STRIP, 0)},
                                                                                {EACH_WIDTH(LIST_STRIP, 1)}};
    for (int64_t j = 0, left = gdnn_divide_up(p->columns, WIDE); left; left--) { /* of nearly equal width */
        const int64_t columns = gdnn_divide_up(p->columns - j, left);
        strips[p->b_in_lines][columns - 1](p, j);
        j += columns;
    }
}

static void total(int64_t count, const float *lines, bool add, float *sums) {
    for (int64_t i = 0; i < count; i += LANES) {
        vec halved[LANES];
        UNROLL
        for (int v = 0; v < LANES; v++) {
            vec parts[SUM_PARTS];
            memcpy(parts, lines + gdnn_min(i + v, count - 1) * GDNN_LINE, sizeof parts);
            halved[v] = vec_narrow(parts);
        }
        const vec totals = vec_totals(halved, LANES);
        vec_store_up_to(sums + i, count - i, add ? vec_load_up_to(sums + i, count - i) + totals : totals);
    }
}

const struct gdnn_line_kernels FOR_THIS_ISA(gdnn_line_kernels) = {multiply, total};
