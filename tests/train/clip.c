/* Clipping, by calls and by an optimizer's keys. */
#include "support/machine.h"
#include "support/training.h"

#include <math.h>

/* A weight in padded panels that threads share, a narrow one, and biases. */
static gdnn_layer *make_model(void) {
    return KEEP(CHAIN(ctx, gdnn_dense(ctx, 301, 210, NULL), gdnn_dense(ctx, 210, 3, NULL)));
}

static gdnn_tensor *give_gradients(gdnn_layer *model, float size) {
    gdnn_tensor *gradients = flat_parameters(model);
    for (int64_t i = 0; i < gdnn_tensor_count(gradients); i++)
        floats(gradients)[i] = size * random_float();
    OK(gdnn_write_flat_gradients(model, gradients));
    return gradients;
}

static double norm_of(const gdnn_tensor *tensor) {
    double squares = 0;
    for (int64_t i = 0; i < gdnn_tensor_count(tensor); i++)
        squares += (double)floats(tensor)[i] * floats(tensor)[i];
    return sqrt(squares);
}

/* The size of the gradients, and the limit. The squares of the last three are past float32, and so is the
 * factor of the last two. */
static const float cases[][2] = {
    {1, 0.5F}, {1, 1000}, {1, 0}, {0, 1}, {1e-7F, 1e-6F}, {1e20F, 2}, {1e34F, 1e-4F}, {3e38F, 1},
};

TEST_EACH(clipping_by_norm_scales_all_gradients_alike, COUNT(cases)) {
    const double limit = cases[_i][1];
    gdnn_layer *model = make_model();
    FOR_EACH_ISA(isa) {
        const gdnn_tensor *before = give_gradients(model, cases[_i][0]);
        const double exact = norm_of(before), factor = fmin(1, limit / (exact + 1e-6));
        double norm;
        OK(gdnn_clip_gradient_norm(model, limit, &norm));
        ck_assert_msg(fabs(norm - exact) <= 1e-6 * exact, "the norm is %g, expected %g", norm, exact);
        const gdnn_tensor *after = flat_gradients(model);
        for (int64_t i = 0; i < gdnn_tensor_count(after); i++) {
            const double expected = factor * floats(before)[i], unit = expected ? expected : 1;
            expect_near(floats(after)[i] / unit, expected / unit, factor < 1 ? 1e-6 : 0, "the ratio", i);
        }
    }
}

TEST_EACH(clipping_by_value_clamps_each_element, COUNT(cases)) {
    const float limit = cases[_i][1];
    gdnn_layer *model = make_model();
    FOR_EACH_ISA(isa) {
        gdnn_tensor *expected = give_gradients(model, cases[_i][0]);
        for (int64_t i = 0; i < gdnn_tensor_count(expected); i++)
            floats(expected)[i] = fmaxf(-limit, fminf(limit, floats(expected)[i]));
        OK(gdnn_clip_gradient_value(model, limit));
        expect_equal(flat_gradients(model), expected);
    }
}

TEST(the_norm_has_the_same_bits_everywhere) {
    gdnn_layer *model = make_model();
    give_gradients(model, 1);
    double first = 0, norm;
    for (int threads = 1; threads <= 3; threads++) {
        OK(gdnn_context_set(ctx, GDNN_THREADS, threads));
        FOR_EACH_ISA(isa) {
            OK(gdnn_clip_gradient_norm(model, 1e9, &norm));
            if (!first) first = norm;
            ck_assert(norm == first);
        }
    }
}

TEST(gradients_that_a_step_has_consumed_do_not_count) {
    gdnn_layer *model = make_model();
    give_gradients(model, 1);
    OK(gdnn_optimizer_step(KEEP(gdnn_sgd(ctx, model, 0.1))));
    double norm;
    OK(gdnn_clip_gradient_norm(model, 1, &norm));
    ck_assert(norm == 0);
    OK(gdnn_write_gradient(model, "1.bias", tensor_of((float[]){2, -3, 6}, SHAPE(3))));
    OK(gdnn_clip_gradient_norm(model, 1, &norm));
    ck_assert(norm == 7);
}

