#include "layers/passes.h"

static const double rates[] = {0, 0.001, 0.1, 0.5, 0.9, 1};

TEST_EACH(forward_and_backward_drop_the_same_share_and_scale_the_rest, COUNT(rates)) {
    const int64_t count = 100003;
    const double rate = rates[_i];
    gdnn_tensor *x = random_tensor(SHAPE(count));
    FOR_EACH_ISA(isa) {
        const round_trip trip = run_round_trip(KEEP(gdnn_dropout(ctx, rate)), x, 0);
        int64_t dropped = 0;
        for (int64_t i = 0; i < count; i++) {
            const double factor = floats(trip.y)[i] == 0 ? 0 : 1 / (1 - rate);
            dropped += factor == 0;
            expect_near(floats(trip.y)[i], floats(x)[i] * factor, 2e-7, "y", i);
            expect_near(floats(trip.dx)[i], floats(trip.dy)[i] * factor, 2e-7, "dx", i);
        }
        ck_assert_double_le(fabs(dropped - rate * count), 4.5 * sqrt(count * rate * (1 - rate)));
    }
}

/* Two runs of fair masks agree half of the time, to within 4.5 deviations. */
static void expect_unrelated(const float *a, const float *b, int64_t count) {
    int64_t agreed = 0;
    for (int64_t i = 0; i < count; i++)
        agreed += (a[i] == 0) == (b[i] == 0);
    ck_assert_double_le(fabs(agreed - count / 2.0), 4.5 * sqrt(count / 4.0));
}

TEST(masks_are_unrelated_across_positions_and_passes) {
    const int64_t half = 1 << 20, count = 1 << 18;
    gdnn_tensor *x = random_tensor(SHAPE(2, half)), *y = empty_tensor(), *next = empty_tensor();
    gdnn_net *net = KEEP(gdnn_net_create(ctx, KEEP(gdnn_dropout(ctx, 0.5))));
    OK(gdnn_forward(net, x, y) || gdnn_forward(net, x, next));
    expect_unrelated(floats(y), floats(next), count);
    for (int64_t lag = 1; lag <= half; lag = lag < 40 ? lag + 1 : lag == 40 ? 64 : 2 * lag)
        expect_unrelated(floats(y), floats(y) + lag, count);
}

TEST(a_mask_is_the_same_on_any_threads_and_instruction_set) {
    gdnn_tensor *x = random_tensor(SHAPE((1 << 20) + 70001)), *first = NULL;
    gdnn_layer *layer = KEEP(gdnn_dropout(ctx, 0.3));
    FOR_EACH_ISA(isa) {
        OK(gdnn_context_set(ctx, GDNN_SEED, 7) || gdnn_context_set(ctx, GDNN_THREADS, isa));
        gdnn_tensor *y = empty_tensor();
        OK(gdnn_forward(KEEP(gdnn_net_create(ctx, layer)), x, y));
        if (!first) first = y;
        expect_equal(y, first);
    }
}

TEST(a_layer_used_twice_draws_two_masks) {
    gdnn_layer *layer = gdnn_dropout(ctx, 0.5);
    const round_trip trip =
        run_round_trip(KEEP(CHAIN(ctx, layer, gdnn_layer_retain(layer))), random_tensor(SHAPE(10000)), 0);
    int64_t kept = 0;
    for (int64_t i = 0; i < 10000; i++)
        kept += floats(trip.y)[i] != 0;
    expect_near(kept, 2500, 0.08, "kept", 0);
}

TEST(evaluation_passes_everything) {
    gdnn_layer *layer = KEEP(gdnn_dropout(ctx, 0.5));
    gdnn_tensor *x = random_tensor(SHAPE(5, 7)), *y = empty_tensor();
    const round_trip trip = run_round_trip(layer, x, GDNN_EVALUATION);
    OK(gdnn_predict(KEEP(gdnn_net_create(ctx, layer)), x, y));
    expect_equal(y, x);
    expect_equal(trip.y, x);
    expect_equal(trip.dx, trip.dy);
}

TEST(nan_is_not_dropped) {
    ck_assert(
        isnan(*floats(run_round_trip(KEEP(gdnn_dropout(ctx, 1)), tensor_of((float[]){NAN}, SHAPE(1)), 0).y)));
}

TEST(the_rate_is_a_checked_setting) {
    REFUSED(gdnn_dropout(ctx, 1.5), GDNN_INVALID_ARGUMENT, "rate must be from 0 to 1, got 1.5");
    gdnn_layer *layer = KEEP(gdnn_dropout(ctx, 0.5));
    FAILS(gdnn_layer_set(layer, GDNN_DROPOUT_RATE, -0.1), GDNN_INVALID_ARGUMENT, "from 0 to 1");
    gdnn_net *net = KEEP(gdnn_net_create(ctx, layer));
    gdnn_tensor *x = random_tensor(SHAPE(40)), *y = empty_tensor();
    OK(gdnn_forward(net, x, y) || gdnn_layer_set(layer, GDNN_DROPOUT_RATE, 0));
    ck_assert_int_eq(gdnn_backward(net, x, y), GDNN_INVALID_STATE);
    OK(gdnn_forward(net, x, y));
    expect_equal(y, x);
}
