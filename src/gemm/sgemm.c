#include "gemm/gemm.h"

#include "core/error.h"
#include "core/float_mode.h"
#include "core/pool.h"
#include "core/shape.h"

/* A matrix as the host stores it. */
typedef struct operand {
    const char *name, *stride_name;
    const float *data;
    int64_t rows, columns, stride;
} operand;

static gdnn_status check_operand(gdnn_context *ctx, const operand *x, bool touched) {
    if (x->stride < gdnn_max(1, x->columns))
        return gdnn_invalid(ctx, "sgemm: %s is %" PRId64 ", but rows of %s hold %" PRId64, x->stride_name,
                            x->stride, x->name, gdnn_max(1, x->columns));
    int64_t span;
    if (__builtin_mul_overflow(x->rows, x->stride, &span) || span >= GDNN_MAX_ELEMENTS)
        return gdnn_invalid(ctx, "sgemm: %s spans more than the limit of 2^48 elements", x->name);
    if (touched && !x->data) return gdnn_invalid(ctx, "sgemm: %s is NULL", x->name);
    return GDNN_OK;
}

/* Blocks of one larger matrix interleave without overlapping, as LAPACK-style callers rely on. */
static bool overlap(const operand *x, const operand *y) {
    if ((uintptr_t)x->data > (uintptr_t)y->data) return overlap(y, x);
    uintptr_t gap = ((uintptr_t)y->data - (uintptr_t)x->data) / sizeof(float);
    if (gap >= (uint64_t)((x->rows - 1) * x->stride + x->columns)) return false;
    for (int64_t i = 0, start = (int64_t)gap; i < y->rows; i++, start += y->stride) {
        int64_t row = start / x->stride, column = start % x->stride;
        if (row >= x->rows) return false;
        if (column < x->columns || (row + 1 < x->rows && column + y->columns > x->stride)) return true;
    }
    return false;
}

gdnn_status gdnn_sgemm(gdnn_context *ctx, int32_t trans_a, int32_t trans_b, int64_t m, int64_t n, int64_t k,
                       float alpha, const float *a, int64_t lda, const float *b, int64_t ldb, float beta,
                       float *c, int64_t ldc) {
    if (!ctx) return GDNN_INVALID_ARGUMENT;
    GDNN_OWN_FLOAT_MODE;
    if ((trans_a | trans_b) & ~1)
        return gdnn_invalid(ctx, "sgemm: trans_a and trans_b must be 0 or 1, got %" PRId32 " and %" PRId32,
                            trans_a, trans_b);
    if (m < 0 || n < 0 || k < 0)
        return gdnn_invalid(ctx, "sgemm: a size is negative: m %" PRId64 ", n %" PRId64 ", k %" PRId64, m, n,
                            k);
    const operand left = {"a", "lda", a, trans_a ? k : m, trans_a ? m : k, lda};
    const operand right = {"b", "ldb", b, trans_b ? n : k, trans_b ? k : n, ldb};
    const operand result = {"c", "ldc", c, m, n, ldc};
    const bool writes = m && n, multiplies = writes && k && alpha != 0;
    GDNN_TRY(check_operand(ctx, &left, multiplies));
    GDNN_TRY(check_operand(ctx, &right, multiplies));
    GDNN_TRY(check_operand(ctx, &result, writes));
    if (!writes) return GDNN_OK;
    if (multiplies && (overlap(&result, &left) || overlap(&result, &right)))
        return gdnn_invalid(ctx, "sgemm: c overlaps %s", overlap(&result, &left) ? "a" : "b");

    gdnn_product product = {
        .m = m,
        .n = n,
        .k = multiplies ? k : 0,
        .a = {(float *)a, lda, .transposed = trans_a},
        .b = {(float *)b, ldb, .transposed = trans_b},
        .c = gdnn_in_rows(c, ldc),
        .alpha = alpha,
        .beta = beta,
    };
    GDNN_TRY(gdnn_pool_reserve(ctx, gdnn_gemm_scratch(m, n, k)));
    gdnn_gemm(ctx, &product);
    return GDNN_OK;
}
