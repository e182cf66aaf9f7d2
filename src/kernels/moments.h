/* Mean and variance in one pass, for the normalising kernels. Values are summed as distances from a centre
 * near their mean, so a large mean costs no digits; the mean is that centre plus a small excess. */
#pragma once

#include "simd/vec.h"

typedef struct moments {
    vec excess, variance;
} moments;

/* From the sums of the distances and of their squares. An overflow gives NaN rather than silent zeros. */
INLINE moments moments_of(vec sum, vec squares, float share) {
    vec excess = sum * share, variance = vec_fma(-excess, excess, squares * share);
    return (moments){excess, vec_fma(variance, vec_zero(), vec_max(vec_zero(), variance))};
}

/* The excess where it is over two deviations, which loses enough digits to be worth summing again; else 0. */
INLINE vec centring_error(moments m, float epsilon) {
    return vec_if_at_most(m.excess * m.excess, (m.variance + epsilon) * 4, vec_zero(), m.excess);
}

INLINE vec inverse_deviation(vec variance, float epsilon) {
    return 1 / vec_sqrt(variance + epsilon);
}
