#include "support/machine.h"

#include <float.h>
#include <math.h>

typedef struct problem {
    int64_t m, n, k;
    int transposes; /* 1 for A, 2 for B */
    float alpha, beta;
    int64_t gap; /* floats between stored rows */
} problem;

/* A matrix whose last element lies at a guard page. */
typedef struct stored {
    float *data;
    int64_t stride, span;
} stored;

static stored store(int fence, int64_t rows, int64_t columns, bool transposed, int64_t gap) {
    if (transposed) return store(fence, columns, rows, false, gap);
    const int64_t stride = columns + gap, span = (rows - 1) * stride + columns;
    float *data = fenced_floats(fence, span);
    for (int64_t i = 0; gap && fence < 2 && i < span; i++)
        if (i % stride >= columns) data[i] = NAN;
    return (stored){data, stride, span};
}

static gdnn_status multiply(const problem *p, stored a, stored b, stored c) {
    return gdnn_sgemm(ctx, p->transposes & 1, p->transposes >> 1, p->m, p->n, p->k, p->alpha, a.data,
                      a.stride, b.data, b.stride, p->beta, c.data, c.stride);
}

static double dot(const problem *p, stored a, stored b, int64_t i, int64_t j) {
    double sum = 0;
    for (int64_t k = 0; k < p->k; k++)
        sum += (double)a.data[p->transposes & 1 ? k * a.stride + i : i * a.stride + k] *
               b.data[p->transposes & 2 ? j * b.stride + k : k * b.stride + j];
    return sum;
}

/* C starts as NaN wherever it may not be read, and the gaps between its rows must stay as they were. */
static void expect_product(problem p) {
    const stored a = store(0, p.m, p.k, p.transposes & 1, p.gap),
                 b = store(1, p.k, p.n, p.transposes & 2, p.gap);
    const stored c = store(2, p.m, p.n, false, p.gap);
    float *before = fenced_floats(3, c.span), *expected = fenced_floats(4, c.span);
    for (int64_t at = 0; at < c.span; at++) {
        const int64_t i = at / c.stride, j = at % c.stride;
        expected[at] =
            j < p.n ? (float)(p.alpha * dot(&p, a, b, i, j) + (double)p.beta * before[at]) : before[at];
        if (j < p.n && p.beta == 0) before[at] = NAN;
    }
    const double tolerance = 4 * FLT_EPSILON * (4 + (double)p.k / 4);
    FOR_EACH_ISA(isa) {
        memcpy(c.data, before, c.span * sizeof(float));
        OK(multiply(&p, a, b, c));
        for (int64_t at = 0; at < c.span; at++)
            if (!(fabsf(c.data[at] - expected[at]) <= tolerance))
                ck_abort_msg("%s, %d x %d x %d, transposes %d: c[%d] is %g, expected %g",
                             gdnn_context_kernels(ctx), (int)p.m, (int)p.n, (int)p.k, p.transposes, (int)at,
                             c.data[at], expected[at]);
    }
}

static problem with_random_extras(int64_t m, int64_t n, int64_t k, int transposes) {
    static const float alphas[] = {1, 1, -0.75F}, betas[] = {0, 0, 1, -1.5F};
    problem p = {m, n, k, transposes, .alpha = alphas[random_below(3)]};
    p.beta = betas[random_below(4)];
    p.gap = 3 * random_below(2);
    return p;
}

TEST_EACH(every_remainder_matches_float64, 4) {
    for (int64_t x = 1; x <= 33; x++)
        for (int64_t y = 1; y <= 33; y++) {
            expect_product(with_random_extras(x, y, 1 + (x + y) % 33, _i));
            expect_product(with_random_extras(1 + (x + y) % 5, 32 + x, y, _i));
        }
}

/* Each passes the size of a block, in rows, columns or depth, or has a stride that is a power of two. */
static const int64_t large[][3] = {
    {49, 65, 40},   {301, 70, 33}, {97, 130, 260}, {7, 2100, 20}, {50, 1100, 9},   {6, 70, 2100},
    {50, 20, 1025}, {1, 300, 500}, {3, 129, 1100}, {500, 1, 300}, {128, 128, 128}, {5, 3, 9000},
};

TEST_EACH(sizes_past_the_blocks_match_float64, 4 * COUNT(large)) {
    const int64_t *size = large[_i / 4];
    OK(gdnn_context_set(ctx, GDNN_THREADS, 1 + _i % 3));
    expect_product((problem){size[0], size[1], size[2], _i % 4, 1, 0, 0});
    expect_product((problem){size[0], size[1], size[2], _i % 4, 0.5F, -2, 5});
}

TEST_EACH(bits_depend_on_neither_threads_nor_kernels, 4) {
    static const problem problems[] = {{131, 200, 300, 0, 1, 0, 0},
                                       {4, 700, 1100, 0, 0.3F, 1, 1},
                                       {900, 10, 333, 0, 1, 0.7F, 0},
                                       {20, 130, 1300, 0, -1.1F, 0.7F, 2}};
    OK(gdnn_context_set(ctx, GDNN_GEMM_BACKEND, GDNN_BACKEND_BUILTIN));
    for (int row = 0; row < COUNT(problems); row++) {
        problem p = problems[row];
        p.transposes = _i;
        const stored a = store(0, p.m, p.k, _i & 1, p.gap), b = store(1, p.k, p.n, _i & 2, p.gap);
        const stored c = store(2, p.m, p.n, false, p.gap);
        float *before = fenced_floats(3, c.span), *first = NULL;
        FOR_EACH_ISA(isa) {
            for (int threads = 1; threads <= 5; threads += threads == 2 ? 3 : 1) {
                OK(gdnn_context_set(ctx, GDNN_THREADS, threads));
                memcpy(c.data, before, c.span * sizeof(float));
                OK(multiply(&p, a, b, c));
                if (!first) first = memcpy(fenced_floats(4, c.span), c.data, c.span * sizeof(float));
                ck_assert(memcmp(c.data, first, c.span * sizeof(float)) == 0);
            }
            if (isa == GDNN_KERNELS_PORTABLE) first = NULL; /* it alone rounds twice */
        }
    }
}

