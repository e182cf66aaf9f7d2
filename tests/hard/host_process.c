/* Hosts that fork, load and unload the library, or crowd the CPUs. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): sched_setaffinity, RTLD_NOLOAD */
#include "support/models.h"
#include "support/training.h"

#include <dirent.h>
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* Large enough to be shared among threads. */
static trainer trainer_on(int64_t threads) {
    gdnn_context *own = KEEP(counted_context());
    OK(gdnn_context_set(own, GDNN_THREADS, threads));
    return make_trainer(own, 64, 192);
}

static int entries_of(const char *path) {
    DIR *folder = opendir(path);
    int count = -2;
    while (folder && readdir(folder))
        count++;
    if (folder) closedir(folder);
    return count;
}

static void expect_success_of(pid_t child) {
    int status;
    ck_assert(child > 0 && waitpid(child, &status, 0) == child);
    ck_assert_int_eq(status, 0);
}

/* Whether a step leads to these weights. `spare` has room for them. */
static bool steps_to(const trainer *t, const gdnn_tensor *expected, gdnn_tensor *spare) {
    return !trainer_step(t, true) && !gdnn_read_flat_parameters(t->model, spare) &&
           same_floats(spare, expected);
}

/* Workers spin for 0.2 ms after a job, so these pauses find them spinning, falling asleep, and asleep. */
TEST(a_child_forked_at_any_moment_after_a_step_trains_on_workers_of_its_own) {
    const trainer t = trainer_on(3), serial = trainer_on(1);
    gdnn_tensor *expected = flat_parameters(t.model), *spare = flat_parameters(t.model);
    for (int pause = 0; pause < 400; pause += 10) {
        OK(trainer_step(&serial, true));
        OK(trainer_step(&serial, true));
        OK(gdnn_read_flat_parameters(serial.model, expected));
        OK(trainer_step(&t, true));
        if (pause) usleep(pause);
        const pid_t child = fork();
        const bool same = steps_to(&t, expected, spare);
        if (!child) {
            gdnn_net_reserve(t.net, 1, (const gdnn_tensor *[]){t.x}, 0);
            _exit(!same || entries_of("/proc/self/task") != 3);
        }
        expect_success_of(child);
        ck_assert(same);
    }
}

static _Atomic int steps_taken, steps_wanted;

static void *train_as_wanted(void *t) {
    for (; steps_taken < steps_wanted; steps_taken++)
        if (trainer_step(t, true)) return NULL;
    return t;
}

TEST(a_child_forked_while_another_thread_trains_can_use_other_contexts) {
    trainer busy = trainer_on(3), idle = trainer_on(2), serial = trainer_on(1);
    OK(trainer_step(&serial, true));
    gdnn_tensor *expected = flat_parameters(serial.model), *spare = flat_parameters(serial.model);
    OK(gdnn_net_reserve(busy.net, 1, (const gdnn_tensor *[]){busy.x}, 0));
    steps_wanted = INT32_MAX;
    pthread_t thread;
    ck_assert(!pthread_create(&thread, NULL, train_as_wanted, &busy));
    while (steps_taken < 20) /* until no thread is starting: a sanitizer's allocator does not survive that */
        usleep(1000);
    for (int i = 0; i < 20; i++) {
        const pid_t child = fork();
        if (!child) _exit(!steps_to(&idle, expected, spare));
        expect_success_of(child);
    }
    steps_wanted = 0;
    void *result;
    ck_assert(!pthread_join(thread, &result) && result);
}

static int threads_at_rest;

