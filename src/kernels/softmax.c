#include "kernels/softmax.h"

#include "kernels/functions.h"

#include <math.h>

INLINE vec row_max(int64_t width, const float *x) {
    const vec lowest = vec_splat(-INFINITY);
    vec largest = lowest;
    for (int64_t j = 0; j < width; j += LANES)
        largest = vec_max(largest, vec_first(width - j, vec_load_up_to(x + j, width - j), lowest));
    return vec_reduce(largest, vec_max);
}

/* Returns the sum of e^(x - largest) in every lane, and writes the terms to `terms` unless that is NULL. */
INLINE vec exponentiate(int64_t width, const float *x, vec largest, float *terms) {
    vec sum[SUM_PARTS] = {0};
    for (int64_t first = 0; first < width; first += SUM_LANES) {
        UNROLL
        for (int part = 0; part < SUM_PARTS; part++) {
            int64_t j = first + part * LANES, left = width - j;
            if (left <= 0) continue;
            vec term = vec_first(left, vec_exp(vec_load_up_to(x + j, left) - largest), vec_zero());
            if (terms) vec_store_up_to(terms + j, left, term);
            sum[part] += term;
        }
    }
    return vec_total(sum);
}

INLINE void scale_row(int64_t width, float *row, float factor) {
    for (int64_t j = 0; j < width; j += LANES)
        vec_store_up_to(row + j, width - j, vec_load_up_to(row + j, width - j) * factor);
}

/* Rows are taken in groups, one pass over the group at a time, so that short rows overlap in the pipeline. */
#define GROUP 16

INLINE int64_t group_size(int64_t width) {
    return width <= 256 ? GROUP : 1; /* a group stays in L1 */
}

/* Finds each row's largest element and its sum of exponentials. */
INLINE void survey(int64_t rows, int64_t width, const float *x, float *terms, float *largest, float *sums) {
    for (int64_t i = 0; i < rows; i++)
        largest[i] = row_max(width, x + i * width)[0];
    for (int64_t i = 0; i < rows; i++)
        sums[i] =
            exponentiate(width, x + i * width, vec_splat(largest[i]), terms ? terms + i * width : NULL)[0];
}

static void forward(int64_t rows, int64_t width, const float *x, float *y) {
    for (int64_t first = 0; first < rows; first += group_size(width)) {
        int64_t count = gdnn_min(group_size(width), rows - first);
        float largest[GROUP], sums[GROUP];
        survey(count, width, x + first * width, y + first * width, largest, sums);
        for (int64_t i = 0; i < count; i++)
            scale_row(width, y + (first + i) * width, 1 / sums[i]);
    }
}

static void backward(int64_t rows, int64_t width, const float *y, const float *dy, float *dx) {
    for (int64_t i = 0; i < rows; i++, y += width, dy += width, dx += width) {
        vec sum[SUM_PARTS] = {0};
        for (int64_t first = 0; first < width; first += SUM_LANES) {
            UNROLL
            for (int part = 0; part < SUM_PARTS; part++) {
                int64_t j = first + part * LANES, left = width - j;
                sum[part] = vec_fma(vec_load_up_to(dy + j, left), vec_load_up_to(y + j, left), sum[part]);
            }
        }
        vec mean = vec_total(sum);
        for (int64_t j = 0; j < width; j += LANES) {
            int64_t left = width - j;
            vec_store_up_to(dx + j, left,
                            vec_load_up_to(y + j, left) * (vec_load_up_to(dy + j, left) - mean));
        }
    }
}

static double cross_entropy(int64_t rows, int64_t width, const float *logits, const int32_t *labels,
                            float scale, float *gradient) {
    double total = 0;
    for (int64_t first = 0; first < rows; first += group_size(width)) {
        int64_t count = gdnn_min(group_size(width), rows - first);
        float largest[GROUP], sums[GROUP] = {0}, logs[GROUP];
        survey(count, width, logits + first * width, gradient ? gradient + first * width : NULL, largest,
               sums);
        for (int64_t i = 0; i < count; i += LANES)
            vec_store(logs + i, vec_log(vec_load(sums + i)));
        for (int64_t i = 0; gradient && i < count; i++)
            scale_row(width, gradient + (first + i) * width, scale / sums[i]);
        for (int64_t i = 0; i < count; i++) {
            int64_t at_label = (first + i) * width + labels[first + i];
            total += (double)largest[i] - logits[at_label] + logs[i];
            if (gradient) gradient[at_label] -= scale;
        }
    }
    return total;
}

const struct gdnn_softmax_kernels FOR_THIS_ISA(gdnn_softmax_kernels) = {forward, backward, cross_entropy};
