#include "io/run.h"

run make_run(int64_t seed, optimizer_maker *first, optimizer_maker *second) {
    OK(gdnn_context_set(ctx, GDNN_SEED, seed));
    gdnn_layer *dense = gdnn_dense(ctx, 3, 4, NULL), *norm = gdnn_batch_norm(ctx, 4, NULL);
    gdnn_layer *model = KEEP(CHAIN(ctx, dense, norm, gdnn_dropout(ctx, 0.1 * seed)));
    return (run){
        model,
        {KEEP(first(ctx, second ? dense : model, 0.01 * seed)), second ? KEEP(second(ctx, norm, 0.1)) : NULL},
        KEEP(gdnn_net_create(ctx, model)),
        KEEP(gdnn_batches_create(ctx, 12, 4))};
}

void run_backward(const run *r) {
    float examples[12 * 3];
    for (int i = 0; i < COUNT(examples); i++)
        examples[i] = (float)(i * i % 17) / 8 - 1;
    gdnn_tensor *x = empty_tensor(), *y = empty_tensor(), *dy = empty_tensor();
    OK(gdnn_batches_next(r->batches));
    OK(gdnn_batches_gather(r->batches, tensor_of(examples, SHAPE(12, 3)), x));
    OK(gdnn_forward(r->net, x, y));
    OK(gdnn_loss_eval(KEEP(gdnn_mse(ctx)), y, tensor_of(examples, SHAPE(4, 4)), NULL, dy));
    OK(gdnn_backward(r->net, dy, NULL));
}

void run_steps(const run *r, int count) {
    while (count--) {
        run_backward(r);
        for (int i = 0; i < 2 && r->optimizers[i]; i++)
            OK(gdnn_optimizer_step(r->optimizers[i]));
    }
}

static gdnn_training_state state_of(const run *r) {
    const int64_t optimizer_count = r->optimizers[1] ? 2 : 1;
    return (gdnn_training_state){
        sizeof(gdnn_training_state), optimizer_count, 1, 1, r->optimizers, &r->net, &r->batches};
}

gdnn_status save_run(const run *r, const char *path, gdnn_tensor *bytes) {
    const gdnn_training_state state = state_of(r);
    const gdnn_save_options options = {sizeof options, .training = &state};
    return path ? gdnn_save(r->model, path, &options) : gdnn_save_bytes(r->model, bytes, &options);
}

gdnn_status load_run(const run *r, gdnn_file *file) {
    const gdnn_training_state state = state_of(r);
    return gdnn_load_checkpoint(file, r->model, &state);
}

gdnn_tensor *checkpoint_of(const run *r) {
    gdnn_tensor *bytes = empty_tensor();
    OK(save_run(r, NULL, bytes));
    return bytes;
}
