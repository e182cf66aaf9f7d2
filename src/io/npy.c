/* NumPy's .npy: a magic string, a version, the header's length, the header as a Python dict, and the data. */
#include "io/elements.h"
#include "io/sink.h"
#include "io/source.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC "\x93NUMPY"
#define MAX_HEADER_BYTES 10000 /* as in NumPy */

typedef struct layout {
    const gdnn_element_type *type;
    gdnn_shape shape;
    bool big_endian, fortran;
    int64_t offset;
} layout;

/* The text after "'key':", or "". */
static const char *value_of(const char *header, const char *key) {
    const char *at = strstr(header, key);
    if (at) at = strchr(at, ':');
    return at ? at + 1 + strspn(at + 1, " ") : "";
}

static gdnn_status parse_type(gdnn_context *ctx, const char *text, layout *l) {
    if (*text == '[') return gdnn_malformed(ctx, "is a structured array: save each field by itself");
    if (strlen(text) < 4 || !strchr("'\"", *text) || !strchr("<>|=", text[1]))
        return gdnn_malformed(ctx, "its header has no valid descr");
    if (text[2] == 'O')
        return gdnn_malformed(ctx,
                              "is an object array, which is a pickle: save array.astype('float32') instead");
    char *end;
    l->type = gdnn_element_of_family(text[2], strtol(text + 3, &end, 10));
    l->big_endian = text[1] == '>';
    if (l->type && *end == *text && text[2] != 'B') return GDNN_OK;
    return gdnn_malformed(ctx, "has dtype %.4s: convert it to floats, integers or booleans", text + 1);
}

static gdnn_status parse_shape(gdnn_context *ctx, const char *text, gdnn_shape *shape) {
    if (*text++ != '(') return gdnn_malformed(ctx, "its header has no valid shape");
    for (char *end; *(text += strspn(text, " ,L")) != ')'; text = end) { /* Python 2 wrote 3L */
        if (shape->rank == GDNN_MAX_RANK)
            return gdnn_malformed(ctx, "its rank is past the limit of %d", GDNN_MAX_RANK);
        shape->size[shape->rank++] = strtoll(text, &end, 10);
        if (end == text) return gdnn_malformed(ctx, "its header has no valid shape");
    }
    return gdnn_blame_file(ctx, gdnn_shape_check(ctx, shape));
}

static gdnn_status parse_header(gdnn_context *ctx, const char *header, layout *l) {
    GDNN_TRY(parse_type(ctx, value_of(header, "descr"), l));
    const char *order = value_of(header, "fortran_order");
    l->fortran = !strncmp(order, "True", 4);
    if (!l->fortran && strncmp(order, "False", 5) != 0)
        return gdnn_malformed(ctx, "its header has no valid fortran_order");
    return parse_shape(ctx, value_of(header, "shape"), &l->shape);
}

static gdnn_status read_header(const gdnn_source *source, layout *l) {
    gdnn_context *ctx = source->ctx;
    uint8_t start[8];
    GDNN_TRY(gdnn_source_read(source, 0, sizeof start, "header", start));
    if (memcmp(start, MAGIC, 6) != 0) {
        GDNN_TRY(gdnn_source_refuse_foreign(source));
        return gdnn_malformed(ctx, "is not a .npy file");
    }
    if (start[6] < 1 || start[6] > 3) return gdnn_malformed(ctx, "has .npy version %d, not 1 to 3", start[6]);
    const int64_t at = start[6] == 1 ? 10 : 12;
    uint32_t length = 0;
    GDNN_TRY(gdnn_source_read(source, 8, (size_t)at - 8, "header", &length));
    if (length > MAX_HEADER_BYTES)
        return gdnn_malformed(ctx, "its header claims %" PRIu32 " bytes, past the limit of %d", length,
                              MAX_HEADER_BYTES);
    l->offset = at + length;
    char *header = gdnn_new(ctx, length + 1, "a file's header");
    if (!header) return GDNN_OUT_OF_MEMORY;
    gdnn_status status = gdnn_source_read(source, at, length, "header", header);
    if (!status) status = parse_header(ctx, header, l);
    gdnn_deallocate(ctx, header);
    return status;
}

