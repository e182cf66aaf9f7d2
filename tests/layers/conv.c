#include "core/system.h"
#include "layers/passes.h"
#include "net/net.h"

/* A height of 0 makes it 1-D. */
typedef struct geometry {
    int64_t batch, inputs, height, width, outputs, size[2];
    gdnn_conv_options options;
    bool transposed;
} geometry;

static const geometry cases[] = {
    {1, 1, 1, 1, 1, .size = {1, 1}},
    {3, 1, 13, 11, 6, .size = {5, 5}},
    {19, 6, 12, 12, 16, .size = {5, 5}},
    {35, 3, 9, 10, 7, .size = {3, 4}, {.padding = {2, 1}, .stride = {1, 2}, .dilation = {2, 1}}},
    {2, 3, 37, 41, 70, .size = {7, 7}, {.stride = {2, 2}, .padding = {3, 3}}},
    {2, 17, 9, 7, 33, .size = {3, 3}, {.stride = {2, 2}, .padding = {1, 1}, .no_bias = 1}},
    {3, 130, 5, 6, 67, .size = {1, 1}},
    {2, 20, 7, 7, 48, .size = {1, 1}, {.stride = {2, 2}}},
    {2, 5, 3, 4, 9, .size = {1, 1}, {.padding = {2, 3}}},
    {5, 70, 1, 1, 130, .size = {3, 3}, {.padding = {1, 1}}},
    {1, 600, 2, 3, 20, .size = {2, 2}, {.padding = {1, 0}}},
    {2, 24, 11, 9, 20, .size = {4, 2}, {.stride = {3, 5}, .padding = {1, 2}, .dilation = {2, 3}}},
    {1, 7, 12, 13, 5, .size = {9, 11}, {.padding = {4, 0}}},
    {21, 5, 3, 90, 11, .size = {2, 3}, {.padding = {1, 0}}},
    /* Groups, and depthwise. */
    {2, 12, 6, 7, 15, .size = {3, 2}, {.groups = 3, .padding = {1, 1}}},
    {2, 100, 5, 5, 90, .size = {3, 3}, {.groups = 2, .stride = {1, 2}}},
    {3, 5, 9, 8, 10, .size = {3, 3}, {.groups = 5, .padding = {1, 1}}},
    {3, 83, 19, 17, 83, .size = {3, 3}, {.groups = 83, .padding = {1, 1}}},
    {2, 32, 10, 11, 32, .size = {5, 5}, {.groups = 32, .stride = {2, 2}, .padding = {2, 2}}},
    {2, 7, 14, 9, 7, .size = {4, 3}, {.groups = 7, .stride = {4, 2}, .padding = {8, 3}, .dilation = {6, 4}}},
    /* Enough 3 x 3 windows for Winograd's algorithm. */
    {3, 16, 14, 14, 32, .size = {3, 3}},
    {2, 37, 17, 19, 21, .size = {3, 3}, {.padding = {1, 1}}},
    {4, 70, 8, 11, 130, .size = {3, 3}, {.padding = {2, 0}, .no_bias = 1}},
    {1, 16, 50, 47, 17, .size = {3, 3}, {.padding = {3, 1}}},
    /* 1-D. */
    {2, 1, 0, 2500, 4, .size = {15}, {.stride = {2}, .padding = {7}}},
    {2, 18, 0, 700, 35, .size = {3}, {.dilation = {64}, .padding = {64}}},
    {3, 2, 0, 5, 3, .size = {2}, {.dilation = {4000}, .padding = {3998}}},
    {2, 21, 0, 33, 21, .size = {4}, {.groups = 21, .dilation = {3}, .padding = {9}}},
    /* Transposed. */
    {18, 9, 4, 5, 2, .size = {4, 3}, {.stride = {2, 3}, .padding = {1, 1}, .output_padding = {1, 0}}, true},
    {2, 33, 5, 7, 18, .size = {2, 2}, {.stride = {2, 2}}, true},
    {3, 8, 6, 5, 3, .size = {4, 4}, {.stride = {2, 2}, .padding = {1, 1}}, true},
    {2,
     6,
     4,
     5,
     10,
     .size = {3, 2},
     {0, {3, 4}, {2, 0}, {2, 1}, .output_padding = {2, 3}, .groups = 2},
     true},
    {3, 20, 13, 14, 24, .size = {3, 3}, {.padding = {1, 0}}, true},
    {2, 4, 5, 5, 5, .size = {3, 3}, {.dilation = {2, 3}, .output_padding = {1, 2}}, true},
    {2, 19, 0, 300, 19, .size = {5}, {.stride = {4}, .padding = {1}, .groups = 19}, true},
    {2, 16, 0, 400, 2, .size = {8}, {.stride = {4}, .padding = {2}, .no_bias = 1}, true},
};

