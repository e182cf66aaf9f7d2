/* Packing for products in bfloat16. A pair takes the room of a float, and is addressed as one. */
#pragma once

#include "kernels/gather.h"
#include "kernels/sparse.h"

/* Rounds `lines` rows or columns of an operand over a stretch of its depth. An odd depth ends in a zero. */
typedef struct gdnn_pairing {
    int64_t lines, depth;
    const float *from;
    int64_t from_stride;
    bool from_along_depth; /* from[line][depth], rather than from[depth][line] */
    float *to;
    int64_t to_stride;   /* whole cache lines, of which all that are touched are written in full */
    bool to_along_depth; /* to[line][pair], rather than to[pair][line] */
} gdnn_pairing;

struct gdnn_pair_kernels {
    void (*pack)(const gdnn_pairing *pairing);
    const struct gdnn_tile_kernels *tiles;
    const struct gdnn_sparse_kernels *sparse;
    const struct gdnn_gather_kernels *gather;
};

/* Only for a CPU that gdnn_cpu_has_bfloat16(). */
static inline const struct gdnn_pair_kernels *gdnn_pair_kernels(void) {
#ifdef __x86_64__
    extern const struct gdnn_pair_kernels gdnn_pair_kernels_bf16;
    return &gdnn_pair_kernels_bf16;
#else
    __builtin_unreachable();
#endif
}
