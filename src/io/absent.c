/* Stands in for the rest of this folder in a build with IO=0, so that every build has the same symbols. */
#include "core/tensor.h"
#include "net/layer.h"

static gdnn_status absent(gdnn_context *ctx) {
    if (!ctx) return GDNN_INVALID_ARGUMENT;
    return gdnn_fail(ctx, GDNN_UNSUPPORTED, "this build reads and writes no files: it was made with IO=0");
}

static void *no_handle(gdnn_context *ctx) {
    return absent(ctx) == GDNN_UNSUPPORTED ? gdnn_no_handle(ctx) : NULL;
}

gdnn_tensor *gdnn_load_idx(gdnn_context *ctx, const char *path) {
    return no_handle(ctx);
}

gdnn_tensor *gdnn_load_idx_bytes(gdnn_context *ctx, const void *data, int64_t size) {
    return no_handle(ctx);
}

gdnn_status gdnn_save(gdnn_layer *model, const char *path, const gdnn_save_options *options) {
    return absent(model ? model->ctx : NULL);
}

gdnn_status gdnn_save_bytes(gdnn_layer *model, gdnn_tensor *bytes, const gdnn_save_options *options) {
    return absent(model ? model->ctx : NULL);
}

gdnn_file *gdnn_file_open(gdnn_context *ctx, const char *path) {
    return no_handle(ctx);
}

gdnn_file *gdnn_file_wrap(gdnn_context *ctx, const void *data, int64_t size) {
    return no_handle(ctx);
}

/* From here on `file` is NULL, since none could be opened. */

void gdnn_file_free(gdnn_file *file) {}

gdnn_layer *gdnn_load_model(gdnn_file *file) {
    return NULL;
}

gdnn_status gdnn_load_weights(gdnn_file *file, gdnn_layer *model, const char *pattern) {
    return absent(model ? model->ctx : NULL);
}

gdnn_status gdnn_load_checkpoint(gdnn_file *file, gdnn_layer *model, const gdnn_training_state *training) {
    return absent(model ? model->ctx : NULL);
}

const char *gdnn_file_mismatches(const gdnn_file *file) {
    return "";
}

const char *gdnn_file_metadata(const gdnn_file *file, const char *key) {
    return NULL;
}

const char *gdnn_file_tensor_name(const gdnn_file *file, int64_t index) {
    return NULL;
}

gdnn_tensor *gdnn_load_tensor(gdnn_file *file, const char *name) {
    return NULL;
}

gdnn_tensor *gdnn_load_npy(gdnn_context *ctx, const char *path) {
    return no_handle(ctx);
}

gdnn_tensor *gdnn_load_npy_bytes(gdnn_context *ctx, const void *data, int64_t size) {
    return no_handle(ctx);
}

gdnn_status gdnn_save_npy(const gdnn_tensor *tensor, const char *path) {
    return absent(tensor ? tensor->ctx : NULL);
}

gdnn_status gdnn_save_npy_bytes(const gdnn_tensor *tensor, gdnn_tensor *bytes) {
    return absent(tensor ? tensor->ctx : NULL);
}
