/* What the suites of single layers share. */
#pragma once

#include "support/machine.h"
#include "support/models.h"
#include "support/properties.h"

#include <math.h>

static inline double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static inline gdnn_tensor *random_like(const gdnn_tensor *tensor) {
    return random_tensor(gdnn_tensor_rank(tensor), gdnn_tensor_shape(tensor));
}

static inline gdnn_tensor *zeros(int32_t rank, const int64_t *shape) {
    return KEEP(gdnn_tensor_create(ctx, GDNN_F32, rank, shape));
}

/* An upsampling by 1 changes nothing but where the channels lie for the layer after it. */
static inline gdnn_layer *to_channels_last(gdnn_context *context) {
    return gdnn_upsample(context, 1);
}

/* A forward and a backward, and what they gave. */
typedef struct round_trip {
    gdnn_tensor *y, *dy, *dx;
} round_trip;

/* Draws dy at random. The layer's gradients are afterwards those of this pass alone. */
static inline round_trip run_round_trip(gdnn_layer *layer, const gdnn_tensor *x, int32_t flags) {
    gdnn_net *net = gdnn_net_create(ctx, layer);
    round_trip trip = {empty_tensor(), NULL, empty_tensor()};
    OK(gdnn_discard_gradients(layer) || gdnn_forward_many(net, 1, &x, 1, &trip.y, flags));
    trip.dy = random_like(trip.y);
    OK(gdnn_backward(net, trip.dy, trip.dx));
    gdnn_net_free(net);
    return trip;
}

/* Takes over the layer. */
static inline gdnn_status try_predict(gdnn_layer *layer, const gdnn_tensor *x) {
    return gdnn_predict(KEEP(gdnn_net_create(ctx, KEEP(layer))), x, empty_tensor());
}

/* Sets a vector of the layer to values within 1 of `middle`, and returns them. */
static inline const float *randomise(gdnn_layer *layer, const char *name, int64_t count, float middle) {
    gdnn_tensor *values = random_tensor(SHAPE(count));
    for (int64_t i = 0; i < count; i++)
        floats(values)[i] += middle;
    OK(gdnn_write_parameter(layer, name, values));
    return floats(values);
}
