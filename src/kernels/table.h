/* Each .c file in this folder is compiled once for each instruction set, and fills a table of its functions.
 *
 *   in its header   struct gdnn_foo_kernels { ... }; GDNN_KERNEL_TABLE(gdnn_foo_kernels)
 *   in its source   const struct gdnn_foo_kernels FOR_THIS_ISA(gdnn_foo_kernels) = { ... };
 *   in a caller     gdnn_foo_kernels(ctx->isa)->function(...)
 */
#pragma once

#include <gdnn.h>
#include <stdbool.h>

typedef enum gdnn_kernel_set gdnn_isa;

#if defined(__x86_64__)
#define GDNN_TABLE_FOR(isa, name)                  \
    ((isa) == GDNN_KERNELS_AVX512 ? &name##_avx512 \
     : (isa) == GDNN_KERNELS_AVX2 ? &name##_avx2   \
                                  : &name##_portable)
#elif defined(__aarch64__)
#define GDNN_TABLE_FOR(isa, name) ((isa) == GDNN_KERNELS_NEON ? &name##_neon : &name##_portable)
#else
#define GDNN_TABLE_FOR(isa, name) ((void)(isa), &name##_portable)
#endif

#define GDNN_KERNEL_TABLE(name)                                                        \
    extern const struct name name##_portable, name##_avx2, name##_avx512, name##_neon; \
    static inline const struct name *name(gdnn_isa isa) {                              \
        return GDNN_TABLE_FOR(isa, name);                                              \
    }

#define GDNN_JOIN(name, isa) name##_##isa
#define GDNN_EXPAND_AND_JOIN(name, isa) GDNN_JOIN(name, isa)
#define FOR_THIS_ISA(name) GDNN_EXPAND_AND_JOIN(name, ISA)

/* Floats in a cache line, and in the widest vector. */
#define GDNN_LINE 16

typedef struct gdnn_range {
    int64_t first, end;
} gdnn_range;

static inline int64_t gdnn_length(gdnn_range range) {
    return range.end - range.first;
}

static inline int64_t gdnn_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t gdnn_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline size_t gdnn_larger(size_t a, size_t b) {
    return a > b ? a : b;
}

static inline int64_t gdnn_divide_up(int64_t count, int64_t unit) {
    return (count + unit - 1) / unit;
}

static inline int64_t gdnn_round_up(int64_t count, int64_t unit) {
    return gdnn_divide_up(count, unit) * unit;
}

/* The size of equal blocks, each at most `most` and a multiple of `unit`, that cover `count`. */
static inline int64_t gdnn_even_block(int64_t count, int64_t most, int64_t unit) {
    if (count <= most) return count;
    return gdnn_round_up(gdnn_divide_up(count, gdnn_divide_up(count, most)), unit);
}

/* A stride for rows of this many floats. Rows an odd number of lines apart use all of L1's sets. */
static inline int64_t gdnn_odd_lines(int64_t floats) {
    return gdnn_round_up(floats, GDNN_LINE) | GDNN_LINE;
}
