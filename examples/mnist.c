/* Trains a 784-512-384-10 network on MNIST or Fashion-MNIST. */
#include "mnist_run.h"

static gdnn_layer *make_model(gdnn_context *ctx) {
    gdnn_layer *model = gdnn_sequential(ctx);
    gdnn_append(model, gdnn_dense(ctx, MNIST_PIXELS, 512, NULL));
    gdnn_append(model, gdnn_relu(ctx));
    gdnn_append(model, gdnn_dense(ctx, 512, 384, NULL));
    gdnn_append(model, gdnn_relu(ctx));
    gdnn_append(model, gdnn_dense(ctx, 384, MNIST_CLASSES, NULL));
    return model;
}

static bool train_step(const mnist_run *run, int64_t step, double *loss) {
    const int64_t steps = run->options.epochs * run->steps_per_epoch;
    return !gdnn_schedule_cosine(run->optimizer, step, run->options.rate, steps, 0, 0) &&
           !gdnn_train_step(run->net, run->loss, run->optimizer, run->x, run->labels, loss);
}

int main(int argc, char **argv) {
    const mnist_example example = {
        .defaults = {"mnist", "adam", .batch = 128, .epochs = 10},
        .mean = 0,
        .deviation = 1,
        .make_model = make_model,
        .train_step = train_step,
    };
    return mnist_main(&example, argc, argv);
}
