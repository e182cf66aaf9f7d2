/* The timing method that gdnn and its peers share. */
#pragma once

double seconds_now(void);

/* The microseconds that a call takes, on average over `seconds`. */
double time_window(void (*run)(void *user), void *user, double seconds);

/* The median of seven windows of about 0.15 s, after a warm-up. */
double microseconds_per_call(void (*run)(void *user), void *user);
