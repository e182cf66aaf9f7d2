/* The shape rule that the layers on (batch, time, features) share. */
#pragma once

#include "net/layer.h"

/* Checks input 0's rank and, if there is a second input, that it holds a length for each sequence. */
static inline gdnn_status gdnn_check_sequences(gdnn_context *ctx, gdnn_op *op) {
    const gdnn_shape *x = &op->inputs[0].shape;
    if (x->rank != 3)
        return gdnn_mismatch(ctx, "takes (batch, time, features), got shape %s", gdnn_shape_text(x).text);
    if (op->input_count == 1) return GDNN_OK;
    gdnn_port *lengths = &op->inputs[1];
    if (lengths->shape.rank != 1 || lengths->shape.size[0] != x->size[0])
        return gdnn_mismatch(ctx, "takes lengths of shape (%" PRId64 "), got %s", x->size[0],
                             gdnn_shape_text(&lengths->shape).text);
    lengths->index_limit = gdnn_min(x->size[1], INT32_MAX) + 1;
    return GDNN_OK;
}

static inline const int32_t *gdnn_lengths_of(const gdnn_op *op) {
    return op->input_count > 1 ? (const int32_t *)op->inputs[1].data : NULL;
}
