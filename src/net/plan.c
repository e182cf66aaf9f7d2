/* From a tree of layers to a list of operations. */
#include "net/plan.h"

#include "core/random.h"
#include "net/reorder.h"

#include <string.h>

/* Appends a node that reads the flow, and leaves it as all that flows. */
static gdnn_status add_node(gdnn_plan *plan, gdnn_layer *layer, gdnn_flow *flow) {
    gdnn_buffer list = {plan->nodes, plan->node_capacity};
    GDNN_TRY(gdnn_buffer_extend(plan->ctx, &list, (size_t)plan->node_count * sizeof(void *), sizeof(void *),
                                "a plan"));
    plan->nodes = list.data;
    plan->node_capacity = list.capacity;
    size_t lists = (size_t)flow->count * (sizeof(gdnn_port) + sizeof(gdnn_edge));
    gdnn_node *node = gdnn_new(plan->ctx, sizeof *node + lists + plan->path.length + 1, "a plan");
    if (!node) return GDNN_OUT_OF_MEMORY;
    plan->nodes[plan->node_count++] = node;

    node->op.input_count = flow->count;
    node->op.inputs = (gdnn_port *)(node + 1);
    node->edges = (gdnn_edge *)(node->op.inputs + flow->count);
    node->path = memcpy(node->edges + flow->count, plan->path.text, plan->path.length);
    if (layer) {
        node->op.layer = node->layer = layer;
        node->traits = layer->traits;
        node->op.config = layer->config;
        node->op.parameters = layer->parameters;
    }
    for (int32_t i = 0; i < flow->count; i++) {
        node->edges[i].source = flow->nodes[i];
        flow->nodes[i]->reader_count++;
    }
    flow->count = 1;
    flow->nodes[0] = node;
    return GDNN_OK;
}

/* An input of the net holds indices or real numbers, as its first reader decides. */
static gdnn_status check_types(gdnn_plan *plan, const gdnn_layer *layer, const gdnn_flow *flow) {
    for (int32_t i = 0; i < flow->count; i++) {
        gdnn_node *source = flow->nodes[i];
        bool indices = layer->traits.index_inputs >> i & 1;
        if (!source->op.input_count && !source->reader_count) source->holds_indices = indices;
        if (indices != source->holds_indices)
            return gdnn_invalid(plan->ctx,
                                indices ? "takes indices, which must be an input of the net that no "
                                          "layer reads as real numbers"
                                        : "takes real numbers, but another layer reads them as indices");
    }
    return GDNN_OK;
}

/* Replaces each array of the flow that lies in the other order. */
static gdnn_status bring_into_order(gdnn_plan *plan, gdnn_flow *flow, bool channels_last) {
    for (int32_t i = 0; i < flow->count; i++) {
        gdnn_node *source = flow->nodes[i];
        if (source->op.output.channels_last == channels_last) continue;
        if (!source->reordered) {
            GDNN_TRY(add_node(plan, &plan->reorder, &(gdnn_flow){1, {source}}));
            source->reordered = plan->nodes[plan->node_count - 1];
            source->reordered->op.output.channels_last = channels_last;
        }
        flow->nodes[i] = source->reordered;
    }
    return GDNN_OK;
}

/* Once the channels are last they stay so, until a layer needs the public order. */
static bool takes_channels_last(const gdnn_layer *layer, const gdnn_flow *flow) {
    bool any_last = false;
    for (int32_t i = 0; i < flow->count; i++)
        any_last |= flow->nodes[i]->op.output.channels_last;
    return layer->traits.order == GDNN_CHANNELS_LAST ||
           (layer->traits.order == GDNN_EITHER_ORDER && any_last);
}

gdnn_status gdnn_plan_operation(gdnn_plan *plan, gdnn_layer *layer, gdnn_flow *flow) {
    gdnn_status status = check_types(plan, layer, flow);
    if (status) return gdnn_blame(plan->ctx, status, plan->path.text, layer);
    const bool channels_last = takes_channels_last(layer, flow);
    GDNN_TRY(bring_into_order(plan, flow, channels_last));
    GDNN_TRY(add_node(plan, layer, flow));
    flow->nodes[0]->op.output.channels_last = channels_last;
    return GDNN_OK;
}

static gdnn_status plan_layer(gdnn_plan *plan, gdnn_layer *layer, gdnn_flow *flow) {
    const int32_t least = layer->traits.least_inputs, most = layer->traits.most_inputs;
    if (least && (flow->count < least || flow->count > most)) {
        const char *qualifier = least == most ? "" : flow->count < least ? "at least " : "at most ";
        int32_t bound = flow->count < least ? least : most;
        gdnn_status status = gdnn_invalid(plan->ctx, "takes %s%" PRId32 " input%s, got %" PRId32, qualifier,
                                          bound, bound == 1 ? "" : "s", flow->count);
        return gdnn_blame(plan->ctx, status, plan->path.text, layer);
    }
    return layer->kind->expand ? layer->kind->expand(plan, layer, flow)
                               : gdnn_plan_operation(plan, layer, flow);
}

gdnn_status gdnn_plan_child(gdnn_plan *plan, const gdnn_child *child, gdnn_flow *flow) {
    GDNN_TRY(gdnn_path_enter(plan->ctx, &plan->path, child->name));
    GDNN_TRY(plan_layer(plan, child->layer, flow));
    gdnn_path_leave(&plan->path);
    return GDNN_OK;
}

