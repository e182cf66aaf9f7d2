#include "fuzz/fuzz.h"

#include "core/tensor.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

#define MOST_BYTES ((size_t)8 << 20)

gdnn_context *ctx;
static size_t held;

static void *allocate(void *user, size_t size, size_t alignment) {
    if (size > MOST_BYTES - held) return NULL;
    void *block = aligned_alloc(alignment, size);
    held += malloc_usable_size(block);
    return block;
}

static void deallocate(void *user, void *block) {
    held -= malloc_usable_size(block);
    free(block);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    ctx = gdnn_context_create(
        &(gdnn_context_options){sizeof(gdnn_context_options), allocate, deallocate, NULL});
    REQUIRE(!gdnn_context_set(ctx, GDNN_THREADS, 1) &&
            !gdnn_context_set(ctx, GDNN_KERNELS, GDNN_KERNELS_PORTABLE));
    fuzz(data, size);
    gdnn_context_free(ctx);
    ctx = NULL;
    REQUIRE(!held);
    return 0;
}

void report(const char *file, int line, const char *condition) {
    fprintf(stderr, "%s:%d: %s is false. The latest error: %s\n", file, line, condition,
            ctx ? gdnn_error_message(ctx) : "");
    abort();
}

bool loaded(const void *handle) {
    if (handle) return true;
    const gdnn_status status = gdnn_error_status(ctx);
    REQUIRE(status == GDNN_BAD_FORMAT || status == GDNN_UNSUPPORTED || status == GDNN_OUT_OF_MEMORY);
    REQUIRE(strstr(gdnn_error_message(ctx), "the file in memory: "));
    gdnn_error_clear(ctx);
    return false;
}

bool identical(const gdnn_tensor *a, const gdnn_tensor *b) {
    return a->dtype == b->dtype && gdnn_same_shape(&a->shape, &b->shape) &&
           (!a->count || !memcmp(a->memory.data, b->memory.data, a->count * gdnn_dtype_size(a->dtype)));
}

void require_round_trip(gdnn_layer *model) {
    gdnn_tensor *first = gdnn_tensor_empty(ctx), *second = gdnn_tensor_empty(ctx);
    gdnn_file *file = gdnn_save_bytes(model, first, NULL)
                          ? NULL
                          : gdnn_file_wrap(ctx, gdnn_tensor_data(first), gdnn_tensor_count(first));
    gdnn_layer *again = gdnn_load_model(file);
    if (gdnn_save_bytes(again, second, NULL))
        REQUIRE(gdnn_error_status(ctx) == GDNN_OUT_OF_MEMORY);
    else
        REQUIRE(identical(first, second));
    gdnn_layer_free(again);
    gdnn_file_free(file);
    gdnn_tensor_free(first);
    gdnn_tensor_free(second);
}
