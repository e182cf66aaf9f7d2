#include "core/context.h"

#include "core/error.h"
#include "core/keys.h"
#include "core/memory.h"
#include "core/pool.h"
#include "core/system.h"

#include <string.h>

#ifdef GDNN_WITH_CBLAS
#define HAS_CBLAS true
#else
#define HAS_CBLAS false
#endif

static const char *const kernel_names[GDNN_LAST_ISA + 1] = {
    [GDNN_KERNELS_PORTABLE] = "portable",
    [GDNN_KERNELS_AVX2] = "avx2",
    [GDNN_KERNELS_AVX512] = "avx512",
    [GDNN_KERNELS_NEON] = "neon",
};

const char *gdnn_version(void) {
    return GDNN_VERSION;
}

static gdnn_status copy_options(const void *given, void *options, size_t size) {
    if (!given) return GDNN_OK;
    uint64_t given_size;
    memcpy(&given_size, given, sizeof given_size);
    const bool splits_a_field = given_size % sizeof(void *);
    if (given_size < sizeof given_size || given_size > 4096 || splits_a_field) return GDNN_INVALID_ARGUMENT;
    for (size_t i = size; i < given_size; i++)
        if (((const char *)given)[i]) return GDNN_UNSUPPORTED;
    memcpy(options, given, given_size < size ? (size_t)given_size : size);
    return GDNN_OK;
}

gdnn_status gdnn_read_options(gdnn_context *ctx, const char *caller, const void *given, void *options,
                              size_t size) {
    gdnn_status status = copy_options(given, options, size);
    if (status == GDNN_INVALID_ARGUMENT)
        return gdnn_fail(ctx, status, "%s: set the options' struct_size to their sizeof, %zu", caller, size);
    if (status)
        return gdnn_fail(ctx, status, "%s: the options set a field that gdnn " GDNN_VERSION " lacks", caller);
    return GDNN_OK;
}

static gdnn_isa best_kernels(void) {
    gdnn_isa isa = GDNN_LAST_ISA;
    while (!gdnn_cpu_has(isa))
        isa--;
    return isa;
}

gdnn_context *gdnn_context_create(const gdnn_context_options *options) {
    gdnn_context_options allocator = {0};
    if (copy_options(options, &allocator, sizeof allocator)) return NULL;
    if (!allocator.allocate != !allocator.deallocate) return NULL;
    if (!allocator.allocate) {
        allocator.allocate = gdnn_system_allocate;
        allocator.deallocate = gdnn_system_deallocate;
    }
    gdnn_context *ctx = gdnn_allocate(&(gdnn_context){.allocator = allocator}, sizeof *ctx);
    if (!ctx) return NULL;
    *ctx = (gdnn_context){.isa = best_kernels(), .threads = gdnn_usable_cpus(), .allocator = allocator};
    if (HAS_CBLAS && ctx->isa == GDNN_KERNELS_PORTABLE) ctx->backend = GDNN_BACKEND_CBLAS;
    atomic_init(&ctx->references, 1);
    return ctx;
}

void gdnn_context_free(gdnn_context *ctx) {
    if (!ctx || !gdnn_drop(&ctx->references)) return;
    gdnn_pool_free(ctx);
    gdnn_deallocate(ctx, ctx);
}

static gdnn_status set_threads(gdnn_context *ctx, int64_t threads) {
    if (threads < 0 || threads > GDNN_MAX_THREADS)
        return gdnn_invalid(ctx, "GDNN_THREADS must be from 0 to %d, got %" PRId64, GDNN_MAX_THREADS,
                            threads);
    return gdnn_pool_resize(ctx, threads ? (int32_t)threads : gdnn_usable_cpus());
}

static gdnn_status set_kernels(gdnn_context *ctx, int64_t kernels) {
    if (kernels < GDNN_KERNELS_BEST || kernels > GDNN_LAST_ISA)
        return gdnn_invalid(ctx, "GDNN_KERNELS: %" PRId64 " names no instruction set", kernels);
    gdnn_isa isa = kernels == GDNN_KERNELS_BEST ? best_kernels() : (gdnn_isa)kernels;
    if (!gdnn_cpu_has(isa))
        return gdnn_fail(ctx, GDNN_UNSUPPORTED, "GDNN_KERNELS: this CPU lacks %s", kernel_names[isa]);
    ctx->isa = isa;
    return GDNN_OK;
}

static gdnn_status set_backend(gdnn_context *ctx, int64_t backend) {
    if (backend != GDNN_BACKEND_BUILTIN && backend != GDNN_BACKEND_CBLAS)
        return gdnn_invalid(ctx, "GDNN_GEMM_BACKEND: %" PRId64 " names no backend", backend);
    if (backend == GDNN_BACKEND_CBLAS && !HAS_CBLAS)
        return gdnn_fail(ctx, GDNN_UNSUPPORTED,
                         "this build has no CBLAS backend: make it with BLAS=openblas");
    ctx->backend = (enum gdnn_gemm_backend)backend;
    return GDNN_OK;
}

gdnn_status gdnn_context_set(gdnn_context *ctx, int32_t key, int64_t value) {
    if (!ctx) return GDNN_INVALID_ARGUMENT;
    switch (key) {
    case GDNN_SEED:
        ctx->seed = (uint64_t)value;
        ctx->draws_made = ctx->nets_made = 0;
        return GDNN_OK;
    case GDNN_THREADS: return set_threads(ctx, value);
    case GDNN_KERNELS: return set_kernels(ctx, value);
    case GDNN_GEMM_BACKEND: return set_backend(ctx, value);
    default: return gdnn_unknown_key(ctx, "a context", key);
    }
}

gdnn_status gdnn_context_get(gdnn_context *ctx, int32_t key, int64_t *value) {
    if (!ctx) return GDNN_INVALID_ARGUMENT;
    if (!value) return gdnn_null_pointer(ctx, "value");
    switch (key) {
    case GDNN_SEED: *value = (int64_t)ctx->seed; return GDNN_OK;
    case GDNN_THREADS: *value = ctx->threads; return GDNN_OK;
    case GDNN_KERNELS: *value = ctx->isa; return GDNN_OK;
    case GDNN_GEMM_BACKEND: *value = ctx->backend; return GDNN_OK;
    default: return gdnn_unknown_key(ctx, "a context", key);
    }
}

const char *gdnn_context_kernels(const gdnn_context *ctx) {
    return ctx ? kernel_names[ctx->isa] : "";
}

bool gdnn_context_has_bfloat16(const gdnn_context *ctx) {
    return ctx->isa == GDNN_KERNELS_AVX512 && ctx->backend == GDNN_BACKEND_BUILTIN && gdnn_cpu_has_bfloat16();
}
