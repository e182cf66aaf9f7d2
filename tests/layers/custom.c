/* Layers that the host computes. */
#include "layers/passes.h"
#include "support/gain.h"

#include <fenv.h>
#include <float.h>

static gain_probe probe;

/* A layer from a (batch, n) and b (batch, n) to (batch): the sum over i of a[i] weight[i] b[i], plus bias. */
enum { A, B };
enum { WEIGHT, BIAS };

static int32_t product_shape(void *user, const gdnn_tensor *const *x, int32_t *rank, int64_t *shape) {
    *rank = user ? *(int32_t *)user : 1;
    shape[0] = gdnn_tensor_shape(x[A])[0];
    return gdnn_tensor_data(x[A]) || gdnn_tensor_count(x[A]) != gdnn_tensor_count(x[B]);
}

static int32_t product_forward(void *user, const gdnn_tensor *const *x, const gdnn_tensor *const *parameters,
                               gdnn_tensor *y, int32_t training) {
    const int64_t n = gdnn_tensor_count(parameters[WEIGHT]);
    for (int64_t i = 0; i < gdnn_tensor_count(x[A]); i++) {
        if (i % n == 0) floats(y)[i / n] = *floats(parameters[BIAS]);
        floats(y)[i / n] += floats(x[A])[i] * floats(parameters[WEIGHT])[i % n] * floats(x[B])[i];
    }
    return 0;
}

static int32_t product_backward(void *user, const gdnn_tensor *const *x, const gdnn_tensor *const *parameters,
                                const gdnn_tensor *y, const gdnn_tensor *dy, gdnn_tensor *const *dx,
                                gdnn_tensor *const *gradients) {
    const int64_t n = gdnn_tensor_count(parameters[WEIGHT]);
    memset(floats(gradients[WEIGHT]), 0, n * sizeof(float));
    *floats(gradients[BIAS]) = 0;
    for (int64_t i = 0; i < gdnn_tensor_count(x[A]); i++) {
        const float a = floats(x[A])[i], b = floats(x[B])[i], weight = floats(parameters[WEIGHT])[i % n];
        const float delta = floats(dy)[i / n];
        if (dx[A]) floats(dx[A])[i] = delta * weight * b;
        if (dx[B]) floats(dx[B])[i] = delta * weight * a;
        floats(gradients[WEIGHT])[i % n] += delta * a * b;
        if (i % n == 0) *floats(gradients[BIAS]) += delta;
    }
    return 0;
}

static const gdnn_custom_layer_options product_options = {sizeof product_options, 2, .shape = product_shape,
                                                          .forward = product_forward,
                                                          .backward = product_backward};

static gdnn_layer *product(const gdnn_custom_layer_options *options, const char *first, const char *second) {
    const gdnn_tensor *values[] = {random_tensor(SHAPE(19)), random_tensor(0, NULL)};
    return gdnn_custom_layer(ctx, 2, (const char *[]){first, second}, values, options);
}

TEST(gradients_add_up_over_shared_uses_and_repeated_inputs) {
    gdnn_layer *graph = KEEP(gdnn_graph(ctx, "a, b", "sum")),
               *layer = product(&product_options, "weight", "bias");
    gdnn_connect(graph, "mixed", layer, "a, b");
    gdnn_connect(graph, "square", gdnn_layer_retain(layer), "a, a");
    gdnn_connect(graph, "sum", gdnn_add(ctx), "mixed, square");
    expect_right_gradients(graph, 2,
                           (gdnn_tensor *[]){random_tensor(SHAPE(3, 19)), random_tensor(SHAPE(3, 19))});
    expect_shape(parameter_of(graph, "square.weight"), SHAPE(19));
}

static int32_t copy_out(void *seen, const gdnn_tensor *const *x, const gdnn_tensor *const *parameters,
                        gdnn_tensor *y, int32_t training) {
    memcpy(floats(seen), floats(*x), gdnn_tensor_count(y) * sizeof(float));
    memcpy(floats(y), floats(*x), gdnn_tensor_count(y) * sizeof(float));
    return 0;
}

TEST(a_callback_sees_channels_first_after_a_convolution) {
    gdnn_tensor *x = random_tensor(SHAPE(2, 3, 6, 6)), *seen = random_tensor(SHAPE(2, 5, 4, 4));
    const gdnn_custom_layer_options options = {sizeof options, .user = seen, .forward = copy_out,
                                               .backward = product_backward};
    gdnn_layer *conv = gdnn_conv2d(ctx, 3, 5, 3, 3, NULL);
    prediction_of(KEEP(CHAIN(ctx, conv, gdnn_custom_layer(ctx, 0, NULL, NULL, &options),
                             gdnn_max_pool2d(ctx, 2, 2, NULL))),
                  x);
    expect_equal(seen, prediction_of(conv, x));
}

