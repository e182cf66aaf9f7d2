/* The arithmetic of batch norm, layer norm, RMS norm and scale_shift. */
#include "layers/passes.h"

#include <float.h>
#include <stdlib.h>

typedef enum kind { BATCH, BATCH_EVALUATION, LAYER, RMS, KINDS } kind;

/* Batch norm takes the shape as it is, and the others take (outer inner, channels). */
typedef struct problem {
    kind kind;
    int64_t outer, channels, inner;
    gdnn_norm_options options;
} problem;

/* In float64, for a channel or a row. */
typedef struct group {
    double mean, variance, inverse, mean_g, projection;
} group;

static bool by_rows(const problem *p) {
    return p->kind >= LAYER;
}

static gdnn_layer *make(gdnn_context *context, problem p) {
    p.options.struct_size = sizeof p.options;
    return (p.kind == LAYER ? gdnn_layer_norm
            : p.kind == RMS ? gdnn_rms_norm
                            : gdnn_batch_norm)(context, p.channels, &p.options);
}

static gdnn_tensor *input_of(const problem *p) {
    return by_rows(p) ? random_tensor(SHAPE(p->outer, p->inner, p->channels))
                      : random_tensor(SHAPE(p->outer, p->channels, p->inner));
}

static int64_t channel_at(const problem *p, int64_t i) {
    return (by_rows(p) ? i : i / p->inner) % p->channels;
}

static int64_t group_at(const problem *p, int64_t i) {
    return by_rows(p) ? i / p->channels : channel_at(p, i);
}

/* The caller frees the groups. */
static group *measure(const problem *p, gdnn_layer *layer, const float *x, const float *dy,
                      const float *weight) {
    const int64_t count = p->outer * p->channels * p->inner,
                  groups = by_rows(p) ? p->outer * p->inner : p->channels;
    const double size = (double)count / groups, epsilon = p->kind == RMS ? FLT_EPSILON : 1e-5;
    group *all = calloc(groups, sizeof *all);
    for (int64_t i = 0; p->kind != RMS && i < count; i++)
        all[group_at(p, i)].mean += x[i] / size;
    for (int64_t i = 0; i < count; i++) {
        group *g = &all[group_at(p, i)];
        const double distance = x[i] - g->mean, weighted = dy[i] * (weight ? weight[channel_at(p, i)] : 1.0);
        g->variance += distance * distance / size;
        g->mean_g += p->kind == RMS ? 0 : weighted / size;
        g->projection += weighted * distance / size;
    }
    if (p->kind == BATCH_EVALUATION) {
        const float *mean = floats(parameter_of(layer, "running_mean")),
                    *variance = floats(parameter_of(layer, "running_var"));
        for (int64_t c = 0; c < groups; c++)
            all[c] = (group){.mean = mean[c], .variance = variance[c]};
    }
    for (group *g = all; g < all + groups; g++)
        g->inverse = 1 / sqrt(g->variance + epsilon);
    return all;
}

static void expect_tracked(const problem *p, gdnn_layer *layer, const group *groups) {
    const double size = (double)p->outer * p->inner;
    const float *mean = floats(parameter_of(layer, "running_mean")),
                *variance = floats(parameter_of(layer, "running_var"));
    for (int64_t c = 0; c < p->channels; c++) {
        expect_near(mean[c], 0.1 * groups[c].mean, 1e-6, "running_mean", c);
        expect_near(variance[c], 0.9 + 0.1 * groups[c].variance * size / (size - 1), 2e-6, "running_var", c);
    }
}

static void expect_sums(gdnn_layer *layer, const char *name, const double *expected, int64_t terms) {
    const gdnn_tensor *gradient = gradient_of(layer, name);
    for (int64_t c = 0; c < gdnn_tensor_count(gradient); c++)
        expect_near(floats(gradient)[c], expected[c], 2e-6 * sqrt(terms), name, c);
}

