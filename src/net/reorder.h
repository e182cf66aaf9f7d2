/* The operation that the planner puts between layers that take their channels in different places. */
#pragma once

#include "net/layer.h"

extern const gdnn_layer_kind gdnn_reorder_kind;
