/* When batch norm's buffers change, and when they must not. */
#include "layers/passes.h"

static const char *const buffers[] = {"0.running_mean", "0.running_var", "0.num_batches_tracked"};

typedef struct trainer {
    gdnn_layer *head, *model;
    gdnn_net *net;
    gdnn_loss *loss;
    gdnn_optimizer *optimizer;
    gdnn_tensor *x, *target, *before[COUNT(buffers)];
} trainer;

static gdnn_status step(const trainer *t) {
    return gdnn_train_step(t->net, t->loss, t->optimizer, t->x, t->target, NULL);
}

static void note_buffers(trainer *t) {
    for (int i = 0; i < COUNT(buffers); i++)
        t->before[i] = parameter_of(t->model, buffers[i]);
}

/* A model that has taken one step, and its buffers after that. */
static trainer start(void) {
    trainer t = {.head = gdnn_dense(ctx, 4, 2, NULL)};
    t.model = KEEP(CHAIN(ctx, gdnn_batch_norm(ctx, 4, NULL), t.head));
    t.net = KEEP(gdnn_net_create(ctx, t.model));
    t.loss = KEEP(gdnn_mse(ctx));
    t.optimizer = KEEP(gdnn_sgd(ctx, t.model, 0.1));
    t.x = random_tensor(SHAPE(6, 4));
    t.target = random_tensor(SHAPE(6, 2));
    OK(step(&t));
    note_buffers(&t);
    return t;
}

static void expect_intact(const trainer *t) {
    for (int i = 0; i < COUNT(buffers); i++)
        expect_equal(parameter_of(t->model, buffers[i]), t->before[i]);
}

TEST(each_training_pass_is_counted_in_a_scalar) {
    const trainer t = start();
    OK(step(&t) || gdnn_forward(t.net, t.x, empty_tensor()));
    const gdnn_tensor *count = parameter_of(t.model, "0.num_batches_tracked");
    expect_shape(count, 0, NULL);
    ck_assert_float_eq(*floats(count), 3);
}

TEST(momentum_and_epsilon_are_settings) {
    gdnn_layer *layer = KEEP(gdnn_batch_norm(ctx, 1, NULL));
    OK(gdnn_layer_set(layer, GDNN_MOMENTUM, 1) || gdnn_layer_set(layer, GDNN_EPSILON, 3));
    const round_trip trip = run_round_trip(layer, tensor_of((float[]){4, 6}, SHAPE(2, 1)), 0);
    expect_equal(trip.y, tensor_of((float[]){-0.5F, 0.5F}, SHAPE(2, 1)));
    ck_assert_float_eq(*floats(parameter_of(layer, "running_mean")), 5);
    ck_assert_float_eq(*floats(parameter_of(layer, "running_var")), 2);
    FAILS(gdnn_layer_set(layer, GDNN_MOMENTUM, 2), GDNN_INVALID_ARGUMENT, "momentum must be from 0 to 1");
}

TEST(one_row_is_refused_in_training_alone) {
    const trainer t = start();
    const gdnn_tensor *row = random_tensor(SHAPE(1, 4));
    gdnn_tensor *y = empty_tensor();
    FAILS(gdnn_forward(t.net, row, y), GDNN_SHAPE_MISMATCH,
          "layer 0 (batch_norm): training needs more than one value a channel, got shape (1, 4)");
    OK(gdnn_predict(t.net, row, y) || gdnn_forward_many(t.net, 1, &row, 1, &y, GDNN_EVALUATION));
    expect_intact(&t);
}

TEST(a_frozen_layer_trains_as_it_predicts) {
    const trainer t = start();
    gdnn_tensor *row = random_tensor(SHAPE(1, 4)), *y = empty_tensor(), *predicted = empty_tensor();
    OK(gdnn_freeze(t.model, "0", 1) || step(&t));
    OK(gdnn_forward(t.net, row, y) || gdnn_predict(t.net, row, predicted));
    expect_equal(y, predicted);
    expect_intact(&t);
}

TEST(freezing_the_statistics_after_a_forward_refuses_its_backward) {
    const trainer t = start();
    OK(gdnn_forward(t.net, t.x, empty_tensor()) || gdnn_freeze(t.model, buffers[0], 1));
    FAILS(gdnn_backward(t.net, t.target, NULL), GDNN_INVALID_STATE, "needs a forward");
}

TEST_EACH(a_buffer_can_be_frozen_alone, 2) {
    gdnn_layer *model = KEEP(CHAIN(ctx, gdnn_batch_norm(ctx, 4, NULL)));
    const gdnn_tensor *before = parameter_of(model, buffers[1 + _i]);
    OK(gdnn_freeze(model, buffers[1 + _i], 1));
    run_round_trip(model, random_tensor(SHAPE(5, 4)), 0);
    expect_equal(parameter_of(model, buffers[1 + _i]), before);
    ck_assert_float_ne(*floats(parameter_of(model, buffers[0])), 0);
}

