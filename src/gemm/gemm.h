/* Matrix products, and what can be done to a result while it is still in cache. */
#pragma once

#include "core/context.h"
#include "kernels/activation.h"
#include "kernels/matrix.h"
#include "kernels/update.h"

/* An activation to apply, or to take a gradient back through. `data` is laid out like C. */
typedef struct gdnn_epilogue {
    gdnn_activation activation;
    float *data;
} gdnn_epilogue;

typedef struct gdnn_sums {
    float *data;
    bool add; /* to what is there */
} gdnn_sums;

/* C (m, n) = A (m, k) B (k, n), plus whichever of the extras are set. */
typedef struct gdnn_product {
    int64_t m, n, k;
    gdnn_matrix a; /* in rows */
    gdnn_matrix b;
    gdnn_matrix c;       /* not transposed */
    float alpha;         /* scales A B, unless it is 0 */
    float beta;          /* how much of the old C to add */
    const float *bias;   /* a row to add, with beta 0 */
    gdnn_epilogue apply; /* data = f(C); data may be C */
    gdnn_epilogue gate;  /* C *= f', from the data that f kept */
    /* Consumes C as a gradient, which need not be written. C and the weights are in panels, and beta is 0. */
    const gdnn_update *update;
    bool may_skip_zeros; /* of A, which drops 0 * infinity */
    /* Rounds A and B to bfloat16, with alpha 1. gdnn_gemm() does so only if gdnn_gains_from_bfloat16(). */
    bool bfloat16;
    gdnn_sums sums; /* of the columns of a B in rows: the bias's gradient, beside the weight's */
    /* Room that lets a deep product be cut along its depth. C is contiguous, beta is 0 or 1, and there is no
     * gate and no update. */
    float *partials;
    struct gdnn_look_ahead *ahead; /* what the thread reads next, for gdnn_gemm_alone(); or NULL */
} gdnn_product;

/* Whether each element is used often enough to repay rounding it. Ask of a whole product, not of a thread's
 * share. */
static inline bool gdnn_gains_from_bfloat16(int64_t m, int64_t n, int64_t k) {
    return m >= 32 && n >= 48 && k >= 32;
}

/* The scratch that a thread needs for a product of up to these sizes. */
size_t gdnn_gemm_scratch(int64_t m, int64_t n, int64_t k);

/* The bytes of `partials`, or 0 if it would not be cut: for a transposed A times a B in rows, as in a weight
 * gradient, and for an A that is not transposed. */
size_t gdnn_gemm_partials(int64_t m, int64_t n, int64_t k);
size_t gdnn_gemm_forward_partials(int64_t m, int64_t n, int64_t k);

/* Multiplies on the context's threads and backend. Its pool must have the scratch. */
void gdnn_gemm(gdnn_context *ctx, const gdnn_product *product);

/* Multiplies on the calling thread, with the built-in kernels: for use inside a task. */
void gdnn_gemm_alone(gdnn_isa isa, void *scratch, const gdnn_product *product);

/* The nanoseconds that one fast core takes. */
static inline int64_t gdnn_gemm_time(int64_t m, int64_t n, int64_t k) {
    const double rows = (double)m, columns = (double)n, depth = (double)k;
    return (int64_t)((rows * columns * depth + 4 * columns * depth + 4 * rows * depth + 8 * rows * columns) /
                     128);
}
