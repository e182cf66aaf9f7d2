#include "io/file.h"

#include <stdlib.h>

gdnn_status gdnn_in_file(const gdnn_file *file, gdnn_status status) {
    if (status) gdnn_locate(file->ctx, "%.256s", file->name);
    return status;
}

/* Finds the header's length, and so where the data starts. */
static gdnn_status read_length(gdnn_file *file, uint64_t *length) {
    const gdnn_source *source = &file->source;
    char start[9] = "";
    GDNN_TRY(gdnn_source_read(source, 0, (size_t)gdnn_min(source->size, sizeof start), "header", start));
    memcpy(length, start, sizeof *length);
    const char first = start[8];
    if (first != '{' || *length > UINT32_MAX) GDNN_TRY(gdnn_source_refuse_foreign(source));
    GDNN_TRY(gdnn_source_check(source, 0, 10, "shortest header"));
    if (first != '{' && (!first || !strchr(" \t\r\n", first) || *length > GDNN_MAX_HEADER_BYTES))
        return gdnn_malformed(file->ctx, "is not a safetensors file: no JSON follows its first 8 bytes");
    if (*length > GDNN_MAX_HEADER_BYTES)
        return gdnn_malformed(file->ctx, "its header claims %" PRIu64 " bytes, past the limit of %d", *length,
                              GDNN_MAX_HEADER_BYTES);
    file->data_offset = 8 + (int64_t)*length;
    return gdnn_source_check(source, 8, *length, "header");
}

static gdnn_status read_metadata(gdnn_file *file, json_t *metadata) {
    if (file->metadata) return gdnn_malformed(file->ctx, "is given twice");
    file->metadata = json_incref(metadata);
    if (json_is_null(metadata)) return GDNN_OK;
    if (!json_is_object(metadata)) return gdnn_malformed(file->ctx, "is not a JSON object");
    const char *key;
    json_t *value;
    json_object_foreach(metadata, key, value) {
        if (!json_is_string(value)) return gdnn_malformed(file->ctx, "%.200s is not a string", key);
    }
    const char *version = gdnn_file_metadata(file, GDNN_KEY_PREFIX "version");
    if (!version || !strcmp(version, GDNN_FORMAT_VERSION)) return GDNN_OK;
    return gdnn_fail(file->ctx, GDNN_UNSUPPORTED,
                     "format version %.20s needs a newer gdnn: this one reads version " GDNN_FORMAT_VERSION,
                     version);
}

static gdnn_status read_entry(gdnn_context *ctx, const json_t *entry, gdnn_stored *tensor) {
    const char *dtype = json_string_value(json_object_get(entry, "dtype"));
    if (!dtype) return gdnn_malformed(ctx, "has no dtype");
    tensor->type = gdnn_element_named(dtype);
    if (!tensor->type) return gdnn_malformed(ctx, "has the unknown dtype \"%.40s\"", dtype);
    GDNN_TRY(gdnn_json_read_list(ctx, "shape", json_object_get(entry, "shape"), &tensor->shape));
    GDNN_TRY(gdnn_blame_file(ctx, gdnn_shape_check(ctx, &tensor->shape)));
    gdnn_shape offsets;
    if (gdnn_json_read_list(ctx, "", json_object_get(entry, "data_offsets"), &offsets) || offsets.rank != 2)
        return gdnn_malformed(ctx, "data_offsets must be a list of two integers");
    const int64_t first = tensor->first = offsets.size[0], end = tensor->end = offsets.size[1];
    const int64_t bits = gdnn_shape_count(&tensor->shape) * tensor->type->bits;
    if (first >= 0 && end >= first && bits % 8 == 0 && end - first == bits / 8) return GDNN_OK;
    return gdnn_malformed(
        ctx, "%s of shape %s takes %" PRId64 " bytes, but its offsets are %" PRId64 " and %" PRId64, dtype,
        gdnn_shape_text(&tensor->shape).text, bits / 8, first, end);
}

typedef struct header_reader {
    gdnn_file *file;
    gdnn_buffer tensors;
    char *next_name;
} header_reader;