static gdnn_layer *conv_of(gdnn_context *context, const geometry *g) {
    gdnn_conv_options options = g->options;
    options.struct_size = sizeof options;
    if (!g->height)
        return (g->transposed ? gdnn_conv_transpose1d : gdnn_conv1d)(context, g->inputs, g->outputs,
                                                                     g->size[0], &options);
    return (g->transposed ? gdnn_conv_transpose2d : gdnn_conv2d)(context, g->inputs, g->outputs, g->size[0],
                                                                 g->size[1], &options);
}

static gdnn_tensor *input_of(const geometry *g) {
    return g->height ? random_tensor(SHAPE(g->batch, g->inputs, g->height, g->width))
                     : random_tensor(SHAPE(g->batch, g->inputs, g->width));
}

static int64_t or_one(int64_t option) {
    return option ? option : 1;
}

/* A tensor, and in float64 what the oracle makes of it or of its gradient. */
typedef struct side {
    const float *values;
    double *sums;
    int64_t channels, size[2];
} side;

static side side_of(const gdnn_tensor *values) {
    const int64_t *shape = gdnn_tensor_shape(values), count = gdnn_tensor_count(values);
    gdnn_tensor *sums = KEEP(gdnn_tensor_create(ctx, GDNN_F64, 1, &count));
    return (side){floats(values),
                  gdnn_tensor_data(sums),
                  shape[1],
                  {shape[2], gdnn_tensor_rank(values) == 4 ? shape[3] : 1}};
}

/* Each term joins a pixel of the side that windows sweep, one of the other side, and a weight. It adds the
 * product of any two to the sum of the third. */
static void add_terms(const geometry *g, side swept, side other, side weight) {
    const gdnn_conv_options *o = &g->options;
    const int64_t taps = weight.size[0] * weight.size[1], pixels = other.size[0] * other.size[1];
    for (int64_t at = 0; at < g->batch * other.channels * pixels; at++) {
        const int64_t image = at / pixels / other.channels, filter = at / pixels % other.channels;
        const int64_t first =
            image * swept.channels + filter / (other.channels / or_one(o->groups)) * weight.channels;
        for (int64_t tap = 0; tap < taps; tap++) {
            const int64_t row = at % pixels / other.size[1] * or_one(o->stride[0]) +
                                tap / weight.size[1] * or_one(o->dilation[0]) - o->padding[0];
            const int64_t column = at % other.size[1] * or_one(o->stride[1]) +
                                   tap % weight.size[1] * or_one(o->dilation[1]) - o->padding[1];
            if (row < 0 || row >= swept.size[0] || column < 0 || column >= swept.size[1]) continue;
            for (int64_t c = 0; c < weight.channels; c++) {
                const int64_t s = ((first + c) * swept.size[0] + row) * swept.size[1] + column,
                              w = (filter * weight.channels + c) * taps + tap;
                other.sums[at] += (double)swept.values[s] * weight.values[w];
                swept.sums[s] += (double)other.values[at] * weight.values[w];
                weight.sums[w] += (double)other.values[at] * swept.values[s];
            }
        }
    }
}

