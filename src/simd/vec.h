/* Vectors of LANES floats, for the instruction set that this file is being compiled for.
 *
 * `+ - * /` work on a `vec`, also with a float on one side. Each instruction set's header defines the
 * type, ISA (its name), LANES, REGISTERS, and:
 *
 *   vec_splat(x)                    x in every lane
 *   vec_load_part, vec_store_part   the first `count` < LANES lanes, touching no memory beyond; others load 0
 *   vec_fma(a, b, c)                a b + c
 *   vec_sqrt(x)                     rounded exactly
 *   vec_max, vec_min(bound, x)      NaN in x passes through
 *   vec_max_bits(a, b)              the larger as integers, which puts NaN above infinity
 *   vec_if_at_most(a, b, t, f)      a <= b ? t : f
 *   vec_nonzero_lanes(x)            a bit for each lane that is not zero, NaN included
 *   vec_trade(&a, &b, run)          swaps a's odd runs of `run` lanes with b's even runs
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#ifdef __OPTIMIZE__
#define INLINE static inline __attribute__((always_inline))
#else
#define INLINE static inline /* each inlined call would keep its own stack, and overflow a worker's */
#endif

/* Stands before a loop whose count is a constant after inlining, so that its arrays live in registers. */
#ifdef __clang__
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 32")
#endif

#if defined(GDNN_ISA_bf16)
#include "simd/bf16.h"
#elif defined(GDNN_ISA_avx512)
#include "simd/avx512.h"
#elif defined(GDNN_ISA_avx2)
#include "simd/avx2.h"
#elif defined(GDNN_ISA_neon)
#include "simd/neon.h"
#else
#include "simd/portable.h"
#endif

#ifndef HAS_PAIRS
/* The multiply of a product's tiles, and the lanes that it cannot skip. */
#define vec_add_terms vec_fma
#define vec_nonzero_terms vec_nonzero_lanes
#endif

/* A sum along memory runs in 16 lanes, element i in lane i % 16, held in SUM_PARTS vectors. So every
 * instruction set adds in the same order. */
#define SUM_LANES 16
#define SUM_PARTS (SUM_LANES / LANES)
#define LANE_BITS (LANES == 16 ? 4 : LANES == 8 ? 3 : 2)

/* Casting between these and `vec` keeps the bits. */
typedef uint32_t uvec __attribute__((vector_size(sizeof(vec))));
typedef int32_t ivec __attribute__((vector_size(sizeof(vec))));
typedef float unaligned_vec __attribute__((vector_size(sizeof(vec)), aligned(4)));

INLINE vec vec_zero(void) {
    return vec_splat(0);
}

INLINE vec vec_load(const float *from) {
    vec x;
    memcpy(&x, from, sizeof x);
    return x;
}

INLINE void vec_store(float *to, vec x) {
    *(unaligned_vec *)to = x; /* unlike memcpy, this is known to write only floats */
}

/* `left` is how many floats remain, and may be any number, also negative. Lanes past them are 0. */
INLINE vec vec_load_up_to(const float *from, int64_t left) {
    if (__builtin_expect(left >= LANES, 1)) return vec_load(from);
    return vec_load_part(from, left > 0 ? left : 0);
}

INLINE void vec_store_up_to(float *to, int64_t left, vec x) {
    if (__builtin_expect(left >= LANES, 1))
        vec_store(to, x);
    else
        vec_store_part(to, left > 0 ? left : 0, x);
}

/* 0, 1, 2, ... */
INLINE vec vec_lane_numbers(void) {
    static const float numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return vec_load(numbers);
}

/* `x` in the first `left` lanes and `filler` in the rest. */
INLINE vec vec_first(int64_t left, vec x, vec filler) {
    if (__builtin_expect(left >= LANES, 1)) return x;
    return vec_if_at_most(vec_splat((float)left), vec_lane_numbers(), filler, x);
}

/* Moves lanes `first` to `first` + 3 to the front. The rest are undefined. */
INLINE vec vec_from_lane(vec x, int first) {
    UNROLL
    for (int bit = 2; bit < LANE_BITS; bit++) {
        vec other = x;
        if (first >> bit & 1) vec_trade(&other, &x, 1 << bit);
    }
    return x;
}

INLINE vec vec_abs(vec x) {
    return (vec)((uvec)x & 0x7FFFFFFFU);
}

INLINE vec vec_with_sign_of(vec magnitude, vec sign) {
    return (vec)((uvec)vec_abs(magnitude) | ((uvec)sign & 0x80000000U));
}

INLINE vec vec_from_integers(ivec x) {
    return __builtin_convertvector(x, vec);
}

INLINE void vec_transpose(vec rows[LANES]) {
    UNROLL
    for (int bit = 0; bit < LANE_BITS; bit++) {
        UNROLL
        for (int i = 0; i < LANES; i++)
            if (!(i >> bit & 1)) vec_trade(&rows[i], &rows[i | 1 << bit], 1 << bit);
    }
}

/* Sums the lanes of each of `count` vectors, a power of two up to LANES, by adding halves. The total of x[i]
 * fills the i-th run of LANES / count lanes. Overwrites x. */
INLINE vec vec_totals(vec *x, int count) {
    UNROLL
    for (int level = 1; level <= LANE_BITS; level++) {
        int pairs = count >> level, results = pairs ? pairs : 1;
        UNROLL
        for (int i = 0; i < results; i++) {
            vec low = x[i], high = x[i + pairs];
            vec_trade(&low, &high, LANES >> level);
            x[i] = low + high;
        }
    }
    return x[0];
}

/* Adds halves of a 16-lane sum until it fits one vector. */
INLINE vec vec_narrow(const vec parts[SUM_PARTS]) {
#if SUM_PARTS == 4
    return (parts[0] + parts[2]) + (parts[1] + parts[3]);
#elif SUM_PARTS == 2
    return parts[0] + parts[1];
#else
    return parts[0];
#endif
}

/* The total of a 16-lane sum, in every lane. */
INLINE vec vec_total(const vec parts[SUM_PARTS]) {
    vec narrow = vec_narrow(parts);
    return vec_totals(&narrow, 1);
}

/* Combines all lanes by vec_max or another function whose order does not matter, into every lane. */
INLINE vec vec_reduce(vec x, vec (*combine)(vec, vec)) {
    UNROLL
    for (int level = 1; level <= LANE_BITS; level++) {
        vec other = x;
        vec_trade(&x, &other, LANES >> level);
        x = combine(x, other);
    }
    return x;
}
