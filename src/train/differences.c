#include "train/differences.h"

#include "core/convert.h"
#include "core/error.h"
#include "core/random.h"

#include <math.h>

#define SAMPLES 128       /* elements of a larger tensor */
#define FEWEST_HALVINGS 4 /* of an element's size, to make a step */
#define MOST_HALVINGS 16  /* leaves a step 7 bits above float32's last */
#define KINK 0.05         /* slopes to the left and right that differ by more */

enum { BOTH, LEFT, RIGHT, SIDES };

typedef struct trial {
    gdnn_context *ctx;
    const gdnn_subject *subject;
    double tolerance;
    gdnn_objective at_rest; /* with nothing moved */
    double peak;            /* of the gradient */
} trial;

static void set_element(const trial *t, int64_t i, float value) {
    gdnn_parameter *parameter = t->subject->parameter;
    gdnn_floats_of(t->subject->values)[i] = value;
    if (!parameter) return;
    gdnn_parameter_put(t->ctx->isa, parameter, parameter->values, i, 1, &value);
    gdnn_parameter_changed(parameter);
}

/* The slope between element i's value and `step` away from there. */
static gdnn_status slope_over(const trial *t, int64_t i, double step, double *slope) {
    const float value = gdnn_floats_of(t->subject->values)[i], moved = (float)(value + step);
    gdnn_objective there;
    set_element(t, i, moved);
    GDNN_TRY(t->subject->measure(t->subject->user, &there));
    set_element(t, i, value);
    *slope = (there.value - t->at_rest.value) / ((double)moved - value);
    return GDNN_OK;
}

/* Relative to the larger of the two, or to `least`. Infinite if either is not finite. */
static double disagreement(double a, double b, double least) {
    return fmin(fabs(a - b) / fmax(least, fmax(fabs(a), fabs(b))), INFINITY);
}

/* Long steps cross kinks and short ones drown in rounding, so the gradient need only match at some, and on
 * one side: but at two in a row, since one may match by chance. Where the sides disagree at every step, the
 * element is on a kink and has no derivative. */
static gdnn_status examine(const trial *t, int64_t i, gdnn_finding *best) {
    const double claimed = gdnn_floats_of(t->subject->gradient)[i];
    const double reach = fmax(1, fabsf(gdnn_floats_of(t->subject->values)[i]));
    /* The least slope that differences of floats can tell from zero. */
    const double resolution = 0.02 * t->peak + 1e-3 * t->at_rest.size / reach + 1e-30;
    const double close_enough = fmin(t->tolerance, 1e-3);
    double earlier[SIDES] = {INFINITY, INFINITY, INFINITY}; /* the errors at the step before */
    bool on_kink = isfinite(claimed);
    *best = (gdnn_finding){INFINITY, claimed, NAN, i};
    for (int halvings = FEWEST_HALVINGS; halvings <= MOST_HALVINGS; halvings++) {
        const double step = ldexp(reach, -halvings);
        double slopes[SIDES];
        GDNN_TRY(slope_over(t, i, step, &slopes[RIGHT]));
        GDNN_TRY(slope_over(t, i, -step, &slopes[LEFT]));
        slopes[BOTH] = (slopes[LEFT] + slopes[RIGHT]) / 2;
        for (int side = 0; side < SIDES; side++) {
            const double now = disagreement(slopes[side], claimed, resolution);
            const double error = fmax(now, earlier[side]);
            earlier[side] = now;
            if (error < best->error || isnan(best->measured))
                *best = (gdnn_finding){error, claimed, slopes[side], i};
        }
        if (best->error <= close_enough) return GDNN_OK;
        if (disagreement(slopes[LEFT], slopes[RIGHT], resolution) <= KINK) on_kink = false;
    }
    if (on_kink) best->error = 0;
    return GDNN_OK;
}

/* Returns the position of the largest gradient, or of one that is not finite. */
static int64_t find_peak(trial *t) {
    const float *gradient = gdnn_floats_of(t->subject->gradient);
    int64_t at = 0;
    for (int64_t i = 0; i < t->subject->gradient->count && isfinite(gradient[at]); i++)
        if (!(fabsf(gradient[i]) <= fabsf(gradient[at]))) at = i;
    t->peak = isfinite(gradient[at]) ? fabsf(gradient[at]) : 0;
    return at;
}

/* The first and the last element, and one from each stretch between. */
static int64_t sampled_position(int64_t count, int64_t sample) {
    if (count <= SAMPLES || !sample) return sample;
    if (sample == SAMPLES - 1) return count - 1;
    const int64_t first = count * sample / SAMPLES, end = count * (sample + 1) / SAMPLES;
    return first + (int64_t)(gdnn_random_bits(0, (uint64_t)sample) % (uint64_t)(end - first));
}

/* Measures twice: noise would look like a kink at every element, and so pass any gradient. */
static gdnn_status measure_at_rest(trial *t) {
    const gdnn_subject *s = t->subject;
    gdnn_objective before;
    GDNN_TRY(s->measure(s->user, &before));
    GDNN_TRY(s->measure(s->user, &t->at_rest));
    if (!isfinite(t->at_rest.value))
        return gdnn_fail(t->ctx, GDNN_NOT_FINITE, "the %s is not finite, so no gradient can be checked",
                         s->objective_name);
    if (fabs(before.value - t->at_rest.value) > 1e-6 * t->at_rest.size)
        return gdnn_fail(t->ctx, GDNN_INVALID_STATE,
                         "the %s changes from call to call, so no gradient can be checked",
                         s->objective_name);
    return GDNN_OK;
}

gdnn_status gdnn_find_worst_element(gdnn_context *ctx, const gdnn_subject *subject, double tolerance,
                                    gdnn_finding *worst) {
    const int64_t count = subject->values->count;
    *worst = (gdnn_finding){0};
    if (!count) return GDNN_OK;
    trial t = {ctx, subject, .tolerance = tolerance};
    GDNN_TRY(measure_at_rest(&t));
    const int64_t peak_at = find_peak(&t);
    /* An embedding's padding has no gradient, by design. */
    const gdnn_range skipped = subject->parameter ? subject->parameter->zeroed : (gdnn_range){0, 0};
    for (int64_t sample = -1; sample < gdnn_min(count, SAMPLES); sample++) {
        const int64_t i = sample < 0 ? peak_at : sampled_position(count, sample);
        if (i >= skipped.first && i < skipped.end) continue;
        gdnn_finding found;
        GDNN_TRY(examine(&t, i, &found));
        if (!(found.error <= worst->error)) *worst = found;
    }
    return GDNN_OK;
}
