/* Every kind of layer in the header, with options that are not the defaults. */
#include "io/support.h"

#define OPTIONS(type, ...)        \
    &(type) {                     \
        sizeof(type), __VA_ARGS__ \
    }

static gdnn_layer *holding(gdnn_layer *container, gdnn_layer *layer) {
    OK(gdnn_append_named(container, "inner", layer));
    return container;
}

/* A graph that gives `layer` two different inputs. */
static gdnn_layer *on_two(gdnn_layer *layer) {
    gdnn_layer *graph = gdnn_graph(ctx, "x", "both");
    OK(gdnn_connect(graph, "squashed", gdnn_tanh(ctx), "x") ||
       gdnn_connect(graph, "both", layer, "x, squashed:0"));
    return graph;
}

static gdnn_layer *dropping(gdnn_layer *layer) {
    OK(gdnn_layer_set(layer, GDNN_DROPOUT_RATE, 0.3));
    return layer;
}

/* Fresh contexts give the nets the same dropout, so that a training pass can be compared too. */
static void expect_survival(gdnn_layer *model, const gdnn_tensor *x) {
    const gdnn_tensor *bytes = saved(KEEP(model), NULL);
    gdnn_layer *models[] = {model, KEEP(gdnn_load_model(file_of(bytes)))};
    expect_same_bytes(saved(models[1], NULL), bytes);
    gdnn_tensor *trained[2], *predicted[2];
    for (int i = 0; i < 2; i++) {
        gdnn_net *net = KEEP(gdnn_net_create(KEEP(counted_context()), models[i]));
        ck_assert_int_eq(gdnn_forward(net, x, trained[i] = empty_tensor()), GDNN_OK);
        ck_assert_int_eq(gdnn_predict(net, x, predicted[i] = empty_tensor()), GDNN_OK);
    }
    expect_equal(trained[1], trained[0]);
    expect_equal(predicted[1], predicted[0]);
}

TEST(layers_of_features_survive_a_file) {
    gdnn_layer *layers[] = {
        gdnn_dense(ctx, 4, 3, OPTIONS(gdnn_dense_options, .no_bias = 1)),
        gdnn_relu(ctx),
        gdnn_sigmoid(ctx),
        gdnn_tanh(ctx),
        gdnn_softmax(ctx),
        gdnn_log_softmax(ctx),
        gdnn_leaky_relu(ctx, 1.0 / 3),
        gdnn_elu(ctx, 0.7),
        gdnn_gelu(ctx),
        gdnn_gelu_tanh(ctx),
        gdnn_silu(ctx),
        gdnn_softplus(ctx),
        gdnn_dropout(ctx, 0.4),
        gdnn_batch_norm(ctx, 4, OPTIONS(gdnn_norm_options, .no_affine = 1)),
        gdnn_layer_norm(ctx, 4, OPTIONS(gdnn_norm_options, .no_bias = 1)),
        gdnn_rms_norm(ctx, 4, NULL),
        gdnn_scale_shift(ctx, 4),
        on_two(gdnn_add(ctx)),
        on_two(gdnn_multiply(ctx)),
        holding(gdnn_sequential(ctx), gdnn_relu(ctx)),
        holding(gdnn_residual(ctx), gdnn_dense(ctx, 4, 4, NULL)),
    };
    for (int i = 0; i < COUNT(layers); i++)
        expect_survival(layers[i], random_tensor(SHAPE(5, 4)));
    expect_survival(gdnn_embedding(ctx, 9, 4, OPTIONS(gdnn_embedding_options, 1, 2)),
                    random_indices(9, SHAPE(20)));
}

TEST(layers_of_sequences_survive_a_file) {
    gdnn_layer *layers[] = {
        on_two(gdnn_concatenate(ctx, -2)),
        gdnn_slice(ctx, 1, 1, 2),
        gdnn_reshape(ctx, SHAPE(-1, 2, 3)),
        gdnn_flatten(ctx, 0, 1),
        gdnn_permute(ctx, 3, (int32_t[]){2, 0, 1}),
        gdnn_conv1d(ctx, 4, 2, 2, OPTIONS(gdnn_conv_options, .stride = {2}, .padding = {1}, .dilation = {2})),
        gdnn_conv_transpose1d(ctx, 4, 2, 3, OPTIONS(gdnn_conv_options, .stride = {2}, .output_padding = {1})),
        gdnn_max_pool1d(ctx, 3, OPTIONS(gdnn_pool_options, .stride = {2}, .padding = {1})),
        gdnn_avg_pool1d(ctx, 3, OPTIONS(gdnn_pool_options, .stride = {2}, .padding = {1})),
        gdnn_adaptive_avg_pool1d(ctx, 4),
        gdnn_rnn(ctx, 6, 3, OPTIONS(gdnn_recurrent_options, .relu = 1)),
        dropping(gdnn_lstm(ctx, 6, 3, OPTIONS(gdnn_recurrent_options, .layers = 2, .bidirectional = 1))),
        gdnn_gru(ctx, 6, 3, OPTIONS(gdnn_recurrent_options, .no_bias = 1)),
        gdnn_last_step(ctx),
        dropping(gdnn_attention(ctx, 6, 2, OPTIONS(gdnn_attention_options, .causal = 1))),
        on_two(gdnn_attention(ctx, 6, 3, OPTIONS(gdnn_attention_options, .cross = 1, .no_bias = 1))),
        gdnn_learned_positions(ctx, 7, 6),
        gdnn_sinusoidal_positions(ctx),
    };
    for (int i = 0; i < COUNT(layers); i++)
        expect_survival(layers[i], random_tensor(SHAPE(2, 4, 6)));
}

TEST(layers_of_images_survive_a_file) {
    gdnn_layer *layers[] = {
        gdnn_conv2d(ctx, 4, 6, 3, 2,
                    OPTIONS(gdnn_conv_options, .stride = {2, 1}, .padding = {0, 1}, .groups = 2)),
        gdnn_conv_transpose2d(ctx, 4, 2, 2, 3, OPTIONS(gdnn_conv_options, .stride = {1, 2}, .no_bias = 1)),
        gdnn_max_pool2d(ctx, 2, 3, OPTIONS(gdnn_pool_options, .padding = {1, 0})),
        gdnn_avg_pool2d(ctx, 3, 2, OPTIONS(gdnn_pool_options, .stride = {1, 2})),
        gdnn_adaptive_avg_pool2d(ctx, 2, 3),
        gdnn_upsample(ctx, 3),
        gdnn_group_norm(ctx, 2, 4, NULL),
    };
    for (int i = 0; i < COUNT(layers); i++)
        expect_survival(layers[i], random_tensor(SHAPE(2, 4, 5, 6)));
}
