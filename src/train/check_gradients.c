/* Backward against finite differences, on a clone of the model.
 *
 * The loss and the layer are checked apart: the loss's gradient dy against differences of its value, and then
 * the layer against differences of y . dy. That tells whose mistake it is, and keeps the rounding of a
 * float32 loss out of the layer's small gradients.
 */
#include "core/convert.h"
#include "core/random.h"
#include "losses/loss.h"
#include "net/catalog.h"
#include "net/net.h"

#include <stdio.h>

#define SAMPLES 128       /* elements of a larger tensor */
#define FEWEST_HALVINGS 4 /* of an element's size, to make a step */
#define MOST_HALVINGS 16  /* leaves a step 7 bits above float32's last */
#define KINK 0.05         /* slopes to the left and right that differ by more */

enum { BOTH, LEFT, RIGHT, SIDES };

/* Makes a public call in the host's floating-point mode, which its callbacks are promised. */
#define AS_HOST(ctx, call)                                      \
    do {                                                        \
        const gdnn_float_mode mode = gdnn_before_callback(ctx); \
        const gdnn_status result = (call);                      \
        gdnn_after_callback(ctx, mode);                         \
        if (result) return result;                              \
    } while (0)

typedef struct finding {
    double error, claimed, measured;
    int64_t position;
} finding;

typedef struct checker {
    gdnn_context *ctx;
    gdnn_loss *loss;
    const gdnn_tensor *target;
    double tolerance;
    int32_t input_count, output_count;

    gdnn_layer *clone;
    gdnn_net *net;
    const gdnn_tensor *inputs[GDNN_MAX_PORTS];
    gdnn_tensor *x[GDNN_MAX_PORTS], *dx[GDNN_MAX_PORTS]; /* NULL for indices */
    gdnn_tensor *y[GDNN_MAX_PORTS], *dy[GDNN_MAX_PORTS];
    gdnn_tensor *values, *gradient; /* of the parameter in hand */

    finding worst;
    char culprit[GDNN_MAX_NAME + 1];
} checker;

/* A tensor whose gradient is to be checked. Its objective is the loss if it is y, and otherwise y . dy. */
typedef struct subject {
    const char *name;
    gdnn_tensor *values;
    const gdnn_tensor *gradient;
    gdnn_parameter *parameter; /* that the values are a copy of, if any */
    bool is_before_loss;
    double objective, size; /* with nothing moved: the objective, and the size of its terms */
    double peak;            /* of the gradient */
} subject;

static gdnn_status run_forward(checker *c) {
    c->net->random_position = 0; /* the same dropout each time */
    AS_HOST(c->ctx, gdnn_forward_many(c->net, c->input_count, c->inputs, c->output_count, c->y, 0));
    return GDNN_OK;
}

static gdnn_status measure(checker *c, const subject *s, double *objective, double *size) {
    if (s->is_before_loss) {
        AS_HOST(c->ctx, gdnn_loss_eval(c->loss, c->y[0], c->target, objective, NULL));
        *size = fabs(*objective);
        return GDNN_OK;
    }
    GDNN_TRY(run_forward(c));
    double sum = 0, squares = 0;
    for (int32_t port = 0; port < c->output_count; port++) {
        const float *y = gdnn_floats_of(c->y[port]), *dy = gdnn_floats_of(c->dy[port]);
        for (int64_t i = 0; i < c->y[port]->count; i++) {
            const double term = dy[i] != 0 ? (double)y[i] * dy[i] : 0;
            sum += term;
            squares += term * term;
        }
    }
    *objective = sum;
    *size = sqrt(squares);
    return GDNN_OK;
}

static void set_element(const checker *c, const subject *s, int64_t i, float value) {
    gdnn_floats_of(s->values)[i] = value;
    if (!s->parameter) return;
    gdnn_parameter_put(c->ctx->isa, s->parameter, s->parameter->values, i, 1, &value);
    gdnn_parameter_changed(s->parameter);
}

/* The slope between element i's value and `step` away from there. */
static gdnn_status slope_over(checker *c, const subject *s, int64_t i, double step, double *slope) {
    const float value = gdnn_floats_of(s->values)[i], moved = (float)(value + step);
    double objective, size;
    set_element(c, s, i, moved);
    GDNN_TRY(measure(c, s, &objective, &size));
    set_element(c, s, i, value);
    *slope = (objective - s->objective) / ((double)moved - value);
    return GDNN_OK;
}

/* Relative to the larger of the two, or to `least`. Infinite if either is not finite. */
static double disagreement(double a, double b, double least) {
    return fmin(fabs(a - b) / fmax(least, fmax(fabs(a), fabs(b))), INFINITY);
}

/* Long steps cross kinks and short ones drown in rounding, so the gradient need only match at some, and on
 * one side: but at two in a row, since one may match by chance. Where the sides disagree at every step, the
 * element is on a kink and has no derivative. */