static gdnn_layer *amplified(gdnn_context *context, int row) {
    gdnn_layer *first = gdnn_dense(context, 130, 130, NULL);
    return CHAIN(context, first, gain_layer(context, &probe), gdnn_tanh(context));
}

TEST(it_trains_to_the_same_bits_fused_or_not_without_allocating) {
    expect_same_bits(amplified, 0, 1, (gdnn_tensor *[]){random_tensor(SHAPE(9, 130))});
}

TEST(forward_is_told_whether_it_is_training) {
    gdnn_net *net = KEEP(gdnn_net_create(ctx, KEEP(gain_layer(ctx, &probe))));
    const gdnn_tensor *x = tensor_of((float[]){2}, SHAPE(1));
    gdnn_tensor *y = empty_tensor();
    OK(gdnn_predict(net, x, y) || gdnn_forward_many(net, 1, &x, 1, &y, GDNN_EVALUATION));
    ck_assert(probe.forwards == 2 && probe.training_forwards == 0);
    OK(gdnn_forward(net, x, y));
    ck_assert(probe.training_forwards == 1 && all_equal_to(y, 2 * FIRST_GAIN));
}

static int calls_in_host_mode, calls_in_another;

/* Then changes the mode, which must not outlast the callback. */
static void note_mode(void) {
    volatile float tiny = FLT_MIN, one = 1;
    ++*(tiny / 4 > 0 && one + tiny > one ? &calls_in_host_mode : &calls_in_another);
    fesetround(FE_DOWNWARD);
}

TEST(callbacks_run_in_the_hosts_floating_point_mode) {
    gdnn_layer *layer = gain_layer(ctx, &probe), *model = KEEP(CHAIN(ctx, layer, gdnn_layer_retain(layer)));
    gdnn_net *net = KEEP(gdnn_net_create(ctx, model));
    const gdnn_tensor *x = random_tensor(SHAPE(2, 3)), *row = random_tensor(SHAPE(1, 3));
    gdnn_tensor *y = empty_tensor();
    probe.on_call = note_mode;
    fesetround(FE_UPWARD);
    OK(gdnn_net_reserve(net, 1, &x, 0) || gdnn_summary(net, 1, &row, y) || gdnn_predict(net, x, y));
    OK(gdnn_forward(net, row, y) || gdnn_backward(net, row, NULL));
    OK(gdnn_train_step(net, KEEP(gdnn_mse(ctx)), KEEP(gdnn_sgd(ctx, model, 0.1)), x, x, NULL));
    OK(gdnn_check_gradients(model, NULL, 1, &x, NULL, 0.01, NULL));
    note_mode();
    fesetround(FE_TONEAREST);
    ck_assert_int_gt(calls_in_host_mode, 20);
    ck_assert_int_eq(calls_in_another, 0);
}

static const struct {
    int32_t *result;
    const char *message;
} failures[] = {
    {&probe.shape_result, "layer 1 (amplifier): shape returned 5"},
    {&probe.forward_result, "layer 1 (amplifier): forward returned 5"},
    {&probe.backward_result, "layer 1 (amplifier): backward returned 5"},
};

TEST_EACH(a_failed_callback_is_named_and_the_step_can_be_repeated, COUNT(failures)) {
    gdnn_layer *model =
        KEEP(CHAIN(ctx, gdnn_dense(ctx, 3, 3, NULL), gain_layer(ctx, &probe), gdnn_dense(ctx, 3, 3, NULL)));
    gdnn_layer *undisturbed = KEEP(gdnn_clone(ctx, model));
    gdnn_net *net = KEEP(gdnn_net_create(ctx, model));
    gdnn_optimizer *sgd = KEEP(gdnn_sgd(ctx, model, 0.1));
    gdnn_loss *loss = KEEP(gdnn_mse(ctx));
    const gdnn_tensor *x = random_tensor(SHAPE(4, 3));
    *failures[_i].result = 5;
    FAILS(gdnn_train_step(net, loss, sgd, x, x, NULL), GDNN_CALLBACK_FAILED, failures[_i].message);
    FAILS(gdnn_backward(net, x, NULL), GDNN_INVALID_STATE, "needs a forward");
    *failures[_i].result = 0;
    OK(gdnn_train_step(net, loss, sgd, x, x, NULL));
    OK(gdnn_train_step(KEEP(gdnn_net_create(ctx, undisturbed)), loss, KEEP(gdnn_sgd(ctx, undisturbed, 0.1)),
                       x, x, NULL));
    expect_equal(flat_parameters(model), flat_parameters(undisturbed));
}

TEST(a_failed_backward_discards_the_gradients_gathered_so_far) {
    gdnn_layer *model = KEEP(CHAIN(ctx, gain_layer(ctx, &probe), gdnn_dense(ctx, 3, 3, NULL)));
    gdnn_net *net = KEEP(gdnn_net_create(ctx, model));
    const gdnn_tensor *x = random_tensor(SHAPE(4, 3));
    OK(gdnn_forward(net, x, empty_tensor()) || gdnn_backward(net, x, NULL));
    probe.backward_result = 1;
    FAILS(gdnn_backward(net, x, NULL), GDNN_CALLBACK_FAILED, "backward returned 1");
    ck_assert(all_equal_to(flat_gradients(model), 0));
}

