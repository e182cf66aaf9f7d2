#include "core/memory.h"

#include "core/error.h"

#include <string.h>

void *gdnn_allocate(const gdnn_context *owner, size_t bytes) {
    size_t rounded = gdnn_bytes_after(0, bytes ? bytes : 1);
    if (rounded >= GDNN_TOO_MANY_BYTES) return NULL;
    return owner->allocator.allocate(owner->allocator.user, rounded, GDNN_ALIGNMENT);
}

void gdnn_deallocate(const gdnn_context *owner, void *block) {
    if (block) owner->allocator.deallocate(owner->allocator.user, block);
}

void *gdnn_new(gdnn_context *ctx, size_t bytes, const char *purpose) {
    void *block = gdnn_allocate(ctx, bytes);
    if (block) return memset(block, 0, bytes);
    gdnn_out_of_memory(ctx, purpose, bytes);
    return gdnn_no_handle(ctx);
}

gdnn_status gdnn_buffer_reserve(gdnn_context *ctx, const gdnn_context *owner, gdnn_buffer *buffer,
                                size_t bytes, size_t used, const char *purpose) {
    if (buffer->data && bytes <= buffer->capacity) return GDNN_OK;
    void *larger = gdnn_allocate(owner, bytes);
    if (!larger) return gdnn_out_of_memory(ctx, purpose, bytes);
    if (buffer->data) memcpy(larger, buffer->data, used);
    gdnn_deallocate(owner, buffer->data);
    *buffer = (gdnn_buffer){larger, bytes};
    return GDNN_OK;
}

gdnn_status gdnn_buffer_extend(gdnn_context *ctx, gdnn_buffer *buffer, size_t used, size_t more,
                               const char *purpose) {
    if (buffer->data && more <= buffer->capacity - used) return GDNN_OK;
    return gdnn_buffer_reserve(ctx, ctx, buffer, gdnn_bytes_after(2 * used, more), used, purpose);
}
