#include "io/json.h"

#include "core/memory.h"

#include <fenv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_DEPTH 8
#define MAX_VALUES (1 << 20)
#define PIECE_BYTES 2048 /* whose tree stays in L1 */

/* The position of the quote that closes the string opened at `at`, or else past the end. */
static size_t end_of_string(const char *text, size_t at, size_t length) {
    for (at++; at < length && text[at] != '"'; at++)
        at += text[at] == '\\';
    return at;
}

/* Checks the text from `first` up to `*end`: the first outermost comma from `least_end` on, or else `length`.
 */
static gdnn_status check_piece(gdnn_context *ctx, const char *what, const char *text, size_t length,
                               size_t first, size_t least_end, size_t *end) {
    int depth = 0, values = 0;
    *end = length;
    for (size_t at = first; at < length; at++) {
        const char c = text[at];
        if (c == '"') at = end_of_string(text, at, length);
        if (c == ',' && depth == 1 && at >= least_end) {
            *end = at;
            break;
        }
        const bool opens = c == '[' || c == '{';
        depth += opens - (c == ']' || c == '}');
        values += opens || c == ',';
        if (depth > MAX_DEPTH)
            return gdnn_malformed(ctx, "its %s nests deeper than the limit of %d", what, MAX_DEPTH);
        if (values > MAX_VALUES)
            return gdnn_malformed(ctx, "its %s has more than the limit of %d values", what, MAX_VALUES);
        /* No file needs one, and jansson would read it through the locale. */
        if (c == '.') return gdnn_malformed(ctx, "its %s has a stray decimal point at byte %zu", what, at);
    }
    return GDNN_OK;
}

static gdnn_status check_whole(gdnn_context *ctx, const char *what, const char *text, size_t length) {
    return check_piece(ctx, what, text, length, 0, length, &(size_t){0});
}

gdnn_status gdnn_check_readable(gdnn_context *ctx, const char *what, const gdnn_text *text) {
    if (!check_whole(ctx, what, text->buffer.data, text->length)) return GDNN_OK;
    return gdnn_invalid(ctx, "the file could not be read back: %s", gdnn_error_message(ctx));
}

static gdnn_status no_memory(gdnn_context *ctx) {
    return gdnn_fail(ctx, GDNN_OUT_OF_MEMORY, "out of memory for JSON");
}

static gdnn_status parse_piece(gdnn_context *ctx, const char *what, const char *text, size_t first,
                               size_t end, json_t **value) {
    json_error_t error;
    *value = json_loadb(text + first, end - first, JSON_REJECT_DUPLICATES, &error);
    if (*value) return GDNN_OK;
    if (!*error.text || json_error_code(&error) == json_error_out_of_memory) return no_memory(ctx);
    return gdnn_malformed(ctx, "its %s is not valid JSON: %s, at byte %zu", what, error.text,
                          first + (size_t)error.position);
}

gdnn_status gdnn_json_parse(gdnn_context *ctx, const char *what, const char *text, size_t length,
                            json_t **value) {
    GDNN_TRY(check_whole(ctx, what, text, length));
    return parse_piece(ctx, what, text, 0, length, value);
}

/* A comma between two pieces becomes the closing brace of one, and then the opening brace of the next. */
gdnn_status gdnn_json_parse_members(gdnn_context *ctx, const char *what, char *text, size_t length,
                                    gdnn_member_reader *read, void *user) {
    for (size_t first = 0, end;; first = end) {
        GDNN_TRY(check_piece(ctx, what, text, length, first, first + PIECE_BYTES, &end));
        const bool last = end == length;
        if (!last) text[end] = '}';
        json_auto_t *piece = NULL;
        GDNN_TRY(parse_piece(ctx, what, text, first, last ? end : end + 1, &piece));
        if (!json_is_object(piece)) return gdnn_malformed(ctx, "its %s is not a JSON object", what);
        if (!json_object_size(piece) && (first || !last))
            return gdnn_malformed(ctx, "its %s is not valid JSON: it has a stray comma", what);
        const char *key;
        json_t *value;
        json_object_foreach(piece, key, value) {
            GDNN_TRY(read(user, key, value));
        }
        if (last) return GDNN_OK;
        text[end] = '{';
    }
}

