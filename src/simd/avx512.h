/* The vocabulary of simd/vec.h on AVX-512. */
#pragma once

#include <immintrin.h>

#define ISA avx512
#define LANES 16
#define REGISTERS 32

typedef float vec __attribute__((vector_size(64)));

INLINE vec vec_splat(float x) {
    return _mm512_set1_ps(x);
}

INLINE __mmask16 first_lanes(int64_t count) {
    return (__mmask16)((1U << count) - 1);
}

INLINE vec vec_load_part(const float *from, int64_t count) {
    return _mm512_maskz_loadu_ps(first_lanes(count), from);
}

INLINE void vec_store_part(float *to, int64_t count, vec x) {
    _mm512_mask_storeu_ps(to, first_lanes(count), x);
}

INLINE vec vec_fma(vec a, vec b, vec c) {
    return _mm512_fmadd_ps(a, b, c);
}

INLINE vec vec_sqrt(vec x) {
    return _mm512_sqrt_ps(x);
}

INLINE vec vec_max(vec bound, vec x) {
    return _mm512_max_ps(bound, x);
}

INLINE vec vec_min(vec bound, vec x) {
    return _mm512_min_ps(bound, x);
}

INLINE vec vec_max_bits(vec a, vec b) {
    return (vec)_mm512_max_epi32((__m512i)a, (__m512i)b);
}

INLINE vec vec_if_at_most(vec a, vec b, vec then, vec otherwise) {
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_LE_OQ), otherwise, then);
}

/* GCC 12 may spill a widened mask as 2 bytes and reload it as 8, unless a general register has held it. */
INLINE uint32_t bits_of(__mmask16 mask) {
    uint32_t bits = mask;
    __asm__("" : "+r"(bits));
    return bits;
}

INLINE uint32_t vec_nonzero_lanes(vec x) {
    return bits_of(_mm512_cmp_ps_mask(x, _mm512_setzero_ps(), _CMP_NEQ_UQ));
}

INLINE void vec_trade(vec *a, vec *b, int run) {
    vec x = *a, y = *b;
    if (run == 8) {
        *a = _mm512_shuffle_f32x4(x, y, 0x44);
        *b = _mm512_shuffle_f32x4(x, y, 0xEE);
    } else if (run == 4) {
        *a = _mm512_mask_shuffle_f32x4(x, 0xF0F0, y, y, 0xA0);
        *b = _mm512_mask_shuffle_f32x4(y, 0x0F0F, x, x, 0xF5);
    } else if (run == 2) {
        *a = _mm512_shuffle_ps(x, y, 0x44);
        *b = _mm512_shuffle_ps(x, y, 0xEE);
    } else {
        *a = _mm512_mask_moveldup_ps(x, 0xAAAA, y);
        *b = _mm512_mask_movehdup_ps(y, 0x5555, x);
    }
}
