/* probe builtin|cblas: a host that trains on two threads, through that backend. */
#include <gdnn.h>
#include <stdio.h>
#include <string.h>

enum { ROWS = 64, STEPS = 20 };

/* Fits x y, and returns the last loss over the first. */
static double train(gdnn_context *ctx) {
    float points[ROWS][2], products[ROWS];
    for (int i = 0; i < ROWS; i++) {
        const int row = i / 8, column = i % 8;
        points[i][0] = (float)row / 4;
        points[i][1] = (float)column / 4;
        products[i] = points[i][0] * points[i][1];
    }
    gdnn_layer *model = gdnn_sequential(ctx);
    gdnn_append(model, gdnn_dense(ctx, 2, 16, NULL));
    gdnn_append(model, gdnn_tanh(ctx));
    gdnn_append(model, gdnn_dense(ctx, 16, 1, NULL));
    gdnn_net *net = gdnn_net_create(ctx, model);
    gdnn_loss *loss = gdnn_mse(ctx);
    gdnn_optimizer *adam = gdnn_adam(ctx, model, 0.05);
    gdnn_tensor *x = gdnn_tensor_wrap(ctx, GDNN_F32, 2, (int64_t[]){ROWS, 2}, points);
    gdnn_tensor *target = gdnn_tensor_wrap(ctx, GDNN_F32, 2, (int64_t[]){ROWS, 1}, products);
    gdnn_net_reserve(net, 1, (const gdnn_tensor *[]){x}, 0); /* starts the threads */
    double first = 1, last = 1;
    for (int step = 0; step < STEPS; step++)
        gdnn_train_step(net, loss, adam, x, target, step ? &last : &first);
    gdnn_tensor_free(x);
    gdnn_tensor_free(target);
    gdnn_optimizer_free(adam);
    gdnn_loss_free(loss);
    gdnn_net_free(net);
    gdnn_layer_free(model);
    return last / first;
}

int main(int argc, char **argv) {
    gdnn_context *ctx = gdnn_context_create(NULL);
    gdnn_context_set(ctx, GDNN_THREADS, 2);
    if (argc > 1 && !strcmp(argv[1], "cblas")) gdnn_context_set(ctx, GDNN_GEMM_BACKEND, GDNN_BACKEND_CBLAS);
    const double ratio = train(ctx);
    const int good = !gdnn_error_status(ctx) && ratio < 0.3 && !strcmp(gdnn_version(), GDNN_VERSION);
    if (!good)
        printf("gdnn %s: the loss fell to %g of its start. %s\n", gdnn_version(), ratio,
               gdnn_error_message(ctx));
    gdnn_context_free(ctx);
    return !good;
}
