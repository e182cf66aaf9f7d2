/* Three paths each write the loss at every position:
 *
 *   short_rows   plain labels on rows of a few classes: transposed, so that a lane holds a row
 *   long_rows    any other rows: a row at a time, with a class in each lane
 *   neighbours   classes that lie apart, as in an image: a position in each lane
 *
 * They round differently, so shapes and settings alone choose among them.
 */
#include "kernels/cross_entropy.h"

#include "kernels/exponentials.h"

#define FEW_CLASSES 16
#define FEW_ROWS 4 /* fewer are done sooner one by one than by transposing */

INLINE ivec load_labels(const int32_t *labels, int64_t left) {
    return (ivec)vec_load_up_to((const float *)labels, left);
}

/* x in the flagged lanes, and 0 in the rest even if x is NaN. */
INLINE vec where(ivec flags, vec x) {
    return (vec)(flags & (ivec)x);
}

INLINE vec weights_at(const gdnn_positions *p, int64_t first, int64_t left) {
    return p->weights ? vec_load_up_to(p->weights + first, left) : vec_splat(1);
}

/* vec_transpose() in the other order, in which most of the work on unused columns is dead code. */
INLINE void transpose_to_columns(vec square[LANES]) {
    UNROLL
    for (int bit = LANE_BITS - 1; bit >= 0; bit--) {
        UNROLL
        for (int i = 0; i < LANES; i++)
            if (!(i >> bit & 1)) vec_trade(&square[i], &square[i | 1 << bit], 1 << bit);
    }
}

/* Up to LANES rows of at most `most` classes become a vector for each class, and back. If `roomy`, there are
 * LANES rows and then LANES more floats, so whole vectors may spill into rows that are written later. */
INLINE void load_columns(int most, bool roomy, int64_t rows, int64_t width, const float *x, vec *columns) {
    UNROLL
    for (int first = 0; first < most; first += LANES) {
        if (first && first >= width) continue;
        if (roomy) {
            UNROLL
            for (int i = 0; i < LANES; i++)
                columns[first + i] = vec_load(x + i * width + first);
        } else {
            UNROLL
            for (int i = 0; i < LANES; i++)
                columns[first + i] =
                    i < rows ? vec_load_up_to(x + i * width + first, width - first) : vec_zero();
        }
        transpose_to_columns(columns + first);
    }
}

INLINE void store_columns(int most, bool roomy, int64_t rows, int64_t width, vec *columns, float *x) {
    UNROLL
    for (int first = (most - 1) / LANES * LANES; first >= 0; first -= LANES) {
        if (first && first >= width) continue;
        UNROLL
        for (int i = most; i < LANES; i++)
            columns[i] = columns[i - most];
        vec_transpose(columns + first);
        if (roomy) {
            UNROLL
            for (int i = 0; i < LANES; i++)
                vec_store(x + i * width + first, columns[first + i]);
        } else {
            UNROLL
            for (int i = 0; i < LANES; i++)
                if (i < rows) vec_store_up_to(x + i * width + first, width - first, columns[first + i]);
        }
    }
}

/* Plain labels on short rows, with a row in each lane. */
INLINE void short_rows(int most, bool roomy, const gdnn_positions *p, int64_t first, float *losses) {
    const int64_t width = p->classes, rows = roomy ? LANES : p->count - first;
    const ivec labels = load_labels(p->labels + first, rows);
    const vec weight = weights_at(p, first, rows);
    vec columns[FEW_CLASSES] = {0};
    load_columns(most, roomy, rows, width, p->logits + first * width, columns);
    vec largest = columns[0], chosen = columns[0], sum = vec_zero();
    UNROLL
    for (int c = 1; c < most; c++) {
        if (c >= width) break;
        largest = vec_max(largest, columns[c]);
        chosen = (vec)((ivec)where(labels == c, columns[c]) | (ivec)where(labels != c, chosen));
    }
    UNROLL
    for (int c = 0; c < most; c++) {
        if (c >= width) break;
        sum += columns[c] = vec_exp(columns[c] - largest);
    }
    vec_store(losses + first, (largest - chosen + vec_log(sum)) * weight);
    if (!p->gradient) return;
    const vec scale = weight * p->scale, factor = scale / sum;
    UNROLL
    for (int c = 0; c < most; c++)
        columns[c] = vec_fma(columns[c], factor, where(labels == c, -scale));
    store_columns(most, roomy, rows, width, columns, p->gradient + first * width);
}

