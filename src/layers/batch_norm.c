/* y = (x - mean) / sqrt(variance + epsilon) weight + bias for each channel. */
#include "kernels/batch_norm.h"

#include "kernels/array.h"
#include "layers/channels.h"
#include "layers/norm.h"

#include <string.h>

typedef struct batch_norm {
    int64_t channels, no_affine, no_bias;
    double epsilon, momentum;
} batch_norm;

/* These follow the weight and the bias. */
enum { RUNNING_MEAN, RUNNING_VAR, BATCHES_TRACKED, BUFFERS };

#define ARRAYS (GDNN_KEPT_ARRAYS + GDNN_PASSING_ARRAYS)

/* The first guess at a channel's mean is that of at least this many values. */
#define SAMPLE 8

typedef struct job {
    gdnn_context *ctx;
    const struct gdnn_batch_norm_kernels *kernels;
    gdnn_channels view;
    gdnn_affine affine;
    gdnn_batch_statistics s;
    float *work;
} job;

static gdnn_parameter *buffers_of(const gdnn_op *op) {
    return op->parameters + op->layer->parameter_count - BUFFERS;
}

/* Backward gets its forward's answer, since freezing a buffer in between refuses it. */
static bool measures_batch(const gdnn_pass *pass, const gdnn_op *op) {
    return pass->training && !buffers_of(op)[RUNNING_MEAN].frozen;
}

/* The work starts with the arrays, each in whole lines. It has room for the kept ones too, for when nothing
 * is saved. The work of the passes follows. */
static size_t bytes_of_arrays(int64_t channels, int64_t arrays) {
    return gdnn_bytes(arrays * gdnn_round_up(channels, GDNN_LINE), sizeof(float));
}

static gdnn_status declare(gdnn_layer *layer) {
    const batch_norm *b = layer->config;
    GDNN_TRY(gdnn_check_size(layer->ctx, "channels", b->channels));
    GDNN_TRY(gdnn_declare_affine(layer, b->channels, b->no_affine, b->no_bias));
    const gdnn_shape each = {1, {b->channels}};
    GDNN_TRY(gdnn_declare_parameter(layer, (gdnn_parameter){"running_mean", each, .is_buffer = true}));
    GDNN_TRY(gdnn_declare_parameter(
        layer, (gdnn_parameter){"running_var", each, .is_buffer = true, .initial_value = 1}));
    return gdnn_declare_parameter(
        layer, (gdnn_parameter){"num_batches_tracked", .is_buffer = true, .is_counter = true});
}

static gdnn_status shape(gdnn_context *ctx, gdnn_op *op) {
    const batch_norm *b = op->config;
    GDNN_TRY(gdnn_shape_channels(ctx, op, b->channels));
    op->saved_bytes = bytes_of_arrays(b->channels, GDNN_KEPT_ARRAYS);
    op->work_bytes = gdnn_bytes_after(op->work_bytes, bytes_of_arrays(b->channels, ARRAYS));
    return GDNN_OK;
}

static gdnn_status check(const gdnn_pass *pass, const gdnn_op *op) {
    const gdnn_channels view = gdnn_channels_of(op);
    if (!measures_batch(pass, op) || view.outer * view.inner > 1) return GDNN_OK;
    return gdnn_mismatch(pass->ctx, "training needs more than one value a channel, got shape %s",
                         gdnn_shape_text(&op->inputs[0].shape).text);
}

static job job_of(const gdnn_pass *pass, const gdnn_op *op) {
    const batch_norm *b = op->config;
    const int64_t stride = gdnn_round_up(b->channels, GDNN_LINE);
    float *work = pass->work;
    job j = {pass->ctx, gdnn_batch_norm_kernels(pass->ctx->isa), gdnn_channels_of(op),
             gdnn_affine_of(op, b->no_affine, b->no_bias), .work = work + ARRAYS * stride};
    j.s.channels = b->channels;
    j.s.share = 1 / (float)gdnn_max(1, j.view.outer * j.view.inner);
    j.s.epsilon = (float)b->epsilon;
    j.s.weight = gdnn_values_of(j.affine.weight);
    j.s.bias = gdnn_values_of(j.affine.bias);
    gdnn_place_arrays(&j.s, op->saved ? op->saved : work, work + GDNN_KEPT_ARRAYS * stride, stride);
    return j;
}

static void sum(const job *j, gdnn_channels view, const float *x, const float *dy) {
    const gdnn_channel_pass sums = gdnn_summing_pass(&j->s, x, dy);
    gdnn_channel_sums(j->ctx, view, &sums, j->work);
}

/* Sums around the mean of the first few examples, and once more if that was a poor guess. */
static void measure(const job *j, const float *x) {
    const struct gdnn_array_kernels *array = gdnn_array_kernels(j->ctx->isa);
    const gdnn_batch_statistics *s = &j->s;
    gdnn_channels sample = j->view;
    sample.outer = gdnn_min(sample.outer, gdnn_divide_up(SAMPLE, sample.inner));
    array->fill(s->channels, 0, s->centre);
    sum(j, sample, x, NULL);
    array->scale(s->channels, s->first, 1 / (float)(sample.outer * sample.inner), 0, s->centre);
    sum(j, j->view, x, NULL);
    if (j->kernels->measure(s)) return;
    array->add(s->channels, s->centre, s->excess, s->centre);
    sum(j, j->view, x, NULL);
    j->kernels->measure(s);
}

