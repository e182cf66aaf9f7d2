/* Questions about a model and its results. The handles made here are freed when the test ends. */
#pragma once

#include "support/tensors.h"

/* The prediction of a new net. */
gdnn_tensor *prediction_of(gdnn_layer *model, const gdnn_tensor *x);

gdnn_tensor *parameter_of(gdnn_layer *model, const char *name);
gdnn_tensor *gradient_of(gdnn_layer *model, const char *name);

bool same_floats(const gdnn_tensor *a, const gdnn_tensor *b);
bool all_equal_to(const gdnn_tensor *tensor, float value);
