/* A custom layer, y = gain x, that counts its calls and can be told to go wrong. */
#pragma once

#include "support/tensors.h"

#define FIRST_GAIN 1.5F

typedef struct gain_probe {
    int forwards, training_forwards, backwards, input_gradients, gain_gradients, releases;
    int32_t shape_result, forward_result, backward_result;
    float input_error, gain_error; /* relative, in the gradients */
    float noise;                   /* in the output */
    void (*on_call)(void);         /* runs in each callback but `release` */
} gain_probe;

/* The layer's name is "amplifier", and its parameter's "gain". This clears `probe`, which must be static,
 * since a layer that is kept outlives the test's body. */
gdnn_layer *gain_layer(gdnn_context *context, gain_probe *probe);