static gdnn_status add_tensor(header_reader *reader, const char *name, const json_t *entry) {
    gdnn_file *file = reader->file;
    gdnn_stored tensor = {.name = reader->next_name};
    GDNN_TRY(read_entry(file->ctx, entry, &tensor));
    GDNN_TRY(gdnn_buffer_extend(file->ctx, &reader->tensors, file->tensor_count * sizeof tensor,
                                sizeof tensor, "a file's list of tensors"));
    reader->next_name = stpcpy(reader->next_name, name) + 1;
    file->tensors = reader->tensors.data;
    file->tensors[file->tensor_count++] = tensor;
    return GDNN_OK;
}

static gdnn_status read_member(void *user, const char *key, json_t *value) {
    header_reader *reader = user;
    const gdnn_status status =
        strcmp(key, GDNN_METADATA) ? add_tensor(reader, key, value) : read_metadata(reader->file, value);
    if (status) gdnn_locate(reader->file->ctx, "%.200s", key);
    return status;
}

static gdnn_status parse_header(gdnn_file *file, size_t length) {
    gdnn_context *ctx = file->ctx;
    file->tensors = gdnn_new(ctx, sizeof *file->tensors, "a file's list of tensors");
    file->tensor_names = gdnn_new(ctx, length, "a file's names"); /* none is longer than in the header */
    char *text = gdnn_new(ctx, length, "a file's header");
    header_reader reader = {file, {file->tensors, sizeof *file->tensors}, file->tensor_names};
    gdnn_status status = file->tensors && file->tensor_names && text ? GDNN_OK : GDNN_OUT_OF_MEMORY;
    if (!status) status = gdnn_source_read(&file->source, 8, length, "header", text);
    if (!status) status = gdnn_json_parse_members(ctx, "header", text, length, read_member, &reader);
    gdnn_deallocate(ctx, text);
    return status;
}

static int by_offset(const void *left, const void *right) {
    const gdnn_stored *a = left, *b = right;
    if (a->first != b->first) return a->first < b->first ? -1 : 1;
    return (a->end > b->end) - (a->end < b->end);
}

static int by_name(const void *left, const void *right) {
    return strcmp(((const gdnn_stored *)left)->name, ((const gdnn_stored *)right)->name);
}

/* The tensors must cover the data exactly, so that none can claim more memory than the file has bytes. */
static gdnn_status check_coverage(gdnn_file *file) {
    qsort(file->tensors, file->tensor_count, sizeof *file->tensors, by_offset);
    int64_t end = 0;
    for (const gdnn_stored *t = file->tensors; t != file->tensors + file->tensor_count; end = t++->end) {
        if (t->first < end) return gdnn_malformed(file->ctx, "%.200s overlaps %.200s", t->name, t[-1].name);
        if (t->first > end)
            return gdnn_malformed(file->ctx, "has a gap of %" PRId64 " bytes before %.200s", t->first - end,
                                  t->name);
    }
    GDNN_TRY(gdnn_source_check(&file->source, file->data_offset, (uint64_t)end, "tensors"));
    const int64_t spare = file->source.size - file->data_offset - end;
    return spare ? gdnn_malformed(file->ctx, "has %" PRId64 " bytes after its last tensor", spare) : GDNN_OK;
}

static gdnn_status read_header(gdnn_file *file) {
    uint64_t length;
    GDNN_TRY(read_length(file, &length));
    GDNN_TRY(parse_header(file, (size_t)length));
    GDNN_TRY(check_coverage(file));
    qsort(file->tensors, file->tensor_count, sizeof *file->tensors, by_name);
    for (size_t i = 1; i < file->tensor_count; i++)
        if (!by_name(&file->tensors[i - 1], &file->tensors[i]))
            return gdnn_malformed(file->ctx, "%.200s: is given twice", file->tensors[i].name);
    return GDNN_OK;
}

static gdnn_file *create(gdnn_context *ctx, const char *name) {
    gdnn_file *file = ctx ? gdnn_new(ctx, sizeof *file + strlen(name) + 1, "a file") : NULL;
    if (!file) return NULL;
    file->ctx = file->mismatches.ctx = gdnn_context_retain(ctx);
    stpcpy(file->name, name);
    return file;
}

static gdnn_file *finish(gdnn_file *file, gdnn_status opened) {
    if (!gdnn_in_file(file, opened ? opened : read_header(file))) return file;
    gdnn_no_handle(file->ctx);
    gdnn_file_free(file);
    return NULL;
}

