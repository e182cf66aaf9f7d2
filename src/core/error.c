#include "core/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void gdnn_blank_control_characters(char *message) {
    for (; *message; message++)
        if ((unsigned char)*message < ' ' || *message == 0x7F) *message = '?';
}

static void set_message(gdnn_context *ctx, const char *format, va_list arguments, bool before_old) {
    char message[GDNN_MESSAGE_SIZE]; /* the arguments may point into the old one */
    vsnprintf(message, sizeof message, format, arguments);
    size_t length = strlen(message);
    if (before_old)
        snprintf(message + length, sizeof message - length, ": %.*s", GDNN_MESSAGE_SIZE - 3,
                 ctx->failure.message);
    gdnn_blank_control_characters(message);
    memcpy(ctx->failure.message, message, strlen(message) + 1);
}

void gdnn_record(gdnn_context *ctx, gdnn_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    set_message(ctx, format, arguments, false);
    va_end(arguments);
    ctx->failure.status = status;
    ctx->failure.explains_null = false;
}

void gdnn_locate(gdnn_context *ctx, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    set_message(ctx, format, arguments, true);
    va_end(arguments);
}

const char *gdnn_error_message(const gdnn_context *ctx) {
    return ctx ? ctx->failure.message : "there is no context: memory ran out, or its options were invalid";
}

gdnn_status gdnn_error_status(const gdnn_context *ctx) {
    return ctx ? ctx->failure.status : GDNN_INVALID_ARGUMENT;
}

void gdnn_error_clear(gdnn_context *ctx) {
    if (ctx) ctx->failure = (gdnn_failure){.status = GDNN_OK};
}
