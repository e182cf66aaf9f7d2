/* Sums and linear maps with coefficients for each channel. A channel is a column of rows, or a plane: one
 * contiguous run in each row. */
#pragma once

#include "kernels/activation.h"

/* What a pass reads and writes. With d = x - centre:
 *
 *             a sum adds to `first`, `second`     a map writes
 *   no dy     d, d d                              d scale + shift
 *   with dy   dy, dy d                            (d scale + shift + dy gain) factor
 *
 * A map's centre and shift may be NULL, for zeros. */
typedef struct gdnn_channel_pass {
    const float *x, *dy;
    const float *centre, *scale, *shift, *gain, *factor;
    float *result, *first, *second;
    gdnn_activation activation; /* that the caller of a map then applies, from the result to `activated` */
    float *activated;
} gdnn_channel_pass;

/* Each takes the arrays from `at` on, and the coefficients and sums from `channel` on. Sums are added to. */
typedef void gdnn_channel_kernel(const gdnn_channel_pass *pass, const gdnn_patch *patch, int64_t at,
                                 int64_t channel);

struct gdnn_channel_kernels {
    gdnn_channel_kernel *sum_columns, *map_columns; /* each column of the patch is a channel */
    gdnn_channel_kernel *sum_plane;                 /* the whole patch is one channel */
    gdnn_channel_kernel *map_planes;                /* each row of the patch is a channel */
};
GDNN_KERNEL_TABLE(gdnn_channel_kernels)
