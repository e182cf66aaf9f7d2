/* Living in the host's process: its threads, forks, signals, random numbers and floating-point mode. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): feenableexcept */
#include "support/training.h"

#include <dirent.h>
#include <fenv.h>
#include <float.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* Large enough to be shared among threads. */
static trainer threaded_trainer(int64_t threads) {
    gdnn_context *own = KEEP(counted_context());
    OK(gdnn_context_set(own, GDNN_GEMM_BACKEND, GDNN_BACKEND_BUILTIN));
    OK(gdnn_context_set(own, GDNN_THREADS, threads));
    return make_trainer(own, 96, 320);
}

static void *train(void *t) {
    for (int step = 0; step < 4; step++)
        if (trainer_step(t, step % 2)) return NULL;
    return t;
}

TEST(both_processes_train_on_after_a_fork) {
    trainer t = threaded_trainer(2), serial = threaded_trainer(1);
    ck_assert(train(&serial) && train(&serial) && train(&t));
    gdnn_tensor *expected = flat_parameters(serial.model), *weights = flat_parameters(t.model);
    const pid_t child = fork();
    if (!child) alarm(60);
    const bool same = train(&t) && !gdnn_read_flat_parameters(t.model, weights) &&
                      !memcmp(floats(weights), floats(expected), gdnn_tensor_count(weights) * sizeof(float));
    if (!child) _exit(!same);
    int status;
    ck_assert(waitpid(child, &status, 0) == child && status == 0 && same);
}

TEST(a_forked_child_frees_a_context_whose_workers_it_lacks) {
    gdnn_context *own = counted_context();
    static float a[256 * 256], c[256 * 256];
    OK(gdnn_context_set(own, GDNN_THREADS, 3));
    OK(gdnn_sgemm(own, 0, 0, 256, 256, 256, 1, a, 256, a, 256, 0, c, 256));
    const pid_t child = fork();
    if (!child) alarm(60);
    gdnn_context_free(own);
    if (!child) _exit(0);
    int status;
    ck_assert(waitpid(child, &status, 0) == child && status == 0);
}

TEST(models_on_two_small_stacks_train_as_they_do_alone_and_leave_rand_alone) {
    srand(1);
    const int expected = rand();
    srand(1);
    trainer serial = threaded_trainer(1), pair[] = {threaded_trainer(2), threaded_trainer(1)};
    ck_assert(train(&serial));
    pthread_attr_t small_stack;
    pthread_attr_init(&small_stack);
#ifndef GDNN_WITH_CBLAS /* OpenBLAS's thread-local variables alone would fill it */
    pthread_attr_setstacksize(&small_stack, 65536);
#endif
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        ck_assert(!pthread_create(&threads[i], &small_stack, train, &pair[i]));
    for (int i = 0; i < 2; i++) {
        pthread_join(threads[i], NULL);
        expect_equal(flat_parameters(pair[i].model), flat_parameters(serial.model));
    }
    pthread_attr_destroy(&small_stack);
    ck_assert_int_eq(rand(), expected);
}

static void *serve(void *argument) {
    const trainer *t = argument;
    gdnn_context *own = counted_context();
    gdnn_net *net = gdnn_net_create(own, t->model);
    for (int i = 0; i < 20; i++)
        gdnn_predict(net, t->x, t->y);
    gdnn_net_free(net);
    gdnn_context_free(own);
    return NULL;
}

TEST(threads_with_nets_of_their_own_predict_from_one_layer) {
    trainer t = make_trainer(ctx, 8, 70), servers[] = {t, t, t};
    pthread_t threads[COUNT(servers)];
    for (int i = 0; i < COUNT(servers); i++) {
        servers[i].y = random_tensor(SHAPE(8, 3));
        ck_assert(!pthread_create(&threads[i], NULL, serve, &servers[i]));
    }
    OK(gdnn_predict(t.net, t.x, t.y));
    for (int i = 0; i < COUNT(servers); i++) {
        pthread_join(threads[i], NULL);
        expect_equal(servers[i].y, t.y);
    }
}

static int thread_count(void) {
    DIR *tasks = opendir("/proc/self/task");
    ck_assert(tasks);
    int count = 0;
    while (readdir(tasks))
        count++;
    closedir(tasks);
    return count;
}

TEST(one_thread_starts_no_other) {
    const int before = thread_count();
    trainer alone = threaded_trainer(1), shared = threaded_trainer(3);
    ck_assert(train(&alone));
    ck_assert_int_eq(thread_count(), before);
    ck_assert(train(&shared));
    ck_assert_int_ge(thread_count(), before + 2);
}

/* A worker that took this signal would end the process. */
TEST(workers_leave_signals_to_the_host) {
    trainer t = threaded_trainer(3);
    ck_assert(train(&t));
    sigset_t user, before;
    sigemptyset(&user);
    sigaddset(&user, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &user, &before);
    ck_assert(!sigismember(&before, SIGUSR1));
    kill(getpid(), SIGUSR1);
    int received;
    ck_assert(train(&t) && !sigwait(&user, &received));
}

TEST(the_hosts_rounding_and_traps_neither_act_nor_change) {
    trainer usual = threaded_trainer(2), t = threaded_trainer(2), broken = threaded_trainer(1);
    floats(broken.x)[0] = INFINITY;
    floats(broken.x)[1] = -INFINITY;
    ck_assert(train(&usual));
    fesetround(FE_UPWARD);
    feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(FE_INVALID | FE_OVERFLOW | FE_DIVBYZERO);
    const int traps = fegetexcept();
    ck_assert(train(&t) && trainer_step(&broken, true) == GDNN_NOT_FINITE);
    ck_assert(gdnn_predict(t.net, t.y, t.dy) == GDNN_SHAPE_MISMATCH &&
              gdnn_optimizer_set(t.adam, GDNN_BETA1, NAN));
    volatile float tiny = FLT_MIN, one = 1;
    ck_assert(fegetexcept() == traps && tiny / 4 > 0 && one + tiny > one);
    fesetenv(FE_DFL_ENV);
    expect_equal(flat_parameters(t.model), flat_parameters(usual.model));
}

#if defined(__x86_64__) || defined(__aarch64__)
TEST(denormals_are_flushed_inside_a_call) {
    float small = 1e-20F, product;
    OK(gdnn_sgemm(ctx, 0, 0, 1, 1, 1, 1, &small, 1, &small, 1, 0, &product, 1));
    ck_assert(product == 0 && small * small > 0);
}
#endif
