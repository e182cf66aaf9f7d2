/* Each worker has a mailbox on a cache line of its own:
 *
 *     IDLE --caller posts--> POSTED --worker takes it--> RUNNING --worker is done--> IDLE
 *                              '----caller takes it back, having done its own part---^
 *
 * So the caller never waits for a worker that is asleep, short of a CPU, or left behind by fork().
 */
#include "core/pool.h"

#include "core/error.h"
#include "core/float_mode.h"
#include "core/governor.h"
#include "core/memory.h"
#include "core/system.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <unistd.h>

/* Times, in nanoseconds. */
#define WAKING_WORTH 60000 /* work that repays the system call to wake a worker */
#define SPIN_TIME 200000   /* how long a worker waits for more before it sleeps */
#define YIELD_AFTER 20000  /* a wait this long offers its CPU to others */
#define STALL 300000       /* a worker this late has lost its CPU */

#define WORKER_STACK ((size_t)256 << 10)

enum { IDLE, POSTED, RUNNING, QUIT };

typedef struct worker {
    _Alignas(2 * GDNN_ALIGNMENT) atomic_int state; /* CPUs fetch lines in pairs */
    atomic_bool asleep;
    int32_t part, parts;
    gdnn_task *task;
    const void *job;
    _Alignas(GDNN_ALIGNMENT) pthread_mutex_t lock;
    pthread_cond_t wake;
    pthread_t thread;
} worker;

typedef struct gdnn_pool {
    worker *workers;
    int32_t started;
    pid_t process; /* that started them, or 0 */
    /* Work done alone lately, for want of a worker that was awake. */
    int64_t missed, missed_until;
    gdnn_governor governor;
} gdnn_pool;

/* Spins, then yields, while the state is `state`, for at most `limit`. Returns roughly the time taken. */
static int64_t wait_while(worker *w, int state, int64_t limit) {
    int64_t start = 0, waited = 0;
    for (uint32_t spins = 1; atomic_load_explicit(&w->state, memory_order_acquire) == state; spins++) {
        gdnn_cpu_relax();
        if (spins % 128) continue;
        int64_t now = gdnn_nanoseconds();
        if (!start) start = now;
        waited = now - start;
        if (waited > limit) break;
        if (waited > YIELD_AFTER) sched_yield();
    }
    return start ? gdnn_nanoseconds() - start : 0;
}

static bool claim(worker *w, int next) {
    int expected = POSTED;
    return atomic_compare_exchange_strong_explicit(&w->state, &expected, next, memory_order_acquire,
                                                   memory_order_relaxed);
}

static void sleep_until_woken(worker *w) {
    pthread_mutex_lock(&w->lock);
    atomic_store(&w->asleep, true);
    while (atomic_load(&w->asleep) && atomic_load(&w->state) == IDLE)
        pthread_cond_wait(&w->wake, &w->lock);
    atomic_store(&w->asleep, false);
    pthread_mutex_unlock(&w->lock);
}

static void wake(worker *w) {
    pthread_mutex_lock(&w->lock);
    atomic_store(&w->asleep, false);
    pthread_cond_signal(&w->wake);
    pthread_mutex_unlock(&w->lock);
}

static void *work(void *argument) {
    GDNN_OWN_FLOAT_MODE;
    worker *w = argument;
    for (;;) {
        bool timed_out = wait_while(w, IDLE, SPIN_TIME) > SPIN_TIME;
        if (claim(w, RUNNING)) {
            w->task(w->job, w->part, w->parts);
            atomic_store_explicit(&w->state, IDLE, memory_order_release);
        } else if (atomic_load(&w->state) == QUIT) {
            return NULL;
        } else if (timed_out) {
            sleep_until_woken(w);
        }
    }
}

static bool start_worker(worker *w, int32_t part) {
    *w = (worker){.part = part, .lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes)) return false;
    pthread_attr_setstacksize(&attributes, WORKER_STACK);
    bool started = !pthread_create(&w->thread, &attributes, work, w);
    pthread_attr_destroy(&attributes);
    /* A host's thread-local variables go on every stack, and may need a larger one. */
    return started || !pthread_create(&w->thread, NULL, work, w);
}

void gdnn_pool_start(gdnn_context *ctx) {
    gdnn_pool *pool = ctx->pool;
    if (!pool || pool->process == getpid()) return;
    *pool = (gdnn_pool){pool->workers, .process = getpid(), .governor = gdnn_governor_for(ctx->threads)};
    sigset_t all, host;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &host); /* workers inherit it */
    while (pool->started < ctx->threads - 1 && start_worker(&pool->workers[pool->started], pool->started + 1))
        pool->started++;
    pthread_sigmask(SIG_SETMASK, &host, NULL);
}

static void stop_workers(gdnn_pool *pool) {
    if (!pool || pool->process != getpid()) return;
    for (worker *w = pool->workers; w < pool->workers + pool->started; w++) {
        atomic_store(&w->state, QUIT);
        wake(w);
    }
    for (worker *w = pool->workers; w < pool->workers + pool->started; w++) {
        pthread_join(w->thread, NULL);
        pthread_cond_destroy(&w->wake);
        pthread_mutex_destroy(&w->lock);
    }
}

/* Whether a job is long enough to wake workers for, or is one of a close run that together is. */
static bool worth_waking(gdnn_pool *pool, int64_t nanoseconds) {
    int64_t now = gdnn_nanoseconds();
    pool->missed = nanoseconds + (now - pool->missed_until < SPIN_TIME / 2 ? pool->missed : 0);
    pool->missed_until = now + 16 * nanoseconds; /* this CPU may be far slower than the estimate */
    if (pool->missed < WAKING_WORTH) return false;
    pool->missed = 0;
    return true;
}

