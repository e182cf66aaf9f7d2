#pragma once

#include "net/plan.h"

extern const gdnn_layer_kind gdnn_sequential_kind;

/* Plans a container's children one after another. */
gdnn_status gdnn_plan_chain(gdnn_plan *plan, gdnn_layer *layer, gdnn_flow *flow);
