/* The usual path: register tiles over blocks that fit the caches.
 *
 *              B  +--+--+--+     for each block of columns
 *                 |  |  |  |       for each block of depth    B's block stays in L2
 *                 +--+--+--+         for each block of rows
 *   A +--------+  +--+--+--+           for each panel
 *     |        |  |C |  |  |             for each run of rows   tiles go down it, then the epilogue
 *     +--------+  +--+--+--+
 *
 * A block of rows is usually one run. But where a large A has to be packed, its blocks are tall and stay in
 * L2, while the packed B passes through from L3. Each is then packed once, and A is read in long stretches.
 */
#include "gemm/operands.h"

#include "kernels/pairs.h"

#define EPILOGUE_ROWS 48 /* a panel of C this tall is 12 KiB, and in L1 for its epilogue */
#define DENSE_ROWS 96
#define BLOCK_STEPS 1024        /* a panel of B this deep is 256 KiB */
#define A_FLOATS 131072         /* 512 KiB of A stay in L2 beside one panel */
#define B_FLOATS 196608         /* 768 KiB of B stay in the L2 of a CPU with AVX-512; others get half */
#define TALL_DEPTH 256          /* in bfloat16, a panel of B this deep stays in L1 */
#define PASSING_B_FLOATS 262144 /* 1 MiB of L3 for each thread */
#define BLOCK_COLUMNS 1024      /* bounds the table of a block's panels */

static int64_t c_floats(int64_t m) {
    return gdnn_min(m, GDNN_SPARSE_ROWS) * GDNN_PANEL * GDNN_SPARSE_PANELS;
}

static int64_t a_floats(int64_t m, int64_t k) {
    const int64_t most = GDNN_SPARSE_ROWS * gdnn_odd_lines(BLOCK_STEPS);
    return gdnn_min(most, gdnn_min(m, most) * gdnn_odd_lines(gdnn_min(k, BLOCK_STEPS)));
}

size_t gdnn_gemm_scratch(int64_t m, int64_t n, int64_t k) {
    int64_t b_floats = gdnn_round_up(gdnn_min(n, BLOCK_COLUMNS), GDNN_PANEL) * gdnn_min(k, BLOCK_STEPS);
    return (size_t)(c_floats(m) + a_floats(m, k) + gdnn_min(b_floats, PASSING_B_FLOATS)) * sizeof(float);
}

/* Points the block at a panel of B, and at the region of C below it. */
static inline void aim(const gdnn_blocking *w, const gdnn_region *region, gdnn_range depth, gdnn_panel b,
                       float *c_room, gdnn_block *block) {
    const gdnn_product *product = w->product;
    const gdnn_place c = gdnn_matrix_at(&product->c, region->rows.first, region->columns.first);
    const gdnn_place start = depth.first ? c : gdnn_region_start(w->isa, product, region);
    const bool last = depth.end == product->k;
    block->b = b.at.data;
    block->b_stride = b.at.stride;
    block->ragged_b = b.ragged;
    /* B's padding gives a consumed gradient's padding its zeros. */
    block->columns = w->consumed ? c.stride : gdnn_length(region->columns);
    block->start = start.data;
    block->start_stride = start.stride;
    block->c = w->consumed ? c_room : c.data;
    block->c_stride = c.stride;
    block->cold = w->region->cold && !w->consumed;
    block->relu = last && product->apply.activation.function == GDNN_FUNCTION_RELU &&
                  product->apply.data == product->c.data;
    block->gate = last && product->gate.activation.function == GDNN_FUNCTION_RELU
                      ? product->gate.data + (c.data - product->c.data)
                      : NULL;
    block->ahead = NULL;
}

static int64_t offset_in_c(const gdnn_product *product, const gdnn_region *region) {
    return gdnn_matrix_at(&product->c, region->rows.first, region->columns.first).data - product->c.data;
}

