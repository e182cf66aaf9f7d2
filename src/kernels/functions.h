/* Functions on vectors. They use only exactly rounded operations, so every instruction set agrees. */
#pragma once

#include "simd/vec.h"

/* ln 2 in two pieces. The first has few bits, so its product with an exponent is exact. */
#define LN2_HIGH 0.693359375F
#define LN2_LOW (-2.12194440e-4F)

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
    const float rounder = 0x1.8p23F + 127; /* adding it leaves n's biased exponent in the low bits */
    x = vec_max(vec_splat(-88), x);
    vec rounded = vec_fma(x, vec_splat(1.44269504F), vec_splat(rounder));
    vec n = rounded - rounder;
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

/* e^(-x^2 / 2) */
INLINE vec vec_bell(vec x) {
    return vec_exp(x * x * -0.5F);
}

/* Phi(x), given vec_bell(x). The tail is that times a polynomial in 1 / (1 + 0.3 |x|), fitted by least
 * squares to a relative error of 2e-7, so that small values keep their digits. */
INLINE vec vec_normal_distribution(vec x, vec bell) {
    static const float fit[] = {0.119621865F,   0.120871738F, 0.0991524905F, 0.131162569F,
                                -0.0587730408F, 0.21207127F,  -0.160629138F, 0.0365222357F};
    vec t = 1 / vec_fma(vec_abs(x), vec_splat(0.3F), vec_splat(1));
    vec tail = t * bell * vec_polynomial(t, fit, 8);
    return vec_if_at_most(x, vec_zero(), tail, 1 - tail);
}