/* The error may be a small share of the largest sum. */
static void expect_sums(const gdnn_tensor *actual, const double *sums, double times, const char *what) {
    double largest = 1e-9;
    for (int64_t i = 0; i < gdnn_tensor_count(actual); i++)
        largest = fmax(largest, fabs(sums[i]));
    for (int64_t i = 0; i < gdnn_tensor_count(actual); i++)
        if (!(fabs(floats(actual)[i] / times - sums[i]) <= 5e-6 * largest))
            ck_abort_msg("%s[%lld] is %g, not %g, on %s", what, (long long)i, floats(actual)[i] / times,
                         sums[i], gdnn_context_kernels(ctx));
}

static void expect_output_sizes(const geometry *g, side x, side y) {
    const gdnn_conv_options *o = &g->options;
    ck_assert_int_eq(y.channels, g->outputs);
    for (int axis = 0; axis < (g->height ? 2 : 1); axis++) {
        const int64_t more = (g->size[axis] - 1) * or_one(o->dilation[axis]) - 2 * o->padding[axis];
        const int64_t steps = x.size[axis] - 1, stride = or_one(o->stride[axis]);
        ck_assert_int_eq(y.size[axis], 1 + (g->transposed ? steps * stride + more + o->output_padding[axis]
                                                          : (steps - more) / stride));
    }
}

static const gdnn_tensor *operand(const gdnn_tensor *values, int64_t precision) {
    if (precision == GDNN_FLOAT32) return values;
    gdnn_tensor *copy = tensor_of(floats(values), gdnn_tensor_rank(values), gdnn_tensor_shape(values));
    for (int64_t i = 0; i < gdnn_tensor_count(copy); i++)
        floats(copy)[i] = to_bfloat16(floats(copy)[i]);
    return copy;
}

static void expect_float64_sums(const geometry *g, int64_t precision) {
    gdnn_layer *layer = KEEP(conv_of(ctx, g));
    gdnn_net *net = KEEP(gdnn_net_create(ctx, layer));
    OK(gdnn_net_set(net, GDNN_PRECISION, precision));
    gdnn_tensor *x = input_of(g), *y = empty_tensor(), *dx = empty_tensor();
    gdnn_tensor *bias = random_tensor(SHAPE(g->outputs)),
                *weight = random_like(parameter_of(layer, "weight"));
    OK(gdnn_write_parameter(layer, "weight", weight));
    if (!g->options.no_bias) OK(gdnn_write_parameter(layer, "bias", bias));
    OK(gdnn_predict(net, x, y));
    gdnn_tensor *dy = random_like(y);

    const side input = side_of(operand(x, precision)), output = side_of(operand(dy, precision)),
               weights = side_of(operand(weight, precision));
    expect_output_sizes(g, input, output);
    add_terms(g, g->transposed ? output : input, g->transposed ? input : output, weights);
    double *bias_sums = gdnn_tensor_data(KEEP(gdnn_tensor_create(ctx, GDNN_F64, 1, &g->outputs)));
    for (int64_t i = 0; i < gdnn_tensor_count(y) && !g->options.no_bias; i++) {
        const int64_t channel = i / (output.size[0] * output.size[1]) % g->outputs;
        output.sums[i] += floats(bias)[channel];
        bias_sums[channel] += floats(dy)[i];
    }

    for (int32_t kernels = GDNN_KERNELS_PORTABLE, runs = 1; kernels <= GDNN_LAST_ISA; kernels++) {
        /* bfloat16 has one set of kernels, so its runs differ in their threads. */
        if (precision == GDNN_BFLOAT16)
            OK(gdnn_context_set(ctx, GDNN_THREADS, runs));
        else if (gdnn_context_set(ctx, GDNN_KERNELS, kernels))
            continue;
        OK(gdnn_forward(net, x, y));
        expect_sums(y, output.sums, 1, "y");
        OK(gdnn_backward(net, dy, dx));
        expect_sums(dx, input.sums, 1, "dx");
        expect_sums(gradient_of(layer, "weight"), weights.sums, runs, "dweight"); /* the runs add up */
        if (!g->options.no_bias) expect_sums(gradient_of(layer, "bias"), bias_sums, runs, "dbias");
        runs++;
    }
}

