/* The usual path: register tiles over blocks that fit the caches.
 *
 *              B  +--+--+--+      for each block of columns
 *                 |  |  |  |        for each block of depth     B's block is packed if that pays, and stays
 * in L2
 *                 +--+--+--+          for each block of rows    so is A's
 *   A +--------+  +--+--+--+            for each panel          tiles run down it, and then the epilogue
 *     |        |  |C |  |  |
 *     +--------+  +--+--+--+
 */
#include "gemm/region.h"

#include "kernels/array.h"
#include "kernels/sparse.h"

#include <string.h>

#define EPILOGUE_ROWS 48 /* a panel of C this tall is 12 KiB, and in L1 for its epilogue */
#define DENSE_ROWS 96
#define BLOCK_DEPTH 1024   /* a panel of B this deep is 256 KiB */
#define A_FLOATS 131072    /* 512 KiB of A stay in L2 beside one panel */
#define B_FLOATS 196608    /* 768 KiB of B stay in the L2 of a CPU with AVX-512; others may have half that */
#define BLOCK_COLUMNS 1024 /* bounds the table of a block's panels */
#define A_STRIDE(depth) \
    (gdnn_round_up(depth, GDNN_LINE) | GDNN_LINE) /* odd in lines, to use all of L1's sets */

typedef struct work {
    gdnn_isa isa;
    const gdnn_product *product;
    const gdnn_region *region;
    bool sparse;
    bool consumed; /* C is a gradient that is summed in one go and then applied, so it never leaves the cache
                    */
    float *c_room, *a_room, *b_room;
} work;

static int64_t c_floats(int64_t m) {
    return gdnn_min(m, GDNN_SPARSE_ROWS) * GDNN_PANEL * GDNN_SPARSE_PANELS;
}

static int64_t a_floats(int64_t m, int64_t k) {
    return gdnn_min(m, GDNN_SPARSE_ROWS) * A_STRIDE(gdnn_min(k, BLOCK_DEPTH));
}

size_t gdnn_gemm_scratch(int64_t m, int64_t n, int64_t k) {
    int64_t b_floats = gdnn_round_up(gdnn_min(n, BLOCK_COLUMNS), GDNN_PANEL) * gdnn_min(k, BLOCK_DEPTH);
    return (size_t)(c_floats(m) + a_floats(m, k) + gdnn_min(b_floats, B_FLOATS)) * sizeof(float);
}

/* The size of equal blocks, each at most `most` and a multiple of `unit`, that cover `count`. */
static int64_t even_block(int64_t count, int64_t most, int64_t unit) {
    if (count <= most) return count;
    return gdnn_round_up(gdnn_divide_up(count, gdnn_divide_up(count, most)), unit);
}

static void pack_transposed(gdnn_isa isa, const gdnn_matrix *b, gdnn_range depth, gdnn_range columns,
                            gdnn_place to) {
    if (gdnn_length(columns) != to.stride) /* tiles read the padding */
        memset(to.data, 0, (size_t)(gdnn_length(depth) * to.stride) * sizeof(float));
    for (int64_t k = depth.first, end; k < depth.end; k = end) {
        end = b->rows_of_panels ? gdnn_min(depth.end, gdnn_round_up(k + 1, GDNN_PANEL)) : depth.end;
        gdnn_place from = gdnn_matrix_at(b, columns.first, k);
        gdnn_array_kernels(isa)->transpose(gdnn_length(columns), end - k, from.data, from.stride,
                                           to.data + (k - depth.first) * to.stride, to.stride);
    }
}

