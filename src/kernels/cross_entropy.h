/* The cross-entropy of softmax(logits) at a run of positions. At each,
 *
 *   loss = sum of -q[c] log softmax(logits)[c]     gradient[c] = scale (sum(q) softmax(logits)[c] - q[c])
 *   q[c] = weight class_weights[c] ((1 - smoothing) target[c] + smoothing / classes)
 */
#pragma once

#include "kernels/table.h"

#define GDNN_MOST_POSITIONS 256

typedef struct gdnn_positions {
    int64_t count, classes;
    /* Between a position's classes. If it is 1, positions are rows; otherwise they are neighbours. */
    int64_t stride;
    const float *logits;
    float *gradient; /* or NULL */

    /* The target: labels, or else probabilities that are laid out like the logits. */
    const int32_t *labels; /* a negative one, which needs a weight of 0, counts for nothing */
    const void *probabilities;
    bool in_doubles;

    const float *weights, *class_weights; /* either may be NULL */
    float smoothing, scale;
} gdnn_positions;

struct gdnn_cross_entropy_kernels {
    /* Returns the sum of the losses at up to GDNN_MOST_POSITIONS positions, and writes the gradient. */
    float (*sum)(const gdnn_positions *positions);
    /* Whether every label is at least 0 and below `limit`. */
    bool (*all_below)(int64_t count, const int32_t *labels, uint32_t limit);
};
GDNN_KERNEL_TABLE(gdnn_cross_entropy_kernels)