TEST_EACH(outputs_and_gradients_match_float64_sums, COUNT(cases)) {
    expect_float64_sums(&cases[_i], GDNN_FLOAT32);
}

/* All three products of each gain from bfloat16. */
static const geometry rounded_cases[] = {
    {3, 34, 16, 16, 70, .size = {3, 3}, {.stride = {2, 2}, .padding = {1, 1}}},
    {4, 130, 8, 8, 150, .size = {1, 1}},
    {4, 1040, 8, 8, 64, .size = {1, 1}, {.no_bias = 1}},
    {2, 16, 16, 16, 18, .size = {5, 4}, {.padding = {2, 0}}},
    {2, 44, 16, 16, 60, .size = {3, 2}, {.groups = 2, .padding = {1, 1}}},
    {2, 72, 0, 304, 66, .size = {3}, {.dilation = {64}, .padding = {64}}},
    {3, 66, 8, 8, 40, .size = {4, 4}, {.stride = {2, 2}, .padding = {1, 1}}, true},
};

TEST_EACH(bfloat16_matches_float64_sums_of_rounded_operands, COUNT(rounded_cases)) {
    SKIP_UNLESS(gdnn_context_has_bfloat16(ctx));
    expect_float64_sums(&rounded_cases[_i], GDNN_BFLOAT16);
}

/* The activations on both sides become epilogues, and the first layer makes the convolution pass a gradient
 * on. */
static gdnn_layer *between_activations(gdnn_context *context, int row) {
    gdnn_layer *(*activation)(gdnn_context *) = row < COUNT(cases) ? gdnn_relu : gdnn_silu;
    const geometry *g = &cases[row % COUNT(cases)];
    const geometry mix = {.inputs = g->inputs, .height = g->height, .outputs = g->inputs, .size = {1, 1}};
    gdnn_layer *first = conv_of(context, &mix), *second = conv_of(context, g);
    return CHAIN(context, first, activation(context), second, activation(context));
}

TEST_EACH(smooth_gradients_match_differences, COUNT(cases)) {
    geometry small = cases[_i];
    small.batch = 1;
    gdnn_tensor *x = input_of(&small);
    expect_right_gradients(KEEP(between_activations(ctx, COUNT(cases) + _i)), 1, &x);
}

/* Dropout at rate 0 keeps an activation from being fused. */
TEST_EACH(fusing_a_relu_changes_no_bits, COUNT(cases)) {
    gdnn_layer *conv = KEEP(conv_of(ctx, &cases[_i]));
    gdnn_layer *first = KEEP(conv_of(
        ctx, &(geometry){0, cases[_i].inputs, cases[_i].height, 0, cases[_i].inputs, .size = {1, 1}}));
    gdnn_layer *models[] = {
        KEEP(CHAIN(ctx, gdnn_layer_retain(first), gdnn_relu(ctx), gdnn_layer_retain(conv), gdnn_relu(ctx))),
        KEEP(CHAIN(ctx, gdnn_layer_retain(first), gdnn_relu(ctx), gdnn_dropout(ctx, 0),
                   gdnn_layer_retain(conv), gdnn_dropout(ctx, 0), gdnn_relu(ctx)))};
    gdnn_tensor *x = input_of(&cases[_i]), *y[] = {empty_tensor(), empty_tensor()},
                *dx[] = {empty_tensor(), empty_tensor()};
    for (int i = 0; i < 2; i++) {
        gdnn_net *net = KEEP(gdnn_net_create(ctx, models[i]));
        OK(gdnn_forward(net, x, y[i]));
        OK(gdnn_backward(net, y[i], dx[i]));
    }
    expect_equal(y[0], y[1]);
    expect_equal(dx[0], dx[1]);
}

