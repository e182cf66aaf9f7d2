#include "gemm/operands.h"

#include "kernels/array.h"
#include "kernels/pairs.h"

#include <string.h>

void gdnn_find_a(const gdnn_blocking *w, gdnn_range rows, gdnn_range depth, gdnn_block *block) {
    const gdnn_matrix *a = &w->product->a;
    block->rows = gdnn_length(rows);
    block->depth = gdnn_steps(w->product, gdnn_length(depth));
    block->a_row_stride = a->transposed ? 1 : a->stride;
    block->a_depth_stride = a->transposed ? a->stride : 1;
    block->a = a->data + rows.first * block->a_row_stride + depth.first * block->a_depth_stride;
    if (!gdnn_packs_a(w, block->depth)) return;
    block->a_row_stride = gdnn_odd_lines(block->depth);
    block->a_depth_stride = 1;
    if (w->product->bfloat16)
        gdnn_pair_kernels()->pack(&(gdnn_pairing){block->rows, gdnn_length(depth), block->a, a->stride,
                                                  !a->transposed, w->a_room, block->a_row_stride, true});
    else
        gdnn_array_kernels(w->isa)->transpose(block->depth, block->rows, block->a, a->stride, w->a_room,
                                              block->a_row_stride);
    block->a = w->a_room;
}

/* Packs a stretch of B's depth that is all in one panel, if B is in panels. */
static void pack_b(const gdnn_blocking *w, gdnn_range depth, gdnn_range columns, gdnn_place to) {
    const gdnn_matrix *b = &w->product->b;
    const gdnn_place from = b->transposed ? gdnn_matrix_at(b, columns.first, depth.first)
                                          : gdnn_matrix_at(b, depth.first, columns.first);
    const int64_t width = gdnn_length(columns), length = gdnn_length(depth);
    if (w->product->bfloat16) {
        gdnn_pair_kernels()->pack(
            &(gdnn_pairing){width, length, from.data, from.stride, b->transposed, to.data, to.stride, false});
    } else if (b->transposed) {
        if (width != to.stride)
            memset(to.data, 0, (size_t)(length * to.stride) * sizeof(float)); /* tiles read the padding */
        gdnn_array_kernels(w->isa)->transpose(width, length, from.data, from.stride, to.data, to.stride);
    } else {
        w->tiles->pack(length, width, from.data, from.stride, to.data);
    }
}

gdnn_panel gdnn_find_b(const gdnn_blocking *w, gdnn_range depth, gdnn_range columns, float *room) {
    const gdnn_product *product = w->product;
    const gdnn_matrix *b = &product->b;
    const bool scaled = product->alpha != 0 && product->alpha != 1;
    const gdnn_place packed = {room, gdnn_round_up(gdnn_length(columns), GDNN_LINE)};
    if (!b->transposed && !scaled && !product->bfloat16) {
        const bool reused_little = gdnn_length(w->region->rows) <= 16 && !w->sparse && !w->consumed;
        const bool as_if_packed =
            b->rows_of_panels || (b->stride <= GDNN_PANEL && gdnn_length(columns) == packed.stride);
        if (as_if_packed || reused_little)
            return (gdnn_panel){gdnn_matrix_at(b, depth.first, columns.first), !b->rows_of_panels};
    }
    for (gdnn_range stretch = {depth.first, depth.first}; stretch.end < depth.end;
         stretch.first = stretch.end) {
        stretch.end = b->transposed && b->rows_of_panels
                          ? gdnn_min(depth.end, gdnn_round_up(stretch.first + 1, GDNN_PANEL))
                          : depth.end;
        pack_b(w, stretch, columns,
               (gdnn_place){room + gdnn_steps(product, stretch.first - depth.first) * packed.stride,
                            packed.stride});
    }
    if (scaled)
        gdnn_array_kernels(w->isa)->scale(gdnn_length(depth) * packed.stride, room, product->alpha, 0, room);
    return (gdnn_panel){packed, false};
}
