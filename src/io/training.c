#include "io/training.h"

#include "net/net.h"
#include "optim/optimizer.h"
#include "train/batches.h"

#include <stdio.h>

static gdnn_array_name state_name(int64_t optimizer, const char *parameter, const char *state) {
    gdnn_array_name name;
    snprintf(name.text, sizeof name.text, GDNN_TENSOR_PREFIX "optimizer.%" PRId64 ".%s.%s", optimizer,
             parameter, state);
    return name;
}

gdnn_status gdnn_plan_array(const gdnn_training *t, const char *name, const gdnn_context *owner,
                            const gdnn_parameter *parameter, float **array) {
    gdnn_context *ctx = t->transfer->ctx;
    const gdnn_stored *stored = gdnn_file_find(t->file, name);
    if (!stored || !gdnn_is_real(stored->type->dtype) || !gdnn_same_shape(&stored->shape, &parameter->shape))
        return gdnn_malformed(ctx, "the file must hold %s, as real numbers of shape %s", name,
                              gdnn_shape_text(&parameter->shape).text);
    GDNN_TRY(gdnn_parameter_array(ctx, owner, parameter, array));
    return gdnn_plan_load(t->transfer, stored, parameter, *array);
}

/* Optimizers. Their slots go by the names that the parameters have in the whole model. */

static const char *slot_name(const gdnn_training *t, const gdnn_slot *slot) {
    const gdnn_entry *entry = gdnn_catalog_find_parameter(t->catalog, slot->parameter);
    return entry ? entry->name : NULL;
}

/* Such a state is left out, so that a file does not depend on whether it has been allocated yet. */
static bool is_all_zeros(const float *state, int64_t count) {
    const char *bytes = (const char *)state;
    return !state || !count || (!*bytes && !memcmp(bytes, bytes + 1, (size_t)count * sizeof(float) - 1));
}

static gdnn_status describe_slot(const gdnn_training *t, int64_t index, const gdnn_slot *slot,
                                 json_t *slots) {
    gdnn_context *ctx = t->transfer->ctx;
    const char *name = slot_name(t, slot);
    const char *const *state_names = t->state.optimizers[index]->kind->state_names;
    json_t *states = json_array();
    GDNN_TRY(gdnn_json_add(ctx, slots, name,
                           json_pack("{s:I, s:o, s:o, s:o}", "steps", (json_int_t)slot->steps, "rate_scale",
                                     gdnn_json_real(slot->rate_scale), "weight_decay",
                                     gdnn_json_real(slot->weight_decay), "state", states)));
    for (int s = 0; s < GDNN_MAX_STATES; s++) {
        if (is_all_zeros(slot->update.state[s], slot->parameter->stored)) continue;
        GDNN_TRY(gdnn_json_add(ctx, states, NULL, json_string(state_names[s])));
        GDNN_TRY(gdnn_plan_save(t->transfer, state_name(index, name, state_names[s]).text, slot->parameter,
                                slot->update.state[s]));
    }
    return GDNN_OK;
}

static gdnn_status describe_optimizer(const gdnn_training *t, int64_t index, json_t *list) {
    gdnn_context *ctx = t->transfer->ctx;
    const gdnn_optimizer *optimizer = t->state.optimizers[index];
    json_t *settings = json_object(), *slots = json_object();
    GDNN_TRY(gdnn_json_add(ctx, list, NULL,
                           json_pack("{s:s, s:o, s:o}", "kind", optimizer->kind->name, "settings", settings,
                                     "parameters", slots)));
    for (const gdnn_setting *setting = optimizer->kind->settings; setting->key; setting++)
        GDNN_TRY(gdnn_json_add(ctx, settings, setting->name,
                               gdnn_json_real(optimizer->settings[setting->key - GDNN_LEARNING_RATE])));
    for (int64_t i = 0; i < optimizer->catalog->parameter_count; i++)
        GDNN_TRY(describe_slot(t, index, &optimizer->slots[i], slots));
    return GDNN_OK;
}

