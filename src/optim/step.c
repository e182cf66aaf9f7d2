/* A step: one pass to see that the gradients are finite, and one to update. */
#include "optim/optimizer.h"

#include "core/float_mode.h"
#include "kernels/array.h"
#include "optim/gradients.h"

#include <math.h>
#include <string.h>

bool gdnn_updates_piecewise(const gdnn_optimizer *optimizer) {
    return !optimizer->kind->redirect && gdnn_optimizer_setting(optimizer, GDNN_CLIP_NORM) == FLT_MAX &&
           gdnn_optimizer_setting(optimizer, GDNN_CLIP_VALUE) == FLT_MAX;
}

gdnn_status gdnn_optimizer_reserve_work(gdnn_context *ctx, gdnn_optimizer *optimizer) {
    for (int64_t i = 0; optimizer->kind->reserve && i < optimizer->catalog->parameter_count; i++) {
        const gdnn_parameter *parameter = optimizer->slots[i].parameter;
        if (gdnn_is_redirected(optimizer, parameter))
            GDNN_TRY(optimizer->kind->reserve(ctx, optimizer, parameter));
    }
    return GDNN_OK;
}

gdnn_status gdnn_optimizer_reserve(gdnn_context *ctx, gdnn_optimizer *optimizer) {
    if (!optimizer->group) return gdnn_optimizer_reserve_work(ctx, optimizer);
    return gdnn_fail(ctx, GDNN_INVALID_STATE,
                     "%s is distributed: step with gdnn_distributed_train_step or gdnn_distributed_step",
                     optimizer->kind->name);
}

static void check_stretch(const gdnn_sweep *sweep, int64_t index, gdnn_range stretch) {
    const gdnn_parameter *parameter = sweep->catalog->parameters[index]->parameter;
    if (parameter->surely_finite) return;
    const float *gradient = parameter->gradient + stretch.first;
    if (!isfinite(gdnn_array_kernels(sweep->isa)->peak(gdnn_length(stretch), gradient)))
        atomic_store((atomic_int_least64_t *)sweep->user, index);
}

gdnn_status gdnn_optimizer_admit(gdnn_context *ctx, gdnn_optimizer *optimizer, bool more_to_come) {
    const gdnn_catalog *catalog = optimizer->catalog;
    atomic_int_least64_t culprit = -1;
    if (!gdnn_sweep_gradients(ctx, &(gdnn_sweep){catalog, check_stretch, NULL, 1, ctx->isa, &culprit}) &&
        !more_to_come)
        return gdnn_fail(ctx, GDNN_INVALID_STATE,
                         "%s: no parameter has a gradient; a step consumes them, "
                         "so run backward before each",
                         optimizer->kind->name);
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
    const double rate = gdnn_slot_rate(optimizer, slot);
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

static void update_stretch(const gdnn_sweep *sweep, int64_t index, gdnn_range stretch) {
    const gdnn_slot *slot = (const gdnn_slot *)sweep->user + index;
    gdnn_update_kernels(sweep->isa)
        ->apply(&slot->update, stretch.first, gdnn_length(stretch),
                slot->parameter->gradient + stretch.first);
}

/* Whether a gradient of zero changes a weight or its state. */
static bool acts_on_zero(const gdnn_sweep *sweep, int64_t index) {
    const gdnn_update *u = &((const gdnn_slot *)sweep->user)[index].update;
    const bool adagrad = u->rule == GDNN_RULE_RMSPROP && u->square.keep == 1;
    return u->penalty != 0 || u->shrink != 1 || (u->rule != GDNN_RULE_DESCENT && !adagrad);
}

void gdnn_optimizer_finish(gdnn_context *ctx, gdnn_optimizer *optimizer) {
    const gdnn_catalog *catalog = optimizer->catalog;
    const double norm_limit = gdnn_optimizer_setting(optimizer, GDNN_CLIP_NORM);
    gdnn_clamp_gradients(ctx, catalog, gdnn_optimizer_setting(optimizer, GDNN_CLIP_VALUE));
    if (norm_limit < FLT_MAX) gdnn_limit_gradient_norm(ctx, catalog, norm_limit);
    for (gdnn_slot *slot = optimizer->slots; slot < optimizer->slots + catalog->parameter_count; slot++) {
        if (!gdnn_is_due(slot->parameter)) continue;
        gdnn_optimizer_advance(optimizer, slot);
        if (gdnn_is_redirected(optimizer, slot->parameter)) optimizer->kind->redirect(ctx, optimizer, slot);
    }
    const int64_t passes = 3 + 2 * gdnn_rule_states(optimizer->described.rule);
    gdnn_sweep_gradients(
        ctx, &(gdnn_sweep){catalog, update_stretch, acts_on_zero, passes, ctx->isa, optimizer->slots});
    for (int64_t i = 0; i < catalog->entry_count; i++)
        gdnn_parameter_settle(catalog->entries[i].parameter);
    optimizer->settings[GDNN_STEP_COUNT - GDNN_LEARNING_RATE]++;
    optimizer->layer->ctx->steps_taken++;
}

gdnn_status gdnn_optimizer_step(gdnn_optimizer *optimizer) {
    if (!optimizer) return GDNN_INVALID_ARGUMENT;
    GDNN_OWN_FLOAT_MODE;
    GDNN_TRY(gdnn_optimizer_reserve(optimizer->ctx, optimizer));
    GDNN_TRY(gdnn_optimizer_admit(optimizer->ctx, optimizer, false));
    gdnn_optimizer_finish(optimizer->ctx, optimizer);
    return GDNN_OK;
}
