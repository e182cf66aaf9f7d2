#include "kernels/array.h"

#include "simd/vec.h"

static void fill(int64_t count, float value, float *to) {
    for (int64_t i = 0; i < count; i += LANES)
        vec_store_up_to(to + i, count - i, vec_splat(value));
}

static void add(int64_t count, const float *a, const float *b, float *sum) {
    for (int64_t i = 0; i < count; i += LANES) {
        int64_t left = count - i;
        vec_store_up_to(sum + i, left, vec_load_up_to(a + i, left) + vec_load_up_to(b + i, left));
    }
}

static void scale(int64_t count, const float *x, float factor, float shift, float *y) {
    for (int64_t i = 0; i < count; i += LANES)
        vec_store_up_to(y + i, count - i, vec_load_up_to(x + i, count - i) * factor + shift);
}

static void scale_bytes(int64_t count, const uint8_t *restrict x, float factor, float shift,
                        float *restrict y) {
    int64_t i = 0;
    for (; i + 64 <= count; i += 64)
        for (int j = 0; j < 64; j++) /* a constant count, which compilers vectorise at -O2 */
            y[i + j] = (float)x[i + j] * factor + shift;
    for (; i < count; i++)
        y[i] = (float)x[i] * factor + shift;
}

static float peak(int64_t count, const float *x) {
    vec peaks[4] = {0};
    int64_t i = 0;
    for (; i + 4 * LANES <= count; i += 4 * LANES) {
        UNROLL
        for (int v = 0; v < 4; v++)
            peaks[v] = vec_max_bits(peaks[v], vec_abs(vec_load(x + i + v * LANES)));
    }
    vec all = vec_max_bits(vec_max_bits(peaks[0], peaks[1]), vec_max_bits(peaks[2], peaks[3]));
    for (; i < count; i += LANES)
        all = vec_max_bits(all, vec_abs(vec_load_up_to(x + i, count - i)));
    return vec_reduce(all, vec_max_bits)[0];
}

INLINE void sum_strip(int vectors, int64_t rows, int64_t columns, const float *x, int64_t stride, bool add_to,
                      float *sums) {
    vec sum[4];
    UNROLL
    for (int v = 0; v < vectors; v++)
        sum[v] = add_to ? vec_load_up_to(sums + v * LANES, columns - v * LANES) : vec_zero();
    for (int64_t row = 0; row < rows; row++) {
        UNROLL
        for (int v = 0; v < vectors; v++)
            sum[v] += vec_load_up_to(x + row * stride + v * LANES, columns - v * LANES);
    }
    UNROLL
    for (int v = 0; v < vectors; v++)
        vec_store_up_to(sums + v * LANES, columns - v * LANES, sum[v]);
}

static void column_sums(int64_t rows, int64_t columns, const float *x, int64_t stride, bool add_to,
                        float *sums) {
    int64_t j = 0;
    for (; j + 4 * LANES <= columns; j += 4 * LANES)
        sum_strip(4, rows, 4 * LANES, x + j, stride, add_to, sums + j);
    if (columns - j > LANES)
        sum_strip(4, rows, columns - j, x + j, stride, add_to, sums + j);
    else if (columns > j)
        sum_strip(1, rows, columns - j, x + j, stride, add_to, sums + j);
}

INLINE void transpose_square(int64_t rows, int64_t columns, const float *from, int64_t from_stride, float *to,
                             int64_t to_stride) {
    vec square[LANES];
    UNROLL
    for (int i = 0; i < LANES; i++)
        square[i] = i < rows ? vec_load_up_to(from + i * from_stride, columns) : vec_zero();
    vec_transpose(square);
    UNROLL
    for (int i = 0; i < LANES; i++)
        if (i < columns) vec_store_up_to(to + i * to_stride, rows, square[i]);
}

static void transpose(int64_t rows, int64_t columns, const float *from, int64_t from_stride, float *to,
                      int64_t to_stride) {
    for (int64_t i = 0; i < rows; i += LANES)
        for (int64_t j = 0; j < columns; j += LANES) {
            const float *source = from + i * from_stride + j;
            float *target = to + j * to_stride + i;
            if (rows - i >= LANES && columns - j >= LANES)
                transpose_square(LANES, LANES, source, from_stride, target, to_stride);
            else
                transpose_square(rows - i, columns - j, source, from_stride, target, to_stride);
        }
}

const struct gdnn_array_kernels FOR_THIS_ISA(gdnn_array_kernels) = {
    fill, add, scale, scale_bytes, peak, column_sums, transpose,
};
