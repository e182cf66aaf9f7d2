#include "layers/passes.h"

#include <stdlib.h>

/* Between them: one element, ragged heads and bands, several blocks, a head wider than a panel, both layouts
 * of the weight, and heads so few and long that backward takes rounds. No `keys` is self-attention. */
static const struct size {
    int64_t batch, queries, keys, width, heads;
    bool causal, masked, no_bias;
    double dropout;
} sizes[] = {
    {1, 1, 0, 1, 1, .causal = false},
    {2, 5, 0, 6, 3, .no_bias = true},
    {3, 17, 0, 40, 2, .causal = true},
    {2, 64, 0, 32, 1, .causal = true, .dropout = 0.25},
    {1, 150, 0, 21, 3, .causal = true, .masked = true},
    {3, 70, 0, 16, 2, .masked = true, .dropout = 0.5},
    {1, 33, 0, 83, 1, .causal = false},
    {2, 3, 131, 18, 2, .causal = false},
    {3, 67, 9, 64, 4, .masked = true},
    {2, 90, 70, 10, 5, .causal = true, .no_bias = true},
    {2, 20, 70, 12, 1, .causal = true, .masked = true},
    {9, 30, 40, 24, 2, .masked = true},
    {5, 60, 0, 64, 4, .causal = true},
    {1, 530, 0, 4, 1, .causal = true, .dropout = 0.125},
    {2, 513, 600, 3, 1, .masked = true},
};

static gdnn_layer *attention_of(gdnn_context *context, const struct size *s) {
    const gdnn_attention_options options = {sizeof options, s->causal, s->keys > 0, s->masked, s->no_bias};
    gdnn_layer *layer = gdnn_attention(context, s->width, s->heads, &options);
    OK(gdnn_layer_set(layer, GDNN_DROPOUT_RATE, s->dropout));
    return layer;
}

static gdnn_layer *sized_attention(gdnn_context *context, int row) {
    return attention_of(context, &sizes[row]);
}

typedef struct inputs {
    int32_t count;
    gdnn_tensor *list[3];
    int32_t *mask;
} inputs;

/* The first example has padding anywhere, the second from halfway on, and the third is all padding. */
static inputs inputs_of(const struct size *s) {
    const int64_t keys = s->keys ? s->keys : s->queries;
    inputs in = {1, .list = {random_tensor(SHAPE(s->batch, s->queries, s->width))}};
    if (s->keys) in.list[in.count++] = random_tensor(SHAPE(s->batch, keys, s->width));
    if (!s->masked) return in;
    in.list[in.count] = random_indices(2, SHAPE(s->batch, keys));
    in.mask = gdnn_tensor_data(in.list[in.count++]);
    in.mask[0] = 1;
    for (int64_t i = keys; i < s->batch * keys; i++)
        in.mask[i] = i >= keys + keys / 2;
    return in;
}

static gdnn_tensor *predict(gdnn_layer *layer, const inputs *in) {
    gdnn_tensor *y = empty_tensor();
    OK(gdnn_predict_many(KEEP(gdnn_net_create(ctx, layer)), in->count, (const gdnn_tensor *const *)in->list,
                         1, &y));
    return y;
}

/* Row `first` on of a projection, on each row of x. The caller frees the result. */
static double *project(const struct size *s, const gdnn_tensor *x, const float *weight, const float *bias,
                       int64_t first) {
    double *y = calloc(gdnn_tensor_count(x), sizeof *y);
    for (int64_t i = 0; i < gdnn_tensor_count(x); i++) {
        const int64_t output = first + i % s->width;
        y[i] = bias ? bias[output] : 0;
        for (int64_t k = 0; k < s->width; k++)
            y[i] += (double)floats(x)[i - i % s->width + k] * weight[output * s->width + k];
    }
    return y;
}

/* One head's part of one row of `mixed`. All pointers are at that head's first column. */
static void mix(const struct size *s, int64_t seen, const int32_t *mask, const double *q, const double *k,
                const double *v, float *mixed) {
    const int64_t size = s->width / s->heads;
    double scores[600], largest = -INFINITY, sum = 0;
    for (int64_t key = 0; key < seen; key++) {
        scores[key] = mask && mask[key] ? -INFINITY : 0;
        for (int64_t i = 0; i < size; i++)
            scores[key] += q[i] * k[key * s->width + i] / sqrt(size);
        largest = fmax(largest, scores[key]);
    }
    for (int64_t key = 0; key < seen; key++)
        sum += scores[key] = exp(scores[key] - largest);
    for (int64_t i = 0; i < size; i++) {
        double total = 0;
        for (int64_t key = 0; key < seen; key++)
            total += scores[key] / sum * v[key * s->width + i];
        mixed[i] = isinf(largest) ? 0 : total;
    }
}

