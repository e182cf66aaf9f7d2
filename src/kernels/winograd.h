/* The transforms of Winograd's F(4 x 4, 3 x 3), with channels in the lanes. A tile of 4 x 4 outputs is
 *
 *   y = A' [(G w G') * (B' x B)] A       and so      dw = G' [(A dy A') * (B' x B)] G
 *
 * where x is 6 x 6, and * multiplies the 36 elements one by one. */
#pragma once

#include "kernels/finish.h"

#define GDNN_TILE_SIDE 4
#define GDNN_PATCH_SIDE 6
#define GDNN_ELEMENTS 36

/* A square of pixels or of taps. What lies outside `rows` and `columns` reads as zero, and is not written. */
typedef struct gdnn_square {
    float *data;
    int64_t at; /* of its corner, which may be outside the array */
    int64_t row_stride, column_stride;
    gdnn_range rows, columns;
    int64_t channels;
} gdnn_square;

/* A square's elements lie `stride` apart, each with its channels padded to whole cache lines. */
typedef void gdnn_to_elements(const gdnn_square *square, float *elements, int64_t stride);

struct gdnn_winograd_kernels {
    gdnn_to_elements *input, *weight, *output_gradient;
    /* `bias` may be NULL. */
    void (*output)(const float *elements, int64_t stride, const gdnn_square *square, const float *bias,
                   const gdnn_finish *finish);
    void (*weight_gradient)(const float *elements, int64_t stride, const gdnn_square *square, bool add);
};
GDNN_KERNEL_TABLE(gdnn_winograd_kernels)
