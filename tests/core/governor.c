/* The governor on a simulated machine, whose clock the tests move. */
#include "core/governor.h"

#include "support/tensors.h"

enum { JOB = 20000, MILLISECOND = 1000000 };

static int64_t clock_now; /* 0 in the other suites, which get the real time */

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap chooses these names */
int64_t __real_gdnn_nanoseconds(void);

int64_t __wrap_gdnn_nanoseconds(void) {
    return clock_now ? clock_now : __real_gdnn_nanoseconds();
}
/* NOLINTEND(bugprone-reserved-identifier) */

static gdnn_governor simulate(int32_t threads) {
    clock_now = 1;
    return gdnn_governor_for(threads);
}

typedef struct machine {
    int32_t most;
    int64_t cost_of_a_worker; /* to each job */
    int32_t best;             /* of the counts that halving and doubling reach */
    int64_t pause;            /* the most that the host works between jobs */
} machine;

static int64_t time_on(const machine *m, int32_t threads) {
    return JOB / threads + (threads - 1) * m->cost_of_a_worker;
}

/* Returns the time that the jobs took, over what they would on the best count. */
static double run_jobs(gdnn_governor *governor, const machine *m, int count) {
    int64_t total = 0;
    for (int i = 0; i < count; i++) {
        const int32_t threads = gdnn_governor_begin(governor, JOB);
        if (threads < 1 || threads > m->most) ck_abort_msg("%d threads of %d", threads, m->most);
        clock_now += time_on(m, threads);
        total += time_on(m, threads);
        gdnn_governor_end(governor, JOB, JOB - JOB / threads);
        if (m->pause && i % 10 == 0) clock_now += random_below(m->pause);
    }
    return (double)total / (double)(count * time_on(m, m->best));
}

static const machine machines[] = {
    {2, 1000, .best = 2},  {2, 15000, .best = 1}, {2, 50000, .best = 1},     {16, 10, .best = 16},
    {16, 1200, .best = 4}, {6, 100, .best = 6},   {2, 1000, 2, MILLISECOND}, {2, 30000, 1, MILLISECOND},
};

TEST_EACH(it_settles_on_the_fastest_count_and_its_trials_cost_little, COUNT(machines)) {
    gdnn_governor governor = simulate(machines[_i].most);
    run_jobs(&governor, &machines[_i], 20000);
    ck_assert_double_le(run_jobs(&governor, &machines[_i], 1000000), 1.01);
}

TEST(it_follows_a_machine_that_changes) {
    gdnn_governor governor = simulate(2);
    for (int change = 0; change < 4; change++) {
        run_jobs(&governor, &machines[change % 2], 30000);
        ck_assert_double_le(run_jobs(&governor, &machines[change % 2], 100000), 1.01);
    }
}

TEST(even_a_ruinous_trial_is_repeated_within_a_second_of_work) {
    gdnn_governor governor = simulate(2);
    run_jobs(&governor, &(machine){2, 10 * MILLISECOND, .best = 1}, 20000);
    run_jobs(&governor, &machines[0], 1000 * MILLISECOND / JOB);
    ck_assert_double_le(run_jobs(&governor, &machines[0], 100000), 1.01);
}

TEST(a_long_job_gets_every_thread_even_where_short_ones_get_one) {
    gdnn_governor governor = simulate(2);
    run_jobs(&governor, &machines[2], 20000);
    ck_assert_int_eq(gdnn_governor_begin(&governor, MILLISECOND), 2);
    gdnn_governor_end(&governor, MILLISECOND, 0);
    ck_assert_int_eq(gdnn_governor_begin(&governor, JOB), 1);
}

/* Reports a long job, and returns the milliseconds for which the workers are then left out. */
static int64_t rest_after(gdnn_governor *governor, int64_t milliseconds_saved) {
    gdnn_governor_end(governor, MILLISECOND, milliseconds_saved * MILLISECOND);
    int64_t rest = 0;
    for (; gdnn_governor_begin(governor, MILLISECOND) == 1 && rest < 10000; rest++) {
        clock_now += MILLISECOND;
        gdnn_governor_end(governor, MILLISECOND, 0);
    }
    return rest;
}

TEST(workers_that_keep_stalling_rest_longer_each_time_until_they_pay_again) {
    static const int64_t saved_and_rest[][2] = {
        {-9, 50},  {-4, 200}, {-4, 800}, {-4, 2000}, {-4, 2000}, /* the rest has a ceiling */
        {1000, 0}, {-4, 0},   {-5, 50},                          /* and so has their credit */
    };
    gdnn_governor governor = simulate(4);
    for (int i = 0; i < COUNT(saved_and_rest); i++)
        ck_assert_int_eq(rest_after(&governor, saved_and_rest[i][0]), saved_and_rest[i][1]);
}