gdnn_file *gdnn_file_open(gdnn_context *ctx, const char *path) {
    gdnn_file *file = create(ctx, path ? path : "the file");
    return file ? finish(file, gdnn_source_open(&file->source, ctx, path)) : NULL;
}

gdnn_file *gdnn_file_wrap(gdnn_context *ctx, const void *data, int64_t size) {
    gdnn_file *file = create(ctx, GDNN_IN_MEMORY);
    return file ? finish(file, gdnn_source_wrap(&file->source, ctx, data, size)) : NULL;
}

void gdnn_file_free(gdnn_file *file) {
    if (!file) return;
    gdnn_context *ctx = file->ctx;
    gdnn_source_close(&file->source);
    json_decref(file->metadata);
    gdnn_deallocate(ctx, file->tensor_names);
    gdnn_deallocate(ctx, file->tensors);
    gdnn_deallocate(ctx, file->mismatches.buffer.data);
    gdnn_deallocate(ctx, file);
    gdnn_context_free(ctx);
}

const gdnn_stored *gdnn_file_find(const gdnn_file *file, const char *name) {
    return bsearch(&(gdnn_stored){.name = name}, file->tensors, file->tensor_count, sizeof *file->tensors,
                   by_name);
}

gdnn_status gdnn_file_read(const gdnn_file *file, const gdnn_stored *tensor, int64_t first, int64_t count,
                           void *to) {
    const size_t size = gdnn_element_size(tensor->type);
    return gdnn_source_read(&file->source, file->data_offset + tensor->first + first * (int64_t)size,
                            (size_t)count * size, "tensors", to);
}

const float *gdnn_file_floats(const gdnn_file *file, const gdnn_stored *tensor) {
    if (!file->source.memory || tensor->type != gdnn_element_named("F32")) return NULL;
    const void *start = file->source.memory + file->data_offset + tensor->first;
    return (uintptr_t)start % sizeof(float) ? NULL : start;
}

gdnn_status gdnn_file_section(const gdnn_file *file, const char *key, const char *if_absent,
                              json_t **section) {
    const char *text = gdnn_file_metadata(file, key);
    if (!text) return gdnn_malformed(file->ctx, "%s", if_absent);
    return gdnn_json_parse(file->ctx, key, text, strlen(text), section);
}

const char *gdnn_file_mismatches(const gdnn_file *file) {
    return file && file->mismatches.length ? file->mismatches.buffer.data : "";
}

const char *gdnn_file_metadata(const gdnn_file *file, const char *key) {
    return file && key ? json_string_value(json_object_get(file->metadata, key)) : NULL;
}

const char *gdnn_file_tensor_name(const gdnn_file *file, int64_t index) {
    return file && (uint64_t)index < file->tensor_count ? file->tensors[index].name : NULL;
}

static gdnn_status load_tensor(gdnn_file *file, const char *name, gdnn_tensor **tensor) {
    gdnn_context *ctx = file->ctx;
    if (!name) return gdnn_null_pointer(ctx, "name");
    const gdnn_stored *stored = gdnn_file_find(file, name);
    if (!stored) return gdnn_invalid(ctx, "has no tensor \"%s\"", name);
    if (!stored->type->dtype)
        return gdnn_malformed(ctx, "%s is %s, which gdnn does not read", name, stored->type->name);
    *tensor = gdnn_tensor_allocate(ctx, stored->type->dtype, &stored->shape);
    if (!*tensor) return GDNN_OUT_OF_MEMORY;
    GDNN_TRY(gdnn_file_read(file, stored, 0, (*tensor)->count, (*tensor)->memory.data));
    return gdnn_elements_widen(ctx, stored->type, *tensor);
}

gdnn_tensor *gdnn_load_tensor(gdnn_file *file, const char *name) {
    if (!file) return NULL;
    GDNN_OWN_FLOAT_MODE;
    gdnn_tensor *tensor = NULL;
    if (!gdnn_in_file(file, load_tensor(file, name, &tensor))) return tensor;
    gdnn_tensor_free(tensor);
    return gdnn_no_handle(file->ctx);
}