/* Returns a panel of B that tiles can read: where it lies, or a copy in `room`. */
static gdnn_place panel_of_b(const work *w, int64_t rows, gdnn_range depth, gdnn_range columns, float *room) {
    const gdnn_matrix *b = &w->product->b;
    const float alpha = w->product->alpha;
    const bool scaled = alpha != 0 && alpha != 1;
    gdnn_place packed = {room, gdnn_round_up(gdnn_length(columns), GDNN_LINE)};
    if (b->transposed) {
        pack_transposed(w->isa, b, depth, columns, packed);
    } else {
        gdnn_place place = gdnn_matrix_at(b, depth.first, columns.first);
        const bool reused_little = rows <= 16 && !w->sparse && !w->consumed;
        const bool as_if_packed =
            b->rows_of_panels || (place.stride <= GDNN_PANEL && gdnn_length(columns) == packed.stride);
        if (!scaled && (as_if_packed || reused_little)) return place;
        gdnn_tile_kernels(w->isa)->pack(gdnn_length(depth), gdnn_length(columns), place.data, place.stride,
                                        room);
    }
    if (scaled) gdnn_array_kernels(w->isa)->scale(gdnn_length(depth) * packed.stride, room, alpha, 0, room);
    return packed;
}

static void point_at_b(const work *w, gdnn_place panel, const float *room, gdnn_block *block) {
    block->b = panel.data;
    block->b_stride = panel.stride;
    block->ragged_b = !w->product->b.rows_of_panels && panel.data != room;
}

/* Read in place, a transposed A takes a cache line for each step of depth. */
static bool packs_a(const work *w, int64_t depth) {
    const gdnn_matrix *a = &w->product->a;
    if (!a->transposed) return false;
    return w->sparse || (a->stride % 128 == 0 ? depth > 32 : depth > 256 && a->stride > GDNN_LINE);
}

/* Points the block at its rows of A, or at a copy. */
static void find_a(const work *w, gdnn_range rows, gdnn_range depth, gdnn_block *block) {
    const gdnn_matrix *a = &w->product->a;
    block->rows = gdnn_length(rows);
    block->depth = gdnn_length(depth);
    block->a_row_stride = a->transposed ? 1 : a->stride;
    block->a_depth_stride = a->transposed ? a->stride : 1;
    block->a = a->data + rows.first * block->a_row_stride + depth.first * block->a_depth_stride;
    if (!packs_a(w, block->depth)) return;
    block->a_row_stride = A_STRIDE(block->depth);
    block->a_depth_stride = 1;
    gdnn_array_kernels(w->isa)->transpose(block->depth, block->rows, block->a, a->stride, w->a_room,
                                          block->a_row_stride);
    block->a = w->a_room;
}

/* Points the block at a region of C within one panel. */
static void find_c(const work *w, const gdnn_region *region, gdnn_range depth, float *room,
                   gdnn_block *block) {
    const gdnn_product *product = w->product;
    const gdnn_place c = gdnn_matrix_at(&product->c, region->rows.first, region->columns.first);
    const gdnn_place start = depth.first ? c : gdnn_region_start(w->isa, product, region);
    const bool last = depth.end == product->k;
    /* B's padding gives a consumed gradient's padding its zeros. */
    block->columns = w->consumed ? c.stride : gdnn_length(region->columns);
    block->start = start.data;
    block->start_stride = start.stride;
    block->c = w->consumed ? room : c.data;
    block->c_stride = c.stride;
    block->cold = w->region->cold && !w->consumed;
    block->relu = last && product->apply.activation.function == GDNN_FUNCTION_RELU &&
                  product->apply.data == product->c.data;
    block->gate = last && product->gate.activation.function == GDNN_FUNCTION_RELU
                      ? product->gate.data + (c.data - product->c.data)
                      : NULL;
}

static void finish(const work *w, const gdnn_region *region, const gdnn_block *block) {
    const gdnn_product *product = w->product;
    if (w->consumed) {
        int64_t offset =
            gdnn_matrix_at(&product->c, region->rows.first, region->columns.first).data - product->c.data;
        gdnn_update_kernels(w->isa)->apply(product->update, offset, block->rows * block->c_stride, block->c);
    } else if (!block->relu && !block->gate) {
        gdnn_region_finish(w->isa, product, region);
    }
}

/* How many panels to multiply at once by the sparse kernel, when `columns` remain; or 0 for one by tiles. */
static int64_t sparse_panels(const work *w, int64_t columns) {
    const int64_t whole = columns / GDNN_PANEL, least = gdnn_sparse_kernels(w->isa)->least_panels;
    if (!w->sparse || whole < least) return 0;
    return whole < 2 * least ? whole : least;
}

