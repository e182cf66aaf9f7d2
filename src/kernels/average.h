/* Means over windows of images with their channels last, and the transpose of that map. */
#pragma once

#include "kernels/table.h"

/* Along one axis, the positions that a result is summed from. */
typedef struct gdnn_span {
    int64_t first, count;
    float share; /* of a window: the weight of each of its positions */
} gdnn_span;

typedef struct gdnn_spans {
    int64_t positions, window_count;
    const gdnn_span *windows; /* the positions under each window */
    const gdnn_span *covers;  /* the windows over each position; only spreading reads them */
} gdnn_spans;

typedef struct gdnn_averaging {
    int64_t channels;
    gdnn_spans down, across;
} gdnn_averaging;

/* Writes a range of the result's pixels, counted through the batch. */
typedef void gdnn_average_kernel(const gdnn_averaging *averaging, gdnn_range pixels, const float *from,
                                 float *to);

struct gdnn_average_kernels {
    gdnn_average_kernel *pool;   /* each window gets its share of the sum of its positions */
    gdnn_average_kernel *spread; /* each position gets its share of each window over it */
};
GDNN_KERNEL_TABLE(gdnn_average_kernels)
