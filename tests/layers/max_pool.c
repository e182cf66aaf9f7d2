#include "layers/passes.h"
#include "net/net.h"

/* A width of 0 makes it 1-D. */
static const struct {
    int64_t shape[4], size[2], stride[2], padding[2];
} cases[] = {
    {{1, 1, 1, 1}, .size = {1, 1}},
    {{3, 6, 8, 6}, .size = {2, 2}},
    {{2, 35, 7, 9}, .size = {2, 2}},
    {{2, 16, 5, 6}, .size = {2, 2}, {1, 1}},
    {{2, 9, 5, 6}, .size = {2, 2}, {3, 2}, {1, 0}},
    {{5, 64, 23, 21}, .size = {3, 3}, {2, 2}, {1, 1}},
    {{2, 19, 9, 10}, .size = {3, 5}},
    {{1, 3, 2, 3}, .size = {5, 4}, {1, 1}, {2, 2}},
    {{2, 21, 37}, .size = {4}},
    {{3, 5, 30}, .size = {5}, {2}, {2}},
    {{2, 4, 6, 6}, .size = {2, 2}, .padding = {0, 1}},
    {{2, 4, 6, 6}, .size = {2, 3}},
};

static gdnn_layer *pool_of(gdnn_context *context, int row) {
    gdnn_pool_options options = {.struct_size = sizeof options};
    memcpy(options.stride, cases[row].stride, sizeof options.stride);
    memcpy(options.padding, cases[row].padding, sizeof options.padding);
    if (!cases[row].shape[3]) return gdnn_max_pool1d(context, cases[row].size[0], &options);
    return gdnn_max_pool2d(context, cases[row].size[0], cases[row].size[1], &options);
}

static gdnn_tensor *input_of(int row) {
    return random_tensor(cases[row].shape[3] ? 4 : 3, cases[row].shape);
}

/* The position of the first of the largest inputs under a window. */
static int64_t winner(int row, const gdnn_tensor *x, const gdnn_tensor *y, int64_t at) {
    const bool flat = !cases[row].shape[3];
    const int64_t *size = cases[row].size, *stride = cases[row].stride[0] ? cases[row].stride : size;
    const int64_t height = cases[row].shape[2], width = flat ? 1 : cases[row].shape[3];
    const int64_t rows = gdnn_tensor_shape(y)[2], columns = flat ? 1 : gdnn_tensor_shape(y)[3];
    if (!at) ck_assert_int_eq(rows, (height + 2 * cases[row].padding[0] - size[0]) / stride[0] + 1);
    const int64_t top = at / columns % rows * stride[0] - cases[row].padding[0];
    const int64_t left = at % columns * stride[1] - cases[row].padding[1];
    int64_t best = -1;
    for (int64_t i = top; i < top + size[0]; i++)
        for (int64_t j = left; j < left + (flat ? 1 : size[1]); j++) {
            const int64_t position = (at / columns / rows * height + i) * width + j;
            if (i >= 0 && i < height && j >= 0 && j < width &&
                (best < 0 || floats(x)[position] > floats(x)[best]))
                best = position;
        }
    return best;
}

/* The second round puts a ReLU in front, which the pooling takes over in backward. */
TEST_EACH(the_first_of_the_largest_wins_and_takes_the_gradient, 2 * COUNT(cases)) {
    const int row = _i % COUNT(cases);
    const bool rectified = _i >= COUNT(cases);
    gdnn_layer *model =
        rectified ? CHAIN(ctx, to_channels_last(ctx), gdnn_relu(ctx), pool_of(ctx, row)) : pool_of(ctx, row);
    KEEP(model);
    gdnn_net *net = KEEP(gdnn_net_create(ctx, model));
    gdnn_tensor *x = input_of(row), *y = empty_tensor(), *dx = empty_tensor(), *expected = input_of(row);
    for (int64_t i = 0; i < gdnn_tensor_count(x); i++)
        floats(x)[i] = roundf(4 * floats(x)[i]) - 2; /* with many ties */
    FOR_EACH_ISA(isa) {
        OK(gdnn_forward(net, x, y));
        gdnn_tensor *dy = random_like(y);
        OK(gdnn_backward(net, dy, dx));
        memset(floats(expected), 0, (size_t)gdnn_tensor_count(x) * sizeof(float));
        for (int64_t i = 0; i < gdnn_tensor_count(y); i++) {
            const int64_t best = winner(row, x, y, i);
            const bool cut = rectified && floats(x)[best] <= 0;
            if (floats(y)[i] != (cut ? 0 : floats(x)[best])) ck_abort_msg("y[%lld] is wrong", (long long)i);
            if (!cut) floats(expected)[best] += floats(dy)[i];
        }
        expect_equal(dx, expected);
    }
}

