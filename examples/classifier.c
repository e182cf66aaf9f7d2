#include <gdnn.h>
#include <stdio.h>
#include <stdlib.h>

#define DATA "/usr/share/datasets/fashion-mnist/"

static void check(gdnn_context *ctx) {
    if (!gdnn_error_status(ctx)) return;
    fprintf(stderr, "classifier: %s\n", gdnn_error_message(ctx));
    exit(1);
}

typedef struct examples {
    gdnn_tensor *images; /* (count, 28, 28) bytes */
    gdnn_tensor *labels; /* (count) bytes, from 0 to 9 */
} examples;

static examples load_examples(gdnn_context *ctx, const char *images, const char *labels) {
    const examples set = {gdnn_load_idx(ctx, images), gdnn_load_idx(ctx, labels)};
    check(ctx);
    return set;
}

static gdnn_layer *make_model(gdnn_context *ctx) {
    gdnn_layer *model = gdnn_sequential(ctx);
    gdnn_append(model, gdnn_flatten(ctx, 1, -1));        /* (batch, 784) */
    gdnn_append(model, gdnn_dense(ctx, 784, 256, NULL)); /* (batch, 256) */
    gdnn_append(model, gdnn_relu(ctx));
    gdnn_append(model, gdnn_dense(ctx, 256, 10, NULL)); /* (batch, 10) */
    check(ctx);
    return model;
}

static void train(gdnn_context *ctx, gdnn_layer *model, examples set, int epochs) {
    gdnn_net *net = gdnn_net_create(ctx, model);
    gdnn_loss *loss = gdnn_cross_entropy(ctx);
    gdnn_optimizer *adam = gdnn_adam(ctx, model, 1e-3);
    gdnn_batches *batches = gdnn_batches_create(ctx, gdnn_tensor_count(set.labels), 128);
    gdnn_tensor *x = gdnn_tensor_empty(ctx), *labels = gdnn_tensor_empty(ctx);
    int64_t steps = 0;
    gdnn_batches_get(batches, GDNN_BATCHES_PER_EPOCH, &steps);
    check(ctx);

    for (int epoch = 1; epoch <= epochs; epoch++) {
        double total = 0, value = 0;
        for (int64_t step = 0; step < steps; step++) {
            if (gdnn_batches_next(batches) ||
                gdnn_batches_gather_scaled(batches, set.images, 1.0 / 255, 0, x) || /* to [0, 1] */
                gdnn_batches_gather(batches, set.labels, labels) ||
                gdnn_train_step(net, loss, adam, x, labels, &value))
                check(ctx);
            total += value;
        }
        printf("epoch %d: loss %.2f\n", epoch, total / (double)steps);
    }

    gdnn_tensor_free(labels);
    gdnn_tensor_free(x);
    gdnn_batches_free(batches);
    gdnn_optimizer_free(adam);
    gdnn_loss_free(loss);
    gdnn_net_free(net);
}

static double accuracy(gdnn_context *ctx, gdnn_layer *model, examples set) {
    const int64_t count = gdnn_tensor_count(set.labels);
    gdnn_net *net = gdnn_net_create(ctx, model);
    gdnn_batches *all = gdnn_batches_create(ctx, count, count);
    gdnn_tensor *x = gdnn_tensor_empty(ctx), *logits = gdnn_tensor_empty(ctx);
    gdnn_batches_set(all, GDNN_SHUFFLE, 0);
    check(ctx);

    double fraction = 0;
    if (gdnn_batches_next(all) || gdnn_batches_gather_scaled(all, set.images, 1.0 / 255, 0, x) ||
        gdnn_predict(net, x, logits) || gdnn_accuracy(logits, set.labels, &fraction))
        check(ctx);

    gdnn_tensor_free(logits);
    gdnn_tensor_free(x);
    gdnn_batches_free(all);
    gdnn_net_free(net);
    return fraction;
}

static int32_t classify(gdnn_context *ctx, gdnn_layer *model, const uint8_t *image) {
    float pixels[28 * 28];
    for (int i = 0; i < 28 * 28; i++)
        pixels[i] = (float)image[i] / 255;
    int32_t answer = -1;
    gdnn_net *net = gdnn_net_create(ctx, model);
    gdnn_tensor *x = gdnn_tensor_wrap(ctx, GDNN_F32, 3, (int64_t[]){1, 28, 28}, pixels);
    gdnn_tensor *best = gdnn_tensor_wrap(ctx, GDNN_I32, 1, (int64_t[]){1}, &answer);
    gdnn_tensor *logits = gdnn_tensor_empty(ctx);

    if (gdnn_predict(net, x, logits) || gdnn_argmax(logits, best)) check(ctx);

    gdnn_tensor_free(logits);
    gdnn_tensor_free(best);
    gdnn_tensor_free(x);
    gdnn_net_free(net);
    return answer;
}

int main(void) {
    gdnn_context *ctx = gdnn_context_create(NULL);
    gdnn_context_set(ctx, GDNN_SEED, 1);
    const examples training =
        load_examples(ctx, DATA "train-images-idx3-ubyte.gz", DATA "train-labels-idx1-ubyte.gz");
    const examples test =
        load_examples(ctx, DATA "t10k-images-idx3-ubyte.gz", DATA "t10k-labels-idx1-ubyte.gz");

    gdnn_layer *model = make_model(ctx);
    train(ctx, model, training, 5);
    printf("test accuracy: %.0f%%\n", 100 * accuracy(ctx, model, test));
    gdnn_save(model, "classifier.safetensors", NULL);
    check(ctx);
    gdnn_layer_free(model);

    gdnn_file *file = gdnn_file_open(ctx, "classifier.safetensors");
    model = gdnn_load_model(file);
    gdnn_file_free(file);
    check(ctx);
    printf("after loading: %.0f%%\n", 100 * accuracy(ctx, model, test));
    const uint8_t *images = gdnn_tensor_data(test.images), *labels = gdnn_tensor_data(test.labels);
    printf("the first image is of class %d, and is taken for %d\n", labels[0], classify(ctx, model, images));

    gdnn_layer_free(model);
    gdnn_tensor_free(test.labels);
    gdnn_tensor_free(test.images);
    gdnn_tensor_free(training.labels);
    gdnn_tensor_free(training.images);
    gdnn_context_free(ctx);
    return 0;
}
