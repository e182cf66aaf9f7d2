#include "layers/passes.h"

#include <stdlib.h>

typedef struct problem {
    int64_t batch, groups, channels, pixels;
    bool channels_last;
    gdnn_norm_options options;
} problem;

/* Small, one pixel, one group, a channel a group, threaded by examples, and cut into uneven slabs. */
static const int64_t sizes[][4] = {{3, 2, 6, 7},    {5, 3, 39, 1},    {2, 1, 21, 50},
                                   {2, 19, 19, 33}, {11, 5, 35, 301}, {1, 7, 133, 1009}};

static problem problem_at(int row) {
    const int64_t *size = sizes[row / 2];
    return (problem){size[0], size[1], size[2], size[3], .channels_last = row % 2};
}

/* An upsampling by 1 changes nothing but where the channels lie. */
static gdnn_layer *make(gdnn_context *context, problem p) {
    p.options.struct_size = sizeof p.options;
    gdnn_layer *first = p.channels_last ? gdnn_upsample(context, 1) : gdnn_flatten(context, 2, 2);
    return CHAIN(context, first, gdnn_group_norm(context, p.groups, p.channels, &p.options));
}

static gdnn_tensor *input_of(const problem *p) {
    return random_tensor(SHAPE(p->batch, p->channels, p->pixels));
}

typedef struct oracle {
    const problem *problem;
    const float *x, *weight, *bias;
    round_trip trip;
    double *of_weight, *of_bias;
} oracle;

/* Checks the group whose elements run from `first` up to `end`, and adds up its parameters' gradients. */
static void expect_group(const oracle *o, int64_t first, int64_t end) {
    const problem *p = o->problem;
    const float *dy = floats(o->trip.dy);
    double mean = 0, variance = 0, mean_g = 0, projection = 0;
    for (int64_t i = first; i < end; i++)
        mean += (double)o->x[i] / (end - first);
    for (int64_t i = first; i < end; i++) {
        const double g = dy[i] * (o->weight ? o->weight[i / p->pixels % p->channels] : 1.0);
        variance += (o->x[i] - mean) * (o->x[i] - mean) / (end - first);
        mean_g += g / (end - first);
        projection += g * (o->x[i] - mean) / (end - first);
    }
    const double inverse = 1 / sqrt(variance + 1e-5);
    for (int64_t i = first; i < end; i++) {
        const int64_t c = i / p->pixels % p->channels;
        const double unit = (o->x[i] - mean) * inverse, w = o->weight ? o->weight[c] : 1;
        expect_near(floats(o->trip.y)[i], unit * w + (o->bias ? o->bias[c] : 0), 3e-6, "y", i);
        expect_near(floats(o->trip.dx)[i] / inverse, dy[i] * w - mean_g - unit * projection * inverse, 5e-6,
                    "dx", i);
        o->of_weight[c] += dy[i] * unit;
        o->of_bias[c] += dy[i];
    }
}

static void expect_oracle(const problem *p, const gdnn_tensor *x) {
    gdnn_layer *model = KEEP(make(ctx, *p));
    double *sums = calloc(2 * p->channels, sizeof *sums);
    oracle o = {p, floats(x), .of_weight = sums, .of_bias = sums + p->channels};
    if (!p->options.no_affine) o.weight = randomise(model, "1.weight", p->channels, 0.5F);
    if (o.weight && !p->options.no_bias) o.bias = randomise(model, "1.bias", p->channels, 0);
    o.trip = run_round_trip(model, x, 0);
    const int64_t size = p->channels / p->groups * p->pixels;
    for (int64_t first = 0; first < gdnn_tensor_count(x); first += size)
        expect_group(&o, first, first + size);
    const gdnn_tensor *gradients = flat_gradients(model);
    ck_assert_int_eq(gdnn_tensor_count(gradients), (!!o.weight + !!o.bias) * p->channels);
    for (int64_t i = 0; i < gdnn_tensor_count(gradients); i++)
        expect_near(floats(gradients)[i], sums[i], 2e-6 * sqrt(p->batch * p->pixels), "gradient", i);
    free(sums);
}

TEST_EACH(every_remainder_matches_float64, 2) {
    FOR_EACH_ISA(isa) {
        for (int64_t size = 1; size <= 35; size++) {
            const problem p = {
                2,         1 + size % 3, size * (1 + size % 3),
                40 - size, _i,           {.no_affine = size % 5 == 4, .no_bias = size % 4 == 2}};
            expect_oracle(&p, input_of(&p));
        }
    }
}

TEST_EACH(a_group_matches_float64_whatever_its_mean, 2 * COUNT(sizes)) {
    static const float means[] = {0, 1e5F, 0.9F};
    const problem p = problem_at(_i);
    gdnn_tensor *x = input_of(&p);
    expect_oracle(&p, x);
    for (int64_t i = 0; i < gdnn_tensor_count(x); i++)
        floats(x)[i] += means[i / (p.channels / p.groups * p.pixels) % COUNT(means)];
    expect_oracle(&p, x);
}

TEST_EACH(nan_and_overflow_show_in_their_own_group_alone, 4) {
    const problem p = {2, 3, 6, 5, .channels_last = _i % 2};
    gdnn_tensor *x = input_of(&p);
    floats(x)[17] = _i / 2 ? NAN : 1e30F;
    const float *y = floats(run_round_trip(KEEP(make(ctx, p)), x, 0).y);
    for (int64_t i = 0; i < 60; i++)
        ck_assert(!isfinite(y[i]) == (i / 10 == 1));
}

static gdnn_layer *twice(gdnn_context *context, int row) {
    gdnn_layer *first = make(context, problem_at(row)), *second = make(context, problem_at(row));
    return CHAIN(context, first, gdnn_silu(context), second);
}

TEST_EACH(training_gives_the_same_bits, 2 * COUNT(sizes)) {
    const problem p = problem_at(_i);
    gdnn_tensor *x = input_of(&p);
    expect_same_bits(twice, _i, 1, &x);
}

TEST_EACH(gradients_match_differences, 4) {
    const problem p = problem_at(_i);
    gdnn_tensor *x = input_of(&p);
    expect_right_gradients(KEEP(twice(ctx, _i)), 1, &x);
}

TEST_EACH(an_empty_input_gives_gradients_of_zero, 2) {
    const problem p = {4 * _i, 2, 6, .pixels = 1 - _i};
    gdnn_layer *model = KEEP(make(ctx, p));
    run_round_trip(model, input_of(&p), 0);
    expect_equal(flat_gradients(model), tensor_of((float[12]){0}, SHAPE(12)));
}

TEST(wrong_sizes_are_refused_with_the_numbers) {
    REFUSED(gdnn_group_norm(ctx, 4, 6, NULL), GDNN_INVALID_ARGUMENT,
            "group_norm: 6 channels do not divide into 4 groups");
    REFUSED(gdnn_group_norm(ctx, 0, 6, NULL), GDNN_INVALID_ARGUMENT, "groups must be from 1");
    FAILS(try_predict(gdnn_group_norm(ctx, 2, 6, NULL), random_tensor(SHAPE(2, 4, 6))), GDNN_SHAPE_MISMATCH,
          "takes (batch, 6, ...), got shape (2, 4, 6)");
}
