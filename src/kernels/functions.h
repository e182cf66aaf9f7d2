/* Functions on vectors. They use only exactly rounded operations, so every instruction set agrees. */
#pragma once

#include "simd/vec.h"

/* ln 2 in two pieces. The first has few bits, so its product with an exponent is exact. */
#define LN2_HIGH 0.693359375F
#define LN2_LOW (-2.12194440e-4F)

/* Adding this rounds to an integer n, and leaves the biased exponent of 2^n in the low bits. */
#define EXPONENT_ROUNDER (0x1.8p23F + 127)

/* coefficients[0] + coefficients[1] x + ... */
INLINE vec vec_polynomial(vec x, const float *coefficients, int count) {
    vec sum = vec_splat(coefficients[count - 1]);
    UNROLL
    for (int i = count - 2; i >= 0; i--)
        sum = vec_fma(sum, x, vec_splat(coefficients[i]));
    return sum;
}

/* For x <= 0, finds e^x = power (1 + excess), where power is 2^n, or 0 on underflow. Returns the excess. */
INLINE vec exp_parts(vec x, vec *power) {
    static const float taylor[] = {1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720, 1.0F / 5040};
    x = vec_max(vec_splat(-88), x);
    vec rounded = vec_fma(x, vec_splat(1.44269504F), vec_splat(EXPONENT_ROUNDER));
    vec n = rounded - EXPONENT_ROUNDER;
    vec r = vec_fma(n, vec_splat(-LN2_LOW), vec_fma(n, vec_splat(-LN2_HIGH), x));
    *power = (vec)((uvec)rounded << 23);
    return vec_fma(r * r, vec_polynomial(r, taylor, 6), r);
}

/* e^x for x <= 0. Every formula here is arranged to need no more, so none overflows. */
INLINE vec vec_exp(vec x) {
    vec power, excess = exp_parts(x, &power);
    return vec_fma(power, excess, power);
}

/* e^x - 1 for x <= 0, accurate near 0. */
INLINE vec vec_expm1(vec x) {
    vec power, excess = exp_parts(x, &power);
    return vec_fma(power, excess, power - 1);
}

/* 2^(n + r), given n + EXPONENT_ROUNDER and |r| <= 1/2. The polynomial is a minimax fit, within 1e-7. */
INLINE vec exp2_of_parts(vec rounded, vec r) {
    static const float fit[] = {1, 0.693147004F, 0.240222424F, 0.0555073358F, 0.00967151672F, 0.0013264739F};
    return (vec)((uvec)rounded << 23) * vec_polynomial(r, fit, 6);
}

/* 2^x for x <= 0: cheaper than vec_exp(), where the base can be changed for nothing. */
INLINE vec vec_exp2(vec x) {
    x = vec_max(vec_splat(-127), x);
    const vec rounded = x + EXPONENT_ROUNDER;
    return exp2_of_parts(rounded, x - (rounded - EXPONENT_ROUNDER));
}

/* ln(1 + x) = 2 atanh(x / (2 + x)), for x in [-0.3, 1]. */
INLINE vec vec_log1p(vec x) {
    static const float series[] = {2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9, 2.0F / 11, 2.0F / 13};
    vec s = x / (x + 2), square = s * s;
    return vec_fma(s * square, vec_polynomial(square, series, 6), s + s);
}

/* ln x for positive, normal x. NaN passes through. */
INLINE vec vec_log(vec x) {
    const uint32_t root_half = 0x3F3504F3;
    ivec exponent = (ivec)((uvec)x - root_half) >> 23;
    vec fraction = (vec)((uvec)x - ((uvec)exponent << 23)), n = vec_from_integers(exponent);
    vec log = vec_fma(n, vec_splat(LN2_HIGH), vec_fma(n, vec_splat(LN2_LOW), vec_log1p(fraction - 1)));
    return vec_if_at_most(vec_zero(), x, log, x);
}

INLINE vec vec_relu(vec x) {
    return vec_max(vec_zero(), x);
}

/* The gradient behind a ReLU whose output was y. */
INLINE vec vec_relu_gradient(vec y, vec gradient) {
    return vec_if_at_most(y, vec_zero(), vec_zero(), gradient);
}

INLINE vec vec_sigmoid(vec x) {
    vec small = vec_exp(-vec_abs(x));
    return vec_if_at_most(vec_zero(), x, vec_splat(1), small) / (small + 1);
}

INLINE vec vec_tanh(vec x) {
    vec e = vec_expm1(vec_abs(x) * -2);
    return vec_with_sign_of(e / (e + 2), x);
}

/* |x|, but no further than where vec_bell() comes to 0. */
INLINE vec vec_within_bell(vec x) {
    return vec_min(vec_splat(13.25F), vec_abs(x));
}

/* e^(-a^2 / 2), for `a` from vec_within_bell(). */
INLINE vec vec_bell(vec a) {
    const vec square = a * a, slope = vec_splat(-0.721347520F); /* -1 / (2 ln 2) */
    const vec rounded = vec_fma(square, slope, vec_splat(EXPONENT_ROUNDER));
    return exp2_of_parts(rounded, vec_fma(square, slope, EXPONENT_ROUNDER - rounded));
}

/* Phi(-a) / vec_bell(a), by a minimax fit. Its relative error is 1e-7 up to a = 5, so that small values of
 * the normal tail keep their digits, and under 1e-4 beyond. */
INLINE vec vec_tail_over_bell(vec a) {
    static const float above[] = {0.5F, 0.32878381F, 0.101412147F, 0.0129628871F};
    static const float below[] = {1, 1.45545065F, 0.864124954F, 0.253552169F, 0.0325187147F};
    return vec_polynomial(a, above, 4) / vec_polynomial(a, below, 5);
}
