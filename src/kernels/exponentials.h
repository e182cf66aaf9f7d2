/* The passes along a row of `width` floats that softmax and cross-entropy share. */
#pragma once

#include "kernels/functions.h"
#include "kernels/table.h"

#include <math.h>

/* Rows are taken in groups, one pass over the group at a time, so that short rows overlap in the pipeline. */
#define GROUP 16

INLINE int64_t group_size(int64_t width) {
    return gdnn_max(1, width <= 128 ? GROUP : 2048 / width); /* a group stays in L1 */
}

INLINE float row_max(int64_t width, const float *x) {
    const vec lowest = vec_splat(-INFINITY);
    vec largest = lowest;
    int64_t j = 0;
    for (; j + 2 * LANES <= width; j += 2 * LANES)
        largest = vec_max(largest, vec_max(vec_load(x + j), vec_load(x + j + LANES)));
    for (; j < width; j += LANES)
        largest = vec_max(largest, vec_first(width - j, vec_load_up_to(x + j, width - j), lowest));
    return vec_reduce(largest, vec_max)[0];
}

INLINE void exponentiate_line(int64_t first, int64_t count, const float *x, float largest, float *terms,
                              vec sum[SUM_PARTS]) {
    UNROLL
    for (int part = 0; part < SUM_PARTS; part++) {
        const int64_t j = first + part * LANES, left = count - part * LANES;
        if (left <= 0) continue;
        vec term = vec_first(left, vec_exp(vec_load_up_to(x + j, left) - largest), vec_zero());
        if (terms) vec_store_up_to(terms + j, left, term);
        sum[part] += term;
    }
}

/* Returns the sum of e^(x - largest), and writes the terms to `terms` unless that is NULL. */
INLINE float exponentiate(int64_t width, const float *x, float largest, float *terms) {
    vec sum[SUM_PARTS] = {0};
    int64_t first = 0;
    for (; first + SUM_LANES <= width; first += SUM_LANES)
        exponentiate_line(first, SUM_LANES, x, largest, terms, sum);
    if (first < width) exponentiate_line(first, width - first, x, largest, terms, sum);
    return vec_total(sum)[0];
}

/* Finds each row's largest element and its sum of exponentials. */
INLINE void survey(int64_t rows, int64_t width, const float *x, float *terms, float *largest, float *sums) {
    for (int64_t i = 0; i < rows; i++)
        largest[i] = row_max(width, x + i * width);
    for (int64_t i = 0; i < rows; i++)
        sums[i] = exponentiate(width, x + i * width, largest[i], terms ? terms + i * width : NULL);
}

/* The arrays hold a whole GROUP. */
INLINE void take_logarithms(int64_t rows, const float *sums, float *logs) {
    for (int64_t i = 0; i < rows; i += LANES)
        vec_store(logs + i, vec_log(vec_load(sums + i)));
}

INLINE void scale_row(int64_t width, float *row, float factor) {
    int64_t j = 0;
    for (; j + LANES <= width; j += LANES)
        vec_store(row + j, vec_load(row + j) * factor);
    if (j < width) vec_store_part(row + j, width - j, vec_load_part(row + j, width - j) * factor);
}

/* The sum of a b, or of a alone if b is NULL, in every lane. */
INLINE vec row_sum(int64_t width, const float *a, const float *b) {
    vec sum[SUM_PARTS] = {0};
    for (int64_t first = 0; first < width; first += SUM_LANES) {
        UNROLL
        for (int part = 0; part < SUM_PARTS; part++) {
            const int64_t j = first + part * LANES, left = width - j;
            const vec term = vec_load_up_to(a + j, left);
            sum[part] = b ? vec_fma(term, vec_load_up_to(b + j, left), sum[part]) : sum[part] + term;
        }
    }
    return vec_total(sum);
}
