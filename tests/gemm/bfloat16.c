#include "core/pool.h"
#include "gemm/gemm.h"
#include "support/properties.h"

#include <math.h>

static float element(const gdnn_matrix *matrix, int64_t row, int64_t column) {
    return *(matrix->transposed ? gdnn_matrix_at(matrix, column, row) : gdnn_matrix_at(matrix, row, column))
                .data;
}

static gdnn_matrix random_matrix(int64_t rows, int64_t columns, bool transposed, bool panels,
                                 double density) {
    const int64_t stored_rows = transposed ? columns : rows, stored_columns = transposed ? rows : columns;
    gdnn_tensor *data =
        random_tensor(SHAPE(stored_rows, panels ? gdnn_round_up(stored_columns, GDNN_LINE) : stored_columns));
    for (int64_t i = 0; i < gdnn_tensor_count(data); i++)
        if (fabsf(random_float()) > density) floats(data)[i] = 0;
    gdnn_matrix matrix = panels ? gdnn_in_panels(floats(data), stored_rows, stored_columns)
                                : gdnn_in_rows(floats(data), stored_columns);
    return transposed ? gdnn_transposed(matrix) : matrix;
}

static gdnn_tensor *multiply(gdnn_product product, int64_t threads, bool may_skip_zeros) {
    gdnn_tensor *c = random_tensor(SHAPE(product.m, product.n));
    product.c = gdnn_in_rows(floats(c), product.n);
    product.may_skip_zeros = may_skip_zeros;
    OK(gdnn_context_set(ctx, GDNN_THREADS, threads));
    OK(gdnn_pool_reserve(ctx, gdnn_gemm_scratch(product.m, product.n, product.k)));
    gdnn_pool_start(ctx);
    gdnn_gemm(ctx, &product);
    return c;
}

static const struct {
    int64_t m, n, k;
    double density;
} sizes[] = {
    {32, 48, 32, 1},     {33, 49, 33, 1},     {47, 65, 63, 1},       {97, 130, 129, 1},   {40, 200, 2101, 1},
    {140, 1100, 801, 1}, {70, 200, 301, 0.1}, {131, 384, 130, 0.05}, {1001, 520, 777, 1},
};

TEST_EACH(products_match_float64_on_rounded_inputs, 8 * COUNT(sizes)) {
    SKIP_UNLESS(gdnn_context_has_bfloat16(ctx));
    const int64_t m = sizes[_i / 8].m, n = sizes[_i / 8].n, k = sizes[_i / 8].k;
    const gdnn_product product = {m,
                                  n,
                                  k,
                                  random_matrix(m, k, _i & 1, false, sizes[_i / 8].density),
                                  random_matrix(k, n, _i & 2, _i & 4, 1),
                                  .bias = floats(random_tensor(SHAPE(n))),
                                  .bfloat16 = true};
    const gdnn_tensor *c = multiply(product, 1, false);
    for (int64_t at = m * n - 1; at >= 0; at -= 1 + m * n * k / 4000000) {
        double sum = product.bias[at % n];
        for (int64_t i = 0; i < k; i++)
            sum += (double)to_bfloat16(element(&product.a, at / n, i)) *
                   to_bfloat16(element(&product.b, i, at % n));
        expect_near(floats(c)[at], sum, 1e-4, "C", at);
    }
    expect_equal(multiply(product, 1, true), c);
    expect_equal(multiply(product, 5, true), c);
}

TEST(ties_round_to_even) {
    SKIP_UNLESS(gdnn_context_has_bfloat16(ctx));
    gdnn_product product = {32,
                            48,
                            32,
                            random_matrix(32, 32, false, false, 0),
                            random_matrix(32, 48, false, false, 0),
                            .bfloat16 = true};
    product.b.data[0] = 1;
    product.a.data[0] = 1 + 0x1p-8F;
    product.a.data[32] = 1 + 0x3p-8F;
    const float *c = floats(multiply(product, 1, false));
    ck_assert_float_eq(c[0], 1);
    ck_assert_float_eq(c[48], 1 + 0x1p-6F);
}
