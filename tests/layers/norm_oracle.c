#include "layers/norm_oracle.h"

#include <float.h>
#include <stdlib.h>

/* `mean_g` is the mean of g = dy weight, and `projection` that of g (x - mean). */
typedef struct group {
    double mean, variance, inverse, mean_g, projection;
} group;

static bool by_rows(const norm_problem *p) {
    return p->kind == LAYER || p->kind == RMS;
}

static gdnn_layer *norm_of(gdnn_context *context, const norm_problem *p) {
    switch (p->kind) {
    case LAYER: return gdnn_layer_norm(context, p->channels, &p->options);
    case RMS: return gdnn_rms_norm(context, p->channels, &p->options);
    case GROUP: return gdnn_group_norm(context, p->groups, p->channels, &p->options);
    default: return gdnn_batch_norm(context, p->channels, &p->options);
    }
}

gdnn_layer *norm_model(gdnn_context *context, norm_problem p) {
    p.options.struct_size = sizeof p.options;
    gdnn_layer *model = gdnn_sequential(context);
    if (p.channels_last) gdnn_append(model, to_channels_last(context));
    gdnn_append_named(model, "norm", norm_of(context, &p));
    return model;
}

gdnn_tensor *norm_input(const norm_problem *p) {
    return by_rows(p) ? random_tensor(SHAPE(p->outer, p->inner, p->channels))
                      : random_tensor(SHAPE(p->outer, p->channels, p->inner));
}

int64_t norm_channel_at(const norm_problem *p, int64_t position) {
    return (by_rows(p) ? position : position / p->inner) % p->channels;
}

int64_t norm_group_at(const norm_problem *p, int64_t position) {
    if (p->kind == GROUP) return position / (p->channels / p->groups * p->inner);
    return by_rows(p) ? position / p->channels : norm_channel_at(p, position);
}

/* The caller frees the groups. */
static group *measure(const norm_problem *p, gdnn_layer *model, const float *x, const float *dy,
                      const float *weight) {
    const int64_t count = p->outer * p->channels * p->inner, groups = norm_group_at(p, count - 1) + 1;
    const double size = (double)count / groups, epsilon = p->kind == RMS ? FLT_EPSILON : 1e-5;
    group *all = calloc(groups, sizeof *all);
    for (int64_t i = 0; p->kind != RMS && i < count; i++)
        all[norm_group_at(p, i)].mean += x[i] / size;
    for (int64_t i = 0; i < count; i++) {
        group *g = &all[norm_group_at(p, i)];
        const double distance = x[i] - g->mean;
        const double weighted = dy[i] * (weight ? weight[norm_channel_at(p, i)] : 1.0);
        g->variance += distance * distance / size;
        g->mean_g += p->kind == RMS ? 0 : weighted / size;
        g->projection += weighted * distance / size;
    }
    if (p->kind == BATCH_EVALUATION) {
        const float *mean = floats(parameter_of(model, "norm.running_mean"));
        const float *variance = floats(parameter_of(model, "norm.running_var"));
        for (int64_t c = 0; c < groups; c++)
            all[c] = (group){.mean = mean[c], .variance = variance[c]};
    }
    for (group *g = all; g < all + groups; g++)
        g->inverse = 1 / sqrt(g->variance + epsilon);
    return all;
}

static void expect_tracked(const norm_problem *p, gdnn_layer *model, const group *groups) {
    const double size = (double)p->outer * p->inner;
    const float *mean = floats(parameter_of(model, "norm.running_mean"));
    const float *variance = floats(parameter_of(model, "norm.running_var"));
    for (int64_t c = 0; c < p->channels; c++) {
        const double spread = fmax(1, sqrt(groups[c].variance));
        expect_near(mean[c] / spread, 0.1 * groups[c].mean / spread, 1e-6, "running_mean", c);
        expect_near(variance[c], 0.9 + 0.1 * groups[c].variance * size / (size - 1), 2e-6, "running_var", c);
    }
}

void expect_float64_norm(norm_problem p, const gdnn_tensor *input) {
    gdnn_layer *model = KEEP(norm_model(ctx, p));
    const bool has_bias = !p.options.no_affine && !p.options.no_bias && p.kind != RMS;
    const float *weight = p.options.no_affine ? NULL : randomise(model, "norm.weight", p.channels, 0.5F);
    const float *bias = has_bias ? randomise(model, "norm.bias", p.channels, 0) : NULL;
    if (p.kind == BATCH_EVALUATION) {
        randomise(model, "norm.running_mean", p.channels, floats(input)[0]);
        randomise(model, "norm.running_var", p.channels, 1.5F);
    }
    const round_trip trip = run_round_trip(model, input, p.kind == BATCH_EVALUATION ? GDNN_EVALUATION : 0);
    const float *x = floats(input), *dy = floats(trip.dy);
    group *groups = measure(&p, model, x, dy, weight);
    double *sums = calloc(2 * p.channels, sizeof *sums); /* the weight's gradient, then the bias's */
    for (int64_t i = 0; i < gdnn_tensor_count(input); i++) {
        const int64_t c = norm_channel_at(&p, i);
        const group *g = &groups[norm_group_at(&p, i)];
        const double unit = (x[i] - g->mean) * g->inverse, w = weight ? weight[c] : 1;
        expect_near(floats(trip.y)[i], unit * w + (bias ? bias[c] : 0), 3e-6, "y", i);
        expect_near(floats(trip.dx)[i] / g->inverse,
                    dy[i] * w - g->mean_g - unit * g->projection * g->inverse, 5e-6, "dx", i);
        sums[c] += dy[i] * unit;
        sums[p.channels + c] += dy[i];
    }
    const gdnn_tensor *gradients = flat_gradients(model);
    ck_assert_int_eq(gdnn_tensor_count(gradients), (!!weight + !!bias) * p.channels);
    for (int64_t i = 0; i < gdnn_tensor_count(gradients); i++)
        expect_near(floats(gradients)[i], sums[i], 2e-6 * sqrt(p.outer * p.inner), "a parameter's gradient",
                    i);
    if (p.kind == BATCH) expect_tracked(&p, model, groups);
    free(groups);
    free(sums);
}
