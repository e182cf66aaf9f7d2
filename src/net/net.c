/* A net's life, and what it settles before it runs. */
#include "net/net.h"

#include "core/convert.h"
#include "core/pool.h"
#include "core/random.h"
#include "net/catalog.h"

gdnn_net *gdnn_net_create(gdnn_context *ctx, gdnn_layer *layer) {
    if (!ctx) return NULL;
    if (gdnn_check_model(ctx, layer)) return gdnn_no_handle(ctx);
    gdnn_net *net = gdnn_new(ctx, sizeof *net, "a net");
    if (!net) return NULL;
    net->ctx = gdnn_context_retain(ctx);
    net->layer = gdnn_layer_retain(layer);
    if (!gdnn_plan_build(ctx, &net->plan, layer) && !gdnn_states_create(net))
        net->latest.input_shapes = gdnn_new(ctx, (size_t)net->plan.input_count * sizeof(gdnn_shape), "a net");
    if (!net->latest.input_shapes) {
        gdnn_net_free(net);
        return gdnn_no_handle(ctx);
    }
    net->random_key = gdnn_stream_key(ctx->seed, GDNN_STREAM_DROPOUT, ctx->nets_made++);
    net->latest.missing = "there has been no forward";
    gdnn_seal(layer);
    return net;
}

void gdnn_net_free(gdnn_net *net) {
    if (!net) return;
    gdnn_context *ctx = net->ctx;
    gdnn_states_free(net);
    gdnn_plan_free(&net->plan);
    gdnn_layer_free(net->layer);
    gdnn_deallocate(ctx, net->latest.input_shapes);
    gdnn_deallocate(ctx, net->arena.data);
    gdnn_deallocate(ctx, net);
    gdnn_context_free(ctx);
}

gdnn_status gdnn_check_ports(gdnn_context *ctx, const char *what, int32_t expected, int32_t count,
                             const void *tensors) {
    if (count != expected)
        return gdnn_invalid(ctx, "the net has %" PRId32 " %s%s, got %" PRId32, expected, what,
                            expected == 1 ? "" : "s", count);
    return tensors ? GDNN_OK : gdnn_invalid(ctx, "the array of %ss is NULL", what);
}

gdnn_status gdnn_at_port(gdnn_context *ctx, gdnn_status status, const char *what, int32_t index,
                         int32_t count) {
    if (status && count > 1) gdnn_locate(ctx, "%s %" PRId32, what, index);
    return status;
}

gdnn_status gdnn_net_take_shapes(gdnn_net *net, int32_t count, const gdnn_tensor *const *inputs,
                                 gdnn_mode mode) {
    gdnn_context *ctx = net->ctx;
    GDNN_TRY(gdnn_check_ports(ctx, "input", net->plan.input_count, count, inputs));
    for (int32_t i = 0; i < count; i++) {
        const gdnn_node *node = net->plan.nodes[i];
        bool indices = node->holds_indices;
        gdnn_status status = (indices ? gdnn_check_indices : gdnn_check_reals)(ctx, inputs[i], "x");
        GDNN_TRY(gdnn_at_port(ctx, status, "input", i, count));
        gdnn_plan_set_input(&net->plan, i, &inputs[i]->shape);
    }
    return gdnn_plan_lay_out(&net->plan, mode);
}

static gdnn_status make_room(gdnn_net *net) {
    GDNN_TRY(gdnn_pool_reserve(net->ctx, net->plan.scratch_bytes));
    GDNN_TRY(gdnn_states_reserve(net));
    size_t used = net->latest.missing ? 0 : net->latest.arena_bytes;
    return gdnn_buffer_reserve(net->ctx, net->ctx, &net->arena, net->plan.arena_bytes, used, "activations");
}

/* Allocates the second array of the buffers, or of the trained parameters. */
static gdnn_status need_second_arrays(gdnn_net *net, bool of_buffers) {
    for (int32_t i = net->plan.input_count; i < net->plan.node_count; i++) {
        const gdnn_layer *layer = net->plan.nodes[i]->layer;
        for (int32_t p = 0; layer && p < layer->parameter_count; p++) {
            gdnn_parameter *parameter = &layer->parameters[p];
            if (parameter->is_buffer == of_buffers && !parameter->frozen)
                GDNN_TRY(gdnn_parameter_need_gradient(net->ctx, parameter));
        }
    }
    return GDNN_OK;
}

