/* The checker must pass right gradients, kinks and all, and name wrong ones. */
#include "layers/passes.h"
#include "support/gain.h"
#include "support/models.h"

static gain_probe probe;

/* Each takes (batch, 6, 8). */
static gdnn_layer *make_model(int row) {
    switch (row) {
    case 0:
        return CHAIN(ctx, gdnn_dense(ctx, 8, 40, NULL), gdnn_relu(ctx), gdnn_dropout(ctx, 0.3),
                     gdnn_dense(ctx, 40, 3, NULL));
    case 1:
        return CHAIN(ctx, gdnn_conv1d(ctx, 6, 5, 3, NULL), gdnn_batch_norm(ctx, 5, NULL), gdnn_relu(ctx),
                     gdnn_max_pool1d(ctx, 2, NULL));
    case 2: return CHAIN(ctx, gdnn_lstm(ctx, 8, 5, NULL), gdnn_last_step(ctx), gdnn_softmax(ctx));
    case 3: return CHAIN(ctx, gdnn_layer_norm(ctx, 8, NULL), gdnn_attention(ctx, 8, 2, NULL), gdnn_gelu(ctx));
    default: return CHAIN(ctx, gdnn_relu(ctx), gdnn_dense(ctx, 8, 4, NULL), gdnn_log_softmax(ctx));
    }
}
enum { MODELS = 5 };

TEST_EACH(right_gradients_pass_and_one_that_is_five_percent_off_does_not, MODELS) {
    gdnn_layer *model = KEEP(CHAIN(ctx, gain_layer(ctx, &probe), make_model(_i)));
    const gdnn_tensor *x = random_tensor(SHAPE(3, 6, 8));
    double error;
    OK(gdnn_check_gradients(model, NULL, 1, &x, NULL, 0.01, &error));
    ck_assert(error > 0 && error <= 0.01);
    probe.input_error = 0.05F;
    FAILS(gdnn_check_gradients(model, NULL, 1, &x, NULL, 0.01, &error), GDNN_WRONG_GRADIENT,
          "the gradient of input 0");
    ck_assert_double_eq_tol(error, 0.05, 0.015);
}

static const float mistakes[] = {0.03F, -0.03F, -1, -2, INFINITY, NAN};

TEST_EACH(a_wrong_parameter_gradient_is_named_unless_it_is_frozen, COUNT(mistakes)) {
    gdnn_layer *gain = gain_layer(ctx, &probe);
    gdnn_layer *model =
        KEEP(CHAIN(ctx, gdnn_dense(ctx, 4, 9, NULL), gain, gdnn_tanh(ctx), gdnn_layer_retain(gain)));
    const gdnn_tensor *x = random_tensor(SHAPE(6, 4));
    probe.gain_error = mistakes[_i];
    FAILS(gdnn_check_gradients(model, NULL, 1, &x, NULL, 0.01, NULL), GDNN_WRONG_GRADIENT,
          "the gradient of 1.gain");
    OK(gdnn_freeze(model, "1", 1));
    OK(gdnn_check_gradients(model, NULL, 1, &x, NULL, 0.01, NULL));
}

TEST_EACH(each_built_in_loss_passes, 10) {
    gdnn_loss *(*const losses[])(gdnn_context *) = {gdnn_mse, gdnn_l1, gdnn_huber, gdnn_binary_cross_entropy,
                                                    gdnn_cross_entropy};
    const int64_t rows = _i < 5 ? 6 : 2000;
    const gdnn_tensor *x = random_tensor(SHAPE(rows, 4));
    const gdnn_tensor *target =
        losses[_i % 5] == gdnn_cross_entropy ? random_indices(5, SHAPE(rows)) : random_tensor(SHAPE(rows, 5));
    OK(gdnn_check_gradients(KEEP(gdnn_dense(ctx, 4, 5, NULL)), KEEP(losses[_i % 5](ctx)), 1, &x, target, 0.01,
                            NULL));
}