static void expect_float64_output(const struct size *s, gdnn_layer *layer, const inputs *in,
                                  double tolerance) {
    const int64_t width = s->width, keys = s->keys ? s->keys : s->queries;
    const float *weight = floats(parameter_of(layer, "in_proj_weight"));
    const float *bias = s->no_bias ? NULL : floats(parameter_of(layer, "in_proj_bias"));
    const gdnn_tensor *source = in->list[s->keys > 0];
    double *q = project(s, in->list[0], weight, bias, 0), *k = project(s, source, weight, bias, width),
           *v = project(s, source, weight, bias, 2 * width);
    gdnn_tensor *mixed = random_tensor(SHAPE(s->batch, s->queries, width));
    for (int64_t at = 0; at < gdnn_tensor_count(mixed); at += width / s->heads) {
        const int64_t first_key = at / width / s->queries * keys, query = at / width % s->queries;
        const int64_t head_at = first_key * width + at % width;
        mix(s, s->causal && query < keys ? query + 1 : keys, in->mask ? in->mask + first_key : NULL, q + at,
            k + head_at, v + head_at, floats(mixed) + at);
    }
    double *expected = project(s, mixed, floats(parameter_of(layer, "out_proj.weight")),
                               s->no_bias ? NULL : floats(parameter_of(layer, "out_proj.bias")), 0);
    FOR_EACH_ISA(isa) {
        const gdnn_tensor *y = predict(layer, in);
        expect_shape(y, SHAPE(s->batch, s->queries, width));
        for (int64_t i = 0; i < gdnn_tensor_count(y); i++)
            expect_near(floats(y)[i], expected[i], tolerance, gdnn_context_kernels(ctx), i);
    }
    free(q);
    free(k);
    free(v);
    free(expected);
}

/* As drawn, the biases are zero and the softmax nearly flat, which would hide mistakes. */
static gdnn_layer *sharp_attention(const struct size *s, float gain) {
    gdnn_layer *layer = KEEP(attention_of(ctx, s));
    gdnn_tensor *weights = flat_parameters(layer);
    for (int64_t i = 0; i < gdnn_tensor_count(weights); i++)
        floats(weights)[i] = random_float() * (i < 2 * s->width * s->width ? gain : 1) / sqrt(s->width);
    OK(gdnn_write_flat_parameters(layer, weights));
    return layer;
}

TEST_EACH(output_matches_float64, COUNT(sizes)) {
    const inputs in = inputs_of(&sizes[_i]);
    expect_float64_output(&sizes[_i], sharp_attention(&sizes[_i], 4), &in, 5e-6);
}

TEST(scores_in_the_thousands_do_not_overflow) {
    const struct size s = {2, 140, 0, 8, 2, .causal = true};
    const inputs in = inputs_of(&s);
    expect_float64_output(&s, sharp_attention(&s, 100), &in, 1e-3);
}

TEST_EACH(gradients_match_differences, COUNT(sizes)) {
    const inputs in = inputs_of(&sizes[_i]);
    expect_right_gradients(sharp_attention(&sizes[_i], 4), in.count, in.list);
}

TEST_EACH(training_gives_the_same_bits, COUNT(sizes)) {
    const inputs in = inputs_of(&sizes[_i]);
    expect_same_bits(sized_attention, _i, in.count, in.list);
}

/* Runs forward and then `repeats` backwards, with the output as its own gradient. Returns input 0's. */
static gdnn_tensor *differentiate(gdnn_layer *layer, const inputs *in, int repeats) {
    gdnn_net *net = KEEP(gdnn_net_create(ctx, layer));
    gdnn_tensor *y = empty_tensor(), *dx[3] = {empty_tensor()};
    OK(gdnn_forward_many(net, in->count, (const gdnn_tensor *const *)in->list, 1, &y, 0));
    for (int i = 0; i < repeats; i++)
        OK(gdnn_backward_many(net, 1, (const gdnn_tensor *[]){y}, in->count, dx, 0));
    return dx[0];
}

TEST_EACH(a_second_backward_doubles_the_gradients, COUNT(sizes)) {
    const inputs in = inputs_of(&sizes[_i]);
    gdnn_layer *layer = sharp_attention(&sizes[_i], 4);
    OK(gdnn_layer_set(layer, GDNN_DROPOUT_RATE, 0));
    const gdnn_tensor *dx = differentiate(layer, &in, 1), *once = flat_gradients(layer);
    OK(gdnn_discard_gradients(layer));
    expect_equal(differentiate(layer, &in, 2), dx);
    const gdnn_tensor *twice = flat_gradients(layer);
    for (int64_t i = 0; i < gdnn_tensor_count(once); i++)
        expect_near(floats(twice)[i], 2 * floats(once)[i], 1e-4, "gradient", i);
}

