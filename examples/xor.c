#include <gdnn.h>
#include <stdio.h>

int main(void) {
    float inputs[4][2] = {{0, 0}, {0, 1}, {1, 0}, {1, 1}}, targets[4] = {0, 1, 1, 0};
    gdnn_context *ctx = gdnn_context_create(NULL);
    gdnn_tensor *x = gdnn_tensor_wrap(ctx, GDNN_F32, 2, (int64_t[]){4, 2}, inputs);
    gdnn_tensor *target = gdnn_tensor_wrap(ctx, GDNN_F32, 2, (int64_t[]){4, 1}, targets);

    gdnn_layer *model = gdnn_sequential(ctx);
    gdnn_append(model, gdnn_dense(ctx, 2, 8, NULL));
    gdnn_append(model, gdnn_tanh(ctx));
    gdnn_append(model, gdnn_dense(ctx, 8, 1, NULL));
    gdnn_net *net = gdnn_net_create(ctx, model);
    gdnn_loss *mse = gdnn_mse(ctx);
    gdnn_optimizer *adam = gdnn_adam(ctx, model, 0.05);

    double loss = 0;
    gdnn_status status = GDNN_OK;
    for (int step = 0; step < 300 && !status; step++)
        status = gdnn_train_step(net, mse, adam, x, target, &loss);
    if (status)
        fprintf(stderr, "%s\n", gdnn_error_message(ctx));
    else
        printf("loss %.6f\n", loss);

    gdnn_optimizer_free(adam);
    gdnn_loss_free(mse);
    gdnn_net_free(net);
    gdnn_layer_free(model);
    gdnn_tensor_free(target);
    gdnn_tensor_free(x);
    gdnn_context_free(ctx);
    return status;
}