/* A buffer's values, to be changed, or NULL if it is frozen. */
static float *to_change(gdnn_parameter *buffer) {
    if (buffer->frozen) return NULL;
    gdnn_buffer_remember(buffer);
    return buffer->values;
}

static void track(const job *j, gdnn_parameter *buffers, double momentum) {
    const double count = (double)(j->view.outer * j->view.inner);
    j->kernels->track(&j->s, (float)momentum, (float)(count / (count - 1)), to_change(&buffers[RUNNING_MEAN]),
                      to_change(&buffers[RUNNING_VAR]));
    float *batches = to_change(&buffers[BATCHES_TRACKED]);
    if (batches) ++*batches;
}

/* Finds the statistics, and from them the map of forward. */
static job prepare(const gdnn_pass *pass, const gdnn_op *op) {
    const batch_norm *b = op->config;
    const job j = job_of(pass, op);
    gdnn_parameter *buffers = buffers_of(op);
    if (measures_batch(pass, op)) {
        measure(&j, op->inputs[0].data);
        track(&j, buffers, b->momentum);
    } else {
        const size_t bytes = (size_t)b->channels * sizeof(float);
        memcpy(j.s.centre, buffers[RUNNING_MEAN].values, bytes);
        memset(j.s.excess, 0, bytes);
        memcpy(j.s.variance, buffers[RUNNING_VAR].values, bytes);
    }
    j.kernels->prepare_forward(&j.s);
    return j;
}

static gdnn_scaling scaling(const gdnn_pass *pass, const gdnn_op *op) {
    const job j = prepare(pass, op);
    return (gdnn_scaling){j.s.centre, j.s.scale, j.s.shift};
}

static gdnn_status forward(const gdnn_pass *pass, const gdnn_op *op) {
    const job j = prepare(pass, op);
    gdnn_channel_pass map = gdnn_mapping_pass(&j.s, op->inputs[0].data, NULL, op->output.data);
    map.activation = op->apply.activation;
    map.activated = op->apply.data;
    gdnn_channel_map(pass->ctx, j.view, &map, j.work);
    return GDNN_OK;
}

static gdnn_status backward(const gdnn_pass *pass, const gdnn_op *op) {
    const job j = job_of(pass, op);
    const gdnn_port *x = op->inputs;
    const float *dy = op->output.gradient;
    const bool from_batch = measures_batch(pass, op);
    if (from_batch || gdnn_affine_wants_gradient(pass, j.affine)) {
        sum(&j, j.view, x->data, dy);
        j.kernels->prepare_backward(&j.s);
        gdnn_affine_take_gradients(pass, j.affine, 1, 0, j.s.second, j.s.first);
    }
    if (!x->gradient) return GDNN_OK;
    gdnn_channel_pass map = gdnn_mapping_pass(&j.s, x->data, dy, x->gradient);
    if (!from_batch) { /* the statistics are constants, so dx is dy times forward's scale */
        j.kernels->prepare_forward(&j.s);
        map = (gdnn_channel_pass){.x = dy, .scale = j.s.scale, .result = x->gradient};
    }
    gdnn_channel_map(pass->ctx, j.view, &map, j.work);
    return GDNN_OK;
}

const gdnn_layer_kind gdnn_batch_norm_kind = {
    .name = "batch_norm",
    .config_size = sizeof(batch_norm),
    .fields = (const gdnn_field[]){GDNN_FIELD(batch_norm, channels, INTEGER),
                                   GDNN_FIELD(batch_norm, no_affine, FLAG),
                                   GDNN_FIELD(batch_norm, no_bias, FLAG),
                                   GDNN_REAL_FIELD(batch_norm, epsilon, GDNN_NOT_NEGATIVE, GDNN_EPSILON),
                                   GDNN_REAL_FIELD(batch_norm, momentum, GDNN_UP_TO_ONE, GDNN_MOMENTUM),
                                   {0}},
    .traits = {.keeps_inputs = true, .takes_activation = true, .order = GDNN_EITHER_ORDER},
    .declare = declare,
    .shape = shape,
    .check = check,
    .forward = forward,
    .backward = backward,
    .scaling = scaling,
};

gdnn_layer *gdnn_batch_norm(gdnn_context *ctx, int64_t channels, const gdnn_norm_options *options) {
    if (!ctx) return NULL;
    gdnn_norm_options chosen = {0};
    if (gdnn_read_options(ctx, "batch_norm", options, &chosen, sizeof chosen)) return gdnn_no_handle(ctx);
    return gdnn_layer_create(ctx, &gdnn_batch_norm_kind,
                             &(batch_norm){channels, chosen.no_affine, chosen.no_bias, 1e-5, 0.1});
}
