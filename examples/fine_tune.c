/* Runs a ResNet-18 that PyTorch saved under torchvision's names, or trains a new head on top of it. */
#include <gdnn.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static const char usage[] =
    "usage: fine_tune train MODEL IMAGES LABELS NEW_MODEL\n"
    "       fine_tune predict MODEL IMAGES LOGITS\n"
    "Models are safetensors files, and the rest are .npy files. IMAGES is (count, 3, height, width),\n"
    "normalised as the model expects. LABELS is (count), with classes numbered from 0.\n";

enum { FEATURES = 512, BATCH = 16, EPOCHS = 10 };

/* The model. A container reports any failure to add a layer when a net is made from it. */

static gdnn_layer *convolution(gdnn_context *ctx, int64_t inputs, int64_t outputs, int64_t size,
                               int64_t stride) {
    const gdnn_conv_options options = {sizeof options, .stride = {stride, stride},
                                       .padding = {size / 2, size / 2}, .no_bias = 1};
    return gdnn_conv2d(ctx, inputs, outputs, size, size, &options);
}

/* One that widens the channels also halves the image, and so its shortcut must do both. */
static gdnn_layer *basic_block(gdnn_context *ctx, int64_t inputs, int64_t outputs) {
    const bool widens = outputs != inputs;
    gdnn_layer *block = gdnn_graph(ctx, "x", "relu2");
    gdnn_connect(block, "conv1", convolution(ctx, inputs, outputs, 3, widens ? 2 : 1), "x");
    gdnn_connect(block, "bn1", gdnn_batch_norm(ctx, outputs, NULL), "conv1");
    gdnn_connect(block, "relu1", gdnn_relu(ctx), "bn1");
    gdnn_connect(block, "conv2", convolution(ctx, outputs, outputs, 3, 1), "relu1");
    gdnn_connect(block, "bn2", gdnn_batch_norm(ctx, outputs, NULL), "conv2");
    if (widens) {
        gdnn_layer *shortcut = gdnn_sequential(ctx);
        gdnn_append(shortcut, convolution(ctx, inputs, outputs, 1, 2));
        gdnn_append(shortcut, gdnn_batch_norm(ctx, outputs, NULL));
        gdnn_connect(block, "downsample", shortcut, "x");
    }
    gdnn_connect(block, "sum", gdnn_add(ctx), widens ? "bn2, downsample" : "bn2, x");
    gdnn_connect(block, "relu2", gdnn_relu(ctx), "sum");
    return block;
}

static gdnn_layer *stage(gdnn_context *ctx, int64_t inputs, int64_t outputs) {
    gdnn_layer *blocks = gdnn_sequential(ctx);
    gdnn_append(blocks, basic_block(ctx, inputs, outputs));
    gdnn_append(blocks, basic_block(ctx, outputs, outputs));
    return blocks;
}

static gdnn_layer *resnet18(gdnn_context *ctx, int64_t classes) {
    const gdnn_pool_options overlapping = {sizeof overlapping, .stride = {2, 2}, .padding = {1, 1}};
    gdnn_layer *model = gdnn_sequential(ctx);
    gdnn_append_named(model, "conv1", convolution(ctx, 3, 64, 7, 2));
    gdnn_append_named(model, "bn1", gdnn_batch_norm(ctx, 64, NULL));
    gdnn_append_named(model, "relu", gdnn_relu(ctx));
    gdnn_append_named(model, "maxpool", gdnn_max_pool2d(ctx, 3, 3, &overlapping));
    gdnn_append_named(model, "layer1", stage(ctx, 64, 64));
    gdnn_append_named(model, "layer2", stage(ctx, 64, 128));
    gdnn_append_named(model, "layer3", stage(ctx, 128, 256));
    gdnn_append_named(model, "layer4", stage(ctx, 256, FEATURES));
    gdnn_append_named(model, "avgpool", gdnn_adaptive_avg_pool2d(ctx, 1, 1));
    gdnn_append_named(model, "flatten", gdnn_flatten(ctx, 1, -1));
    gdnn_append_named(model, "fc", gdnn_dense(ctx, FEATURES, classes, NULL));
    return model;
}

/* The two commands. Each returns true on success, and leaves the reason for a failure in the context. */

