/* What layers ask of a product: panels, bias, epilogues, updates and skipped zeros. */
#include "core/pool.h"
#include "gemm/gemm.h"
#include "support/machine.h"

#include <math.h>

static const int64_t sizes[][3] = {
    {1, 1, 1},    {1, 200, 130}, {130, 70, 1},   {2, 17, 65},    {4, 129, 200}, {5, 10, 100},
    {33, 64, 16}, {50, 81, 33},  {100, 200, 90}, {64, 256, 128}, {9, 65, 1100}, {3, 5, 0},
};

/* The three products of a dense layer. */
enum { FORWARD, INPUT_GRADIENT, WEIGHT_GRADIENT, USES };

static float *element(const gdnn_matrix *matrix, int64_t row, int64_t column) {
    return (matrix->transposed ? gdnn_matrix_at(matrix, column, row) : gdnn_matrix_at(matrix, row, column))
        .data;
}

static gdnn_matrix random_matrix(int fence, int64_t rows, int64_t columns, bool panels, bool transposed) {
    if (transposed) return gdnn_transposed(random_matrix(fence, columns, rows, panels, false));
    if (!panels || !rows || !columns) return gdnn_in_rows(fenced_floats(fence, rows * columns), columns);
    const gdnn_matrix matrix =
        gdnn_in_panels(fenced_floats(fence, rows * gdnn_round_up(columns, GDNN_LINE)), rows, columns);
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = columns; j < matrix.stride; j++)
            *element(&matrix, i, j) = 0;
    return matrix;
}

static gdnn_product random_product(const int64_t *size, int use) {
    gdnn_product p = {.m = size[0], .n = size[1], .k = size[2]};
    p.a = random_matrix(0, p.m, p.k, false, use == WEIGHT_GRADIENT);
    p.b = random_matrix(1, p.k, p.n, use != WEIGHT_GRADIENT, use == INPUT_GRADIENT);
    p.c = random_matrix(2, p.m, p.n, use == WEIGHT_GRADIENT, false);
    OK(gdnn_pool_reserve(ctx, gdnn_gemm_scratch(p.m, p.n, p.k)));
    return p;
}

static float *copy_of(int fence, const float *values, int64_t count) {
    return memcpy(fenced_floats(fence, count), values, count * sizeof *values);
}

static double exact_sum(const gdnn_product *p, int64_t i, int64_t j) {
    double sum = p->bias ? p->bias[j] : 0;
    for (int64_t k = 0; k < p->k; k++)
        sum += (double)*element(&p->a, i, k) * *element(&p->b, k, j);
    return sum;
}

static const gdnn_function functions[] = {GDNN_FUNCTION_NONE, GDNN_FUNCTION_RELU, GDNN_FUNCTION_TANH};

TEST_EACH(bias_and_activation_match_float64, COUNT(sizes) * COUNT(functions)) {
    const gdnn_function f = functions[_i % COUNT(functions)];
    gdnn_product p = random_product(sizes[_i / COUNT(functions)], FORWARD);
    p.bias = fenced_floats(3, p.n);
    for (int in_place = 0; in_place < 2; in_place++)
        FOR_EACH_ISA(isa) {
            float *c = fenced_floats(2, p.m * p.n), *y = in_place || !f ? c : fenced_floats(4, p.m * p.n);
            p.apply = (gdnn_epilogue){{f, 0}, f ? y : NULL};
            gdnn_gemm(ctx, &p);
            for (int64_t at = 0; at < p.m * p.n; at++) {
                const double sum = exact_sum(&p, at / p.n, at % p.n);
                if (y != c) expect_near(c[at], sum, 5e-5, "c", at);
                expect_near(y[at],
                            !f                        ? sum
                            : f == GDNN_FUNCTION_RELU ? fmax(sum, 0)
                                                      : tanh(sum),
                            5e-5, "y", at);
            }
        }
}

TEST_EACH(a_gate_multiplies_by_the_derivative, COUNT(sizes) * COUNT(functions)) {
    const gdnn_function f = functions[_i % COUNT(functions)];
    gdnn_product p = random_product(sizes[_i / COUNT(functions)], INPUT_GRADIENT);
    float *kept = fenced_floats(3, p.m * p.n);
    for (int64_t at = 0; f == GDNN_FUNCTION_RELU && at < p.m * p.n; at++)
        kept[at] = fmaxf(kept[at], 0);
    p.gate = (gdnn_epilogue){{f, 0}, f ? kept : NULL};
    FOR_EACH_ISA(isa) {
        const float *c = fenced_floats(2, p.m * p.n);
        gdnn_gemm(ctx, &p);
        for (int64_t at = 0; at < p.m * p.n; at++) {
            const double slope = !f                        ? 1
                                 : f == GDNN_FUNCTION_RELU ? kept[at] > 0
                                                           : 1 - (double)kept[at] * kept[at];
            expect_near(c[at], slope * exact_sum(&p, at / p.n, at % p.n), 5e-5, "c", at);
        }
    }
}

TEST_EACH(a_result_in_panels_accumulates_and_keeps_its_padding_zero, COUNT(sizes)) {
    FOR_EACH_ISA(isa) {
        gdnn_product p = random_product(sizes[_i], WEIGHT_GRADIENT);
        for (int times = 1; times <= 2; times++, p.beta = 1) {
            gdnn_gemm(ctx, &p);
            for (int64_t i = 0; i < p.m; i++)
                for (int64_t j = 0; j < p.c.stride; j++)
                    expect_near(*element(&p.c, i, j), j < p.n ? times * exact_sum(&p, i, j) : 0, 1e-4,
                                "column", j);
        }
    }
}

