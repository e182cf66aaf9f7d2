/* files PATH: times saving and loading, in memory and through a scratch file at PATH, and gives the most
 * memory that each call holds beyond the model and the file's bytes. */
#include <gdnn.h>
#include <jansson.h>
#include <malloc.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static size_t held, peak; /* bytes, of gdnn and jansson together */

static void *counted(void *block) {
    held += malloc_usable_size(block);
    if (held > peak) peak = held;
    return block;
}

static void *allocate_json(size_t size) {
    return counted(malloc(size));
}

static void free_json(void *block) {
    held -= malloc_usable_size(block);
    free(block);
}

static void *allocate(void *user, size_t size, size_t alignment) {
    return counted(aligned_alloc(alignment, size));
}

static void deallocate(void *user, void *block) {
    free_json(block);
}

typedef struct job {
    gdnn_context *ctx;
    gdnn_layer *model;
    gdnn_tensor *bytes, *copy;
    const char *path;
} job;

static void copy(const job *j) {
    memcpy(gdnn_tensor_data(j->copy), gdnn_tensor_data(j->bytes), (size_t)gdnn_tensor_count(j->bytes));
}

static void save_to_memory(const job *j) {
    gdnn_save_bytes(j->model, j->bytes, NULL);
}

static void save_to_disk(const job *j) {
    gdnn_save(j->model, j->path, NULL);
}

static void load(gdnn_file *file, gdnn_layer *model) {
    gdnn_load_weights(file, model, NULL);
    gdnn_file_free(file);
}

static void load_from_memory(const job *j) {
    load(gdnn_file_wrap(j->ctx, gdnn_tensor_data(j->bytes), gdnn_tensor_count(j->bytes)), j->model);
}

static void load_from_cache(const job *j) {
    load(gdnn_file_open(j->ctx, j->path), j->model);
}

static double milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
}

/* Reports the best of `runs`. */
static void measure(const char *name, void (*call)(const job *j), const job *j, int runs) {
    const size_t before = peak = held;
    double best = INFINITY;
    while (runs--) {
        const double start = milliseconds();
        call(j);
        best = fmin(best, milliseconds() - start);
    }
    printf("  %-26s %6.0f ms %6.1f MB\n", name, best, (double)(peak - before) * 1e-6);
}

static void measure_model(gdnn_context *ctx, const char *path, int layers, int64_t width) {
    job j = {ctx, gdnn_sequential(ctx), gdnn_tensor_empty(ctx), NULL, path};
    for (int i = 0; i < layers; i++)
        gdnn_append(j.model, gdnn_dense(ctx, width, width, NULL));
    if (!gdnn_save_bytes(j.model, j.bytes, NULL))
        j.copy = gdnn_tensor_create(ctx, GDNN_U8, 1, gdnn_tensor_shape(j.bytes));
    if (j.copy) {
        printf("%d tensors, %.0f MB\n", 2 * layers, (double)gdnn_tensor_count(j.bytes) * 1e-6);
        measure("memcpy", copy, &j, 5);
        measure("save to memory", save_to_memory, &j, 5);
        measure("load from memory", load_from_memory, &j, 5);
        measure("save to disk, synced", save_to_disk, &j, 2);
        measure("load from the page cache", load_from_cache, &j, 5);
        remove(path);
    }
    gdnn_tensor_free(j.copy);
    gdnn_tensor_free(j.bytes);
    gdnn_layer_free(j.model);
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    json_set_alloc_funcs(allocate_json, free_json);
    gdnn_context *ctx = gdnn_context_create(
        &(gdnn_context_options){sizeof(gdnn_context_options), allocate, deallocate, NULL});
    measure_model(ctx, argv[1], 15, 4096);
    measure_model(ctx, argv[1], 5000, 64);
    const gdnn_status status = gdnn_error_status(ctx);
    if (status) fprintf(stderr, "%s\n", gdnn_error_message(ctx));
    gdnn_context_free(ctx);
    return status;
}
