#include "io/every_layer.h"

#define OPTIONS(type, ...) (&(type){sizeof(type), __VA_ARGS__})
#define CONV(...) OPTIONS(gdnn_conv_options, __VA_ARGS__)
#define POOL(...) OPTIONS(gdnn_pool_options, __VA_ARGS__)
#define RECURRENT(...) OPTIONS(gdnn_recurrent_options, __VA_ARGS__)
#define ATTENTION(...) OPTIONS(gdnn_attention_options, __VA_ARGS__)

enum { FIRST_IMAGE_ROW = 38, EMBEDDING = 47, GRU_WITH_LENGTHS, LAST_STEP_WITH_LENGTHS, MASKED_ATTENTION };

static gdnn_layer *holding(gdnn_layer *container, gdnn_layer *layer) {
    gdnn_append_named(container, "inner", layer);
    return container;
}

/* A graph that gives `layer` two different inputs. */
static gdnn_layer *on_two(gdnn_context *context, gdnn_layer *layer) {
    gdnn_layer *graph = gdnn_graph(context, "x", "both");
    gdnn_connect(graph, "squashed", gdnn_tanh(context), "x");
    gdnn_connect(graph, "both", layer, "x, squashed:0");
    return graph;
}

static gdnn_layer *dropping(gdnn_layer *layer) {
    gdnn_layer_set(layer, GDNN_DROPOUT_RATE, 0.3);
    return layer;
}

/* These take (2, 3, 4). */
static gdnn_layer *sequence_layer(gdnn_context *context, int row) {
    switch (row) {
    case 0: return gdnn_dense(context, 4, 17, OPTIONS(gdnn_dense_options, .no_bias = 1));
    case 1: return gdnn_relu(context);
    case 2: return gdnn_sigmoid(context);
    case 3: return gdnn_tanh(context);
    case 4: return gdnn_softmax(context);
    case 5: return gdnn_log_softmax(context);
    case 6: return gdnn_leaky_relu(context, 1.0 / 3);
    case 7: return gdnn_elu(context, 0.7);
    case 8: return gdnn_gelu(context);
    case 9: return gdnn_gelu_tanh(context);
    case 10: return gdnn_silu(context);
    case 11: return gdnn_softplus(context);
    case 12: return gdnn_dropout(context, 0.4);
    case 13: return gdnn_batch_norm(context, 3, OPTIONS(gdnn_norm_options, .no_affine = 1));
    case 14: return gdnn_layer_norm(context, 4, OPTIONS(gdnn_norm_options, .no_bias = 1));
    case 15: return gdnn_rms_norm(context, 4, NULL);
    case 16: return gdnn_scale_shift(context, 3);
    case 17: return on_two(context, gdnn_add(context));
    case 18: return on_two(context, gdnn_multiply(context));
    case 19: return holding(gdnn_sequential(context), gdnn_relu(context));
    case 20: return holding(gdnn_residual(context), gdnn_dense(context, 4, 4, NULL));
    case 21: return on_two(context, gdnn_concatenate(context, -2));
    case 22: return gdnn_slice(context, 1, 1, 2);
    case 23: return gdnn_reshape(context, 3, (int64_t[]){-1, 2, 3});
    case 24: return gdnn_flatten(context, 0, 1);
    case 25: return gdnn_permute(context, 3, (int32_t[]){2, 0, 1});
    case 26: return gdnn_conv1d(context, 3, 2, 2, CONV(.stride = {2}, .padding = {1}, .dilation = {2}));
    case 27: return gdnn_conv_transpose1d(context, 3, 2, 3, CONV(.stride = {2}, .output_padding = {1}));
    case 28: return gdnn_max_pool1d(context, 3, POOL(.stride = {2}, .padding = {1}));
    case 29: return gdnn_avg_pool1d(context, 3, POOL(.stride = {2}, .padding = {1}));
    case 30: return gdnn_adaptive_avg_pool1d(context, 3);
    case 31: return gdnn_rnn(context, 4, 3, RECURRENT(.relu = 1));
    case 32: return dropping(gdnn_lstm(context, 4, 2, RECURRENT(.layers = 2, .bidirectional = 1)));
    case 33: return gdnn_last_step(context);
    case 34: return dropping(gdnn_attention(context, 4, 2, ATTENTION(.causal = 1)));
    case 35: return on_two(context, gdnn_attention(context, 4, 1, ATTENTION(.cross = 1, .no_bias = 1)));
    case 36: return gdnn_learned_positions(context, 5, 4);
    default: return gdnn_sinusoidal_positions(context);
    }
}