static gdnn_layer *between_activations(gdnn_context *context, int row) {
    const int64_t channels = cases[row].shape[1];
    gdnn_layer *mix = cases[row].shape[3] ? gdnn_conv2d(context, channels, channels, 1, 1, NULL)
                                          : gdnn_conv1d(context, channels, channels, 1, NULL);
    return CHAIN(context, mix, gdnn_silu(context), pool_of(context, row), gdnn_tanh(context));
}

TEST_EACH(gradients_match_differences, 4) {
    static const int rows[] = {1, 4, 7, 9}; /* small enough that a step seldom changes a winner */
    gdnn_tensor *x = input_of(rows[_i]);
    expect_right_gradients(KEEP(between_activations(ctx, rows[_i])), 1, &x);
}

TEST_EACH(training_gives_the_same_bits, COUNT(cases)) {
    gdnn_tensor *x = input_of(_i);
    expect_same_bits(between_activations, _i, 1, &x);
}

TEST_EACH(nan_wins_from_any_tap, 3) {
    gdnn_tensor *x = tensor_of((float[]){1, -INFINITY, 2, -INFINITY, -INFINITY, -INFINITY}, SHAPE(1, 1, 6)),
                *y = empty_tensor();
    floats(x)[_i] = NAN;
    OK(gdnn_predict(KEEP(gdnn_net_create(ctx, KEEP(gdnn_max_pool1d(ctx, 3, NULL)))), x, y));
    ck_assert(isnan(floats(y)[0]) && floats(y)[1] == -INFINITY);
}

TEST(impossible_windows_are_refused_with_the_numbers) {
    const gdnn_pool_options padded = {sizeof padded, .padding = {0, 2}},
                            backwards = {sizeof backwards, .stride = {-1}};
    REFUSED(gdnn_max_pool2d(ctx, 3, 3, &padded), GDNN_INVALID_ARGUMENT,
            "padding 2 is more than half of a window of 3");
    REFUSED(gdnn_max_pool1d(ctx, 0, NULL), GDNN_INVALID_ARGUMENT, "size must be from 1 to 2147483647, got 0");
    REFUSED(gdnn_max_pool1d(ctx, 2, &backwards), GDNN_INVALID_ARGUMENT,
            "stride must be from 1 to 2147483647, got -1");
    REFUSED(gdnn_max_pool2d(ctx, 65536, 65536, NULL), GDNN_INVALID_ARGUMENT, "got 4294967296");
    gdnn_net *net = KEEP(gdnn_net_create(ctx, KEEP(gdnn_max_pool2d(ctx, 2, 4, NULL))));
    FAILS(gdnn_predict(net, random_tensor(SHAPE(1, 2, 5, 3)), empty_tensor()), GDNN_SHAPE_MISMATCH,
          "a window spans 4 positions, but axis 3 of shape (1, 2, 5, 3) has 3");
    FAILS(gdnn_predict(net, random_tensor(SHAPE(7)), empty_tensor()), GDNN_SHAPE_MISMATCH,
          "takes (batch, channels, height, width), got shape (7)");
}

/* Batches of small images, on which a convolution with few channels pools for itself. */
static const struct {
    int64_t batch, inputs, height, width, outputs, size, padding, pool[2];
    gdnn_layer *(*before)(gdnn_context *), *(*after)(gdnn_context *);
} taken_over[] = {
    {32, 1, 28, 28, 6, 5, 0, {2, 2}, .before = gdnn_relu},
    {29, 6, 13, 12, 16, 5, 1, {2, 2}, .after = gdnn_relu},
    {13, 3, 10, 41, 37, 3, 1, {3, 2}, .before = gdnn_tanh, gdnn_silu},
    {16, 20, 1, 30, 5, 1, 0, {1, 4}, .before = NULL},
};

