/* Loops other than a step for each batch: accumulation, several optimizers, and the host's own. */
#include "layers/passes.h"
#include "support/training.h"

enum { ROWS = 12, WIDTH = 130 }; /* wide enough that a fused step may update from the gradient's tiles */

/* Two trainers that start equal, and use plain descent. */
static void make_pair(trainer pair[2]) {
    for (int i = 0; i < 2; i++) {
        OK(gdnn_context_set(ctx, GDNN_SEED, 1));
        pair[i] = make_trainer(ctx, ROWS, WIDTH);
        pair[i].adam = KEEP(gdnn_sgd(ctx, pair[i].model, 0.5));
    }
}

static trainer part_of(trainer t, int64_t first, int64_t rows) {
    t.x = tensor_of(floats(t.x) + first * WIDTH, SHAPE(rows, WIDTH));
    t.labels =
        KEEP(gdnn_tensor_wrap(ctx, GDNN_I32, SHAPE(rows), (int32_t *)gdnn_tensor_data(t.labels) + first));
    return t;
}

TEST_EACH(accumulating_over_parts_equals_a_step_on_the_whole_batch, 2) {
    trainer pair[2];
    make_pair(pair);
    OK(gdnn_loss_set(pair[1].loss, GDNN_LOSS_SCALE, 1.0 / 3));
    const trainer parts[] = {part_of(pair[1], 0, 4), part_of(pair[1], 4, 4), part_of(pair[1], 8, 4)};
    for (int step = 0; step < 2; step++) {
        OK(trainer_step(&pair[0], true));
        OK(trainer_backward(&parts[0]) || trainer_backward(&parts[1]) || trainer_step(&parts[2], _i));
        expect_close(flat_parameters(pair[1].model), flat_parameters(pair[0].model), 1e-6);
    }
}

TEST(discarded_gradients_leave_no_trace) {
    trainer pair[2];
    make_pair(pair);
    OK(trainer_backward(&pair[1]) || gdnn_discard_gradients(pair[1].model));
    FAILS(gdnn_optimizer_step(pair[1].adam), GDNN_INVALID_STATE, "no parameter has a gradient");
    OK(trainer_step(&pair[0], false) || trainer_step(&pair[1], false));
    expect_equal(flat_parameters(pair[1].model), flat_parameters(pair[0].model));
}

TEST(descent_on_the_flat_vectors_equals_the_built_in_rule) {
    trainer pair[2];
    make_pair(pair);
    gdnn_tensor *weights = flat_parameters(pair[1].model);
    for (int step = 0; step < 3; step++) {
        OK(trainer_step(&pair[0], true) || trainer_backward(&pair[1]));
        const float *gradients = floats(flat_gradients(pair[1].model));
        for (int64_t i = 0; i < gdnn_tensor_count(weights); i++)
            floats(weights)[i] -= 0.5F * gradients[i];
        OK(gdnn_write_flat_parameters(pair[1].model, weights) || gdnn_discard_gradients(pair[1].model));
    }
    expect_equal(flat_parameters(pair[1].model), flat_parameters(pair[0].model));
}

TEST_EACH(optimizers_on_the_parts_equal_one_on_the_whole, 2) {
    gdnn_layer *body = gdnn_dense(ctx, WIDTH, WIDTH, NULL), *head = gdnn_dense(ctx, WIDTH, 3, NULL);
    trainer whole = make_trainer(ctx, ROWS, WIDTH), parts = whole;
    parts.model = KEEP(CHAIN(ctx, body, gdnn_tanh(ctx), head));
    parts.net = KEEP(gdnn_net_create(ctx, parts.model));
    parts.adam = KEEP(gdnn_adam(ctx, head, 1e-2));
    gdnn_optimizer *of_body = KEEP(gdnn_adam(ctx, body, 1e-2));
    OK(gdnn_blend(parts.model, whole.model, 1));
    for (int step = 0; step < 3; step++) {
        const gdnn_tensor *before = flat_parameters(body);
        OK(trainer_step(&whole, true) || trainer_step(&parts, _i));
        expect_equal(flat_parameters(body), before);
        OK(gdnn_optimizer_step(of_body));
        expect_equal(flat_parameters(parts.model), flat_parameters(whole.model));
    }
}

/* Adam's first step moves a weight by the rate, whatever other optimizers have done. */
TEST(optimizers_on_one_layer_keep_their_own_state_and_the_first_consumes_the_gradient) {
    gdnn_layer *layer = KEEP(gdnn_layer_norm(ctx, 1, NULL));
    gdnn_optimizer *first = KEEP(gdnn_adam(ctx, layer, 0.25)), *second = KEEP(gdnn_adam(ctx, layer, 0.125));
    OK(gdnn_write_gradient(layer, "weight", tensor_of((float[]){100}, SHAPE(1))) ||
       gdnn_optimizer_step(first));
    FAILS(gdnn_optimizer_step(second), GDNN_INVALID_STATE, "no parameter has a gradient");
    OK(gdnn_write_gradient(layer, "weight", tensor_of((float[]){-1}, SHAPE(1))) ||
       gdnn_optimizer_step(second));
    expect_near(*floats(parameter_of(layer, "weight")), 1 - 0.25 + 0.125, 1e-6, "the weight", 0);
}