/* Loads the shared library, runs its threads and its file code, and unloads it. */
static void *use_and_unload(void *library) {
    enum { SIDE = 128 };
    static float a[SIDE * SIDE] = {3}, c[SIDE * SIDE];
    void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
    ck_assert_msg(handle, "%s", dlerror());
#define LOADED(function) ((__typeof__(&function))dlsym(handle, #function))
    gdnn_context *own = LOADED(gdnn_context_create)(NULL);
    gdnn_layer *layer = LOADED(gdnn_dense)(own, SIDE, SIDE, NULL);
    gdnn_net *net = LOADED(gdnn_net_create)(own, layer);
    gdnn_tensor *x = LOADED(gdnn_tensor_wrap)(own, GDNN_F32, SHAPE(SIDE, SIDE), a);
    gdnn_tensor *y = LOADED(gdnn_tensor_empty)(own);
    LOADED(gdnn_context_set)(own, GDNN_THREADS, 3);
    LOADED(gdnn_net_reserve)(net, 1, (const gdnn_tensor *[]){x}, 0);
    LOADED(gdnn_predict)(net, x, y);
    LOADED(gdnn_save_bytes)(layer, y, NULL);
    c[0] = 0;
    LOADED(gdnn_sgemm)(own, 0, 0, SIDE, SIDE, SIDE, 1, a, SIDE, a, SIDE, 0, c, SIDE);
    ck_assert_msg(!LOADED(gdnn_error_status)(own), "%s", LOADED(gdnn_error_message)(own));
    ck_assert(c[0] == 9 && entries_of("/proc/self/task") == threads_at_rest + 3);
    LOADED(gdnn_context_free)(own);
    LOADED(gdnn_layer_free)(layer);
    LOADED(gdnn_net_free)(net);
    LOADED(gdnn_tensor_free)(x);
    LOADED(gdnn_tensor_free)(y);
    ck_assert(!dlclose(handle) && !dlopen(library, RTLD_NOW | RTLD_NOLOAD));
    return NULL;
}

/* Each on a thread, whose end empties its cache of freed memory. */
static void take_turns(int count, char *library) {
    for (int i = 0; i < count; i++) {
        pthread_t thread;
        ck_assert(!pthread_create(&thread, NULL, use_and_unload, library) && !pthread_join(thread, NULL));
        while (entries_of("/proc/self/task") >
               threads_at_rest) /* one that was joined is listed a little longer */
            usleep(100);
    }
}

TEST(loading_and_unloading_leaves_no_thread_file_or_memory_behind) {
    char *library = getenv("TEST_LIBRARY");
    SKIP_UNLESS(library);
    threads_at_rest = entries_of("/proc/self/task");
    take_turns(30, library); /* until the loader's tables stop growing */
    const int files = entries_of("/proc/self/fd");
    const struct mallinfo2 before = mallinfo2();
    enum { TURNS = 100 };
    take_turns(TURNS, library);
    const struct mallinfo2 after = mallinfo2();
    ck_assert_int_eq(entries_of("/proc/self/fd"), files);
    if (getenv("LLVM_PROFILE_FILE")) return; /* the runtime that counts coverage leaks at each load */
    ck_assert_int_lt(after.uordblks + after.hblkhd, before.uordblks + before.hblkhd + (size_t)TURNS * 16);
}

static pthread_barrier_t start;

static void *train_with_the_crowd(void *argument) {
    const trainer *t = argument;
    pthread_barrier_wait(&start);
    gdnn_status status = gdnn_net_reserve(t->net, 1, (const gdnn_tensor *[]){t->x}, 0);
    for (int step = 0; step < 6 && !status; step++)
        status = trainer_step(t, step % 2);
    return status ? NULL : argument;
}

static void keep_to_two_cpus(void) {
    cpu_set_t cpus;
    ck_assert(!sched_getaffinity(0, sizeof cpus, &cpus));
    for (int cpu = 0; CPU_COUNT(&cpus) > 2; cpu++)
        CPU_CLR(cpu, &cpus);
    ck_assert(!sched_setaffinity(0, sizeof cpus, &cpus));
}

TEST(sixty_four_contexts_on_two_cores_train_to_the_same_bits) {
    keep_to_two_cpus();
    trainer crowd[64];
    pthread_t threads[COUNT(crowd)];
    pthread_barrier_init(&start, NULL, COUNT(crowd));
    for (int i = 0; i < COUNT(crowd); i++) {
        crowd[i] = trainer_on(1 + i % 4);
        ck_assert(!pthread_create(&threads[i], NULL, train_with_the_crowd, &crowd[i]));
    }
    for (int i = 0; i < COUNT(crowd); i++) {
        void *result;
        ck_assert(!pthread_join(threads[i], &result) && result);
    }
    const trainer alone = trainer_on(1);
    for (int step = 0; step < 6; step++)
        OK(trainer_step(&alone, true));
    for (int i = 0; i < COUNT(crowd); i++)
        expect_equal(flat_parameters(crowd[i].model), flat_parameters(alone.model));
}
