/* The timing method that gdnn and its peers share. */
#pragma once

double seconds_now(void);

/* The median of seven windows of about 0.15 s, after a warm-up. */
double microseconds_per_call(void (*run)(void *user), void *user);
