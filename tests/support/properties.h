/* What must hold for every model with one output. */
#pragma once

#include "support/tensors.h"

/* Makes a model in `context`. `row` is the caller's, to pick from a table. */
typedef gdnn_layer *model_maker(gdnn_context *context, int row);

/* Backward agrees with central differences, for a sample of the parameters and of the real inputs. */
void expect_right_gradients(gdnn_layer *model, int32_t input_count, gdnn_tensor *const *inputs);

/* A few steps give the same weights and predictions on 1, 2 and 5 threads, on each instruction set that
 * promises it, and fused or not. Every parameter moves, and after gdnn_net_reserve() nothing allocates. */
void expect_same_bits(model_maker *make, int row, int32_t input_count, gdnn_tensor *const *inputs);
