/* A small classifier with all that a training step needs. Its handles are freed when the test ends. */
#pragma once

#include "support/tensors.h"

typedef struct trainer {
    gdnn_layer *model;
    gdnn_net *net;
    gdnn_loss *loss;
    gdnn_optimizer *adam;
    gdnn_tensor *x, *labels, *y, *dy;
} trainer;

/* dense, tanh, dense, from `width` features through as many to 3 classes. The data is the same each time. */
trainer make_trainer(gdnn_context *context, int64_t rows, int64_t width);

/* Forward, loss and backward. */
gdnn_status trainer_backward(const trainer *t);

/* gdnn_train_step(), or the four calls that it stands for. */
gdnn_status trainer_step(const trainer *t, bool fused);
