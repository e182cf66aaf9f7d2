#include "parity/parity.h"

enum { LEAKY_RELU, ELU, GELU, GELU_TANH, SILU, SOFTPLUS, DROPOUT_ALL };
enum { BATCH, BATCH_PLAIN, LAYER, LAYER_NO_BIAS, RMS };

static gdnn_layer *function(gdnn_context *context, int variant) {
    switch (variant) {
    case LEAKY_RELU: return gdnn_leaky_relu(context, 0.2);
    case ELU: return gdnn_elu(context, 1.5);
    case GELU: return gdnn_gelu(context);
    case GELU_TANH: return gdnn_gelu_tanh(context);
    case SILU: return gdnn_silu(context);
    case SOFTPLUS: return gdnn_softplus(context);
    default: return gdnn_dropout(context, 1); /* with 0, the only rate whose mask PyTorch shares */
    }
}

static gdnn_layer *activation(gdnn_context *context, int variant) {
    return CHAIN(context, gdnn_dense(context, 5, 18, NULL), function(context, variant),
                 gdnn_dense(context, 18, 3, NULL), function(context, variant));
}

static gdnn_layer *norm(gdnn_context *context, int variant) {
    const gdnn_norm_options options = {sizeof options, variant == BATCH_PLAIN, variant == LAYER_NO_BIAS};
    gdnn_layer *layer = (variant < LAYER ? gdnn_batch_norm
                         : variant < RMS ? gdnn_layer_norm
                                         : gdnn_rms_norm)(context, 5, &options);
    if (variant == BATCH_PLAIN)
        OK(gdnn_layer_set(layer, GDNN_EPSILON, 0.01) || gdnn_layer_set(layer, GDNN_MOMENTUM, 0.3));
    return CHAIN(context, gdnn_dense(context, 5, 5, &(gdnn_dense_options){sizeof(gdnn_dense_options), 1}),
                 layer);
}

static gdnn_layer *residual(gdnn_context *context, int variant) {
    gdnn_layer *model = gdnn_sequential(context), *block = gdnn_residual(context);
    gdnn_append(block, gdnn_layer_norm(context, 6, NULL));
    gdnn_append(block, gdnn_dense(context, 6, 8, NULL));
    gdnn_append(block, gdnn_gelu(context));
    gdnn_append(block, gdnn_dropout(context, 0));
    gdnn_append(block, gdnn_dense(context, 8, 6, NULL));
    gdnn_append_named(model, "block", block);
    gdnn_append_named(model, "norm", gdnn_batch_norm(context, 6, NULL));
    gdnn_append_named(model, "head", gdnn_dense(context, 6, 3, NULL));
    return model;
}

static gdnn_layer *branching(gdnn_context *context, int variant) {
    gdnn_layer *graph = gdnn_graph(context, "x, extra", "head");
    gdnn_connect(graph, "scaled", gdnn_scale_shift(context, 6), "x");
    gdnn_connect(graph, "joined", gdnn_concatenate(context, 1), "scaled, extra");
    gdnn_connect(graph, "hidden", gdnn_dense(context, 8, 12, NULL), "joined");
    gdnn_connect(graph, "value", gdnn_slice(context, 1, 0, 6), "hidden");
    gdnn_connect(graph, "gate", gdnn_slice(context, -1, -6, 6), "hidden");
    gdnn_connect(graph, "gated", gdnn_multiply(context), "value, gate");
    gdnn_connect(graph, "split", gdnn_reshape(context, SHAPE(-1, 2, 3)), "gated");
    gdnn_connect(graph, "turned", gdnn_permute(context, 3, (int32_t[]){0, 2, 1}), "split");
    gdnn_connect(graph, "mixed", gdnn_flatten(context, 1, -1), "turned");
    gdnn_connect(graph, "sum", gdnn_add(context), "mixed, gated, x");
    gdnn_connect(graph, "head", gdnn_dense(context, 6, 2, NULL), "sum");
    return graph;
}

static const parity_row rows[] = {
    {"leaky_relu", activation, .variant = LEAKY_RELU},
    {"elu", activation, .variant = ELU},
    {"gelu", activation, .variant = GELU},
    {"gelu_tanh", activation, .variant = GELU_TANH},
    {"silu", activation, .variant = SILU},
    {"softplus", activation, .variant = SOFTPLUS},
    {"dropout_all", activation, .variant = DROPOUT_ALL},
    {"batch_norm", norm, .variant = BATCH},
    {"batch_norm_2d", norm, .variant = BATCH},
    {"batch_norm_plain", norm, .variant = BATCH_PLAIN},
    {"layer_norm", norm, .variant = LAYER},
    {"layer_norm_no_bias", norm, .variant = LAYER_NO_BIAS},
    {"rms_norm", norm, .variant = RMS},
    {"residual", residual, .loss = gdnn_cross_entropy},
    {"branching", branching, .loss = gdnn_mse},
};

PARITY_TESTS("layers", rows)
