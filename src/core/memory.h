/* All memory comes from a context's allocator, aligned to a cache line. */
#pragma once

#include "core/context.h"

#define GDNN_ALIGNMENT 64

/* Sizes saturate at this, which is never granted. */
#define GDNN_TOO_MANY_BYTES (SIZE_MAX / 2)

static inline size_t gdnn_bytes(int64_t count, size_t size) {
    size_t bytes;
    bool overflows = __builtin_mul_overflow(count, size, &bytes);
    return overflows || bytes > GDNN_TOO_MANY_BYTES ? GDNN_TOO_MANY_BYTES : bytes;
}

/* The end of a stretch of `bytes` at `offset`, rounded up to where the next may start. */
static inline size_t gdnn_bytes_after(size_t offset, size_t bytes) {
    if (bytes >= GDNN_TOO_MANY_BYTES - GDNN_ALIGNMENT ||
        offset >= GDNN_TOO_MANY_BYTES - GDNN_ALIGNMENT - bytes)
        return GDNN_TOO_MANY_BYTES;
    return (offset + bytes + GDNN_ALIGNMENT - 1) & ~(size_t)(GDNN_ALIGNMENT - 1);
}

/* These two leave `owner` unwritten, so they serve a caller that works in another context. */
void *gdnn_allocate(const gdnn_context *owner, size_t bytes);
void gdnn_deallocate(const gdnn_context *owner, void *block);

/* Zeroed memory, or NULL after recording the failure. */
void *gdnn_new(gdnn_context *ctx, size_t bytes, const char *purpose);

/* A block that only grows. */
typedef struct gdnn_buffer {
    void *data;
    size_t capacity;
} gdnn_buffer;

/* Makes room for `bytes` from `owner`, keeping the first `used`. Records a failure in `ctx`. */
gdnn_status gdnn_buffer_reserve(gdnn_context *ctx, const gdnn_context *owner, gdnn_buffer *buffer,
                                size_t bytes, size_t used, const char *purpose);

/* The same for a list that grows by `more` bytes at a time, in amortised constant time. */
gdnn_status gdnn_buffer_extend(gdnn_context *ctx, gdnn_buffer *buffer, size_t used, size_t more,
                               const char *purpose);
