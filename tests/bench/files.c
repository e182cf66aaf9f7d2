/* files PATH: times saving and loading, in memory and through a scratch file at PATH. */
#include <gdnn.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

static double lap(void) {
    static double last;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    const double before = last;
    last = (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
    return last - before;
}

static void load(gdnn_file *file, gdnn_layer *model) {
    gdnn_load_weights(file, model, NULL);
    gdnn_file_free(file);
}

static void time_model(gdnn_context *ctx, const char *path, int layers, int64_t width) {
    gdnn_layer *model = gdnn_sequential(ctx);
    for (int i = 0; i < layers; i++)
        gdnn_append(model, gdnn_dense(ctx, width, width, NULL));
    gdnn_tensor *bytes = gdnn_tensor_empty(ctx);
    if (!gdnn_save_bytes(model, bytes, NULL)) {
        char *data = gdnn_tensor_data(bytes);
        const size_t size = (size_t)gdnn_tensor_count(bytes);
        lap();
        memcpy(data, data + size / 2, size / 2);
        memcpy(data + size / 2, data, size / 2);
        printf("%d tensors, %zu MB: memcpy %.0f ms", 2 * layers, size / 1000000, lap());
        gdnn_save_bytes(model, bytes, NULL);
        printf(", save to memory %.0f", lap());
        load(gdnn_file_wrap(ctx, data, (int64_t)size), model);
        printf(", load from memory %.0f", lap());
        gdnn_save(model, path, NULL);
        printf(", save to disk %.0f", lap());
        load(gdnn_file_open(ctx, path), model);
        printf(", load from the page cache %.0f\n", lap());
        remove(path);
    }
    gdnn_tensor_free(bytes);
    gdnn_layer_free(model);
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    gdnn_context *ctx = gdnn_context_create(NULL);
    time_model(ctx, argv[1], 15, 4096);
    time_model(ctx, argv[1], 5000, 64);
    const gdnn_status status = gdnn_error_status(ctx);
    if (status) fprintf(stderr, "%s\n", gdnn_error_message(ctx));
    gdnn_context_free(ctx);
    return status;
}
