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
#include "kernels/tile.h"

#include <string.h>

#define BLOCK_ROWS 48      /* a panel of C this tall is 12 KiB, and in L1 for its epilogue */
#define BLOCK_DEPTH 1024   /* a panel of B this deep is 256 KiB */
#define B_FLOATS 131072    /* 512 KiB, half of L2 */
#define BLOCK_COLUMNS 1024 /* bounds the table of a block's panels */
#define A_STRIDE(depth) \
    (gdnn_round_up(depth, GDNN_LINE) | GDNN_LINE) /* odd in lines, to use all of L1's sets */

typedef struct workspace {
    float *c, *a, *b;
} workspace;

static int64_t packed_a_floats(int64_t m, int64_t k) {
    return gdnn_min(m, BLOCK_ROWS) * A_STRIDE(gdnn_min(k, BLOCK_DEPTH));
}

size_t gdnn_gemm_scratch(int64_t m, int64_t n, int64_t k) {
    int64_t b_floats = gdnn_round_up(gdnn_min(n, BLOCK_COLUMNS), GDNN_PANEL) * gdnn_min(k, BLOCK_DEPTH);
    int64_t floats =
        gdnn_min(m, BLOCK_ROWS) * GDNN_PANEL + packed_a_floats(m, k) + gdnn_min(b_floats, B_FLOATS);
    return (size_t)floats * sizeof(float);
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
static gdnn_place panel_of_b(gdnn_isa isa, const gdnn_product *product, int64_t rows, gdnn_range depth,
                             gdnn_range columns, float *room) {
    const gdnn_matrix *b = &product->b;
    const bool scaled = product->alpha != 0 && product->alpha != 1;
    gdnn_place packed = {room, gdnn_round_up(gdnn_length(columns), GDNN_LINE)};
    if (b->transposed) {
        pack_transposed(isa, b, depth, columns, packed);
    } else {
        gdnn_place place = gdnn_matrix_at(b, depth.first, columns.first);
        bool readable = b->rows_of_panels || gdnn_length(columns) == packed.stride;
        bool reused_little = rows <= 16, compact = place.stride <= GDNN_PANEL;
        if (readable && !scaled && (compact || reused_little)) return place;
        gdnn_tile_kernels(isa)->pack(gdnn_length(depth), gdnn_length(columns), place.data, place.stride,
                                     room);
    }
    if (scaled)
        gdnn_array_kernels(isa)->scale(gdnn_length(depth) * packed.stride, room, product->alpha, 0, room);
    return packed;
}

/* Points the block at its rows of A, or at a copy in `room`. */
static void find_a(gdnn_isa isa, const gdnn_matrix *a, gdnn_range rows, gdnn_range depth, float *room,
                   gdnn_block *block) {
    block->rows = gdnn_length(rows);
    block->depth = gdnn_length(depth);
    block->a_row_stride = a->transposed ? 1 : a->stride;
    block->a_depth_stride = a->transposed ? a->stride : 1;
    block->a = a->data + rows.first * block->a_row_stride + depth.first * block->a_depth_stride;
    /* Read in place, a transposed A takes a cache line for each step of depth. */
    bool crowds_l1 = a->stride % 128 == 0 ? block->depth > 32 : block->depth > 256 && a->stride > GDNN_LINE;
    if (!a->transposed || !crowds_l1) return;
    block->a_row_stride = A_STRIDE(block->depth);
    block->a_depth_stride = 1;
    gdnn_array_kernels(isa)->transpose(block->depth, block->rows, block->a, a->stride, room,
                                       block->a_row_stride);
    block->a = room;
}

/* Multiplies one panel of one block of rows, and finishes it if `depth` is the last of it. */
static void run_panel(gdnn_isa isa, const gdnn_product *product, const gdnn_region *region, gdnn_range depth,
                      float *c_room, gdnn_block *block) {
    const bool first = depth.first == 0, last = depth.end == product->k;
    const gdnn_place c = gdnn_matrix_at(&product->c, region->rows.first, region->columns.first);
    const gdnn_place start = first ? gdnn_region_start(isa, product, region) : c;
    const int64_t offset = c.data - product->c.data;
    const bool consumed = product->update && first && last;
    block->columns = gdnn_length(region->columns);
    block->start = start.data;
    block->start_stride = start.stride;
    block->c = consumed ? c_room : c.data;
    block->c_stride = c.stride;
    block->relu = last && product->apply.activation.function == GDNN_FUNCTION_RELU &&
                  product->apply.data == product->c.data;
    block->gate =
        last && product->gate.activation.function == GDNN_FUNCTION_RELU ? product->gate.data + offset : NULL;
    if (consumed) block->columns = c.stride; /* B's padding gives the padding a gradient of zero */
    gdnn_tile_kernels(isa)->multiply(block);
    if (consumed)
        gdnn_update_kernels(isa)->apply(product->update, offset, block->rows * c.stride, c_room);
    else if (last && !block->relu && !block->gate)
        gdnn_region_finish(isa, product, region);
}

static void run_block(gdnn_isa isa, const workspace *room, const gdnn_product *product, gdnn_range rows,
                      gdnn_range columns, gdnn_range depth) {
    gdnn_place panels[BLOCK_COLUMNS / GDNN_PANEL];
    const int64_t height = even_block(gdnn_length(rows), BLOCK_ROWS, 6);
    for (int64_t i = rows.first; i < rows.end; i += height) {
        gdnn_region region = {.rows = {i, gdnn_min(i + height, rows.end)}};
        gdnn_block block;
        find_a(isa, &product->a, region.rows, depth, room->a, &block);
        for (int64_t j = columns.first, p = 0; j < columns.end; j += GDNN_PANEL, p++) {
            region.columns = (gdnn_range){j, gdnn_min(j + GDNN_PANEL, columns.end)};
            float *b_room = room->b + (height < gdnn_length(rows) ? p * GDNN_PANEL * block.depth : 0);
            if (i == rows.first)
                panels[p] = panel_of_b(isa, product, gdnn_length(rows), depth, region.columns, b_room);
            block.b = panels[p].data;
            block.b_stride = panels[p].stride;
            run_panel(isa, product, &region, depth, room->c, &block);
        }
    }
}

void gdnn_multiply_blocked(gdnn_isa isa, void *scratch, const gdnn_product *product,
                           const gdnn_region *region) {
    workspace room = {.c = scratch};
    room.a = room.c + gdnn_min(product->m, BLOCK_ROWS) * GDNN_PANEL;
    room.b = room.a + packed_a_floats(product->m, product->k);
    const int64_t depth = even_block(product->k, BLOCK_DEPTH, GDNN_PANEL);
    const int64_t widest = gdnn_min(BLOCK_COLUMNS, B_FLOATS / GDNN_PANEL / depth * GDNN_PANEL);
    const int64_t width = even_block(gdnn_length(region->columns), widest, GDNN_PANEL);
    for (int64_t j = region->columns.first; j < region->columns.end; j += width)
        for (int64_t k = 0; k < product->k; k += depth)
            run_block(isa, &room, product, region->rows,
                      (gdnn_range){j, gdnn_min(j + width, region->columns.end)},
                      (gdnn_range){k, gdnn_min(k + depth, product->k)});
}
