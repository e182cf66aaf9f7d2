/* The arithmetic of batch norm, layer norm, RMS norm and scale_shift. */
#include "layers/norm_oracle.h"

#define KINDS GROUP /* which has a suite of its own */

TEST_EACH(every_remainder_matches_float64, 2 * KINDS) {
    FOR_EACH_ISA(isa) {
        for (int64_t size = 1; size <= 67; size += size < 35 ? 1 : 16) {
            const norm_problem p = {_i / 2, 11, _i % 2 ? 3 : size, _i % 2 ? size : 1,
                                    .options = {.no_affine = size % 5 == 4, .no_bias = size % 3 == 2}};
            expect_float64_norm(p, norm_input(&p));
        }
    }
}

/* Joined rows with a short last one, chunks, few wide rows, short planes, long planes. */
static const int64_t sizes[][3] = {{20011, 3, 1}, {1001, 32, 1}, {700, 77, 1}, {5, 9001, 1},
                                   {403, 5, 6},   {70, 21, 49},  {2, 3, 9001}};

static norm_problem problem_at(int row) {
    const int64_t *size = sizes[row / KINDS];
    return (norm_problem){.kind = row % KINDS, size[0], size[1], size[2]};
}

TEST_EACH(large_inputs_match_float64, COUNT(sizes) * KINDS) {
    const norm_problem p = problem_at(_i);
    expect_float64_norm(p, norm_input(&p));
}

TEST_EACH(a_large_mean_costs_no_digits, COUNT(sizes) * KINDS) {
    const norm_problem p = problem_at(_i);
    gdnn_tensor *x = norm_input(&p);
    for (int64_t i = 0; i < gdnn_tensor_count(x); i++)
        floats(x)[i] += 1e5F;
    expect_float64_norm(p, x);
}

/* Six squares of these just fit a float, and the square of 1 / deviation is at the edge of underflow. */
TEST_EACH(values_near_1e19_cost_no_digits, 4) {
    const norm_problem p = {(norm_kind[]){BATCH, LAYER, RMS, GROUP}[_i], 2, 6, 3, .groups = 3};
    gdnn_tensor *x = norm_input(&p);
    for (int64_t i = 0; i < gdnn_tensor_count(x); i++)
        floats(x)[i] *= 7e18F;
    FOR_EACH_ISA(isa) {
        expect_float64_norm(p, x);
    }
}

TEST_EACH(unusual_first_values_cost_no_digits, 2) {
    const norm_problem p = {.kind = _i ? LAYER : BATCH, _i ? 1 : 20000, _i ? 20000 : 1, 1};
    gdnn_tensor *x = norm_input(&p);
    for (int64_t i = 0; i < 16; i++)
        floats(x)[i] += 1000;
    expect_float64_norm(p, x);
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
    const norm_problem p = {.kind = _i % 2 ? LAYER : BATCH, 20, 20, 1};
    gdnn_tensor *x = norm_input(&p);
    floats(x)[399] = _i / 2 ? NAN : 1e30F;
    const float *y = floats(run_round_trip(KEEP(norm_model(ctx, p)), x, 0).y);
    for (int64_t i = 0; i < 400; i++)
        ck_assert(!isfinite(y[i]) == (norm_group_at(&p, i) == 19));
}

static gdnn_layer *twice(gdnn_context *context, int row) {
    const norm_problem p = problem_at(row);
    gdnn_layer *first = norm_model(context, p), *second = norm_model(context, p);
    if (p.kind == BATCH_EVALUATION) OK(gdnn_freeze(second, "norm.running_mean", 1));
    return CHAIN(context, first, gdnn_silu(context), second);
}

TEST_EACH(training_gives_the_same_bits, COUNT(sizes) * KINDS) {
    const norm_problem p = problem_at(_i);
    gdnn_tensor *x = norm_input(&p);
    expect_same_bits(twice, _i, 1, &x);
}

TEST_EACH(gradients_match_differences, KINDS) {
    const norm_problem p = {.kind = _i, 4, 5, _i == BATCH_EVALUATION ? 33 : 3};
    gdnn_tensor *x = norm_input(&p);
    expect_right_gradients(KEEP(CHAIN(ctx, norm_model(ctx, p), gdnn_silu(ctx), norm_model(ctx, p))), 1, &x);
}

