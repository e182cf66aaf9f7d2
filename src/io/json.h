/* JSON values through jansson, with no regard for the locale. Jansson allocates with malloc. */
#pragma once

#include "core/memory.h"
#include "core/shape.h"
#include "io/source.h"

#include <jansson.h>

static inline gdnn_status gdnn_no_json_memory(gdnn_context *ctx) {
    return gdnn_fail(ctx, GDNN_OUT_OF_MEMORY, "out of memory for JSON");
}

/* A string that grows. Its owner frees `buffer.data`. */
typedef struct gdnn_text {
    gdnn_context *ctx;
    gdnn_buffer buffer;
    size_t length;
} gdnn_text;

gdnn_status gdnn_text_append(gdnn_text *text, const char *more, size_t length);

/* Appends `before` and then `value`, which it takes over. A NULL value is one that could not be allocated. */
gdnn_status gdnn_json_print(gdnn_text *text, const char *before, json_t *value);

/* Adds `value` to an object, or to an array if `key` is NULL, taking it over even on failure. A NULL value or
 * container is one that could not be allocated. */
gdnn_status gdnn_json_add(gdnn_context *ctx, json_t *container, const char *key, json_t *value);

typedef struct gdnn_member {
    const char *key; /* NULL ends a list */
    void *to;
    char format;   /* json_unpack()'s letter for what `to` points at: s, I, b or o */
    bool optional; /* if it is absent, `to` stays as it was */
} gdnn_member;

#define GDNN_MEMBER(key, format, to) \
    { key, to, format, false }
#define GDNN_OPTIONAL(key, format, to) \
    { key, to, format, true }

/* Reads an object that has no other members. Unlike json_unpack() of a whole object, it does not allocate, so
 * a load that has begun to change things can call it again. */
gdnn_status gdnn_json_unpack(gdnn_context *ctx, const json_t *object, const gdnn_member *members);

/* A real number is a string with no decimal point, such as "999e-3", and reads back to the same bits. */
json_t *gdnn_json_real(double value);
gdnn_status gdnn_json_read_real(gdnn_context *ctx, const char *name, const json_t *json, double *value);

json_t *gdnn_json_list(const gdnn_shape *list);
gdnn_status gdnn_json_read_list(gdnn_context *ctx, const char *name, const json_t *json, gdnn_shape *list);
