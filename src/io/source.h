/* Bytes to read, from a file or from memory. */
#pragma once

#include "core/error.h"
#include "core/tensor.h"

#define GDNN_IN_MEMORY "the file in memory" /* what messages call one that has no path */

#define gdnn_malformed(ctx, ...) gdnn_fail(ctx, GDNN_BAD_FORMAT, __VA_ARGS__)

/* Passes on the failure of a check that is meant for the host's arguments, where a file gave the value. */
static inline gdnn_status gdnn_blame_file(gdnn_context *ctx, gdnn_status status) {
    if (status == GDNN_INVALID_ARGUMENT || status == GDNN_SHAPE_MISMATCH)
        status = ctx->failure.status = GDNN_BAD_FORMAT;
    return status;
}

static inline gdnn_status gdnn_truncated(gdnn_context *ctx, int64_t left, uint64_t bytes, const char *what) {
    return gdnn_malformed(ctx, "is truncated: it has %" PRId64 " of the %" PRIu64 " bytes of its %s", left,
                          bytes, what);
}

typedef struct gdnn_source {
    gdnn_context *ctx;
    int descriptor; /* or -1 */
    const uint8_t *memory;
    int64_t size;
} gdnn_source;

/* Either may be followed by gdnn_source_close(), even if it fails. */
gdnn_status gdnn_source_open(gdnn_source *source, gdnn_context *ctx, const char *path);
gdnn_status gdnn_source_wrap(gdnn_source *source, gdnn_context *ctx, const void *data, int64_t size);
void gdnn_source_close(gdnn_source *source);

/* Refuses a file whose size is no longer what it was when it was opened. */
gdnn_status gdnn_source_check_unchanged(const gdnn_source *source);

/* Refuses a source that ends before the `bytes` of its `what` at `offset`. */
gdnn_status gdnn_source_check(const gdnn_source *source, int64_t offset, uint64_t bytes, const char *what);
gdnn_status gdnn_source_read(const gdnn_source *source, int64_t offset, size_t bytes, const char *what,
                             void *to);

/* For a source that is not of the kind expected: says what it is and what to do, if it is of a known kind. */
gdnn_status gdnn_source_refuse_foreign(const gdnn_source *source);

/* Reads a file that is one tensor. Its caller frees `*tensor` on failure. */
typedef gdnn_status gdnn_tensor_loader(const gdnn_source *source, gdnn_tensor **tensor);

/* The public calls that load such a file. `ctx` may be NULL. */
gdnn_tensor *gdnn_tensor_from_path(gdnn_context *ctx, const char *path, gdnn_tensor_loader *load);
gdnn_tensor *gdnn_tensor_from_bytes(gdnn_context *ctx, const void *data, int64_t size,
                                    gdnn_tensor_loader *load);