TEST(a_shape_past_the_limits_is_refused) {
    gdnn_custom_layer_options options = product_options;
    options.user = &(int32_t){GDNN_MAX_RANK + 1};
    gdnn_net *net = KEEP(gdnn_net_create(ctx, KEEP(product(&options, "weight", "bias"))));
    const gdnn_tensor *x = random_tensor(SHAPE(3, 19));
    FAILS(gdnn_predict_many(net, 2, (const gdnn_tensor *[]){x, x}, 1, (gdnn_tensor *[]){empty_tensor()}),
          GDNN_INVALID_ARGUMENT, "got 9");
}

TEST(release_runs_once_unless_making_the_layer_failed) {
    gdnn_layer *layer = NULL;
    for (int turn = 0; !layer; turn++) {
        allocator.fail_at = allocator.calls + turn;
        layer = gain_layer(ctx, &probe);
        ck_assert(layer ? turn > 3 : gdnn_error_status(ctx) == GDNN_OUT_OF_MEMORY);
        ck_assert_int_eq(probe.releases, 0);
    }
    allocator.fail_at = -1;
    gdnn_net *net = gdnn_net_create(ctx, layer);
    gdnn_layer_free(layer);
    ck_assert_int_eq(probe.releases, 0);
    gdnn_net_free(net);
    ck_assert_int_eq(probe.releases, 1);
}

TEST(bad_options_are_refused) {
    static char too_long[GDNN_MAX_NAME + 2];
    static const struct {
        gdnn_custom_layer_options options;
        const char *words;
    } rows[] = {
        {{.input_count = GDNN_MAX_PORTS + 1}, "input_count must be from 0 to 64, got 65"},
        {{.input_count = -1}, "input_count must be from 0 to 64, got -1"},
        {{.name = "two\nlines"}, "no control characters"},
        {{.name = "\x7F"}, "no control characters"},
        {{.name = too_long}, "at most 511 bytes"},
    };
    memset(too_long, 'a', GDNN_MAX_NAME + 1);
    gdnn_custom_layer_options options = product_options;
    for (int i = 0; i < COUNT(rows); i++) {
        options.input_count = rows[i].options.input_count;
        options.name = rows[i].options.name;
        REFUSED(product(&options, "a", "b"), GDNN_INVALID_ARGUMENT, rows[i].words);
    }
    options.backward = NULL;
    REFUSED(product(&options, "a", "b"), GDNN_INVALID_ARGUMENT, "backward is NULL");
    options.struct_size = 0;
    REFUSED(product(&options, "a", "b"), GDNN_INVALID_ARGUMENT, "struct_size");
    REFUSED(product(NULL, "a", "b"), GDNN_INVALID_ARGUMENT, "forward is NULL");
    ck_assert(!gdnn_custom_layer(NULL, 0, NULL, NULL, &product_options));
}

TEST(bad_parameters_are_refused) {
    const char *too_long = "a123456789b123456789c123456789d123456789";
    KEEP(product(&product_options, "a", too_long + 1));
    REFUSED(product(&product_options, "a", too_long), GDNN_INVALID_ARGUMENT, "longer than 39 bytes");
    REFUSED(product(&product_options, "a", "a"), GDNN_INVALID_ARGUMENT, "two parameters are named \"a\"");
    REFUSED(product(&product_options, "a", "b.c"), GDNN_INVALID_ARGUMENT, "\"b.c\"");
    REFUSED(product(&product_options, "a", NULL), GDNN_INVALID_ARGUMENT, "parameter 1 is NULL");
    const gdnn_tensor *indices = random_indices(2, SHAPE(2));
    REFUSED(gdnn_custom_layer(ctx, 1, (const char *[]){"a"}, &indices, &product_options),
            GDNN_INVALID_ARGUMENT, "F32 or F64");
    REFUSED(gdnn_custom_layer(ctx, 1, NULL, &indices, &product_options), GDNN_INVALID_ARGUMENT,
            "names is NULL");
    REFUSED(gdnn_custom_layer(ctx, 1, (const char *[]){"a"}, NULL, &product_options), GDNN_INVALID_ARGUMENT,
            "values is NULL");
    REFUSED(gdnn_custom_layer(ctx, GDNN_MAX_PORTS + 1, NULL, NULL, &product_options), GDNN_INVALID_ARGUMENT,
            "from 0 to 64, got 65");
    REFUSED(gdnn_custom_layer(ctx, -1, NULL, NULL, &product_options), GDNN_INVALID_ARGUMENT,
            "parameter_count");
}
