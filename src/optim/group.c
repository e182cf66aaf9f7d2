/* A step takes a small sum, the ballot, to settle whether it goes ahead and how much each rank counts. Then
 * the gradients follow in buckets, already multiplied by their rank's share. What is not finite spreads
 * through the sum, so the ordinary check refuses it everywhere. */
#include "optim/group.h"

#include "optim/ballot.h"
#include "optim/gradients.h"

#include <math.h>

/* What a step adds to the ballot. */
enum { EXAMPLES = GDNN_BALLOT_SIZE, TERMS, LOSS, DUE /* a flag for each entry of the catalog */ };

struct gdnn_group {
    gdnn_distribute_options host;
    float *ballot, *bucket;
    gdnn_stretch *stretches; /* one for each entry of the catalog */
};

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
    gdnn_deallocate(ctx, group->stretches);
    gdnn_deallocate(ctx, group->ballot);
    gdnn_deallocate(ctx, group->bucket);
    gdnn_deallocate(ctx, group);
}

static gdnn_status broadcast_values(gdnn_context *ctx, const gdnn_group *group, const gdnn_catalog *catalog) {
    gdnn_stretch *end = group->stretches;
    for (int64_t i = 0; i < catalog->entry_count; i++) {
        gdnn_parameter *p = catalog->entries[i].parameter;
        if (catalog->entries[i].repeated) continue;
        gdnn_parameter_changed(p);
        *end++ = (gdnn_stretch){group->host.rank ? NULL : p->values, p->values, p->stored, 1};
    }
    return gdnn_sum_stretches(ctx, &group->host, group->bucket, group->stretches, end);
}

gdnn_status gdnn_group_join(gdnn_optimizer *optimizer, const gdnn_distribute_options *host, uint64_t likeness,
                            uint64_t words[GDNN_GROUP_WORDS]) {
    gdnn_context *ctx = optimizer->ctx;
    gdnn_group *group = NULL;
    gdnn_status status = create(optimizer, host, &group);
    const gdnn_status verdict =
        gdnn_vote(ctx, host, optimizer, status, gdnn_likeness_of_joining(optimizer, host, likeness),
                  GDNN_BALLOT_SIZE, (float[GDNN_BALLOT_SIZE]){0});
    if (verdict) status = verdict;
    if (!status) status = gdnn_broadcast_words(ctx, host, words);
    if (!status) status = broadcast_values(ctx, group, optimizer->catalog);
    gdnn_group_free(ctx, status ? group : optimizer->group);
    if (status) return status;
    group->host.release = host->release;
    optimizer->group = group;
    return GDNN_OK;
}

/* Makes an entry part of the step, as it is on some rank, and says what this one brings to its sum. */
static gdnn_stretch enlist(gdnn_parameter *p, float gradient_share, float buffer_share) {
    const bool was_due = p->pending;
    if (p->is_buffer) gdnn_buffer_remember(p);
    if (!was_due) gdnn_buffer_stage(p);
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
    const float examples = (float)offer->examples, terms = (float)offer->terms;
    ballot[EXAMPLES] = examples;
    ballot[TERMS] = terms;
    ballot[LOSS] = (float)(offer->summed ? offer->loss : offer->loss * terms);
    for (int64_t i = 0; i < catalog->entry_count; i++)
        ballot[DUE + i] = !catalog->entries[i].repeated && gdnn_is_due(catalog->entries[i].parameter) ? 1 : 0;
    GDNN_TRY(gdnn_vote(ctx, &group->host, optimizer, offer->status, offer->summed, DUE + catalog->entry_count,
                       ballot));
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
    GDNN_TRY(gdnn_sum_stretches(ctx, &group->host, group->bucket, group->stretches, end));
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
        if (!parameter->pending) gdnn_buffer_stage(parameter); /* this rank stopped short of backward */
        gdnn_parameter_roll_back(parameter);
    }
    if (status) return status;
    GDNN_TRY(gdnn_optimizer_admit(ctx, optimizer, false));
    gdnn_optimizer_finish(ctx, optimizer);
    return GDNN_OK;
}