static void finish(const gdnn_blocking *w, const gdnn_region *region, const gdnn_block *block) {
    if (w->consumed)
        gdnn_update_kernels(w->isa)->apply(w->product->update, offset_in_c(w->product, region),
                                           block->rows * block->c_stride, block->c);
    else if (!block->relu && !block->gate)
        gdnn_region_finish(w->isa, w->product, region);
}

static void look_at(gdnn_look_ahead *ahead, const float *start, int64_t floats) {
    if (ahead->count == GDNN_MOST_STRETCHES) return;
    ahead->next[ahead->count] = start;
    ahead->end[ahead->count++] = start + floats;
}

static void look_at_weights(const gdnn_update *update, int64_t offset, int64_t floats,
                            gdnn_look_ahead *ahead) {
    look_at(ahead, update->weights + offset, floats);
    for (int state = 0; state < gdnn_rule_states(update->rule); state++)
        look_at(ahead, update->state[state] + offset, floats);
}

/* The weights for as many columns again as `region` has, the first time that they are needed. */
static void look_at_next_columns(const gdnn_blocking *w, const gdnn_region *region, gdnn_range depth,
                                 gdnn_look_ahead *ahead) {
    const gdnn_matrix *b = &w->product->b;
    const int64_t next = region->columns.end,
                  columns = gdnn_min(gdnn_length(region->columns), w->region->columns.end - next);
    if (!b->rows_of_panels || w->product->k * w->product->n <= A_FLOATS / 8) return;
    if (region->rows.first != w->region->rows.first || !columns) return;
    for (int64_t k = depth.first; b->transposed && k < depth.end; k += GDNN_PANEL) {
        const gdnn_place rows = gdnn_matrix_at(b, next, k);
        look_at(ahead, rows.data, columns * rows.stride);
    }
    if (b->transposed || (w->sparse && !w->product->bfloat16)) return; /* that kernel fetches its own slabs */
    const gdnn_place panel = gdnn_matrix_at(b, depth.first, next);
    look_at(ahead, panel.data, gdnn_length(depth) * panel.stride);
}

/* Multiplies one panel by tiles, or `count` by the sparse kernel, and finishes them if the depth is done. */
static void run_panels(const gdnn_blocking *w, const gdnn_region *regions, gdnn_range depth,
                       gdnn_block *blocks, int64_t count, bool sparse) {
    gdnn_look_ahead ahead;
    ahead.count = 0;
    for (int64_t s = count - 1; w->consumed && s >= 0; s--)
        look_at_weights(w->product->update, offset_in_c(w->product, &regions[s]),
                        blocks[s].rows * blocks[s].c_stride, &ahead);
    const gdnn_region all = {regions->rows,
                             .columns = {regions->columns.first, regions[count - 1].columns.end}};
    look_at_next_columns(w, &all, depth, &ahead);
    blocks->ahead = ahead.count ? &ahead : w->product->ahead;
    if (sparse)
        w->sparse->multiply(blocks, count, w->c_room);
    else
        w->tiles->multiply(blocks);
    blocks->ahead = NULL;
    for (int64_t s = 0; s < count && depth.end == w->product->k; s++)
        finish(w, &regions[s], &blocks[s]);
}

/* How many panels the sparse kernel takes next, when `columns` remain. */
static int64_t sparse_panels(const gdnn_blocking *w, int64_t columns) {
    const int64_t whole = columns / GDNN_PANEL;
    if (!w->sparse || whole < w->sparse->least_panels) return 0;
    return whole < 2 * w->sparse->least_panels ? whole : w->sparse->least_panels;
}

