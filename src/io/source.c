#include "io/source.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

gdnn_status gdnn_source_open(gdnn_source *source, gdnn_context *ctx, const char *path) {
    *source = (gdnn_source){ctx, .descriptor = -1};
    if (!path) return gdnn_null_pointer(ctx, "path");
    struct stat status;
    source->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe must not hang the call */
    if (source->descriptor < 0 || fstat(source->descriptor, &status))
        return gdnn_fail(ctx, GDNN_IO_ERROR, "cannot be opened: %s", strerror(errno));
    if (!S_ISREG(status.st_mode)) return gdnn_fail(ctx, GDNN_IO_ERROR, "is not a regular file");
    source->size = status.st_size;
    return GDNN_OK;
}

gdnn_status gdnn_source_wrap(gdnn_source *source, gdnn_context *ctx, const void *data, int64_t size) {
    *source = (gdnn_source){ctx, -1, data, size};
    if (size < 0) return gdnn_invalid(ctx, "size must not be negative, got %" PRId64, size);
    return size && !data ? gdnn_null_pointer(ctx, "data") : GDNN_OK;
}

void gdnn_source_close(gdnn_source *source) {
    if (source->descriptor >= 0) close(source->descriptor);
    source->descriptor = -1;
}

gdnn_status gdnn_source_check_unchanged(const gdnn_source *source) {
    struct stat status;
    if (source->descriptor < 0) return GDNN_OK;
    if (fstat(source->descriptor, &status))
        return gdnn_fail(source->ctx, GDNN_IO_ERROR, "cannot be read: %s", strerror(errno));
    if (status.st_size == source->size) return GDNN_OK;
    return gdnn_fail(source->ctx, GDNN_IO_ERROR,
                     "had %" PRId64 " bytes when it was opened, and now has %" PRId64, source->size,
                     (int64_t)status.st_size);
}

gdnn_status gdnn_source_check(const gdnn_source *source, int64_t offset, uint64_t bytes, const char *what) {
    const int64_t left = gdnn_max(0, source->size - offset);
    return bytes <= (uint64_t)left ? GDNN_OK : gdnn_truncated(source->ctx, left, bytes, what);
}

gdnn_status gdnn_source_read(const gdnn_source *source, int64_t offset, size_t bytes, const char *what,
                             void *to) {
    GDNN_TRY(gdnn_source_check(source, offset, bytes, what));
    if (source->memory && bytes) memcpy(to, source->memory + offset, bytes);
    for (size_t done = 0; !source->memory && done < bytes;) {
        ssize_t got = pread(source->descriptor, (char *)to + done, bytes - done, offset + (int64_t)done);
        if (got > 0)
            done += (size_t)got;
        else if (!got || errno != EINTR)
            return gdnn_fail(source->ctx, GDNN_IO_ERROR, "cannot be read: %s",
                             got ? strerror(errno) : "it has shrunk since it was opened");
    }
    return GDNN_OK;
}

#define PICKLE                                                                                          \
    "is a Python pickle, such as an old .pt file, which can run code when loaded: in Python, save its " \
    "contents with safetensors.torch.save_file or numpy.save"

static const struct {
    const char *start, *advice;
} foreign[] = {
    {"PK\3\4",
     "is a zip archive, such as a .pt file from torch.save or an .npz: in Python, save a model with "
     "safetensors.torch.save_file(model.state_dict(), path), and each array with numpy.save"},
    {"\x80\2", PICKLE},
    {"\x80\3", PICKLE},
    {"\x80\4", PICKLE},
    {"\x80\5", PICKLE},
    {"(dp0\n", PICKLE},
    {"(lp0\n", PICKLE},
    {"cnumpy", PICKLE},
    {"\x93NUMPY", "is a .npy file: read it with gdnn_load_npy"},
    {"\x1F\x8B", "is gzipped: decompress it first"},
    {"\x89HDF", "is an HDF5 file: convert it to safetensors in Python"},
    {"version https", "is a Git LFS pointer: fetch the file itself with git lfs pull"},
};

gdnn_status gdnn_source_refuse_foreign(const gdnn_source *source) {
    char start[16] = "";
    GDNN_TRY(gdnn_source_read(source, 0, (size_t)gdnn_min(source->size, sizeof start), "header", start));
    for (size_t i = 0; i < sizeof foreign / sizeof *foreign; i++)
        if (!strncmp(start, foreign[i].start, strlen(foreign[i].start)))
            return gdnn_malformed(source->ctx, "%s", foreign[i].advice);
    return GDNN_OK;
}

static gdnn_tensor *load_and_close(gdnn_source *source, gdnn_status opened, const char *name,
                                   gdnn_tensor_loader *load) {
    GDNN_OWN_FLOAT_MODE;
    gdnn_tensor *tensor = NULL;
    const gdnn_status status = opened ? opened : load(source, &tensor);
    gdnn_source_close(source);
    if (!status) return tensor;
    gdnn_tensor_free(tensor);
    if (name) gdnn_locate(source->ctx, "%.256s", name);
    return gdnn_no_handle(source->ctx);
}

gdnn_tensor *gdnn_tensor_from_path(gdnn_context *ctx, const char *path, gdnn_tensor_loader *load) {
    gdnn_source source;
    return ctx ? load_and_close(&source, gdnn_source_open(&source, ctx, path), path, load) : NULL;
}

gdnn_tensor *gdnn_tensor_from_bytes(gdnn_context *ctx, const void *data, int64_t size,
                                    gdnn_tensor_loader *load) {
    gdnn_source source;
    return ctx ? load_and_close(&source, gdnn_source_wrap(&source, ctx, data, size), GDNN_IN_MEMORY, load)
               : NULL;
}