TEST_EACH(zero_times_infinity_is_not_skipped, 4) {
    const problem p = {40, 130, 200, _i, 1, 0, 0};
    const stored a = store(0, p.m, p.k, _i & 1, 0), b = store(1, p.k, p.n, _i & 2, 0);
    memset(a.data, 0, a.span * sizeof(float));
    b.data[b.span - 1] = INFINITY;
    FOR_EACH_ISA(isa) {
        const stored c = store(2, p.m, p.n, false, 0);
        OK(multiply(&p, a, b, c));
        for (int64_t at = 0; at < c.span; at++)
            ck_assert(at % p.n == p.n - 1 ? isnan(c.data[at]) : c.data[at] == 0);
    }
}

TEST(with_no_product_only_beta_acts) {
    float c[] = {1, 2, 9, 3, 4};
    OK(gdnn_sgemm(ctx, 0, 0, 2, 2, 0, 1, NULL, 1, NULL, 2, 2, c, 3));
    OK(gdnn_sgemm(ctx, 0, 0, 2, 2, 7, 0, NULL, 7, NULL, 2, -1, c, 3));
    OK(gdnn_sgemm(ctx, 0, 0, 0, 2, 7, 1, NULL, 7, NULL, 2, 0, NULL, 3));
    OK(gdnn_sgemm(ctx, 0, 0, 2, 0, 7, 1, NULL, 7, NULL, 1, 0, c, 3));
    expect_equal(tensor_of(c, SHAPE(5)), tensor_of((float[]){-2, -4, 9, -6, -8}, SHAPE(5)));
    c[0] = NAN;
    OK(gdnn_sgemm(ctx, 1, 1, 2, 2, 0, 1, NULL, 2, NULL, 1, 0, c, 3));
    expect_equal(tensor_of(c, SHAPE(5)), tensor_of((float[]){0, 0, 9, 0, 0}, SHAPE(5)));
}

TEST(bad_arguments_are_named) {
    float a[12] = {0}, b[12] = {0}, c[12] = {0};
    const gdnn_status invalid = GDNN_INVALID_ARGUMENT;
    FAILS(gdnn_sgemm(ctx, 'T', 0, 2, 3, 4, 1, a, 4, b, 3, 0, c, 3), invalid, "got 84 and 0");
    FAILS(gdnn_sgemm(ctx, 0, 0, 2, -3, 4, 1, a, 4, b, 3, 0, c, 3), invalid, "n -3");
    FAILS(gdnn_sgemm(ctx, 0, 0, 2, 3, 4, 1, a, 3, b, 3, 0, c, 3), invalid, "lda is 3");
    FAILS(gdnn_sgemm(ctx, 0, 1, 2, 3, 4, 1, a, 4, b, 3, 0, c, 3), invalid, "ldb is 3");
    FAILS(gdnn_sgemm(ctx, 0, 0, 2, 3, 4, 1, a, 4, b, 3, 0, c, 2), invalid, "ldc is 2");
    FAILS(gdnn_sgemm(ctx, 0, 0, 2, 3, 4, 1, a, 4, NULL, 3, 0, c, 3), invalid, "b is NULL");
    FAILS(gdnn_sgemm(ctx, 0, 0, INT64_MAX, 3, 4, 1, a, 4, b, 3, 0, c, 3), invalid, "2^48");
    ck_assert_int_eq(gdnn_sgemm(NULL, 0, 0, 2, 3, 4, 1, a, 4, b, 3, 0, c, 3), invalid);
}

/* Blocks of one larger matrix may interleave, so the answer is held to a count of shared elements. */
TEST(overlap_is_refused_exactly_when_an_element_is_shared) {
    float memory[128] = {0}, b[16] = {0};
    for (int trial = 0; trial < 3000; trial++) {
        const int64_t m = 1 + random_below(4), n = 1 + random_below(4), k = 1 + random_below(4);
        const int64_t lda = k + random_below(8), ldc = n + random_below(8);
        const int64_t a_at = random_below(24), c_at = random_below(24);
        bool shared = false;
        for (int64_t i = 0; i < m * k; i++)
            for (int64_t j = 0; j < m * n; j++)
                shared |= a_at + i / k * lda + i % k == c_at + j / n * ldc + j % n;
        ck_assert_int_eq(gdnn_sgemm(ctx, 0, 0, m, n, k, 1, memory + a_at, lda, b, n, 0, memory + c_at, ldc),
                         shared ? GDNN_INVALID_ARGUMENT : GDNN_OK);
    }
    FAILS(gdnn_sgemm(ctx, 0, 0, 2, 2, 2, 1, memory, 2, b, 2, 0, b + 3, 2), GDNN_INVALID_ARGUMENT,
          "c overlaps b");
}
