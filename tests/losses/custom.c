/* A loss that the host computes. */
#include "support/training.h"

#include <fenv.h>
#include <math.h>

static struct record {
    int32_t result;
    float gradient_error; /* relative */
    int releases, rounding;
    const gdnn_tensor *target, *weights;
    bool had_dy;
} host;

/* The sum of the squares of y, less the target if there is one. */
static int32_t evaluate(void *user, const gdnn_tensor *y, const gdnn_tensor *target,
                        const gdnn_tensor *weights, double *value, gdnn_tensor *dy) {
    struct record *record = user;
    record->rounding = fegetround();
    record->target = target;
    record->weights = weights;
    record->had_dy = dy;
    *value = 0;
    for (int64_t i = 0; i < gdnn_tensor_count(y); i++) {
        const float error = floats(y)[i] - (target ? floats(target)[i] : 0);
        *value += (double)error * error;
        if (dy) floats(dy)[i] = 2 * error * (1 + record->gradient_error);
    }
    return record->result;
}

static void release(void *user) {
    ((struct record *)user)->releases++;
}

static const gdnn_custom_loss_options options = {sizeof options, &host, evaluate, release};

static gdnn_loss *squares(void) {
    host = (struct record){0};
    return gdnn_custom_loss(ctx, &options);
}

TEST_EACH(it_trains_to_the_weights_of_the_built_in_loss_that_it_copies, 2) {
    trainer own = make_trainer(ctx, 6, 5), built_in = make_trainer(KEEP(counted_context()), 6, 5);
    own.labels = built_in.labels = random_tensor(SHAPE(6, 3));
    own.loss = KEEP(squares());
    built_in.loss = KEEP(gdnn_mse(ctx));
    OK(gdnn_loss_set(built_in.loss, GDNN_REDUCTION, GDNN_SUM));
    for (int step = 0; step < 3; step++)
        OK(trainer_step(&own, _i) || trainer_step(&built_in, _i));
    expect_equal(flat_parameters(own.model), flat_parameters(built_in.model));
}

TEST(the_target_and_the_weights_arrive_as_they_were_passed) {
    gdnn_loss *loss = KEEP(squares());
    gdnn_tensor *y = random_tensor(SHAPE(2)), *target = random_tensor(SHAPE(9)),
                *weights = random_indices(2, SHAPE(7));
    OK(gdnn_loss_eval_weighted(loss, y, target, weights, NULL, empty_tensor()));
    ck_assert(host.target == target && host.weights == weights && host.had_dy);
    OK(gdnn_loss_eval(loss, y, NULL, NULL, NULL));
    ck_assert(!host.target && !host.weights && !host.had_dy);
}

TEST(doubles_are_converted_and_the_scale_applies) {
    gdnn_loss *loss = KEEP(squares());
    OK(gdnn_loss_set(loss, GDNN_LOSS_SCALE, 0.25));
    double value, y[] = {1, -3}, dy[2];
    OK(gdnn_loss_eval(loss, KEEP(gdnn_tensor_wrap(ctx, GDNN_F64, SHAPE(2), y)), NULL, &value,
                      KEEP(gdnn_tensor_wrap(ctx, GDNN_F64, SHAPE(2), dy))));
    ck_assert(value == 2.5 && dy[0] == 0.5 && dy[1] == -1.5);
}

TEST_EACH(the_callback_runs_in_the_hosts_rounding, 2) {
    trainer t = make_trainer(ctx, 6, 5);
    t.loss = KEEP(squares());
    t.labels = NULL;
    fesetround(FE_DOWNWARD);
    OK(trainer_step(&t, _i));
    fesetround(FE_TONEAREST);
    ck_assert_int_eq(host.rounding, FE_DOWNWARD);
}

TEST_EACH(a_failure_or_a_value_that_is_not_finite_stops_the_step, 2) {
    trainer t = make_trainer(ctx, 6, 5);
    const gdnn_tensor *before = flat_parameters(t.model);
    t.loss = KEEP(squares());
    t.labels = random_tensor(SHAPE(6, 3));
    host.result = -7;
    FAILS(trainer_step(&t, _i), GDNN_CALLBACK_FAILED, "custom loss: evaluate returned -7");
    host.result = 0;
    floats(t.labels)[17] = INFINITY;
    FAILS(trainer_step(&t, _i), GDNN_NOT_FINITE, "not finite");
    expect_equal(flat_parameters(t.model), before);
}

TEST(the_checker_blames_the_loss_for_its_own_mistake) {
    gdnn_layer *dense = KEEP(gdnn_dense(ctx, 4, 3, NULL));
    gdnn_loss *loss = KEEP(squares());
    const gdnn_tensor *x = random_tensor(SHAPE(5, 4));
    OK(gdnn_check_gradients(dense, loss, 1, &x, NULL, 0.01, NULL));
    host.gradient_error = 0.05F;
    FAILS(gdnn_check_gradients(dense, loss, 1, &x, NULL, 0.01, NULL), GDNN_WRONG_GRADIENT, "the loss's y");
}

TEST(release_runs_once_unless_making_the_loss_failed) {
    allocator.fail_at = allocator.calls;
    REFUSED(squares(), GDNN_OUT_OF_MEMORY, "out of memory");
    ck_assert_int_eq(host.releases, 0);
    gdnn_loss_free(squares());
    ck_assert_int_eq(host.releases, 1);
}

TEST(bad_options_and_keys_are_refused) {
    REFUSED(gdnn_custom_loss(ctx, NULL), GDNN_INVALID_ARGUMENT, "evaluate is NULL");
    REFUSED(gdnn_custom_loss(ctx, &(gdnn_custom_loss_options){0, .evaluate = evaluate}),
            GDNN_INVALID_ARGUMENT, "struct_size");
    FAILS(gdnn_loss_set(KEEP(squares()), GDNN_REDUCTION, GDNN_SUM), GDNN_INVALID_ARGUMENT, "GDNN_LOSS_SCALE");
    FAILS(gdnn_loss_eval(KEEP(squares()), empty_tensor(), NULL, NULL, NULL), GDNN_SHAPE_MISMATCH,
          "y is empty");
    ck_assert(!gdnn_custom_loss(NULL, &options));
}