/* Alone, a long head is cut into groups; among many, it is not. */
TEST_EACH(rounds_give_the_gradient_of_one_pass, 2) {
    const struct size s = {8, 1050, 0, 2, 1, .causal = _i};
    inputs in = inputs_of(&s);
    gdnn_layer *layer = sharp_attention(&s, 4);
    const gdnn_tensor *among_many = differentiate(layer, &in, 1);
    in.list[0] = tensor_of(floats(in.list[0]), SHAPE(1, s.queries, 2));
    expect_close(differentiate(layer, &in, 1), tensor_of(floats(among_many), SHAPE(1, s.queries, 2)), 1e-4);
}

TEST_EACH(with_no_key_to_see_all_is_zero, 2) {
    const struct size s = {1, 70, 5, 12, 2, .masked = true, .no_bias = true};
    const int64_t keys = _i ? 0 : s.keys;
    inputs in = inputs_of(&s);
    in.list[1] = random_tensor(SHAPE(1, keys, 12));
    in.list[2] = KEEP(gdnn_tensor_wrap(ctx, GDNN_U8, SHAPE(1, keys), (uint8_t[]){1, 1, 1, 1, 1}));
    gdnn_layer *layer = sharp_attention(&s, 4);
    gdnn_net *net = KEEP(gdnn_net_create(ctx, layer));
    gdnn_tensor *y = empty_tensor(), *dx[] = {empty_tensor(), empty_tensor(), NULL};
    OK(gdnn_forward_many(net, 3, (const gdnn_tensor *const *)in.list, 1, &y, 0));
    OK(gdnn_backward_many(net, 1, (const gdnn_tensor *[]){random_tensor(SHAPE(1, 70, 12))}, 3, dx, 0));
    expect_shape(y, SHAPE(1, 70, 12));
    ck_assert(all_equal_to(y, 0));
    ck_assert(all_equal_to(dx[0], 0));
    ck_assert(all_equal_to(dx[1], 0));
    ck_assert(all_equal_to(flat_gradients(layer), 0));
}

TEST_EACH(empty_inputs_give_empty_outputs, 3) {
    const struct size s = {2 * _i, 3 * !_i, _i == 2 ? 5 : 0, 8, 2, .causal = _i < 2};
    const inputs in = inputs_of(&s);
    gdnn_layer *layer = sharp_attention(&s, 1);
    expect_shape(differentiate(layer, &in, 1), SHAPE(s.batch, s.queries, 8));
    ck_assert(all_equal_to(flat_gradients(layer), 0));
}

TEST(a_causal_prefix_gives_the_bits_of_the_whole) {
    OK(gdnn_context_set(ctx, GDNN_GEMM_BACKEND, GDNN_BACKEND_BUILTIN)); /* CBLAS promises no bits */
    const struct size s = {1, 200, 0, 24, 2, .causal = true};
    inputs in = inputs_of(&s);
    gdnn_layer *layer = sharp_attention(&s, 4);
    const float *x = floats(in.list[0]), *whole = floats(predict(layer, &in));
    for (int64_t length = 1; length < s.queries; length += 21) {
        in.list[0] = tensor_of(x, SHAPE(1, length, 24));
        expect_equal(predict(layer, &in), tensor_of(whole, SHAPE(1, length, 24)));
    }
}

TEST(nan_in_a_key_reaches_every_query) {
    const struct size s = {1, 20, 100, 8, 2, .causal = false};
    const inputs in = inputs_of(&s);
    floats(in.list[1])[70 * 8] = NAN;
    const gdnn_tensor *y = predict(sharp_attention(&s, 1), &in);
    for (int64_t i = 0; i < gdnn_tensor_count(y); i++)
        ck_assert(isnan(floats(y)[i]));
}

/* With equal scores and every value 1, an output is the share of its keys that were kept, over 1 - rate. */
TEST(dropout_drops_each_weight_by_its_own_chance) {
    const double rate = 0.25, keys = 192;
    const struct size s = {4, 192, 0, 2, 2, .dropout = rate};
    const inputs in = inputs_of(&s);
    gdnn_layer *layer = KEEP(attention_of(ctx, &s));
    OK(gdnn_write_flat_parameters(layer, tensor_of((float[24]){[16] = 1, 1, 1, 0, 0, 1}, SHAPE(24))));
    gdnn_tensor *y = empty_tensor();
    OK(gdnn_forward(KEEP(gdnn_net_create(ctx, layer)), in.list[0], y));
    const int64_t count = gdnn_tensor_count(y),
                  lags[] = {0, 1, 2, 2 * 64, 2 * 192}; /* head, query, band, example */
    for (int lag = 0; lag < COUNT(lags); lag++) {
        double covariance = 0;
        for (int64_t i = 0; i < count; i++)
            covariance += (floats(y)[i] - 1) * (floats(y)[(i + lags[lag]) % count] - 1) / count;
        ck_assert_double_eq_tol(covariance / (rate / (1 - rate) / keys), !lag, 0.12);
    }
    expect_near(floats(predict(layer, &in))[0], 1, 1e-6, "a prediction", 0);
}

