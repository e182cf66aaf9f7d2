#include "kernels/scores.h"

#include "kernels/functions.h"

#include <math.h>

/* How many of the block's keys have a score in the column of `query`. */
INLINE int64_t keys_scored(const gdnn_scores *scores, int64_t query) {
    return scores->diagonal ? gdnn_min(scores->keys, (query | (GDNN_LINE - 1)) + 1) : scores->keys;
}

/* Lowers what may not be seen to minus infinity. */
static void hide(const gdnn_scores *scores) {
    const gdnn_scores s = *scores;
    const vec hidden = vec_splat(-INFINITY);
    for (int64_t key = 0; s.diagonal && key < s.keys; key++) {
        float *square = s.data + key * GDNN_PANEL + (key & -GDNN_LINE);
        UNROLL
        for (int j = 0; j < GDNN_LINE; j += LANES) {
            const vec first_seeing = vec_splat((float)((key & (GDNN_LINE - 1)) - j));
            vec_store(square + j,
                      vec_if_at_most(first_seeing, vec_lane_numbers(), vec_load(square + j), hidden));
        }
    }
    for (int64_t key = 0; s.padding && key < s.keys; key++)
        for (int64_t j = 0; s.padding[key] && j < GDNN_PANEL; j += LANES)
            vec_store(s.data + key * GDNN_PANEL + j, hidden);
}

INLINE vec column_max(int64_t rows, const float *column, vec largest) {
    vec other = largest; /* two chains, to hide their latency */
    for (int64_t i = 0; i < rows; i += 2) {
        largest = vec_max(largest, vec_load(column + i * GDNN_PANEL));
        other = vec_max(other, vec_load(column + gdnn_min(i + 1, rows - 1) * GDNN_PANEL));
    }
    return vec_max(largest, other);
}

INLINE void scale_column(int64_t rows, float *column, vec factor) {
    for (int64_t i = 0; i < rows; i++, column += GDNN_PANEL)
        vec_store(column, vec_load(column) * factor);
}

INLINE vec inverse_or_zero(vec sum) {
    return vec_if_at_most(sum, vec_zero(), vec_zero(), 1 / sum);
}

static void absorb(const gdnn_scores *scores, gdnn_softmax_state state, int64_t rows, float *mixed) {
    hide(scores);
    for (int64_t j = 0; j < scores->queries; j += LANES) {
        const int64_t keys = keys_scored(scores, j);
        float *column = scores->data + j;
        const vec before = vec_load(state.largest + j), largest = column_max(keys, column, before);
        vec sum = vec_zero();
        for (int64_t i = 0; i < keys; i++, column += GDNN_PANEL) {
            const vec term = vec_exp2(vec_load(column) - largest);
            vec_store(column, term);
            sum += term;
        }
        const vec shrink = vec_exp2(before - largest);
        vec_store(state.largest + j, largest);
        vec_store(state.sum + j, vec_fma(vec_load(state.sum + j), shrink, sum));
        scale_column(rows, mixed + j, shrink);
    }
}

static void normalise(int64_t rows, int64_t queries, const float *sum, float *mixed) {
    for (int64_t j = 0; j < queries; j += LANES)
        scale_column(rows, mixed + j, inverse_or_zero(vec_load(sum + j)));
}

static void weigh(const gdnn_scores *scores, gdnn_softmax_state state) {
    hide(scores);
    for (int64_t j = 0; j < scores->queries; j += LANES) {
        const vec largest = vec_load(state.largest + j), inverse = inverse_or_zero(vec_load(state.sum + j));
        float *column = scores->data + j;
        for (int64_t left = keys_scored(scores, j); left > 0; left--, column += GDNN_PANEL)
            vec_store(column, vec_exp2(vec_load(column) - largest) * inverse);
    }
}

static void derive(const gdnn_scores *weights, const float *mean, float scale, float *gradient) {
    const float *data = weights->data;
    for (int64_t j = 0; j < weights->queries; j += LANES) {
        const vec centre = vec_load(mean + j);
        const int64_t end = keys_scored(weights, j) * GDNN_PANEL;
        for (int64_t at = j; at < end; at += GDNN_PANEL)
            vec_store(gradient + at, vec_load(data + at) * scale * (vec_load(gradient + at) - centre));
    }
}

static void column_dots(int64_t rows, int64_t queries, const float *a, const float *b, float *sums) {
    for (int64_t j = 0; j < queries; j += LANES) {
        vec sum = vec_zero();
        for (int64_t at = j; at < rows * GDNN_PANEL; at += GDNN_PANEL)
            sum = vec_fma(vec_load(a + at), vec_load(b + at), sum);
        vec_store(sums + j, sum);
    }
}

const struct gdnn_score_kernels FOR_THIS_ISA(gdnn_score_kernels) = {absorb, normalise, weigh, derive,
                                                                    column_dots};
