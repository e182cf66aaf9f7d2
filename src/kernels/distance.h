/* Losses that compare each element with its own target. */
#pragma once

#include "kernels/table.h"

struct gdnn_distance_kernels {
    /* Returns the sum of (y - target)^2. Unless it is NULL, writes gradient = 2 scale (y - target). */
    float (*squared)(int64_t count, const float *y, const float *target, float scale, float *gradient);
};
GDNN_KERNEL_TABLE(gdnn_distance_kernels)
