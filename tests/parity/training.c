#include "parity/parity.h"

static gdnn_layer *embedding(gdnn_context *context, int padding) {
    const gdnn_embedding_options options = {sizeof options, padding != 0, padding};
    return CHAIN(context, gdnn_embedding(context, 11, 5, &options), gdnn_dense(context, 5, 3, NULL));
}

static gdnn_layer *perceptron(gdnn_context *context, int hidden) {
    return CHAIN(context, gdnn_dense(context, 5, hidden, NULL), gdnn_tanh(context),
                 gdnn_dense(context, hidden, 3, NULL));
}

static gdnn_layer *frozen(gdnn_context *context, int variant) {
    gdnn_layer *model =
        CHAIN(context, gdnn_dense(context, 5, 4, NULL), gdnn_tanh(context), gdnn_dense(context, 4, 4, NULL),
              gdnn_tanh(context), gdnn_dense(context, 4, 3, NULL));
    OK(gdnn_freeze(model, "2, 0.bias", 1));
    return model;
}

static void set_groups(gdnn_optimizer *optimizer, int64_t step) {
    if (step) return;
    OK(gdnn_optimizer_set_for(optimizer, "0", GDNN_RATE_SCALE, 0.1));
    OK(gdnn_optimizer_set_for(optimizer, "*.bias", GDNN_WEIGHT_DECAY, 0));
}

static const parity_row rows[] = {
    {"embedding_sgd", embedding, 0, gdnn_mse, gdnn_sgd, .rate = 0.5},
    {"embedding_adagrad", embedding, 0, gdnn_mse, gdnn_adagrad, .rate = 0.1},
    {"embedding_padded_adamw", embedding, 2, gdnn_mse, gdnn_adamw, .rate = 0.1},
    {"lion", perceptron, 18, gdnn_mse, gdnn_lion, 0.01, .optimizer_settings = {{GDNN_WEIGHT_DECAY, 0.5}}},
    {"muon", perceptron, 18, gdnn_mse, gdnn_muon, .rate = 0.02},
    {"muon_thin", perceptron, 1, gdnn_mse, gdnn_muon, .rate = 0.02},
    {"muon_plain", perceptron, 18, gdnn_mse, gdnn_muon, 0.02,
     .optimizer_settings = {{GDNN_MOMENTUM, 0.5}, {GDNN_NESTEROV, 0}}},
    {"clip_value", perceptron, 18, gdnn_mse, .optimizer_settings = {{GDNN_CLIP_VALUE, 0.05}}},
    {"clip_norm", perceptron, 18, gdnn_mse, .optimizer_settings = {{GDNN_CLIP_NORM, 0.1}}},
    {"clip_both", perceptron, 18, gdnn_mse,
     .optimizer_settings = {{GDNN_CLIP_VALUE, 0.05}, {GDNN_CLIP_NORM, 0.1}}},
    {"groups_sgd", perceptron, 18, gdnn_mse, gdnn_sgd, 0.01, .optimizer_settings = {{GDNN_WEIGHT_DECAY, 2}},
     .before_step = set_groups},
    {"groups_adamw", perceptron, 18, gdnn_mse, gdnn_adamw, 0.01,
     .optimizer_settings = {{GDNN_WEIGHT_DECAY, 2}}, .before_step = set_groups},
    {"frozen", frozen, 0, gdnn_mse, gdnn_adamw, .rate = 0.1},
};

PARITY_TESTS("training", rows)
