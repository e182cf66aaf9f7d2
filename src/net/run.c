/* The executor. */
#include "net/net.h"

#include "core/convert.h"
#include "core/parallel.h"
#include "core/random.h"

#include <math.h>

static float *address(const gdnn_net *net, const gdnn_storage *storage) {
    const gdnn_storage *home = storage->home;
    return home->host ? home->host : (void *)((char *)net->arena.data + net->plan.slot_at[home->slot]);
}

static void bind_data(gdnn_net *net) {
    const gdnn_mode mode = net->plan.mode;
    for (int32_t i = 0; i < net->plan.node_count; i++) {
        gdnn_node *node = net->plan.nodes[i];
        gdnn_op *op = &node->op;
        op->output.data = address(net, &node->data[mode]);
        op->saved = mode == GDNN_KEEPING ? (char *)net->arena.data + node->saved_at : NULL;
        for (int32_t e = 0; e < op->input_count; e++)
            op->inputs[e].data = node->edges[e].source->op.output.data;
        if (node->applied) op->apply.data = address(net, &node->applied->data[mode]);
        if (node->gated)
            op->gate.data =
                (node->gated->traits.keeps_output ? &node->gated->op.output : node->gated->op.inputs)->data;
    }
}

/* Computes in the host's own arrays where their type allows, unless a later backward needs the data. */
static void borrow(gdnn_net *net, const gdnn_call *call) {
    const gdnn_plan *plan = &net->plan;
    for (int32_t i = 0; i < plan->input_count; i++) {
        gdnn_storage *home = &plan->nodes[i]->data[call->mode];
        const gdnn_tensor *input = call->inputs[i];
        if ((input->dtype == GDNN_F32 || input->dtype == GDNN_I32) && (call->lends_inputs || !home->kept))
            home->host = input->memory.data;
    }
    for (int32_t i = 0; call->outputs && i < plan->outputs.count; i++) {
        gdnn_storage *home = plan->outputs.nodes[i]->data[call->mode].home;
        if (!home->host && !home->kept) home->host = gdnn_floats_of(call->outputs[i]);
    }
}

static void load_input(gdnn_context *ctx, const gdnn_tensor *input, const gdnn_node *node) {
    void *data = node->op.output.data;
    if (data == input->memory.data) return;
    if (node->holds_indices)
        gdnn_load_indices(input, 0, input->count, data);
    else
        gdnn_import(ctx, input, data);
}

static gdnn_pass pass_of(const gdnn_net *net, bool parameter_gradients) {
    return (gdnn_pass){net->ctx, net->latest.training, parameter_gradients,
                       .work = (char *)net->arena.data + net->plan.work_at,
                       .bfloat16 = net->precision == GDNN_BFLOAT16 && gdnn_context_has_bfloat16(net->ctx)};
}

/* What earlier forwards did to the buffers stands, unless it may yet be part of a step: a backward has made
 * it so, or another net's still could. */
static void accept_buffers(const gdnn_net *net, const gdnn_layer *layer) {
    for (int32_t i = 0; layer && i < layer->parameter_count; i++) {
        gdnn_parameter *buffer = &layer->parameters[i];
        if (!buffer->is_buffer) continue;
        if (buffer->pending ? !gdnn_awaits_step(buffer) : buffer->last_net == net->random_key)
            gdnn_parameter_settle(buffer);
        buffer->last_net = net->random_key;
    }
}

static gdnn_status run_node_forward(const gdnn_pass *pass, const gdnn_node *node, gdnn_mode mode) {
    if (mode == GDNN_PREDICTING && node->is_folded) return GDNN_OK;
    if (mode != GDNN_PREDICTING || !node->folded) return node->layer->kind->forward(pass, &node->op);
    gdnn_op both = node->op;
    both.scaling = node->folded->layer->kind->scaling(pass, &node->folded->op);
    both.apply = node->folded->op.apply;
    return node->layer->kind->forward(pass, &both);
}

gdnn_status gdnn_net_run_forward(gdnn_net *net, const gdnn_call *call) {
    const gdnn_plan *plan = &net->plan;
    net->latest.missing = "the latest forward failed";
    net->latest.training = call->training;
    if (call->training) net->latest.random_key = gdnn_random_bits(net->random_key, net->random_position++);
    for (int32_t i = plan->input_count; call->training && i < plan->node_count; i++)
        accept_buffers(net, plan->nodes[i]->layer);
    borrow(net, call);
    bind_data(net);
    for (int32_t i = 0; i < plan->input_count; i++)
        load_input(net->ctx, call->inputs[i], plan->nodes[i]);

    gdnn_pass pass = pass_of(net, false);
    for (int32_t i = plan->input_count; i < plan->node_count; i++) {
        const gdnn_node *node = plan->nodes[i];
        if (node->traits.is_view || node->is_applied) continue;
        pass.random_key = gdnn_random_bits(net->latest.random_key, (uint64_t)i);
        gdnn_status status = run_node_forward(&pass, node, plan->mode);
        if (status) return gdnn_blame(net->ctx, status, node->path, node->layer);
    }
    for (int32_t i = 0; call->outputs && i < plan->outputs.count; i++)
        gdnn_export(net->ctx, plan->outputs.nodes[i]->op.output.data, call->outputs[i]);
    return GDNN_OK;
}

static bool has_trained_parameter(const gdnn_layer *layer) {
    for (int32_t i = 0; layer && i < layer->parameter_count; i++)
        if (gdnn_is_trained(&layer->parameters[i])) return true;
    return false;
}