static void expect_oracle(problem p, const gdnn_tensor *input) {
    gdnn_layer *layer = KEEP(make(ctx, p));
    const float *weight = p.options.no_affine ? NULL : randomise(layer, "weight", p.channels, 0.5F);
    const float *bias =
        !weight || p.options.no_bias || p.kind == RMS ? NULL : randomise(layer, "bias", p.channels, 0);
    if (p.kind == BATCH_EVALUATION) {
        randomise(layer, "running_mean", p.channels, floats(input)[0]);
        randomise(layer, "running_var", p.channels, 1.5F);
    }
    const round_trip trip = run_round_trip(layer, input, p.kind == BATCH_EVALUATION ? GDNN_EVALUATION : 0);
    const float *x = floats(input), *dy = floats(trip.dy);
    group *groups = measure(&p, layer, x, dy, weight);
    double *of_weight = calloc(2 * p.channels, sizeof(double)), *of_bias = of_weight + p.channels;
    for (int64_t i = 0; i < gdnn_tensor_count(input); i++) {
        const int64_t c = channel_at(&p, i);
        const group *g = &groups[group_at(&p, i)];
        const double unit = (x[i] - g->mean) * g->inverse, w = weight ? weight[c] : 1;
        expect_near(floats(trip.y)[i], unit * w + (bias ? bias[c] : 0), 3e-6, "y", i);
        expect_near(floats(trip.dx)[i] / g->inverse,
                    dy[i] * w - g->mean_g - unit * g->projection * g->inverse, 5e-6, "dx", i);
        of_weight[c] += dy[i] * unit;
        of_bias[c] += dy[i];
    }
    if (weight) expect_sums(layer, "weight", of_weight, p.outer * p.inner);
    if (bias) expect_sums(layer, "bias", of_bias, p.outer * p.inner);
    if (p.kind == BATCH) expect_tracked(&p, layer, groups);
    free(groups);
    free(of_weight);
}

TEST_EACH(every_remainder_matches_float64, 2 * KINDS) {
    FOR_EACH_ISA(isa) {
        for (int64_t size = 1; size <= 67; size += size < 35 ? 1 : 16) {
            const problem p = {_i / 2,
                               11,
                               _i % 2 ? 3 : size,
                               _i % 2 ? size : 1,
                               {.no_affine = size % 5 == 4, .no_bias = size % 3 == 2}};
            expect_oracle(p, input_of(&p));
        }
    }
}

/* Joined rows with a short last one, chunks, few wide rows, short planes, long planes. */
static const int64_t sizes[][3] = {{20011, 3, 1}, {1001, 32, 1}, {700, 77, 1}, {5, 9001, 1},
                                   {403, 5, 6},   {70, 21, 49},  {2, 3, 9001}};

static problem problem_at(int row) {
    const int64_t *size = sizes[row / KINDS];
    return (problem){.kind = row % KINDS, size[0], size[1], size[2]};
}

TEST_EACH(large_inputs_match_float64, COUNT(sizes) * KINDS) {
    const problem p = problem_at(_i);
    expect_oracle(p, input_of(&p));
}

TEST_EACH(a_large_mean_costs_no_digits, COUNT(sizes) * KINDS) {
    const problem p = problem_at(_i);
    gdnn_tensor *x = input_of(&p);
    for (int64_t i = 0; i < gdnn_tensor_count(x); i++)
        floats(x)[i] += 1e5F;
    expect_oracle(p, x);
}

TEST_EACH(unusual_first_values_cost_no_digits, 2) {
    const problem p = {.kind = _i ? LAYER : BATCH, _i ? 1 : 20000, _i ? 20000 : 1, 1};
    gdnn_tensor *x = input_of(&p);
    for (int64_t i = 0; i < 16; i++)
        floats(x)[i] += 1000;
    expect_oracle(p, x);
}

TEST(a_row_has_the_same_bits_in_any_batch) {
    gdnn_layer *layer = KEEP(gdnn_layer_norm(ctx, 100, NULL));
    gdnn_tensor *x = random_tensor(SHAPE(16, 100));
    for (int64_t i = 0; i < 16; i++)
        floats(x)[300 + i] += 50; /* so that one row is measured twice */
    const float *y = floats(run_round_trip(layer, x, 0).y);
    for (int64_t at = 0; at < 1600; at += 100)
        expect_equal(run_round_trip(layer, tensor_of(floats(x) + at, SHAPE(100)), 0).y,
                     tensor_of(y + at, SHAPE(100)));
}

TEST_EACH(nan_and_overflow_show_in_their_own_group_alone, 4) {
    const problem p = {.kind = _i % 2 ? LAYER : BATCH, 20, 20, 1};
    gdnn_tensor *x = input_of(&p);
    floats(x)[399] = _i / 2 ? NAN : 1e30F;
    const float *y = floats(run_round_trip(KEEP(make(ctx, p)), x, 0).y);
    for (int64_t i = 0; i < 400; i++)
        ck_assert(!isfinite(y[i]) == (group_at(&p, i) == 19));
}

static gdnn_layer *twice(gdnn_context *context, int row) {
    const problem p = problem_at(row);
    gdnn_layer *first = make(context, p), *second = make(context, p);
    if (p.kind == BATCH_EVALUATION) OK(gdnn_freeze(second, "running_mean", 1));
    return CHAIN(context, first, gdnn_silu(context), second);
}

TEST_EACH(training_gives_the_same_bits, COUNT(sizes) * KINDS) {
    const problem p = problem_at(_i);
    gdnn_tensor *x = input_of(&p);
    expect_same_bits(twice, _i, 1, &x);
}

