/* A table of small models, in which each built-in kind of layer, loss and optimizer has a row. */
#pragma once

#include <gdnn.h>

enum { WIDTH = 37, TIME = 11, CHANNELS = 18, SIDE = 8, WORDS = 50 };
enum { SEQUENCE = TIME * CHANNELS, IMAGE = CHANNELS * SIDE * SIDE };

typedef gdnn_layer *layer_maker(gdnn_context *);

/* Makes a layer that takes arguments into a layer_maker. */
#define MAKER(name, ...)                         \
    static gdnn_layer *name(gdnn_context *ctx) { \
        return gdnn_##name(ctx, __VA_ARGS__);    \
    }
MAKER(leaky_relu, 0.1)
MAKER(elu, 1)
MAKER(dropout, 0.3)
MAKER(batch_norm, WIDTH, NULL)
MAKER(layer_norm, WIDTH, NULL)
MAKER(rms_norm, WIDTH, NULL)
MAKER(scale_shift, WIDTH)

/* Runs `layer` on each row as an array of the shape given, whose first size is -1. */
static gdnn_layer *reshaped(gdnn_context *ctx, gdnn_layer *layer, int32_t rank, const int64_t *shape) {
    gdnn_layer *model = gdnn_sequential(ctx);
    gdnn_append(model, gdnn_reshape(ctx, rank, shape));
    gdnn_append(model, layer);
    gdnn_append(model, gdnn_flatten(ctx, 1, -1));
    return model;
}

#define SEQUENCE_MAKER(name, layer)                                      \
    static gdnn_layer *name(gdnn_context *ctx) {                         \
        return reshaped(ctx, layer, 3, (int64_t[]){-1, TIME, CHANNELS}); \
    }
#define IMAGE_MAKER(name, channels, layer)                                                          \
    static gdnn_layer *name(gdnn_context *ctx) {                                                    \
        return reshaped(ctx, layer, 4, (int64_t[]){-1, channels, SIDE, IMAGE / SIDE / (channels)}); \
    }
