/* bench THREADS fused|calls|predict|bf16 WORKLOAD...
 *
 * Prints, for each workload, the line that peers/compare reads. THREADS 0 is the default count. The
 * environment may set BENCH_KERNELS and BENCH_BACKEND to the number of an instruction set or a backend. */
#include "timing.h"
#include "workloads.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct run {
    gdnn_context *ctx;
    workload work;
    gdnn_net *net;
    gdnn_tensor *x, *target, *y, *dy;
    int64_t batch;
} run;

static void stop(const char *subject, const char *problem) {
    fprintf(stderr, "bench: %s: %s\n", subject, problem);
    exit(1);
}

static void check(const run *r, gdnn_status status) {
    if (status) stop("a call failed", gdnn_error_message(r->ctx));
}

static gdnn_tensor *view_of(gdnn_context *ctx, const gdnn_tensor *pool) {
    return gdnn_tensor_wrap_const(ctx, gdnn_tensor_dtype(pool), 1, (int64_t[]){0}, NULL);
}

static void point_at_batch(const run *r, gdnn_tensor *view, const gdnn_tensor *pool) {
    const int64_t *shape = gdnn_tensor_shape(pool), count = gdnn_tensor_count(pool) / shape[0];
    const int32_t *data = gdnn_tensor_data(pool); /* or floats, which are as wide */
    check(r, gdnn_tensor_rebind(view, gdnn_tensor_rank(pool) - 1, shape + 1, data + r->batch * count));
}

static void next_input(run *r) {
    if (++r->batch == gdnn_tensor_shape(r->work.inputs)[0]) r->batch = 0;
    point_at_batch(r, r->x, r->work.inputs);
}

static void fused(void *user) {
    run *r = user;
    double value;
    next_input(r);
    point_at_batch(r, r->target, r->work.targets);
    check(r, gdnn_train_step(r->net, r->work.loss, r->work.optimizer, r->x, r->target, &value));
}

static void calls(void *user) {
    run *r = user;
    double value;
    next_input(r);
    point_at_batch(r, r->target, r->work.targets);
    check(r, gdnn_forward(r->net, r->x, r->y));
    check(r, gdnn_loss_eval(r->work.loss, r->y, r->target, &value, r->dy));
    check(r, gdnn_backward(r->net, r->dy, NULL));
    check(r, gdnn_optimizer_step(r->work.optimizer));
}

static void predict(void *user) {
    run *r = user;
    next_input(r);
    check(r, gdnn_predict(r->net, r->x, r->y));
}

static void configure(const run *r, int32_t key, const char *number) {
    if (number) check(r, gdnn_context_set(r->ctx, key, strtoll(number, NULL, 10)));
}

static double time_workload(const char *threads, void (*step)(void *), bool bfloat16, const char *name) {
    run r = {.ctx = gdnn_context_create(NULL), .batch = -1};
    configure(&r, GDNN_THREADS, threads);
    configure(&r, GDNN_KERNELS, getenv("BENCH_KERNELS"));
    configure(&r, GDNN_GEMM_BACKEND, getenv("BENCH_BACKEND"));
    const char *problem = workload_create(r.ctx, name, &r.work);
    if (problem) stop(name, problem);
    r.net = gdnn_net_create(r.ctx, r.work.model);
    if (bfloat16) check(&r, gdnn_net_set(r.net, GDNN_PRECISION, GDNN_BFLOAT16));
    r.x = view_of(r.ctx, r.work.inputs);
    r.target = view_of(r.ctx, r.work.targets);
    r.y = gdnn_tensor_empty(r.ctx);
    r.dy = gdnn_tensor_empty(r.ctx);

    double microseconds = microseconds_per_call(step, &r);

    gdnn_tensor_free(r.x);
    gdnn_tensor_free(r.target);
    gdnn_tensor_free(r.y);
    gdnn_tensor_free(r.dy);
    gdnn_net_free(r.net);
    workload_free(&r.work);
    gdnn_context_free(r.ctx);
    return microseconds;
}

int main(int argc, char **argv) {
    const char *mode = argc > 3 ? argv[2] : "";
    const bool bfloat16 = !strcmp(mode, "bf16");
    void (*step)(void *) = bfloat16 || !strcmp(mode, "fused") ? fused
                           : !strcmp(mode, "calls")           ? calls
                           : !strcmp(mode, "predict")         ? predict
                                                              : NULL;
    if (!step) stop("usage", "bench THREADS fused|calls|predict|bf16 WORKLOAD...");
    for (int i = 3; i < argc; i++) {
        printf("gdnn-%s\t%s\t%s\t%.3f\n", mode, argv[i], argv[1],
               time_workload(argv[1], step, bfloat16, argv[i]));
        fflush(stdout);
    }
    return 0;
}
