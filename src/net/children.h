/* Finding what a container holds by name. */
#pragma once

#include "net/layer.h"

/* The position of the child named by the first `length` bytes of `name`, or -1. Takes constant time. */
int32_t gdnn_find_child(const gdnn_layer *container, const char *name, size_t length);

/* The parameter or buffer under a dotted name, or NULL. A container that failed to add a child holds none. */
gdnn_parameter *gdnn_find_parameter(const gdnn_layer *layer, const char *name);
