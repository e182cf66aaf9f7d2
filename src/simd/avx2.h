/* The vocabulary of simd/vec.h on AVX2 with FMA. */
#pragma once

#include <immintrin.h>

#define ISA avx2
#define LANES 8
#define REGISTERS 16

typedef float vec __attribute__((vector_size(32)));

INLINE vec vec_splat(float x) {
    return _mm256_set1_ps(x);
}

INLINE __m256i first_lanes(int64_t count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

INLINE vec vec_load_part(const float *from, int64_t count) {
    return _mm256_maskload_ps(from, first_lanes(count));
}

INLINE void vec_store_part(float *to, int64_t count, vec x) {
    _mm256_maskstore_ps(to, first_lanes(count), x);
}

INLINE vec vec_fma(vec a, vec b, vec c) {
    return _mm256_fmadd_ps(a, b, c);
}

INLINE vec vec_sqrt(vec x) {
    return _mm256_sqrt_ps(x);
}

INLINE vec vec_max(vec bound, vec x) {
    return _mm256_max_ps(bound, x);
}

INLINE vec vec_min(vec bound, vec x) {
    return _mm256_min_ps(bound, x);
}

INLINE vec vec_max_bits(vec a, vec b) {
    return (vec)_mm256_max_epi32((__m256i)a, (__m256i)b);
}

INLINE vec vec_if_at_most(vec a, vec b, vec then, vec otherwise) {
    return _mm256_blendv_ps(otherwise, then, _mm256_cmp_ps(a, b, _CMP_LE_OQ));
}

INLINE uint32_t vec_nonzero_lanes(vec x) {
    return (uint32_t)_mm256_movemask_ps(_mm256_cmp_ps(x, _mm256_setzero_ps(), _CMP_NEQ_UQ));
}

INLINE void vec_trade(vec *a, vec *b, int run) {
    vec x = *a, y = *b;
    if (run == 4) {
        *a = _mm256_permute2f128_ps(x, y, 0x20);
        *b = _mm256_permute2f128_ps(x, y, 0x31);
    } else if (run == 2) {
        *a = _mm256_shuffle_ps(x, y, 0x44);
        *b = _mm256_shuffle_ps(x, y, 0xEE);
    } else {
        *a = _mm256_blend_ps(x, _mm256_moveldup_ps(y), 0xAA);
        *b = _mm256_blend_ps(y, _mm256_movehdup_ps(x), 0x55);
    }
}
