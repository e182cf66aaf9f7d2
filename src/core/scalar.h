/* Functions of doubles that give the same bits everywhere, as libm's do not. */
#pragma once

#include <math.h>
#include <stdint.h>

static inline double gdnn_power(double base, int64_t exponent) {
    double result = 1;
    for (; exponent > 0; exponent /= 2, base *= base)
        if (exponent % 2) result *= base;
    return result;
}

/* cos(pi x) for x in [0, 1], by the series of sin(pi (1/2 - x)). */
static inline double gdnn_cos_pi(double x) {
    const double angle = 3.141592653589793 * (0.5 - x);
    double sum = 1;
#pragma GCC unroll 10
    for (int n = 20; n > 0; n -= 2)
        sum = 1 - sum * (angle * angle * (1.0 / (n * (n + 1))));
    return fmax(-1, fmin(1, angle * sum));
}
