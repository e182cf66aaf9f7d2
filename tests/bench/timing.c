#include "timing.h"

#include <stdlib.h>
#include <time.h>

#define WINDOWS 7
#define WINDOW_SECONDS 0.15

double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

double time_window(void (*run)(void *user), void *user, double seconds) {
    double start = seconds_now(), elapsed;
    long calls = 0, stride = 1;
    while ((elapsed = seconds_now() - start) < seconds) {
        if (elapsed < seconds / 1000 && calls)
            stride = calls; /* the shortest calls take little more than the clock */
        for (long i = 0; i < stride; i++, calls++)
            run(user);
    }
    return elapsed / (double)calls * 1e6;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double microseconds_per_call(void (*run)(void *user), void *user) {
    for (int i = 0; i < 3; i++)
        run(user);
    time_window(run, user, WINDOW_SECONDS);
    double times[WINDOWS];
    for (int i = 0; i < WINDOWS; i++)
        times[i] = time_window(run, user, WINDOW_SECONDS);
    qsort(times, WINDOWS, sizeof *times, ascending);
    return times[WINDOWS / 2];
}
