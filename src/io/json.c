#include "io/json.h"

#include "core/memory.h"

#include <fenv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

gdnn_status gdnn_json_add(gdnn_context *ctx, json_t *container, const char *key, json_t *value) {
    int failed = key ? json_object_set_new(container, key, value) : json_array_append_new(container, value);
    return failed ? gdnn_no_json_memory(ctx) : GDNN_OK;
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
    return failed && !p.status ? gdnn_no_json_memory(text->ctx) : p.status;
}

static gdnn_status read_member(gdnn_context *ctx, const json_t *value, const gdnn_member *member) {
    if (!value) return member->optional ? GDNN_OK : gdnn_malformed(ctx, "%s is missing", member->key);
    json_error_t error;
    if (!json_unpack_ex((json_t *)value, &error, 0, (char[]){member->format, '\0'}, member->to))
        return GDNN_OK;
    return gdnn_malformed(ctx, "%s: %s", member->key, error.text);
}

gdnn_status gdnn_json_unpack(gdnn_context *ctx, const json_t *object, const gdnn_member *members) {
    if (!json_is_object(object)) return gdnn_malformed(ctx, "is not a JSON object");
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)object, key, value) {
        const gdnn_member *member = members;
        while (member->key && strcmp(member->key, key) != 0)
            member++;
        if (!member->key) return gdnn_malformed(ctx, "has the unknown key \"%.100s\"", key);
    }
    for (const gdnn_member *member = members; member->key; member++)
        GDNN_TRY(read_member(ctx, json_object_get(object, member->key), member));
    return GDNN_OK;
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
