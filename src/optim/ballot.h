/* The small sum by which the ranks settle whether to go ahead: none has failed, each is there once, and all
 * are alike. */
#pragma once

#include "optim/optimizer.h"

/* A ballot is this many floats, and then any of the caller's own. */
#define GDNN_BALLOT_SIZE 66

/* A likeness is a hash of what must be the same on every rank. This adds what cannot change after joining. */
uint64_t gdnn_likeness_of_joining(const gdnn_optimizer *optimizer, const gdnn_distribute_options *host,
                                  uint64_t likeness);

/* Sums `count` floats of ballot, given this rank's `status`, which is already recorded. The optimizer's
 * settings and sizes join `likeness`. It fails on every rank or on none, unless the callback fails. */
gdnn_status gdnn_vote(gdnn_context *ctx, const gdnn_distribute_options *host, const gdnn_optimizer *optimizer,
                      gdnn_status status, uint64_t likeness, int64_t count, float *ballot);