static gdnn_status examine(checker *c, const subject *s, int64_t i, finding *best) {
    const double claimed = gdnn_floats_of(s->gradient)[i];
    const double reach = fmax(1, fabsf(gdnn_floats_of(s->values)[i]));
    const double resolution = 0.02 * s->peak + 1e-3 * s->size / reach + 1e-30; /* of float32 differences */
    const double close_enough = fmin(c->tolerance, 1e-3);
    double earlier[SIDES] = {INFINITY, INFINITY, INFINITY}; /* the errors at the step before */
    bool on_kink = isfinite(claimed);
    *best = (finding){INFINITY, claimed, NAN, i};
    for (int halvings = FEWEST_HALVINGS; halvings <= MOST_HALVINGS; halvings++) {
        const double step = ldexp(reach, -halvings);
        double slopes[SIDES];
        GDNN_TRY(slope_over(c, s, i, step, &slopes[RIGHT]));
        GDNN_TRY(slope_over(c, s, i, -step, &slopes[LEFT]));
        slopes[BOTH] = (slopes[LEFT] + slopes[RIGHT]) / 2;
        for (int side = 0; side < SIDES; side++) {
            const double now = disagreement(slopes[side], claimed, resolution);
            const double error = fmax(now, earlier[side]);
            earlier[side] = now;
            if (error < best->error || isnan(best->measured))
                *best = (finding){error, claimed, slopes[side], i};
        }
        if (best->error <= close_enough) return GDNN_OK;
        if (disagreement(slopes[LEFT], slopes[RIGHT], resolution) <= KINK) on_kink = false;
    }
    if (on_kink) best->error = 0;
    return GDNN_OK;
}

