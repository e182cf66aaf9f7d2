/* The fused step. */
#include "layers/passes.h"
#include "support/models.h"
#include "support/training.h"

#include <math.h>

enum { LARGE = 130 }; /* enough for the fused step to update a weight from its tiles */

TEST_EACH(steps_lower_the_loss, 2) {
    const trainer t = make_trainer(ctx, 12, 40);
    double first, last;
    OK(gdnn_train_step(t.net, t.loss, t.adam, t.x, t.labels, &first));
    for (int step = 0; step < 40; step++)
        OK(trainer_step(&t, _i));
    OK(gdnn_train_step(t.net, t.loss, t.adam, t.x, t.labels, &last));
    ck_assert_msg(first > 0.9 && last < 0.05, "from %g to %g", first, last);
}

/* Infinity in x saturates the tanh, so the loss stays finite, unlike the first weight's gradient. */
TEST_EACH(a_step_that_is_not_finite_leaves_no_trace, 4) {
    const bool fused = _i % 2;
    const trainer t = make_trainer(ctx, 4, LARGE), twin = make_trainer(KEEP(counted_context()), 4, LARGE);
    OK(trainer_step(&t, fused) || trainer_step(&twin, fused));
    floats(t.x)[LARGE] = _i < 2 ? NAN : INFINITY;
    FAILS(trainer_step(&t, fused), GDNN_NOT_FINITE, "not finite");
    expect_equal(flat_parameters(t.model), flat_parameters(twin.model));
    expect_equal(flat_gradients(t.model), flat_gradients(twin.model));
    floats(t.x)[LARGE] = floats(twin.x)[LARGE];
    OK(trainer_step(&t, fused) || trainer_step(&twin, fused));
    expect_equal(flat_parameters(t.model), flat_parameters(twin.model));
}

TEST_EACH(a_loss_that_is_not_finite_is_refused_though_dead_relus_swallow_its_gradient, 2) {
    trainer t = make_trainer(ctx, 1, 1);
    gdnn_layer *dense =
        gdnn_dense(ctx, LARGE, LARGE, &(gdnn_dense_options){sizeof(gdnn_dense_options), .no_bias = 1});
    t.model = KEEP(CHAIN(ctx, dense, gdnn_relu(ctx)));
    t.net = KEEP(gdnn_net_create(ctx, t.model));
    t.adam = KEEP(gdnn_adamw(ctx, t.model, 0.1));
    t.loss = KEEP(gdnn_mse(ctx));
    t.x = tensor_of((float[LARGE]){0}, SHAPE(1, LARGE));
    t.labels = tensor_of((float[LARGE]){0, NAN}, SHAPE(1, LARGE));
    gdnn_tensor *before = flat_parameters(t.model);
    FAILS(trainer_step(&t, _i), GDNN_NOT_FINITE, "not finite");
    expect_equal(flat_parameters(t.model), before);
}

TEST(a_gradient_that_overflows_from_finite_factors_is_refused) {
    gdnn_layer *layer = KEEP(gdnn_dense(ctx, LARGE, LARGE, NULL));
    gdnn_tensor *x = random_tensor(SHAPE(2, LARGE)), *before = flat_parameters(layer);
    gdnn_loss *loss = KEEP(gdnn_cross_entropy(ctx));
    OK(gdnn_loss_set(loss, GDNN_LOSS_SCALE, 2e19));
    floats(x)[0] = 5e19F;
    double value = NAN;
    FAILS(gdnn_train_step(KEEP(gdnn_net_create(ctx, layer)), loss, KEEP(gdnn_sgd(ctx, layer, 1)), x,
                          random_indices(LARGE, SHAPE(2)), &value),
          GDNN_NOT_FINITE, "weight");
    ck_assert(isfinite((float)value));
    expect_equal(flat_parameters(layer), before);
}

TEST(the_fused_step_takes_in_gradients_that_were_waiting) {
    const trainer t = make_trainer(ctx, 4, LARGE), twin = make_trainer(KEEP(counted_context()), 4, LARGE);
    OK(trainer_backward(&t) || trainer_backward(&twin));
    floats(t.x)[0] = floats(twin.x)[0] = 9;
    OK(trainer_step(&t, true) || trainer_step(&twin, false));
    expect_equal(flat_parameters(t.model), flat_parameters(twin.model));
}

TEST_EACH(an_optimizer_of_one_part_leaves_the_rest_its_gradient, 2) {
    trainer t = make_trainer(ctx, 4, LARGE);
    gdnn_layer *body = gdnn_dense(ctx, LARGE, LARGE, NULL), *rest = t.model;
    t.net = KEEP(gdnn_net_create(ctx, KEEP(CHAIN(ctx, body, gdnn_layer_retain(rest)))));
    OK(trainer_backward(&t));
    gdnn_tensor *weights = flat_parameters(body), *gradients = flat_gradients(body);
    OK(gdnn_discard_gradients(body) || gdnn_discard_gradients(rest) || trainer_step(&t, _i));
    expect_equal(flat_parameters(body), weights);
    expect_equal(flat_gradients(body), gradients);
}

TEST(a_bad_label_or_handle_is_refused_before_the_step) {
    const trainer t = make_trainer(ctx, 4, 10);
    gdnn_tensor *before = flat_parameters(t.model);
    gdnn_net *pair = KEEP(gdnn_net_create(ctx, KEEP(gdnn_graph(ctx, "x", "x, x"))));
    FAILS(gdnn_train_step(pair, t.loss, t.adam, t.x, t.labels, NULL), GDNN_INVALID_ARGUMENT, "one output");
    FAILS(gdnn_train_step(t.net, NULL, t.adam, t.x, t.labels, NULL), GDNN_INVALID_ARGUMENT, "loss is NULL");
    FAILS(gdnn_train_step(t.net, t.loss, NULL, t.x, t.labels, NULL), GDNN_INVALID_ARGUMENT,
          "optimizer is NULL");
    ((int32_t *)gdnn_tensor_data(t.labels))[3] = 3;
    FAILS(trainer_step(&t, true), GDNN_INVALID_ARGUMENT, "position 3");
    expect_equal(flat_parameters(t.model), before);
}

TEST_EACH(a_step_that_could_update_nothing_is_refused_before_its_forward, 2) {
    trainer t = make_trainer(ctx, 4, 3);
    gdnn_layer *norm = KEEP(gdnn_batch_norm(ctx, 3, NULL));
    t.net = KEEP(gdnn_net_create(ctx, norm));
    if (_i) t.adam = KEEP(gdnn_adam(ctx, norm, 0.1));
    OK(gdnn_freeze(norm, "weight, bias", _i));
    FAILS(trainer_step(&t, true), GDNN_INVALID_STATE, "each is frozen or not in the net");
    ck_assert(all_equal_to(parameter_of(norm, "running_mean"), 0) && all_equal_to(flat_gradients(norm), 0));
}

TEST(a_gradient_from_another_net_is_enough_for_a_step) {
    trainer t = make_trainer(ctx, 4, 3);
    const gdnn_tensor *before = flat_parameters(t.model);
    OK(trainer_backward(&t));
    t.net = KEEP(gdnn_net_create(ctx, KEEP(gdnn_tanh(ctx))));
    OK(trainer_step(&t, true));
    ck_assert(!same_floats(flat_parameters(t.model), before));
}