static int64_t block_height(const work *w, int64_t rows, int64_t depth) {
    const gdnn_product *product = w->product;
    if (w->sparse) return even_block(rows, GDNN_SPARSE_ROWS, GDNN_LINE);
    /* When all of A stays in L2 and no epilogue waits, each panel of B can have L1 to itself. */
    const bool epilogue = product->update || product->apply.activation.function > GDNN_FUNCTION_RELU ||
                          product->gate.activation.function > GDNN_FUNCTION_RELU;
    if (!epilogue && !packs_a(w, depth) && rows * gdnn_max(depth, GDNN_PANEL) <= A_FLOATS) return rows;
    return even_block(rows, epilogue ? EPILOGUE_ROWS : DENSE_ROWS,
                      packs_a(w, depth) ? 48 : 6); /* whole lines and tiles */
}

static void look_at(gdnn_look_ahead *ahead, const float *start, int64_t floats) {
    ahead->next[ahead->count] = start;
    ahead->end[ahead->count++] = start + floats;
}

static void look_at_weights(const gdnn_product *product, const gdnn_region *region, gdnn_look_ahead *ahead) {
    const gdnn_place c = gdnn_matrix_at(&product->c, region->rows.first, region->columns.first);
    const int64_t offset = c.data - product->c.data, floats = gdnn_length(region->rows) * c.stride;
    look_at(ahead, product->update->weights + offset, floats);
    for (int state = 0; state < gdnn_rule_states(product->update->rule); state++)
        look_at(ahead, product->update->state[state] + offset, floats);
}

static void look_at_next_panel(const work *w, const gdnn_region *region, gdnn_range depth,
                               gdnn_look_ahead *ahead) {
    const gdnn_product *product = w->product;
    const bool first_use = region->rows.first == w->region->rows.first,
               cached = product->k * product->n <= A_FLOATS / 8;
    if (!product->b.rows_of_panels || product->b.transposed || cached || !first_use ||
        region->columns.end == w->region->columns.end)
        return;
    const gdnn_place panel = gdnn_matrix_at(&product->b, depth.first, region->columns.end);
    look_at(ahead, panel.data, gdnn_length(depth) * panel.stride);
}

__attribute__((noinline)) static void run_block(const work *w, gdnn_range rows, gdnn_range columns,
                                                gdnn_range depth) {
    gdnn_place panels[BLOCK_COLUMNS / GDNN_PANEL];
    const int64_t height = block_height(w, gdnn_length(rows), gdnn_length(depth));
    for (int64_t i = rows.first; i < rows.end; i += height) {
        gdnn_region regions[GDNN_SPARSE_PANELS];
        gdnn_block blocks[GDNN_SPARSE_PANELS];
        const gdnn_range own_rows = {i, gdnn_min(i + height, rows.end)};
        find_a(w, own_rows, depth, &blocks[0]);
        for (int64_t j = columns.first, p = 0; j < columns.end;) {
            const int64_t sparse = sparse_panels(w, columns.end - j), count = gdnn_max(1, sparse);
            for (int64_t s = 0; s < count; s++, p++, j += GDNN_PANEL) {
                regions[s] = (gdnn_region){own_rows, .columns = {j, gdnn_min(j + GDNN_PANEL, columns.end)}};
                if (s) blocks[s] = blocks[0];
                float *b_room =
                    w->b_room + (height < gdnn_length(rows) ? p : s) * GDNN_PANEL * gdnn_length(depth);
                if (i == rows.first)
                    panels[p] = panel_of_b(w, gdnn_length(rows), depth, regions[s].columns, b_room);
                point_at_b(w, panels[p], b_room, &blocks[s]);
                find_c(w, &regions[s], depth, w->c_room + s * GDNN_PANEL * blocks[0].rows, &blocks[s]);
            }
            gdnn_look_ahead ahead;
            ahead.count = 0;
            for (int64_t s = count - 1; w->consumed && s >= 0; s--)
                look_at_weights(w->product, &regions[s], &ahead);
            if (!sparse) look_at_next_panel(w, regions, depth, &ahead);
            blocks->ahead = ahead.count ? &ahead : NULL;
            if (sparse)
                gdnn_sparse_kernels(w->isa)->multiply(blocks, sparse, w->c_room);
            else
                gdnn_tile_kernels(w->isa)->multiply(blocks);
            for (int64_t s = 0; s < count && depth.end == w->product->k; s++)
                finish(w, &regions[s], &blocks[s]);
        }
    }
}

