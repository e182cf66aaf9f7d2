/* A tour of the API, for a host to take under hard conditions: every kind of layer, loss and optimizer, and
 * every call that touches a float or a file. The tour itself rounds no float, so it may run with all traps
 * on. */
#pragma once

#include "support/harness.h"

enum { MOST_STOPS = 8192 };

/* A stop for each call, with a hash of what it gave. */
typedef struct journal {
    int count;
    struct stop {
        const char *model, *call;
        uint64_t hash;
    } stops[MOST_STOPS];
} journal;

/* Runs in `ctx`. Fails the test if a call goes wrong, or leaves the floating-point mode or flags changed. */
void take_tour(journal *written);

void expect_same_journal(const journal *actual, const journal *expected);
