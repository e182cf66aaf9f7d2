#include "optim/ballot.h"

#include "core/random.h"
#include "optim/exchange.h"

#include <string.h>

/* Flags are 0 or 1, so that their sums are exact. */
enum {
    FAILURES,
    FAILED_RANKS,          /* their sum, which names one that failed alone */
    LIKENESS,              /* the bits of a hash */
    SEATS = LIKENESS + 32, /* a flag for the rank, modulo their number */
    SEAT_COUNT = GDNN_BALLOT_SIZE - SEATS,
};

static uint64_t mix(uint64_t hash, double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return gdnn_random_bits(hash, bits);
}

uint64_t gdnn_likeness_of_joining(const gdnn_optimizer *optimizer, const gdnn_distribute_options *host,
                                  uint64_t likeness) {
    for (const char *letter = optimizer->kind->name; *letter; letter++)
        likeness = mix(likeness, *letter);
    for (const char *letter = GDNN_VERSION; *letter; letter++)
        likeness = mix(likeness, *letter);
    return mix(likeness, (double)host->bucket_size);
}

/* All that decides what a step does, apart from the weights and the state. */
static uint64_t likeness_of(const gdnn_context *ctx, const gdnn_optimizer *optimizer, uint64_t hash) {
    hash = mix(hash, ctx->isa == GDNN_KERNELS_PORTABLE);
    for (const gdnn_setting *setting = optimizer->kind->settings; setting->key; setting++)
        hash = mix(hash, optimizer->settings[setting->key - GDNN_LEARNING_RATE]);
    for (int64_t i = 0; i < optimizer->catalog->entry_count; i++) {
        const gdnn_parameter *parameter = optimizer->catalog->entries[i].parameter;
        hash = mix(mix(mix(hash, (double)parameter->count), (double)parameter->stored), parameter->frozen);
    }
    for (int64_t i = 0; i < optimizer->catalog->parameter_count; i++) {
        const gdnn_slot *slot = &optimizer->slots[i];
        hash = mix(mix(mix(hash, (double)slot->steps), slot->rate_scale), slot->weight_decay);
    }
    return hash;
}

static gdnn_status read_verdict(gdnn_context *ctx, int64_t ranks, const float *ballot) {
    if (ballot[FAILURES] == 1)
        return gdnn_fail(ctx, GDNN_RANK_FAILED, "rank %.0f failed, and its own message says why",
                         ballot[FAILED_RANKS]);
    if (ballot[FAILURES] != 0)
        return gdnn_fail(ctx, GDNN_RANK_FAILED, "%.0f ranks failed, and their own messages say why",
                         ballot[FAILURES]);
    for (int64_t seat = 0; seat < SEAT_COUNT; seat++) {
        const int64_t expected = (ranks + SEAT_COUNT - 1 - seat) / SEAT_COUNT;
        if (ballot[SEATS + seat] != (float)expected)
            return gdnn_invalid(ctx, "the all-reduce does not sum over ranks 0 to %" PRId64 ", once each",
                                ranks - 1);
    }
    for (int bit = LIKENESS; bit < SEATS; bit++)
        if (ballot[bit] != 0 && ballot[bit] != (float)ranks)
            return gdnn_fail(ctx, GDNN_INVALID_STATE,
                             "the ranks differ in their models, what is frozen, optimizers, settings, step "
                             "counts, batches, bucket sizes, kernels or versions of gdnn");
    return GDNN_OK;
}

gdnn_status gdnn_vote(gdnn_context *ctx, const gdnn_distribute_options *host, const gdnn_optimizer *optimizer,
                      gdnn_status status, uint64_t likeness, int64_t count, float *ballot) {
    ballot[FAILURES] = status ? 1 : 0;
    ballot[FAILED_RANKS] = status ? (float)host->rank : 0;
    likeness = likeness_of(ctx, optimizer, likeness);
    for (int bit = LIKENESS; bit < SEATS; bit++, likeness >>= 1)
        ballot[bit] = (float)(likeness & 1);
    for (int seat = 0; seat < SEAT_COUNT; seat++)
        ballot[SEATS + seat] = seat == host->rank % SEAT_COUNT ? 1 : 0;
    GDNN_TRY(gdnn_all_reduce(ctx, host, count, ballot));
    return status ? status : read_verdict(ctx, host->rank_count, ballot);
}
