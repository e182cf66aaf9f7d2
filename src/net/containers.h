/* What the sequential and the residual container share. */
#pragma once

#include "net/plan.h"

/* Plans a container's children one after another. */
gdnn_status gdnn_plan_chain(gdnn_plan *plan, gdnn_layer *layer, gdnn_flow *flow);
