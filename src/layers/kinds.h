#pragma once

#include "net/layer.h"

/* All that a file may name, and then NULL. */
extern const gdnn_layer_kind *const gdnn_kinds[];

/* The kind of layer that files call `name`, or NULL. */
const gdnn_layer_kind *gdnn_find_kind(const char *name);