/* Returns how many of `wanted` workers can be posted to. */
static int32_t muster(gdnn_context *ctx, int32_t wanted, int64_t nanoseconds) {
    gdnn_pool *pool = ctx->pool;
    int32_t awake = 0, most = (int32_t)gdnn_min(wanted, pool->started);
    while (awake < most && !atomic_load_explicit(&pool->workers[awake].asleep, memory_order_relaxed))
        awake++;
    if ((awake && awake == most) || !worth_waking(pool, nanoseconds)) return awake;
    gdnn_pool_start(ctx);
    most = (int32_t)gdnn_min(wanted, pool->started);
    for (int32_t i = 0; i < most; i++)
        wake(&pool->workers[i]);
    return most;
}

/* Returns the time that sharing saved. */
static int64_t share(gdnn_context *ctx, int64_t nanoseconds, int32_t parts, gdnn_task *task,
                     const void *job) {
    worker *first = ctx->pool->workers, *end = first + parts - 1;
    for (worker *w = first; w < end; w++) {
        w->task = task;
        w->job = job;
        w->parts = parts;
        atomic_store_explicit(&w->state, POSTED, memory_order_release);
    }
    task(job, 0, parts);

    int64_t saved = 0, each = nanoseconds / parts;
    bool unclaimed = false;
    for (worker *w = first; w < end; w++) {
        const bool mine = atomic_load_explicit(&w->state, memory_order_relaxed) == POSTED && claim(w, IDLE);
        if (mine) task(job, w->part, parts);
        saved += mine ? -gdnn_min(each, YIELD_AFTER) : each;
        unclaimed |= mine;
    }
    for (worker *w = first; w < end; w++) {
        int64_t waited = wait_while(w, RUNNING, INT64_MAX);
        if (waited > STALL) saved -= waited;
    }
    if (unclaimed) gdnn_pool_start(ctx); /* which does something only in a forked child */
    return saved;
}

void gdnn_run_parts(gdnn_context *ctx, int64_t nanoseconds, int64_t most_parts, gdnn_task *task,
                    const void *job) {
    most_parts = gdnn_min(most_parts, nanoseconds / (GDNN_WORTH_SHARING / 2));
    if (most_parts < 2 || !ctx->pool) {
        task(job, 0, 1);
        return;
    }
    gdnn_governor *governor = &ctx->pool->governor;
    int32_t parts = (int32_t)gdnn_min(most_parts, gdnn_governor_begin(governor, nanoseconds));
    if (parts > 1) parts = 1 + muster(ctx, parts - 1, nanoseconds);
    int64_t saved = 0;
    if (parts > 1)
        saved = share(ctx, nanoseconds, parts, task, job);
    else
        task(job, 0, 1);
    gdnn_governor_end(governor, nanoseconds, saved);
}

static gdnn_pool *new_pool(gdnn_context *ctx, int32_t threads) {
    /* The caller needs no worker, and that room aligns the others. */
    size_t bytes = sizeof(gdnn_pool) + (size_t)threads * sizeof(worker);
    gdnn_pool *pool = gdnn_new(ctx, bytes, "the thread pool");
    if (!pool) return NULL;
    pool->governor = gdnn_governor_for(threads);
    char *after = (char *)(pool + 1);
    pool->workers = (worker *)(after + -(uintptr_t)after % _Alignof(worker));
    return pool;
}

/* Replaces the scratch, and the pool if its size changes. On failure both stay as they were. */
static gdnn_status provide(gdnn_context *ctx, int32_t threads, size_t scratch_bytes) {
    size_t bytes = gdnn_bytes(threads, scratch_bytes);
    char *scratch = gdnn_allocate(ctx, bytes);
    if (!scratch) return gdnn_out_of_memory(ctx, "the threads' scratch", bytes);
    if (threads != ctx->threads || !ctx->scratch) {
        gdnn_pool *pool = threads > 1 ? new_pool(ctx, threads) : NULL;
        if (threads > 1 && !pool) {
            gdnn_deallocate(ctx, scratch);
            return GDNN_OUT_OF_MEMORY;
        }
        stop_workers(ctx->pool);
        gdnn_deallocate(ctx, ctx->pool);
        ctx->pool = pool;
    }
    gdnn_deallocate(ctx, ctx->scratch);
    ctx->scratch = scratch;
    ctx->scratch_bytes = scratch_bytes;
    ctx->threads = threads;
    return GDNN_OK;
}

gdnn_status gdnn_pool_reserve(gdnn_context *ctx, size_t scratch_bytes) {
    if (ctx->scratch && scratch_bytes <= ctx->scratch_bytes) return GDNN_OK;
    return provide(ctx, ctx->threads, gdnn_bytes_after(0, scratch_bytes));
}

gdnn_status gdnn_pool_resize(gdnn_context *ctx, int32_t threads) {
    if (ctx->scratch && threads != ctx->threads) return provide(ctx, threads, ctx->scratch_bytes);
    ctx->threads = threads;
    return GDNN_OK;
}

void gdnn_pool_free(gdnn_context *ctx) {
    stop_workers(ctx->pool);
    gdnn_deallocate(ctx, ctx->pool);
    gdnn_deallocate(ctx, ctx->scratch);
}
