/* Recording failures in a context. Each of these returns the status to pass up. */
#pragma once

#include "core/context.h"

#include <inttypes.h>

#define GDNN_PRINTF(format_at) __attribute__((cold, format(printf, format_at, (format_at) + 1)))

#define GDNN_TRY(call)              \
    do {                            \
        gdnn_status tried = (call); \
        if (tried) return tried;    \
    } while (0)

GDNN_PRINTF(3) void gdnn_record(gdnn_context *ctx, gdnn_status status, const char *format, ...);

/* A macro, so that compilers and analysers see that a failure is never 0. */
#define gdnn_fail(ctx, status, ...) (gdnn_record(ctx, status, __VA_ARGS__), (status))
#define gdnn_invalid(ctx, ...) gdnn_fail(ctx, GDNN_INVALID_ARGUMENT, __VA_ARGS__)
#define gdnn_mismatch(ctx, ...) gdnn_fail(ctx, GDNN_SHAPE_MISMATCH, __VA_ARGS__)

/* Puts where it happened in front of the latest message: "layer 2 (dense): ...". */
GDNN_PRINTF(2) void gdnn_locate(gdnn_context *ctx, const char *format, ...);

/* What a constructor returns after recording why it failed. */
static inline void *gdnn_no_handle(gdnn_context *ctx) {
    ctx->failure.explains_null = true;
    return NULL;
}

static inline gdnn_status gdnn_null_pointer(gdnn_context *ctx, const char *argument) {
    return gdnn_invalid(ctx, "%s is NULL", argument);
}

/* Keeps the message of the constructor that gave the NULL, if one did. */
static inline gdnn_status gdnn_null_handle(gdnn_context *ctx, const char *argument) {
    if (!ctx->failure.explains_null) return gdnn_null_pointer(ctx, argument);
    return ctx->failure.status ? ctx->failure.status : GDNN_INVALID_ARGUMENT;
}

/* A name or path from the host must not steer the terminal or log that shows a message. */
void gdnn_blank_control_characters(char *message);

static inline gdnn_status gdnn_out_of_memory(gdnn_context *ctx, const char *purpose, size_t bytes) {
    return gdnn_fail(ctx, GDNN_OUT_OF_MEMORY, "out of memory: %zu bytes for %s", bytes, purpose);
}