TEST_EACH(a_second_backward_adds_to_the_gradients, KINDS) {
    const norm_problem p = {.kind = _i, 6, 19, 2};
    gdnn_layer *layer = KEEP(norm_model(ctx, p));
    gdnn_net *net = KEEP(gdnn_net_create(ctx, layer));
    gdnn_tensor *dy = norm_input(&p);
    OK(gdnn_forward(net, norm_input(&p), empty_tensor()) || gdnn_backward(net, dy, NULL));
    gdnn_tensor *expected = flat_gradients(layer);
    for (int64_t i = 0; i < gdnn_tensor_count(expected); i++)
        floats(expected)[i] *= 2;
    OK(gdnn_backward(net, dy, NULL));
    expect_equal(flat_gradients(layer), expected);
}

TEST_EACH(scale_shift_applies_its_buffers_to_each_channel, COUNT(sizes)) {
    const norm_problem p = problem_at(_i * KINDS);
    gdnn_layer *layer = KEEP(gdnn_scale_shift(ctx, p.channels));
    gdnn_tensor *x = norm_input(&p);
    expect_equal(run_round_trip(layer, x, 0).y, x);
    const float *scale = randomise(layer, "scale", p.channels, 0),
                *shift = randomise(layer, "shift", p.channels, 0);
    FOR_EACH_ISA(isa) {
        const round_trip trip = run_round_trip(layer, x, 0);
        for (int64_t i = 0; i < gdnn_tensor_count(x); i++) {
            const int64_t c = norm_channel_at(&p, i);
            expect_near(floats(trip.y)[i], (double)floats(x)[i] * scale[c] + shift[c], 1e-7, "y", i);
            expect_near(floats(trip.dx)[i], (double)floats(trip.dy)[i] * scale[c], 1e-7, "dx", i);
        }
    }
}

TEST_EACH(no_smaller_input_allocates, KINDS) {
    norm_problem p = {.kind = _i, 300, 3, 40};
    gdnn_net *net = KEEP(gdnn_net_create(ctx, KEEP(norm_model(ctx, p))));
    gdnn_tensor *y = norm_input(&p);
    OK(gdnn_net_reserve(net, 1, (const gdnn_tensor *[]){y}, 0));
    for (; p.inner >= 0; p.inner -= 3, p.outer--) {
        gdnn_tensor *x = norm_input(&p);
        const int64_t calls = allocator.calls;
        OK(gdnn_forward(net, x, y) || gdnn_backward(net, x, NULL));
        ck_assert_int_eq(allocator.calls, calls);
    }
}

TEST_EACH(sequences_of_no_steps_give_gradients_of_zero, KINDS + 1) {
    const norm_problem p = {.kind = _i, 4, 5, 0, .groups = 1};
    gdnn_layer *model = KEEP(norm_model(ctx, p));
    run_round_trip(model, norm_input(&p), GDNN_EVALUATION);
    ck_assert(all_equal_to(flat_gradients(model), 0));
}

TEST(wrong_sizes_and_options_are_refused) {
    REFUSED(gdnn_batch_norm(ctx, 0, NULL), GDNN_INVALID_ARGUMENT, "batch_norm: channels must be from 1");
    REFUSED(gdnn_scale_shift(ctx, INT64_MAX), GDNN_INVALID_ARGUMENT, "channels must be from 1");
    REFUSED(gdnn_rms_norm(ctx, -1, NULL), GDNN_INVALID_ARGUMENT, "rms_norm: features must be from 1");
    REFUSED(gdnn_rms_norm(ctx, 4, &(gdnn_norm_options){sizeof(gdnn_norm_options), .no_bias = 2}),
            GDNN_INVALID_ARGUMENT, "no_bias must be 0 or 1");
    gdnn_tensor *x = random_tensor(SHAPE(4, 3, 5));
    FAILS(try_predict(gdnn_batch_norm(ctx, 5, NULL), x), GDNN_SHAPE_MISMATCH,
          "takes (batch, 5, ...), got shape (4, 3, 5)");
    FAILS(try_predict(gdnn_scale_shift(ctx, 3), random_tensor(SHAPE(3))), GDNN_SHAPE_MISMATCH,
          "got shape (3)");
    FAILS(try_predict(gdnn_layer_norm(ctx, 3, NULL), x), GDNN_SHAPE_MISMATCH,
          "takes (..., 3), got shape (4, 3, 5)");
    FAILS(try_predict(gdnn_layer_norm(ctx, 1, NULL), random_tensor(0, NULL)), GDNN_SHAPE_MISMATCH,
          "got shape ()");
}
