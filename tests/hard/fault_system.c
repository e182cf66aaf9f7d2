/* The linker sends these calls of the library's here: see tests/io/io.mk. */
#include "hard/fault.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <sys/stat.h>

#define INTERPOSE(type, name, ...)                            \
    type real_##name(__VA_ARGS__) __asm__("__real_" #name);   \
    type faulty_##name(__VA_ARGS__) __asm__("__wrap_" #name); \
    type faulty_##name(__VA_ARGS__)

INTERPOSE(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
          void *user) {
    return strikes(THREADS) ? errno : real_pthread_create(thread, attributes, run, user);
}

INTERPOSE(int, open, const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    const int mode = flags & O_CREAT ? va_arg(rest, int) : 0;
    va_end(rest);
    return strikes(DISK) && errno ? -1 : real_open(path, flags, mode);
}

INTERPOSE(int, fstat, int descriptor, struct stat *status) {
    return strikes(DISK) && errno ? -1 : real_fstat(descriptor, status);
}

/* An error of 0 fails only these two, which then move no bytes. Large ones are cut short, as systems do. */
#define MOST_BYTES 50000

INTERPOSE(ssize_t, write, int descriptor, const void *data, size_t bytes) {
    return strikes(DISK) ? -(errno != 0)
                         : real_write(descriptor, data, bytes < MOST_BYTES ? bytes : MOST_BYTES);
}

INTERPOSE(ssize_t, pread, int descriptor, void *data, size_t bytes, off_t offset) {
    return strikes(DISK) ? -(errno != 0)
                         : real_pread(descriptor, data, bytes < MOST_BYTES ? bytes : MOST_BYTES, offset);
}

INTERPOSE(int, fsync, int descriptor) {
    return strikes(DISK) && errno ? -1 : real_fsync(descriptor);
}

/* Linux gives the descriptor up even when it fails. */
INTERPOSE(int, close, int descriptor) {
    const int result = real_close(descriptor);
    return strikes(DISK) && errno ? -1 : result;
}

INTERPOSE(int, rename, const char *old, const char *path) {
    return strikes(DISK) && errno ? -1 : real_rename(old, path);
}
