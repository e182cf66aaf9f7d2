/* The seven optimizers of the course. */
#pragma once

#include <gdnn.h>

enum { DESCENT, MOMENTUM, NESTEROV, ADAGRAD, RMSPROP, ADADELTA, ADAM, METHOD_COUNT };

static const struct method {
    const char *name;
    gdnn_optimizer *(*create)(gdnn_context *, gdnn_layer *, double);
    double neuron_rate, network_rate;
} methods[METHOD_COUNT] = {
    [DESCENT] = {"Descent", gdnn_sgd, 1, 0.1},          [MOMENTUM] = {"Momentum", gdnn_sgd, 1, 0.05},
    [NESTEROV] = {"Nesterov", gdnn_sgd, 1, 0.05},       [ADAGRAD] = {"AdaGrad", gdnn_adagrad, 1, 0.01},
    [RMSPROP] = {"RMSProp", gdnn_rmsprop, 0.05, 0.001}, [ADADELTA] = {"Adadelta", gdnn_adadelta, 1, 1},
    [ADAM] = {"Adam", gdnn_adam, 0.1, 0.001},
};

static inline gdnn_optimizer *method_create(gdnn_context *ctx, gdnn_layer *model, int method, double rate) {
    gdnn_optimizer *optimizer = methods[method].create(ctx, model, rate);
    if (method == MOMENTUM || method == NESTEROV) gdnn_optimizer_set(optimizer, GDNN_MOMENTUM, 0.9);
    if (method == NESTEROV) gdnn_optimizer_set(optimizer, GDNN_NESTEROV, 1);
    return optimizer;
}
