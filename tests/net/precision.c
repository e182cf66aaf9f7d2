#include "support/properties.h"

#include <math.h>

static gdnn_layer *perceptron(gdnn_context *context) {
    gdnn_layer *first = gdnn_dense(context, 201, 259, NULL), *second = gdnn_dense(context, 259, 130, NULL);
    return CHAIN(context, first, gdnn_relu(context), second, gdnn_gelu(context));
}

static gdnn_tensor *predicted(gdnn_net *net, int64_t precision, const gdnn_tensor *x) {
    gdnn_tensor *y = empty_tensor();
    OK(gdnn_net_set(net, GDNN_PRECISION, precision));
    OK(gdnn_predict(net, x, y));
    return y;
}

static bool has_bfloat16(void) {
    return !gdnn_net_set(KEEP(gdnn_net_create(ctx, KEEP(gdnn_relu(ctx)))), GDNN_PRECISION, GDNN_BFLOAT16);
}

TEST(float32_is_the_default_and_other_kernels_refuse_bfloat16) {
    gdnn_net *net = KEEP(gdnn_net_create(ctx, KEEP(gdnn_relu(ctx))));
    OK(gdnn_context_set(ctx, GDNN_KERNELS, GDNN_KERNELS_PORTABLE));
    FAILS(gdnn_net_set(net, GDNN_PRECISION, GDNN_BFLOAT16), GDNN_UNSUPPORTED, "AVX-512 BF16");
    FAILS(gdnn_net_set(net, GDNN_PRECISION, GDNN_F32), GDNN_INVALID_ARGUMENT, "1 names no precision");
    FAILS(gdnn_net_set(net, GDNN_SEED, 0), GDNN_INVALID_ARGUMENT, "not a key of a net");
    int64_t precision = -1;
    OK(gdnn_net_get(net, GDNN_PRECISION, &precision));
    ck_assert_int_eq(precision, GDNN_FLOAT32);
}

TEST(large_products_are_rounded_and_small_ones_are_not) {
    SKIP_UNLESS(has_bfloat16());
    gdnn_net *net = KEEP(gdnn_net_create(ctx, KEEP(perceptron(ctx))));
    const gdnn_tensor *many = random_tensor(SHAPE(64, 201)), *few = random_tensor(SHAPE(3, 201));
    const gdnn_tensor *exact = predicted(net, GDNN_FLOAT32, many),
                      *rough = predicted(net, GDNN_BFLOAT16, many);
    expect_close(rough, exact, 5e-3);
    ck_assert(memcmp(floats(rough), floats(exact), gdnn_tensor_count(exact) * sizeof(float)) != 0);
    expect_equal(predicted(net, GDNN_BFLOAT16, few), predicted(net, GDNN_FLOAT32, few));
}

static gdnn_layer *attention(gdnn_context *context) {
    return gdnn_attention(context, 66, 3, NULL);
}

static gdnn_layer *lstm(gdnn_context *context) {
    return gdnn_lstm(context, 49, 67, NULL);
}

static gdnn_layer *wide_gru(gdnn_context *context) {
    return gdnn_gru(context, 49, 301, NULL);
}

static gdnn_layer *convolutions(gdnn_context *context) {
    const gdnn_conv_options halving = {sizeof halving, .stride = {2, 2}, .padding = {1, 1}};
    gdnn_layer *first = gdnn_conv2d(context, 24, 66, 3, 3, &halving);
    gdnn_layer *second = gdnn_conv2d(context, 66, 130, 1, 1, NULL);
    gdnn_layer *third = gdnn_conv_transpose2d(context, 130, 20, 4, 4, &halving);
    return CHAIN(context, first, gdnn_gelu(context), second, gdnn_silu(context), third);
}

static const struct model {
    gdnn_layer *(*make)(gdnn_context *);
    int32_t rank;
    int64_t shape[4];
} models[] = {
    {perceptron, 2, {61, 201}}, {perceptron, 2, {601, 201}}, {attention, 3, {9, 31, 66}},
    {lstm, 3, {13, 23, 49}},    {wide_gru, 3, {7, 21, 49}},  {convolutions, 4, {5, 24, 24, 16}},
};

static gdnn_net *net_of(gdnn_layer *model, int64_t precision) {
    gdnn_net *net = KEEP(gdnn_net_create(ctx, model));
    OK(gdnn_net_set(net, GDNN_PRECISION, precision));
    return net;
}

/* Rounding shows, but only as a small share of the whole. */
static void expect_rounded(const gdnn_tensor *rough, const gdnn_tensor *exact) {
    double error = 0, size = 0;
    for (int64_t i = 0; i < gdnn_tensor_count(exact); i++) {
        error += pow(floats(rough)[i] - floats(exact)[i], 2);
        size += pow(floats(exact)[i], 2);
    }
    ck_assert_double_gt(sqrt(error / size), 1e-4);
    ck_assert_double_lt(sqrt(error / size), 5e-2);
}