#define OPTIONS(kind, ...)                         \
    &(gdnn_##kind##_options) {                     \
        sizeof(gdnn_##kind##_options), __VA_ARGS__ \
    }

SEQUENCE_MAKER(attention, gdnn_attention(ctx, CHANNELS, 2, NULL))
SEQUENCE_MAKER(causal, gdnn_attention(ctx, CHANNELS, 1, OPTIONS(attention, .causal = 1)))
SEQUENCE_MAKER(positions, gdnn_learned_positions(ctx, TIME, CHANNELS))
SEQUENCE_MAKER(sinusoids, gdnn_sinusoidal_positions(ctx))
SEQUENCE_MAKER(rnn, gdnn_rnn(ctx, CHANNELS, CHANNELS, NULL))
SEQUENCE_MAKER(lstm, gdnn_lstm(ctx, CHANNELS, CHANNELS, OPTIONS(recurrent, .layers = 2)))
SEQUENCE_MAKER(gru, gdnn_gru(ctx, CHANNELS, CHANNELS / 2, OPTIONS(recurrent, .bidirectional = 1)))
SEQUENCE_MAKER(conv1d, gdnn_conv1d(ctx, TIME, TIME, 5, OPTIONS(conv, .padding = {2})))
IMAGE_MAKER(conv2d, CHANNELS, gdnn_conv2d(ctx, CHANNELS, CHANNELS, 3, 3, OPTIONS(conv, .padding = {1, 1})))
IMAGE_MAKER(wide_conv, 48, gdnn_conv2d(ctx, 48, 48, 3, 3, OPTIONS(conv, .padding = {1, 1})))
IMAGE_MAKER(narrow_conv, 1, gdnn_conv2d(ctx, 1, 4, 5, 5, OPTIONS(conv, .stride = {2, 2}, .padding = {2, 2})))
IMAGE_MAKER(depthwise, CHANNELS,
            gdnn_conv2d(ctx, CHANNELS, CHANNELS, 3, 3, OPTIONS(conv, .padding = {1, 1}, .groups = CHANNELS)))
IMAGE_MAKER(transposed, 12,
            gdnn_conv_transpose2d(ctx, 12, 3, 4, 4, OPTIONS(conv, .stride = {2, 2}, .padding = {1, 1})))
IMAGE_MAKER(max_pool, CHANNELS,
            gdnn_max_pool2d(ctx, 3, 3, OPTIONS(pool, .stride = {1, 1}, .padding = {1, 1})))
IMAGE_MAKER(avg_pool, CHANNELS,
            gdnn_avg_pool2d(ctx, 3, 3, OPTIONS(pool, .stride = {1, 1}, .padding = {1, 1})))
IMAGE_MAKER(group_norm, CHANNELS, gdnn_group_norm(ctx, 3, CHANNELS, NULL))

static gdnn_layer *up_and_down(gdnn_context *ctx) {
    gdnn_layer *both = gdnn_sequential(ctx);
    gdnn_append(both, gdnn_upsample(ctx, 3));
    gdnn_append(both, gdnn_adaptive_avg_pool2d(ctx, SIDE, SIDE));
    return both;
}
IMAGE_MAKER(resampled, CHANNELS, up_and_down(ctx))

static gdnn_layer *along_a_line(gdnn_context *ctx) {
    gdnn_layer *all = gdnn_sequential(ctx);
    gdnn_append(all, gdnn_conv_transpose1d(ctx, TIME, TIME, 4, OPTIONS(conv, .stride = {4})));
    gdnn_append(all, gdnn_max_pool1d(ctx, 2, NULL));
    gdnn_append(all, gdnn_avg_pool1d(ctx, 3, OPTIONS(pool, .stride = {1})));
    gdnn_append(all, gdnn_adaptive_avg_pool1d(ctx, CHANNELS));
    return all;
}
SEQUENCE_MAKER(line, along_a_line(ctx))

static gdnn_layer *rearranging(gdnn_context *ctx) {
    gdnn_layer *graph = gdnn_graph(ctx, "x", "sum");
    gdnn_connect(graph, "last", gdnn_last_step(ctx), "x");
    gdnn_connect(graph, "step", gdnn_reshape(ctx, 3, (int64_t[]){-1, CHANNELS, 1}), "last");
    gdnn_connect(graph, "turned", gdnn_permute(ctx, 3, (int32_t[]){0, 2, 1}), "step");
    gdnn_connect(graph, "earlier", gdnn_slice(ctx, 1, 0, TIME - 1), "x");
    gdnn_connect(graph, "rotated", gdnn_concatenate(ctx, 1), "turned, earlier");
    gdnn_connect(graph, "product", gdnn_multiply(ctx), "rotated, x");
    gdnn_connect(graph, "sum", gdnn_add(ctx), "product, x");
    return graph;
}
SEQUENCE_MAKER(wired, rearranging(ctx))

static gdnn_loss *smoothed_cross_entropy(gdnn_context *ctx) {
    gdnn_loss *loss = gdnn_cross_entropy(ctx);
    gdnn_loss_set(loss, GDNN_LABEL_SMOOTHING, 0.1);
    return loss;
}

/* Under this name it is given probabilities. */
static gdnn_loss *soft_cross_entropy(gdnn_context *ctx) {
    return gdnn_cross_entropy(ctx);
}

static gdnn_optimizer *clipped_sgd(gdnn_context *ctx, gdnn_layer *model, double rate) {
    gdnn_optimizer *sgd = gdnn_sgd(ctx, model, rate);
    gdnn_optimizer_set(sgd, GDNN_MOMENTUM, 0.9);
    gdnn_optimizer_set(sgd, GDNN_CLIP_VALUE, 0.01);
    gdnn_optimizer_set(sgd, GDNN_CLIP_NORM, 0.01);
    return sgd;
}

static const struct model {
    const char *name;
    int64_t rows, inputs, hidden, outputs; /* 0 inputs looks each row up in an embedding */
    layer_maker *middle;                   /* keeps the shape (rows, hidden) */
    gdnn_loss *(*loss)(gdnn_context *);
    gdnn_optimizer *(*optimizer)(gdnn_context *, gdnn_layer *, double);
} models[] = {
    {"relu", 50, 200, 130, 10, gdnn_relu, gdnn_cross_entropy, gdnn_adam},
    {"tanh", 32, 16, 64, 4, gdnn_tanh, gdnn_mse, gdnn_adamw},
    {"sigmoid", 3, 1100, 33, 70, gdnn_sigmoid, gdnn_cross_entropy, gdnn_rmsprop},
    {"softmax", 19, 7, 37, 1, gdnn_softmax, gdnn_mse, gdnn_adagrad},
    {"online", 1, 200, 130, 17, gdnn_relu, gdnn_cross_entropy, gdnn_sgd},
    {"residual", 9, 5, 3, 21, gdnn_residual, gdnn_mse, gdnn_adadelta},
    {"elu", 19, 7, WIDTH, 5, elu, gdnn_mse, gdnn_adam},
    {"gelu", 19, 7, WIDTH, 5, gdnn_gelu, gdnn_mse, gdnn_lion},
    {"gelu_tanh", 19, 7, WIDTH, 5, gdnn_gelu_tanh, gdnn_mse, gdnn_adam},
    {"silu", 19, 7, WIDTH, 5, gdnn_silu, gdnn_mse, gdnn_muon},
    {"softplus", 19, 7, WIDTH, 5, gdnn_softplus, gdnn_mse, gdnn_adam},
    {"dropout", 19, 7, WIDTH, 5, dropout, gdnn_mse, gdnn_adam},
    {"batch_norm", 19, 7, WIDTH, 5, batch_norm, gdnn_mse, gdnn_adam},
    {"layer_norm", 19, 7, WIDTH, 5, layer_norm, gdnn_mse, gdnn_adam},
    {"rms_norm", 19, 7, WIDTH, 5, rms_norm, gdnn_mse, gdnn_adam},
    {"leaky_relu", 19, 7, WIDTH, 5, leaky_relu, gdnn_mse, gdnn_adam},
    {"log_softmax", 19, 7, WIDTH, 5, gdnn_log_softmax, gdnn_mse, gdnn_adam},
    {"l1", 19, 7, WIDTH, 21, gdnn_tanh, gdnn_l1, gdnn_adam},
    {"huber", 19, 7, WIDTH, 21, gdnn_log_softmax, gdnn_huber, gdnn_adam},
    {"binary", 19, 7, WIDTH, 21, gdnn_tanh, gdnn_binary_cross_entropy, gdnn_adam},
    {"smoothed", 19, 7, WIDTH, 21, gdnn_tanh, smoothed_cross_entropy, gdnn_adam},
    {"soft_targets", 19, 7, WIDTH, 21, gdnn_tanh, soft_cross_entropy, gdnn_adam},
    {"muon", 19, 70, 130, 33, gdnn_tanh, gdnn_mse, gdnn_muon},
    {"clipping", 19, 70, 130, 33, gdnn_tanh, gdnn_mse, clipped_sgd},
    {"embedding", 90, 0, WIDTH, 5, gdnn_tanh, gdnn_mse, gdnn_adagrad},
    {"clipped_rows", 90, 0, WIDTH, 5, gdnn_tanh, gdnn_mse, clipped_sgd},
    {"tall_batch", 1001, 17, 33, 5, gdnn_tanh, gdnn_mse, gdnn_adam},
    {"wide_input", 3, 8209, 17, 5, gdnn_tanh, gdnn_mse, gdnn_adam},
    {"attention", 5, 7, SEQUENCE, 5, attention, gdnn_mse, gdnn_adam},
    {"causal", 5, 7, SEQUENCE, 5, causal, gdnn_mse, gdnn_adam},
    {"positions", 5, 7, SEQUENCE, 5, positions, gdnn_mse, gdnn_adam},
    {"sinusoids", 5, 7, SEQUENCE, 5, sinusoids, gdnn_mse, gdnn_adam},
    {"rnn", 5, 7, SEQUENCE, 5, rnn, gdnn_mse, gdnn_adam},
    {"lstm", 5, 7, SEQUENCE, 5, lstm, gdnn_mse, gdnn_adam},
    {"gru", 5, 7, SEQUENCE, 5, gru, gdnn_mse, gdnn_adam},
    {"conv1d", 5, 7, SEQUENCE, 5, conv1d, gdnn_mse, gdnn_adam},
    {"conv2d", 3, 7, IMAGE, 5, conv2d, gdnn_mse, gdnn_adam},
    {"wide_conv", 3, 7, IMAGE, 5, wide_conv, gdnn_mse, gdnn_adam},
    {"narrow_conv", 3, 7, IMAGE, 5, narrow_conv, gdnn_mse, gdnn_adam},
    {"depthwise", 3, 7, IMAGE, 5, depthwise, gdnn_mse, gdnn_adam},
    {"transposed", 3, 7, IMAGE, 5, transposed, gdnn_mse, gdnn_adam},
    {"max_pool", 3, 7, IMAGE, 5, max_pool, gdnn_mse, gdnn_adam},
    {"avg_pool", 3, 7, IMAGE, 5, avg_pool, gdnn_mse, gdnn_adam},
    {"group_norm", 3, 7, IMAGE, 5, group_norm, gdnn_mse, gdnn_adam},
    {"resampled", 3, 7, IMAGE, 5, resampled, gdnn_mse, gdnn_adam},
    {"scale_shift", 19, 7, WIDTH, 5, scale_shift, gdnn_mse, gdnn_adam},
    {"line", 5, 7, SEQUENCE, 5, line, gdnn_mse, gdnn_adam},
    {"wired", 5, 7, SEQUENCE, 5, wired, gdnn_mse, gdnn_adam},
};

/* Reals from 0 to 1, of which most are zero, or else indices below `limit`. No float is rounded. */
static gdnn_tensor *patterned(gdnn_context *ctx, int32_t rank, const int64_t *shape, int64_t limit) {
    gdnn_tensor *tensor = gdnn_tensor_create(ctx, limit ? GDNN_I64 : GDNN_F32, rank, shape);
    for (int64_t i = 0; i < gdnn_tensor_count(tensor); i++) {
        const int64_t number = (i * i + 37 * i) % 1009;
        if (limit)
            ((int64_t *)gdnn_tensor_data(tensor))[i] = number % limit;
        else if (number % 4 == 0)
            ((float *)gdnn_tensor_data(tensor))[i] = (float)(number * 16381) / (1 << 24);
    }
    return tensor;
}

typedef struct specimen {
    gdnn_layer *model;
    gdnn_net *net;
    gdnn_loss *loss;
    gdnn_optimizer *optimizer;
    gdnn_tensor *x, *target;
} specimen;

static specimen make_specimen(gdnn_context *ctx, const struct model *m) {
    gdnn_context_set(ctx, GDNN_SEED, 1);
    specimen s = {.model = gdnn_sequential(ctx)};
    gdnn_append(s.model, m->inputs ? gdnn_dense(ctx, m->inputs, m->hidden, NULL)
                                   : gdnn_embedding(ctx, WORDS, m->hidden, NULL));
    gdnn_append(s.model, m->middle(ctx));
    gdnn_append(s.model, gdnn_dense(ctx, m->hidden, m->outputs, NULL));
    s.net = gdnn_net_create(ctx, s.model);
    s.loss = m->loss(ctx);
    s.optimizer = m->optimizer(ctx, s.model, 0.01);
    const int64_t classes =
        m->loss == gdnn_cross_entropy || m->loss == smoothed_cross_entropy ? m->outputs : 0;
    s.x = patterned(ctx, m->inputs ? 2 : 1, (int64_t[]){m->rows, m->inputs}, m->inputs ? 0 : WORDS);
    s.target = patterned(ctx, classes ? 1 : 2, (int64_t[]){m->rows, m->outputs}, classes);
    return s;
}

static void free_specimen(const specimen *s) {
    gdnn_tensor_free(s->target);
    gdnn_tensor_free(s->x);
    gdnn_optimizer_free(s->optimizer);
    gdnn_loss_free(s->loss);
    gdnn_net_free(s->net);
    gdnn_layer_free(s->model);
}
