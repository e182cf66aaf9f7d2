/* Box and Muller's transform, sqrt(-2 ln u) cos(pi v), in doubles so that the tails keep their digits. */
#include "kernels/normal.h"

#include "simd/vec.h"

#include <math.h>

#define DOUBLES (LANES / 2)

typedef double doubles __attribute__((vector_size(sizeof(vec))));
typedef uint64_t words __attribute__((vector_size(sizeof(vec))));
typedef float floats __attribute__((vector_size(sizeof(vec) / 2)));

/* For integers below 2^52, which AVX2 has no instruction to convert. */
INLINE doubles from_integers(words n) {
    return (doubles)(n | 0x4330000000000000U) - 0x1p52;
}

/* For positive x, to 12 digits, by the series of 2 atanh. */
INLINE doubles logarithm(doubles x) {
    const doubles exponent = from_integers((words)x >> 52) - 1022;
    const doubles fraction = (doubles)(((words)x & 0xFFFFFFFFFFFFFU) | 0x3FE0000000000000U);
    const double root_half = 0.7071067811865476;
    const doubles s = (fraction - root_half) / (fraction + root_half);
    doubles sum = {0};
    UNROLL
    for (int n = 15; n > 0; n -= 2)
        sum = sum * (s * s) + 2.0 / n;
    return s * sum + (exponent - 0.5) * 0.6931471805599453;
}

/* For x within pi / 2 of zero. */
INLINE doubles sine(doubles x) {
    doubles sum = (doubles){0} + 1;
    UNROLL
    for (int n = 20; n > 0; n -= 2)
        sum = 1 - sum * (x * x * (1.0 / (n * (n + 1))));
    return x * sum;
}

static void from_bits(int64_t count, const uint64_t *bits, float *normals) {
    for (int64_t i = 0; i < count; i += DOUBLES) {
        words both;
        memcpy(&both, bits + i, sizeof both);
        const doubles u = (from_integers(both >> 32) + 0.5) * 0x1p-32;
        const doubles v = from_integers(both & 0xFFFFFFFFU) * 0x1p-32;
        doubles radius = -2 * logarithm(u);
        UNROLL
        for (int lane = 0; lane < DOUBLES; lane++)
            radius[lane] = sqrt(radius[lane]);
        const floats normal = __builtin_convertvector(radius * sine(3.141592653589793 * (0.5 - v)), floats);
        memcpy(normals + i, &normal, sizeof normal);
    }
}

const struct gdnn_normal_kernels FOR_THIS_ISA(gdnn_normal_kernels) = {from_bits};
