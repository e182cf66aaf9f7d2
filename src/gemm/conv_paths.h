/* What the ways to convolve share. */
#pragma once

#include "core/parallel.h"
#include "gemm/conv.h"

static inline int64_t gdnn_weight_rows(const gdnn_convolution *conv) {
    return gdnn_taps(&conv->sweeps) * (conv->inputs / conv->groups);
}

static inline int64_t gdnn_weight_floats(const gdnn_convolution *conv) {
    return gdnn_weight_rows(conv) * gdnn_round_up(conv->outputs, GDNN_LINE);
}

static inline gdnn_matrix gdnn_conv_weights(const gdnn_convolution *conv, const float *weights) {
    return gdnn_in_panels(weights, gdnn_weight_rows(conv), conv->outputs);
}

static inline gdnn_range gdnn_panel_columns(int64_t panel, int64_t columns) {
    return (gdnn_range){panel * GDNN_PANEL, gdnn_min(columns, (panel + 1) * GDNN_PANEL)};
}

/* The nanoseconds that one fast core takes for any of the three products. */
int64_t gdnn_conv_time(const gdnn_convolution *conv);

/* As much of the pass's epilogue as a kernel can do, on a result that starts `at` floats in, at a channel. */
gdnn_finish gdnn_fused_finish(const gdnn_conv_pass *pass, int64_t at, int64_t channel);

/* Runs the epilogue over a patch of the result, or if `fused` what is left of it. */
void gdnn_conv_finish(gdnn_isa isa, const gdnn_conv_pass *pass, bool fused, int64_t at,
                      const gdnn_patch *patch);

/* Copies the weights of one tap from these outputs to these inputs of a group, with a row for each output. */
void gdnn_transpose_tap(gdnn_isa isa, const gdnn_convolution *conv, const float *weights, int64_t tap,
                        gdnn_range outputs, gdnn_range inputs, gdnn_place to);

/* Whole panels of a weight gradient, summed over one of `chunks` shares of the pixels. */
typedef struct gdnn_gradient_share {
    gdnn_conv_gradient gradient;
    gdnn_range columns;
    int32_t chunk, chunks;
} gdnn_gradient_share;

void gdnn_clear_share(const gdnn_convolution *conv, const gdnn_gradient_share *share);

/* A way to convolve. */
typedef struct gdnn_conv_path {
    /* Whether it is better than the direct way for a pass, or for the weight gradient, whose result has these
     * channels. This rests on shapes alone, since the ways round differently. */
    bool (*suits)(const gdnn_convolution *conv, int64_t channels);
    size_t scratch_bytes;
    void (*convolve)(gdnn_context *ctx, const gdnn_convolution *conv, const gdnn_conv_pass *pass);
    void (*sum_share)(gdnn_isa isa, void *scratch, const gdnn_convolution *conv,
                      const gdnn_gradient_share *share);
} gdnn_conv_path;

extern const gdnn_conv_path gdnn_direct_path, gdnn_winograd_path, gdnn_depthwise_path, gdnn_narrow_path;

/* The direct way in bfloat16. These return false, having done nothing, if float32 is faster. */
bool gdnn_convolve_in_pairs(gdnn_context *ctx, const gdnn_convolution *conv, const gdnn_conv_pass *pass);
bool gdnn_weight_gradient_in_pairs(gdnn_context *ctx, const gdnn_convolution *conv,
                                   const gdnn_conv_gradient *gradient);

/* The bytes that they take from the front of the work. */
size_t gdnn_pairs_work(const gdnn_convolution *conv);
