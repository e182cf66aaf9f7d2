#include "kernels/distance.h"

#include "simd/vec.h"

static float squared(int64_t count, const float *y, const float *target, float scale, float *gradient) {
    vec sum[SUM_PARTS] = {0};
    for (int64_t first = 0; first < count; first += SUM_LANES) {
        UNROLL
        for (int part = 0; part < SUM_PARTS; part++) {
            int64_t i = first + part * LANES, left = count - i;
            vec error = vec_load_up_to(y + i, left) - vec_load_up_to(target + i, left);
            sum[part] = vec_fma(error, error, sum[part]);
            if (gradient) vec_store_up_to(gradient + i, left, error * (2 * scale));
        }
    }
    return vec_total(sum)[0];
}

const struct gdnn_distance_kernels FOR_THIS_ISA(gdnn_distance_kernels) = {squared};