TEST_EACH(folding_a_batch_norm_changes_no_bits, 2 * COUNT(cases)) {
    const geometry *g = &cases[_i / 2];
    gdnn_layer *conv = conv_of(ctx, g), *norm = gdnn_batch_norm(ctx, g->outputs, NULL);
    gdnn_layer *model = KEEP(CHAIN(ctx, conv, norm, _i % 2 ? gdnn_relu(ctx) : gdnn_silu(ctx)));
    OK(gdnn_write_parameter(norm, "weight", random_tensor(SHAPE(g->outputs))));
    OK(gdnn_write_parameter(norm, "bias", random_tensor(SHAPE(g->outputs))));
    OK(gdnn_write_parameter(norm, "running_mean", random_tensor(SHAPE(g->outputs))));
    gdnn_net *net = KEEP(gdnn_net_create(ctx, model));
    ck_assert(net->plan.nodes[3]->is_folded);
    const gdnn_tensor *x = input_of(g);
    gdnn_tensor *folded = empty_tensor(), *apart = empty_tensor();
    OK(gdnn_predict(net, x, folded));
    OK(gdnn_forward_many(net, 1, &x, 1, &apart, GDNN_EVALUATION));
    expect_equal(folded, apart);
}

TEST_EACH(training_gives_the_same_bits, COUNT(cases)) {
    gdnn_tensor *x = input_of(&cases[_i]);
    expect_same_bits(between_activations, COUNT(cases) + _i, 1, &x);
}

TEST(impossible_settings_are_refused_with_the_numbers) {
    static const struct {
        gdnn_conv_options options;
        bool transposed;
        const char *words;
    } rows[] = {
        {{.groups = 4}, false, "conv: 4 groups do not divide 6 inputs and 8 outputs"},
        {{.groups = 3}, false, "3 groups do not divide 6 inputs and 8 outputs"},
        {{.groups = -2}, true, "conv_transpose: groups must be from 1 to 2147483647, got -2"},
        {{.stride = {1, -3}}, false, "stride must be from 1 to 2147483647, got -3"},
        {{.padding = {-1}}, false, "padding must be from 0 to 2147483647, got -1"},
        {{.dilation = {INT64_MAX}}, false, "dilation must be from 1 to 2147483647, got 9223372036854775807"},
        {{.stride = {2}, .output_padding = {1}},
         false,
         "only a transposed convolution takes output_padding, got 1"},
        {{.stride = {2}, .output_padding = {2}},
         true,
         "output_padding 2 must be less than stride 2 or dilation 1"},
        {{.no_bias = 2}, false, "no_bias"},
    };
    for (int i = 0; i < COUNT(rows); i++)
        REFUSED(conv_of(ctx, &(geometry){1, 6, 1, 1, 8, {3, 3}, rows[i].options, rows[i].transposed}),
                GDNN_INVALID_ARGUMENT, rows[i].words);
    REFUSED(gdnn_conv1d(ctx, 0, 8, 3, NULL), GDNN_INVALID_ARGUMENT, "inputs must be from 1");
    REFUSED(gdnn_conv1d(ctx, 6, -8, 3, NULL), GDNN_INVALID_ARGUMENT, "outputs must be from 1");
    REFUSED(gdnn_conv2d(ctx, 6, 8, 3, 0, NULL), GDNN_INVALID_ARGUMENT,
            "size must be from 1 to 2147483647, got 0");
    REFUSED(gdnn_conv2d(ctx, INT32_MAX, INT32_MAX, INT32_MAX, INT32_MAX, NULL), GDNN_INVALID_ARGUMENT,
            "2147483647");
}