/* A setting that the file predates takes its default. */
static gdnn_status read_settings(gdnn_context *ctx, const gdnn_optimizer_kind *kind, const json_t *json,
                                 double *settings) {
    size_t found = 0;
    for (const gdnn_setting *setting = kind->settings; setting->key; setting++) {
        const json_t *text = json_object_get(json, setting->name);
        double *value = &settings[setting->key - GDNN_LEARNING_RATE];
        *value = setting->initial;
        if (text) GDNN_TRY(gdnn_json_read_real(ctx, setting->name, text, value));
        GDNN_TRY(gdnn_blame_file(ctx, gdnn_check_number(ctx, setting->name, setting->domain, *value)));
        found += text != NULL;
    }
    if (found && found == json_object_size(json)) return GDNN_OK;
    return gdnn_malformed(ctx, "its settings are not those of %s in this version of gdnn", kind->name);
}

static gdnn_status restore_settings(gdnn_context *ctx, gdnn_optimizer *optimizer, const json_t *json,
                                    bool apply) {
    double before[GDNN_OPTIMIZER_KEYS];
    memcpy(before, optimizer->settings, sizeof before);
    gdnn_status status = read_settings(ctx, optimizer->kind, json, optimizer->settings);
    /* Setting any key allocates the state that all the settings call for. */
    if (!status && gdnn_optimizer_set(optimizer, GDNN_LEARNING_RATE,
                                      gdnn_optimizer_setting(optimizer, GDNN_LEARNING_RATE)))
        status = gdnn_fail(ctx, gdnn_error_status(optimizer->ctx), "%s", gdnn_error_message(optimizer->ctx));
    if (!apply) memcpy(optimizer->settings, before, sizeof before);
    optimizer->described_step = 0;
    return status;
}

static bool lists(const json_t *names, const char *name) {
    for (size_t i = 0; name && i < json_array_size(names); i++) {
        const char *listed = json_string_value(json_array_get(names, i));
        if (listed && !strcmp(listed, name)) return true;
    }
    return false;
}

static gdnn_status restore_slot(const gdnn_training *t, int64_t index, gdnn_slot *slot, const json_t *json,
                                bool apply) {
    gdnn_context *ctx = t->transfer->ctx;
    const gdnn_optimizer *optimizer = t->state.optimizers[index];
    json_int_t steps;
    json_t *scale_text, *decay_text, *states;
    double scale, decay;
    const gdnn_member members[] = {GDNN_MEMBER("steps", 'I', &steps),
                                   GDNN_MEMBER("rate_scale", 'o', &scale_text),
                                   GDNN_MEMBER("weight_decay", 'o', &decay_text),
                                   GDNN_MEMBER("state", 'o', &states),
                                   {0}};
    GDNN_TRY(gdnn_json_unpack(ctx, json, members));
    GDNN_TRY(gdnn_json_read_real(ctx, "rate_scale", scale_text, &scale));
    GDNN_TRY(gdnn_json_read_real(ctx, "weight_decay", decay_text, &decay));
    GDNN_TRY(gdnn_check_number(ctx, "steps", GDNN_COUNT, (double)steps));
    GDNN_TRY(gdnn_check_number(ctx, "rate_scale", GDNN_NOT_NEGATIVE, scale));
    if (decay != -1) GDNN_TRY(gdnn_check_number(ctx, "weight_decay", GDNN_NOT_NEGATIVE, decay));
    size_t found = 0;
    for (int s = 0; s < GDNN_MAX_STATES; s++) {
        const char *state = optimizer->kind->state_names[s];
        float **array = &slot->update.state[s];
        const bool saved = lists(states, state);
        if (saved && !apply)
            GDNN_TRY(gdnn_plan_array(t, state_name(index, slot_name(t, slot), state).text, optimizer->ctx,
                                     slot->parameter, array));
        if (!saved && apply && *array) memset(*array, 0, (size_t)slot->parameter->stored * sizeof(float));
        found += saved;
    }
    if (!json_is_array(states) || found != json_array_size(states))
        return gdnn_malformed(ctx, "its state is not that of %s", optimizer->kind->name);
    if (!apply) return GDNN_OK;
    slot->steps = steps;
    slot->rate_scale = scale;
    slot->weight_decay = decay;
    return GDNN_OK;
}

