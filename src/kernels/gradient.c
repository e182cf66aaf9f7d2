#include "kernels/gradient.h"

#include "simd/vec.h"

#include <float.h>

#define RUN 1024 /* elements that are summed as floats */

static double sum_of_squares(int64_t count, const float *x, float scale) {
    double total = 0;
    for (int64_t start = 0; start < count; start += RUN) {
        vec sum[SUM_PARTS] = {0};
        for (int64_t first = start; first < gdnn_min(count, start + RUN); first += SUM_LANES) {
            UNROLL
            for (int part = 0; part < SUM_PARTS; part++) {
                const int64_t i = first + part * LANES;
                const vec scaled = vec_load_up_to(x + i, count - i) * scale;
                sum[part] += scaled * scaled; /* an add has half the latency of a multiply-add */
            }
        }
        total += vec_total(sum)[0];
    }
    return total;
}

static void clamp(int64_t count, float *x, float limit) {
    for (int64_t i = 0; i < count; i += LANES) {
        const vec value = vec_load_up_to(x + i, count - i);
        const vec clamped = vec_min(vec_splat(limit), vec_max(vec_splat(-limit), value));
        vec_store_up_to(x + i, count - i, vec_if_at_most(vec_abs(value), vec_splat(FLT_MAX), clamped, value));
    }
}

static void mix(int64_t count, const float *x, float x_share, const float *y, float y_share, float *result) {
    for (int64_t i = 0; i < count; i += LANES) {
        const int64_t left = count - i;
        vec_store_up_to(
            result + i, left,
            vec_fma(vec_load_up_to(x + i, left), vec_splat(x_share), vec_load_up_to(y + i, left) * y_share));
    }
}

const struct gdnn_gradient_kernels FOR_THIS_ISA(gdnn_gradient_kernels) = {sum_of_squares, clamp, mix};
