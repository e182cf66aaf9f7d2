#include "layers/norm_oracle.h"

/* (batch, groups, channels, pixels): small, one pixel, one group, a channel a group, threaded by examples,
 * and cut into uneven slabs. */
static const int64_t sizes[][4] = {{3, 2, 6, 7},    {5, 3, 39, 1},    {2, 1, 21, 50},
                                   {2, 19, 19, 33}, {11, 5, 35, 301}, {1, 7, 133, 1009}};

static norm_problem problem_at(int row) {
    const int64_t *size = sizes[row / 2];
    return (norm_problem){GROUP, size[0], size[2], size[3], .groups = size[1], .channels_last = row % 2};
}

TEST_EACH(every_remainder_matches_float64, 2) {
    FOR_EACH_ISA(isa) {
        for (int64_t size = 1; size <= 35; size++) {
            const int64_t groups = 1 + size % 3;
            const gdnn_norm_options options = {.no_affine = size % 5 == 4, .no_bias = size % 4 == 2};
            const norm_problem p = {GROUP, 2, size * groups, 40 - size, options, groups, .channels_last = _i};
            expect_float64_norm(p, norm_input(&p));
        }
    }
}

TEST_EACH(a_group_matches_float64_whatever_its_mean, 2 * COUNT(sizes)) {
    static const float means[] = {0, 1e5F, 0.9F};
    const norm_problem p = problem_at(_i);
    gdnn_tensor *x = norm_input(&p);
    expect_float64_norm(p, x);
    for (int64_t i = 0; i < gdnn_tensor_count(x); i++)
        floats(x)[i] += means[norm_group_at(&p, i) % COUNT(means)];
    expect_float64_norm(p, x);
}

TEST_EACH(nan_and_overflow_show_in_their_own_group_alone, 4) {
    const norm_problem p = {GROUP, 2, 6, 5, .groups = 3, .channels_last = _i % 2};
    gdnn_tensor *x = norm_input(&p);
    floats(x)[17] = _i / 2 ? NAN : 1e30F;
    const float *y = floats(run_round_trip(KEEP(norm_model(ctx, p)), x, 0).y);
    for (int64_t i = 0; i < 60; i++)
        ck_assert(!isfinite(y[i]) == (i / 10 == 1));
}

static gdnn_layer *twice(gdnn_context *context, int row) {
    gdnn_layer *first = norm_model(context, problem_at(row)), *second = norm_model(context, problem_at(row));
    return CHAIN(context, first, gdnn_silu(context), second);
}

TEST_EACH(training_gives_the_same_bits, 2 * COUNT(sizes)) {
    const norm_problem p = problem_at(_i);
    gdnn_tensor *x = norm_input(&p);
    expect_same_bits(twice, _i, 1, &x);
}

TEST_EACH(gradients_match_differences, 4) {
    const norm_problem p = problem_at(_i);
    gdnn_tensor *x = norm_input(&p);
    expect_right_gradients(KEEP(twice(ctx, _i)), 1, &x);
}

TEST(wrong_sizes_are_refused_with_the_numbers) {
    REFUSED(gdnn_group_norm(ctx, 4, 6, NULL), GDNN_INVALID_ARGUMENT,
            "group_norm: 6 channels do not divide into 4 groups");
    REFUSED(gdnn_group_norm(ctx, 0, 6, NULL), GDNN_INVALID_ARGUMENT, "groups must be from 1");
    REFUSED(gdnn_group_norm(ctx, 2, 0, NULL), GDNN_INVALID_ARGUMENT, "channels must be from 1");
    FAILS(try_predict(gdnn_group_norm(ctx, 2, 6, NULL), random_tensor(SHAPE(2, 4, 6))), GDNN_SHAPE_MISMATCH,
          "takes (batch, 6, ...), got shape (2, 4, 6)");
}
