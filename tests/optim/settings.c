/* Rate and decay by pattern, and the count of steps. */
#include "support/training.h"

#include <math.h>

/* Its four weights are body.0.weight, body.0.bias, head.weight and head.bias, and each is 1. */
static gdnn_layer *four_ones(void) {
    gdnn_layer *model = KEEP(gdnn_sequential(ctx));
    gdnn_append_named(model, "body", CHAIN(ctx, gdnn_dense(ctx, 1, 1, NULL)));
    gdnn_append_named(model, "head", gdnn_dense(ctx, 1, 1, NULL));
    OK(gdnn_write_flat_parameters(model, tensor_of((float[]){1, 1, 1, 1}, SHAPE(4))));
    return model;
}

static void expect_step(gdnn_optimizer *optimizer, gdnn_layer *model, const float *expected) {
    OK(gdnn_write_flat_gradients(model, tensor_of((float[]){2, 2, 2, 2}, SHAPE(4))));
    OK(gdnn_optimizer_step(optimizer));
    expect_close(flat_parameters(model), tensor_of(expected, SHAPE(4)), 2e-7);
}

/* The rate is 0.1 and the decay 0.5, both set after the pattern's own. */
static const struct selection {
    gdnn_optimizer *(*make)(gdnn_context *, gdnn_layer *, double);
    const char *pattern;
    int32_t key;
    double value;
    float weights[4];
} selections[] = {
    {gdnn_sgd, "body", GDNN_RATE_SCALE, 2, {0.5F, 0.5F, 0.75F, 0.75F}},
    {gdnn_sgd, "*.bias", GDNN_WEIGHT_DECAY, 0, {0.75F, 0.8F, 0.75F, 0.8F}},
    {gdnn_sgd, "body.?.weight, head.bias", GDNN_RATE_SCALE, 0, {1, 0.75F, 0.75F, 1}},
    {gdnn_adamw, "head", GDNN_RATE_SCALE, 2, {0.85F, 0.85F, 0.7F, 0.7F}},
    {gdnn_adamw, "head.weight", GDNN_WEIGHT_DECAY, 3, {0.85F, 0.85F, 0.6F, 0.85F}},
    {gdnn_lion, "*", GDNN_WEIGHT_DECAY, 0, {0.9F, 0.9F, 0.9F, 0.9F}},
    {gdnn_muon, "*weight", GDNN_RATE_SCALE, 0, {1, 0.85F, 1, 0.85F}},
};

TEST_EACH(a_pattern_sets_only_what_it_selects, COUNT(selections)) {
    const struct selection *s = &selections[_i];
    gdnn_layer *model = four_ones();
    gdnn_optimizer *optimizer = KEEP(s->make(ctx, model, 7));
    OK(gdnn_optimizer_set_for(optimizer, s->pattern, s->key, s->value));
    OK(gdnn_optimizer_set(optimizer, GDNN_LEARNING_RATE, 0.1));
    OK(gdnn_optimizer_set(optimizer, GDNN_WEIGHT_DECAY, 0.5));
    expect_step(optimizer, model, s->weights);
}

TEST(a_later_pattern_replaces_an_earlier_one) {
    gdnn_layer *model = four_ones();
    gdnn_optimizer *sgd = KEEP(gdnn_sgd(ctx, model, 0.1));
    OK(gdnn_optimizer_set_for(sgd, "*", GDNN_RATE_SCALE, 2));
    OK(gdnn_optimizer_set_for(sgd, "head", GDNN_RATE_SCALE, 3));
    expect_step(sgd, model, (float[]){0.6F, 0.6F, 0.4F, 0.4F});
}

TEST(a_shared_parameter_answers_to_each_of_its_names) {
    gdnn_layer *shared = four_ones(),
               *model = KEEP(CHAIN(ctx, gdnn_layer_retain(shared), gdnn_layer_retain(shared)));
    gdnn_optimizer *sgd = KEEP(gdnn_sgd(ctx, model, 0.1));
    OK(gdnn_optimizer_set_for(sgd, "1.head", GDNN_RATE_SCALE, 2));
    expect_step(sgd, model, (float[]){0.8F, 0.8F, 0.6F, 0.6F});
}

