/* Normal random numbers. They fuse no product, so even the portable kernels agree. */
#pragma once

#include "kernels/table.h"

struct gdnn_normal_kernels {
    /* Makes a standard normal number of each 64 random bits. `count` is a multiple of GDNN_LINE. */
    void (*from_bits)(int64_t count, const uint64_t *bits, float *normals);
};
GDNN_KERNEL_TABLE(gdnn_normal_kernels)
