#include "net/state.h"

#include "core/convert.h"
#include "kernels/array.h"
#include "net/net.h"

#include <math.h>
#include <string.h>

/* Without a list, only counts. Returns the bytes of the names. */
static size_t list_states(const gdnn_plan *plan, gdnn_states *states, char *text) {
    size_t bytes = 0;
    states->count = 0;
    for (int32_t i = plan->input_count; i < plan->node_count; i++) {
        gdnn_node *node = plan->nodes[i];
        for (int s = 0; node->layer && s < 2 && node->layer->kind->state_names[s]; s++, states->count++) {
            const char *dot = *node->path ? "." : "", *name = node->layer->kind->state_names[s];
            if (states->list) {
                stpcpy(stpcpy(stpcpy(text + bytes, node->path), dot), name);
                states->list[states->count] = (gdnn_state){text + bytes, &node->op, .batch = -1};
                if (!s) node->op.state = &states->list[states->count];
            }
            bytes += strlen(node->path) + strlen(dot) + strlen(name) + 1;
        }
    }
    return bytes;
}

static gdnn_state **bucket_of(const gdnn_states *states, const char *name) {
    for (uint64_t hash = gdnn_hash_name(states->list, name, strlen(name));; hash++) {
        gdnn_state **bucket = &states->by_name[hash % (2 * (uint64_t)states->count)];
        if (!*bucket || !strcmp((*bucket)->name, name)) return bucket;
    }
}

gdnn_status gdnn_states_create(gdnn_net *net) {
    gdnn_states states = {0};
    const size_t text_bytes = list_states(&net->plan, &states, NULL);
    if (!states.count) return GDNN_OK;
    const size_t list_bytes = (size_t)states.count * (sizeof(gdnn_state) + 2 * sizeof(void *));
    states.list = gdnn_new(net->ctx, list_bytes + text_bytes, "a net");
    if (!states.list) return GDNN_OUT_OF_MEMORY;
    states.by_name = (gdnn_state **)(states.list + states.count);
    list_states(&net->plan, &states, (char *)states.list + list_bytes);
    for (int32_t i = 0; i < states.count; i++)
        *bucket_of(&states, states.list[i].name) = &states.list[i];
    net->states = states;
    return GDNN_OK;
}

void gdnn_states_free(gdnn_net *net) {
    for (int32_t i = 0; i < net->states.count; i++) {
        gdnn_deallocate(net->ctx, net->states.list[i].values.data);
        gdnn_deallocate(net->ctx, net->states.list[i].next.data);
    }
    gdnn_deallocate(net->ctx, net->states.list);
}

static int64_t batch_of_call(const gdnn_state *state) {
    return state->op->output.shape.size[0];
}

static int64_t count_of(const gdnn_state *state, int64_t batch) {
    const gdnn_shape shape = gdnn_state_shape(state->op->config, gdnn_max(batch, 0));
    return gdnn_shape_count(&shape);
}

static gdnn_status make_room(gdnn_context *ctx, const gdnn_net *net, gdnn_state *state, int64_t batch) {
    const size_t bytes = gdnn_bytes(count_of(state, gdnn_max(batch, 1)), sizeof(float));
    const size_t used = gdnn_bytes(count_of(state, state->batch), sizeof(float));
    GDNN_TRY(gdnn_buffer_reserve(ctx, net->ctx, &state->values, bytes, used, "a recurrent state"));
    return gdnn_buffer_reserve(ctx, net->ctx, &state->next, bytes, 0, "a recurrent state");
}

gdnn_status gdnn_states_reserve(gdnn_net *net) {
    for (int32_t i = 0; i < net->states.count; i++)
        GDNN_TRY(make_room(net->ctx, net, &net->states.list[i], batch_of_call(&net->states.list[i])));
    return GDNN_OK;
}

gdnn_status gdnn_states_check(gdnn_net *net) {
    for (int32_t i = 0; i < net->states.count; i++) {
        const gdnn_state *state = &net->states.list[i];
        if (state->starts && state->batch != batch_of_call(state))
            return gdnn_mismatch(net->ctx,
                                 "the state \"%s\" holds a batch of %" PRId64 ", got %" PRId64
                                 "; call gdnn_reset_state to start afresh",
                                 state->name, state->batch, batch_of_call(state));
    }
    return GDNN_OK;
}

