#include "layers/passes.h"

#include <stdio.h>

#define WIDEST 720

typedef gdnn_layer *cell_maker(gdnn_context *, int64_t, int64_t, const gdnn_recurrent_options *);

/* Between them these take each path: ragged vectors and panels, one band and many, several chunks, and
 * products that the threads share. */
static const struct size {
    cell_maker *make;
    int64_t batch, time, inputs, hidden;
    gdnn_recurrent_options options;
} sizes[] = {
    {gdnn_rnn, 1, 2, 1, 1, {0}},
    {gdnn_rnn, 3, 5, 4, 17, {.layers = 2, .bidirectional = 1}},
    {gdnn_rnn, 5, 7, 18, 70, {.takes_lengths = 1, .no_bias = 1}},
    {gdnn_lstm, 1, 140, 3, 16, {0}},
    {gdnn_lstm, 4, 6, 5, 7, {.layers = 4, .bidirectional = 1, .takes_lengths = 1}},
    {gdnn_lstm, 21, 15, 33, 37, {.takes_lengths = 1}},
    {gdnn_gru, 2, 3, 70, 9, {.layers = 2, .no_bias = 1}},
    {gdnn_gru, 53, 11, 2, 24, {.bidirectional = 1, .takes_lengths = 1}},
    {gdnn_gru, 1, 9, 1, 66, {0}},
    {gdnn_rnn, 2, 4, 3, 18, {.relu = 1}},
    /* From here on, too large for finite differences. */
    {gdnn_lstm, 32, 20, 32, 128, {0}},
    {gdnn_gru, 800, 2, 3, 5, {.layers = 2}},
    {gdnn_lstm, 3, 4, 9, 260, {.takes_lengths = 1}},
    {gdnn_lstm, 44, 2, 3, 200, {0}}, /* two groups, whose products five threads share */
    {gdnn_gru, 7, 2, 5, WIDEST, {0}},
};
#define SMALL_SIZES 10

static gdnn_layer *make(gdnn_context *context, int row) {
    gdnn_recurrent_options options = sizes[row].options;
    options.struct_size = sizeof options;
    gdnn_layer *layer = sizes[row].make(context, sizes[row].inputs, sizes[row].hidden, &options);
    OK(gdnn_layer_set(layer, GDNN_DROPOUT_RATE, 0.25));
    return layer;
}

static int64_t length_of(const struct size *s, gdnn_tensor *const *inputs, int64_t sequence) {
    return s->options.takes_lengths ? ((int32_t *)gdnn_tensor_data(inputs[1]))[sequence] : s->time;
}

/* Returns their count. Lengths include none and all of the steps. */
static int32_t make_inputs(const struct size *s, gdnn_tensor *inputs[2]) {
    inputs[0] = random_tensor(SHAPE(s->batch, s->time, s->inputs));
    inputs[1] = random_indices(s->time + 1, SHAPE(s->batch));
    int32_t *lengths = gdnn_tensor_data(inputs[1]);
    lengths[0] = 0;
    lengths[s->batch - 1] = s->time;
    return 1 + s->options.takes_lengths;
}

static const float *parameter(gdnn_layer *layer, const char *stem, int level, int direction) {
    char name[40];
    snprintf(name, sizeof name, "%s_l%d%s", stem, level, direction ? "_reverse" : "");
    gdnn_tensor *values = empty_tensor();
    return gdnn_read_parameter(layer, name, values) ? NULL : floats(values);
}

static void affine(int64_t rows, int64_t width, const float *weight, const float *bias, const float *x,
                   double *sums) {
    for (int64_t i = 0; i < rows; i++) {
        sums[i] = bias ? bias[i] : 0;
        for (int64_t k = 0; k < width; k++)
            sums[i] += (double)weight[i * width + k] * x[k];
    }
}

/* One unit's step, as PyTorch's manual gives it. The gates are n apart in `a` and `b`. */
static double cell(const struct size *s, const double *a, const double *b, double h, double *c) {
    const int64_t n = s->hidden;
    if (s->make == gdnn_rnn) return s->options.relu ? fmax(0, a[0] + b[0]) : tanh(a[0] + b[0]);
    const double first = sigmoid(a[0] + b[0]), second = sigmoid(a[n] + b[n]);
    if (s->make == gdnn_gru) return (1 - second) * tanh(a[2 * n] + first * b[2 * n]) + second * h;
    *c = second * *c + first * tanh(a[2 * n] + b[2 * n]);
    return sigmoid(a[3 * n] + b[3 * n]) * tanh(*c);
}

