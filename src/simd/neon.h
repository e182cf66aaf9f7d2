/* The vocabulary of simd/vec.h on AArch64. */
#pragma once

#include <arm_neon.h>

#define ISA neon
#define LANES 4
#define REGISTERS 32

typedef float32x4_t vec;

#define PART INLINE
#include "simd/four_lanes.h"

INLINE vec vec_fma(vec a, vec b, vec c) {
    return vfmaq_f32(c, a, b);
}

INLINE vec vec_sqrt(vec x) {
    return vsqrtq_f32(x);
}

INLINE vec vec_max(vec bound, vec x) {
    return vmaxq_f32(bound, x);
}

INLINE vec vec_min(vec bound, vec x) {
    return vminq_f32(bound, x);
}

INLINE vec vec_max_bits(vec a, vec b) {
    return (vec)vmaxq_s32((int32x4_t)a, (int32x4_t)b);
}

INLINE vec vec_if_at_most(vec a, vec b, vec then, vec otherwise) {
    return vbslq_f32(vcleq_f32(a, b), then, otherwise);
}

INLINE uint32_t vec_nonzero_lanes(vec x) {
    return vaddvq_u32(vbicq_u32((uint32x4_t){1, 2, 4, 8}, vceqzq_f32(x)));
}

INLINE void vec_trade(vec *a, vec *b, int run) {
    vec x = *a, y = *b;
    if (run == 2) {
        *a = (vec)vtrn1q_f64((float64x2_t)x, (float64x2_t)y);
        *b = (vec)vtrn2q_f64((float64x2_t)x, (float64x2_t)y);
    } else {
        *a = vtrn1q_f32(x, y);
        *b = vtrn2q_f32(x, y);
    }
}
