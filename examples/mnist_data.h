/* Loads a folder of MNIST-format files, for the examples that train on one. */
#pragma once

#include <gdnn.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define MNIST_DEFAULT_FOLDER "/usr/share/datasets/fashion-mnist"
enum { MNIST_SIDE = 28, MNIST_PIXELS = MNIST_SIDE * MNIST_SIDE, MNIST_CLASSES = 10 };

typedef struct mnist_set {
    gdnn_tensor *images; /* (count, 784) bytes */
    gdnn_tensor *labels; /* (count) bytes */
    int64_t count;
} mnist_set;

static inline bool mnist_refuse(const char *path, const char *problem) {
    fprintf(stderr, "%s%s\n", path, problem);
    fputs("Put an intact copy there, or name another folder with DATA=folder (or --data). It needs the\n"
          "files train-images-idx3-ubyte, train-labels-idx1-ubyte, t10k-images-idx3-ubyte and\n"
          "t10k-labels-idx1-ubyte, gzipped or plain.\n"
          "`make setup` installs Fashion-MNIST in " MNIST_DEFAULT_FOLDER ".\n",
          stderr);
    return false;
}

/* Unpacking drops the ".gz", and some copies have a dot before "idx". The usual name is tried last. */
static inline void mnist_find(char *path, size_t size, const char *folder, const char *set, const char *part,
                              int rank) {
    for (int spelling = 3; spelling >= 0; spelling--) {
        snprintf(path, size, "%s/%s-%s%cidx%d-ubyte%s", folder, set, part, spelling & 2 ? '.' : '-', rank,
                 spelling & 1 ? "" : ".gz");
        if (!access(path, F_OK)) return;
    }
}

static inline bool mnist_load_images(gdnn_context *ctx, const char *path, mnist_set *set) {
    if (!(set->images = gdnn_load_idx(ctx, path))) return mnist_refuse("", gdnn_error_message(ctx));
    const int64_t *shape = gdnn_tensor_shape(set->images);
    if (gdnn_tensor_dtype(set->images) != GDNN_U8 || gdnn_tensor_rank(set->images) != 3 || !shape[0] ||
        shape[1] != MNIST_SIDE || shape[2] != MNIST_SIDE)
        return mnist_refuse(path, ": does not hold 28 x 28 images of bytes");
    set->count = shape[0];
    return !gdnn_tensor_reshape(set->images, 2, (int64_t[]){set->count, MNIST_PIXELS});
}

static inline bool mnist_load_labels(gdnn_context *ctx, const char *path, mnist_set *set) {
    if (!(set->labels = gdnn_load_idx(ctx, path))) return mnist_refuse("", gdnn_error_message(ctx));
    if (gdnn_tensor_dtype(set->labels) != GDNN_U8 || gdnn_tensor_rank(set->labels) != 1 ||
        gdnn_tensor_count(set->labels) != set->count)
        return mnist_refuse(path, ": does not hold one byte of label for each image");
    const uint8_t *labels = gdnn_tensor_data(set->labels);
    for (int64_t i = 0; i < set->count; i++)
        if (labels[i] >= MNIST_CLASSES) return mnist_refuse(path, ": has labels past the ten classes");
    return true;
}

/* `name` is "train" or "t10k". On failure, says on stderr what to do. Free the set either way. */
static inline bool mnist_load(gdnn_context *ctx, const char *folder, const char *name, mnist_set *set) {
    char path[4096];
    *set = (mnist_set){0};
    mnist_find(path, sizeof path, folder, name, "images", 3);
    if (!mnist_load_images(ctx, path, set)) return false;
    mnist_find(path, sizeof path, folder, name, "labels", 1);
    return mnist_load_labels(ctx, path, set);
}

static inline void mnist_free(mnist_set *set) {
    gdnn_tensor_free(set->images);
    gdnn_tensor_free(set->labels);
}