/* Writes one direction's part of y, and its last h. */
static void sweep(const struct size *s, gdnn_layer *layer, int level, int direction,
                  gdnn_tensor *const *inputs, gdnn_tensor *y, float *last) {
    static double a[4 * WIDEST], b[4 * WIDEST];
    const int64_t width = gdnn_tensor_shape(inputs[0])[2], stride = gdnn_tensor_shape(y)[2];
    const int64_t rows = s->hidden * (s->make == gdnn_lstm ? 4 : s->make == gdnn_gru ? 3 : 1);
    const float *w_ih = parameter(layer, "weight_ih", level, direction);
    const float *w_hh = parameter(layer, "weight_hh", level, direction);
    const float *b_ih = parameter(layer, "bias_ih", level, direction);
    const float *b_hh = parameter(layer, "bias_hh", level, direction);
    for (int64_t i = 0; i < s->batch; i++) {
        float *h = last + i * s->hidden;
        double c[WIDEST] = {0};
        for (int64_t step = 0, length = length_of(s, inputs, i); step < length; step++) {
            const int64_t at = i * s->time + (direction ? length - 1 - step : step);
            affine(rows, width, w_ih, b_ih, floats(inputs[0]) + at * width, a);
            affine(rows, s->hidden, w_hh, b_hh, h, b);
            for (int64_t j = 0; j < s->hidden; j++)
                floats(y)[at * stride + direction * s->hidden + j] = h[j] =
                    cell(s, a + j, b + j, h[j], c + j);
        }
    }
}

TEST_EACH(output_and_state_match_a_float64_recurrence, COUNT(sizes)) {
    const struct size *s = &sizes[_i];
    const int levels = s->options.layers ? s->options.layers : 1, directions = 1 + s->options.bidirectional;
    gdnn_layer *layer = KEEP(make(ctx, _i));
    gdnn_net *net = KEEP(gdnn_net_create(ctx, layer));
    gdnn_tensor *inputs[2], *y = empty_tensor(), *h = empty_tensor(), *kept = empty_tensor();
    const int32_t count = make_inputs(s, inputs);
    OK(gdnn_predict_many(net, count, (const gdnn_tensor *const *)inputs, 1, &y));
    OK(gdnn_read_state(net, "h", h));
    OK(gdnn_forward_many(net, count, (const gdnn_tensor *const *)inputs, 1, &kept, GDNN_EVALUATION));
    expect_equal(kept, y);
    OK(gdnn_read_state(net, "h", kept));
    expect_equal(kept, h);

    gdnn_tensor *last = zeros(SHAPE(levels * directions, s->batch, s->hidden));
    for (int level = 0; level < levels; level++) {
        gdnn_tensor *output = zeros(SHAPE(s->batch, s->time, directions * s->hidden));
        for (int d = 0; d < directions; d++)
            sweep(s, layer, level, d, inputs, output,
                  floats(last) + (level * directions + d) * s->batch * s->hidden);
        inputs[0] = output;
    }
    expect_close(y, inputs[0], 1e-5);
    expect_close(h, last, 1e-5);
}

TEST_EACH(gradients_match_differences, SMALL_SIZES) {
    gdnn_tensor *inputs[2];
    const int32_t count = make_inputs(&sizes[_i], inputs);
    expect_right_gradients(KEEP(make(ctx, _i)), count, inputs);
}

TEST_EACH(training_gives_the_same_bits, COUNT(sizes)) {
    gdnn_tensor *inputs[2];
    const int32_t count = make_inputs(&sizes[_i], inputs);
    expect_same_bits(make, _i, count, inputs);
}

/* Runs forward and backward, with y as its own gradient, and returns the input's. */
static gdnn_tensor *differentiate(gdnn_net *net, int32_t count, gdnn_tensor *const *inputs) {
    gdnn_tensor *y = empty_tensor(), *dx[2] = {empty_tensor(), NULL};
    OK(gdnn_forward_many(net, count, (const gdnn_tensor *const *)inputs, 1, &y, GDNN_EVALUATION));
    OK(gdnn_backward_many(net, 1, (const gdnn_tensor *[]){y}, count, dx, 0));
    return dx[0];
}

