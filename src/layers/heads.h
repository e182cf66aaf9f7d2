/* mixed = softmax(q k^T / sqrt(size)) v for each head of each example, never holding all the scores. */
#pragma once

#include "core/context.h"
#include "kernels/matrix.h"

/* Each is (batch x positions, heads x size). */
typedef struct gdnn_head_arrays {
    gdnn_place q, k, v, mixed;
} gdnn_head_arrays;

typedef struct gdnn_heads {
    int64_t batch, heads, size, queries, keys;
    bool causal;
    const int32_t *padding; /* (batch, keys), or NULL */
    double dropout;         /* of the softmax's weights */
    uint64_t random_key;
    gdnn_head_arrays values, gradients;
    float *softmax; /* what forward leaves for backward, or NULL */
} gdnn_heads;

/* These two read only the sizes. */
int64_t gdnn_heads_softmax_floats(const gdnn_heads *heads);
size_t gdnn_heads_scratch(const gdnn_heads *heads);

/* Writes values.mixed. */
void gdnn_heads_forward(gdnn_context *ctx, const gdnn_heads *heads);

/* Overwrites the gradients of q, k and v, given that of mixed. */
void gdnn_heads_backward(gdnn_context *ctx, const gdnn_heads *heads);
