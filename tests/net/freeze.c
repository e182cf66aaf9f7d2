/* What is frozen gets no gradient, costs no backward work and does not change. */
#include "support/gain.h"
#include "support/models.h"

static gain_probe probes[3];

static gdnn_layer *three_gains(void) {
    gdnn_layer *model = KEEP(gdnn_sequential(ctx));
    for (int i = 0; i < COUNT(probes); i++)
        OK(gdnn_append(model, gain_layer(ctx, &probes[i])));
    return model;
}

static void train(gdnn_layer *model, const gdnn_tensor *x) {
    gdnn_net *net = KEEP(gdnn_net_create(ctx, model));
    gdnn_loss *loss = KEEP(gdnn_mse(ctx));
    gdnn_optimizer *adamw = KEEP(gdnn_adamw(ctx, model, 0.1)); /* its decay would move any weight */
    const gdnn_tensor *target = random_tensor(gdnn_tensor_rank(x), gdnn_tensor_shape(x));
    for (int step = 0; step < 3; step++)
        OK(gdnn_train_step(net, loss, adamw, x, target, NULL));
}

/* For each layer: whether its backward gives its input's gradient, and its gain's. */
static const struct {
    const char *frozen;
    bool wants_dx;
    int input_gradients[3], gain_gradients[3];
} work[] = {
    {"0", false, {0, 0, 1}, {0, 1, 1}}, {"0, 1", false, {0, 0, 0}, {0, 0, 1}},
    {"1", false, {0, 1, 1}, {1, 0, 1}}, {"2.gain", false, {0, 1, 1}, {1, 1, 0}},
    {"*", false, {0, 0, 0}, {0, 0, 0}}, {"*", true, {1, 1, 1}, {0, 0, 0}},
};

TEST_EACH(backward_does_only_the_work_that_is_wanted, COUNT(work)) {
    gdnn_layer *model = three_gains();
    gdnn_net *net = KEEP(gdnn_net_create(ctx, model));
    OK(gdnn_freeze(model, work[_i].frozen, 1));
    OK(gdnn_forward(net, random_tensor(SHAPE(2, 3)), empty_tensor()));
    OK(gdnn_backward(net, random_tensor(SHAPE(2, 3)), work[_i].wants_dx ? empty_tensor() : NULL));
    const float *gradients = floats(flat_gradients(model));
    for (int i = 0; i < COUNT(probes); i++) {
        ck_assert_int_eq(probes[i].input_gradients, work[_i].input_gradients[i]);
        ck_assert_int_eq(probes[i].gain_gradients, work[_i].gain_gradients[i]);
        ck_assert_int_eq(probes[i].backwards, work[_i].input_gradients[i] || work[_i].gain_gradients[i]);
        ck_assert_int_eq(gradients[i] != 0, work[_i].gain_gradients[i]);
    }
}

static const char *const names[] = {"0.weight", "0.bias", "2.weight", "2.bias"};

static gdnn_layer *perceptron(int64_t width) {
    return KEEP(
        CHAIN(ctx, gdnn_dense(ctx, width, width, NULL), gdnn_tanh(ctx), gdnn_dense(ctx, width, width, NULL)));
}

/* The wide weights are those that a fused step updates straight from their tiles. */
TEST_EACH(only_the_frozen_parameter_stays_and_it_moves_once_thawed, 2 * COUNT(names)) {
    const int64_t width = _i % 2 ? 130 : 5;
    const int frozen = _i / 2;
    gdnn_layer *model = perceptron(width), *before = KEEP(gdnn_clone(ctx, model));
    OK(gdnn_freeze(model, names[frozen], 1));
    train(model, random_tensor(SHAPE(4, width)));
    for (int i = 0; i < COUNT(names); i++)
        ck_assert_int_eq(same_floats(parameter_of(model, names[i]), parameter_of(before, names[i])),
                         i == frozen);
    OK(gdnn_freeze(model, "*", 0));
    train(model, random_tensor(SHAPE(4, width)));
    ck_assert(!same_floats(parameter_of(model, names[frozen]), parameter_of(before, names[frozen])));
}