/* One sequence at a time takes the path that finite differences have checked, whatever the size. */
TEST_EACH(a_batch_has_the_gradients_of_its_sequences, COUNT(sizes)) {
    const struct size *s = &sizes[_i];
    gdnn_layer *layer = KEEP(make(ctx, _i));
    gdnn_net *net = KEEP(gdnn_net_create(ctx, layer));
    gdnn_tensor *inputs[2], *y = empty_tensor(), *dx[2] = {empty_tensor(), NULL};
    const int32_t count = make_inputs(s, inputs);
    const float *whole_dx = floats(differentiate(net, count, inputs));
    gdnn_tensor *whole = flat_gradients(layer);
    OK(gdnn_discard_gradients(layer));
    gdnn_tensor *one[] = {zeros(SHAPE(1, s->time, s->inputs)), random_indices(1, SHAPE(1))};
    for (int64_t i = 0, size = s->time * s->inputs; i < s->batch; i++) {
        memcpy(floats(one[0]), floats(inputs[0]) + i * size, size * sizeof(float));
        *(int32_t *)gdnn_tensor_data(one[1]) = length_of(s, inputs, i);
        OK(gdnn_forward_many(net, count, (const gdnn_tensor *const *)one, 1, &y, GDNN_EVALUATION));
        OK(gdnn_backward_many(net, 1, (const gdnn_tensor *[]){y}, count, dx, 0));
        for (int64_t j = 0; j < size; j++)
            expect_near(floats(dx[0])[j], whole_dx[i * size + j], 1e-5, "dx", j);
    }
    expect_close(flat_gradients(layer), whole, 1e-4);
}

TEST(padding_is_never_read) {
    const struct size *s = &sizes[4];
    gdnn_layer *layer = KEEP(make(ctx, 4));
    gdnn_net *net = KEEP(gdnn_net_create(ctx, layer));
    gdnn_tensor *inputs[2];
    make_inputs(s, inputs);
    gdnn_tensor *dx = differentiate(net, 2, inputs), *gradients = flat_gradients(layer);
    OK(gdnn_discard_gradients(layer));
    for (int64_t i = 0; i < gdnn_tensor_count(inputs[0]); i++)
        if (i / s->inputs % s->time >= length_of(s, inputs, i / s->inputs / s->time))
            floats(inputs[0])[i] = NAN;
    expect_equal(differentiate(net, 2, inputs), dx);
    expect_equal(flat_gradients(layer), gradients);
}

TEST(dropout_comes_between_layers_only) {
    gdnn_tensor *x = random_tensor(SHAPE(2, 3, 4)), *y = empty_tensor(), *other = empty_tensor();
    gdnn_layer *layer =
        KEEP(gdnn_gru(ctx, 4, 5, &(gdnn_recurrent_options){sizeof(gdnn_recurrent_options), .layers = 2}));
    OK(gdnn_layer_set(layer, GDNN_DROPOUT_RATE, 1));
    gdnn_net *net = KEEP(gdnn_net_create(ctx, layer));
    OK(gdnn_forward(net, x, y));
    OK(gdnn_forward(net, random_tensor(SHAPE(2, 3, 4)), other));
    expect_equal(y, other);
    ck_assert(floats(y)[0] != 0);
}

TEST(no_steps_give_zero_gradients) {
    gdnn_layer *model = KEEP(CHAIN(ctx, gdnn_lstm(ctx, 2, 3, NULL), gdnn_last_step(ctx)));
    run_round_trip(model, random_tensor(SHAPE(3, 1, 2)), 0);
    expect_equal(run_round_trip(model, zeros(SHAPE(3, 0, 2)), 0).y, zeros(SHAPE(3, 3)));
    ck_assert(all_equal_to(flat_gradients(model), 0));
}