static int64_t run_height(const gdnn_blocking *w, int64_t rows, int64_t depth) {
    const gdnn_product *product = w->product;
    const bool epilogue = product->update || product->apply.activation.function > GDNN_FUNCTION_RELU ||
                          product->gate.activation.function > GDNN_FUNCTION_RELU;
    const bool packs = gdnn_packs_a(w, depth);
    if (w->sparse || (product->bfloat16 && !epilogue && rows <= GDNN_SPARSE_ROWS))
        return gdnn_even_block(rows, GDNN_SPARSE_ROWS, GDNN_LINE);
    /* When all of A stays in L2 and no epilogue waits, each panel of B can have L1 to itself. */
    if (!epilogue && !packs && rows * gdnn_max(depth, GDNN_PANEL) <= A_FLOATS) return rows;
    const int64_t whole_tiles = 6, whole_tiles_and_lines = 48;
    return gdnn_even_block(rows, epilogue ? EPILOGUE_ROWS : DENSE_ROWS,
                           packs ? whole_tiles_and_lines : whole_tiles);
}

static gdnn_range panel_at(gdnn_range columns, int64_t index) {
    const int64_t first = columns.first + index * GDNN_PANEL;
    return (gdnn_range){first, gdnn_min(first + GDNN_PANEL, columns.end)};
}

/* Multiplies `a`, which holds the region's rows, by its first panel, or its first `sparse` ones. */
static void run_down(const gdnn_blocking *w, const gdnn_region *region, gdnn_range depth, const gdnn_block *a,
                     const gdnn_panel *panels, int64_t sparse, int64_t height) {
    const int64_t count = gdnn_max(1, sparse);
    for (int64_t i = 0; i < a->rows; i += height) {
        const int64_t first = region->rows.first + i, rows = gdnn_min(height, a->rows - i);
        gdnn_region regions[GDNN_SPARSE_PANELS];
        gdnn_block blocks[GDNN_SPARSE_PANELS];
        for (int64_t s = 0; s < count; s++) {
            regions[s] = (gdnn_region){{first, first + rows}, .columns = panel_at(region->columns, s)};
            blocks[s].rows = rows;
            blocks[s].depth = a->depth;
            blocks[s].a = a->a + i * a->a_row_stride;
            blocks[s].a_row_stride = a->a_row_stride;
            blocks[s].a_depth_stride = a->a_depth_stride;
            aim(w, &regions[s], depth, panels[s], w->c_room + s * GDNN_PANEL * rows, &blocks[s]);
        }
        run_panels(w, regions, depth, blocks, count, sparse);
    }
}

static void run_block(const gdnn_blocking *w, gdnn_range columns, gdnn_range depth) {
    gdnn_panel panels[BLOCK_COLUMNS / GDNN_PANEL];
    const gdnn_range rows = w->region->rows;
    const int64_t steps = gdnn_steps(w->product, gdnn_length(depth));
    const int64_t run = run_height(w, gdnn_length(rows), gdnn_length(depth));
    const int64_t height =
        w->tall_floats ? gdnn_max(1, w->tall_floats / (run * gdnn_odd_lines(steps))) * run : run;
    const bool reuses_b = height < gdnn_length(rows);
    for (int64_t i = rows.first; i < rows.end; i += height) {
        gdnn_region rest = {{i, gdnn_min(i + height, rows.end)}, .columns = columns};
        gdnn_block a;
        gdnn_find_a(w, rest.rows, depth, &a);
        for (int64_t p = 0; rest.columns.first < columns.end;) {
            const int64_t sparse = sparse_panels(w, gdnn_length(rest.columns)), count = gdnn_max(1, sparse);
            for (int64_t s = 0; s < count && i == rows.first; s++)
                panels[p + s] = gdnn_find_b(w, depth, panel_at(columns, p + s),
                                            w->b_room + (reuses_b ? p + s : s) * GDNN_PANEL * steps);
            run_down(w, &rest, depth, &a, panels + p, sparse, run);
            p += count;
            rest.columns.first += count * GDNN_PANEL;
        }
    }
}