TEST_EACH(gradients_match_differences, KINDS) {
    const problem p = {.kind = _i, 4, 5, _i == BATCH_EVALUATION ? 33 : 3};
    gdnn_tensor *x = input_of(&p);
    expect_right_gradients(KEEP(CHAIN(ctx, make(ctx, p), gdnn_silu(ctx), make(ctx, p))), 1, &x);
}

TEST_EACH(a_second_backward_adds_to_the_gradients, KINDS) {
    const problem p = {.kind = _i, 6, 19, 2};
    gdnn_layer *layer = KEEP(make(ctx, p));
    gdnn_net *net = KEEP(gdnn_net_create(ctx, layer));
    gdnn_tensor *dy = input_of(&p);
    OK(gdnn_forward(net, input_of(&p), empty_tensor()) || gdnn_backward(net, dy, NULL));
    gdnn_tensor *expected = flat_gradients(layer);
    for (int64_t i = 0; i < gdnn_tensor_count(expected); i++)
        floats(expected)[i] *= 2;
    OK(gdnn_backward(net, dy, NULL));
    expect_equal(flat_gradients(layer), expected);
}

TEST_EACH(scale_shift_applies_its_buffers_to_each_channel, COUNT(sizes)) {
    const problem p = problem_at(_i * KINDS);
    gdnn_layer *layer = KEEP(gdnn_scale_shift(ctx, p.channels));
    gdnn_tensor *x = input_of(&p);
    expect_equal(run_round_trip(layer, x, 0).y, x);
    const float *scale = randomise(layer, "scale", p.channels, 0),
                *shift = randomise(layer, "shift", p.channels, 0);
    FOR_EACH_ISA(isa) {
        const round_trip trip = run_round_trip(layer, x, 0);
        for (int64_t i = 0; i < gdnn_tensor_count(x); i++) {
            const int64_t c = channel_at(&p, i);
            expect_near(floats(trip.y)[i], (double)floats(x)[i] * scale[c] + shift[c], 1e-7, "y", i);
            expect_near(floats(trip.dx)[i], (double)floats(trip.dy)[i] * scale[c], 1e-7, "dx", i);
        }
    }
}

TEST_EACH(no_smaller_input_allocates, KINDS) {
    problem p = {.kind = _i, 300, 3, 40};
    gdnn_net *net = KEEP(gdnn_net_create(ctx, KEEP(make(ctx, p))));
    gdnn_tensor *y = input_of(&p);
    OK(gdnn_net_reserve(net, 1, (const gdnn_tensor *[]){y}, 0));
    for (; p.inner >= 0; p.inner -= 3, p.outer--) {
        gdnn_tensor *x = input_of(&p);
        const int64_t calls = allocator.calls;
        OK(gdnn_forward(net, x, y) || gdnn_backward(net, x, NULL));
        ck_assert_int_eq(allocator.calls, calls);
    }
}

TEST_EACH(an_empty_input_gives_gradients_of_zero, 2 * KINDS) {
    const problem p = {.kind = _i / 2, _i % 2 ? 0 : 4, 5, _i % 2};
    gdnn_layer *layer = KEEP(make(ctx, p));
    run_round_trip(layer, input_of(&p), GDNN_EVALUATION);
    expect_equal(gradient_of(layer, "weight"), tensor_of((float[5]){0}, SHAPE(5)));
}

TEST(wrong_sizes_and_options_are_refused) {
    REFUSED(gdnn_batch_norm(ctx, 0, NULL), GDNN_INVALID_ARGUMENT, "batch_norm: channels must be from 1");
    REFUSED(gdnn_scale_shift(ctx, INT64_MAX), GDNN_INVALID_ARGUMENT, "channels must be from 1");
    REFUSED(gdnn_rms_norm(ctx, -1, NULL), GDNN_INVALID_ARGUMENT, "rms_norm: features must be from 1");
    REFUSED(make(ctx, (problem){RMS, .channels = 4, .options.no_bias = 2}), GDNN_INVALID_ARGUMENT,
            "no_bias must be 0 or 1");
    gdnn_tensor *x = random_tensor(SHAPE(4, 3, 5));
    FAILS(try_predict(gdnn_batch_norm(ctx, 5, NULL), x), GDNN_SHAPE_MISMATCH,
          "takes (batch, 5, ...), got shape (4, 3, 5)");
    FAILS(try_predict(gdnn_scale_shift(ctx, 3), random_tensor(SHAPE(3))), GDNN_SHAPE_MISMATCH,
          "got shape (3)");
    FAILS(try_predict(gdnn_layer_norm(ctx, 3, NULL), x), GDNN_SHAPE_MISMATCH,
          "takes (..., 3), got shape (4, 3, 5)");
}
