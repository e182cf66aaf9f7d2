#include "io/support.h"

#include <stdlib.h>
#include <unistd.h>

gdnn_file *keep_file(gdnn_file *file) {
    return keep(file, (void (*)(void))gdnn_file_free);
}

gdnn_tensor *saved(gdnn_layer *model, const gdnn_save_options *options) {
    gdnn_tensor *bytes = empty_tensor();
    OK(gdnn_save_bytes(model, bytes, options));
    return bytes;
}

gdnn_file *file_of(const gdnn_tensor *bytes) {
    return keep_file(gdnn_file_wrap(ctx, gdnn_tensor_data(bytes), gdnn_tensor_count(bytes)));
}

static char *new_text(size_t length) {
    return keep(calloc(length + 1, 1), (void (*)(void))free);
}

static const char *with_quotes(const char *text) {
    char *result = new_text(2 * strlen(text));
    for (char *end = result; *text; text++) {
        if (*text == '`') *end++ = '\\';
        *end++ = (char)(*text == '`' || *text == '\'' ? '"' : *text);
    }
    return result;
}

static gdnn_tensor *assembled(const char *header, const void *data, int64_t size) {
    const int64_t length = (int64_t)strlen(header);
    gdnn_tensor *bytes = KEEP(gdnn_tensor_create(ctx, GDNN_U8, SHAPE(8 + length + size)));
    char *start = memcpy(gdnn_tensor_data(bytes), &length, 8);
    memccpy(start + 8, header, 0, length);
    if (data) memcpy(start + 8 + length, data, size);
    return bytes;
}

gdnn_tensor *handmade(const char *header, const void *data, int64_t size) {
    return assembled(with_quotes(header), data, size);
}

gdnn_tensor *edited(const gdnn_tensor *bytes, const char *old, const char *replacement) {
    const char *start = gdnn_tensor_data(bytes);
    const int64_t length = *(const int64_t *)start;
    old = with_quotes(old);
    replacement = with_quotes(replacement);
    char *header = memcpy(new_text(length + strlen(replacement)), start + 8, length);
    char *found = strstr(header, old);
    ck_assert_msg(found, "%s is not in %.1000s", old, header);
    const int64_t rest = found - header + (int64_t)strlen(old);
    char *end = stpcpy(found, replacement);
    memcpy(end, start + 8 + rest, length - rest);
    end[length - rest] = '\0';
    return assembled(header, start + 8 + length, gdnn_tensor_count(bytes) - 8 - length);
}

void expect_same_bytes(const gdnn_tensor *actual, const gdnn_tensor *expected) {
    ck_assert_int_eq(gdnn_tensor_count(actual), gdnn_tensor_count(expected));
    ck_assert(!memcmp(gdnn_tensor_data(actual), gdnn_tensor_data(expected), gdnn_tensor_count(actual)));
}

static void remove_scratch(char *path) {
    unlink(path);
    *strrchr(path, '/') = '\0';
    ck_assert_msg(!rmdir(path), "a file was left in %s", path);
    free(path);
}

const char *scratch_path(void) {
    char *path = strdup("/tmp/gdnn-XXXXXX/file"), *slash = strrchr(path, '/');
    *slash = '\0';
    ck_assert(mkdtemp(path));
    *slash = '/';
    return keep(path, (void (*)(void))remove_scratch);
}
