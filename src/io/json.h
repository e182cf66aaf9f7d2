/* JSON through jansson, within limits and with no regard for the locale. Jansson allocates with malloc. */
#pragma once

#include "core/memory.h"
#include "core/shape.h"
#include "io/source.h"

#include <jansson.h>

/* A string that grows. Its owner frees `buffer.data`. */
typedef struct gdnn_text {
    gdnn_context *ctx;
    gdnn_buffer buffer;
    size_t length;
} gdnn_text;

gdnn_status gdnn_text_append(gdnn_text *text, const char *more, size_t length);

/* Appends `before` and then `value`, which it takes over. A NULL value is one that could not be allocated. */
gdnn_status gdnn_json_print(gdnn_text *text, const char *before, json_t *value);

/* Refuses text about to be saved that is past the limits of parsing. `what` names it, as in "header". */
gdnn_status gdnn_check_readable(gdnn_context *ctx, const char *what, const gdnn_text *text);

gdnn_status gdnn_json_parse(gdnn_context *ctx, const char *what, const char *text, size_t length,
                            json_t **value);

typedef gdnn_status gdnn_member_reader(void *user, const char *key, json_t *value);

/* Passes each member of a large object to `read`. Parses a few at a time, since the whole tree would take ten
 * times the text's memory; so it writes over `text`, and may not notice a key that is given twice. */
gdnn_status gdnn_json_parse_members(gdnn_context *ctx, const char *what, char *text, size_t length,
                                    gdnn_member_reader *read, void *user);

/* Adds `value` to an object, or to an array if `key` is NULL, taking it over even on failure. A NULL value or
 * container is one that could not be allocated. */
gdnn_status gdnn_json_add(gdnn_context *ctx, json_t *container, const char *key, json_t *value);

/* Reads a value as json_unpack() does. */
gdnn_status gdnn_json_unpack(gdnn_context *ctx, const json_t *value, const char *format, ...);

/* A real number is a string with no decimal point, such as "999e-3", and reads back to the same bits. */
json_t *gdnn_json_real(double value);
gdnn_status gdnn_json_read_real(gdnn_context *ctx, const char *name, const json_t *json, double *value);

json_t *gdnn_json_list(const gdnn_shape *list);
gdnn_status gdnn_json_read_list(gdnn_context *ctx, const char *name, const json_t *json, gdnn_shape *list);
