/* An optimizer's life and settings. */
#include "optim/optimizer.h"

#include "core/float_mode.h"
#include "net/walk.h"
#include "optim/group.h"

/* Allocates the state that the present settings need. */
static gdnn_status provide_state(gdnn_optimizer *optimizer) {
    gdnn_update update = {.rate = 1};
    optimizer->kind->describe(optimizer, 1, &update);
    optimizer->described_step = 0;
    for (int64_t i = 0; i < optimizer->catalog->parameter_count; i++) {
        gdnn_slot *slot = &optimizer->slots[i];
        const int states = gdnn_is_redirected(optimizer, slot->parameter) ? 1 : gdnn_rule_states(update.rule);
        for (int s = 0; s < states; s++)
            GDNN_TRY(gdnn_parameter_array(optimizer->ctx, optimizer->ctx, slot->parameter,
                                          &slot->update.state[s]));
    }
    return GDNN_OK;
}

static gdnn_status set_up(gdnn_optimizer *optimizer, double learning_rate) {
    gdnn_context *ctx = optimizer->ctx;
    const gdnn_catalog *catalog = optimizer->catalog = gdnn_catalog_create(ctx, optimizer->layer);
    if (!catalog) return gdnn_null_handle(ctx, "the catalog");
    if (!catalog->parameter_count)
        return gdnn_invalid(ctx, "%s: the layer has no parameters", optimizer->kind->name);
    optimizer->slots = gdnn_new(ctx, gdnn_bytes(catalog->parameter_count, sizeof(gdnn_slot)), "an optimizer");
    if (!optimizer->slots) return GDNN_OUT_OF_MEMORY;
    for (int64_t i = 0; i < catalog->parameter_count; i++)
        optimizer->slots[i] =
            (gdnn_slot){catalog->parameters[i]->parameter, .rate_scale = 1, .weight_decay = -1};
    for (const gdnn_setting *setting = optimizer->kind->settings; setting->key; setting++)
        optimizer->settings[setting->key - GDNN_LEARNING_RATE] = setting->initial;
    GDNN_TRY(gdnn_optimizer_set(optimizer, GDNN_LEARNING_RATE, learning_rate));
    return gdnn_optimizer_reserve(ctx, optimizer);
}

gdnn_optimizer *gdnn_optimizer_create(gdnn_context *ctx, const gdnn_optimizer_kind *kind, gdnn_layer *layer,
                                      double learning_rate) {
    if (!ctx) return NULL;
    if (gdnn_check_model(ctx, layer)) return gdnn_no_handle(ctx);
    gdnn_optimizer *optimizer = gdnn_new(ctx, sizeof *optimizer, "an optimizer");
    if (!optimizer) return NULL;
    optimizer->ctx = gdnn_context_retain(ctx);
    optimizer->kind = kind;
    optimizer->layer = gdnn_layer_retain(layer);
    if (set_up(optimizer, learning_rate)) {
        gdnn_optimizer_free(optimizer);
        return gdnn_no_handle(ctx);
    }
    gdnn_seal(layer);
    return optimizer;
}

void gdnn_optimizer_free(gdnn_optimizer *optimizer) {
    if (!optimizer) return;
    gdnn_context *ctx = optimizer->ctx;
    for (int64_t i = 0; optimizer->slots && i < optimizer->catalog->parameter_count; i++)
        for (int s = 0; s < GDNN_MAX_STATES; s++)
            gdnn_deallocate(ctx, optimizer->slots[i].update.state[s]);
    gdnn_group_free(ctx, optimizer->group);
    gdnn_deallocate(ctx, optimizer->slots);
    gdnn_deallocate(ctx, optimizer->work.data);
    gdnn_catalog_free(ctx, optimizer->catalog);
    gdnn_layer_free(optimizer->layer);
    gdnn_deallocate(ctx, optimizer);
    gdnn_context_free(ctx);
}

static const gdnn_setting *find_setting(const gdnn_optimizer *optimizer, int32_t key) {
    if (!optimizer) return NULL;
    return gdnn_find_setting(optimizer->ctx, optimizer->kind->name, optimizer->kind->settings, key);
}

gdnn_status gdnn_optimizer_set(gdnn_optimizer *optimizer, int32_t key, double value) {
    GDNN_OWN_FLOAT_MODE;
    const gdnn_setting *setting = find_setting(optimizer, key);
    if (!setting) return GDNN_INVALID_ARGUMENT;
    GDNN_TRY(gdnn_check_number(optimizer->ctx, setting->name, setting->domain, value));
    double *stored = &optimizer->settings[key - GDNN_LEARNING_RATE], previous = *stored;
    *stored = value;
    gdnn_status status = provide_state(optimizer);
    if (status) *stored = previous;
    return status;
}

gdnn_status gdnn_optimizer_get(const gdnn_optimizer *optimizer, int32_t key, double *value) {
    if (!find_setting(optimizer, key)) return GDNN_INVALID_ARGUMENT;
    if (!value) return gdnn_null_pointer(optimizer->ctx, "value");
    *value = optimizer->settings[key - GDNN_LEARNING_RATE];
    return GDNN_OK;
}

gdnn_status gdnn_optimizer_set_for(gdnn_optimizer *optimizer, const char *pattern, int32_t key,
                                   double value) {
    static const gdnn_setting own[] = {GDNN_SETTING(GDNN_RATE_SCALE, GDNN_NOT_NEGATIVE, 1),
                                       GDNN_SETTING(GDNN_WEIGHT_DECAY, GDNN_NOT_NEGATIVE, 0),
                                       {0}};
    const gdnn_setting *setting = optimizer ? gdnn_find_setting(optimizer->ctx, "a pattern", own, key) : NULL;
    if (!setting) return GDNN_INVALID_ARGUMENT;
    GDNN_TRY(gdnn_check_number(optimizer->ctx, setting->name, setting->domain, value));
    GDNN_TRY(gdnn_check_pattern(optimizer->ctx, optimizer->catalog, pattern));
    for (int64_t i = 0; i < optimizer->catalog->entry_count; i++) {
        const gdnn_entry *entry = &optimizer->catalog->entries[i];
        gdnn_slot *slot = gdnn_optimizer_slot(optimizer, entry->parameter);
        if (slot && gdnn_name_matches(pattern, entry->name))
            *(key == GDNN_RATE_SCALE ? &slot->rate_scale : &slot->weight_decay) = value;
    }
    return GDNN_OK;
}

gdnn_slot *gdnn_optimizer_slot(const gdnn_optimizer *optimizer, const gdnn_parameter *parameter) {
    const gdnn_entry *entry = gdnn_catalog_find_parameter(optimizer->catalog, parameter);
    return entry && !parameter->is_buffer ? &optimizer->slots[entry->index] : NULL;
}