TEST_EACH(a_refused_step_restores_the_buffers, 2) {
    const trainer t = start();
    floats(_i ? t.x : t.target)[3] = NAN;
    ck_assert_int_eq(step(&t), GDNN_NOT_FINITE);
    expect_intact(&t);
}

TEST(a_refused_step_undoes_every_batch_that_it_gathered) {
    const trainer t = start();
    for (int batch = 0; batch < 3; batch++) {
        floats(t.target)[0] = batch == 2 ? INFINITY : 1;
        OK(gdnn_forward(t.net, t.x, empty_tensor()) || gdnn_backward(t.net, t.target, NULL));
    }
    ck_assert_int_eq(gdnn_optimizer_step(t.optimizer), GDNN_NOT_FINITE);
    expect_intact(&t);
}

static gdnn_status step_by_four_calls(const trainer *t) {
    gdnn_tensor *y = empty_tensor(), *dy = empty_tensor();
    OK(gdnn_forward(t->net, t->x, y) || gdnn_loss_eval(t->loss, y, t->target, NULL, dy) ||
       gdnn_backward(t->net, dy, NULL));
    return gdnn_optimizer_step(t->optimizer);
}

/* The first refusal is the head's, of a bad loss. The second is the whole model's, of a bad gradient. */
TEST_EACH(statistics_outside_the_optimizer_go_back_by_the_refused_step_alone, 2) {
    gdnn_status (*const take_step)(const trainer *) = _i ? step : step_by_four_calls;
    trainer t = start();
    gdnn_optimizer *whole = t.optimizer;
    t.optimizer = KEEP(gdnn_sgd(ctx, t.head, 0.1));
    for (int phase = 0; phase < 2; phase++) {
        for (int i = 0; i < 3; i++)
            OK(take_step(&t));
        note_buffers(&t);
        gdnn_tensor *good = t.target;
        if (phase) {
            t.optimizer = whole;
            OK(gdnn_write_gradient(t.model, "1.bias", tensor_of((float[]){0, NAN}, SHAPE(2))));
        } else {
            t.target = random_tensor(SHAPE(6, 2));
            floats(t.target)[0] = NAN;
        }
        ck_assert_int_eq(take_step(&t), GDNN_NOT_FINITE);
        expect_intact(&t);
        OK(gdnn_discard_gradients(t.model));
        t.target = good;
    }
    ck_assert_float_eq(*floats(t.before[2]), 7);
}

TEST(statistics_go_back_past_the_forwards_of_two_nets_and_a_step_of_another_model) {
    const trainer t = start(), other = start();
    gdnn_net *twin = KEEP(gdnn_net_create(ctx, t.model));
    floats(t.target)[1] = INFINITY;
    OK(gdnn_forward(t.net, t.x, empty_tensor()) || gdnn_forward(twin, t.x, empty_tensor()) || step(&other));
    OK(gdnn_backward(t.net, t.target, NULL) || gdnn_backward(twin, t.target, NULL));
    ck_assert_int_eq(gdnn_optimizer_step(t.optimizer), GDNN_NOT_FINITE);
    expect_intact(&t);
}

TEST(a_refusal_with_no_forward_of_its_own_leaves_what_the_last_step_did) {
    trainer t = start();
    OK(gdnn_train_step(t.net, t.loss, KEEP(gdnn_sgd(ctx, t.head, 0.1)), t.x, t.target, NULL));
    note_buffers(&t);
    OK(gdnn_write_gradient(t.model, "1.bias", tensor_of((float[]){0, NAN}, SHAPE(2))));
    ck_assert_int_eq(gdnn_optimizer_step(t.optimizer), GDNN_NOT_FINITE);
    expect_intact(&t);
}

TEST_EACH(statistics_that_are_not_finite_are_never_stored, 3) {
    const trainer t = start();
    floats(t.x)[5] = (float[]){NAN, INFINITY, 1e30F}[_i];
    OK(gdnn_forward(t.net, t.x, empty_tensor()));
    for (int i = 0; i < 2; i++)
        for (int c = 0; c < 4; c++)
            ck_assert((floats(parameter_of(t.model, buffers[i]))[c] == floats(t.before[i])[c]) == (c == 1));
}

TEST(a_change_of_batch_size_leaves_nothing_stale) {
    const trainer t = start();
    gdnn_tensor *y = empty_tensor(), *dx = empty_tensor();
    for (int i = 0; i < 4; i++) {
        gdnn_tensor *x = random_tensor(SHAPE((int64_t[]){640, 32, 2, 640}[i], 4));
        const round_trip fresh = run_round_trip(t.model, x, 0);
        OK(gdnn_forward(t.net, x, y) || gdnn_backward(t.net, fresh.dy, dx));
        expect_equal(y, fresh.y);
        expect_equal(dx, fresh.dx);
    }
}
