/* Convolution, its transpose and its weight gradient, on images with their channels last. */
#pragma once

#include "gemm/gemm.h"
#include "kernels/finish.h"
#include "kernels/window.h"

/* The weights are a matrix in panels, with a row for each tap and input of a group, and a column for each
 * output. */
typedef struct gdnn_convolution {
    gdnn_sweeps sweeps;
    int64_t inputs, outputs, groups; /* of channels */

    /* A max pooling whose windows lie side by side, or zeros. With one, each call takes or gives the outputs
     * pooled. */
    int64_t pool_height, pool_width;
    float *choices; /* one for each pooled output, from the plain pass to the others; NULL if none follows */

    bool bfloat16; /* rounds the operands of each product that this makes faster */
    bool paired;   /* the operands are pairs already: see conv_pairs.c */
} gdnn_convolution;

typedef struct gdnn_conv_pass {
    bool transposed; /* it goes from the outputs to the inputs */
    const float *from, *weights;
    const float *bias; /* or NULL */
    float *to;
    gdnn_scaling scaling;      /* comes before `apply` */
    gdnn_epilogue apply, gate; /* as in a gdnn_product; at most one of them */
    void *work;                /* of gdnn_conv_pass_work() bytes */
} gdnn_conv_pass;

typedef struct gdnn_conv_gradient {
    const float *x, *dy;
    float *weights;
    bool add;   /* to what is there */
    void *work; /* of gdnn_conv_work() bytes */
} gdnn_conv_gradient;

/* Whether the pooling that is set may stay so. */
bool gdnn_conv_can_pool(const gdnn_convolution *conv);

/* The scratch that each thread needs for these calls, and the work that they share. */
size_t gdnn_conv_scratch(const gdnn_convolution *conv);
size_t gdnn_conv_work(const gdnn_convolution *conv);
size_t gdnn_conv_pass_work(const gdnn_convolution *conv, bool transposed); /* no more than that */

void gdnn_convolve(gdnn_context *ctx, const gdnn_convolution *conv, const gdnn_conv_pass *pass);
void gdnn_conv_weight_gradient(gdnn_context *ctx, const gdnn_convolution *conv,
                               const gdnn_conv_gradient *gradient);

/* Sums each channel over all pixels, starting from `sums` if `add` is set. */
void gdnn_conv_bias_gradient(gdnn_context *ctx, int64_t pixels, int64_t channels, const float *dy, bool add,
                             float *sums, void *work);