/* Skipping zeros changes no bits, so each thread may decide for itself, from a sample. */
static bool suits_sparse(gdnn_isa isa, const gdnn_product *product, const gdnn_region *region) {
    const struct gdnn_sparse_kernels *kernels = gdnn_sparse_kernels(isa);
    if (!product->may_skip_zeros || product->k < 32 ||
        gdnn_length(region->columns) < kernels->least_panels * GDNN_PANEL)
        return false;
    const gdnn_matrix *a = &product->a;
    const int64_t rows = gdnn_length(region->rows);
    float density =
        a->transposed
            ? kernels->density(product->k, rows, a->data + region->rows.first, a->stride)
            : kernels->density(rows, product->k, a->data + region->rows.first * a->stride, a->stride);
    return density < kernels->break_even;
}

/* A product that is one block of one panel, with nothing to pack, is over before the loops above would be set
 * up. */
static bool run_if_tiny(const work *w) {
    const gdnn_product *product = w->product;
    const gdnn_range depth = {0, product->k};
    if (product->n > GDNN_PANEL || product->m * product->k > A_FLOATS / 32 ||
        product->m > EPILOGUE_ROWS * 2 || product->update || packs_a(w, product->k) || product->k > 256)
        return false;
    gdnn_block block;
    find_a(w, w->region->rows, depth, &block);
    const gdnn_place b = panel_of_b(w, block.rows, depth, w->region->columns, w->b_room);
    point_at_b(w, b, w->b_room, &block);
    find_c(w, w->region, depth, NULL, &block);
    block.ahead = NULL;
    gdnn_tile_kernels(w->isa)->multiply(&block);
    finish(w, w->region, &block);
    return true;
}

__attribute__((flatten)) void gdnn_multiply_blocked(gdnn_isa isa, void *scratch, const gdnn_product *product,
                                                    const gdnn_region *region) {
    work w = {isa, product, region, suits_sparse(isa, product, region), .c_room = scratch};
    w.a_room = w.c_room + c_floats(product->m);
    w.b_room = w.a_room + a_floats(product->m, product->k);
    if (!w.sparse && run_if_tiny(&w)) return;
    const int64_t b_floats = isa == GDNN_KERNELS_AVX512 ? B_FLOATS : B_FLOATS / 2;
    /* A shallower block of B is wider, so A is packed less often; but C is fetched more often. */
    const bool repacks_a =
        product->a.transposed && !product->update && product->k * gdnn_length(region->columns) > b_floats;
    const int64_t deepest = repacks_a ? 384 : b_floats / 192;
    const int64_t depth = even_block(product->k, deepest, GDNN_PANEL), columns = gdnn_length(region->columns);
    w.consumed = product->update && depth == product->k;
    int64_t width = columns;
    if (columns > BLOCK_COLUMNS || gdnn_round_up(columns, GDNN_PANEL) * depth > b_floats) {
        const int64_t unit = w.sparse ? gdnn_sparse_kernels(isa)->least_panels * GDNN_PANEL : GDNN_PANEL;
        width = even_block(columns, gdnn_min(BLOCK_COLUMNS, b_floats / unit / depth * unit), unit);
    }
    for (int64_t j = region->columns.first; j < region->columns.end; j += width)
        for (int64_t k = 0; k < product->k; k += depth)
            run_block(&w, region->rows, (gdnn_range){j, gdnn_min(j + width, region->columns.end)},
                      (gdnn_range){k, gdnn_min(k + depth, product->k)});
}
