/* Stops a page's program at the first call that fails, unless its block has ALLOWED that status. */
#pragma once

#include <gdnn.h>
#include <stdio.h>
#include <stdlib.h>

/* The first context that the program made, for its messages. */
static gdnn_context *first_context;

static inline gdnn_status checked_status(gdnn_status status, int allowed, const char *call, const char *file,
                                         int line) {
    if (allowed >> status & 1) return status;
    printf("%s:%d: %s failed: %s\n", file, line, call, gdnn_error_message(first_context));
    fflush(stdout);
    _Exit(1);
}

static inline void *checked_handle(void *handle, int allowed, const char *call, const char *file, int line) {
    if (!first_context) first_context = handle;
    if (handle) return handle;
    const gdnn_status status = gdnn_error_status(first_context);
    checked_status(status ? status : GDNN_INVALID_ARGUMENT, allowed, call, file, line);
    return NULL;
}

#define CHECKED_STATUS(call, ...) checked_status(call(__VA_ARGS__), ALLOWED, #call, __FILE__, __LINE__)
#define CHECKED_HANDLE(type, call, ...) \
    ((type *)checked_handle(call(__VA_ARGS__), ALLOWED, #call, __FILE__, __LINE__))
