/* Runs a script again and again, failing each allocation, system call or new thread in turn: that one alone,
 * and then all from there on. A script repeats each call that fails, and must end with the same bits. */
#pragma once

#include "support/tensors.h"

typedef enum resource { MEMORY, DISK, THREADS } resource;

/* Frees all that it makes. It gets a new `ctx` on one thread, whose allocator shares jansson's failures. */
typedef void script(int row);

/* The script must use the resource at least `least` times. A use that fails sets errno to `error`. */
void fail_in_turn(script *run, int row, resource failing, int error, int least);

/* Makes a call that may fail, and says whether it did, which must have been a clean error. */
#define FAILED(call) (begin_call(), end_call(call, #call))
void begin_call(void);
bool end_call(gdnn_status status, const char *call);

#define RETRY(call)        \
    while (FAILED(call)) { \
    }
#define MADE(handle) ((handle) ? GDNN_OK : gdnn_error_status(ctx))

/* Adds a tensor to the bits that the script ends with. */
void witness(const gdnn_tensor *tensor);

/* Whether this use of a resource is to fail, in which case errno is set. */
bool strikes(resource used);

/* Check makes a system call for each assertion that holds, which is too slow here. */
#define HOLDS(condition) \
    if (!(condition)) broken(__FILE__, __LINE__, #condition)
void broken(const char *file, int line, const char *what);