/* `roomy` is not a constant, so that the last rows share the code between the loads and the stores. */
INLINE void all_short_rows(int most, gdnn_positions p, float *losses) {
    for (int64_t first = 0; first < p.count; first += LANES)
        short_rows(most, (p.count - first - LANES) * p.classes >= LANES, &p, first, losses);
}

/* Turns a row's exponentials into its gradient, for a plain label. Returns its loss. */
INLINE float labelled_row(const gdnn_positions *p, int64_t row, float largest, float sum, float log) {
    const int64_t start = row * p->classes, at_label = start + gdnn_max(0, p->labels[row]);
    const float weight = p->weights ? p->weights[row] : 1, scale = weight * p->scale;
    if (p->gradient) {
        const float factor = scale / sum, term = p->gradient[at_label];
        scale_row(p->classes, p->gradient + start, factor);
        p->gradient[at_label] = term * factor - scale;
    }
    return (largest - p->logits[at_label] + log) * weight;
}

INLINE vec probabilities_at(const gdnn_positions *p, int64_t at, int64_t left) {
    if (!p->in_doubles) return vec_load_up_to((const float *)p->probabilities + at, left);
    float narrowed[LANES] = {0};
    for (int64_t i = 0; i < gdnn_min(left, LANES); i++)
        narrowed[i] = (float)((const double *)p->probabilities)[at + i];
    return vec_load(narrowed);
}

/* The header's q, given the product of the weights. */
INLINE vec demand(const gdnn_positions *p, int64_t at, int64_t left, ivec is_label, vec weight) {
    const vec target = p->labels ? where(is_label, vec_splat(1)) : probabilities_at(p, at, left);
    return vec_fma(target, vec_splat(1 - p->smoothing), vec_splat(p->smoothing / (float)p->classes)) * weight;
}

INLINE vec demand_in_row(const gdnn_positions *p, int64_t row, int64_t first) {
    const int64_t left = p->classes - first;
    const int32_t label = p->labels ? (int32_t)gdnn_max(-1, p->labels[row] - first) : 0;
    const vec weight = p->class_weights ? vec_load_up_to(p->class_weights + first, left) : vec_splat(1);
    const vec q =
        demand(p, row * p->classes + first, left, __builtin_convertvector(vec_lane_numbers(), ivec) == label,
               weight * (p->weights ? p->weights[row] : 1));
    return vec_first(left, q, vec_zero());
}

/* sum + q gap. A class that nothing asks for may have a logit of minus infinity. */
INLINE vec add_shortfall(vec sum, vec q, vec gap) {
    return vec_fma(q, where(q != 0, gap), sum);
}

/* labelled_row() for any target. */
INLINE float spread_row(const gdnn_positions *p, int64_t row, float largest, float sum, float log) {
    const int64_t width = p->classes, start = row * width;
    vec demands[SUM_PARTS] = {0}, shortfalls[SUM_PARTS] = {0};
    for (int64_t first = 0; first < width; first += SUM_LANES) {
        UNROLL
        for (int part = 0; part < SUM_PARTS; part++) {
            const int64_t j = first + part * LANES;
            if (j >= width) continue;
            const vec q = demand_in_row(p, row, j), x = vec_load_up_to(p->logits + start + j, width - j);
            demands[part] += q;
            shortfalls[part] = add_shortfall(shortfalls[part], q, largest - x);
        }
    }
    const vec total = vec_total(demands), factor = total * (p->scale / sum);
    for (int64_t j = 0; p->gradient && j < width; j += LANES) {
        float *at = p->gradient + start + j;
        vec_store_up_to(at, width - j,
                        vec_fma(vec_load_up_to(at, width - j), factor, demand_in_row(p, row, j) * -p->scale));
    }
    return vec_total(shortfalls)[0] + total[0] * log;
}