gdnn_status gdnn_net_need_gradients(gdnn_net *net) {
    return need_second_arrays(net, false);
}

static gdnn_status check_node(const gdnn_net *net, const gdnn_node *node, const gdnn_call *call) {
    for (int32_t e = 0; node->traits.index_inputs && e < node->op.input_count; e++)
        for (int32_t i = 0; i < call->input_count; i++) {
            if (!(node->traits.index_inputs >> e & 1) || node->edges[e].source != net->plan.nodes[i])
                continue;
            int64_t limit = node->op.inputs[e].index_limit,
                    at = gdnn_find_bad_index(call->inputs[i], limit, NULL);
            if (at >= 0)
                return gdnn_invalid(
                    net->ctx, "takes values from 0 to %" PRId64 ", got %" PRId64 " at position %" PRId64,
                    limit - 1, gdnn_index_at(call->inputs[i], at), at);
        }
    if (!node->layer || !node->layer->kind->check) return GDNN_OK;
    return node->layer->kind->check(&(gdnn_pass){net->ctx, .training = call->training}, &node->op);
}

gdnn_status gdnn_net_accept(gdnn_net *net, const gdnn_call *call) {
    GDNN_TRY(gdnn_net_take_shapes(net, call->input_count, call->inputs, call->mode));
    for (int32_t i = net->plan.input_count; i < net->plan.node_count; i++) {
        const gdnn_node *node = net->plan.nodes[i];
        gdnn_status status = check_node(net, node, call);
        if (status) return gdnn_blame(net->ctx, status, node->path, node->layer);
    }
    GDNN_TRY(gdnn_states_check(net));
    if (call->training) GDNN_TRY(need_second_arrays(net, true));
    return make_room(net);
}

gdnn_status gdnn_check_flags(gdnn_context *ctx, int32_t flags, int32_t allowed, const char *allowed_name) {
    if (!(flags & ~allowed)) return GDNN_OK;
    return gdnn_invalid(ctx, "flags must be 0 or %s, got %" PRId32, allowed_name, flags);
}

gdnn_status gdnn_net_reserve(gdnn_net *net, int32_t input_count, const gdnn_tensor *const *inputs,
                             int32_t flags) {
    if (!net) return GDNN_INVALID_ARGUMENT;
    GDNN_OWN_FLOAT_MODE_WITH_CALLBACKS(net->ctx);
    GDNN_TRY(gdnn_check_flags(net->ctx, flags, GDNN_PREDICT_ONLY, "GDNN_PREDICT_ONLY"));
    if (!flags) {
        GDNN_TRY(gdnn_net_take_shapes(net, input_count, inputs, GDNN_KEEPING));
        GDNN_TRY(make_room(net));
        GDNN_TRY(need_second_arrays(net, true));
        GDNN_TRY(need_second_arrays(net, false));
    }
    GDNN_TRY(gdnn_net_take_shapes(net, input_count, inputs, GDNN_PREDICTING));
    GDNN_TRY(make_room(net));
    const gdnn_catalog *catalog; /* which blending, clipping and the flat vectors go through */
    if (net->layer->ctx == net->ctx) GDNN_TRY(gdnn_catalog_of(net->layer, &catalog));
    gdnn_pool_start(net->ctx);
    return GDNN_OK;
}

uint64_t gdnn_net_weights_version(const gdnn_net *net) {
    uint64_t sum = 0;
    for (int32_t i = net->plan.input_count; i < net->plan.node_count; i++) {
        const gdnn_layer *layer = net->plan.nodes[i]->layer;
        if (layer) sum += layer->settings_version;
        for (int32_t p = 0; layer && p < layer->parameter_count; p++)
            sum += layer->parameters[p].version;
    }
    return sum;
}
