#include "timing.h"

#include <stdlib.h>
#include <time.h>

#define WINDOWS 7

double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* Reads the clock once in `stride` calls, since the shortest calls take not much longer than reading it. */
static double window(void (*run)(void *), void *user, long stride) {
    double start = seconds_now(), elapsed;
    long calls = 0;
    for (; (elapsed = seconds_now() - start) < 0.15; calls += stride)
        for (long i = 0; i < stride; i++)
            run(user);
    return elapsed / (double)calls * 1e6;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double microseconds_per_call(void (*run)(void *user), void *user) {
    for (int i = 0; i < 3; i++)
        run(user);
    long stride = window(run, user, 1) < 20 ? 16 : 1;
    double times[WINDOWS];
    for (int i = 0; i < WINDOWS; i++)
        times[i] = window(run, user, stride);
    qsort(times, WINDOWS, sizeof *times, ascending);
    return times[WINDOWS / 2];
}
