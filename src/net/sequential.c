#include "net/containers.h"

gdnn_status gdnn_plan_chain(gdnn_plan *plan, gdnn_layer *layer, gdnn_flow *flow) {
    for (int32_t i = 0; i < layer->child_count; i++)
        GDNN_TRY(gdnn_plan_child(plan, &layer->children[i], flow));
    return GDNN_OK;
}

const gdnn_layer_kind gdnn_sequential_kind = {.name = "sequential", .expand = gdnn_plan_chain};

gdnn_layer *gdnn_sequential(gdnn_context *ctx) {
    return gdnn_layer_create(ctx, &gdnn_sequential_kind, NULL);
}