/* The mean squared error, with its gradient times `*factor`. */
static int32_t scaled_mse(void *factor, const gdnn_tensor *y, const gdnn_tensor *target,
                          const gdnn_tensor *weights, double *value, gdnn_tensor *dy) {
    const int64_t count = gdnn_tensor_count(y);
    const float *ys = floats(y), *targets = floats(target);
    *value = 0;
    for (int64_t i = 0; i < count; i++) {
        const double miss = ys[i] - targets[i];
        *value += miss * miss / (double)count;
        if (dy) floats(dy)[i] = (float)(*(double *)factor * 2 * miss / (double)count);
    }
    return 0;
}

TEST_EACH(a_wrong_gradient_of_a_mean_over_many_elements_does_not_pass, 4) {
    double factor = (double[]){1, 0.95, 0, -1}[_i];
    const gdnn_custom_loss_options options = {sizeof options, &factor, .evaluate = scaled_mse};
    gdnn_tensor *target = random_tensor(SHAPE(100, 500));
    const gdnn_tensor *x = random_tensor(SHAPE(100, 500));
    for (int64_t i = 0; i < gdnn_tensor_count(target); i++)
        floats(target)[i] += 30;
    const gdnn_status status = gdnn_check_gradients(
        KEEP(gdnn_tanh(ctx)), KEEP(gdnn_custom_loss(ctx, &options)), 1, &x, target, 0.01, NULL);
    ck_assert_int_eq(status, factor == 1 ? GDNN_OK : GDNN_WRONG_GRADIENT);
}

TEST(elements_that_sit_on_kinks_pass) {
    const gdnn_tensor *zeros = KEEP(gdnn_tensor_create(ctx, GDNN_F32, SHAPE(2, 3, 4)));
    gdnn_layer *model = KEEP(CHAIN(ctx, gdnn_max_pool1d(ctx, 2, NULL), gdnn_leaky_relu(ctx, 0.1)));
    OK(gdnn_check_gradients(model, NULL, 1, &zeros, NULL, 0.01, NULL));
}

TEST(indices_doubles_padding_and_several_outputs_are_taken) {
    gdnn_layer *graph = KEEP(gdnn_graph(ctx, "word, number", "rows, amplified"));
    gdnn_connect(graph, "rows",
                 gdnn_embedding(ctx, 3, 2, &(gdnn_embedding_options){sizeof(gdnn_embedding_options), 1, 0}),
                 "word");
    gdnn_connect(graph, "amplified", gain_layer(ctx, &probe), "number");
    const gdnn_tensor *inputs[] = {
        KEEP(gdnn_tensor_wrap_const(ctx, GDNN_U8, SHAPE(3), ((uint8_t[]){0, 2, 2}))),
        KEEP(gdnn_tensor_wrap_const(ctx, GDNN_F64, SHAPE(2), ((double[]){0.3, -400})))};
    OK(gdnn_check_gradients(graph, NULL, 2, inputs, NULL, 0.01, NULL));
    probe.input_error = 0.1F;
    FAILS(gdnn_check_gradients(graph, NULL, 2, inputs, NULL, 0.01, NULL), GDNN_WRONG_GRADIENT, "input 1");
    FAILS(gdnn_check_gradients(graph, KEEP(gdnn_mse(ctx)), 2, inputs, inputs[1], 0.01, NULL),
          GDNN_INVALID_ARGUMENT, "one output");
}

TEST(the_layer_and_the_later_random_numbers_are_as_they_were) {
    gdnn_layer *model = KEEP(CHAIN(ctx, gdnn_batch_norm(ctx, 8, NULL), gdnn_dropout(ctx, 0.5)));
    const gdnn_tensor *x = random_tensor(SHAPE(4, 8)), *gradients = random_tensor(SHAPE(16)),
                      *before = flat_parameters(model);
    OK(gdnn_write_flat_gradients(model, gradients));
    OK(gdnn_check_gradients(model, NULL, 1, &x, NULL, 0.01, NULL));
    expect_equal(flat_parameters(model), before);
    expect_equal(flat_gradients(model), gradients);
    ck_assert(all_equal_to(parameter_of(model, "0.running_mean"), 0));
    OK(gdnn_append(model, gdnn_tanh(ctx))); /* so it was not sealed */

    gdnn_tensor *y = empty_tensor(), *expected = empty_tensor();
    OK(gdnn_forward(KEEP(gdnn_net_create(ctx, model)), x, y));
    OK(gdnn_forward(KEEP(gdnn_net_create(KEEP(counted_context()), model)), x, expected));
    expect_close(y, expected, 1e-6);
}

