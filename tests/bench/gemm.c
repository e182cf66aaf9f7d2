/* gemm THREADS [avx2]: times gdnn_sgemm beside oneDNN and OpenBLAS, in GFLOP/s.
 *
 * The peers take their threads and instruction set from the environment, which bench.mk sets to match. */
#include "timing.h"

#include <gdnn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* Declared here, so that the peers' headers are not needed to check this file. */
int dnnl_sgemm(char, char, int64_t, int64_t, int64_t, float, const float *, int64_t, const float *, int64_t,
               float, float *, int64_t);
void cblas_sgemm(int, int, int, int, int, int, float, const float *, int, const float *, int, float, float *,
                 int);

typedef struct shape {
    const char *form; /* whether A and B are transposed */
    int m, n, k;
} shape;

static const shape large[] = {
    {"NN", 1024, 1024, 1024}, {"NN", 2048, 2048, 2048}, {"NT", 2048, 2048, 2048},
    {"TN", 2048, 2048, 2048}, {"NN", 3000, 1500, 1000}, {0},
};

/* The three products of each layer of `control` and `tabular`, in PyTorch's layouts. */
static const shape small[] = {
    {"NT", 32, 64, 16},
    {"NT", 32, 64, 64},
    {"NT", 32, 4, 64},
    {"NN", 32, 64, 64},
    {"NN", 32, 64, 4},
    {"TN", 64, 16, 32},
    {"TN", 64, 64, 32},
    {"TN", 4, 64, 32},
    {"NT", 256, 200, 54},
    {"NT", 256, 100, 200},
    {"NT", 256, 7, 100},
    {"NN", 256, 200, 100},
    {"NN", 256, 100, 7},
    {"TN", 200, 54, 256},
    {"TN", 100, 200, 256},
    {"TN", 7, 100, 256},
    {0},
};

typedef struct call {
    gdnn_context *ctx;
    shape s;
    int trans_a, trans_b, lda, ldb;
    float *a, *b, *c;
} call;

static void by_gdnn(void *user) {
    const call *x = user;
    if (gdnn_sgemm(x->ctx, x->trans_a, x->trans_b, x->s.m, x->s.n, x->s.k, 1, x->a, x->lda, x->b, x->ldb, 0,
                   x->c, x->s.n))
        abort();
}

static void by_onednn(void *user) {
    const call *x = user;
    dnnl_sgemm(x->s.form[0], x->s.form[1], x->s.m, x->s.n, x->s.k, 1, x->a, x->lda, x->b, x->ldb, 0, x->c,
               x->s.n);
}

static void by_openblas(void *user) {
    enum { ROW_MAJOR = 101, AS_IS = 111 };
    const call *x = user;
    cblas_sgemm(ROW_MAJOR, AS_IS + x->trans_a, AS_IS + x->trans_b, x->s.m, x->s.n, x->s.k, 1, x->a, x->lda,
                x->b, x->ldb, 0, x->c, x->s.n);
}

static float *matrix(int rows, int columns) {
    size_t count = (size_t)rows * (size_t)columns;
    float *data = aligned_alloc(64, (count * sizeof *data + 63) / 64 * 64);
    for (size_t i = 0; data && i < count; i++)
        data[i] = sinf((float)i);
    return data;
}

/* Returns gdnn's speed over the faster peer's. Each counts at its best of three turns. */
static double compare(gdnn_context *ctx, shape s, int threads, double seconds) {
    call x = {ctx,
              s,
              s.form[0] == 'T',
              s.form[1] == 'T',
              .a = matrix(s.m, s.k),
              matrix(s.k, s.n),
              matrix(s.m, s.n)};
    x.lda = x.trans_a ? s.m : s.k;
    x.ldb = x.trans_b ? s.k : s.n;
    void (*const runners[])(void *) = {by_gdnn, by_onednn, by_openblas};
    double rates[3] = {0};
    for (int turn = 0; turn < 9; turn++) {
        if (threads > 1)
            nanosleep(&(struct timespec){0, 120000000}, NULL); /* the last one's workers stop spinning */
        runners[turn % 3](&x);
        rates[turn % 3] =
            fmax(rates[turn % 3], 2e-3 * s.m * s.n * s.k / time_window(runners[turn % 3], &x, seconds));
    }
    double ratio = rates[0] / fmax(rates[1], rates[2]);
    printf("%s %5d %5d %5d  %7.1f %7.1f %8.1f  %5.2fx\n", s.form, s.m, s.n, s.k, rates[0], rates[1], rates[2],
           ratio);
    free(x.a);
    free(x.b);
    free(x.c);
    return ratio;
}

static void compare_all(gdnn_context *ctx, const char *title, const shape *shapes, int threads,
                        double seconds) {
    double logs = 0;
    int count = 0;
    for (; shapes[count].form; count++)
        logs += log(compare(ctx, shapes[count], threads, seconds));
    printf("%s: geometric mean %.2fx\n", title, exp(logs / count));
}

int main(int argc, char **argv) {
    const int threads = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 1;
    gdnn_context *ctx = gdnn_context_create(NULL);
    if (gdnn_context_set(ctx, GDNN_THREADS, threads) ||
        (argc > 2 && gdnn_context_set(ctx, GDNN_KERNELS, GDNN_KERNELS_AVX2))) {
        fprintf(stderr, "gemm: %s\n", gdnn_error_message(ctx));
        return 1;
    }
    printf("%s, threads: %d\n       m     n     k     gdnn  oneDNN OpenBLAS\n", gdnn_context_kernels(ctx),
           threads);
    compare_all(ctx, "large", large, threads, 0.1);
    if (threads == 1) compare_all(ctx, "small", small, threads, 0.01);
    gdnn_context_free(ctx);
    return 0;
}
