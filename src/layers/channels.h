/* Threaded sums and maps over each channel of an array seen as (outer, channels, inner). NCHW is
 * (N, C, H W), and with the channels last it is (N H W, C, 1). */
#pragma once

#include "kernels/channel.h"
#include "net/layer.h"

typedef struct gdnn_channels {
    int64_t outer, channels, inner;
} gdnn_channels;

/* How input 0 lies, once its shape has been checked. */
static inline gdnn_channels gdnn_channels_of(const gdnn_op *op) {
    const gdnn_shape *x = &op->inputs[0].shape;
    const int64_t pixels = gdnn_shape_span(x, 2, x->rank);
    if (op->inputs[0].channels_last) return (gdnn_channels){x->size[0] * pixels, x->size[1], 1};
    return (gdnn_channels){x->size[0], x->size[1], pixels};
}

/* Checks that input 0 is (batch, channels, ...). */
gdnn_status gdnn_check_channels(gdnn_context *ctx, const gdnn_op *op, int64_t channels);

/* Does that, and asks for the `work` of the calls below. */
gdnn_status gdnn_shape_channels(gdnn_context *ctx, gdnn_op *op, int64_t channels);

/* Overwrites `first` and `second`. The order of the sums depends on the view alone. */
void gdnn_channel_sums(gdnn_context *ctx, gdnn_channels view, const gdnn_channel_pass *pass, float *work);

void gdnn_channel_map(gdnn_context *ctx, gdnn_channels view, const gdnn_channel_pass *pass, float *work);
