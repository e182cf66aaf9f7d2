#include "kernels/distance.h"

#include "kernels/functions.h"

/* Returns the term, and sets its derivative by y. */
INLINE vec measure_of(gdnn_measure measure, float delta, vec y, vec target, vec *slope) {
    const vec error = y - target;
    if (measure == GDNN_SQUARED) {
        *slope = error + error;
        return error * error;
    }
    if (measure == GDNN_ABSOLUTE) {
        *slope =
            vec_if_at_most(vec_abs(error), vec_zero(), vec_zero(), vec_with_sign_of(vec_splat(1), error));
        return vec_abs(error);
    }
    if (measure == GDNN_HUBER) {
        *slope = vec_min(vec_splat(delta), vec_max(vec_splat(-delta), error));
        return *slope * (error - *slope * 0.5F);
    }
    *slope = vec_sigmoid(y) - target;
    return vec_fma(-y, target, vec_relu(y)) + vec_log1p(vec_exp(-vec_abs(y)));
}

INLINE void add_line(gdnn_measure measure, const gdnn_distances *d, int64_t first, int64_t count,
                     vec sum[SUM_PARTS]) {
    UNROLL
    for (int part = 0; part < SUM_PARTS; part++) {
        const int64_t i = first + part * LANES, left = count - part * LANES;
        vec slope, term = measure_of(measure, d->delta, vec_load_up_to(d->y + i, left),
                                     vec_load_up_to(d->target + i, left), &slope);
        if (d->weights) {
            const vec weight = vec_load_up_to(d->weights + i, left);
            term *= weight;
            slope *= weight;
        }
        sum[part] += vec_first(left, term, vec_zero());
        if (d->gradient) vec_store_up_to(d->gradient + i, left, slope * d->scale);
    }
}

/* `d` is a copy, which no store can change. */
INLINE float sum_by(gdnn_measure measure, gdnn_distances d) {
    vec sum[SUM_PARTS] = {0};
    int64_t first = 0;
    for (; first + SUM_LANES <= d.count; first += SUM_LANES)
        add_line(measure, &d, first, SUM_LANES, sum);
    if (first < d.count) add_line(measure, &d, first, d.count - first, sum);
    return vec_total(sum)[0];
}

static float sum(const gdnn_distances *d) {
    switch (d->measure) {
    case GDNN_SQUARED: return sum_by(GDNN_SQUARED, *d);
    case GDNN_ABSOLUTE: return sum_by(GDNN_ABSOLUTE, *d);
    case GDNN_HUBER: return sum_by(GDNN_HUBER, *d);
    default: return sum_by(GDNN_LOGISTIC, *d);
    }
}

const struct gdnn_distance_kernels FOR_THIS_ISA(gdnn_distance_kernels) = {sum};
