#include "kernels/largest.h"

#include "simd/vec.h"

#include <math.h>

/* Integers in the order of the floats, with the zeros as one and every NaN on top. */
INLINE ivec rank_of(vec x) {
    const ivec bits = (ivec)(x + 0.0F), ranks = bits ^ (ivec)((uvec)(bits >> 31) >> 1);
    const ivec is_nan = (ivec)vec_abs(x) > (ivec)vec_splat(INFINITY);
    return (ranks & ~is_nan) | (is_nan & INT32_MAX);
}

INLINE ivec ranks_at(const float *x, int64_t left) {
    return rank_of(vec_first(left, vec_load_up_to(x, left), vec_splat(-INFINITY)));
}

static int32_t find(int64_t width, const float *x) {
    vec top = (vec)ranks_at(x, width);
    for (int64_t j = LANES; j < width; j += LANES)
        top = vec_max_bits(top, (vec)ranks_at(x + j, width - j));
    top = vec_reduce(top, vec_max_bits);
    for (int64_t j = 0;; j += LANES) {
        const uint32_t lanes = vec_nonzero_lanes((vec)(ranks_at(x + j, width - j) == (ivec)top));
        if (lanes) return (int32_t)j + __builtin_ctz(lanes);
    }
}

const struct gdnn_largest_kernels FOR_THIS_ISA(gdnn_largest_kernels) = {find};