TEST(what_cannot_be_differentiated_is_refused_rather_than_passed) {
    gdnn_layer *layer = KEEP(gain_layer(ctx, &probe));
    const gdnn_tensor *x = random_tensor(SHAPE(4));
    probe.noise = 0.5F;
    FAILS(gdnn_check_gradients(layer, NULL, 1, &x, NULL, 0.01, NULL), GDNN_INVALID_STATE,
          "changes from call to call");
    probe.noise = NAN;
    FAILS(gdnn_check_gradients(layer, NULL, 1, &x, NULL, 0.01, NULL), GDNN_NOT_FINITE,
          "the output is not finite");
    probe.forward_result = 3;
    FAILS(gdnn_check_gradients(layer, NULL, 1, &x, NULL, 0.01, NULL), GDNN_CALLBACK_FAILED,
          "forward returned 3");
}

TEST(bad_arguments_are_refused) {
    gdnn_layer *layer = KEEP(gdnn_dense(ctx, 4, 2, NULL));
    const gdnn_tensor *x = random_tensor(SHAPE(3, 4)), *narrow = random_tensor(SHAPE(3, 2));
    FAILS(gdnn_check_gradients(layer, NULL, 1, &x, NULL, -1, NULL), GDNN_INVALID_ARGUMENT, "tolerance");
    FAILS(gdnn_check_gradients(layer, NULL, 99, &x, NULL, 0.01, NULL), GDNN_INVALID_ARGUMENT,
          "1 input, got 99");
    FAILS(gdnn_check_gradients(layer, NULL, 1, &narrow, NULL, 0.01, NULL), GDNN_SHAPE_MISMATCH, "4 features");
    FAILS(gdnn_check_gradients(layer, NULL, 1, &x, narrow, 0.01, NULL), GDNN_INVALID_ARGUMENT,
          "the loss is NULL");
    FAILS(gdnn_check_gradients(layer, KEEP(gdnn_mse(ctx)), 1, &x, x, 0.01, NULL), GDNN_SHAPE_MISMATCH,
          "the target");
    ck_assert_int_eq(gdnn_check_gradients(NULL, NULL, 1, &x, NULL, 0.01, NULL), GDNN_INVALID_ARGUMENT);
}

TEST(a_loss_of_another_context_is_taken_and_fails_in_the_layers) {
    gdnn_context *other = KEEP(counted_context());
    gdnn_layer *layer = KEEP(gdnn_dense(ctx, 4, 2, NULL));
    gdnn_loss *loss = KEEP(gdnn_mse(other));
    const gdnn_tensor *x = random_tensor(SHAPE(3, 4));
    OK(gdnn_check_gradients(layer, loss, 1, &x, random_tensor(SHAPE(3, 2)), 0.01, NULL));
    FAILS(gdnn_check_gradients(layer, loss, 1, &x, x, 0.01, NULL), GDNN_SHAPE_MISMATCH, "the target");
    ck_assert_int_eq(gdnn_error_status(other), GDNN_OK);
}

static int calls_left;

static void fail_when_due(void) {
    probe.shape_result = probe.forward_result = probe.backward_result = !calls_left--;
}

TEST_EACH(a_callback_or_an_allocation_that_fails_at_any_point_ends_the_check, 2) {
    gdnn_layer *layer = KEEP(gain_layer(ctx, &probe));
    gdnn_loss *loss = KEEP(gdnn_mse(ctx));
    const gdnn_tensor *x = random_tensor(SHAPE(2));
    if (_i) probe.on_call = fail_when_due;
    int failures = 0;
    for (;; failures++) {
        calls_left = failures;
        allocator.fail_at = _i ? -1 : allocator.calls + failures;
        const gdnn_status status = gdnn_check_gradients(layer, loss, 1, &x, x, 0.01, NULL);
        if (!status) break;
        ck_assert_int_eq(status, _i ? GDNN_CALLBACK_FAILED : GDNN_OUT_OF_MEMORY);
    }
    ck_assert(failures > 10 && calls_left >= 0); /* so no failure went unnoticed */
}
