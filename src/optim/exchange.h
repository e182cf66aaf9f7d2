/* Sums over the ranks, through the host's callback. Each call here is made by every rank. */
#pragma once

#include "core/context.h"

/* `to` becomes the sum of each rank's `from` times its `share`. A NULL `from` counts as zeros. */
typedef struct gdnn_stretch {
    const float *from;
    float *to;
    int64_t count;
    float share;
} gdnn_stretch;

/* Sums in place. */
gdnn_status gdnn_all_reduce(gdnn_context *ctx, const gdnn_distribute_options *host, int64_t count,
                            float *data);

/* Sums the stretches from `first` up to `end`, a bucket at a time. `bucket` holds `bucket_size`. */
gdnn_status gdnn_sum_stretches(gdnn_context *ctx, const gdnn_distribute_options *host, float *bucket,
                               const gdnn_stretch *first, const gdnn_stretch *end);

/* Gives every rank the words of rank 0. */
enum { GDNN_GROUP_WORDS = 4 };
gdnn_status gdnn_broadcast_words(gdnn_context *ctx, const gdnn_distribute_options *host,
                                 uint64_t words[GDNN_GROUP_WORDS]);