static gdnn_status plan_inputs(gdnn_plan *plan, const gdnn_layer *first, gdnn_flow *flow) {
    while (!first->traits.least_inputs && first->child_count)
        first = first->children[0].layer;
    plan->input_count = (int32_t)gdnn_max(1, first->traits.least_inputs);
    for (flow->count = 0; flow->count < plan->input_count; flow->count++) {
        GDNN_TRY(add_node(plan, NULL, &(gdnn_flow){.count = 0}));
        flow->nodes[flow->count] = plan->nodes[flow->count];
    }
    return GDNN_OK;
}

/* An output that is an input, or has other readers, gets a view of its own for the host to read. */
static gdnn_status plan_outputs(gdnn_plan *plan) {
    gdnn_flow *outputs = &plan->outputs;
    GDNN_TRY(bring_into_order(plan, outputs, false));
    for (int32_t i = 0; i < outputs->count; i++) {
        gdnn_node *node = outputs->nodes[i];
        if (node->holds_indices) return gdnn_invalid(plan->ctx, "output %" PRId32 " would be indices", i);
        bool repeated = false;
        for (int32_t later = i + 1; later < outputs->count; later++)
            repeated |= outputs->nodes[later] == node;
        if (node->reader_count || !node->op.input_count || repeated) {
            GDNN_TRY(add_node(plan, NULL, &(gdnn_flow){1, {node}}));
            node = outputs->nodes[i] = plan->nodes[plan->node_count - 1];
            node->traits = (gdnn_traits){.is_view = true, .passes_gradient = true};
        }
        node->reader_count++;
    }
    for (int32_t i = plan->input_count; i < plan->node_count; i++)
        if (!plan->nodes[i]->reader_count)
            return gdnn_blame(plan->ctx, gdnn_invalid(plan->ctx, "nothing uses its output"),
                              plan->nodes[i]->path, plan->nodes[i]->layer);
    return GDNN_OK;
}

/* An activation becomes an epilogue of the product before it, and its derivative one of the product after. */
static void fuse_activations(gdnn_plan *plan) {
    for (int32_t i = plan->input_count; i < plan->node_count; i++) {
        gdnn_node *node = plan->nodes[i], *source = node->edges[0].source;
        if (source->reader_count > 1) continue;
        if (node->traits.activation.function &&
            (source->traits.takes_epilogues || source->traits.takes_activation) &&
            source == plan->nodes[i - 1]) {
            source->applied = node;
            source->op.apply.activation = node->traits.activation;
            node->is_applied = true;
        }
        if (node->traits.takes_epilogues && source->traits.activation.function) {
            node->gated = source;
            node->op.gate.activation = source->traits.activation;
            source->traits.passes_gradient = true;
        }
    }
}

/* An activation that is derived from its output never falls, so it may as well come after the pooling. */
static void offer_poolings(gdnn_plan *plan) {
    for (int32_t i = plan->input_count; i < plan->node_count; i++) {
        gdnn_node *node = plan->nodes[i], *source = node->edges[0].source;
        if (!node->traits.is_max_pooling || source->reader_count > 1) continue;
        if (source->is_applied && gdnn_derives_from_output(source->traits.activation.function))
            source = source->edges[0].source;
        if (source->traits.takes_pooling) source->op.pooling = &node->op;
    }
}

static void fold_scalings(gdnn_plan *plan) {
    for (int32_t i = plan->input_count; i < plan->node_count; i++) {
        gdnn_node *node = plan->nodes[i], *source = node->edges[0].source;
        node->is_folded = node->layer && node->layer->kind->scaling && source->traits.takes_scaling &&
                          source->reader_count == 1;
        if (node->is_folded) source->folded = node;
    }
}

/* By a hash table, as qsort() would take memory from malloc(). */
static gdnn_status find_shared_weights(gdnn_plan *plan) {
    const size_t buckets = 2 * (size_t)plan->node_count;
    gdnn_node **users = gdnn_new(plan->ctx, buckets * sizeof(void *), "a plan");
    if (!users) return GDNN_OUT_OF_MEMORY;
    for (int32_t i = 0; i < plan->node_count; i++) {
        gdnn_node *node = plan->nodes[i];
        size_t at = (size_t)(gdnn_random_bits((uintptr_t)node->layer, 0) % buckets);
        while (users[at] && users[at]->layer != node->layer)
            at = (at + 1) % buckets;
        if (users[at]) users[at]->shares_weights = node->shares_weights = true;
        users[at] = node;
    }
    gdnn_deallocate(plan->ctx, users);
    return GDNN_OK;
}

gdnn_status gdnn_plan_build(gdnn_context *ctx, gdnn_plan *plan, gdnn_layer *root) {
    plan->ctx = ctx;
    plan->reorder.kind = &gdnn_reorder_kind;
    GDNN_TRY(plan_inputs(plan, root, &plan->outputs));
    GDNN_TRY(plan_layer(plan, root, &plan->outputs));
    GDNN_TRY(plan_outputs(plan));
    GDNN_TRY(find_shared_weights(plan));
    fuse_activations(plan);
    offer_poolings(plan);
    fold_scalings(plan);
    return gdnn_plan_assign_slots(plan);
}

void gdnn_plan_free(gdnn_plan *plan) {
    for (int32_t i = 0; i < plan->node_count; i++)
        gdnn_deallocate(plan->ctx, plan->nodes[i]);
    gdnn_deallocate(plan->ctx, plan->nodes);
    gdnn_deallocate(plan->ctx, plan->slot_at);
}
