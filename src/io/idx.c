/* IDX: two zero bytes, a type, a rank, a big-endian 32-bit size for each axis, then big-endian elements. */
#include "core/error.h"
#include "core/tensor.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#define DEFLATE_BEST_RATIO 1032

typedef struct element_type {
    uint8_t code;
    size_t size;
    int32_t dtype;
} element_type;

static const element_type element_types[] = {
    {0x08, 1, GDNN_U8},  {0x09, 1, GDNN_I32}, {0x0B, 2, GDNN_I32},
    {0x0C, 4, GDNN_I32}, {0x0D, 4, GDNN_F32}, {0x0E, 8, GDNN_F64},
};

static gdnn_status check_stream(gdnn_context *ctx, gzFile file) {
    int code;
    gzerror(file, &code);
    switch (code) {
    case Z_OK: return GDNN_OK;
    case Z_ERRNO: return gdnn_fail(ctx, GDNN_IO_ERROR, "cannot be read: %s", strerror(errno));
    case Z_MEM_ERROR: return gdnn_fail(ctx, GDNN_OUT_OF_MEMORY, "out of memory for zlib");
    case Z_BUF_ERROR: return gdnn_fail(ctx, GDNN_BAD_FORMAT, "is truncated: its gzip stream ends early");
    default: return gdnn_fail(ctx, GDNN_BAD_FORMAT, "is damaged: its gzip stream does not decode");
    }
}

static gdnn_status read_exactly(gdnn_context *ctx, gzFile file, void *to, size_t bytes, const char *what) {
    size_t got = gzfread(to, 1, bytes, file);
    GDNN_TRY(check_stream(ctx, file));
    if (got == bytes) return GDNN_OK;
    return gdnn_fail(ctx, GDNN_BAD_FORMAT, "is truncated: it has %zu of the %zu bytes of its %s", got, bytes,
                     what);
}

static uint64_t big_endian(const uint8_t *bytes, size_t size) {
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | bytes[i];
    return value;
}

static gdnn_status read_header(gdnn_context *ctx, gzFile file, const element_type **type, gdnn_shape *shape) {
    uint8_t magic[4], sizes[GDNN_MAX_RANK][4];
    GDNN_TRY(read_exactly(ctx, file, magic, sizeof magic, "header"));
    *type = NULL;
    for (size_t i = 0; i < sizeof element_types / sizeof *element_types; i++)
        if (element_types[i].code == magic[2]) *type = &element_types[i];
    if (magic[0] || magic[1] || !*type)
        return gdnn_fail(ctx, GDNN_BAD_FORMAT, "is not an IDX file: it starts with %08" PRIx64,
                         big_endian(magic, 4));
    if (magic[3] > GDNN_MAX_RANK)
        return gdnn_fail(ctx, GDNN_BAD_FORMAT, "has rank %d, past the limit of %d", magic[3], GDNN_MAX_RANK);
    *shape = (gdnn_shape){.rank = magic[3]};
    GDNN_TRY(read_exactly(ctx, file, sizes, magic[3] * sizeof *sizes, "header"));
    for (int32_t axis = 0; axis < shape->rank; axis++)
        shape->size[axis] = (int64_t)big_endian(sizes[axis], 4);
    return gdnn_shape_check(ctx, shape) ? (ctx->failure.status = GDNN_BAD_FORMAT) : GDNN_OK;
}

/* Refuses a header that promises more than the file could hold, before anything is allocated for it. */
static gdnn_status check_promise(gdnn_context *ctx, const char *path, gzFile file, const gdnn_shape *shape,
                                 size_t bytes) {
    struct stat status;
    if (stat(path, &status) || !S_ISREG(status.st_mode)) return GDNN_OK;
    if (bytes / (gzdirect(file) ? 1 : DEFLATE_BEST_RATIO) <= (uint64_t)status.st_size) return GDNN_OK;
    return gdnn_fail(ctx, GDNN_BAD_FORMAT,
                     "is truncated: shape %s takes %zu bytes, but the file has %" PRId64,
                     gdnn_shape_text(shape).text, bytes, (int64_t)status.st_size);
}

/* Works from the end, since narrow integers widen in place. */
static void decode(const element_type *type, gdnn_tensor *tensor) {
    uint8_t *data = tensor->memory.data;
    for (size_t i = (size_t)tensor->count; type->dtype != GDNN_U8 && i--;) {
        uint64_t wide = big_endian(data + i * type->size, type->size);
        int32_t narrow = type->size == 1 ? (int8_t)wide : type->size == 2 ? (int16_t)wide : (int32_t)wide;
        if (type->size == sizeof wide)
            memcpy(data + i * sizeof wide, &wide, sizeof wide);
        else
            memcpy(data + i * sizeof narrow, &narrow, sizeof narrow);
    }
}

static gdnn_status read_tensor(gdnn_context *ctx, const char *path, gzFile file, gdnn_tensor **tensor) {
    const element_type *type;
    gdnn_shape shape;
    GDNN_TRY(read_header(ctx, file, &type, &shape));
    size_t bytes = gdnn_bytes(gdnn_shape_count(&shape), type->size);
    GDNN_TRY(check_promise(ctx, path, file, &shape, bytes));
    *tensor = gdnn_tensor_allocate(ctx, type->dtype, &shape);
    if (!*tensor) return GDNN_OUT_OF_MEMORY;
    GDNN_TRY(read_exactly(ctx, file, (*tensor)->memory.data, bytes, "data"));
    if (gzgetc(file) >= 0) /* reading to the end also verifies gzip's checksum */
        return gdnn_fail(ctx, GDNN_BAD_FORMAT, "has more data than its shape %s",
                         gdnn_shape_text(&shape).text);
    decode(type, *tensor);
    return check_stream(ctx, file);
}

gdnn_tensor *gdnn_load_idx(gdnn_context *ctx, const char *path) {
    if (!ctx) return NULL;
    if (!path) {
        gdnn_null_pointer(ctx, "path");
        return gdnn_no_handle(ctx);
    }
    gdnn_tensor *tensor = NULL;
    gzFile file = gzopen(path, "rbe");
    gdnn_status status = file ? read_tensor(ctx, path, file, &tensor)
                              : gdnn_fail(ctx, GDNN_IO_ERROR, "cannot be opened: %s", strerror(errno));
    if (file) gzclose(file);
    if (!status) return tensor;
    gdnn_tensor_free(tensor);
    gdnn_locate(ctx, "%s", path);
    return gdnn_no_handle(ctx);
}