static bool predict(gdnn_context *ctx, gdnn_file *file, const gdnn_tensor *images, const char *logits_path) {
    gdnn_tensor *bias = gdnn_load_tensor(file, "fc.bias"); /* which has a number for each class */
    if (!bias) return false;
    gdnn_layer *model = resnet18(ctx, gdnn_tensor_count(bias));
    gdnn_net *net = gdnn_net_create(ctx, model);
    gdnn_tensor *logits = gdnn_tensor_empty(ctx);
    const bool done = !gdnn_load_weights(file, model, NULL) && !gdnn_predict(net, images, logits) &&
                      !gdnn_save_npy(logits, logits_path);
    gdnn_tensor_free(logits);
    gdnn_net_free(net);
    gdnn_layer_free(model);
    gdnn_tensor_free(bias);
    return done;
}

static bool fit(gdnn_context *ctx, gdnn_layer *model, const gdnn_tensor *images, const gdnn_tensor *labels) {
    gdnn_net *net = gdnn_net_create(ctx, model);
    gdnn_loss *loss = gdnn_cross_entropy(ctx);
    gdnn_optimizer *adam = gdnn_adam(ctx, model, 3e-3);
    gdnn_batches *batches = gdnn_batches_create(ctx, gdnn_tensor_count(labels), BATCH);
    gdnn_tensor *x = gdnn_tensor_empty(ctx), *target = gdnn_tensor_empty(ctx);
    int64_t steps = 0;
    bool ok = !gdnn_batches_get(batches, GDNN_BATCHES_PER_EPOCH, &steps);
    for (int epoch = 1; ok && epoch <= EPOCHS; epoch++) {
        double total = 0, value = 0;
        for (int64_t step = 0; ok && step < steps; step++, total += value)
            ok = !gdnn_batches_next(batches) && !gdnn_batches_gather(batches, images, x) &&
                 !gdnn_batches_gather(batches, labels, target) &&
                 !gdnn_train_step(net, loss, adam, x, target, &value);
        if (ok) printf("epoch %2d  loss %.4f\n", epoch, total / (double)steps);
    }
    gdnn_tensor_free(target);
    gdnn_tensor_free(x);
    gdnn_batches_free(batches);
    gdnn_optimizer_free(adam);
    gdnn_loss_free(loss);
    gdnn_net_free(net);
    return ok;
}

/* One more than the largest label. Labels of any other type are left for the loss to refuse. */
static int64_t class_count(const gdnn_tensor *labels) {
    const void *data = gdnn_tensor_data(labels);
    const int32_t type = gdnn_tensor_dtype(labels);
    int64_t count = 1;
    for (int64_t i = 0; i < gdnn_tensor_count(labels); i++) {
        const int64_t label = type == GDNN_I64   ? ((const int64_t *)data)[i]
                              : type == GDNN_I32 ? ((const int32_t *)data)[i]
                              : type == GDNN_U8  ? ((const uint8_t *)data)[i]
                                                 : 0;
        if (label >= count && label < INT32_MAX) count = label + 1;
    }
    return count;
}

static bool train(gdnn_context *ctx, gdnn_file *file, const gdnn_tensor *images, const char *labels_path,
                  const char *new_path) {
    /* Frozen, it costs no backward work, and its batch norms keep their statistics. */
    const char *body = "conv1, bn1, layer*";
    gdnn_tensor *labels = gdnn_load_npy(ctx, labels_path);
    if (!labels) return false;
    gdnn_layer *model = resnet18(ctx, class_count(labels));
    const bool done = !gdnn_load_weights(file, model, body) && !gdnn_freeze(model, body, 1) &&
                      fit(ctx, model, images, labels) && !gdnn_save(model, new_path, NULL);
    gdnn_layer_free(model);
    gdnn_tensor_free(labels);
    return done;
}

int main(int argc, char **argv) {
    const bool training = argc == 6 && !strcmp(argv[1], "train");
    if (!training && (argc != 5 || strcmp(argv[1], "predict") != 0)) {
        fputs(usage, stderr);
        return 2;
    }
    gdnn_context *ctx = gdnn_context_create(NULL);
    gdnn_file *file = gdnn_file_open(ctx, argv[2]);
    gdnn_tensor *images = file ? gdnn_load_npy(ctx, argv[3]) : NULL;
    const bool done = images && (training ? train(ctx, file, images, argv[4], argv[5])
                                          : predict(ctx, file, images, argv[4]));
    if (!done) fprintf(stderr, "fine_tune: %s\n", gdnn_error_message(ctx));
    gdnn_tensor_free(images);
    gdnn_file_free(file);
    gdnn_context_free(ctx);
    return !done;
}