TEST_EACH(clipping_does_not_hide_what_is_not_finite, 6) {
    gdnn_layer *model = make_model();
    gdnn_optimizer *sgd = KEEP(gdnn_sgd(ctx, model, 0.1));
    const gdnn_tensor *before = flat_parameters(model);
    FOR_EACH_ISA(isa) {
        gdnn_tensor *gradients = give_gradients(model, 1);
        floats(gradients)[777] = (float[]){NAN, INFINITY, -INFINITY}[_i / 2];
        OK(gdnn_write_flat_gradients(model, gradients));
        double norm = NAN;
        OK(_i % 2
               ? gdnn_optimizer_set(sgd, GDNN_CLIP_VALUE, 0.5) || gdnn_optimizer_set(sgd, GDNN_CLIP_NORM, 1)
               : gdnn_clip_gradient_value(model, 0.5) || gdnn_clip_gradient_norm(model, 1, &norm));
        ck_assert(!isfinite(norm));
        FAILS(gdnn_optimizer_step(sgd), GDNN_NOT_FINITE, "0.weight");
        expect_equal(flat_parameters(model), before);
    }
}

/* By value and by norm, where 0 is off. Each limit bites. */
static const double limits[][2] = {{1e-3, 0}, {0, 0.01}, {1e-3, 0.01}};
enum { UNCLIPPED, BY_CALLS, BY_KEYS, FUSED, WAYS };

static gdnn_tensor *train(double value, double norm, int way) {
    OK(gdnn_context_set(ctx, GDNN_SEED, 1));
    trainer t = make_trainer(ctx, 4, 150); /* unclipped, its first weight is updated from tiles */
    t.adam = KEEP(gdnn_sgd(ctx, t.model, 0.1));
    if (way >= BY_KEYS && value) OK(gdnn_optimizer_set(t.adam, GDNN_CLIP_VALUE, value));
    if (way >= BY_KEYS && norm) OK(gdnn_optimizer_set(t.adam, GDNN_CLIP_NORM, norm));
    for (int step = 0; step < 3; step++) {
        if (way == BY_CALLS)
            OK(trainer_backward(&t) || (value && gdnn_clip_gradient_value(t.model, value)) ||
               (norm && gdnn_clip_gradient_norm(t.model, norm, NULL)) || gdnn_optimizer_step(t.adam));
        else
            OK(trainer_step(&t, way == FUSED));
    }
    return flat_parameters(t.model);
}

TEST_EACH(the_keys_give_the_bits_of_the_calls_fused_or_not, COUNT(limits)) {
    gdnn_tensor *weights[WAYS];
    for (int way = 0; way < WAYS; way++)
        weights[way] = train(limits[_i][0], limits[_i][1], way);
    ck_assert(norm_of(weights[BY_CALLS]) != norm_of(weights[UNCLIPPED]));
    expect_equal(weights[BY_KEYS], weights[BY_CALLS]);
    expect_equal(weights[FUSED], weights[BY_CALLS]);
}

TEST(bad_limits_are_refused) {
    gdnn_layer *model = make_model();
    gdnn_optimizer *sgd = KEEP(gdnn_sgd(ctx, model, 0.1));
    const gdnn_tensor *before = give_gradients(model, 1);
    static const double bad[] = {-1, NAN, INFINITY};
    for (int i = 0; i < COUNT(bad); i++) {
        FAILS(gdnn_clip_gradient_norm(model, bad[i], NULL), GDNN_INVALID_ARGUMENT, "limit");
        FAILS(gdnn_clip_gradient_value(model, bad[i]), GDNN_INVALID_ARGUMENT, "limit");
        FAILS(gdnn_optimizer_set(sgd, GDNN_CLIP_NORM, bad[i]), GDNN_INVALID_ARGUMENT, "GDNN_CLIP_NORM");
        FAILS(gdnn_optimizer_set(sgd, GDNN_CLIP_VALUE, bad[i]), GDNN_INVALID_ARGUMENT, "GDNN_CLIP_VALUE");
    }
    ck_assert_int_eq(gdnn_clip_gradient_norm(NULL, 1, NULL), GDNN_INVALID_ARGUMENT);
    ck_assert_int_eq(gdnn_clip_gradient_value(NULL, 1), GDNN_INVALID_ARGUMENT);
    expect_equal(flat_gradients(model), before);
}
