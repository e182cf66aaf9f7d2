/* Passes that set weights from outside a step. They fuse no product, so even the portable kernels agree. */
#pragma once

#include "kernels/table.h"

/* `count` is a multiple of GDNN_LINE. */
struct gdnn_weights_kernels {
    /* target += share (source - target) */
    void (*blend)(int64_t count, const float *source, float share, float *target);
    /* x -= (x . normal) normal, which is a reflection if normal . normal = 2 */
    void (*reflect)(int64_t count, const float *normal, float *x);
};
GDNN_KERNEL_TABLE(gdnn_weights_kernels)