TEST(last_step_takes_each_sequence_at_its_length) {
    gdnn_layer *model = KEEP(gdnn_graph(ctx, "x, lengths", "last"));
    gdnn_connect(model, "last", gdnn_last_step(ctx), "x, lengths");
    gdnn_tensor *y = empty_tensor();
    gdnn_tensor *inputs[] = {tensor_of((float[]){1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}, SHAPE(3, 2, 2)),
                             KEEP(gdnn_tensor_wrap(ctx, GDNN_I64, SHAPE(3), ((int64_t[]){1, 0, 2})))};
    OK(gdnn_predict_many(KEEP(gdnn_net_create(ctx, model)), 2, (const gdnn_tensor *const *)inputs, 1, &y));
    expect_equal(y, tensor_of((float[]){1, 2, 0, 0, 11, 12}, SHAPE(3, 2)));
    expect_right_gradients(model, 2, inputs);

    gdnn_layer *alone = KEEP(gdnn_last_step(ctx));
    OK(gdnn_predict(KEEP(gdnn_net_create(ctx, alone)), inputs[0], y));
    expect_equal(y, tensor_of((float[]){3, 4, 7, 8, 11, 12}, SHAPE(3, 2)));
    expect_right_gradients(alone, 1, inputs);
}

#define OPTIONS(...) (&(gdnn_recurrent_options){sizeof(gdnn_recurrent_options), __VA_ARGS__})

TEST(bad_options_are_refused) {
    REFUSED(gdnn_lstm(ctx, 0, 4, NULL), GDNN_INVALID_ARGUMENT, "lstm: inputs must be from 1");
    REFUSED(gdnn_gru(ctx, 4, -1, NULL), GDNN_INVALID_ARGUMENT, "gru: hidden must be from 1");
    REFUSED(gdnn_rnn(ctx, 4, 4, OPTIONS(.layers = 1025)), GDNN_INVALID_ARGUMENT, "from 1 to 1024, got 1025");
    REFUSED(gdnn_rnn(ctx, 4, 4, OPTIONS(.layers = -1)), GDNN_INVALID_ARGUMENT, "from 1 to 1024, got -1");
    REFUSED(gdnn_gru(ctx, 4, 4, OPTIONS(.relu = 1)), GDNN_INVALID_ARGUMENT, "relu is an option of gdnn_rnn");
    REFUSED(gdnn_gru(ctx, 4, 4, OPTIONS(.bidirectional = 2)), GDNN_INVALID_ARGUMENT, "bidirectional");
    ck_assert(!gdnn_lstm(ctx, INT32_MAX, INT32_MAX, NULL));
}

TEST(bad_inputs_are_refused) {
    gdnn_net *net = KEEP(gdnn_net_create(ctx, KEEP(gdnn_gru(ctx, 4, 5, OPTIONS(.takes_lengths = 1)))));
    gdnn_tensor *x = random_tensor(SHAPE(2, 3, 4)), *y = empty_tensor();
    gdnn_tensor *lengths = KEEP(gdnn_tensor_wrap(ctx, GDNN_I32, SHAPE(2), ((int32_t[]){3, 4})));
#define PREDICT(...) gdnn_predict_many(net, 2, (const gdnn_tensor *[]){__VA_ARGS__}, 1, &y)
    FAILS(PREDICT(random_tensor(SHAPE(2, 4)), lengths), GDNN_SHAPE_MISMATCH,
          "(batch, time, features), got shape (2, 4)");
    FAILS(PREDICT(random_tensor(SHAPE(2, 3, 6)), lengths), GDNN_SHAPE_MISMATCH, "takes 4 features, got 6");
    FAILS(PREDICT(x, random_indices(3, SHAPE(3))), GDNN_SHAPE_MISMATCH, "lengths of shape (2), got (3)");
    FAILS(PREDICT(x, random_indices(3, SHAPE(2, 1))), GDNN_SHAPE_MISMATCH, "shape (2), got (2, 1)");
    FAILS(try_predict(gdnn_last_step(ctx), random_tensor(SHAPE(2, 4))), GDNN_SHAPE_MISMATCH,
          "got shape (2, 4)");
    FAILS(try_predict(gdnn_rnn(ctx, 1, 256, NULL), random_tensor(SHAPE(0, (int64_t)1 << 40, 1))),
          GDNN_INVALID_ARGUMENT, "the limit is 2^48 elements");
    FAILS(PREDICT(x, lengths), GDNN_INVALID_ARGUMENT, "from 0 to 3, got 4 at position 1");
}
