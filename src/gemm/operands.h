/* Gives the tiles their operands: where they lie, or packed when that pays or bfloat16 needs it. */
#pragma once

#include "gemm/region.h"
#include "kernels/sparse.h"

/* One thread's region of a product, on the blocked path. */
typedef struct gdnn_blocking {
    gdnn_isa isa;
    const gdnn_product *product;
    const gdnn_region *region;
    const struct gdnn_tile_kernels *tiles;
    const struct gdnn_sparse_kernels *sparse; /* or NULL if A has too few zeros */
    bool consumed;       /* C is a gradient that is summed in one go and applied, and so stays in cache */
    int64_t tall_floats; /* of A to pack at a time, or 0 for one run of rows */
    float *c_room, *a_room, *b_room;
} gdnn_blocking;

/* The steps that a tile takes over this depth. */
static inline int64_t gdnn_steps(const gdnn_product *product, int64_t depth) {
    return product->bfloat16 ? (depth + 1) / 2 : depth;
}

/* Read in place, a transposed A takes a cache line for each step of depth. */
static inline bool gdnn_packs_a(const gdnn_blocking *w, int64_t depth) {
    const gdnn_matrix *a = &w->product->a;
    if (!a->transposed || w->product->bfloat16) return w->product->bfloat16;
    if (w->product->ahead) return w->sparse; /* a slab, which was fetched into L2 */
    return w->sparse || (a->stride % 128 == 0 ? depth > 32 : depth > 256 && a->stride > GDNN_LINE);
}

/* Points the block at these rows of A. */
void gdnn_find_a(const gdnn_blocking *w, gdnn_range rows, gdnn_range depth, gdnn_block *block);

typedef struct gdnn_panel {
    gdnn_place at;
    bool ragged; /* see gdnn_block.ragged_b */
} gdnn_panel;

/* Returns a panel of B, which is in `room` if it has been packed. */
gdnn_panel gdnn_find_b(const gdnn_blocking *w, gdnn_range depth, gdnn_range columns, float *room);
