/* A step takes a small sum, the ballot, to settle whether it goes ahead and how much each rank counts. Then
 * the gradients follow in buckets, already multiplied by their rank's share. What is not finite spreads
 * through the sum, so the ordinary check refuses it everywhere. */
#include "optim/group.h"

#include "core/parallel.h"
#include "core/random.h"
#include "kernels/array.h"
#include "optim/gradients.h"

#include <math.h>
#include <string.h>

/* A ballot. Its flags are 0 or 1, so that their sums are exact. */
enum {
    FAILURES,
    FAILED_RANKS, /* their sum, which names one that failed alone */
    EXAMPLES,
    TERMS,
    LOSS,
    LIKENESS,              /* the bits of a hash */
    SEATS = LIKENESS + 32, /* a flag for the rank, modulo their number */
    DUE = SEATS + 32,      /* in a step, a flag for each entry of the catalog */
};

/* `to` becomes the sum of each rank's `from` times its `share`. A NULL `from` counts as zeros. */
typedef struct gdnn_stretch {
    const float *from;
    float *to;
    int64_t count;
    float share;
} gdnn_stretch;

static gdnn_status sum(gdnn_context *ctx, const gdnn_distribute_options *host, int64_t count, float *data) {
    gdnn_tensor values = {ctx, GDNN_F32, .shape = {1, {count}}, .count = count,
                          .memory = {data, (size_t)count * sizeof(float)}};
    const gdnn_float_mode before = gdnn_before_callback(ctx);
    const int32_t result = host->all_reduce(host->user, &values);
    gdnn_after_callback(ctx, before);
    if (!result) return GDNN_OK;
    return gdnn_fail(ctx, GDNN_CALLBACK_FAILED, "the all-reduce callback returned %" PRId32, result);
}

/* Buckets */

typedef struct packing {
    gdnn_isa isa;
    gdnn_stretch stretch;
} packing;

static void pack_range(const void *job, gdnn_range range, int32_t part) {
    const packing *p = job;
    gdnn_array_kernels(p->isa)->scale(gdnn_length(range), p->stretch.from + range.first, p->stretch.share, 0,
                                      p->stretch.to + range.first);
}

typedef struct cursor {
    const gdnn_stretch *stretch, *end;
    int64_t done; /* of that stretch */
} cursor;

/* Fills or empties the bucket once, and returns how many floats that moved. */
static int64_t move(gdnn_context *ctx, const gdnn_group *group, cursor *at, bool filling) {
    int64_t moved = 0;
    while (at->stretch < at->end && moved < group->host.bucket_size) {
        const gdnn_stretch *s = at->stretch;
        const int64_t count = gdnn_min(s->count - at->done, group->host.bucket_size - moved);
        float *place = group->bucket + moved;
        if (!filling)
            gdnn_copy(ctx, count, place, s->to + at->done);
        else if (!s->from)
            gdnn_fill(ctx, count, 0, place);
        else
            gdnn_for(ctx, count, GDNN_LINE, gdnn_pass_time(count, 2), pack_range,
                     &(packing){ctx->isa, {s->from + at->done, place, .share = s->share}});
        moved += count;
        at->done += count;
        if (at->done == s->count) *at = (cursor){s + 1, at->end, 0};
    }
    return moved;
}

/* Sums the group's stretches, up to `end`. */
static gdnn_status sum_stretches(gdnn_context *ctx, const gdnn_group *group, const gdnn_stretch *end) {
    cursor filled = {group->stretches, end, 0}, emptied = filled;
    for (int64_t count; (count = move(ctx, group, &filled, true)); move(ctx, group, &emptied, false))
        GDNN_TRY(sum(ctx, &group->host, count, group->bucket));
    return GDNN_OK;
}

/* Ballots */

static uint64_t mix(uint64_t hash, double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return gdnn_random_bits(hash, bits);
}

