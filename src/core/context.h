#pragma once

#include "kernels/table.h"

#include <stdatomic.h>

#define GDNN_MESSAGE_SIZE 1024

typedef atomic_int_least64_t gdnn_references;

static inline void gdnn_hold(gdnn_references *references) {
    atomic_fetch_add_explicit(references, 1, memory_order_relaxed);
}

/* Returns whether that was the last one. */
static inline bool gdnn_drop(gdnn_references *references) {
    return atomic_fetch_sub_explicit(references, 1, memory_order_acq_rel) == 1;
}

typedef struct gdnn_failure {
    gdnn_status status;
    bool explains_null; /* it made a constructor return NULL */
    char message[GDNN_MESSAGE_SIZE];
} gdnn_failure;

struct gdnn_context {
    /* What workers read comes first, away from what the caller writes. */
    gdnn_isa isa;
    enum gdnn_gemm_backend backend;
    int32_t threads;
    struct gdnn_pool *pool;
    char *scratch;        /* one stretch for each thread */
    size_t scratch_bytes; /* of a stretch */
    gdnn_context_options allocator;

    gdnn_references references;
    uint64_t seed;
    uint64_t draws_made, nets_made; /* since the seed was set: each takes the next random stream */
    uint64_t structure_version;     /* changes whenever a container of this context does */
    gdnn_failure failure;
};

static inline gdnn_context *gdnn_context_retain(gdnn_context *ctx) {
    gdnn_hold(&ctx->references);
    return ctx;
}

/* Copies a struct of options over the zeroed `options`, whatever version of it the host was compiled with. */
gdnn_status gdnn_read_options(gdnn_context *ctx, const char *caller, const void *given, void *options,
                              size_t size);