TEST(bad_patterns_keys_and_values_are_refused_and_change_nothing) {
    gdnn_layer *model = four_ones();
    gdnn_optimizer *sgd = KEEP(gdnn_sgd(ctx, model, 0.1));
    FAILS(gdnn_optimizer_set_for(sgd, "hea", GDNN_RATE_SCALE, 2), GDNN_INVALID_ARGUMENT, "hea");
    FAILS(gdnn_optimizer_set_for(sgd, NULL, GDNN_RATE_SCALE, 2), GDNN_INVALID_ARGUMENT, "NULL");
    FAILS(gdnn_optimizer_set_for(sgd, "*", GDNN_LEARNING_RATE, 2), GDNN_INVALID_ARGUMENT, "does not apply");
    FAILS(gdnn_optimizer_set_for(sgd, "*", GDNN_RATE_SCALE, NAN), GDNN_INVALID_ARGUMENT, "GDNN_RATE_SCALE");
    FAILS(gdnn_optimizer_set_for(sgd, "*", GDNN_WEIGHT_DECAY, -1), GDNN_INVALID_ARGUMENT,
          "GDNN_WEIGHT_DECAY");
    FAILS(gdnn_optimizer_set(sgd, GDNN_RATE_SCALE, 2), GDNN_INVALID_ARGUMENT, "does not apply");
    ck_assert_int_eq(gdnn_optimizer_set_for(NULL, "*", GDNN_RATE_SCALE, 2), GDNN_INVALID_ARGUMENT);
    expect_step(sgd, model, (float[]){0.8F, 0.8F, 0.8F, 0.8F});
}

/* The first weight is large enough to be updated from its tiles. */
TEST(the_fused_step_honours_patterns) {
    gdnn_tensor *weights[2];
    for (int fused = 0; fused < 2; fused++) {
        OK(gdnn_context_set(ctx, GDNN_SEED, 1));
        const trainer t = make_trainer(ctx, 4, 150);
        OK(gdnn_optimizer_set_for(t.adam, "0", GDNN_RATE_SCALE, 0.3));
        OK(gdnn_optimizer_set_for(t.adam, "*.weight", GDNN_WEIGHT_DECAY, 0.1));
        for (int step = 0; step < 3; step++)
            OK(trainer_step(&t, fused));
        weights[fused] = flat_parameters(t.model);
    }
    expect_equal(weights[1], weights[0]);
}

static double steps_of(const gdnn_optimizer *optimizer) {
    double count;
    OK(gdnn_optimizer_get(optimizer, GDNN_STEP_COUNT, &count));
    return count;
}

TEST_EACH(only_steps_that_are_taken_count, 2) {
    const trainer t = make_trainer(ctx, 4, 150);
    ck_assert(steps_of(t.adam) == 0);
    OK(trainer_step(&t, _i) || trainer_step(&t, _i));
    FAILS(gdnn_optimizer_step(t.adam), GDNN_INVALID_STATE, "no parameter has a gradient");
    floats(t.x)[0] = NAN;
    FAILS(trainer_step(&t, _i), GDNN_NOT_FINITE, "not finite");
    ck_assert(steps_of(t.adam) == 2);
}

TEST(the_count_may_be_set_and_does_not_touch_the_bias_correction) {
    gdnn_layer *model = four_ones();
    gdnn_optimizer *adam = KEEP(gdnn_adam(ctx, model, 0.1));
    OK(gdnn_optimizer_set(adam, GDNN_STEP_COUNT, 5e9));
    FAILS(gdnn_optimizer_set(adam, GDNN_STEP_COUNT, 1.5), GDNN_INVALID_ARGUMENT, "whole number");
    FAILS(gdnn_optimizer_set(adam, GDNN_STEP_COUNT, -1), GDNN_INVALID_ARGUMENT, "whole number");
    expect_step(adam, model, (float[]){0.9F, 0.9F, 0.9F, 0.9F});
    ck_assert(steps_of(adam) == 5e9 + 1);
}
