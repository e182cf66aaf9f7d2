#include "io/full_run.h"

#include "core/error.h"

enum { SGD = 1, RMSPROP = 2 };
optimizer_maker *const optimizer_makers[OPTIMIZER_KINDS] = {
    gdnn_adagrad, gdnn_sgd, gdnn_rmsprop, gdnn_adadelta, gdnn_adam, gdnn_adamw, gdnn_lion, gdnn_muon};

/* What optimizer `index` updates. */
static gdnn_layer *part(gdnn_context *context, int index) {
    const gdnn_dense_options no_bias = {sizeof no_bias, 1};
    switch (index) {
    case 0: return gdnn_embedding(context, 40, 2, NULL);
    case 1:
        return gdnn_lstm(context, 2, 2,
                         &(gdnn_recurrent_options){sizeof(gdnn_recurrent_options), .no_bias = 1});
    case 2: return gdnn_batch_norm(context, 3, NULL);
    case OPTIMIZER_KINDS - 1: return gdnn_dense(context, 2, 17, NULL);
    default: return gdnn_dense(context, 2, 2, &no_bias);
    }
}

full_run full_run_create(gdnn_context *context, int64_t seed) {
    static const uint8_t tokens[6][3] = {{3, 1, 4}, {15, 9, 2}, {6, 5, 35}, {8, 9, 7}, {9, 32, 3}, {8, 4, 6}};
    gdnn_context_set(context, GDNN_SEED, seed);
    full_run run = {gdnn_sequential(context), .batches = gdnn_batches_create(context, 6, 2)};
    for (int i = 0; i < OPTIMIZER_KINDS; i++) {
        gdnn_layer *layer = part(context, i);
        run.optimizers[i] = optimizer_makers[i](context, layer, 0.01 * (double)seed);
        gdnn_append(run.model, layer);
    }
    gdnn_append_named(run.model, "drop", gdnn_dropout(context, 0.1 * (double)seed));
    run.net = gdnn_net_create(context, run.model);
    run.examples = gdnn_tensor_wrap_const(context, GDNN_U8, 2, (int64_t[]){6, 3}, tokens);
    run.x = gdnn_tensor_empty(context);
    run.y = gdnn_tensor_empty(context);
    return run;
}

void full_run_free(const full_run *run) {
    gdnn_layer_free(run->model);
    for (int i = 0; i < OPTIMIZER_KINDS; i++)
        gdnn_optimizer_free(run->optimizers[i]);
    gdnn_net_free(run->net);
    gdnn_batches_free(run->batches);
    gdnn_tensor_free(run->examples);
    gdnn_tensor_free(run->x);
    gdnn_tensor_free(run->y);
}

/* The loss is half the sum of the output's squares. */
static gdnn_status backward(const full_run *run) {
    GDNN_TRY(gdnn_batches_next(run->batches));
    GDNN_TRY(gdnn_batches_gather(run->batches, run->examples, run->x));
    GDNN_TRY(gdnn_forward(run->net, run->x, run->y));
    return gdnn_backward(run->net, run->y, NULL);
}

gdnn_status full_run_begin(const full_run *run) {
    GDNN_TRY(gdnn_optimizer_set(run->optimizers[SGD], GDNN_MOMENTUM, 0.9));
    GDNN_TRY(gdnn_optimizer_set(run->optimizers[RMSPROP], GDNN_MOMENTUM, 0.5));
    GDNN_TRY(gdnn_optimizer_set_for(run->optimizers[RMSPROP], "weight", GDNN_WEIGHT_DECAY, 0.07));
    GDNN_TRY(gdnn_freeze(run->model, "2.bias", 1));
    GDNN_TRY(gdnn_net_set(run->net, GDNN_CARRY_STATE, 1));
    GDNN_TRY(backward(run));
    GDNN_TRY(full_run_continue(run));
    return full_run_continue(run);
}

gdnn_status full_run_continue(const full_run *run) {
    for (int i = 0; i < OPTIMIZER_KINDS; i++)
        GDNN_TRY(gdnn_optimizer_step(run->optimizers[i]));
    return backward(run);
}

static gdnn_training_state state_of(const full_run *run) {
    return (gdnn_training_state){
        sizeof(gdnn_training_state), OPTIMIZER_KINDS, 1, 1, run->optimizers, &run->net, &run->batches};
}

gdnn_status full_run_save(const full_run *run, const char *path, gdnn_tensor *bytes) {
    const gdnn_training_state state = state_of(run);
    const char *const note = "note";
    const gdnn_save_options options = {sizeof options, 1, &note, &note, &state};
    return path ? gdnn_save(run->model, path, &options) : gdnn_save_bytes(run->model, bytes, &options);
}

gdnn_status full_run_load(const full_run *run, gdnn_file *file) {
    const gdnn_training_state state = state_of(run);
    return gdnn_load_checkpoint(file, run->model, &state);
}
