#include "kernels/batch_norm.h"

#include "kernels/moments.h"

#include <float.h>

INLINE vec load(const gdnn_batch_statistics *s, const float *array, int64_t c) {
    return vec_load_up_to(array + c, s->channels - c);
}

INLINE void store(const gdnn_batch_statistics *s, float *array, int64_t c, vec x) {
    vec_store_up_to(array + c, s->channels - c, x);
}

static bool measure(const gdnn_batch_statistics *s) {
    bool centred = true;
    for (int64_t c = 0; c < s->channels; c += LANES) {
        const moments m = moments_of(load(s, s->first, c), load(s, s->second, c), s->share);
        store(s, s->excess, c, m.excess);
        store(s, s->variance, c, m.variance);
        centred &= !vec_nonzero_lanes(centring_error(m, s->epsilon));
    }
    return centred;
}

/* `witness` is finite only if all of the batch's statistics are. */
INLINE void blend(const gdnn_batch_statistics *s, float *running, int64_t c, float momentum, vec latest,
                  vec witness) {
    const vec old = load(s, running, c), blended = vec_fma(latest, vec_splat(momentum), old * (1 - momentum));
    const vec size = vec_abs(vec_fma(witness, vec_zero(), blended));
    store(s, running, c, vec_if_at_most(size, vec_splat(FLT_MAX), blended, old));
}

static void track(const gdnn_batch_statistics *s, float momentum, float unbias, float *mean,
                  float *variance) {
    for (int64_t c = 0; c < s->channels; c += LANES) {
        const vec unbiased = load(s, s->variance, c) * unbias;
        blend(s, mean, c, momentum, load(s, s->centre, c) + load(s, s->excess, c), unbiased);
        if (variance) blend(s, variance, c, momentum, unbiased, unbiased);
    }
}

static void prepare_forward(const gdnn_batch_statistics *s) {
    for (int64_t c = 0; c < s->channels; c += LANES) {
        vec scale = inverse_deviation(load(s, s->variance, c), s->epsilon);
        if (s->weight) scale *= load(s, s->weight, c);
        store(s, s->scale, c, scale);
        store(s, s->shift, c,
              vec_fma(-load(s, s->excess, c), scale, s->bias ? load(s, s->bias, c) : vec_zero()));
    }
}

/* dx = inverse weight (dy - mean(dy) - unit mean(dy unit)), where unit = (x - centre - excess) inverse. The
 * outer inverse stays a factor of its own, since for large inputs its square would underflow. */
static void prepare_backward(const gdnn_batch_statistics *s) {
    for (int64_t c = 0; c < s->channels; c += LANES) {
        const vec inverse = inverse_deviation(load(s, s->variance, c), s->epsilon);
        const vec weight = s->weight ? load(s, s->weight, c) : vec_splat(1);
        const vec excess = load(s, s->excess, c), of_bias = load(s, s->first, c);
        const vec of_weight = vec_fma(-excess, of_bias, load(s, s->second, c)) * inverse;
        const vec scale = of_weight * -s->share * weight * inverse;
        store(s, s->second, c, of_weight);
        store(s, s->scale, c, scale);
        store(s, s->shift, c, vec_fma(-excess, scale, of_bias * -s->share * weight));
        store(s, s->gain, c, weight);
        store(s, s->factor, c, inverse);
    }
}

const struct gdnn_batch_norm_kernels FOR_THIS_ISA(gdnn_batch_norm_kernels) = {measure, track, prepare_forward,
                                                                              prepare_backward};