TEST_EACH(outputs_and_gradients_are_those_of_float32_but_for_rounding, COUNT(models)) {
    SKIP_UNLESS(has_bfloat16());
    gdnn_layer *model = KEEP(models[_i].make(ctx));
    const gdnn_tensor *x = random_tensor(models[_i].rank, models[_i].shape);
    gdnn_tensor *y[2], *dx[2], *gradients[2];
    for (int rounds = 0; rounds < 2; rounds++) {
        gdnn_net *net = net_of(model, rounds ? GDNN_BFLOAT16 : GDNN_FLOAT32);
        OK(gdnn_discard_gradients(model));
        OK(gdnn_forward(net, x, y[rounds] = empty_tensor()));
        OK(gdnn_backward(net, y[0], dx[rounds] = empty_tensor()));
        gradients[rounds] = flat_gradients(model);
    }
    expect_rounded(y[1], y[0]);
    expect_rounded(dx[1], dx[0]);
    expect_rounded(gradients[1], gradients[0]);
}

TEST(convolutions_that_are_faster_in_float32_stay_so) {
    SKIP_UNLESS(has_bfloat16());
    const gdnn_conv_options depthwise = {sizeof depthwise, .groups = 64};
    gdnn_layer *winograd = gdnn_conv2d(ctx, 32, 64, 3, 3, NULL);
    gdnn_net *net =
        net_of(KEEP(CHAIN(ctx, winograd, gdnn_conv2d(ctx, 64, 64, 5, 5, &depthwise))), GDNN_FLOAT32);
    const gdnn_tensor *x = random_tensor(SHAPE(4, 32, 26, 26));
    expect_equal(predicted(net, GDNN_BFLOAT16, x), predicted(net, GDNN_FLOAT32, x));
}

/* The smaller batches leave Winograd's way, and so need room for their rounded copies. */
TEST(a_reservation_covers_either_precision_and_smaller_batches) {
    SKIP_UNLESS(has_bfloat16());
    const gdnn_conv_options padded = {sizeof padded, .padding = {1, 1}};
    gdnn_net *net = net_of(KEEP(gdnn_conv2d(ctx, 64, 64, 3, 3, &padded)), GDNN_FLOAT32);
    const gdnn_tensor *most = random_tensor(SHAPE(40, 64, 6, 5));
    gdnn_tensor *y = random_tensor(SHAPE(40, 64, 6, 5));
    OK(gdnn_net_reserve(net, 1, &most, 0));
    OK(gdnn_net_set(net, GDNN_PRECISION, GDNN_BFLOAT16));
    for (int64_t batch = 40; batch > 0; batch--) {
        const gdnn_tensor *x = random_tensor(SHAPE(batch, 64, 6, 5));
        const int64_t calls = allocator.calls;
        OK(gdnn_forward(net, x, y));
        OK(gdnn_backward(net, y, NULL));
        ck_assert_int_eq(allocator.calls, calls);
    }
}

static gdnn_tensor *trained(int row, int64_t precision, int64_t threads, bool fused, const gdnn_tensor *x,
                            const gdnn_tensor *target) {
    OK(gdnn_context_set(ctx, GDNN_SEED, 3));
    OK(gdnn_context_set(ctx, GDNN_THREADS, threads));
    gdnn_layer *model = KEEP(models[row].make(ctx));
    gdnn_net *net = net_of(model, precision);
    gdnn_loss *loss = KEEP(gdnn_mse(ctx));
    gdnn_optimizer *sgd = KEEP(gdnn_sgd(ctx, model, 3));
    gdnn_tensor *y = empty_tensor(), *dy = empty_tensor();
    OK(gdnn_net_reserve(net, 1, &x, 0));
    for (int step = 0; step < 4; step++)
        OK(fused ? gdnn_train_step(net, loss, sgd, x, target, NULL)
                 : gdnn_forward(net, x, y) || gdnn_loss_eval(loss, y, target, NULL, dy) ||
                       gdnn_backward(net, dy, NULL) || gdnn_optimizer_step(sgd));
    return flat_parameters(model);
}

TEST_EACH(training_follows_float32_with_the_same_bits_on_any_threads, COUNT(models)) {
    SKIP_UNLESS(has_bfloat16());
    const gdnn_tensor *x = random_tensor(models[_i].rank, models[_i].shape);
    const gdnn_tensor *y = predicted(net_of(KEEP(models[_i].make(ctx)), GDNN_FLOAT32), GDNN_FLOAT32, x);
    const gdnn_tensor *target = random_tensor(gdnn_tensor_rank(y), gdnn_tensor_shape(y));
    const gdnn_tensor *weights = trained(_i, GDNN_BFLOAT16, 1, true, x, target);
    expect_close(weights, trained(_i, GDNN_FLOAT32, 1, true, x, target), 1e-3);
    expect_equal(trained(_i, GDNN_BFLOAT16, 2, true, x, target), weights);
    expect_equal(trained(_i, GDNN_BFLOAT16, 5, false, x, target), weights);
}