static gdnn_status predict(const geometry *g, int32_t rank, const int64_t *shape) {
    return try_predict(conv_of(ctx, g), random_tensor(rank, shape));
}

TEST(impossible_inputs_are_refused_with_the_numbers) {
    const geometry plain = {1, 3, 1, 1, 4, {3, 5}, .options = {.dilation = {1, 2}, .padding = {0, 1}}};
    FAILS(predict(&plain, SHAPE(2, 5, 9, 9)), GDNN_SHAPE_MISMATCH,
          "takes 3 channels, got 5 in shape (2, 5, 9, 9)");
    FAILS(predict(&plain, SHAPE(3, 9, 9)), GDNN_SHAPE_MISMATCH,
          "takes (batch, channels, height, width), got shape (3, 9, 9)");
    FAILS(predict(&plain, SHAPE(2, 3, 9, 0)), GDNN_SHAPE_MISMATCH, "only the batch may be empty");
    FAILS(predict(&plain, SHAPE(2, 3, 9, 6)), GDNN_SHAPE_MISMATCH,
          "a window spans 9 positions, but axis 3 of shape (2, 3, 9, 6) has 8 with its padding");
    const geometry cropped = {1, 3, 0, 1, 4, {3}, {.padding = {3}}, true};
    FAILS(predict(&cropped, SHAPE(1, 3, 4)), GDNN_SHAPE_MISMATCH, "padding 3 leaves none of the 6 positions");
    FAILS(predict(&cropped, SHAPE(3, 4)), GDNN_SHAPE_MISMATCH, "takes (batch, channels, length)");
    const geometry padded = {1, 1, 1, 1, 1, {1, 1}, .options = {.padding = {INT32_MAX, INT32_MAX}}};
    FAILS(predict(&padded, SHAPE(1, 1, 1, 1)), GDNN_INVALID_ARGUMENT, "the limit is 2^48 elements");
    const geometry spread = {1, 1, 0, 1, 1, {1}, {.stride = {INT32_MAX}}, true};
    FAILS(predict(&spread, SHAPE(1, 1, 200000)), GDNN_INVALID_ARGUMENT, "gives too many elements");
}

/* 256 x 256 x 65,536 is 2^32. */
TEST(a_size_past_32_bits_does_not_wrap) {
    gdnn_net *net = KEEP(gdnn_net_create(ctx, KEEP(gdnn_conv2d(ctx, 1, 65536, 1, 1, NULL))));
    const gdnn_tensor *x = random_tensor(SHAPE(1, 1, 256, 256));
    allocator.fail_at = allocator.calls;
    allocator.keep_failing = true;
    OK(gdnn_net_take_shapes(net, 1, &x, GDNN_PREDICTING));
    ck_assert_int_eq(net->plan.outputs.nodes[0]->op.output.count, (int64_t)1 << 32);
    ck_assert_uint_ge(net->plan.arena_bytes, (size_t)4 << 32);
    FAILS(gdnn_net_reserve(net, 1, &x, GDNN_PREDICT_ONLY), GDNN_OUT_OF_MEMORY, "out of memory");
}

TEST_EACH(an_empty_batch_gives_zero_gradients, 2) {
    gdnn_layer *layer = KEEP(conv_of(ctx, &(geometry){0, 16, 8, 8, 16, {3, 3}, .transposed = _i}));
    gdnn_net *net = KEEP(gdnn_net_create(ctx, layer));
    gdnn_tensor *y = empty_tensor();
    for (int64_t batch = 9; batch >= 0; batch -= 9) {
        OK(gdnn_discard_gradients(layer));
        OK(gdnn_forward(net, random_tensor(SHAPE(batch, 16, 8, 8)), y));
        OK(gdnn_backward(net, y, empty_tensor()));
    }
    ck_assert(all_equal_to(flat_gradients(layer), 0));
}