TEST(parameters_start_as_in_pytorch) {
    gdnn_layer *layer = KEEP(gdnn_attention(ctx, 48, 4, NULL));
    const gdnn_tensor *weights[] = {parameter_of(layer, "in_proj_weight"),
                                    parameter_of(layer, "out_proj.weight")};
    const double bounds[] = {sqrt(6.0 / (48 + 144)), 1 / sqrt(48)};
    expect_shape(weights[0], SHAPE(144, 48));
    for (int w = 0; w < 2; w++) {
        double largest = 0;
        for (int64_t i = 0; i < gdnn_tensor_count(weights[w]); i++)
            largest = fmax(largest, fabsf(floats(weights[w])[i]));
        ck_assert_double_eq_tol(largest / bounds[w], 0.995, 0.0051);
    }
    ck_assert(all_equal_to(parameter_of(layer, "in_proj_bias"), 0));
    ck_assert(all_equal_to(parameter_of(layer, "out_proj.bias"), 0));
}

static double bytes_to_train(int64_t length) {
    gdnn_context *own = KEEP(counted_context());
    OK(gdnn_context_set(own, GDNN_THREADS, 2));
    gdnn_layer *layer = KEEP(attention_of(own, &(struct size){.width = 128, .heads = 4, .causal = true}));
    gdnn_net *net = KEEP(gdnn_net_create(own, layer));
    const gdnn_tensor *x = random_tensor(SHAPE(1, length, 128));
    const int64_t before = allocator.bytes;
    OK(gdnn_net_reserve(net, 1, &x, 0));
    return allocator.bytes - before;
}

TEST(memory_grows_no_faster_than_length) {
    const double small = bytes_to_train(512), large = bytes_to_train(5120);
    ck_assert_msg(small < large && large <= 10 * small, "%.0f bytes for 512 tokens, %.0f for 5,120", small,
                  large);
}

TEST(bad_sizes_and_options_are_refused) {
    REFUSED(gdnn_attention(ctx, 0, 1, NULL), GDNN_INVALID_ARGUMENT, "width must be from 1");
    REFUSED(gdnn_attention(ctx, 8, 0, NULL), GDNN_INVALID_ARGUMENT, "heads must be from 1");
    REFUSED(gdnn_attention(ctx, 10, 4, NULL), GDNN_INVALID_ARGUMENT, "4 heads do not divide a width of 10");
    ck_assert_ptr_null(gdnn_attention(ctx, INT32_MAX, 1, NULL));
    const gdnn_attention_options options = {sizeof options, .cross = 2};
    REFUSED(gdnn_attention(ctx, 8, 2, &options), GDNN_INVALID_ARGUMENT, "cross");
    FAILS(gdnn_layer_set(KEEP(gdnn_attention(ctx, 8, 2, NULL)), GDNN_DROPOUT_RATE, 1.5),
          GDNN_INVALID_ARGUMENT, "dropout");
}

static gdnn_status predict_with(int input, gdnn_tensor *tensor) {
    const struct size s = {2, 3, 5, 8, 2, .masked = true};
    inputs in = inputs_of(&s);
    in.list[input] = tensor;
    gdnn_net *net = KEEP(gdnn_net_create(ctx, KEEP(attention_of(ctx, &s))));
    return gdnn_predict_many(net, 3, (const gdnn_tensor *const *)in.list, 1,
                             (gdnn_tensor *[]){empty_tensor()});
}

TEST(inputs_that_do_not_fit_are_refused) {
    const gdnn_status mismatch = GDNN_SHAPE_MISMATCH;
    FAILS(predict_with(0, random_tensor(SHAPE(3, 8))), mismatch, "takes (batch, time, 8), got shape (3, 8)");
    FAILS(predict_with(0, random_tensor(SHAPE(2, 3, 7))), mismatch, "got shape (2, 3, 7)");
    FAILS(predict_with(1, random_tensor(SHAPE(1, 5, 8))), mismatch,
          "keys from (2, keys, 8), got shape (1, 5, 8)");
    FAILS(predict_with(1, random_tensor(SHAPE(2, 8))), mismatch, "keys from (2, keys, 8), got shape (2, 8)");
    FAILS(predict_with(1, random_tensor(SHAPE(2, 5, 7))), mismatch, "got shape (2, 5, 7)");
    FAILS(predict_with(2, random_indices(2, SHAPE(2, 3))), mismatch, "mask of shape (2, 5), got (2, 3)");
    FAILS(predict_with(2, random_indices(99, SHAPE(2, 5))), GDNN_INVALID_ARGUMENT, "attention");
}