static void choose_start(const gdnn_net *net, gdnn_state *state) {
    state->starts = state->batch >= 0 && (state->written || net->states.carried);
}

void gdnn_state_take_next(gdnn_net *net, gdnn_state *state, int64_t batch, bool written) {
    const gdnn_buffer old = state->values;
    state->values = state->next;
    state->next = old;
    state->batch = batch;
    state->written = written;
    choose_start(net, state);
}

static bool next_is_finite(const gdnn_net *net, const gdnn_state *state, int64_t batch) {
    return isfinite(gdnn_array_kernels(net->ctx->isa)->peak(count_of(state, batch), state->next.data));
}

void gdnn_states_advance(gdnn_net *net) {
    gdnn_state *list = net->states.list;
    for (int32_t i = 0; i < net->states.count; i++)
        if (!next_is_finite(net, &list[i], batch_of_call(&list[i]))) return;
    for (int32_t i = 0; i < net->states.count; i++)
        gdnn_state_take_next(net, &list[i], batch_of_call(&list[i]), false);
}

void gdnn_states_carry(gdnn_net *net, bool carry) {
    net->states.carried = carry;
    for (int32_t i = 0; i < net->states.count; i++)
        choose_start(net, &net->states.list[i]);
}

gdnn_status gdnn_reset_state(gdnn_net *net) {
    if (!net) return GDNN_INVALID_ARGUMENT;
    for (int32_t i = 0; i < net->states.count; i++)
        gdnn_state_take_next(net, &net->states.list[i], -1, false);
    return GDNN_OK;
}

static gdnn_status find(gdnn_net *net, const char *name, gdnn_state **state) {
    if (!name) return gdnn_null_pointer(net->ctx, "name");
    if (!net->states.count)
        return gdnn_invalid(net->ctx, "there is no state \"%s\": the net has no recurrent layer", name);
    *state = *bucket_of(&net->states, name);
    if (*state) return GDNN_OK;
    return gdnn_invalid(net->ctx, "there is no state \"%s\"; the first is \"%s\"", name,
                        net->states.list->name);
}

gdnn_status gdnn_read_state(gdnn_net *net, const char *name, gdnn_tensor *values) {
    if (!net) return GDNN_INVALID_ARGUMENT;
    GDNN_OWN_FLOAT_MODE;
    gdnn_state *state;
    GDNN_TRY(find(net, name, &state));
    if (state->batch < 0)
        return gdnn_fail(net->ctx, GDNN_INVALID_STATE,
                         "the state \"%s\" has no values until a call or gdnn_write_state gives it some",
                         name);
    const gdnn_shape shape = gdnn_state_shape(state->op->config, state->batch);
    GDNN_TRY(gdnn_output_prepare(net->ctx, values, "values", GDNN_F32, &shape));
    gdnn_export(net->ctx, state->values.data, values);
    return GDNN_OK;
}

gdnn_status gdnn_state_accept(gdnn_context *ctx, const gdnn_net *net, gdnn_state *state,
                              const gdnn_shape *shape) {
    const gdnn_shape expected = gdnn_state_shape(state->op->config, shape->rank == 3 ? shape->size[1] : 0);
    if (gdnn_same_shape(shape, &expected)) return make_room(ctx, net, state, shape->size[1]);
    return gdnn_mismatch(ctx, "the state \"%s\" is (%" PRId64 ", batch, %" PRId64 "), got %s", state->name,
                         expected.size[0], expected.size[2], gdnn_shape_text(shape).text);
}

gdnn_status gdnn_write_state(gdnn_net *net, const char *name, const gdnn_tensor *values) {
    if (!net) return GDNN_INVALID_ARGUMENT;
    GDNN_OWN_FLOAT_MODE;
    gdnn_state *state;
    GDNN_TRY(find(net, name, &state));
    GDNN_TRY(gdnn_check_reals(net->ctx, values, "values"));
    GDNN_TRY(gdnn_state_accept(net->ctx, net, state, &values->shape));
    gdnn_import(net->ctx, values, state->next.data);
    if (!next_is_finite(net, state, values->shape.size[1]))
        return gdnn_invalid(net->ctx, "the values for the state \"%s\" must be finite", name);
    gdnn_state_take_next(net, state, values->shape.size[1], true);
    return GDNN_OK;
}
