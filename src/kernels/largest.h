#pragma once

#include "kernels/table.h"

struct gdnn_largest_kernels {
    /* The position of the first NaN in a row, or else of its first largest element. `width` is at least 1. */
    int32_t (*find)(int64_t width, const float *x);
};
GDNN_KERNEL_TABLE(gdnn_largest_kernels)
