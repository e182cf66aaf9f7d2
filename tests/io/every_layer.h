/* A small model around each kind of layer that a file can hold, with options that are not the defaults. Add
 * rows at the end: version_1/layers.safetensors holds the first ones. This needs no test harness, and checks
 * nothing: a failure shows in the context, and in what uses the handles. */
#pragma once

#include <gdnn.h>

#define LAYER_ROWS 51

/* Each has parameters, and one output. */
gdnn_layer *layer_of_row(gdnn_context *context, int row);

typedef struct row_inputs {
    int32_t count;
    const gdnn_tensor *tensors[2];
} row_inputs;

/* The same values each time. */
row_inputs inputs_of_row(gdnn_context *context, int row);
void free_inputs(const row_inputs *inputs);