static void run_blocks(gdnn_blocking *w) {
    const gdnn_product *product = w->product;
    const gdnn_range all = w->region->columns;
    const int64_t l2_floats = w->isa == GDNN_KERNELS_AVX512 ? B_FLOATS : B_FLOATS / 2,
                  columns = gdnn_length(all);
    const bool tall = (product->a.transposed || product->bfloat16) &&
                      gdnn_length(w->region->rows) > GDNN_SPARSE_ROWS &&
                      gdnn_steps(product, product->k) * columns > l2_floats;
    w->tall_floats = tall ? l2_floats * A_FLOATS / B_FLOATS : 0;
    /* A gradient that is consumed has to be summed in one go. Otherwise a tall block is shallow. */
    const int64_t most_depth = tall && !product->update ? TALL_DEPTH : l2_floats / 192 << product->bfloat16;
    const int64_t depth = gdnn_even_block(product->k, most_depth, GDNN_PANEL),
                  steps = gdnn_steps(product, depth), b_floats = tall ? PASSING_B_FLOATS : l2_floats;
    w->consumed = product->update && depth == product->k;
    int64_t width = columns;
    if (columns > BLOCK_COLUMNS || gdnn_round_up(columns, GDNN_PANEL) * steps > b_floats) {
        const int64_t unit = (w->sparse ? w->sparse->least_panels : 1) * GDNN_PANEL;
        width = gdnn_even_block(columns, gdnn_min(BLOCK_COLUMNS, b_floats / unit / steps * unit), unit);
    }
    for (int64_t j = all.first; j < all.end; j += width)
        for (int64_t k = 0; k < product->k; k += depth)
            run_block(w, (gdnn_range){j, gdnn_min(j + width, all.end)},
                      (gdnn_range){k, gdnn_min(k + depth, product->k)});
}

/* One block of one panel is done before those loops would be set up. */
static void run_tiny(const gdnn_blocking *w) {
    const gdnn_range depth = {0, w->product->k};
    gdnn_block block;
    gdnn_find_a(w, w->region->rows, depth, &block);
    aim(w, w->region, depth, gdnn_find_b(w, depth, w->region->columns, w->b_room), NULL, &block);
    w->tiles->multiply(&block);
    finish(w, w->region, &block);
}

/* Skipping zeros changes no bits, so each thread may decide for itself, from a sample. */
static const struct gdnn_sparse_kernels *sparse_if_faster(gdnn_isa isa, const gdnn_product *product,
                                                          const gdnn_region *region) {
    const struct gdnn_sparse_kernels *kernels =
        product->bfloat16 ? gdnn_pair_kernels()->sparse : gdnn_sparse_kernels(isa);
    if (gdnn_steps(product, product->k) < 32 ||
        gdnn_length(region->columns) < kernels->least_panels * GDNN_PANEL)
        return NULL;
    const gdnn_matrix *a = &product->a;
    const int64_t rows = gdnn_length(region->rows), first = region->rows.first;
    const float density = a->transposed
                              ? kernels->density(product->k, rows, a->data + first, a->stride)
                              : kernels->density(rows, product->k, a->data + first * a->stride, a->stride);
    return density < kernels->break_even ? kernels : NULL;
}

void gdnn_multiply_blocked(gdnn_isa isa, void *scratch, const gdnn_product *product,
                           const gdnn_region *region) {
    gdnn_blocking w = {isa,
                       product,
                       region,
                       product->bfloat16 ? gdnn_pair_kernels()->tiles : gdnn_tile_kernels(isa),
                       product->may_skip_zeros ? sparse_if_faster(isa, product, region) : NULL,
                       .c_room = scratch};
    w.a_room = w.c_room + c_floats(product->m);
    w.b_room = w.a_room + a_floats(product->m, product->k);
    if (product->n <= GDNN_PANEL && product->m <= DENSE_ROWS && product->k <= 256 && !w.sparse &&
        !product->update)
        run_tiny(&w);
    else
        run_blocks(&w);
}