static void thin_out(const gdnn_product *p, int percent) {
    for (int64_t at = 0; at < p->m * p->k; at++)
        if (random_below(100) >= percent) p->a.data[at] = 0;
}

static void expect_same_floats(const float *actual, const float *expected, int64_t count) {
    for (int64_t at = 0; at < count; at++)
        expect_near(actual[at], expected[at], 0, gdnn_context_kernels(ctx), at);
}

/* Momentum moves a weight whose gradient is zero, so a row of zeros may not be left out of it. */
TEST_EACH(an_update_from_the_tiles_equals_one_from_the_stored_gradient, 2 * COUNT(sizes)) {
    FOR_EACH_ISA(isa) {
        for (int percent = 10; percent <= 100; percent += 30) {
            gdnn_product p = random_product(sizes[_i / 2], WEIGHT_GRADIENT);
            thin_out(&p, percent);
            const int64_t count = p.m * p.c.stride;
            gdnn_update fused = {_i % 2 ? GDNN_RULE_MOMENTUM : GDNN_RULE_DESCENT, .rate = 0.1F, .shrink = 1,
                                 .mean = {0.9F, 1}, .weights = fenced_floats(3, count)};
            fused.state[0] = fenced_floats(4, count);
            gdnn_update plain = fused;
            plain.weights = copy_of(5, fused.weights, count);
            plain.state[0] = copy_of(6, fused.state[0], count);
            gdnn_gemm(ctx, &p);
            gdnn_update_kernels(isa)->apply(&plain, 0, count, p.c.data);
            p.update = &fused;
            p.may_skip_zeros = true;
            gdnn_gemm(ctx, &p);
            expect_same_floats(fused.weights, plain.weights, count);
            expect_same_floats(fused.state[0], plain.state[0], count);
        }
    }
}

TEST_EACH(skipping_zeros_changes_no_result, COUNT(sizes) * USES) {
    static const int densities[] = {0, 1, 10, 20, 35, 50, 80, 100};
    const int use = _i % USES;
    OK(gdnn_context_set(ctx, GDNN_THREADS, 1 + _i / USES % 3));
    FOR_EACH_ISA(isa) {
        for (int d = 0; d < COUNT(densities); d++) {
            gdnn_product p = random_product(sizes[_i / USES], use);
            thin_out(&p, densities[d]);
            const int64_t count = p.m * p.c.stride;
            const gdnn_activation f = {functions[d % COUNT(functions)], 0};
            if (use == FORWARD) p.bias = fenced_floats(3, p.n);
            if (use == FORWARD && f.function) p.apply = (gdnn_epilogue){f, p.c.data};
            if (use == INPUT_GRADIENT && f.function) p.gate = (gdnn_epilogue){f, fenced_floats(3, count)};
            if (use == WEIGHT_GRADIENT) p.beta = (float)(d % 2);
            const float *before = copy_of(4, p.c.data, count);
            gdnn_gemm(ctx, &p);
            const float *dense = copy_of(5, p.c.data, count);
            memcpy(p.c.data, before, count * sizeof *before);
            p.may_skip_zeros = true;
            gdnn_gemm(ctx, &p);
            expect_same_floats(p.c.data, dense, count);
        }
    }
}

TEST(nan_is_not_skipped_as_a_zero) {
    FOR_EACH_ISA(isa) {
        gdnn_product p = random_product((int64_t[]){100, 200, 90}, FORWARD);
        thin_out(&p, 5);
        *element(&p.a, 99, 89) = NAN;
        p.may_skip_zeros = true;
        gdnn_gemm(ctx, &p);
        for (int64_t j = 0; j < p.n; j++)
            ck_assert(isnan(*element(&p.c, 99, j)) && isfinite(*element(&p.c, 98, j)));
    }
}

/* Large enough for A to be packed in tall blocks, of which there are several, over two blocks of columns. */
TEST_EACH(a_large_weight_gradient_is_right_and_updates_alike, 2) {
    OK(gdnn_context_set(ctx, GDNN_THREADS, 1));
    gdnn_product p = random_product((int64_t[]){500, 900, 300}, WEIGHT_GRADIENT);
    thin_out(&p, _i ? 20 : 100);
    const int64_t count = p.m * p.c.stride;
    gdnn_update fused = {GDNN_RULE_DESCENT, .rate = 1, .shrink = 1, .weights = fenced_floats(3, count)};
    gdnn_update plain = fused;
    plain.weights = copy_of(5, fused.weights, count);
    p.may_skip_zeros = true;
    gdnn_gemm(ctx, &p);
    for (int64_t at = 0; at < p.m * p.n; at += 97)
        expect_near(*element(&p.c, at / p.n, at % p.n), exact_sum(&p, at / p.n, at % p.n), 1e-4, "c", at);
    gdnn_update_kernels(ctx->isa)->apply(&plain, 0, count, p.c.data);
    p.update = &fused;
    gdnn_gemm(ctx, &p);
    expect_same_floats(fused.weights, plain.weights, count);
}
