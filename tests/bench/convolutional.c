/* The networks of peers/time_torch.py and peers/time_convnets.py. "NAME:BATCH" sets another batch size, and
 * "NAME:BATCH:OPTIMIZER" another optimizer too. */
#include "workloads.h"

#include <stdlib.h>
#include <string.h>

typedef gdnn_context context;

/* A square window, padded to keep the size, with no bias since a batch norm follows. */
static gdnn_layer *conv(context *ctx, int64_t inputs, int64_t outputs, int64_t size, int64_t stride,
                        int64_t groups) {
    const gdnn_conv_options options = {
        sizeof options, {stride, stride}, {size / 2, size / 2}, .groups = groups, .no_bias = 1};
    gdnn_layer *pair = gdnn_sequential(ctx);
    gdnn_append(pair, gdnn_conv2d(ctx, inputs, outputs, size, size, &options));
    gdnn_append(pair, gdnn_batch_norm(ctx, outputs, NULL));
    return pair;
}

static void append_rectified(context *ctx, gdnn_layer *model, gdnn_layer *layer) {
    gdnn_append(model, layer);
    gdnn_append(model, gdnn_relu(ctx));
}

static void lenet(context *ctx, gdnn_layer *model) {
    append_rectified(ctx, model, gdnn_conv2d(ctx, 1, 6, 5, 5, NULL));
    gdnn_append(model, gdnn_max_pool2d(ctx, 2, 2, NULL));
    append_rectified(ctx, model, gdnn_conv2d(ctx, 6, 16, 5, 5, NULL));
    gdnn_append(model, gdnn_max_pool2d(ctx, 2, 2, NULL));
    gdnn_append(model, gdnn_flatten(ctx, 1, -1));
    append_rectified(ctx, model, gdnn_dense(ctx, 256, 120, NULL));
    append_rectified(ctx, model, gdnn_dense(ctx, 120, 84, NULL));
    gdnn_append(model, gdnn_dense(ctx, 84, 10, NULL));
}

static void convnet(context *ctx, gdnn_layer *model) {
    append_rectified(ctx, model, gdnn_conv2d(ctx, 1, 32, 3, 3, NULL));
    append_rectified(ctx, model, gdnn_conv2d(ctx, 32, 64, 3, 3, NULL));
    gdnn_append(model, gdnn_max_pool2d(ctx, 2, 2, NULL));
    gdnn_append(model, gdnn_flatten(ctx, 1, -1));
    append_rectified(ctx, model, gdnn_dense(ctx, 9216, 128, NULL));
    gdnn_append(model, gdnn_dense(ctx, 128, 10, NULL));
}

static gdnn_layer *basic_block(context *ctx, int64_t inputs, int64_t outputs) {
    const int64_t stride = outputs / inputs;
    gdnn_layer *branch = stride == 1 ? gdnn_residual(ctx) : gdnn_sequential(ctx);
    append_rectified(ctx, branch, conv(ctx, inputs, outputs, 3, stride, 1));
    gdnn_append(branch, conv(ctx, outputs, outputs, 3, 1, 1));
    if (stride == 1) return branch;
    gdnn_layer *block = gdnn_graph(ctx, "x", "sum");
    gdnn_connect(block, "branch", branch, "x");
    gdnn_connect(block, "shortcut", conv(ctx, inputs, outputs, 1, stride, 1), "x");
    gdnn_connect(block, "sum", gdnn_add(ctx), "branch, shortcut");
    return block;
}

static void resnet_body(context *ctx, gdnn_layer *model) {
    for (int64_t width = 64; width <= 512; width *= 2) {
        append_rectified(ctx, model, basic_block(ctx, width == 64 ? 64 : width / 2, width));
        append_rectified(ctx, model, basic_block(ctx, width, width));
    }
    gdnn_append(model, gdnn_adaptive_avg_pool2d(ctx, 1, 1));
    gdnn_append(model, gdnn_flatten(ctx, 1, -1));
    gdnn_append(model, gdnn_dense(ctx, 512, 10, NULL));
}

static void resnet(context *ctx, gdnn_layer *model) {
    const gdnn_pool_options halving = {sizeof halving, {2, 2}, {1, 1}};
    append_rectified(ctx, model, conv(ctx, 3, 64, 7, 2, 1));
    gdnn_append(model, gdnn_max_pool2d(ctx, 3, 3, &halving));
    resnet_body(ctx, model);
}

/* The usual ResNet-18 for small images, which keeps their size in its first layer. */
static void cifar_resnet(context *ctx, gdnn_layer *model) {
    append_rectified(ctx, model, conv(ctx, 3, 64, 3, 1, 1));
    resnet_body(ctx, model);
}

