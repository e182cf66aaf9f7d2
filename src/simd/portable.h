/* The vocabulary of simd/vec.h for any CPU. The compiler maps it to whatever vectors the target has. */
#pragma once

#include <math.h>

#define ISA portable
#define LANES 4
#define REGISTERS 14 /* SSE2's sixteen, less two for products on their way to being added */

typedef float vec __attribute__((vector_size(16)));
typedef int32_t lane_flags __attribute__((vector_size(16)));

#include "simd/four_lanes.h"

INLINE vec choose(lane_flags flags, vec then, vec otherwise) {
    return (vec)((flags & (lane_flags)then) | (~flags & (lane_flags)otherwise));
}

/* Rounds twice: fmaf() in software is a hundred times slower. */
INLINE vec vec_fma(vec a, vec b, vec c) {
    return a * b + c;
}

INLINE vec vec_sqrt(vec x) {
    return (vec){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])};
}

INLINE vec vec_max(vec bound, vec x) {
    return choose(bound > x, bound, x);
}

INLINE vec vec_min(vec bound, vec x) {
    return choose(bound < x, bound, x);
}

INLINE vec vec_max_bits(vec a, vec b) {
    return choose((lane_flags)a > (lane_flags)b, a, b);
}

INLINE vec vec_if_at_most(vec a, vec b, vec then, vec otherwise) {
    return choose(a <= b, then, otherwise);
}

INLINE uint32_t vec_nonzero_lanes(vec x) {
    lane_flags bits = (x != 0) & (lane_flags){1, 2, 4, 8};
    return (uint32_t)(bits[0] | bits[1] | bits[2] | bits[3]);
}

INLINE void vec_trade(vec *a, vec *b, int run) {
    vec x = *a, y = *b;
    *a = run == 2 ? (vec){x[0], x[1], y[0], y[1]} : (vec){x[0], y[0], x[2], y[2]};
    *b = run == 2 ? (vec){x[2], x[3], y[2], y[3]} : (vec){x[1], y[1], x[3], y[3]};
}