/* The file's first axis runs fastest. Reads it in pieces, and puts each element in its row-major place. */
static gdnn_status read_fortran(const gdnn_source *source, const layout *l, int64_t count, uint8_t *data) {
    const size_t size = gdnn_element_size(l->type);
    int64_t index[GDNN_MAX_RANK] = {0}, stride[GDNN_MAX_RANK] = {0}, place = 0;
    for (int32_t axis = 0; axis < l->shape.rank; axis++)
        stride[axis] = gdnn_shape_span(&l->shape, axis + 1, l->shape.rank);
    uint8_t piece[4096];
    for (int64_t first = 0, most = (int64_t)(sizeof piece / size); first < count; first += most) {
        const size_t bytes = (size_t)gdnn_min(most, count - first) * size;
        GDNN_TRY(gdnn_source_read(source, l->offset + first * (int64_t)size, bytes, "data", piece));
        for (size_t at = 0; at < bytes; at += size) {
            memcpy(data + (size_t)place * size, piece + at, size);
            for (int32_t axis = 0; axis < l->shape.rank; index[axis++] = 0) { /* like an odometer */
                place += stride[axis];
                if (++index[axis] < l->shape.size[axis]) break;
                place -= stride[axis] * index[axis];
            }
        }
    }
    return GDNN_OK;
}

static gdnn_status load_npy(const gdnn_source *source, gdnn_tensor **tensor) {
    layout l = {0};
    GDNN_TRY(read_header(source, &l));
    const size_t size = gdnn_element_size(l.type), bytes = gdnn_bytes(gdnn_shape_count(&l.shape), size);
    GDNN_TRY(gdnn_source_check(source, l.offset, bytes, "data"));
    if (source->size - l.offset > (int64_t)bytes)
        return gdnn_malformed(source->ctx, "has more data than its shape %s", gdnn_shape_text(&l.shape).text);
    *tensor = gdnn_tensor_allocate(source->ctx, l.type->dtype, &l.shape);
    if (!*tensor) return GDNN_OUT_OF_MEMORY;
    uint8_t *data = (*tensor)->memory.data;
    GDNN_TRY(l.fortran ? read_fortran(source, &l, (*tensor)->count, data)
                       : gdnn_source_read(source, l.offset, bytes, "data", data));
    if (l.big_endian) gdnn_elements_swap_bytes(l.type, *tensor);
    return gdnn_elements_widen(source->ctx, l.type, *tensor);
}

gdnn_tensor *gdnn_load_npy(gdnn_context *ctx, const char *path) {
    return gdnn_tensor_from_path(ctx, path, load_npy);
}

gdnn_tensor *gdnn_load_npy_bytes(gdnn_context *ctx, const void *data, int64_t size) {
    return gdnn_tensor_from_bytes(ctx, data, size, load_npy);
}

typedef struct contents {
    char header[384];
    size_t header_bytes, data_bytes;
    const void *data;
} contents;

static void produce(gdnn_sink *sink, const void *job) {
    const contents *c = job;
    gdnn_sink_write(sink, c->header, c->header_bytes);
    gdnn_sink_write(sink, c->data, c->data_bytes);
}

static gdnn_status save_npy(const gdnn_tensor *tensor, gdnn_destination to) {
    GDNN_TRY(gdnn_check_apart(tensor->ctx, to.bytes, "bytes", tensor, "the tensor"));
    const size_t size = gdnn_dtype_size(tensor->dtype);
    contents c = {MAGIC "\1", 10, (size_t)tensor->count * size, tensor->memory.data};
    char *end = c.header + c.header_bytes;
    end += snprintf(end, 64, "{'descr': '%c%c%d', 'fortran_order': False, 'shape': (", size == 1 ? '|' : '<',
                    gdnn_element_named(gdnn_dtype_name(tensor->dtype))->family, (int)size);
    for (int32_t axis = 0; axis < tensor->shape.rank; axis++)
        end += snprintf(end, 24, "%" PRId64 ",", tensor->shape.size[axis]);
    end = stpcpy(end, ")}");
    c.header_bytes = (size_t)gdnn_round_up(end + 1 - c.header, 64);
    memset(end, ' ', (size_t)(c.header + c.header_bytes - end));
    c.header[c.header_bytes - 1] = '\n';
    memcpy(c.header + 8, &(uint16_t){(uint16_t)(c.header_bytes - 10)}, 2);
    return gdnn_deliver(tensor->ctx, to, (int64_t)(c.header_bytes + c.data_bytes), produce, &c);
}

gdnn_status gdnn_save_npy(const gdnn_tensor *tensor, const char *path) {
    if (!tensor) return GDNN_INVALID_ARGUMENT;
    return path ? save_npy(tensor, (gdnn_destination){.path = path}) : gdnn_null_pointer(tensor->ctx, "path");
}

gdnn_status gdnn_save_npy_bytes(const gdnn_tensor *tensor, gdnn_tensor *bytes) {
    return tensor ? save_npy(tensor, (gdnn_destination){.bytes = bytes}) : GDNN_INVALID_ARGUMENT;
}
