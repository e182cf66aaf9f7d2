#include "layers/passes.h"

static const struct {
    int64_t batch, time, width;
} sizes[] = {{1, 1, 1}, {3, 5, 7}, {2, 40, 33}, {20, 64, 128}, {1, 6000, 18}};

static gdnn_tensor *predict(gdnn_layer *layer, const gdnn_tensor *x) {
    gdnn_tensor *y = prediction_of(layer, x);
    expect_shape(y, gdnn_tensor_rank(x), gdnn_tensor_shape(x));
    return y;
}

static gdnn_tensor *input_of(int row) {
    return random_tensor(SHAPE(sizes[row].batch, sizes[row].time, sizes[row].width));
}

TEST_EACH(waves_match_the_formula, COUNT(sizes)) {
    const gdnn_tensor *x = input_of(_i), *y = predict(KEEP(gdnn_sinusoidal_positions(ctx)), x);
    for (int64_t i = 0; i < gdnn_tensor_count(x); i++) {
        const int64_t width = sizes[_i].width, t = i / width % sizes[_i].time, feature = i % width;
        const double angle = t / pow(10000, (double)(feature - feature % 2) / width);
        expect_near(floats(y)[i], floats(x)[i] + (feature % 2 ? cos(angle) : sin(angle)), 1e-7, "y", i);
    }
}

TEST_EACH(each_step_gets_its_row, COUNT(sizes)) {
    gdnn_layer *layer = KEEP(gdnn_learned_positions(ctx, sizes[_i].time + 2, sizes[_i].width));
    const gdnn_tensor *x = input_of(_i), *y = predict(layer, x), *weight = flat_parameters(layer);
    for (int64_t i = 0; i < gdnn_tensor_count(x); i++)
        expect_near(floats(y)[i], floats(x)[i] + floats(weight)[i % (sizes[_i].time * sizes[_i].width)], 0,
                    "y", i);
}

static gdnn_layer *both(gdnn_context *context, int row) {
    return CHAIN(context, gdnn_learned_positions(context, sizes[row].time + 2, sizes[row].width),
                 gdnn_sinusoidal_positions(context), gdnn_tanh(context));
}

TEST_EACH(gradients_match_differences, 3) {
    gdnn_tensor *x = input_of(_i);
    expect_right_gradients(KEEP(both(ctx, _i)), 1, &x);
}

TEST_EACH(training_gives_the_same_bits, COUNT(sizes)) {
    gdnn_tensor *x = input_of(_i);
    expect_same_bits(both, _i, 1, &x);
}

static void add_gradient_of_ones(gdnn_net *net, int64_t time) {
    const gdnn_tensor *ones = tensor_of((float[]){1, 1, 1}, SHAPE(1, time, 1));
    OK(gdnn_forward(net, ones, empty_tensor()));
    OK(gdnn_backward(net, ones, NULL));
}

TEST(rows_past_the_sequence_get_no_gradient) {
    gdnn_layer *layer = KEEP(gdnn_learned_positions(ctx, 3, 1));
    gdnn_net *net = KEEP(gdnn_net_create(ctx, layer));
    add_gradient_of_ones(net, 3);
    OK(gdnn_discard_gradients(layer));
    add_gradient_of_ones(net, 2);
    add_gradient_of_ones(net, 1);
    expect_equal(flat_gradients(layer), tensor_of((float[]){2, 1, 0}, SHAPE(3)));
}

TEST(bad_sizes_and_shapes_are_refused) {
    REFUSED(gdnn_learned_positions(ctx, 0, 4), GDNN_INVALID_ARGUMENT, "longest must be from 1");
    REFUSED(gdnn_learned_positions(ctx, 5, 0), GDNN_INVALID_ARGUMENT, "width must be from 1");
    gdnn_net *learned = KEEP(gdnn_net_create(ctx, KEEP(gdnn_learned_positions(ctx, 5, 4))));
    FAILS(gdnn_predict(learned, random_tensor(SHAPE(2, 6, 4)), empty_tensor()), GDNN_SHAPE_MISMATCH,
          "takes (batch, up to 5 steps, 4), got shape (2, 6, 4)");
    FAILS(gdnn_predict(learned, random_tensor(SHAPE(2, 5, 3)), empty_tensor()), GDNN_SHAPE_MISMATCH,
          "(2, 5, 3)");
    FAILS(gdnn_predict(learned, random_tensor(SHAPE(5, 4)), empty_tensor()), GDNN_SHAPE_MISMATCH, "(5, 4)");
    gdnn_net *waves = KEEP(gdnn_net_create(ctx, KEEP(gdnn_sinusoidal_positions(ctx))));
    FAILS(gdnn_predict(waves, random_tensor(SHAPE(5, 4)), empty_tensor()), GDNN_SHAPE_MISMATCH,
          "takes (batch, time, features), got shape (5, 4)");
}
