#include "support/gain.h"
#include "support/models.h"

static gain_probe probe;

/* Containers of each kind, a shared leaf, a shared container and buffers, from (batch, 4) to the same. */
static gdnn_layer *tangle(gdnn_context *context) {
    gdnn_layer *dense = gdnn_dense(context, 4, 4, NULL), *block = gdnn_residual(context);
    gdnn_append_named(block, "norm", gdnn_batch_norm(context, 4, NULL));
    gdnn_append_named(block, "dense", gdnn_layer_retain(dense));
    gdnn_layer *graph = gdnn_graph(context, "x", "product");
    gdnn_connect(graph, "first", block, "x");
    gdnn_connect(graph, "again", gdnn_layer_retain(block), "first");
    gdnn_connect(graph, "side", CHAIN(context, dense, gdnn_leaky_relu(context, 0.3)), "x");
    gdnn_connect(graph, "product", gdnn_multiply(context), "again, side");
    return graph;
}

static void train(gdnn_layer *model, const gdnn_tensor *x) {
    OK(gdnn_train_step(KEEP(gdnn_net_create(ctx, model)), KEEP(gdnn_mse(ctx)),
                       KEEP(gdnn_sgd(ctx, model, 0.1)), x, x, NULL));
}

TEST(a_clone_predicts_and_trains_like_its_original_but_apart_from_it) {
    gdnn_layer *model = KEEP(tangle(ctx));
    const gdnn_tensor *x = random_tensor(SHAPE(5, 4));
    train(model, x);
    gdnn_layer *copy = KEEP(gdnn_clone(ctx, model));
    const gdnn_tensor *y = prediction_of(model, x);
    train(model, x);
    expect_equal(prediction_of(copy, x), y);
    train(copy, x);
    expect_equal(prediction_of(copy, x), prediction_of(model, x));
    ck_assert(!same_floats(prediction_of(copy, x), y));
}

TEST(what_was_shared_is_shared_within_the_clone) {
    gdnn_layer *model = KEEP(tangle(ctx)), *copy = KEEP(gdnn_clone(ctx, model));
    expect_equal(flat_parameters(copy), flat_parameters(model));
    const gdnn_tensor *bias = random_tensor(SHAPE(4));
    OK(gdnn_write_parameter(copy, "side.0.bias", bias));
    expect_equal(parameter_of(copy, "first.dense.bias"), bias);
    expect_equal(parameter_of(copy, "again.dense.bias"), bias);
    ck_assert(!same_floats(parameter_of(model, "side.0.bias"), bias));
}

TEST(many_layers_each_used_twice_stay_paired) {
    gdnn_layer *model = KEEP(gdnn_sequential(ctx));
    for (int i = 0; i < 300; i++) {
        gdnn_layer *layer = gdnn_dense(ctx, 1, 1, NULL);
        gdnn_append(model, CHAIN(ctx, layer, gdnn_layer_retain(layer)));
    }
    expect_equal(flat_parameters(KEEP(gdnn_clone(ctx, model))), flat_parameters(model));
}

TEST(settings_and_frozen_marks_are_copied_but_gradients_are_not) {
    gdnn_layer *norm = KEEP(gdnn_batch_norm(ctx, 4, NULL));
    OK(gdnn_layer_set(norm, GDNN_MOMENTUM, 0.25));
    OK(gdnn_write_gradient(norm, "weight", random_tensor(SHAPE(4))));
    OK(gdnn_freeze(norm, "bias", 1));
    gdnn_layer *copy = KEEP(gdnn_clone(ctx, norm));
    ck_assert(all_equal_to(flat_gradients(copy), 0));
    OK(gdnn_layer_set(norm, GDNN_MOMENTUM, 0.5));
    double momentum;
    OK(gdnn_layer_get(copy, GDNN_MOMENTUM, &momentum));
    ck_assert(momentum == 0.25);
    train(copy, random_tensor(SHAPE(5, 4)));
    ck_assert(all_equal_to(parameter_of(copy, "bias"), 0) && !all_equal_to(parameter_of(copy, "weight"), 1));
}

TEST(a_clone_of_a_sealed_container_takes_more_layers) {
    gdnn_layer *model = KEEP(CHAIN(ctx, gdnn_tanh(ctx)));
    KEEP(gdnn_net_create(ctx, model));
    OK(gdnn_append(KEEP(gdnn_clone(ctx, model)), gdnn_relu(ctx)));
}

TEST(a_clone_outlives_the_context_that_it_came_from) {
    const gdnn_tensor *x = random_tensor(SHAPE(5, 4)), *y = prediction_of(KEEP(tangle(ctx)), x);
    gdnn_context *other = gdnn_context_create(NULL);
    gdnn_layer *model = tangle(other), *copy = KEEP(gdnn_clone(ctx, model));
    gdnn_layer_free(model);
    gdnn_context_free(other);
    OK(gdnn_append(KEEP(gdnn_sequential(ctx)), gdnn_layer_retain(copy))); /* which takes only its context's */
    expect_close(prediction_of(copy, x), y, 0);
}

TEST(cloning_draws_no_random_numbers) {
    gdnn_context *other = KEEP(counted_context());
    KEEP(gdnn_clone(ctx, KEEP(tangle(ctx))));
    KEEP(tangle(other));
    expect_equal(flat_parameters(KEEP(tangle(ctx))), flat_parameters(KEEP(tangle(other))));
}

TEST_EACH(a_custom_layer_is_released_once_with_the_last_of_its_clones, 3) {
    gdnn_context *other = counted_context();
    gdnn_layer *layers[3] = {gain_layer(other, &probe)};
    layers[1] = gdnn_clone(ctx, layers[0]);
    layers[2] = gdnn_clone(other, layers[1]);
    gdnn_context_free(other);
    for (int i = 0; i < 3; i++) {
        ck_assert_int_eq(probe.releases, 0);
        ck_assert(all_equal_to(parameter_of(layers[(_i + i) % 3], "gain"), FIRST_GAIN));
        gdnn_layer_free(layers[(_i + i) % 3]);
    }
    ck_assert_int_eq(probe.releases, 1);
}

TEST(a_missing_or_broken_model_is_refused) {
    REFUSED(gdnn_clone(ctx, NULL), GDNN_INVALID_ARGUMENT, "NULL");
    gdnn_context *other = KEEP(counted_context());
    gdnn_layer *broken = KEEP(CHAIN(other, gdnn_dense(other, -7, 1, NULL)));
    REFUSED(gdnn_clone(ctx, broken), GDNN_INVALID_ARGUMENT, "-7");
    ck_assert(!gdnn_clone(NULL, broken));
}
