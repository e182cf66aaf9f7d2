#include "kernels/array.h"

#include "support/machine.h"

#include <math.h>

#define LONGEST 140 /* past two rounds of the widest unrolled loop */

TEST(elementwise_passes_match_float64_at_every_length) {
    FOR_EACH_ISA(isa) {
        const struct gdnn_array_kernels *kernels = gdnn_array_kernels(isa);
        for (int64_t count = 0; count <= LONGEST; count++) {
            const float *a = fenced_floats(0, count), *b = fenced_floats(1, count);
            const uint8_t *bytes = (const uint8_t *)(b + count) - count;
            float *filled = fenced_floats(2, count), *sum = fenced_floats(3, count);
            float *scaled = fenced_floats(4, count), *widened = fenced_floats(5, count);
            kernels->fill(count, 7, filled);
            kernels->add(count, a, b, sum);
            kernels->scale(count, a, 3, -0.25F, scaled);
            kernels->scale_bytes(count, bytes, 0.5F, 1, widened);
            for (int64_t i = 0; i < count; i++) {
                expect_near(filled[i], 7, 0, "fill", i);
                expect_near(sum[i], (double)a[i] + b[i], 1e-7, "add", i);
                expect_near(scaled[i], 3.0 * a[i] - 0.25, 2e-7, "scale", i);
                expect_near(widened[i], 0.5 * bytes[i] + 1, 0, "scale_bytes", i);
            }
        }
    }
}

TEST(peak_finds_the_largest_magnitude_or_nan_anywhere) {
    FOR_EACH_ISA(isa) {
        for (int64_t count = 1; count <= LONGEST; count++)
            for (int64_t at = 0; at < count; at++) {
                float *x = fenced_floats(0, count);
                x[at] = -2;
                expect_near(gdnn_array_kernels(isa)->peak(count, x), 2, 0, "peak", at);
                x[count - 1 - at] = INFINITY;
                x[at] = at % 2 ? NAN : -NAN;
                expect_near(isnan(gdnn_array_kernels(isa)->peak(count, x)) != 0, true, 0, "NaN", at);
            }
    }
}

TEST_EACH(column_sums_match_float64, 2) {
    FOR_EACH_ISA(isa) {
        for (int64_t columns = 1; columns <= LONGEST; columns++) {
            const int64_t rows = 1 + columns % 11, stride = columns + columns % 3;
            const float *x = fenced_floats(0, (rows - 1) * stride + columns),
                        *start = fenced_floats(1, columns);
            float *sums = memcpy(fenced_floats(2, columns), start, columns * sizeof *start);
            gdnn_array_kernels(isa)->column_sums(rows, columns, x, stride, _i, sums);
            for (int64_t j = 0; j < columns; j++) {
                double sum = _i ? start[j] : 0;
                for (int64_t i = 0; i < rows; i++)
                    sum += x[i * stride + j];
                expect_near(sums[j], sum, 1e-6, "sums", j);
            }
        }
    }
}

static void expect_transpose(gdnn_isa isa, int64_t rows, int64_t columns) {
    const int64_t stride = rows + 1, span = columns * stride - 1;
    const float *from = fenced_floats(0, rows * columns), *before = fenced_floats(1, span);
    float *to = memcpy(fenced_floats(2, span), before, span * sizeof *before);
    gdnn_array_kernels(isa)->transpose(rows, columns, from, columns, to, stride);
    for (int64_t at = 0; at < span; at++)
        expect_near(to[at], at % stride < rows ? from[at % stride * columns + at / stride] : before[at], 0,
                    "to", at);
}

TEST(transpose_moves_each_element_and_no_other) {
    FOR_EACH_ISA(isa) {
        for (int64_t size = 0; size < 33 * 33; size++)
            expect_transpose(isa, 1 + size / 33, 1 + size % 33);
    }
}
