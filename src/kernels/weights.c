#include "kernels/weights.h"

#include "simd/vec.h"

static void blend(int64_t count, const float *source, float share, float *target) {
    for (int64_t i = 0; i < count; i += LANES) {
        vec old = vec_load(target + i);
        vec_store(target + i, old + (vec_load(source + i) - old) * share);
    }
}

static void reflect(int64_t count, const float *normal, float *x) {
    vec sum[SUM_PARTS] = {0};
    for (int64_t i = 0; i < count; i += SUM_LANES) {
        UNROLL
        for (int part = 0; part < SUM_PARTS; part++)
            sum[part] += vec_load(x + i + part * LANES) * vec_load(normal + i + part * LANES);
    }
    const vec along = vec_total(sum);
    for (int64_t i = 0; i < count; i += LANES)
        vec_store(x + i, vec_load(x + i) - along * vec_load(normal + i));
}

const struct gdnn_weights_kernels FOR_THIS_ISA(gdnn_weights_kernels) = {blend, reflect};
