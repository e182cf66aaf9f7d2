#include "kernels/gather.h"

#include "kernels/tile_parts.h"

/* Tiles come in three heights. One that hangs over the last row does that row again. */
#define SHORT 3
#define TALL 9 /* each row takes an address register */

typedef vec gathered_sums[TALL][USUAL_VECTORS];

typedef struct tile {
    int rows, vectors; /* constants after inlining */
    int64_t i, j;      /* the first row and column */
    int64_t last;      /* the floats left for the last vector */
} tile;

INLINE int64_t row_of(const gdnn_gathered *p, tile t, int r) {
    return r <= t.rows - SHORT ? t.i + r : gdnn_min(t.i + r, p->rows - 1);
}

INLINE void begin(const gdnn_gathered *p, tile t, gathered_sums sums) {
    if (p->add) {
        UNROLL
        for (int r = 0; r < t.rows; r++) {
            const float *c = p->c + p->c_rows[row_of(p, t, r)] + t.j;
            UNROLL
            for (int v = 0; v < t.vectors; v++)
                sums[r][v] = load_vector(c, v, t.vectors, t.last);
        }
        return;
    }
    UNROLL
    for (int v = 0; v < t.vectors; v++) {
        const vec start = p->bias ? load_vector(p->bias + t.j, v, t.vectors, t.last) : vec_zero();
        UNROLL
        for (int r = 0; r < t.rows; r++)
            sums[r][v] = start;
    }
}

INLINE void accumulate(const gdnn_gathered *p, tile t, bool by_column, gathered_sums sums) {
    const float *a[TALL], *b = p->b + t.j;
    UNROLL
    for (int r = 0; r < t.rows; r++) {
        a[r] = p->a + p->a_rows[row_of(p, t, r)] + (by_column ? t.j : 0);
        __asm__("" : "+r"(a[r])); /* or the compiler takes the sum apart, and adds it up in the loop */
    }
    const int64_t b_stride = by_column ? 0 : p->b_stride, *b_offset = p->b_depths;
    for (const int64_t *offset = p->a_depths, *end = offset + p->depth; offset != end;
         offset++, b += b_stride) {
        vec b_row[USUAL_VECTORS];
        UNROLL
        for (int v = 0; v < t.vectors; v++)
            b_row[v] = by_column ? load_vector(b + *b_offset, v, t.vectors, t.last) : vec_load(b + v * LANES);
        if (by_column) b_offset++;
        UNROLL
        for (int r = 0; r < t.rows; r++) {
            const float *element = a[r] + *offset;
            UNROLL
            for (int v = 0; v < t.vectors; v++) {
                const vec factor =
                    by_column ? load_vector(element, v, t.vectors, t.last) : vec_splat(*element);
                sums[r][v] = vec_add_terms(factor, b_row[v], sums[r][v]);
            }
        }
    }
}

INLINE void store(const gdnn_gathered *p, tile t, gathered_sums sums) {
    UNROLL
    for (int r = 0; r < t.rows; r++) {
        float *c = p->c + p->c_rows[row_of(p, t, r)] + t.j;
        UNROLL
        for (int v = 0; v < t.vectors; v++)
            vec_store_up_to(c + v * LANES, v == t.vectors - 1 ? t.last : LANES, sums[r][v]);
    }
}