gdnn_status gdnn_json_add(gdnn_context *ctx, json_t *container, const char *key, json_t *value) {
    int failed = key ? json_object_set_new(container, key, value) : json_array_append_new(container, value);
    return failed ? no_memory(ctx) : GDNN_OK;
}

gdnn_status gdnn_text_append(gdnn_text *text, const char *more, size_t length) {
    GDNN_TRY(gdnn_buffer_extend(text->ctx, &text->buffer, text->length, length + 1, "a file's text"));
    char *end = (char *)text->buffer.data + text->length;
    memcpy(end, more, length);
    end[length] = '\0';
    text->length += length;
    return GDNN_OK;
}

typedef struct printing {
    gdnn_text *text;
    gdnn_status status; /* jansson overlooks a failure to print a key */
} printing;

static int print_piece(const char *piece, size_t length, void *user) {
    printing *p = user;
    if (!p->status) p->status = gdnn_text_append(p->text, piece, length);
    return p->status ? -1 : 0;
}

gdnn_status gdnn_json_print(gdnn_text *text, const char *before, json_t *value) {
    printing p = {text, gdnn_text_append(text, before, strlen(before))};
    const int failed = json_dump_callback(value, print_piece, &p, JSON_COMPACT | JSON_ENCODE_ANY);
    json_decref(value);
    return failed && !p.status ? no_memory(text->ctx) : p.status;
}

gdnn_status gdnn_json_unpack(gdnn_context *ctx, const json_t *value, const char *format, ...) {
    if (!value) return gdnn_malformed(ctx, "is missing");
    json_error_t error;
    va_list arguments;
    va_start(arguments, format);
    int failed = json_vunpack_ex((json_t *)value, &error, 0, format, arguments);
    va_end(arguments);
    if (!failed) return GDNN_OK;
    if (json_error_code(&error) == json_error_out_of_memory) return no_memory(ctx);
    return gdnn_malformed(ctx, "%s", error.text);
}

/* "-1.25e+02", with whatever decimal point the locale has, becomes "-125e0". */
static void drop_point(const char *printed, int decimals, char *plain, size_t size) {
    const char *exponent = strrchr(printed, 'e');
    const int leading = 1 + (*printed == '-');
    snprintf(plain, size, "%.*s%.*se%ld", leading, printed, decimals, exponent - decimals,
             strtol(exponent + 1, NULL, 10) - decimals);
}

/* The C library rounds decimals by the host's mode, which GDNN_OWN_FLOAT_MODE does not reach on x86. */
json_t *gdnn_json_real(double value) {
    char printed[48], plain[48];
    const int rounding = fegetround();
    fesetround(FE_TONEAREST);
    for (int decimals = 0; decimals <= 16; decimals++) {
        snprintf(printed, sizeof printed, "%.*e", decimals, value);
        drop_point(printed, decimals, plain, sizeof plain);
        if (strtod(plain, NULL) == value) break;
    }
    fesetround(rounding);
    return json_string(plain);
}

gdnn_status gdnn_json_read_real(gdnn_context *ctx, const char *name, const json_t *json, double *value) {
    const char *text = json_string_value(json);
    char *end = NULL;
    if (text && *text && !text[strspn(text, "0123456789-e")]) {
        const int rounding = fegetround();
        fesetround(FE_TONEAREST);
        *value = strtod(text, &end);
        fesetround(rounding);
    }
    return end && !*end ? GDNN_OK : gdnn_malformed(ctx, "%s must be a string like \"999e-3\"", name);
}

json_t *gdnn_json_list(const gdnn_shape *list) {
    json_t *array = json_array();
    for (int32_t i = 0; i < list->rank; i++)
        if (json_array_append_new(array, json_integer(list->size[i]))) {
            json_decref(array);
            return NULL;
        }
    return array;
}

gdnn_status gdnn_json_read_list(gdnn_context *ctx, const char *name, const json_t *json, gdnn_shape *list) {
    bool valid = json_is_array(json) && json_array_size(json) <= GDNN_MAX_RANK;
    for (list->rank = 0; valid && (size_t)list->rank < json_array_size(json); list->rank++) {
        const json_t *item = json_array_get(json, (size_t)list->rank);
        valid = json_is_integer(item);
        list->size[list->rank] = json_integer_value(item);
    }
    return valid ? GDNN_OK
                 : gdnn_malformed(ctx, "%s must be a list of at most %d integers", name, GDNN_MAX_RANK);
}
