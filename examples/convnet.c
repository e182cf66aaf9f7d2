/* Trains the classic convolutional network on MNIST or Fashion-MNIST. */
#include "mnist_run.h"

static gdnn_layer *make_model(gdnn_context *ctx) {
    gdnn_layer *model = gdnn_sequential(ctx);
    gdnn_append(model, gdnn_reshape(ctx, 4, (int64_t[]){-1, 1, MNIST_SIDE, MNIST_SIDE}));
    gdnn_append_named(model, "conv1", gdnn_conv2d(ctx, 1, 32, 3, 3, NULL)); /* (batch, 32, 26, 26) */
    gdnn_append(model, gdnn_relu(ctx));
    gdnn_append_named(model, "conv2", gdnn_conv2d(ctx, 32, 64, 3, 3, NULL)); /* (batch, 64, 24, 24) */
    gdnn_append(model, gdnn_relu(ctx));
    gdnn_append(model, gdnn_max_pool2d(ctx, 2, 2, NULL)); /* (batch, 64, 12, 12) */
    gdnn_append(model, gdnn_dropout(ctx, 0.25));
    gdnn_append(model, gdnn_flatten(ctx, 1, -1));
    gdnn_append_named(model, "fc1", gdnn_dense(ctx, 9216, 128, NULL));
    gdnn_append(model, gdnn_relu(ctx));
    gdnn_append(model, gdnn_dropout(ctx, 0.5));
    gdnn_append_named(model, "fc2", gdnn_dense(ctx, 128, MNIST_CLASSES, NULL));
    return model;
}

static bool train_step(const mnist_run *run, int64_t step, double *loss) {
    return !gdnn_schedule_step(run->optimizer, step, run->options.rate, run->steps_per_epoch, 0.7) &&
           !gdnn_train_step(run->net, run->loss, run->optimizer, run->x, run->labels, loss);
}

int main(int argc, char **argv) {
    const mnist_example example = {
        .defaults = {"convnet", "adadelta", .batch = 64, .epochs = 8},
        .mean = 0.1307, /* those of MNIST's pixels */
        .deviation = 0.3081,
        .make_model = make_model,
        .train_step = train_step,
    };
    return mnist_main(&example, argc, argv);
}
