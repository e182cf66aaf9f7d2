#include "support/properties.h"

#include <math.h>
#include <stdlib.h>

/* Between them: one element, ragged heads and bands, several blocks, a head wider than a panel, both layouts
 * of the weight, and fewer heads than threads. No `keys` is self-attention. */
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
    {1, 260, 0, 8, 1, .causal = true, .dropout = 0.125},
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

static gdnn_tensor *parameter(gdnn_layer *layer, const char *name) {
    gdnn_tensor *values = empty_tensor();
    OK(gdnn_read_parameter(layer, name, values));
    return values;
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
    double scores[260], largest = -INFINITY, sum = 0;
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
    const float *weight = floats(parameter(layer, "in_proj_weight"));
    const float *bias = s->no_bias ? NULL : floats(parameter(layer, "in_proj_bias"));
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
    double *expected = project(s, mixed, floats(parameter(layer, "out_proj.weight")),
                               s->no_bias ? NULL : floats(parameter(layer, "out_proj.bias")), 0);
    for (int64_t kernels = GDNN_KERNELS_PORTABLE; kernels <= GDNN_KERNELS_NEON; kernels++) {
        if (gdnn_context_set(ctx, GDNN_KERNELS, kernels)) continue;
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
