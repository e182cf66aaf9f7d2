#pragma once

#include "net/layer.h"

/* The kind of layer that files call `name`, or NULL. */
const gdnn_layer_kind *gdnn_find_kind(const char *name);
