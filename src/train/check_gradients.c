/* Backward against finite differences, on a clone of the model.
 *
 * The loss and the layer are checked apart: the loss's gradient dy against differences of its value, and then
 * the layer against differences of y . dy. That tells whose mistake it is, and keeps the rounding of a
 * float32 loss out of the layer's small gradients. */
#include "core/convert.h"
#include "core/lent.h"
#include "core/random.h"
#include "losses/loss.h"
#include "net/catalog.h"
#include "net/net.h"
#include "train/differences.h"

#include <math.h>
#include <stdio.h>

/* Makes a public call in the host's floating-point mode, which its callbacks are promised. */
#define AS_HOST(ctx, call)                                      \
    do {                                                        \
        const gdnn_float_mode mode = gdnn_before_callback(ctx); \
        const gdnn_status result = (call);                      \
        gdnn_after_callback(ctx, mode);                         \
        if (result) return result;                              \
    } while (0)

typedef struct checker {
    gdnn_context *ctx;
    gdnn_comparison comparison; /* whose loss may be NULL */
    double tolerance;
    int32_t input_count, output_count;

    gdnn_layer *clone;
    gdnn_net *net;
    const gdnn_tensor *inputs[GDNN_MAX_PORTS];
    gdnn_tensor *x[GDNN_MAX_PORTS], *dx[GDNN_MAX_PORTS]; /* NULL for indices */
    gdnn_tensor *y[GDNN_MAX_PORTS], *dy[GDNN_MAX_PORTS];
    gdnn_tensor *values, *gradient; /* of the parameter in hand */
    float distance;                 /* that all of y is moved by */

    gdnn_finding worst;
    char culprit[GDNN_MAX_NAME + 1];
} checker;

static gdnn_status run_forward(checker *c) {
    c->net->random_position = 0; /* the same dropout each time */
    AS_HOST(c->ctx, gdnn_forward_many(c->net, c->input_count, c->inputs, c->output_count, c->y, 0));
    return GDNN_OK;
}

static gdnn_status score_at(const checker *c, const float *y, gdnn_objective *objective) {
    gdnn_comparison value_only = c->comparison;
    value_only.y = y;
    value_only.dy = NULL;
    gdnn_score score;
    GDNN_TRY(gdnn_loss_run(&value_only, &score));
    *objective = (gdnn_objective){score.value, fabs(score.value)};
    return GDNN_OK;
}

static gdnn_status measure_loss(void *user, gdnn_objective *objective) {
    const checker *c = user;
    return score_at(c, c->comparison.y, objective);
}

/* An element's part in the direction that is uphill for all of y, if dy is right. */
static float uphill(const checker *c, int64_t i) {
    return fmaxf(1, fabsf(c->comparison.y[i])) * (c->comparison.dy[i] < 0 ? -1.0F : 1.0F);
}

static gdnn_status measure_loss_uphill(void *user, gdnn_objective *objective) {
    const checker *c = user;
    float *moved = gdnn_floats_of(c->values);
    for (int64_t i = 0; i < c->values->count; i++)
        moved[i] = c->comparison.y[i] + c->distance * uphill(c, i);
    return score_at(c, moved, objective);
}

/* y . dy */
static gdnn_status measure_outputs(void *user, gdnn_objective *objective) {
    checker *c = user;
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
    *objective = (gdnn_objective){sum, sqrt(squares)};
    return GDNN_OK;
}

static gdnn_status check_subject(checker *c, const char *name, const gdnn_subject *subject) {
    gdnn_finding found;
    GDNN_TRY(gdnn_find_worst_element(c->ctx, subject, c->tolerance, &found));
    if (found.error <= c->worst.error) return GDNN_OK;
    c->worst = found;
    snprintf(c->culprit, sizeof c->culprit, "%s", name);
    return GDNN_OK;
}

/* One element of a large y changes a mean by less than its rounding, so this moves them all. */
static gdnn_status check_loss_at_once(checker *c) {
    GDNN_TRY(gdnn_output_prepare(c->ctx, c->values, "a copy of y", GDNN_F32, c->comparison.shape));
    double sum = 0;
    for (int64_t i = 0; i < c->values->count; i++)
        sum += (double)c->comparison.dy[i] * uphill(c, i);
    gdnn_tensor distance = gdnn_lent_tensor(c->ctx, &(gdnn_shape){0}, &c->distance, false);
    const gdnn_tensor slope = gdnn_lent_tensor(c->ctx, &(gdnn_shape){0}, &(float){(float)sum}, true);
    return check_subject(c, "the loss's y, summed along its own signs,",
                         &(gdnn_subject){&distance, &slope, NULL, "loss", measure_loss_uphill, c});
}

/* Leaves the loss's gradient in dy. */
static gdnn_status check_loss(checker *c) {
    c->comparison.shape = &c->y[0]->shape;
    c->comparison.y = gdnn_floats_of(c->y[0]);
    c->comparison.dy = gdnn_floats_of(c->dy[0]);
    GDNN_TRY(gdnn_loss_check(&c->comparison));
    GDNN_TRY(gdnn_loss_run(&c->comparison, &(gdnn_score){0}));
    GDNN_TRY(
        check_subject(c, "the loss's y", &(gdnn_subject){c->y[0], c->dy[0], NULL, "loss", measure_loss, c}));
    return c->worst.error <= c->tolerance ? check_loss_at_once(c) : GDNN_OK;
}

static gdnn_status check_tensor(checker *c, const char *name, gdnn_tensor *values,
                                const gdnn_tensor *gradient, gdnn_parameter *parameter) {
    return check_subject(c, name, &(gdnn_subject){values, gradient, parameter, "output", measure_outputs, c});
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
    if (c->comparison.loss && c->output_count != 1)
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
    if (c->comparison.loss) GDNN_TRY(check_loss(c));
    AS_HOST(c->ctx, gdnn_backward_many(c->net, c->output_count, (const gdnn_tensor *const *)c->dy,
                                       c->input_count, c->dx, 0));
    for (int32_t i = 0; i < c->input_count; i++) {
        char name[24];
        snprintf(name, sizeof name, "input %" PRId32, i);
        if (c->x[i]) GDNN_TRY(check_tensor(c, name, c->x[i], c->dx[i], NULL));
    }
    const gdnn_catalog *catalog;
    GDNN_TRY(gdnn_catalog_of(c->clone, &catalog));
    for (int64_t i = 0; i < catalog->parameter_count; i++) {
        const gdnn_entry *entry = catalog->parameters[i];
        if (entry->parameter->frozen) continue;
        GDNN_TRY(gdnn_read_parameter(c->clone, entry->name, c->values));
        GDNN_TRY(gdnn_read_gradient(c->clone, entry->name, c->gradient));
        GDNN_TRY(check_tensor(c, entry->name, c->values, c->gradient, entry->parameter));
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
    checker c = {layer->ctx, {layer->ctx, loss, .target = target}, tolerance, .input_count = input_count};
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
