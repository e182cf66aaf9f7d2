#pragma once

#include "core/float_mode.h"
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
    uint64_t draws_made, nets_made;  /* since the seed was set: each takes the next random stream */
    uint64_t structure_version;      /* changes whenever a container of this context does */
    uint64_t steps_taken;            /* by any optimizer, on layers of this context */
    gdnn_float_mode host_float_mode; /* of the call in hand, if it may run callbacks */
    gdnn_failure failure;
};

static inline gdnn_context *gdnn_context_retain(gdnn_context *ctx) {
    gdnn_hold(&ctx->references);
    return ctx;
}

/* Whether the CPU, the kernels in use and the backend all allow products in bfloat16. */
bool gdnn_context_has_bfloat16(const gdnn_context *ctx);

/* GDNN_OWN_FLOAT_MODE, for a call that may run the host's callbacks. */
#define GDNN_OWN_FLOAT_MODE_WITH_CALLBACKS(ctx) \
    GDNN_OWN_FLOAT_MODE;                        \
    (ctx)->host_float_mode = host_float_mode

/* Each callback stands between these. What the callback does to the mode ends with it. */
static inline gdnn_float_mode gdnn_before_callback(const gdnn_context *ctx) {
    gdnn_set_float_mode(&ctx->host_float_mode);
    return ctx->host_float_mode;
}

static inline void gdnn_after_callback(gdnn_context *ctx, gdnn_float_mode before) {
    gdnn_enter_float_mode();
    ctx->host_float_mode = before;
}

/* Copies a struct of options over the zeroed `options`, whatever version of it the host was compiled with. */
gdnn_status gdnn_read_options(gdnn_context *ctx, const char *caller, const void *given, void *options,
                              size_t size);
