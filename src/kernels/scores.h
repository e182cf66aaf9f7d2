/* The softmax of attention, a block of scores at a time. Lanes run along the queries, so that every maximum
 * and sum goes down a column, in the order of the keys. All arrays here have rows of GDNN_PANEL floats. */
#pragma once

#include "kernels/matrix.h"

/* (keys, queries), of at most GDNN_PANEL each, as exponents of 2. On the diagonal of a causal mask, the
 * squares of GDNN_LINE that lie wholly below it are neither read nor written. */
typedef struct gdnn_scores {
    float *data;
    int64_t keys, queries; /* columns count up to a whole cache line */
    bool diagonal;
    const int32_t *padding; /* for each key, or NULL */
} gdnn_scores;

/* For each query, its largest score so far, and the sum of 2^(score - largest). */
typedef struct gdnn_softmax_state {
    float *largest, *sum;
} gdnn_softmax_state;

struct gdnn_score_kernels {
    /* Turns scores into 2^(score - largest), and brings the state and the `rows` of `mixed` up to date. */
    void (*absorb)(const gdnn_scores *scores, gdnn_softmax_state state, int64_t rows, float *mixed);
    /* Divides each column by its sum, or zeroes it if that is 0. */
    void (*normalise)(int64_t rows, int64_t queries, const float *sum, float *mixed);
    /* Turns scores into the softmax's weights, given its final state. */
    void (*weigh)(const gdnn_scores *scores, gdnn_softmax_state state);
    /* gradient = scale weights (gradient - mean), where `mean` has one element for each query. */
    void (*derive)(const gdnn_scores *weights, const float *mean, float scale, float *gradient);
    /* Sums each column of a b. */
    void (*column_dots)(int64_t rows, int64_t queries, const float *a, const float *b, float *sums);
};
GDNN_KERNEL_TABLE(gdnn_score_kernels)