static void mobile(context *ctx, gdnn_layer *model) {
    for (int64_t stride = 1; stride <= 2; stride++) {
        gdnn_layer *block = stride == 1 ? gdnn_residual(ctx) : gdnn_sequential(ctx);
        append_rectified(ctx, block, conv(ctx, 24, 144, 1, 1, 1));
        append_rectified(ctx, block, conv(ctx, 144, 144, 3, stride, 144));
        gdnn_append(block, conv(ctx, 144, stride == 1 ? 24 : 32, 1, 1, 1));
        gdnn_append(model, block);
    }
}

static void audio(context *ctx, gdnn_layer *model) {
    gdnn_append(model, gdnn_conv1d(ctx, 1, 64, 1, NULL));
    for (int64_t dilation = 1; dilation <= 128; dilation *= 2) {
        const gdnn_conv_options options = {sizeof options, .padding = {dilation}, .dilation = {dilation}};
        gdnn_layer *block = gdnn_residual(ctx);
        append_rectified(ctx, block, gdnn_conv1d(ctx, 64, 64, 3, &options));
        gdnn_append(block, gdnn_conv1d(ctx, 64, 64, 1, NULL));
        gdnn_append(model, block);
    }
    gdnn_append(model, gdnn_conv1d(ctx, 64, 1, 1, NULL));
}

static gdnn_layer *two_convs(context *ctx, int64_t inputs, int64_t outputs) {
    gdnn_layer *both = gdnn_sequential(ctx);
    append_rectified(ctx, both, conv(ctx, inputs, outputs, 3, 1, 1));
    append_rectified(ctx, both, conv(ctx, outputs, outputs, 3, 1, 1));
    return both;
}

static void unet(context *ctx, gdnn_layer *model) {
    const gdnn_conv_options doubling = {sizeof doubling, .stride = {2, 2}};
    gdnn_layer *inner = two_convs(ctx, 64, 128);
    for (int64_t width = 64; width >= 16; width /= 2) {
        gdnn_layer *level = gdnn_graph(ctx, "x", "decode");
        gdnn_connect(level, "encode", two_convs(ctx, width == 16 ? 3 : width / 2, width), "x");
        gdnn_connect(level, "down", gdnn_max_pool2d(ctx, 2, 2, NULL), "encode");
        gdnn_connect(level, "inner", inner, "down");
        gdnn_connect(level, "up", gdnn_conv_transpose2d(ctx, 2 * width, width, 2, 2, &doubling), "inner");
        gdnn_connect(level, "join", gdnn_concatenate(ctx, 1), "encode, up");
        gdnn_connect(level, "decode", two_convs(ctx, 2 * width, width), "join");
        inner = level;
    }
    gdnn_append(model, inner);
    gdnn_append(model, gdnn_conv2d(ctx, 16, 1, 1, 1, NULL));
}

/* Shapes leave out the batch. A network with no target shape tells ten classes apart. */
static const struct network {
    const char *name;
    void (*build)(context *ctx, gdnn_layer *model);
    const char *optimizer;
    int64_t batches, batch, input[3], target[3];
} networks[] = {
    {"lenet", lenet, "adam", POOL, 128, .input = {1, 28, 28}},
    {"convnet", convnet, "adadelta", POOL, 64, .input = {1, 28, 28}},
    {"resnet32", resnet, "momentum", 2, 64, .input = {3, 32, 32}},
    {"cifar", cifar_resnet, "momentum", 2, 32, .input = {3, 32, 32}},
    {"resnet224", resnet, "momentum", 2, 8, .input = {3, 224, 224}},
    {"mobile", mobile, "adam", 2, 8, {24, 56, 56}, {32, 28, 28}},
    {"audio", audio, "adam", 2, 4, {1, 8000}, {1, 8000}},
    {"unet", unet, "adam", 2, 4, {3, 128, 128}, {1, 128, 128}},
};

static gdnn_tensor *pool_of(context *ctx, int64_t batches, int64_t batch, const int64_t shape[3]) {
    if (!shape[0]) return index_pool(ctx, 10, 2, (int64_t[]){batches, batch});
    return normal_pool(ctx, shape[2] ? 5 : 4, (int64_t[]){batches, batch, shape[0], shape[1], shape[2]});
}

bool create_convolutional(gdnn_context *ctx, const char *name, workload *work) {
    const size_t length = strcspn(name, ":");
    for (const struct network *n = networks; n < networks + sizeof networks / sizeof *networks; n++) {
        if (strncmp(name, n->name, length) != 0 || n->name[length]) continue;
        char *rest = "";
        const int64_t batch = name[length] ? strtoll(name + length + 1, &rest, 10) : n->batch;
        n->build(ctx, work->model);
        work->loss = n->target[0] ? gdnn_mse(ctx) : gdnn_cross_entropy(ctx);
        work->inputs = pool_of(ctx, n->batches, batch, n->input);
        work->targets = pool_of(ctx, n->batches, batch, n->target);
        add_optimizer(ctx, *rest ? rest + 1 : n->optimizer, work);
        return true;
    }
    return false;
}
