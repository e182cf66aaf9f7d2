/* Passes for the layers that mask, combine or move elements. */
#pragma once

#include "kernels/table.h"

/* `rows` runs of `width` floats, and the distance from one to the next on each side. */
typedef struct gdnn_runs {
    int64_t rows, width, from_stride, to_stride;
} gdnn_runs;

struct gdnn_elementwise_kernels {
    /* product = a b */
    void (*multiply)(int64_t count, const float *a, const float *b, float *product);
    /* y = x / (1 - rate), or x times 0, as a hash of `key` and the position decides. x is at position
     * `first`. */
    void (*drop)(uint64_t key, double rate, uint32_t first, int64_t count, const float *x, float *y);
    /* Writes zeros if `from` is NULL. */
    void (*copy_runs)(const gdnn_runs *runs, const float *from, float *to);
};
GDNN_KERNEL_TABLE(gdnn_elementwise_kernels)
