/* Functions of doubles that give the same bits everywhere, as libm's do not. */
#pragma once

#include <stdint.h>

static inline double gdnn_power(double base, int64_t exponent) {
    double result = 1;
    for (; exponent > 0; exponent /= 2, base *= base)
        if (exponent % 2) result *= base;
    return result;
}
