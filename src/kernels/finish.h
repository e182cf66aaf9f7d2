/* What a convolution's kernel does to its sums before it stores them, in this order. */
#pragma once

#include "kernels/table.h"

/* (x - centre) scale + shift, with a float of each for each channel. A NULL scale stands for none of this. */
typedef struct gdnn_scaling {
    const float *centre, *scale, *shift;
} gdnn_scaling;

typedef struct gdnn_finish {
    gdnn_scaling scaling;
    bool relu;
    const float *gate; /* a ReLU's output, laid out like the result, to take that back through; or NULL */
} gdnn_finish;
