#include "io/support.h"

typedef struct run {
    gdnn_layer *model;
    gdnn_net *net;
} run;

static run make_run(void) {
    gdnn_layer *model = KEEP(CHAIN(ctx, gdnn_lstm(ctx, 3, 5, NULL)));
    return (run){model, KEEP(gdnn_net_create(ctx, model))};
}

static gdnn_training_state training_of(const run *r) {
    return (gdnn_training_state){sizeof(gdnn_training_state), .net_count = 1, .nets = &r->net};
}

static gdnn_file *checkpoint_of(const run *r) {
    const gdnn_training_state training = training_of(r);
    return file_of(saved(r->model, &(gdnn_save_options){sizeof(gdnn_save_options), .training = &training}));
}

static gdnn_tensor *predict(const run *r, const gdnn_tensor *x) {
    gdnn_tensor *y = empty_tensor();
    OK(gdnn_predict(r->net, x, y));
    return y;
}

enum { CARRIED, WRITTEN, RESET, NOT_CARRIED, SITUATIONS };

TEST_EACH(a_checkpoint_resumes_from_the_same_state, SITUATIONS) {
    run first = make_run(), second = make_run();
    const gdnn_tensor *x = random_tensor(SHAPE(4, 2, 3));
    OK(gdnn_net_set(first.net, GDNN_CARRY_STATE, _i == CARRIED || _i == RESET));
    predict(&first, x);
    if (_i == WRITTEN) OK(gdnn_write_state(first.net, "0.c", random_tensor(SHAPE(1, 4, 5))));
    if (_i == RESET) OK(gdnn_reset_state(first.net));
    OK(gdnn_net_set(second.net, GDNN_CARRY_STATE, _i != CARRIED));
    predict(&second, random_tensor(SHAPE(1, 2, 3)));

    const gdnn_training_state training = training_of(&second);
    OK(gdnn_load_checkpoint(checkpoint_of(&first), second.model, &training));
    for (int call = 0; call < 2; call++)
        expect_equal(predict(&second, x), predict(&first, x));
}

TEST(a_state_for_another_net_is_refused) {
    run first = make_run();
    predict(&first, random_tensor(SHAPE(1, 2, 3)));
    gdnn_file *file = checkpoint_of(&first);
    gdnn_net *nets[] = {KEEP(gdnn_net_create(ctx, KEEP(CHAIN(ctx, gdnn_gru(ctx, 3, 6, NULL))))), first.net,
                        first.net};
    gdnn_training_state training = {sizeof training, .net_count = 1, .nets = nets};
    FAILS(gdnn_load_checkpoint(file, first.model, &training), GDNN_SHAPE_MISMATCH,
          "is (1, batch, 6), got (1, 1, 5)");
    training.net_count = 3;
    FAILS(gdnn_load_checkpoint(file, first.model, &training), GDNN_INVALID_ARGUMENT,
          "nets 1 and 2 are the same");
}
