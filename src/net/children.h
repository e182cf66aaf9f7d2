#pragma once

#include "net/layer.h"

/* The position of the child named by the first `length` bytes of `name`, or -1. Takes constant time. */
int32_t gdnn_find_child(const gdnn_layer *container, const char *name, size_t length);
