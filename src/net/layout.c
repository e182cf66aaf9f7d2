/* Shapes, and offsets in the arena, for the inputs at hand. */
#include "net/plan.h"

#include <string.h>

void gdnn_plan_set_input(gdnn_plan *plan, int32_t input, const gdnn_shape *shape) {
    gdnn_port *port = &plan->nodes[input]->op.output;
    if (plan->shaped && gdnn_same_shape(&port->shape, shape)) return;
    port->shape = *shape;
    port->count = gdnn_shape_count(shape);
    plan->shaped = false;
}

/* No memory bounds such an array, yet a layer's loops would run along its other axes. */
static gdnn_status refuse_vast_and_empty(gdnn_context *ctx, const gdnn_port *port) {
    if (port->count) return GDNN_OK;
    int64_t others = 1;
    for (int32_t axis = 0; axis < port->shape.rank; axis++)
        others *= gdnn_max(1, port->shape.size[axis]);
    if (others <= 1 << 28) return GDNN_OK;
    return gdnn_mismatch(ctx, "the other sizes of an empty array may multiply to at most 2^28, got shape %s",
                         gdnn_shape_text(&port->shape).text);
}

static gdnn_status shape_node(gdnn_context *ctx, gdnn_node *node) {
    gdnn_op *op = &node->op;
    for (int32_t e = 0; e < op->input_count; e++)
        op->inputs[e] = node->edges[e].source->op.output;
    op->output.shape = op->inputs[0].shape;
    if (node->layer && node->layer->kind->shape) {
        GDNN_TRY(node->layer->kind->shape(ctx, op));
        GDNN_TRY(gdnn_shape_check(ctx, &op->output.shape));
    }
    op->output.count = gdnn_shape_count(&op->output.shape);
    return GDNN_OK;
}

static void fit(gdnn_plan *plan, const gdnn_storage *storage, int64_t count) {
    if (storage->home != storage) return;
    size_t bytes = gdnn_bytes(count, sizeof(float));
    if (plan->slot_at[storage->slot] < bytes) plan->slot_at[storage->slot] = bytes;
}

static void place_arrays(gdnn_plan *plan, gdnn_mode mode) {
    memset(plan->slot_at, 0, (size_t)plan->slot_count[mode] * sizeof *plan->slot_at);
    size_t end = 0, work_bytes = 0;
    plan->scratch_bytes = 0;
    for (int32_t i = 0; i < plan->node_count; i++) {
        gdnn_node *node = plan->nodes[i];
        const gdnn_op *op = &node->op;
        if (work_bytes < op->work_bytes) work_bytes = op->work_bytes;
        if (plan->scratch_bytes < op->scratch_bytes) plan->scratch_bytes = op->scratch_bytes;
        fit(plan, &node->data[mode], op->output.count);
        if (mode == GDNN_PREDICTING) continue;
        if (work_bytes < op->backward_work_bytes) work_bytes = op->backward_work_bytes;
        fit(plan, &node->gradient, op->output.count);
        for (int32_t e = 0; e < op->input_count; e++)
            fit(plan, &node->edges[e].partial, op->inputs[e].count);
        node->saved_at = end;
        end = gdnn_bytes_after(end, op->saved_bytes);
    }
    for (int32_t slot = 0; slot < plan->slot_count[mode]; slot++) { /* sizes become offsets */
        size_t bytes = plan->slot_at[slot];
        plan->slot_at[slot] = end;
        end = gdnn_bytes_after(end, bytes);
    }
    plan->work_at = end;
    plan->arena_bytes = gdnn_bytes_after(end, work_bytes);
    plan->mode = mode;
}

static gdnn_status shape_nodes(gdnn_plan *plan) {
    for (int32_t i = plan->input_count; i < plan->node_count; i++) {
        gdnn_node *node = plan->nodes[i];
        gdnn_status status = shape_node(plan->ctx, node);
        if (status) return gdnn_blame(plan->ctx, status, node->path, node->layer);
    }
    for (int32_t i = 0; i < plan->node_count; i++) { /* second, as a layer's own refusal says more */
        const gdnn_node *node = plan->nodes[i];
        gdnn_status status = refuse_vast_and_empty(plan->ctx, &node->op.output);
        if (status) return node->layer ? gdnn_blame(plan->ctx, status, node->path, node->layer) : status;
    }
    plan->shaped = true;
    return GDNN_OK;
}

gdnn_status gdnn_plan_lay_out(gdnn_plan *plan, gdnn_mode mode) {
    if (plan->shaped && plan->mode == mode) return GDNN_OK;
    if (!plan->shaped) GDNN_TRY(shape_nodes(plan));
    place_arrays(plan, mode);
    return GDNN_OK;
}
