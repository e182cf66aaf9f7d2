/* Compiled for BF16 only. */
#include "kernels/pairs.h"

#include "simd/vec.h"

/* One vector of pairs, in the direction that the source runs. `lines` and `depth` are what remains. */
INLINE vec load_pairs(bool along, const float *from, int64_t stride, int64_t lines, int64_t depth) {
    if (along)
        return vec_pair_along(vec_load_up_to(from, depth), vec_load_up_to(from + LANES, depth - LANES));
    return vec_pair_across(vec_load_up_to(from, lines),
                           depth > 1 ? vec_load_up_to(from + stride, lines) : vec_zero());
}

/* LANES lines by LANES pairs. */
INLINE void pack_square(bool from_along, const gdnn_pairing *p, const float *from, float *to, int64_t lines,
                        int64_t depth) {
    vec square[LANES];
    UNROLL
    for (int i = 0; i < LANES; i++) {
        const int64_t line = from_along ? i : 0, k = from_along ? 0 : 2 * i;
        square[i] = line < lines && k < depth ? load_pairs(from_along, from + (line + k) * p->from_stride,
                                                           p->from_stride, lines, depth - k)
                                              : vec_zero();
    }
    vec_transpose(square);
    UNROLL
    for (int i = 0; i < LANES; i++)
        if (from_along ? 2 * i < depth : i < lines) vec_store(to + i * p->to_stride, square[i]);
}

INLINE void pack_transposed(bool from_along, gdnn_pairing p) {
    const int64_t outer_end = from_along ? p.lines : p.depth, inner_end = from_along ? p.depth : p.lines;
    for (int64_t outer = 0; outer < outer_end; outer += from_along ? LANES : 2 * LANES)
        for (int64_t inner = 0; inner < inner_end; inner += from_along ? 2 * LANES : LANES) {
            const int64_t line = from_along ? outer : inner, k = from_along ? inner : outer;
            const float *from = p.from + outer * p.from_stride + inner;
            float *to = p.to + (from_along ? k / 2 * p.to_stride + line : line * p.to_stride + k / 2);
            if (p.lines - line >= LANES && p.depth - k >= 2 * LANES)
                pack_square(from_along, &p, from, to, LANES, 2 * LANES);
            else
                pack_square(from_along, &p, from, to, p.lines - line, p.depth - k);
        }
}

/* With no transposing to do, memory is read in its own order. */
INLINE void pack_straight(bool along, gdnn_pairing p) {
    const int64_t rows = along ? p.lines : (p.depth + 1) / 2, width = along ? (p.depth + 1) / 2 : p.lines;
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < width; j += LANES) {
            const int64_t line = along ? i : j, k = 2 * (along ? j : i);
            const float *from = p.from + (along ? line * p.from_stride + k : k * p.from_stride + line);
            vec_store(p.to + i * p.to_stride + j,
                      load_pairs(along, from, p.from_stride, p.lines - line, p.depth - k));
        }
}

static void pack(const gdnn_pairing *p) {
    if (p->from_along_depth && p->to_along_depth)
        pack_straight(true, *p);
    else if (p->from_along_depth)
        pack_transposed(true, *p);
    else if (p->to_along_depth)
        pack_transposed(false, *p);
    else
        pack_straight(false, *p);
}

extern const struct gdnn_tile_kernels gdnn_tile_kernels_bf16;
extern const struct gdnn_sparse_kernels gdnn_sparse_kernels_bf16;
extern const struct gdnn_gather_kernels gdnn_gather_kernels_bf16;
const struct gdnn_pair_kernels gdnn_pair_kernels_bf16 = {
    pack, &gdnn_tile_kernels_bf16, &gdnn_sparse_kernels_bf16, &gdnn_gather_kernels_bf16};
