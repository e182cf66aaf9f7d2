/* Max pooling over images with their channels last. */
#pragma once

#include "kernels/window.h"

/* Each call takes a range of the output's rows, counted through the batch. `choices` is laid out like the
 * output, and holds the number of the tap that won: the first of the largest, or else the last NaN. */
typedef struct gdnn_max_pooling {
    gdnn_sweeps sweeps;
    int64_t channels;
    float *choices; /* NULL if no backward follows */
    bool rectified; /* the input is a ReLU's output, whose zeros take no gradient, so no tap wins with one */
} gdnn_max_pooling;

/* Whether each input is in exactly one window. */
static inline bool gdnn_windows_tile(const gdnn_sweep *sweep) {
    return sweep->size == sweep->stride && !sweep->padding && sweep->outputs * sweep->size == sweep->inputs;
}

struct gdnn_max_pool_kernels {
    void (*forward)(const gdnn_max_pooling *pooling, gdnn_range rows, const float *x, float *y);
    /* Overwrites dx under the windows, or adds to it. */
    void (*backward)(const gdnn_max_pooling *pooling, gdnn_range rows, const float *dy, bool add, float *dx);
};
GDNN_KERNEL_TABLE(gdnn_max_pool_kernels)
