/* AVX-512 with BF16, for the kernels of products alone. Each lane of an operand holds a pair of bfloat16
 * numbers that are neighbours in depth, so the same tiles run at half the depth. */
#pragma once

#include "simd/avx512.h"

#undef ISA
#define ISA bf16
#define HAS_PAIRS

INLINE vec vec_add_terms(vec a, vec b, vec sum) {
    return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
}

INLINE uint32_t vec_nonzero_terms(vec x) {
    return bits_of(_mm512_test_epi32_mask((__m512i)x, _mm512_set1_epi32(0x7FFF7FFF)));
}

/* Rounds 32 floats to nearest even, and pairs each with its neighbour. */
INLINE vec vec_pair_along(vec first, vec second) {
    return (vec)_mm512_cvtne2ps_pbh(second, first);
}

/* The same, but pairs each lane of one with that lane of the other. */
INLINE vec vec_pair_across(vec even, vec odd) {
    const __m512i lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    const __m512i order =
        _mm512_add_epi32(_mm512_mullo_epi32(lanes, _mm512_set1_epi32(0x10001)), _mm512_set1_epi32(16 << 16));
    return (vec)_mm512_permutexvar_epi16(order, (__m512i)vec_pair_along(even, odd));
}
