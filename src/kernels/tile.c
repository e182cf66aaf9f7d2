#include "kernels/tile_parts.h"

INLINE void ask_for_c(int rows, int vectors, const gdnn_block *block, int64_t i, int64_t j) {
    if (i >= block->rows) { /* the next panel's turn */
        i = 0;
        j += GDNN_PANEL;
    }
    const float *c = block->c + i * block->c_stride + j;
    for (int r = 0; r < rows; r++, c += block->c_stride) {
        UNROLL
        for (int column = 0; column < vectors * LANES; column += GDNN_LINE)
            __builtin_prefetch(c + column, 1);
    }
}

/* Runs `count` tiles down the block, from row i and column j. */
INLINE void run_tiles(int rows, int vectors, const gdnn_block *block, int64_t i, int64_t j, int64_t count) {
    int64_t last = block->columns - j - (vectors - 1) * LANES;
    for (; count > 0; count--, i += rows) {
        if (block->cold) ask_for_c(rows, vectors, block, i + rows, j);
        tile_sums sums;
        tile_begin(rows, vectors, sums, block, i, j, last);
        const float *ahead =
            vectors == USUAL_VECTORS && rows > 3 ? gdnn_look_further(block->ahead, block->depth) : NULL;
        if (block->ragged_b && last < LANES)
            tile_accumulate_with(rows, vectors, sums, block, i, j, last & (LANES - 1), NULL);
        else if (ahead)
            tile_accumulate_with(rows, vectors, sums, block, i, j, LANES, ahead);
        else
            tile_accumulate(rows, vectors, sums, block, i, j);
        tile_finish(rows, vectors, sums, block, i, j, last);
    }
}

typedef void tile_function(const gdnn_block *block, int64_t i, int64_t j, int64_t count);

#define EACH_WIDTH(X, r) X(r, 1) X(r, 2) X(r, 3) X(r, 4) X(r, 5) X(r, 6) X(r, 7) X(r, 8)
#define EACH_SHAPE(X) \
    EACH_WIDTH(X, 1)  \
    EACH_WIDTH(X, 2)  \
    EACH_WIDTH(X, 3) EACH_WIDTH(X, 4) EACH_WIDTH(X, 5) EACH_WIDTH(X, 6) EACH_WIDTH(X, 7) EACH_WIDTH(X, 8)
#define DEFINE_TILE(r, v)                                                                             \
    static inline void tile_##r##x##v(const gdnn_block *block, int64_t i, int64_t j, int64_t count) { \
        if (FITS(r, v)) run_tiles(r, v, block, i, j, count);                                          \
    }
#define LIST_TILE(r, v) [(r)-1][(v)-1] = FITS(r, v) ? tile_##r##x##v : NULL,

EACH_SHAPE(DEFINE_TILE)
static tile_function *const tiles[MOST_ROWS][MOST_VECTORS] = {EACH_SHAPE(LIST_TILE)};

/* Covers a strip of columns with tiles of nearly equal height, since a short one would wait on its sums. */
INLINE void run_strip(const gdnn_block *block, int64_t j, int64_t vectors, uint32_t tallest) {
    uint32_t rows = (uint32_t)block->rows;
    if (rows <= tallest) {
        tiles[rows - 1][vectors - 1](block, 0, j, 1);
        return;
    }
    uint32_t count = (rows + tallest - 1) / tallest, height = rows / count, taller = rows % count;
    if (taller) tiles[height][vectors - 1](block, 0, j, taller);
    tiles[height - 1][vectors - 1](block, (int64_t)taller * (height + 1), j, count - taller);
}

#define USUAL_ROWS ((REGISTERS - 1) / USUAL_VECTORS - 1)

static int64_t widest_tile(int64_t rows) {
    if (rows <= 2) return MOST_VECTORS / rows;                         /* to have sums enough */
    return rows > USUAL_ROWS && rows <= MOST_ROWS ? 2 : USUAL_VECTORS; /* one tall tile reads B once */
}

static void multiply(const gdnn_block *block) {
    const int64_t widest = widest_tile(block->rows);
    for (int64_t j = 0; j < block->columns; j += widest * LANES) {
        int64_t vectors = gdnn_min(widest, gdnn_divide_up(block->columns - j, LANES));
        if (vectors < USUAL_VECTORS)
            run_strip(block, j, vectors, MOST_ROWS);
        else
            run_strip(block, j, vectors, USUAL_ROWS);
    }
}

static void pack(int64_t rows, int64_t columns, const float *from, int64_t from_stride, float *to) {
    const int64_t width = gdnn_round_up(columns, GDNN_LINE);
    for (int64_t i = 0; i < rows; i++, from += from_stride, to += width) {
        if (columns == GDNN_PANEL) {
            UNROLL
            for (int j = 0; j < GDNN_PANEL; j += LANES)
                vec_store(to + j, vec_load(from + j));
        } else {
            for (int64_t j = 0; j < width; j += LANES)
                vec_store(to + j, vec_load_up_to(from + j, columns - j));
        }
    }
}

const struct gdnn_tile_kernels FOR_THIS_ISA(gdnn_tile_kernels) = {multiply, pack};
