/* A group of one rank, for what needs no others. */
#include "support/training.h"

#include <math.h>

static int32_t break_on_demand(void *user, gdnn_tensor *values) {
    return --*(int *)user ? 0 : 5;
}

TEST_EACH(misuse_and_a_broken_link_are_errors, 2) {
    gdnn_layer *model = KEEP(gdnn_dense(ctx, 2, 1, NULL));
    gdnn_optimizer *sgd = KEEP(gdnn_sgd(ctx, model, 0.1));
    int calls_left = 0;
    gdnn_distribute_options options = {sizeof options, 1, 1, 0, &calls_left, break_on_demand, NULL};
    FAILS(gdnn_distributed_step(sgd, 1), GDNN_INVALID_STATE, "gdnn_distribute first");
    FAILS(gdnn_distribute(sgd, NULL, NULL, NULL), GDNN_INVALID_ARGUMENT, "all_reduce is NULL");
    FAILS(gdnn_distribute(sgd, NULL, NULL, &options), GDNN_INVALID_ARGUMENT, "rank 1 of 1");
    options.rank = 0;
    options.bucket_size = -1;
    FAILS(gdnn_distribute(sgd, NULL, NULL, &options), GDNN_INVALID_ARGUMENT, "bucket_size");
    options.bucket_size = 0;
    OK(gdnn_distribute(sgd, NULL, NULL, &options));
    const gdnn_tensor *weights = flat_parameters(model);
    OK(gdnn_write_flat_gradients(model, weights));
    FAILS(gdnn_optimizer_step(sgd), GDNN_INVALID_STATE, "gdnn_distributed_step");
    calls_left = 1 + _i;
    FAILS(gdnn_distributed_step(sgd, 1), GDNN_CALLBACK_FAILED, "returned 5");
    expect_equal(flat_parameters(model), weights);
}

static void distribute_alone(const trainer *t) {
    static int calls_left = -1;
    OK(gdnn_distribute(t->adam, t->net, NULL,
                       &(gdnn_distribute_options){sizeof(gdnn_distribute_options), 0, 1, 0, &calls_left,
                                                  break_on_demand, NULL}));
}

static gdnn_status step_alone(const trainer *t) {
    return gdnn_distributed_train_step(t->net, t->loss, t->adam, 1, (const gdnn_tensor *[]){t->x}, t->labels,
                                       NULL, NULL);
}

TEST(it_trains_to_the_bits_of_the_ordinary_step) {
    const trainer t = make_trainer(ctx, 5, 130), twin = make_trainer(KEEP(counted_context()), 5, 130);
    distribute_alone(&t);
    for (int step = 0; step < 3; step++)
        OK(step_alone(&t) || trainer_step(&twin, true));
    expect_equal(flat_parameters(t.model), flat_parameters(twin.model));
}

TEST(a_loss_of_another_context_fails_in_the_nets) {
    gdnn_context *other = KEEP(counted_context());
    trainer t = make_trainer(ctx, 5, 4);
    distribute_alone(&t);
    t.loss = KEEP(gdnn_mse(other));
    FAILS(step_alone(&t), GDNN_INVALID_ARGUMENT, "the target must be F32 or F64");
    ck_assert_int_eq(gdnn_error_status(other), GDNN_OK);
}

static gdnn_tensor *state_of(gdnn_net *net) {
    gdnn_tensor *state = empty_tensor();
    OK(gdnn_read_state(net, "h", state));
    return state;
}

TEST(a_refused_step_leaves_the_recurrent_state) {
    trainer t = {.model = KEEP(gdnn_gru(ctx, 2, 3, NULL)),
                 .loss = KEEP(gdnn_mse(ctx)),
                 .x = random_tensor(SHAPE(2, 4, 2)),
                 .labels = random_tensor(SHAPE(2, 4, 3))};
    t.net = KEEP(gdnn_net_create(ctx, t.model));
    t.adam = KEEP(gdnn_adam(ctx, t.model, 0.01));
    distribute_alone(&t);
    OK(gdnn_net_set(t.net, GDNN_CARRY_STATE, 1) || step_alone(&t));
    const gdnn_tensor *before = state_of(t.net);
    *floats(t.labels) = NAN;
    FAILS(step_alone(&t), GDNN_NOT_FINITE, "not finite");
    expect_equal(state_of(t.net), before);
}