void gdnn_net_begin_backward(gdnn_net *net, bool parameter_gradients) {
    bind_data(net);
    for (int32_t i = 0; i < net->plan.node_count; i++) {
        gdnn_node *node = net->plan.nodes[i];
        node->op.output.gradient = node->gradient.home ? address(net, &node->gradient) : NULL;
        if (i < net->plan.input_count) continue;
        node->needs_gradient = parameter_gradients && has_trained_parameter(node->layer);
        for (int32_t e = 0; e < node->op.input_count; e++) {
            const gdnn_edge *edge = &node->edges[e];
            float *gradient =
                edge->partial.home ? address(net, &edge->partial) : edge->source->op.output.gradient;
            node->op.inputs[e].gradient = edge->source->needs_gradient ? gradient : NULL;
            node->needs_gradient |= edge->source->needs_gradient;
        }
    }
}

/* Delivers each input's share of the gradient, where the layer has not written it in place. */
static void deliver(gdnn_context *ctx, const gdnn_node *node) {
    for (int32_t e = 0; e < node->op.input_count; e++) {
        const gdnn_port *input = &node->op.inputs[e];
        if (!input->gradient) continue;
        const float *share = node->traits.passes_gradient ? node->op.output.gradient : input->gradient;
        float *total = node->edges[e].source->op.output.gradient;
        if (node->edges[e].adds)
            gdnn_add_arrays(ctx, input->count, total, share, total);
        else
            gdnn_copy(ctx, input->count, share, total);
    }
}

static gdnn_status run_node_backward(const gdnn_pass *pass, gdnn_node *node) {
    const gdnn_layer_kind *kind = node->layer->kind;
    GDNN_TRY(kind->backward(pass, &node->op));
    if (kind->weight_gradient && gdnn_wants_gradient(pass, &node->op.parameters[0])) {
        node->waiting = node->may_wait && kind->can_wait(pass, &node->op);
        if (!node->waiting) kind->weight_gradient(pass, &node->op, NULL);
    }
    return GDNN_OK;
}

/* From here on, what the forward did to the buffers belongs to a step. If that is doomed it is undone now,
 * since the optimizer that refuses it may be on other layers. */
static void stage_buffers(const gdnn_layer *layer, bool doomed) {
    for (int32_t i = 0; layer && i < layer->parameter_count; i++) {
        gdnn_parameter *buffer = &layer->parameters[i];
        gdnn_buffer_stage(buffer);
        if (doomed && buffer->is_buffer) gdnn_parameter_roll_back(buffer);
    }
}

/* A loss that is not finite fills its gradient with NaN. */
static bool follows_bad_loss(const gdnn_net *net) {
    for (int32_t i = 0; i < net->plan.outputs.count; i++) {
        const gdnn_port *output = &net->plan.outputs.nodes[i]->op.output;
        if (output->count && isnan(output->gradient[0])) return true;
    }
    return false;
}

/* Dead ReLUs and skipped zeros can swallow that NaN, yet the step must be refused. */
static void spoil_gradients(const gdnn_layer *layer) {
    for (int32_t i = 0; layer && i < layer->parameter_count; i++) {
        gdnn_parameter *parameter = &layer->parameters[i];
        if (!gdnn_is_trained(parameter) || !parameter->pending || !parameter->count) continue;
        parameter->surely_finite = false;
        if (!gdnn_has_few_rows(parameter))
            parameter->gradient[0] = NAN;
        else if (parameter->touched_count)
            parameter->gradient[gdnn_touched_row(parameter, 0).first] = NAN;
    }
}

/* Half a backward must not reach a step. */
static void roll_back(const gdnn_net *net) {
    for (int32_t i = net->plan.input_count; i < net->plan.node_count; i++) {
        const gdnn_layer *layer = net->plan.nodes[i]->layer;
        if (net->latest.training) stage_buffers(layer, true);
        for (int32_t p = 0; layer && p < layer->parameter_count; p++)
            gdnn_parameter_roll_back(&layer->parameters[p]);
    }
}

gdnn_status gdnn_net_run_backward(gdnn_net *net, bool parameter_gradients) {
    gdnn_pass pass = pass_of(net, parameter_gradients);
    const bool spoiled = parameter_gradients && follows_bad_loss(net);
    for (int32_t i = net->plan.node_count - 1; i >= net->plan.input_count; i--) {
        gdnn_node *node = net->plan.nodes[i];
        if (parameter_gradients && pass.training) stage_buffers(node->layer, spoiled);
        if (!node->needs_gradient) continue;
        pass.random_key = gdnn_random_bits(net->latest.random_key, (uint64_t)i);
        if (spoiled) node->may_wait = false;
        gdnn_status status = node->traits.passes_gradient ? GDNN_OK : run_node_backward(&pass, node);
        if (status && parameter_gradients) roll_back(net);
        if (status) return gdnn_blame(net->ctx, status, node->path, node->layer);
        if (spoiled) spoil_gradients(node->layer);
        deliver(net->ctx, node);
    }
    return GDNN_OK;
}

void gdnn_net_update_weights(gdnn_net *net, gdnn_node *node, const gdnn_update *update) {
    gdnn_pass pass = pass_of(net, true);
    node->layer->kind->weight_gradient(&pass, &node->op, update);
}

void gdnn_net_end_call(gdnn_net *net) {
    for (int32_t i = 0; i < net->plan.node_count; i++) {
        gdnn_node *node = net->plan.nodes[i];
        node->data[net->plan.mode].host = node->gradient.host = NULL;
        node->needs_gradient = node->may_wait = node->waiting = false;
    }
}
