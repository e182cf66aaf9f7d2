#include "parity/parity.h"

enum { TANH, RELU, SIGMOID };

static gdnn_layer *perceptron(gdnn_context *context, int variant) {
    gdnn_layer *(*const activations[])(gdnn_context *) = {gdnn_tanh, gdnn_relu, gdnn_sigmoid};
    return CHAIN(context, gdnn_dense(context, 5, 18, NULL), activations[variant](context),
                 gdnn_dense(context, 18, 3, NULL));
}

static gdnn_layer *shared_residual(gdnn_context *context, int variant) {
    gdnn_layer *layer = gdnn_dense(context, 4, 4, &(gdnn_dense_options){sizeof(gdnn_dense_options), 1});
    gdnn_layer *block = gdnn_residual(context);
    gdnn_append(block, gdnn_tanh(context));
    gdnn_append(block, gdnn_layer_retain(layer));
    return CHAIN(context, layer, block, gdnn_softmax(context));
}

static gdnn_layer *two_heads(gdnn_context *context, int variant) {
    gdnn_layer *graph = gdnn_graph(context, "a, b", "left, right");
    gdnn_connect(graph, "left", gdnn_dense(context, 3, 2, NULL), "a");
    gdnn_connect(graph, "right", gdnn_dense(context, 4, 5, NULL), "b");
    return graph;
}

static const parity_row rows[] = {
    {"relu", perceptron, RELU, .loss = gdnn_cross_entropy},
    {"sigmoid", perceptron, SIGMOID, .loss = gdnn_cross_entropy},
    {"tanh", perceptron, TANH, .loss = gdnn_cross_entropy},
    {"shared_residual", .model = shared_residual},
    {"two_heads", two_heads, .loss = gdnn_mse},
    {"sgd", perceptron, TANH, gdnn_mse, gdnn_sgd, 0.1, .optimizer_settings = {{GDNN_WEIGHT_DECAY, 0.1}}},
    {"momentum", perceptron, TANH, gdnn_mse, gdnn_sgd, 0.1, .optimizer_settings = {{GDNN_MOMENTUM, 0.9}}},
    {"nesterov", perceptron, TANH, gdnn_mse, gdnn_sgd, 0.1,
     .optimizer_settings = {{GDNN_MOMENTUM, 0.9}, {GDNN_NESTEROV, 1}}},
    {"adagrad", perceptron, TANH, gdnn_mse, gdnn_adagrad, .rate = 0.01},
    {"rmsprop", perceptron, TANH, gdnn_mse, gdnn_rmsprop, 0.001,
     .optimizer_settings = {{GDNN_MOMENTUM, 0.5}}},
    {"adadelta", perceptron, TANH, gdnn_mse, gdnn_adadelta, .rate = 1},
    {"adam", perceptron, TANH, gdnn_mse, gdnn_adam, 0.01, .optimizer_settings = {{GDNN_WEIGHT_DECAY, 0.1}}},
    {"adamw", perceptron, TANH, gdnn_mse, gdnn_adamw, .rate = 0.01},
};

PARITY_TESTS("core", rows)
