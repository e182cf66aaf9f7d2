#include "core/governor.h"

#include "core/system.h"

#define ALWAYS_SHARED 1000000 /* a job this long gains from threads however far apart they are */
#define RUN_WORK 300000       /* a timed run spans several steps of any net */
#define RUN_JOBS 64
#define LEAST_STEADY_WORK 10000000
#define MOST_STEADY_WORK 1000000000
#define STEADY_PER_LOSS 128 /* so that trials usually cost under 1% */

#define MOST_CREDIT 8000000 /* a couple of the scheduler's time slices */
#define SHORTEST_REST 50000000
#define LONGEST_REST 2000000000

gdnn_governor gdnn_governor_for(int32_t threads) {
    return (gdnn_governor){threads, threads, .work_until_trial = 4 * RUN_WORK, .credit = MOST_CREDIT,
                           .rest = SHORTEST_REST};
}

int32_t gdnn_governor_begin(gdnn_governor *g, int64_t work) {
    if (g->rest_until) {
        if (gdnn_nanoseconds() < g->rest_until) return 1;
        g->rest_until = 0;
    }
    if (work >= ALWAYS_SHARED) return g->most;
    if (g->phase != GDNN_STEADY) {
        /* Short work between jobs counts, as it pays for data that they scattered. The host's long work does
         * not. */
        const int64_t now = gdnn_nanoseconds();
        if (g->jobs) g->time += gdnn_min(now - g->last_end, g->last_end - g->last_start);
        g->last_start = now;
    }
    return g->allowed;
}

static void try_rival(gdnn_governor *g, double pace) {
    g->incumbent = g->allowed;
    g->incumbent_pace = pace;
    g->tried_more = g->allowed == 1 || (g->allowed < g->most && !g->tried_more);
    g->allowed = g->tried_more ? (int32_t)gdnn_min(2 * g->allowed, g->most) : (g->allowed + 1) / 2;
    g->phase = GDNN_WARMING_RIVAL;
}

static void judge(gdnn_governor *g, double pace) {
    const double lost = (pace - g->incumbent_pace) * 2 * (double)g->work;
    const bool wins = pace * (g->tried_more ? 1.03 : 1) < g->incumbent_pace; /* a tie goes to fewer threads */
    if (!wins) g->allowed = g->incumbent;
    /* A change is soon put to the test again, in case it came of noise. */
    g->work_until_trial =
        wins ? LEAST_STEADY_WORK / 2
             : gdnn_max(LEAST_STEADY_WORK, (int64_t)(STEADY_PER_LOSS * lost / g->incumbent_pace));
    g->work_until_trial = gdnn_min(g->work_until_trial, MOST_STEADY_WORK);
    g->phase = GDNN_STEADY;
}

static void run_trials(gdnn_governor *g, int64_t work) {
    if (g->phase == GDNN_STEADY) {
        if ((g->work_until_trial -= work) < 0) g->phase = GDNN_TIMING_INCUMBENT;
        return;
    }
    g->last_end = gdnn_nanoseconds();
    g->time += g->last_end - g->last_start;
    g->work += work;
    if (++g->jobs < RUN_JOBS || g->work < RUN_WORK) return;
    const double pace = (double)gdnn_max(1, g->time) / (double)g->work;
    if (g->phase == GDNN_TIMING_INCUMBENT)
        try_rival(g, pace);
    else if (g->phase == GDNN_WARMING_RIVAL)
        g->phase = GDNN_TIMING_RIVAL;
    else
        judge(g, pace);
    g->work = g->time = g->jobs = 0;
}

/* When other processes want the CPUs, a worker that loses its own stalls a job for a whole time slice. That
 * is too rare for a trial to see, and too costly to wait for one. */
void gdnn_governor_end(gdnn_governor *g, int64_t work, int64_t saved) {
    if (g->rest_until) return;
    if (work < ALWAYS_SHARED) run_trials(g, work);
    g->credit += saved;
    if (g->credit >= MOST_CREDIT) {
        g->credit = MOST_CREDIT;
        g->rest = SHORTEST_REST;
    } else if (g->credit < 0) {
        g->credit = MOST_CREDIT / 4;
        g->rest_until = gdnn_nanoseconds() + g->rest;
        g->rest = gdnn_min(4 * g->rest, LONGEST_REST);
    }
}