static gdnn_layer *conv_and_pool(gdnn_context *context, int row, bool apart) {
    const int64_t size = taken_over[row].size, padding = taken_over[row].padding,
                  inputs = taken_over[row].inputs;
    const gdnn_conv_options options = {sizeof options, .padding = {padding, padding}};
    gdnn_layer *model = CHAIN(context, gdnn_conv2d(context, inputs, inputs, 1, 1, NULL), gdnn_tanh(context));
    gdnn_append(model, gdnn_conv2d(context, inputs, taken_over[row].outputs, size, size, &options));
    if (taken_over[row].before) gdnn_append(model, taken_over[row].before(context));
    if (apart) gdnn_append(model, gdnn_dropout(context, 0));
    gdnn_append(model, gdnn_max_pool2d(context, taken_over[row].pool[0], taken_over[row].pool[1], NULL));
    if (taken_over[row].after) gdnn_append(model, taken_over[row].after(context));
    return model;
}

static gdnn_layer *together(gdnn_context *context, int row) {
    return conv_and_pool(context, row, false);
}

static int count_taken_over(const gdnn_net *net) {
    int count = 0;
    for (int32_t i = 0; i < net->plan.node_count; i++)
        count += net->plan.nodes[i]->op.is_taken_over;
    return count;
}

TEST_EACH(a_convolution_that_takes_the_pooling_over_gives_the_same_results, COUNT(taken_over)) {
    gdnn_tensor *x = random_tensor(
        SHAPE(taken_over[_i].batch, taken_over[_i].inputs, taken_over[_i].height, taken_over[_i].width));
    gdnn_tensor *y[2], *dx[2], *gradients[2], *predicted = empty_tensor();
    for (int apart = 0; apart < 2; apart++) {
        OK(gdnn_context_set(ctx, GDNN_SEED, 1));
        gdnn_layer *model = KEEP(conv_and_pool(ctx, _i, apart));
        gdnn_net *net = KEEP(gdnn_net_create(ctx, model));
        OK(gdnn_predict(net, x, predicted));
        OK(gdnn_forward(net, x, y[apart] = empty_tensor()));
        OK(gdnn_backward(net, y[apart], dx[apart] = empty_tensor()));
        gradients[apart] = flat_gradients(model);
        expect_equal(predicted, y[apart]);
        ck_assert_int_eq(count_taken_over(net), !apart);
    }
    expect_equal(y[0], y[1]);
    expect_close(dx[0], dx[1], 1e-5);
    expect_close(gradients[0], gradients[1], 1e-4);
    expect_same_bits(together, _i, 1, &x);
}

/* Windows that overlap or are padded, a transposed convolution, and a batch too small for the narrow path. */
static const struct {
    int64_t batch, stride, padding;
    bool transposed;
} left_alone[] = {
    {32, 1, .padding = 0}, {32, 2, .padding = 1}, {32, 2, .transposed = true}, {1, 2, .padding = 0}};

TEST_EACH(any_other_pooling_after_a_convolution_runs_by_itself, COUNT(left_alone)) {
    const int64_t stride = left_alone[_i].stride, padding = left_alone[_i].padding;
    const gdnn_pool_options options = {sizeof options, {stride, stride}, {padding, padding}};
    gdnn_layer *conv =
        (left_alone[_i].transposed ? gdnn_conv_transpose2d : gdnn_conv2d)(ctx, 1, 6, 3, 3, NULL);
    gdnn_layer *pool = gdnn_max_pool2d(ctx, 2, 2, &options);
    gdnn_net *net = KEEP(gdnn_net_create(ctx, KEEP(CHAIN(ctx, conv, pool))));
    gdnn_tensor *x = random_tensor(SHAPE(left_alone[_i].batch, 1, 12, 12)), *y = empty_tensor();
    OK(gdnn_predict(net, x, y));
    ck_assert_int_eq(count_taken_over(net), 0);
    expect_equal(y, prediction_of(pool, prediction_of(conv, x)));
}