/* These take (2, 4, 5, 4). */
static gdnn_layer *image_layer(gdnn_context *context, int row) {
    switch (row) {
    case 0: return gdnn_conv2d(context, 4, 6, 3, 2, CONV(.stride = {2, 1}, .padding = {0, 1}, .groups = 2));
    case 1: return gdnn_conv2d(context, 4, 4, 3, 3, CONV(.padding = {1, 1}, .groups = 4));
    case 2: return gdnn_conv_transpose2d(context, 4, 2, 2, 3, CONV(.stride = {1, 2}, .no_bias = 1));
    case 3: return gdnn_max_pool2d(context, 2, 3, POOL(.padding = {1, 0}));
    case 4: return gdnn_avg_pool2d(context, 3, 2, POOL(.stride = {1, 2}));
    case 5: return gdnn_adaptive_avg_pool2d(context, 2, 3);
    case 6: return gdnn_upsample(context, 3);
    case 7: return gdnn_group_norm(context, 2, 4, NULL);
    default: return gdnn_batch_norm(context, 4, NULL);
    }
}

/* The dense layer in front has parameters to train, and makes the other pass its gradient back. */
static gdnn_layer *after_dense(gdnn_context *context, gdnn_layer *layer) {
    gdnn_layer *model = gdnn_sequential(context);
    gdnn_append(model, gdnn_dense(context, 4, 4, NULL));
    gdnn_append(model, layer);
    return model;
}

static gdnn_layer *with_indices(gdnn_context *context, gdnn_layer *layer) {
    gdnn_layer *graph = gdnn_graph(context, "x, indices", "last");
    gdnn_connect(graph, "first", gdnn_dense(context, 4, 4, NULL), "x");
    gdnn_connect(graph, "last", layer, "first, indices");
    return graph;
}

gdnn_layer *layer_of_row(gdnn_context *context, int row) {
    switch (row) {
    case EMBEDDING: return gdnn_embedding(context, 5, 3, OPTIONS(gdnn_embedding_options, 1, 1));
    case GRU_WITH_LENGTHS:
        return with_indices(context, gdnn_gru(context, 4, 3, RECURRENT(.takes_lengths = 1, .no_bias = 1)));
    case LAST_STEP_WITH_LENGTHS: return with_indices(context, gdnn_last_step(context));
    case MASKED_ATTENTION:
        return with_indices(context, gdnn_attention(context, 4, 2, ATTENTION(.takes_mask = 1)));
    default:
        return after_dense(context, row < FIRST_IMAGE_ROW ? sequence_layer(context, row)
                                                          : image_layer(context, row - FIRST_IMAGE_ROW));
    }
}

static const gdnn_tensor *reals(gdnn_context *context, int32_t rank, const int64_t *shape) {
    gdnn_tensor *tensor = gdnn_tensor_create(context, GDNN_F32, rank, shape);
    float *values = gdnn_tensor_data(tensor);
    for (int64_t i = 0; i < gdnn_tensor_count(tensor); i++)
        values[i] = (float)(i * i % 53) / 26 - 1;
    return tensor;
}

row_inputs inputs_of_row(gdnn_context *context, int row) {
    static const int32_t lengths[] = {3, 2}, mask[] = {0, 0, 0, 0, 0, 1}, lookups[] = {4, 1, 0, 4, 2, 0};
    const int64_t sequences[] = {2, 3, 4}, images[] = {2, 4, 5, 4};
    if (row < FIRST_IMAGE_ROW) return (row_inputs){1, {reals(context, 3, sequences)}};
    if (row < EMBEDDING) return (row_inputs){1, {reals(context, 4, images)}};
    if (row == EMBEDDING)
        return (row_inputs){1, {gdnn_tensor_wrap_const(context, GDNN_I32, 2, sequences, lookups)}};
    const int masked = row == MASKED_ATTENTION;
    return (row_inputs){
        2,
        {reals(context, 3, sequences),
         gdnn_tensor_wrap_const(context, GDNN_I32, 1 + masked, sequences, masked ? mask : lengths)}};
}

void free_inputs(const row_inputs *inputs) {
    for (int32_t i = 0; i < inputs->count; i++)
        gdnn_tensor_free((gdnn_tensor *)inputs->tensors[i]);
}
