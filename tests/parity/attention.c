#include "parity/parity.h"

enum { CAUSAL, PADDED, CROSS, CAUSAL_CROSS, OF_BLOCK, OF_ENCODER };

static gdnn_layer *attention(gdnn_context *context, int variant) {
    enum { SIZE = sizeof(gdnn_attention_options) };
    static const struct {
        int64_t width, heads;
        gdnn_attention_options options;
    } variants[] = {
        [CAUSAL] = {2, 1, {SIZE, .causal = 1, .no_bias = 1}},
        [PADDED] = {4, 2, {SIZE, .causal = 1, .takes_mask = 1}},
        [CROSS] = {6, 3, {SIZE, .cross = 1, .takes_mask = 1}},
        [CAUSAL_CROSS] = {4, 1, {SIZE, .causal = 1, .cross = 1}},
        [OF_BLOCK] = {4, 2, {SIZE, .causal = 1}},
        [OF_ENCODER] = {6, 2, {SIZE, .takes_mask = 1}},
    };
    return gdnn_attention(context, variants[variant].width, variants[variant].heads,
                          &variants[variant].options);
}

static gdnn_layer *positions(gdnn_context *context, int variant) {
    return CHAIN(context, gdnn_learned_positions(context, 6, 5), gdnn_sinusoidal_positions(context));
}

static gdnn_layer *language_model(gdnn_context *context, int variant) {
    gdnn_layer *mix = gdnn_residual(context), *feed = gdnn_residual(context);
    gdnn_append(mix, gdnn_layer_norm(context, 4, NULL));
    gdnn_append(mix, attention(context, OF_BLOCK));
    gdnn_append(feed, gdnn_layer_norm(context, 4, NULL));
    gdnn_append(feed, gdnn_dense(context, 4, 16, NULL));
    gdnn_append(feed, gdnn_gelu(context));
    gdnn_append(feed, gdnn_dense(context, 16, 4, NULL));
    return CHAIN(context, gdnn_embedding(context, 7, 4, NULL), gdnn_learned_positions(context, 8, 4),
                 CHAIN(context, mix, feed), gdnn_layer_norm(context, 4, NULL),
                 gdnn_dense(context, 4, 7, NULL), gdnn_flatten(context, 0, 1));
}

/* nn.TransformerEncoderLayer, under its own names. */
static gdnn_layer *encoder(gdnn_context *context, int variant) {
    gdnn_layer *graph = gdnn_graph(context, "x, padding", "norm2");
    gdnn_connect(graph, "self_attn", attention(context, OF_ENCODER), "x, padding");
    gdnn_connect(graph, "sum1", gdnn_add(context), "x, self_attn");
    gdnn_connect(graph, "norm1", gdnn_layer_norm(context, 6, NULL), "sum1");
    gdnn_connect(graph, "linear1", gdnn_dense(context, 6, 5, NULL), "norm1");
    gdnn_connect(graph, "relu", gdnn_relu(context), "linear1");
    gdnn_connect(graph, "linear2", gdnn_dense(context, 5, 6, NULL), "relu");
    gdnn_connect(graph, "sum2", gdnn_add(context), "norm1, linear2");
    gdnn_connect(graph, "norm2", gdnn_layer_norm(context, 6, NULL), "sum2");
    return graph;
}

static const parity_row rows[] = {
    {"causal_over_two_blocks", attention, .variant = CAUSAL},
    {"padded", attention, .variant = PADDED},
    {"cross", attention, .variant = CROSS},
    {"causal_cross", attention, .variant = CAUSAL_CROSS},
    {"positions", .model = positions},
    {"language_model", language_model, .loss = gdnn_cross_entropy},
    {"encoder", .model = encoder},
};

PARITY_TESTS("attention", rows)
