/* Passes over gradients, ahead of an update. */
#pragma once

#include "kernels/table.h"

struct gdnn_gradient_kernels {
    /* The sum of (x scale)^2. */
    double (*sum_of_squares)(int64_t count, const float *x, float scale);
    /* Brings each finite element to within `limit` of zero. */
    void (*clamp)(int64_t count, float *x, float limit);
    /* result = x x_share + y y_share. The result may be either. */
    void (*mix)(int64_t count, const float *x, float x_share, const float *y, float y_share, float *result);
};
GDNN_KERNEL_TABLE(gdnn_gradient_kernels)
