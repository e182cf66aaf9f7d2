/* One sigmoid neuron, f(x) = 1 / (1 + exp(-(w x + b))), fitted to (0.5, 0.2) and (2.5, 0.9) under the loss
 * L = 1/2 sum (y - f(x))^2. The functions return true on success, and leave the reason for a failure in the
 * context. */
#pragma once

#include "methods.h"

#include <stdbool.h>

enum { NEURON_STEPS = 1000 };
#define NEURON_GOAL 1e-4

typedef struct neuron {
    gdnn_context *ctx;
    gdnn_layer *model;
    gdnn_net *net;
    gdnn_loss *loss;
    gdnn_tensor *x, *y, *prediction;
    gdnn_tensor *weights; /* w and b */
} neuron;

/* Where a descent stood after each number of steps. */
typedef struct neuron_path {
    double w[NEURON_STEPS + 1], b[NEURON_STEPS + 1], loss[NEURON_STEPS + 1];
} neuron_path;

/* Free the neuron either way. */
static inline bool neuron_create(gdnn_context *ctx, neuron *n) {
    static const float x[] = {0.5F, 2.5F}, y[] = {0.2F, 0.9F};
    n->ctx = ctx;
    n->model = gdnn_sequential(ctx);
    gdnn_append(n->model, gdnn_dense(ctx, 1, 1, NULL));
    gdnn_append(n->model, gdnn_sigmoid(ctx));
    n->net = gdnn_net_create(ctx, n->model);
    n->loss = gdnn_mse(ctx);
    gdnn_loss_set(n->loss, GDNN_REDUCTION, GDNN_SUM);
    gdnn_loss_set(n->loss, GDNN_LOSS_SCALE, 0.5);
    n->x = gdnn_tensor_wrap_const(ctx, GDNN_F32, 2, (int64_t[]){2, 1}, x);
    n->y = gdnn_tensor_wrap_const(ctx, GDNN_F32, 2, (int64_t[]){2, 1}, y);
    n->prediction = gdnn_tensor_empty(ctx);
    n->weights = gdnn_tensor_create(ctx, GDNN_F32, 1, (int64_t[]){2});
    return ctx && !gdnn_error_status(ctx);
}

static inline void neuron_free(neuron *n) {
    gdnn_tensor_free(n->weights);
    gdnn_tensor_free(n->prediction);
    gdnn_tensor_free(n->y);
    gdnn_tensor_free(n->x);
    gdnn_loss_free(n->loss);
    gdnn_net_free(n->net);
    gdnn_layer_free(n->model);
}

static inline bool neuron_move(neuron *n, double w, double b) {
    float *weights = gdnn_tensor_data(n->weights);
    weights[0] = (float)w;
    weights[1] = (float)b;
    return !gdnn_write_flat_parameters(n->model, n->weights);
}

static inline bool neuron_loss_at(neuron *n, double w, double b, double *loss) {
    return neuron_move(n, w, b) && !gdnn_predict(n->net, n->x, n->prediction) &&
           !gdnn_loss_eval(n->loss, n->prediction, n->y, loss, NULL);
}

static inline bool neuron_descend(neuron *n, int method, double rate, double w, double b, neuron_path *path) {
    gdnn_optimizer *optimizer = method_create(n->ctx, n->model, method, rate);
    bool ok = neuron_move(n, w, b);
    for (int step = 0; ok && step <= NEURON_STEPS; step++) {
        /* A step reports the loss at the weights that it started from. */
        ok = !gdnn_read_flat_parameters(n->model, n->weights) &&
             !gdnn_train_step(n->net, n->loss, optimizer, n->x, n->y, &path->loss[step]);
        const float *weights = gdnn_tensor_data(n->weights);
        path->w[step] = weights[0];
        path->b[step] = weights[1];
    }
    gdnn_optimizer_free(optimizer);
    return ok;
}

/* The steps that first took the loss under NEURON_GOAL, or -1. */
static inline int neuron_steps_to_goal(const neuron_path *path) {
    for (int step = 0; step <= NEURON_STEPS; step++)
        if (path->loss[step] < NEURON_GOAL) return step;
    return -1;
}
