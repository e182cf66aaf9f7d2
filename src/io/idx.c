/* IDX: two zero bytes, a type, a rank, a big-endian 32-bit size for each axis, then big-endian elements. */
#include "io/elements.h"
#include "io/stream.h"

static const gdnn_element_type *type_of(uint8_t code) {
    static const char *const names[] = {
        [0x08] = "U8", [0x09] = "I8", [0x0B] = "I16", [0x0C] = "I32", [0x0D] = "F32", [0x0E] = "F64"};
    return code < sizeof names / sizeof *names && names[code] ? gdnn_element_named(names[code]) : NULL;
}

static gdnn_status read_exactly(gdnn_stream *stream, size_t bytes, const char *what, void *to) {
    size_t got;
    GDNN_TRY(gdnn_stream_read(stream, bytes, to, &got));
    return got == bytes ? GDNN_OK : gdnn_truncated(stream->source->ctx, (int64_t)got, bytes, what);
}

static gdnn_status read_header(gdnn_stream *stream, const gdnn_element_type **type, gdnn_shape *shape) {
    gdnn_context *ctx = stream->source->ctx;
    uint8_t start[4];
    GDNN_TRY(read_exactly(stream, sizeof start, "header", start));
    *type = type_of(start[2]);
    if (start[0] || start[1] || !*type) {
        if (!stream->piece) GDNN_TRY(gdnn_source_refuse_foreign(stream->source));
        return gdnn_malformed(ctx, "is not an IDX file: it starts with %02x%02x%02x%02x", start[0], start[1],
                              start[2], start[3]);
    }
    *shape = (gdnn_shape){.rank = start[3]};
    if (shape->rank > GDNN_MAX_RANK)
        return gdnn_malformed(ctx, "has rank %" PRId32 ", past the limit of %d", shape->rank, GDNN_MAX_RANK);
    uint32_t sizes[GDNN_MAX_RANK];
    GDNN_TRY(read_exactly(stream, (size_t)shape->rank * sizeof *sizes, "header", sizes));
    for (int32_t axis = 0; axis < shape->rank; axis++)
        shape->size[axis] = __builtin_bswap32(sizes[axis]);
    return gdnn_blame_file(ctx, gdnn_shape_check(ctx, shape));
}

static gdnn_status read_tensor(gdnn_stream *stream, gdnn_tensor **tensor) {
    gdnn_context *ctx = stream->source->ctx;
    const gdnn_element_type *type;
    gdnn_shape shape;
    GDNN_TRY(read_header(stream, &type, &shape));
    const size_t bytes = gdnn_bytes(gdnn_shape_count(&shape), gdnn_element_size(type));
    if (bytes > gdnn_stream_most_bytes(stream))
        return gdnn_malformed(ctx, "is truncated: shape %s takes %zu bytes, but the file has %" PRId64,
                              gdnn_shape_text(&shape).text, bytes, stream->source->size);
    *tensor = gdnn_tensor_allocate(ctx, type->dtype, &shape);
    if (!*tensor) return GDNN_OUT_OF_MEMORY;
    GDNN_TRY(read_exactly(stream, bytes, "data", (*tensor)->memory.data));
    size_t spare;
    GDNN_TRY(gdnn_stream_read(stream, 1, &(uint8_t){0}, &spare));
    if (spare) return gdnn_malformed(ctx, "has more data than its shape %s", gdnn_shape_text(&shape).text);
    gdnn_elements_swap_bytes(type, *tensor);
    return gdnn_elements_widen(ctx, type, *tensor);
}

static gdnn_status load_idx(const gdnn_source *source, gdnn_tensor **tensor) {
    gdnn_stream stream;
    gdnn_status status = gdnn_stream_open(&stream, source);
    if (!status) status = read_tensor(&stream, tensor);
    gdnn_stream_close(&stream);
    return status;
}

gdnn_tensor *gdnn_load_idx(gdnn_context *ctx, const char *path) {
    return gdnn_tensor_from_path(ctx, path, load_idx);
}

gdnn_tensor *gdnn_load_idx_bytes(gdnn_context *ctx, const void *data, int64_t size) {
    return gdnn_tensor_from_bytes(ctx, data, size, load_idx);
}