INLINE void long_rows(bool plain, gdnn_positions p, float *losses) {
    const int64_t width = p.classes, group = group_size(width);
    for (int64_t first = 0; first < p.count; first += group) {
        const int64_t count = gdnn_min(group, p.count - first);
        float largest[GROUP], sums[GROUP];
        survey(count, width, p.logits + first * width, p.gradient ? p.gradient + first * width : NULL,
               largest, sums);
        for (int64_t i = 0; i < count; i++) {
            const float log = vec_log(vec_splat(sums[i]))[0];
            losses[first + i] = plain ? labelled_row(&p, first + i, largest[i], sums[i], log)
                                      : spread_row(&p, first + i, largest[i], sums[i], log);
        }
    }
}

INLINE vec demand_of_class(const gdnn_positions *p, int64_t first, int64_t c, ivec labels, vec weight) {
    return demand(p, first + c * p->stride, p->count - first, labels == (int32_t)c,
                  weight * (p->class_weights ? p->class_weights[c] : 1));
}

/* Positions that are neighbours, one in each lane. */
INLINE void neighbours(const gdnn_positions *p, int64_t first, float *losses) {
    const int64_t left = p->count - first, stride = p->stride;
    const float *x = p->logits + first;
    float *gradient = p->gradient ? p->gradient + first : NULL;
    const ivec labels = p->labels ? load_labels(p->labels + first, left) : (ivec){0};
    const vec weight = weights_at(p, first, left);
    vec largest = vec_splat(-INFINITY), sum = vec_zero(), total = vec_zero(), shortfall = vec_zero();
    for (int64_t c = 0; c < p->classes; c++)
        largest = vec_max(largest, vec_load_up_to(x + c * stride, left));
    for (int64_t c = 0; c < p->classes; c++) {
        const vec gap = largest - vec_load_up_to(x + c * stride, left), term = vec_exp(-gap);
        const vec q = demand_of_class(p, first, c, labels, weight);
        if (gradient) vec_store_up_to(gradient + c * stride, left, term);
        sum += term;
        total += q;
        shortfall = add_shortfall(shortfall, q, gap);
    }
    vec_store(losses + first, vec_fma(total, vec_log(sum), shortfall));
    const vec factor = total * p->scale / sum;
    for (int64_t c = 0; gradient && c < p->classes; c++) {
        const vec q = demand_of_class(p, first, c, labels, weight);
        vec_store_up_to(gradient + c * stride, left,
                        vec_fma(vec_load_up_to(gradient + c * stride, left), factor, q * -p->scale));
    }
}

static void all_neighbours(gdnn_positions p, float *losses) {
    for (int64_t first = 0; first < p.count; first += LANES)
        neighbours(&p, first, losses);
}

/* A weight of 0 silences an ignored position, unless its logits are not finite. */
static void erase_ignored(const gdnn_positions *p, float *losses) {
    for (int64_t i = 0; i < p->count; i++) {
        if (p->labels[i] >= 0) continue;
        losses[i] = 0;
        for (int64_t c = 0; p->gradient && c < p->classes; c++)
            p->gradient[p->stride == 1 ? i * p->classes + c : i + c * p->stride] = 0;
    }
}

static float sum(const gdnn_positions *p) {
    float losses[GDNN_MOST_POSITIONS];
    if (p->stride > 1)
        all_neighbours(*p, losses);
    else if (!p->labels || p->class_weights || p->smoothing != 0)
        long_rows(false, *p, losses);
    else if (p->classes > FEW_CLASSES || p->count < FEW_ROWS)
        long_rows(true, *p, losses);
    else if (p->classes > FEW_CLASSES / 2)
        all_short_rows(FEW_CLASSES, *p, losses);
    else
        all_short_rows(FEW_CLASSES / 2, *p, losses);
    /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): each path has set losses[0] */
    const float total = p->count == 1 ? losses[0] : row_sum(p->count, losses, NULL)[0];
    if (isfinite(total) || !p->labels) return total;
    erase_ignored(p, losses);
    return row_sum(p->count, losses, NULL)[0];
}

static bool all_below(int64_t count, const int32_t *labels, uint32_t limit) {
    ivec outside = {0};
    for (int64_t i = 0; i < count; i += LANES)
        outside |= (uvec)load_labels(labels + i, count - i) >= limit;
    return !vec_nonzero_lanes((vec)outside);
}

const struct gdnn_cross_entropy_kernels FOR_THIS_ISA(gdnn_cross_entropy_kernels) = {sum, all_below};