/* A hash of all but the weights and the state that decides what a step does. */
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
    const int64_t seats = DUE - SEATS;
    for (int64_t seat = 0; seat < seats; seat++) {
        const int64_t expected = (ranks + seats - 1 - seat) / seats;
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

/* Sums `count` floats of ballot. It fails on every rank or on none, unless the callback fails. */
static gdnn_status vote(gdnn_context *ctx, const gdnn_distribute_options *host, gdnn_status status,
                        uint64_t likeness, int64_t count, float *ballot) {
    ballot[FAILURES] = status ? 1 : 0;
    ballot[FAILED_RANKS] = status ? (float)host->rank : 0;
    for (int bit = LIKENESS; bit < SEATS; bit++, likeness >>= 1)
        ballot[bit] = (float)(likeness & 1);
    for (int seat = SEATS; seat < DUE; seat++)
        ballot[seat] = seat - SEATS == host->rank % (DUE - SEATS) ? 1 : 0;
    GDNN_TRY(sum(ctx, host, count, ballot));
    return status ? status : read_verdict(ctx, host->rank_count, ballot);
}

/* Joining */

/* Any entry may get a gradient from another rank, or a change to undo. */
static gdnn_status need_gradients(gdnn_context *ctx, const gdnn_catalog *catalog) {
    for (int64_t i = 0; i < catalog->entry_count; i++)
        if (!catalog->entries[i].parameter->frozen)
            GDNN_TRY(gdnn_parameter_need_gradient(ctx, catalog->entries[i].parameter));
    return GDNN_OK;
}

static gdnn_status create(gdnn_optimizer *optimizer, const gdnn_distribute_options *host, gdnn_group **made) {
    gdnn_context *ctx = optimizer->ctx;
    const gdnn_catalog *catalog = optimizer->catalog;
    gdnn_group *group = *made = gdnn_new(ctx, sizeof *group, "a group of ranks");
    if (!group) return GDNN_OUT_OF_MEMORY;
    int64_t floats = 0;
    for (int64_t i = 0; i < catalog->entry_count; i++)
        if (!catalog->entries[i].repeated) floats += catalog->entries[i].parameter->stored;
    group->host = *host;
    group->host.release = NULL; /* until all has gone well */
    group->host.bucket_size = gdnn_min(host->bucket_size, floats);
    group->bucket = gdnn_new(ctx, gdnn_bytes(group->host.bucket_size, sizeof(float)), "a bucket");
    group->ballot = gdnn_new(ctx, gdnn_bytes(DUE + catalog->entry_count, sizeof(float)), "a group of ranks");
    group->stretches =
        gdnn_new(ctx, gdnn_bytes(catalog->entry_count, sizeof(gdnn_stretch)), "a group of ranks");
    if (!group->bucket || !group->ballot || !group->stretches) return GDNN_OUT_OF_MEMORY;
    return need_gradients(ctx, catalog);
}

void gdnn_group_free(const gdnn_context *ctx, gdnn_group *group) {
    if (!group) return;
    if (group->host.release) group->host.release(group->host.user);
    gdnn_tensor_free(group->y);
    gdnn_tensor_free(group->dy);
    gdnn_deallocate(ctx, group->stretches);
    gdnn_deallocate(ctx, group->ballot);
    gdnn_deallocate(ctx, group->bucket);
    gdnn_deallocate(ctx, group);
}

/* A broadcast is a sum to which the other ranks bring zeros. Words cross in pieces that a float holds. */
static gdnn_status broadcast_words(gdnn_context *ctx, const gdnn_distribute_options *host, uint64_t *words) {
    enum { PIECES = 4 * GDNN_GROUP_WORDS };
    float pieces[PIECES];
    for (int i = 0; i < PIECES; i++)
        pieces[i] = host->rank ? 0 : (float)(uint16_t)(words[i / 4] >> i % 4 * 16);
    GDNN_TRY(sum(ctx, host, PIECES, pieces));
    for (int i = PIECES - 1; i >= 0; i--)
        words[i / 4] = words[i / 4] << 16 | (uint16_t)pieces[i];
    return GDNN_OK;
}

static gdnn_status broadcast_values(gdnn_context *ctx, const gdnn_group *group, const gdnn_catalog *catalog) {
    gdnn_stretch *end = group->stretches;
    for (int64_t i = 0; i < catalog->entry_count; i++) {
        gdnn_parameter *p = catalog->entries[i].parameter;
        if (catalog->entries[i].repeated) continue;
        gdnn_parameter_changed(p);
        *end++ = (gdnn_stretch){group->host.rank ? NULL : p->values, p->values, p->stored, 1};
    }
    return sum_stretches(ctx, group, end);
}

static uint64_t mix_text(uint64_t hash, const char *text) {
    for (; *text; text++)
        hash = mix(hash, *text);
    return hash;
}

gdnn_status gdnn_group_join(gdnn_optimizer *optimizer, const gdnn_distribute_options *host,
                            gdnn_status status, uint64_t likeness, uint64_t words[GDNN_GROUP_WORDS]) {
    gdnn_context *ctx = optimizer->ctx;
    gdnn_group *group = NULL;
    if (!status) status = create(optimizer, host, &group);
    likeness =
        mix_text(mix_text(mix(likeness, (double)host->bucket_size), optimizer->kind->name), GDNN_VERSION);
    float ballot[DUE] = {0};
    const gdnn_status verdict = vote(ctx, host, status, likeness_of(ctx, optimizer, likeness), DUE, ballot);
    if (verdict) status = verdict;
    if (!status) status = broadcast_words(ctx, host, words);
    if (!status) status = broadcast_values(ctx, group, optimizer->catalog);
    gdnn_group_free(ctx, status ? group : optimizer->group);
    if (status) return status;
    group->host.release = host->release;
    optimizer->group = group;
    return GDNN_OK;
}

/* Stepping */

/* Makes an entry part of the step, as it is on some rank, and says what this one brings to its sum. */
static gdnn_stretch enlist(gdnn_parameter *p, float gradient_share, float buffer_share) {
    const bool was_due = p->pending;
    if (p->is_buffer) gdnn_buffer_remember(p);
    p->pending = true;
    if (p->is_buffer) return (gdnn_stretch){p->values, p->values, p->stored, buffer_share};
    p->surely_finite = false;
    p->touched_count = -1;
    return (gdnn_stretch){was_due ? p->gradient : NULL, p->gradient, p->stored, gradient_share};
}

static gdnn_status combine(gdnn_context *ctx, gdnn_optimizer *optimizer, gdnn_offer *offer) {
    const gdnn_group *group = optimizer->group;
    const gdnn_catalog *catalog = optimizer->catalog;
    float *ballot = group->ballot;
    const float examples = ballot[EXAMPLES] = (float)offer->examples,
                terms = ballot[TERMS] = (float)offer->terms;
    ballot[LOSS] = (float)(offer->summed ? offer->loss : offer->loss * terms);
    for (int64_t i = 0; i < catalog->entry_count; i++)
        ballot[DUE + i] = !catalog->entries[i].repeated && gdnn_is_due(catalog->entries[i].parameter) ? 1 : 0;
    GDNN_TRY(vote(ctx, &group->host, offer->status, likeness_of(ctx, optimizer, offer->summed),
                  DUE + catalog->entry_count, ballot));
    if (ballot[EXAMPLES] == 0 || isinf(ballot[EXAMPLES]) || isinf(ballot[TERMS]))
        return gdnn_invalid(ctx, "the ranks' examples must add up to a positive number, got %g",
                            ballot[EXAMPLES]);

    const float divisor = offer->summed || ballot[TERMS] == 0 ? 1 : ballot[TERMS];
    offer->loss = (double)ballot[LOSS] / divisor;
    gdnn_stretch *end = group->stretches;
    for (int64_t i = 0; i < catalog->entry_count; i++)
        if (ballot[DUE + i] != 0)
            *end++ = enlist(catalog->entries[i].parameter, offer->summed ? 1 : terms / divisor,
                            examples / ballot[EXAMPLES]);
    GDNN_TRY(sum_stretches(ctx, group, end));
    for (int64_t i = 0; i < catalog->entry_count; i++) {
        const gdnn_parameter *p = catalog->entries[i].parameter;
        if (p->is_counter && p->pending) p->values[0] = roundf(p->values[0]);
    }
    return GDNN_OK;
}

gdnn_status gdnn_group_step(gdnn_context *ctx, gdnn_optimizer *optimizer, gdnn_offer *offer) {
    const gdnn_catalog *catalog = optimizer->catalog;
    if (!offer->status) offer->status = need_gradients(ctx, catalog);
    if (!offer->status) offer->status = gdnn_optimizer_reserve_work(ctx, optimizer);
    const gdnn_status status = combine(ctx, optimizer, offer);
    for (int64_t i = 0; status && i < catalog->entry_count; i++) {
        gdnn_parameter *parameter = catalog->entries[i].parameter;
        parameter->pending |= parameter->remembered; /* this rank may have stopped short of backward */
        gdnn_parameter_roll_back(parameter);
    }
    if (status) return status;
    GDNN_TRY(gdnn_optimizer_admit(ctx, optimizer, false));
    gdnn_optimizer_finish(ctx, optimizer);
    return GDNN_OK;
}
