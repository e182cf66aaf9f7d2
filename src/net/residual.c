#include "net/containers.h"

/* The sum is the container's own operation, and the only part of it that `shape` and `forward` see. */
static gdnn_status expand(gdnn_plan *plan, gdnn_layer *layer, gdnn_flow *flow) {
    gdnn_node *input = flow->nodes[0];
    GDNN_TRY(gdnn_plan_chain(plan, layer, flow));
    if (flow->count != 1)
        return gdnn_blame(plan->ctx, gdnn_invalid(plan->ctx, "its layers must end in one output"),
                          plan->path.text, layer);
    flow->nodes[flow->count++] = input;
    return gdnn_plan_operation(plan, layer, flow);
}

const gdnn_layer_kind gdnn_residual_kind = {
    .name = "residual",
    .traits = {.least_inputs = 1,
               .passes_gradient = true,
               .takes_activation = true,
               .order = GDNN_EITHER_ORDER},
    .shape = gdnn_shape_of_equals,
    .forward = gdnn_add_inputs,
    .expand = expand,
};

gdnn_layer *gdnn_residual(gdnn_context *ctx) {
    return gdnn_layer_create(ctx, &gdnn_residual_kind, NULL);
}
