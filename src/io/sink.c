#include "io/sink.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define GATHERED_BYTES 65536 /* small tensors share a system call */
#define NAME_ATTEMPTS 1000
#define MOST_LINKS 40 /* as on Linux */

struct gdnn_sink {
    int descriptor; /* or -1 if the buffer is the destination */
    int error;      /* the first errno */
    char *buffer;
    size_t used, capacity;
};

static void write_all(gdnn_sink *sink, const char *data, size_t bytes) {
    for (size_t done = 0; done < bytes && !sink->error;) {
        ssize_t written = write(sink->descriptor, data + done, bytes - done);
        if (written > 0)
            done += (size_t)written;
        else if (!written || errno != EINTR)
            sink->error = written ? errno : ENOSPC;
    }
}

static void flush(gdnn_sink *sink) {
    write_all(sink, sink->buffer, sink->used);
    sink->used = 0;
}

bool gdnn_sink_write(gdnn_sink *sink, const void *data, size_t bytes) {
    if (bytes > sink->capacity - sink->used) flush(sink);
    if (bytes > sink->capacity) {
        write_all(sink, data, bytes);
    } else if (bytes) {
        memcpy(sink->buffer + sink->used, data, bytes);
        sink->used += bytes;
    }
    return !sink->error;
}

typedef struct replacement {
    char target[PATH_MAX], temporary[PATH_MAX + 64];
    int folder_length; /* in both, with the last slash */
    char buffer[];
} replacement;

static gdnn_status unwritable(gdnn_context *ctx, int error) {
    return gdnn_fail(ctx, GDNN_IO_ERROR, "cannot be written: %s", strerror(error));
}

/* Unlike realpath(), this also follows a link to a file that is not there yet. Returns an errno. */
static int find_target(const char *path, replacement *r) {
    if (!memccpy(r->target, path, 0, sizeof r->target)) return ENAMETOOLONG;
    for (int links = 0; links <= MOST_LINKS; links++) {
        const char *slash = strrchr(r->target, '/');
        r->folder_length = slash ? (int)(slash + 1 - r->target) : 0;
        char *link = r->temporary;
        const ssize_t length = readlink(r->target, link, PATH_MAX);
        if (length < 0) return 0;
        link[length] = '\0';
        const size_t kept = *link == '/' ? 0 : (size_t)r->folder_length;
        if (!memccpy(r->target + kept, link, 0, sizeof r->target - kept)) return ENAMETOOLONG;
    }
    return ELOOP;
}

/* Makes a sibling of the file that `path` leads to, with that file's permissions if it is there. */
static gdnn_status create_temporary(gdnn_context *ctx, const char *path, replacement *r, int *descriptor) {
    struct stat old;
    const bool exists = !stat(path, &old);
    const int error = exists || errno == ENOENT ? find_target(path, r) : errno;
    if (error) return unwritable(ctx, error);
    if (exists && !S_ISREG(old.st_mode)) return gdnn_fail(ctx, GDNN_IO_ERROR, "is not a regular file");
    for (int attempt = 0; *descriptor < 0; attempt++) {
        snprintf(r->temporary, sizeof r->temporary, "%.*sgdnn-%ld-%d.tmp", r->folder_length, r->target,
                 (long)getpid(), attempt);
        *descriptor = open(r->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, exists ? 0600 : 0666);
        if (*descriptor < 0 && (errno != EEXIST || attempt == NAME_ATTEMPTS)) return unwritable(ctx, errno);
    }
    if (exists) fchmod(*descriptor, old.st_mode & 0777); /* some file systems have no permissions */
    return GDNN_OK;
}

/* Makes the rename last through a power cut where that is possible. Either file is whole if it is not. */
static void sync_folder(replacement *r) {
    r->target[r->folder_length] = '\0';
    int folder = open(r->folder_length ? r->target : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) return;
    fsync(folder);
    close(folder);
}

static gdnn_status finish(gdnn_context *ctx, gdnn_sink *sink, replacement *r) {
    flush(sink);
    while (!sink->error && fsync(sink->descriptor))
        if (errno != EINTR) sink->error = errno;
    if (close(sink->descriptor) && !sink->error) sink->error = errno;
    if (!sink->error && rename(r->temporary, r->target)) sink->error = errno;
    if (sink->error) {
        unlink(r->temporary);
        return unwritable(ctx, sink->error);
    }
    sync_folder(r);
    return GDNN_OK;
}

gdnn_status gdnn_deliver(gdnn_context *ctx, gdnn_destination to, int64_t size, gdnn_producer *produce,
                         const void *job) {
    if (!to.path) {
        GDNN_TRY(gdnn_output_prepare(ctx, to.bytes, "bytes", GDNN_U8, &(gdnn_shape){1, {size}}));
        produce(&(gdnn_sink){-1, .buffer = to.bytes->memory.data, .capacity = (size_t)size}, job);
        return GDNN_OK;
    }
    gdnn_sink sink = {-1, .capacity = (size_t)gdnn_min(size, GATHERED_BYTES)};
    replacement *r = gdnn_new(ctx, sizeof *r + sink.capacity, "writing a file");
    if (!r) return GDNN_OUT_OF_MEMORY;
    sink.buffer = r->buffer;
    gdnn_status status = create_temporary(ctx, to.path, r, &sink.descriptor);
    if (!status) {
        produce(&sink, job);
        status = finish(ctx, &sink, r);
    }
    gdnn_deallocate(ctx, r);
    if (status) gdnn_locate(ctx, "%.256s", to.path);
    return status;
}