static gdnn_status restore_optimizer(const gdnn_training *t, int64_t index, const json_t *json, bool apply) {
    gdnn_context *ctx = t->transfer->ctx;
    gdnn_optimizer *optimizer = t->state.optimizers[index];
    const int64_t count = optimizer->catalog->parameter_count;
    const char *kind;
    json_t *settings, *slots;
    const gdnn_member members[] = {GDNN_MEMBER("kind", 's', &kind),
                                   GDNN_MEMBER("settings", 'o', &settings),
                                   GDNN_MEMBER("parameters", 'o', &slots),
                                   {0}};
    GDNN_TRY(gdnn_json_unpack(ctx, json, members));
    if (strcmp(kind, optimizer->kind->name) != 0)
        return gdnn_mismatch(ctx, "was %.100s, and is now %s", kind, optimizer->kind->name);
    if (json_object_size(slots) != (size_t)count)
        return gdnn_mismatch(ctx, "updated %zu parameters, and now %" PRId64, json_object_size(slots), count);
    GDNN_TRY(restore_settings(ctx, optimizer, settings, apply));
    for (gdnn_slot *slot = optimizer->slots; slot != optimizer->slots + count; slot++) {
        const char *name = slot_name(t, slot);
        const json_t *saved = json_object_get(slots, name);
        if (!saved) return gdnn_mismatch(ctx, "did not update %s", name);
        gdnn_status status = gdnn_blame_file(ctx, restore_slot(t, index, slot, saved, apply));
        if (status) gdnn_locate(ctx, "%s", name);
        GDNN_TRY(status);
    }
    return GDNN_OK;
}

/* Nets. */

static gdnn_array_name carried_name(int64_t net, const gdnn_state *state) {
    gdnn_array_name name;
    snprintf(name.text, sizeof name.text, GDNN_TENSOR_PREFIX "net.%" PRId64 ".%s", net, state->name);
    return name;
}

static const gdnn_parameter *as_parameter(gdnn_state *state, gdnn_shape shape) {
    state->in_file = (gdnn_parameter){.shape = shape, .count = gdnn_shape_count(&shape)};
    return &state->in_file;
}

static gdnn_status describe_net(const gdnn_training *t, int64_t index, json_t *list) {
    gdnn_context *ctx = t->transfer->ctx;
    const gdnn_net *net = t->state.nets[index];
    json_t *json = json_pack("{s:I, s:I}", "random_key", (json_int_t)net->random_key, "random_position",
                             (json_int_t)net->random_position);
    GDNN_TRY(gdnn_json_add(ctx, list, NULL, json));
    if (!net->states.count) return GDNN_OK;
    GDNN_TRY(gdnn_json_add(ctx, json, "carry", json_boolean(net->states.carried)));
    json_t *written = json_array();
    GDNN_TRY(gdnn_json_add(ctx, json, "written", written));
    for (gdnn_state *state = net->states.list; state < net->states.list + net->states.count; state++) {
        if (state->batch < 0) continue;
        if (state->written) GDNN_TRY(gdnn_json_add(ctx, written, NULL, json_string(state->name)));
        GDNN_TRY(gdnn_plan_save(t->transfer, carried_name(index, state).text,
                                as_parameter(state, gdnn_state_shape(state->op->config, state->batch)),
                                state->values.data));
    }
    return GDNN_OK;
}

