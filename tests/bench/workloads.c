#include "workloads.h"

#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

static const struct {
    const char *name, *spec;
} named[] = {
    {"control", "16-64-64-4:tanh:mse:adam:32"},    {"online", "784-128-10:relu:ce:sgd:1"},
    {"tabular", "54-200-100-7:relu:ce:adamw:256"}, {"mnist", "784-512-384-10:relu:ce:adam:128"},
    {"digits", "784-512-384-10:relu:ce:adam:128"}, {"wide", "1024-2048-2048-10:relu:ce:momentum:512"},
};

static const struct {
    const char *name;
    gdnn_layer *(*create)(gdnn_context *);
} activations[] = {{"relu", gdnn_relu}, {"tanh", gdnn_tanh}, {"sigmoid", gdnn_sigmoid}, {"gelu", gdnn_gelu}};

static const struct {
    const char *name;
    gdnn_optimizer *(*create)(gdnn_context *, gdnn_layer *, double);
    double rate, momentum;
} optimizers[] = {
    {"sgd", gdnn_sgd, 1e-3, 0},         {"momentum", gdnn_sgd, 1e-3, 0.9}, {"adadelta", gdnn_adadelta, 1, 0},
    {"adam", gdnn_adam, 1e-4, 0},       {"adamw", gdnn_adamw, 1e-4, 0},    {"adagrad", gdnn_adagrad, 1e-3, 0},
    {"rmsprop", gdnn_rmsprop, 1e-4, 0},
};

static double uniform(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return ((double)(state >> 11) + 0.5) * 0x1p-53;
}

gdnn_tensor *normal_pool(gdnn_context *ctx, int32_t rank, const int64_t *shape) {
    gdnn_tensor *tensor = gdnn_tensor_create(ctx, GDNN_F32, rank, shape);
    float *data = gdnn_tensor_data(tensor);
    for (int64_t i = 0; i < gdnn_tensor_count(tensor); i++) {
        double radius = sqrt(-2 * log(uniform()));
        data[i] = (float)(radius * cos(6.283185307179586 * uniform()));
    }
    return tensor;
}

gdnn_tensor *index_pool(gdnn_context *ctx, int64_t classes, int32_t rank, const int64_t *shape) {
    gdnn_tensor *tensor = gdnn_tensor_create(ctx, GDNN_I32, rank, shape);
    int32_t *data = gdnn_tensor_data(tensor);
    for (int64_t i = 0; i < gdnn_tensor_count(tensor); i++)
        data[i] = (int32_t)(uniform() * (double)classes);
    return tensor;
}

/* Every whole batch of one of MNIST's training files, in file order. */
static gdnn_tensor *mnist_pool(gdnn_context *ctx, const char *folder, int64_t batch, bool images) {
    char path[4096];
    snprintf(path, sizeof path, "%s/train-%s-ubyte.gz", folder, images ? "images-idx3" : "labels-idx1");
    gdnn_tensor *file = gdnn_load_idx(ctx, path);
    if (!file) return NULL;
    int64_t shape[] = {gdnn_tensor_count(file) / (images ? 784 : 1) / batch, batch, 784};
    gdnn_tensor *pool = gdnn_tensor_create(ctx, images ? GDNN_F32 : GDNN_I32, images ? 3 : 2, shape);
    const uint8_t *bytes = gdnn_tensor_data(file);
    for (int64_t i = 0; i < gdnn_tensor_count(pool); i++) {
        if (images)
            ((float *)gdnn_tensor_data(pool))[i] = (float)bytes[i] / 255;
        else
            ((int32_t *)gdnn_tensor_data(pool))[i] = bytes[i];
    }
    gdnn_tensor_free(file);
    return pool;
}

static const char *add_dense_layers(gdnn_context *ctx, gdnn_layer *model, const char *widths,
                                    const char *activation, int64_t *outputs) {
    size_t chosen = 0;
    while (chosen < COUNT(activations) && strcmp(activations[chosen].name, activation) != 0)
        chosen++;
    if (chosen == COUNT(activations)) return "unknown activation";
    char *rest;
    for (*outputs = strtoll(widths, &rest, 10); *rest == '-';) {
        int64_t inputs = *outputs;
        *outputs = strtoll(rest + 1, &rest, 10);
        gdnn_append(model, gdnn_dense(ctx, inputs, *outputs, NULL));
        if (*rest) gdnn_append(model, activations[chosen].create(ctx));
    }
    return *rest ? "widths are numbers joined by -" : NULL;
}

const char *add_optimizer(gdnn_context *ctx, const char *name, workload *work) {
    for (size_t i = 0; i < COUNT(optimizers); i++) {
        if (strcmp(optimizers[i].name, name) != 0) continue;
        work->optimizer = optimizers[i].create(ctx, work->model, optimizers[i].rate);
        if (optimizers[i].momentum > 0)
            gdnn_optimizer_set(work->optimizer, GDNN_MOMENTUM, optimizers[i].momentum);
        return work->optimizer ? NULL : gdnn_error_message(ctx);
    }
    return "unknown optimizer";
}

static const char *create_mlp(gdnn_context *ctx, const char *spec, bool real, workload *work) {
    char widths[4096], activation[16], loss[16], optimizer[16], batch_text[16];
    if (sscanf(spec, "%4095[^:]:%15[^:]:%15[^:]:%15[^:]:%15s", widths, activation, loss, optimizer,
               batch_text) != 5)
        return "not a workload's name, nor WIDTHS:ACTIVATION:LOSS:OPTIMIZER:BATCH";
    const bool classify = !strcmp(loss, "ce");
    if (!classify && strcmp(loss, "mse") != 0) return "unknown loss";
    int64_t batch = strtoll(batch_text, NULL, 10), outputs;
    const char *problem = add_dense_layers(ctx, work->model, widths, activation, &outputs);
    if (problem) return problem;
    work->loss = classify ? gdnn_cross_entropy(ctx) : gdnn_mse(ctx);
    if (real) {
        const char *folder = getenv("MNIST_DIR");
        if (!folder) return "set MNIST_DIR to the folder of MNIST's files";
        work->inputs = mnist_pool(ctx, folder, batch, true);
        work->targets = mnist_pool(ctx, folder, batch, false);
    } else {
        work->inputs = normal_pool(ctx, 3, (int64_t[]){POOL, batch, strtoll(widths, NULL, 10)});
        work->targets = classify ? index_pool(ctx, outputs, 2, (int64_t[]){POOL, batch})
                                 : normal_pool(ctx, 3, (int64_t[]){POOL, batch, outputs});
    }
    return add_optimizer(ctx, optimizer, work);
}

const char *workload_create(gdnn_context *ctx, const char *text, workload *work) {
    *work = (workload){.model = gdnn_sequential(ctx)};
    const char *spec = text;
    for (size_t i = 0; i < COUNT(named); i++)
        if (!strcmp(named[i].name, text)) spec = named[i].spec;
    const char *problem = NULL;
    if (!create_convolutional(ctx, text, work) && !create_recurrent(ctx, text, work) &&
        !create_transformer(ctx, text, work))
        problem = create_mlp(ctx, spec, !strcmp(text, "digits"), work);
    return problem || (work->inputs && work->targets && work->optimizer) ? problem : gdnn_error_message(ctx);
}

void workload_free(workload *work) {
    gdnn_layer_free(work->model);
    gdnn_loss_free(work->loss);
    gdnn_optimizer_free(work->optimizer);
    gdnn_tensor_free(work->inputs);
    gdnn_tensor_free(work->targets);
}
