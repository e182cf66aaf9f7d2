/* The rules that PyTorch has, against its trajectories. */
#include "support/machine.h"

#include <math.h>

enum { STEPS = 8, WEIGHTS = 3, CHANGE_AT = 4 }; /* as in make_trajectories.py */

typedef struct setting {
    int32_t key;
    double value;
} setting;

static const struct trajectory {
    gdnn_optimizer *(*make)(gdnn_context *, gdnn_layer *, double);
    double rate;
    setting first[4], later[4];
    double weights[STEPS][WEIGHTS];
} trajectories[] = {
#include "optim/trajectories.inc"
};

static void set_all(gdnn_optimizer *optimizer, const setting *list) {
    for (; list->key; list++)
        OK(gdnn_optimizer_set(optimizer, list->key, list->value));
}

/* The three weights repeat through a layer whose rows end in padding. */
static void follow(const struct trajectory *t) {
    gdnn_layer *layer = KEEP(gdnn_dense(ctx, 40, 70, NULL));
    gdnn_optimizer *optimizer = KEEP(t->make(ctx, layer, t->rate));
    gdnn_tensor *values = flat_parameters(layer);
    const int64_t count = gdnn_tensor_count(values);
    for (int64_t i = 0; i < count; i++)
        floats(values)[i] = (float[]){0.5F, -1, 2}[i % WEIGHTS];
    OK(gdnn_write_flat_parameters(layer, values));
    set_all(optimizer, t->first);
    for (int step = 0; step < STEPS; step++) {
        if (step == CHANGE_AT) set_all(optimizer, t->later);
        for (int i = 0; i < count; i++)
            floats(values)[i] = ldexpf((float)((step * 5 + i % WEIGHTS * 3) % 7 - 2), -4 * (i % WEIGHTS));
        OK(gdnn_write_flat_gradients(layer, values));
        OK(gdnn_optimizer_step(optimizer));
        OK(gdnn_read_flat_parameters(layer, values));
        for (int64_t i = 0; i < count; i++)
            expect_near(floats(values)[i], t->weights[step][i % WEIGHTS], 5e-7, "a weight after step", step);
    }
}

TEST_EACH(weights_follow_pytorch, COUNT(trajectories)) {
    FOR_EACH_ISA(isa) {
        follow(&trajectories[_i]);
    }
}

/* The first weight is large enough to be updated from its tiles. */
TEST_EACH(the_fused_step_gives_the_bits_of_the_four_calls, 2 * COUNT(trajectories)) {
    const struct trajectory *t = &trajectories[_i / 2];
    const int64_t rows = _i % 2 ? 1 : 9;
    gdnn_tensor *x = random_tensor(SHAPE(rows, 130)), *labels = random_indices(20, SHAPE(rows));
    gdnn_tensor *y = empty_tensor(), *dy = empty_tensor(), *weights[2];
    gdnn_loss *loss = KEEP(gdnn_cross_entropy(ctx));
    double values[2];
    for (int fused = 0; fused < 2; fused++) {
        OK(gdnn_context_set(ctx, GDNN_SEED, 1));
        gdnn_layer *model =
            KEEP(CHAIN(ctx, gdnn_dense(ctx, 130, 150, NULL), gdnn_relu(ctx), gdnn_dense(ctx, 150, 20, NULL)));
        gdnn_net *net = KEEP(gdnn_net_create(ctx, model));
        gdnn_optimizer *optimizer = KEEP(t->make(ctx, model, t->rate / 10));
        set_all(optimizer, t->first);
        for (int step = 0; step < STEPS; step++) {
            if (step == CHANGE_AT) set_all(optimizer, t->later);
            OK(fused ? gdnn_train_step(net, loss, optimizer, x, labels, &values[1])
                     : gdnn_forward(net, x, y) || gdnn_loss_eval(loss, y, labels, &values[0], dy) ||
                           gdnn_backward(net, dy, NULL) || gdnn_optimizer_step(optimizer));
        }
        weights[fused] = flat_parameters(model);
    }
    expect_equal(weights[1], weights[0]);
    ck_assert(values[0] == values[1]);
}

static void step_with(gdnn_optimizer *optimizer, gdnn_layer *layer, const char *name, float gradient) {
    OK(gdnn_write_gradient(
        layer, name, name[0] == 'b' ? tensor_of(&gradient, SHAPE(1)) : tensor_of(&gradient, SHAPE(1, 1))));
    OK(gdnn_optimizer_step(optimizer));
}

static gdnn_layer *two_ones(void) {
    gdnn_layer *layer = KEEP(gdnn_dense(ctx, 1, 1, NULL));
    OK(gdnn_write_flat_parameters(layer, tensor_of((float[]){1, 1}, SHAPE(2))));
    return layer;
}

TEST(adam_moves_a_parameter_by_the_rate_on_its_own_first_step) {
    gdnn_layer *layer = two_ones();
    gdnn_optimizer *adam = KEEP(gdnn_adam(ctx, layer, 0.25));
    step_with(adam, layer, "weight", 1);
    expect_close(flat_parameters(layer), tensor_of((float[]){0.75F, 1}, SHAPE(2)), 1e-7);
    step_with(adam, layer, "bias", -3);
    expect_close(flat_parameters(layer), tensor_of((float[]){0.75F, 1.25F}, SHAPE(2)), 1e-7);
}

TEST(adamw_decays_a_weight_whose_gradient_is_zero_but_not_one_that_has_none) {
    gdnn_layer *layer = two_ones();
    gdnn_optimizer *adamw = KEEP(gdnn_adamw(ctx, layer, 0.1));
    OK(gdnn_optimizer_set(adamw, GDNN_WEIGHT_DECAY, 0.1));
    step_with(adamw, layer, "weight", 0);
    expect_equal(flat_parameters(layer), tensor_of((float[]){0.99F, 1}, SHAPE(2)));
}

TEST(bad_settings_are_refused_and_leave_the_old_value) {
    gdnn_layer *layer = two_ones();
    gdnn_optimizer *adam = KEEP(gdnn_adam(ctx, layer, 0.1));
    REFUSED(gdnn_sgd(ctx, layer, -1), GDNN_INVALID_ARGUMENT, "GDNN_LEARNING_RATE");
    REFUSED(gdnn_sgd(ctx, layer, NAN), GDNN_INVALID_ARGUMENT, "GDNN_LEARNING_RATE");
    REFUSED(gdnn_sgd(ctx, KEEP(gdnn_relu(ctx)), 1), GDNN_INVALID_ARGUMENT, "no parameters");
    FAILS(gdnn_optimizer_set(adam, GDNN_MOMENTUM, 0.5), GDNN_INVALID_ARGUMENT,
          "GDNN_MOMENTUM does not apply to adam");
    FAILS(gdnn_optimizer_set(adam, GDNN_SEED, 1), GDNN_INVALID_ARGUMENT, "does not apply to adam");
    FAILS(gdnn_optimizer_set(adam, GDNN_BETA1, 1), GDNN_INVALID_ARGUMENT, "GDNN_BETA1");
    FAILS(gdnn_optimizer_get(adam, GDNN_BETA1, NULL), GDNN_INVALID_ARGUMENT, "NULL");
    double beta;
    OK(gdnn_optimizer_get(adam, GDNN_BETA1, &beta));
    ck_assert(beta == 0.9);
}