/* A state that the file lacks had no values, and is reset. */
static gdnn_status restore_carried(const gdnn_training *t, int64_t index, gdnn_state *state, bool written,
                                   bool apply) {
    gdnn_context *ctx = t->transfer->ctx;
    const gdnn_stored *stored = gdnn_file_find(t->file, carried_name(index, state).text);
    if (apply)
        gdnn_state_take_next(t->state.nets[index], state, stored ? stored->shape.size[1] : -1, written);
    if (apply || !stored) return GDNN_OK;
    if (!gdnn_is_real(stored->type->dtype))
        return gdnn_malformed(ctx, "%s must hold real numbers", stored->name);
    GDNN_TRY(gdnn_state_accept(ctx, t->state.nets[index], state, &stored->shape));
    return gdnn_plan_load(t->transfer, stored, as_parameter(state, stored->shape), state->next.data);
}

static gdnn_status restore_net(const gdnn_training *t, int64_t index, const json_t *json, bool apply) {
    gdnn_net *net = t->state.nets[index];
    json_int_t key, position;
    int carry = net->states.carried;
    json_t *written = NULL;
    const gdnn_member members[] = {GDNN_MEMBER("random_key", 'I', &key),
                                   GDNN_MEMBER("random_position", 'I', &position),
                                   GDNN_OPTIONAL("carry", 'b', &carry),
                                   GDNN_OPTIONAL("written", 'o', &written),
                                   {0}};
    GDNN_TRY(gdnn_json_unpack(t->transfer->ctx, json, members));
    if (apply) {
        net->random_key = (uint64_t)key;
        net->random_position = (uint64_t)position;
        net->states.carried = carry;
    }
    for (int32_t i = 0; i < net->states.count; i++) {
        gdnn_state *state = &net->states.list[i];
        GDNN_TRY(restore_carried(t, index, state, lists(written, state->name), apply));
    }
    return GDNN_OK;
}

/* Batch orders. */

static gdnn_status describe_batches(const gdnn_training *t, int64_t index, json_t *list) {
    const gdnn_batches *b = t->state.batches[index];
    return gdnn_json_add(t->transfer->ctx, list, NULL,
                         json_pack("{s:I, s:I, s:b, s:b, s:I, s:I}", "position", (json_int_t)b->position,
                                   "seed", (json_int_t)b->seed, "shuffle", (int)b->shuffle, "drop_last",
                                   (int)b->drop_last, "examples", (json_int_t)b->example_count, "batch_size",
                                   (json_int_t)b->batch_size));
}

static gdnn_status restore_batches(const gdnn_training *t, int64_t index, const json_t *json, bool apply) {
    gdnn_context *ctx = t->transfer->ctx;
    gdnn_batches *b = t->state.batches[index];
    json_int_t position, seed, examples, batch_size;
    int shuffle, drop_last;
    const gdnn_member members[] = {GDNN_MEMBER("position", 'I', &position),
                                   GDNN_MEMBER("seed", 'I', &seed),
                                   GDNN_MEMBER("shuffle", 'b', &shuffle),
                                   GDNN_MEMBER("drop_last", 'b', &drop_last),
                                   GDNN_MEMBER("examples", 'I', &examples),
                                   GDNN_MEMBER("batch_size", 'I', &batch_size),
                                   {0}};
    GDNN_TRY(gdnn_json_unpack(ctx, json, members));
    GDNN_TRY(gdnn_blame_file(ctx, gdnn_check_number(ctx, "position", GDNN_COUNT, (double)position)));
    if (examples != b->example_count || batch_size != b->batch_size)
        return gdnn_mismatch(
            ctx, "had %lld examples in batches of %lld, and now has %" PRId64 " in batches of %" PRId64,
            examples, batch_size, b->example_count, b->batch_size);
    if (!apply) return GDNN_OK;
    gdnn_batches_set(b, GDNN_POSITION, position);
    gdnn_batches_set(b, GDNN_SHUFFLE_SEED, seed);
    gdnn_batches_set(b, GDNN_SHUFFLE, shuffle);
    return gdnn_batches_set(b, GDNN_DROP_LAST, drop_last);
}

/* The whole. */

