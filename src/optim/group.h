/* The ranks that an optimizer steps with. All that they say to one another is a sum, through the host's
 * callback, so every rank sees the same totals and decides alike. Each call here is made by every rank. */
#pragma once

#include "optim/exchange.h"
#include "optim/optimizer.h"

/* What a rank brings to a step. */
typedef struct gdnn_offer {
    gdnn_status status; /* of its work so far, already recorded */
    double examples;    /* weighs its buffers */
    double terms;       /* weighs its gradients and loss, */
    bool summed;        /* unless they are simply added */
    double loss;        /* becomes that of all ranks */
} gdnn_offer;

static inline gdnn_status gdnn_check_rank(gdnn_context *ctx, int64_t rank, int64_t rank_count) {
    if (rank >= 0 && rank < rank_count && rank_count <= GDNN_MAX_GROUP) return GDNN_OK;
    return gdnn_invalid(ctx, "needs from 1 to %d ranks, numbered from 0, got rank %" PRId64 " of %" PRId64,
                        GDNN_MAX_GROUP, rank, rank_count);
}

/* Forms a group, unless something has failed on some rank, or the ranks differ in their optimizers or in
 * `likeness`. Then all take rank 0's parameters, buffers and `words`. */
gdnn_status gdnn_group_join(gdnn_optimizer *optimizer, const gdnn_distribute_options *host, uint64_t likeness,
                            uint64_t words[GDNN_GROUP_WORDS]);

/* Combines the ranks' gradients and buffers, and steps. A failure discards what the step had gathered. */
gdnn_status gdnn_group_step(gdnn_context *ctx, gdnn_optimizer *optimizer, gdnn_offer *offer);

/* This one alone involves no other rank. */
void gdnn_group_free(const gdnn_context *ctx, gdnn_group *group);