INLINE void finish(const gdnn_gathered *p, tile t, gathered_sums sums) {
    const gdnn_scaling *scaling = &p->finish.scaling;
    if (scaling->scale) {
        UNROLL
        for (int v = 0; v < t.vectors; v++) {
            const vec centre = load_vector(scaling->centre + t.j, v, t.vectors, t.last);
            const vec scale = load_vector(scaling->scale + t.j, v, t.vectors, t.last);
            const vec shift = load_vector(scaling->shift + t.j, v, t.vectors, t.last);
            UNROLL
            for (int r = 0; r < t.rows; r++)
                sums[r][v] = vec_fma(sums[r][v] - centre, scale, shift);
        }
    }
    if (p->finish.relu) {
        UNROLL
        for (int s = 0; s < t.rows * t.vectors; s++)
            sums[s / t.vectors][s % t.vectors] = vec_relu(sums[s / t.vectors][s % t.vectors]);
    } else if (p->finish.gate) {
        UNROLL
        for (int r = 0; r < t.rows; r++) {
            const float *gate = p->finish.gate + p->c_rows[row_of(p, t, r)] + t.j;
            UNROLL
            for (int v = 0; v < t.vectors; v++)
                sums[r][v] = vec_relu_gradient(load_vector(gate, v, t.vectors, t.last), sums[r][v]);
        }
    }
    store(p, t, sums);
}

/* Runs tiles down a strip of columns from j on, until they have covered these rows. */
INLINE void run_tiles(int rows, int vectors, bool by_column, const gdnn_gathered *p, gdnn_range range,
                      int64_t j) {
    tile t = {rows, vectors, range.first, j, p->columns - j - (vectors - 1) * LANES};
    for (; t.i < range.end; t.i += rows) {
        gathered_sums sums;
        begin(p, t, sums);
        if (by_column && t.last >= LANES) /* with no masks in the loop */
            accumulate(p, (tile){rows, vectors, t.i, j, LANES}, true, sums);
        else
            accumulate(p, t, by_column, sums);
        finish(p, t, sums);
    }
}

typedef void tile_function(const gdnn_gathered *p, gdnn_range rows, int64_t j);

#define EXISTS(r, v) ((v) <= USUAL_VECTORS && FITS(r, v))
#define EACH_WIDTH(X, r, by_column) \
    X(r, 1, by_column) X(r, 2, by_column) X(r, 3, by_column) X(r, 4, by_column)
#define EACH_SHAPE(X) EACH_WIDTH(X, 3, 0) EACH_WIDTH(X, 6, 0) EACH_WIDTH(X, 9, 0) EACH_WIDTH(X, 3, 1)
#define DEFINE_TILE(r, v, by_column)                                                                      \
    static inline void tile_##r##x##v##_##by_column(const gdnn_gathered *p, gdnn_range rows, int64_t j) { \
        if (EXISTS(r, v)) run_tiles(r, v, by_column, p, rows, j);                                         \
    }
#define LIST_TILE(r, v, by_column) \
    [by_column][(r) / SHORT - 1][(v)-1] = EXISTS(r, v) ? tile_##r##x##v##_##by_column : NULL,

EACH_SHAPE(DEFINE_TILE)
static tile_function *const tiles[2][TALL / SHORT][4] = {EACH_SHAPE(LIST_TILE)};

static void multiply(const gdnn_gathered *p) {
    for (int64_t j = 0; j < p->columns; j += USUAL_VECTORS * LANES) {
        const int64_t vectors = gdnn_min(USUAL_VECTORS, gdnn_divide_up(p->columns - j, LANES));
        int64_t done = 0;
        for (int64_t height = TALL; height > 0 && done < p->rows; height -= SHORT) {
            tile_function *const run = tiles[p->b_depths != NULL][height / SHORT - 1][vectors - 1];
            const int64_t rows = (gdnn_round_up(p->rows, SHORT) - done) / height * height;
            if (!run || !rows) continue;
            run(p, (gdnn_range){done, done + rows}, j);
            done += rows;
        }
    }
}

static void pack(int64_t rows, int64_t columns, const float *from, const int64_t *offsets, float *to) {
    const int64_t width = gdnn_round_up(columns, GDNN_LINE);
    for (int64_t i = 0; i < rows; i++, to += width)
        for (int64_t j = 0; j < width; j += LANES)
            vec_store(to + j, vec_load_up_to(from + offsets[i] + j, columns - j));
}

const struct gdnn_gather_kernels FOR_THIS_ISA(gdnn_gather_kernels) = {multiply, pack};
