/* Decides how many threads pay. That depends on the machine of the moment: on how far apart its cores are,
 * and on who else wants them. Results do not depend on it, so it is free to experiment. Times are in
 * nanoseconds, and "work" is the time that one fast core would take. */
#pragma once

#include "kernels/table.h"

typedef struct gdnn_governor {
    int32_t most, allowed; /* threads */

    /* Now and then it times a run of jobs, then one with half or twice the threads, and keeps the faster. */
    enum { GDNN_STEADY, GDNN_TIMING_INCUMBENT, GDNN_WARMING_RIVAL, GDNN_TIMING_RIVAL } phase;
    int64_t work_until_trial;
    int32_t incumbent, jobs;
    bool tried_more;
    int64_t work, time, last_start, last_end;
    double incumbent_pace; /* time for each unit of work */

    /* Time that the workers saved, less time lost waiting for them. In debt, they are rested. */
    int64_t credit, rest, rest_until;
} gdnn_governor;

gdnn_governor gdnn_governor_for(int32_t threads);

/* The threads that a job may use. */
int32_t gdnn_governor_begin(gdnn_governor *governor, int64_t work);

/* `saved` is the work that workers took off the caller, less any time that it stalled for them. */
void gdnn_governor_end(gdnn_governor *governor, int64_t work, int64_t saved);