TEST(a_gradient_from_before_freezing_is_not_applied) {
    gdnn_layer *model = three_gains();
    OK(gdnn_write_flat_gradients(model, tensor_of((float[]){1, 1, 1}, SHAPE(3))));
    OK(gdnn_freeze(model, "1", 1));
    OK(gdnn_optimizer_step(KEEP(gdnn_sgd(ctx, model, 1))));
    expect_equal(flat_parameters(model),
                 tensor_of((float[]){FIRST_GAIN - 1, FIRST_GAIN, FIRST_GAIN - 1}, SHAPE(3)));
    ck_assert(all_equal_to(flat_gradients(model), 0));
}

TEST(a_shared_layer_is_frozen_under_any_of_its_names) {
    gdnn_layer *shared = gain_layer(ctx, probes);
    gdnn_layer *model = KEEP(CHAIN(ctx, gdnn_dense(ctx, 3, 3, NULL), shared, gdnn_layer_retain(shared)));
    OK(gdnn_freeze(model, "2", 1));
    train(model, random_tensor(SHAPE(4, 3)));
    ck_assert(all_equal_to(parameter_of(model, "1.gain"), FIRST_GAIN));
}

TEST(a_frozen_batch_norm_uses_its_statistics_and_holds_them) {
    gdnn_layer *model = KEEP(CHAIN(ctx, gdnn_dense(ctx, 3, 3, NULL), gdnn_batch_norm(ctx, 3, NULL)));
    const gdnn_tensor *x = random_tensor(SHAPE(8, 3));
    train(model, x);
    gdnn_layer *before = KEEP(gdnn_clone(ctx, model));
    OK(gdnn_freeze(model, "1", 1));
    train(model, x);
    const char *held[] = {"1.weight", "1.bias", "1.running_mean", "1.running_var", "1.num_batches_tracked"};
    for (int i = 0; i < COUNT(held); i++)
        expect_equal(parameter_of(model, held[i]), parameter_of(before, held[i]));

    gdnn_tensor *y = empty_tensor(), *row = random_tensor(SHAPE(1, 3));
    OK(gdnn_forward(KEEP(gdnn_net_create(ctx, model)), row, y));
    expect_close(y, prediction_of(model, row), 1e-6);
}

TEST(freezing_only_its_weights_lets_a_batch_norm_follow_the_data) {
    gdnn_layer *model = KEEP(CHAIN(ctx, gdnn_dense(ctx, 3, 3, NULL), gdnn_batch_norm(ctx, 3, NULL)));
    OK(gdnn_freeze(model, "1.weight, 1.bias", 1));
    train(model, random_tensor(SHAPE(8, 3)));
    ck_assert(all_equal_to(parameter_of(model, "1.weight"), 1));
    ck_assert(!all_equal_to(parameter_of(model, "1.running_mean"), 0));
}

TEST(freezing_statistics_outdates_a_forward) {
    gdnn_layer *norm = KEEP(gdnn_batch_norm(ctx, 3, NULL));
    gdnn_net *net = KEEP(gdnn_net_create(ctx, norm));
    const gdnn_tensor *x = random_tensor(SHAPE(4, 3));
    OK(gdnn_forward(net, x, empty_tensor()));
    OK(gdnn_freeze(norm, "*", 1));
    FAILS(gdnn_backward(net, x, empty_tensor()), GDNN_INVALID_STATE, "changed");
}

TEST(bad_arguments_are_refused) {
    gdnn_layer *model = perceptron(2);
    FAILS(gdnn_freeze(model, "encoder", 1), GDNN_INVALID_ARGUMENT, "\"encoder\" selects no parameter");
    FAILS(gdnn_freeze(model, NULL, 1), GDNN_INVALID_ARGUMENT, "pattern is NULL");
    FAILS(gdnn_freeze(model, "*", 2), GDNN_INVALID_ARGUMENT, "0 or 1, got 2");
    ck_assert_int_eq(gdnn_freeze(NULL, "*", 1), GDNN_INVALID_ARGUMENT);
}