/* Returns the position of the largest gradient, or of one that is not finite. */
static int64_t find_peak(subject *s) {
    const float *gradient = gdnn_floats_of(s->gradient);
    int64_t at = 0;
    for (int64_t i = 0; i < s->gradient->count && isfinite(gradient[at]); i++)
        if (!(fabsf(gradient[i]) <= fabsf(gradient[at]))) at = i;
    s->peak = isfinite(gradient[at]) ? fabsf(gradient[at]) : 0;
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
static gdnn_status find_baseline(checker *c, subject *s) {
    const char *what = s->is_before_loss ? "loss" : "output";
    double again;
    GDNN_TRY(measure(c, s, &again, &s->size));
    GDNN_TRY(measure(c, s, &s->objective, &s->size));
    if (!isfinite(s->objective))
        return gdnn_fail(c->ctx, GDNN_NOT_FINITE, "the %s is not finite, so no gradient can be checked",
                         what);
    if (fabs(again - s->objective) > 1e-6 * s->size)
        return gdnn_fail(c->ctx, GDNN_INVALID_STATE,
                         "the %s changes from call to call, so no gradient can be checked", what);
    return GDNN_OK;
}

static gdnn_status check_subject(checker *c, subject s) {
    const int64_t count = s.values->count;
    if (!count) return GDNN_OK;
    GDNN_TRY(find_baseline(c, &s));
    const int64_t peak_at = find_peak(&s);
    for (int64_t sample = -1; sample < gdnn_min(count, SAMPLES); sample++) {
        const int64_t i = sample < 0 ? peak_at : sampled_position(count, sample);
        /* An embedding's padding has no gradient, by design. */
        if (s.parameter && i >= s.parameter->zeroed.first && i < s.parameter->zeroed.end) continue;
        finding found;
        GDNN_TRY(examine(c, &s, i, &found));
        if (found.error <= c->worst.error) continue;
        c->worst = found;
        snprintf(c->culprit, sizeof c->culprit, "%s", s.name);
    }
    return GDNN_OK;
}

static gdnn_status make_empty(gdnn_context *ctx, gdnn_tensor **tensor) {
    *tensor = gdnn_tensor_empty(ctx);
    return *tensor ? GDNN_OK : GDNN_OUT_OF_MEMORY;
}

static gdnn_status make_net(checker *c, gdnn_layer *layer, const gdnn_tensor *const *inputs) {
    gdnn_context *ctx = c->ctx;
    const uint64_t nets_made = ctx->nets_made; /* the host's later nets keep their dropout streams */
    c->clone = gdnn_clone(ctx, layer);
    c->net = gdnn_net_create(ctx, c->clone);
    ctx->nets_made = nets_made;
    if (!c->net) return gdnn_null_handle(ctx, "the net");
    c->output_count = c->net->plan.outputs.count;
    if (c->loss && c->output_count != 1)
        return gdnn_invalid(ctx, "a loss takes one output, but the layer has %" PRId32, c->output_count);
    return gdnn_net_take_shapes(c->net, c->input_count, inputs, GDNN_KEEPING);
}

/* Real inputs are copied, to be moved. Each dy is a random direction, unless a loss replaces it. */
static gdnn_status make_tensors(checker *c, const gdnn_tensor *const *inputs) {
    gdnn_context *ctx = c->ctx;
    for (int32_t i = 0; i < c->input_count; i++) {
        c->inputs[i] = inputs[i];
        if (!gdnn_is_real(inputs[i]->dtype)) continue;
        c->inputs[i] = c->x[i] = gdnn_tensor_allocate(ctx, GDNN_F32, &inputs[i]->shape);
        if (!c->x[i]) return GDNN_OUT_OF_MEMORY;
        gdnn_import(ctx, inputs[i], gdnn_floats_of(c->x[i]));
        GDNN_TRY(make_empty(ctx, &c->dx[i]));
    }
    for (int32_t i = 0; i < c->output_count; i++) {
        GDNN_TRY(make_empty(ctx, &c->y[i]));
        c->dy[i] = gdnn_tensor_allocate(ctx, GDNN_F32, &c->net->plan.outputs.nodes[i]->op.output.shape);
        if (!c->dy[i]) return GDNN_OUT_OF_MEMORY;
        for (int64_t k = 0; k < c->dy[i]->count; k++)
            gdnn_floats_of(c->dy[i])[k] = gdnn_random_signed(gdnn_random_bits(1, (uint64_t)i), (uint64_t)k);
    }
    GDNN_TRY(make_empty(ctx, &c->values));
    return make_empty(ctx, &c->gradient);
}

static gdnn_status check_all(checker *c) {
    GDNN_TRY(run_forward(c));
    if (c->loss) {
        AS_HOST(c->ctx, gdnn_loss_eval(c->loss, c->y[0], c->target, NULL, c->dy[0]));
        GDNN_TRY(check_subject(c, (subject){"the loss's y", c->y[0], c->dy[0], .is_before_loss = true}));
    }
    AS_HOST(c->ctx, gdnn_backward_many(c->net, c->output_count, (const gdnn_tensor *const *)c->dy,
                                       c->input_count, c->dx, 0));
    for (int32_t i = 0; i < c->input_count; i++) {
        char name[24];
        snprintf(name, sizeof name, "input %" PRId32, i);
        if (c->x[i]) GDNN_TRY(check_subject(c, (subject){name, c->x[i], .gradient = c->dx[i]}));
    }
    const gdnn_catalog *catalog;
    GDNN_TRY(gdnn_catalog_of(c->clone, &catalog));
    for (int64_t i = 0; i < catalog->parameter_count; i++) {
        const gdnn_entry *entry = catalog->parameters[i];
        if (entry->parameter->frozen) continue;
        GDNN_TRY(gdnn_read_parameter(c->clone, entry->name, c->values));
        GDNN_TRY(gdnn_read_gradient(c->clone, entry->name, c->gradient));
        GDNN_TRY(
            check_subject(c, (subject){entry->name, c->values, c->gradient, .parameter = entry->parameter}));
    }
    return GDNN_OK;
}

static void tear_down(checker *c) {
    for (int32_t i = 0; i < GDNN_MAX_PORTS; i++) {
        gdnn_tensor_free(c->x[i]);
        gdnn_tensor_free(c->dx[i]);
        gdnn_tensor_free(c->y[i]);
        gdnn_tensor_free(c->dy[i]);
    }
    gdnn_tensor_free(c->values);
    gdnn_tensor_free(c->gradient);
    gdnn_net_free(c->net);
    gdnn_layer_free(c->clone);
}

gdnn_status gdnn_check_gradients(gdnn_layer *layer, gdnn_loss *loss, int32_t input_count,
                                 const gdnn_tensor *const *inputs, const gdnn_tensor *target,
                                 double tolerance, double *error) {
    if (!layer) return GDNN_INVALID_ARGUMENT;
    GDNN_OWN_FLOAT_MODE_WITH_CALLBACKS(layer->ctx);
    GDNN_TRY(gdnn_check_number(layer->ctx, "tolerance", GDNN_NOT_NEGATIVE, tolerance));
    if (target && !loss) return gdnn_null_handle(layer->ctx, "the loss");
    if (loss && loss->ctx != layer->ctx)
        return gdnn_invalid(layer->ctx, "the loss must come from the layer's context");
    checker c = {layer->ctx, loss, target, tolerance, .input_count = input_count};
    gdnn_status status = make_net(&c, layer, inputs);
    if (!status) status = make_tensors(&c, inputs);
    if (!status) status = check_all(&c);
    tear_down(&c);
    if (status) return status;
    if (error) *error = c.worst.error;
    if (c.worst.error <= tolerance) return GDNN_OK;
    return gdnn_fail(c.ctx, GDNN_WRONG_GRADIENT,
                     "the gradient of %s is %g at position %" PRId64
                     ", but differences give %g: a relative error of %.2g",
                     c.culprit, c.worst.claimed, c.worst.position, c.worst.measured, c.worst.error);
}
