/* A step: one pass to see that the gradients are finite, and one to update. */
#include "optim/optimizer.h"

#include "core/float_mode.h"
#include "core/parallel.h"
#include "kernels/array.h"

#include <math.h>
#include <string.h>

#define SMALL_PARAMETER 2048 /* floats that are not worth sharing out */

static bool is_due(const gdnn_parameter *parameter) {
    return parameter->pending && !parameter->frozen;
}

static int64_t floats_due(const gdnn_optimizer *optimizer) {
    int64_t floats = 0;
    for (int64_t i = 0; i < optimizer->catalog->parameter_count; i++)
        if (is_due(optimizer->slots[i].parameter)) floats += optimizer->slots[i].parameter->stored;
    return floats;
}

static gdnn_range share_of(const gdnn_optimizer *optimizer, int64_t index, int32_t part, int32_t parts) {
    const gdnn_parameter *parameter = optimizer->slots[index].parameter;
    if (!is_due(parameter)) return (gdnn_range){0, 0};
    if (parameter->stored > SMALL_PARAMETER) return gdnn_share(parameter->stored, GDNN_LINE, part, parts);
    return (gdnn_range){0, index / 2 % parts == part ? parameter->stored : 0};
}

typedef struct job {
    gdnn_isa isa;
    const gdnn_optimizer *optimizer;
    atomic_int_least64_t *culprit; /* a slot whose gradient is not finite */
} job;

static void check_share(const void *argument, int32_t part, int32_t parts) {
    const job *j = argument;
    for (int64_t i = 0; i < j->optimizer->catalog->parameter_count; i++) {
        gdnn_range range = share_of(j->optimizer, i, part, parts);
        if (range.first == range.end) continue;
        const float *gradient = j->optimizer->slots[i].parameter->gradient + range.first;
        if (!isfinite(gdnn_array_kernels(j->isa)->peak(range.end - range.first, gradient))) {
            atomic_store(j->culprit, i);
            return;
        }
    }
}

static void update_share(const void *argument, int32_t part, int32_t parts) {
    const job *j = argument;
    for (int64_t i = 0; i < j->optimizer->catalog->parameter_count; i++) {
        const gdnn_slot *slot = &j->optimizer->slots[i];
        gdnn_range range = share_of(j->optimizer, i, part, parts);
        if (range.first < range.end)
            gdnn_update_kernels(j->isa)->apply(&slot->update, range.first, range.end - range.first,
                                               slot->parameter->gradient + range.first);
    }
}

gdnn_status gdnn_optimizer_admit(gdnn_context *ctx, gdnn_optimizer *optimizer, bool more_to_come) {
    const gdnn_catalog *catalog = optimizer->catalog;
    const int64_t floats = floats_due(optimizer);
    if (!floats && !more_to_come)
        return gdnn_fail(ctx, GDNN_INVALID_STATE,
                         "%s: no parameter has a gradient; a step consumes them, so run "
                         "backward before each",
                         optimizer->kind->name);
    atomic_int_least64_t culprit = -1;
    gdnn_run_parts(ctx, gdnn_pass_time(floats, 1), GDNN_MAX_THREADS, check_share,
                   &(job){ctx->isa, optimizer, &culprit});
    if (culprit < 0) return GDNN_OK;
    for (int64_t i = 0; i < catalog->entry_count; i++)
        gdnn_parameter_roll_back(catalog->entries[i].parameter);
    return gdnn_fail(ctx, GDNN_NOT_FINITE,
                     "%s: the loss or the gradient of %s is not finite, so no step was taken",
                     optimizer->kind->name, catalog->parameters[culprit]->name);
}

const gdnn_update *gdnn_optimizer_advance(gdnn_optimizer *optimizer, gdnn_slot *slot) {
    if (optimizer->described_step != ++slot->steps) {
        optimizer->described = (gdnn_update){.rate = 1};
        optimizer->kind->describe(optimizer, optimizer->described_step = slot->steps, &optimizer->described);
    }
    const double rate = gdnn_optimizer_setting(optimizer, GDNN_LEARNING_RATE) * slot->rate_scale;
    const double decay =
        slot->weight_decay >= 0 ? slot->weight_decay : gdnn_optimizer_setting(optimizer, GDNN_WEIGHT_DECAY);
    const bool decoupled = optimizer->kind->decouples_decay;
    gdnn_update update = optimizer->described;
    update.rate = (float)(rate * update.rate);
    update.penalty = decoupled ? 0 : (float)decay;
    update.shrink = decoupled ? (float)(1 - rate * decay) : 1;
    update.weights = slot->parameter->values;
    memcpy(update.state, slot->update.state, sizeof update.state);
    slot->update = update;
    slot->parameter->version++;
    return &slot->update;
}

void gdnn_optimizer_finish(gdnn_context *ctx, gdnn_optimizer *optimizer) {
    const gdnn_catalog *catalog = optimizer->catalog;
    for (int64_t i = 0; i < catalog->parameter_count; i++)
        if (is_due(optimizer->slots[i].parameter)) gdnn_optimizer_advance(optimizer, &optimizer->slots[i]);
    const int64_t passes = 3 + 2 * gdnn_rule_states(optimizer->described.rule);
    gdnn_run_parts(ctx, gdnn_pass_time(floats_due(optimizer), passes), GDNN_MAX_THREADS, update_share,
                   &(job){ctx->isa, optimizer, NULL});
    for (int64_t i = 0; i < catalog->entry_count; i++)
        gdnn_parameter_settle(catalog->entries[i].parameter);
    optimizer->settings[GDNN_STEP_COUNT - GDNN_LEARNING_RATE]++;
}

gdnn_status gdnn_optimizer_step(gdnn_optimizer *optimizer) {
    if (!optimizer) return GDNN_INVALID_ARGUMENT;
    GDNN_OWN_FLOAT_MODE;
    GDNN_TRY(gdnn_optimizer_admit(optimizer->ctx, optimizer, false));
    gdnn_optimizer_finish(optimizer->ctx, optimizer);
    return GDNN_OK;
}