static const struct part {
    const char *name;
    size_t count_at; /* in gdnn_training_state */
    gdnn_status (*describe)(const gdnn_training *t, int64_t index, json_t *list);
    gdnn_status (*restore)(const gdnn_training *t, int64_t index, const json_t *json, bool apply);
} parts[] = {
    {"optimizers", offsetof(gdnn_training_state, optimizer_count), describe_optimizer, restore_optimizer},
    {"nets", offsetof(gdnn_training_state, net_count), describe_net, restore_net},
    {"batches", offsetof(gdnn_training_state, batches_count), describe_batches, restore_batches},
    {0},
};

static int64_t count_of(const gdnn_training *t, const struct part *part) {
    return *(const int64_t *)((const char *)&t->state + part->count_at);
}

static gdnn_status check_handles(gdnn_context *ctx, const char *name, int64_t count, const void *handles) {
    if (count < 0)
        return gdnn_invalid(ctx, "the count of %s must not be negative, got %" PRId64, name, count);
    if (count && !handles) return gdnn_null_pointer(ctx, name);
    for (int64_t i = 0; i < count; i++) {
        void *handle;
        memcpy(&handle, (const char *)handles + (size_t)i * sizeof handle, sizeof handle);
        if (!handle) return gdnn_null_handle(ctx, "a handle in the training state");
    }
    return GDNN_OK;
}

gdnn_status gdnn_training_accept(gdnn_training *t, const gdnn_training_state *given) {
    gdnn_context *ctx = t->transfer->ctx;
    gdnn_training_state *state = &t->state;
    GDNN_TRY(gdnn_read_options(ctx, "the training state", given, state, sizeof *state));
    GDNN_TRY(check_handles(ctx, "optimizers", state->optimizer_count, state->optimizers));
    GDNN_TRY(check_handles(ctx, "nets", state->net_count, state->nets));
    GDNN_TRY(check_handles(ctx, "batches", state->batches_count, state->batches));
    for (int64_t i = 0; i < state->net_count; i++)
        for (int64_t j = 0; j < i; j++)
            if (state->nets[j] == state->nets[i])
                return gdnn_invalid(ctx, "nets %" PRId64 " and %" PRId64 " are the same net", j, i);
    for (int64_t i = 0; i < state->optimizer_count; i++) {
        const gdnn_optimizer *optimizer = state->optimizers[i];
        for (int64_t p = 0; p < optimizer->catalog->parameter_count; p++)
            if (!slot_name(t, &optimizer->slots[p]))
                return gdnn_invalid(ctx, "optimizer %" PRId64 " updates a %s that is not in the model", i,
                                    optimizer->catalog->parameters[p]->name);
    }
    return GDNN_OK;
}

gdnn_status gdnn_training_describe(const gdnn_training *t, json_t *record) {
    for (const struct part *part = parts; part->name; part++) {
        json_t *list = json_array();
        GDNN_TRY(gdnn_json_add(t->transfer->ctx, record, part->name, list));
        for (int64_t i = 0; i < count_of(t, part); i++)
            GDNN_TRY(part->describe(t, i, list));
    }
    return gdnn_pending_save(t);
}

gdnn_status gdnn_training_restore(const gdnn_training *t, const json_t *record, bool apply) {
    gdnn_context *ctx = t->transfer->ctx;
    for (const struct part *part = parts; part->name; part++) {
        const json_t *list = json_object_get(record, part->name);
        const int64_t count = count_of(t, part);
        if (count && (size_t)count != json_array_size(list))
            return gdnn_mismatch(ctx, "its list of %s has length %zu, but the one given has %" PRId64,
                                 part->name, json_array_size(list), count);
        for (int64_t i = 0; i < count; i++) {
            gdnn_status status = part->restore(t, i, json_array_get(list, (size_t)i), apply);
            if (status) gdnn_locate(ctx, "%s[%" PRId64 "]", part->name, i);
            GDNN_TRY(status);
        }
    }
    return gdnn_pending_restore(t, apply);
}
