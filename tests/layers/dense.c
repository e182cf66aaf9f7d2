#include "layers/passes.h"

/* Between them these take each path: narrow and in panels, ragged, few rows, deep, fused updates. */
static const struct {
    int64_t rows, inputs, hidden, outputs;
    gdnn_layer *(*activation)(gdnn_context *);
} sizes[] = {
    {1, 1, 1, 1, gdnn_tanh},      {3, 5, 7, 2, gdnn_sigmoid},     {1, 200, 130, 10, gdnn_relu},
    {4, 33, 65, 17, gdnn_relu},   {32, 16, 64, 4, gdnn_tanh},     {7, 1100, 129, 1, gdnn_relu},
    {50, 300, 200, 3, gdnn_relu}, {130, 260, 390, 70, gdnn_tanh}, {3, 16500, 40, 2, gdnn_tanh},
    {2, 8200, 3, 5, gdnn_tanh},   {530, 30, 70, 5, gdnn_tanh},
};

static gdnn_layer *two_layers(gdnn_context *context, int row) {
    gdnn_layer *first = gdnn_dense(context, sizes[row].inputs, sizes[row].hidden, NULL);
    gdnn_layer *second = gdnn_dense(context, sizes[row].hidden, sizes[row].outputs, NULL);
    return CHAIN(context, first, sizes[row].activation(context), second);
}

TEST_EACH(gradients_match_differences, COUNT(sizes)) {
    gdnn_tensor *x = random_tensor(SHAPE(sizes[_i].rows, sizes[_i].inputs));
    expect_right_gradients(KEEP(two_layers(ctx, _i)), 1, &x);
}

TEST_EACH(training_gives_the_same_bits, COUNT(sizes)) {
    gdnn_tensor *x = random_tensor(SHAPE(sizes[_i].rows, sizes[_i].inputs));
    expect_same_bits(two_layers, _i, 1, &x);
}

TEST_EACH(output_matches_a_float64_sum, COUNT(sizes)) {
    const int64_t rows = 2 * sizes[_i].rows, inputs = sizes[_i].inputs, outputs = sizes[_i].outputs;
    gdnn_layer *layer = KEEP(gdnn_dense(ctx, inputs, outputs, NULL));
    gdnn_tensor *x = random_tensor(SHAPE(2, rows / 2, inputs)), *y = empty_tensor();
    gdnn_tensor *weight = random_tensor(SHAPE(outputs, inputs)), *bias = random_tensor(SHAPE(outputs));
    OK(gdnn_write_parameter(layer, "weight", weight));
    OK(gdnn_write_parameter(layer, "bias", bias));
    OK(gdnn_predict(KEEP(gdnn_net_create(ctx, layer)), x, y));
    expect_shape(y, SHAPE(2, rows / 2, outputs));
    for (int64_t i = 0; i < rows * outputs; i++) {
        double sum = floats(bias)[i % outputs];
        for (int64_t k = 0; k < inputs; k++)
            sum += (double)floats(x)[i / outputs * inputs + k] * floats(weight)[i % outputs * inputs + k];
        expect_near(floats(y)[i], sum, 2e-5, "y", i);
    }
}

TEST(wrong_sizes_are_refused_with_the_numbers) {
    REFUSED(gdnn_dense(ctx, 0, 3, NULL), GDNN_INVALID_ARGUMENT,
            "dense: inputs must be from 1 to 2147483647, got 0");
    REFUSED(gdnn_dense(ctx, 3, (int64_t)1 << 31, NULL), GDNN_INVALID_ARGUMENT, "outputs must be from 1");
    FAILS(try_predict(gdnn_dense(ctx, 3, 2, NULL), random_tensor(SHAPE(3, 4))), GDNN_SHAPE_MISMATCH,
          "takes 3 features, got 4 in shape (3, 4)");
    FAILS(try_predict(gdnn_dense(ctx, 1, 2, NULL), random_tensor(0, NULL)), GDNN_SHAPE_MISMATCH,
          "in shape ()");
}
