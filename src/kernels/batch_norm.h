/* Batch norm's arithmetic on each channel's statistics, between the passes of kernels/channel.h. */
#pragma once

#include "kernels/channel.h"

/* Each array has a float for each channel. */
typedef struct gdnn_batch_statistics {
    int64_t channels;
    float share; /* 1 over the number of values in a channel */
    float epsilon;
    const float *weight, *bias;           /* each may be NULL */
    float *centre, *excess, *variance;    /* the mean is centre + excess */
    float *first, *second;                /* a pass's sums */
    float *scale, *shift, *gain, *factor; /* a map's coefficients */
} gdnn_batch_statistics;

/* The arrays that last from forward to backward, and the rest. */
enum { GDNN_KEPT_ARRAYS = 3, GDNN_PASSING_ARRAYS = 6 };

/* Lays out both kinds, each array `stride` floats after the last. */
static inline void gdnn_place_arrays(gdnn_batch_statistics *s, float *kept, float *passing, int64_t stride) {
    s->centre = kept;
    s->excess = kept + stride;
    s->variance = kept + 2 * stride;
    s->first = passing;
    s->second = passing + stride;
    s->scale = passing + 2 * stride;
    s->shift = passing + 3 * stride;
    s->gain = passing + 4 * stride;
    s->factor = passing + 5 * stride;
}

/* The two passes over the data. In forward, `dy` is NULL. */
static inline gdnn_channel_pass gdnn_summing_pass(const gdnn_batch_statistics *s, const float *x,
                                                  const float *dy) {
    return (gdnn_channel_pass){x, dy, s->centre, .first = s->first, .second = s->second};
}

static inline gdnn_channel_pass gdnn_mapping_pass(const gdnn_batch_statistics *s, const float *x,
                                                  const float *dy, float *result) {
    return (gdnn_channel_pass){
        x, dy, s->centre, s->scale, s->shift, dy ? s->gain : NULL, dy ? s->factor : NULL, .result = result};
}

struct gdnn_batch_norm_kernels {
    /* From the sums, finds the excess and the variance. Returns false if the centre was too far off. */
    bool (*measure)(const gdnn_batch_statistics *s);
    /* Moves running statistics towards these, wherever they stay finite. `variance` may be NULL. */
    void (*track)(const gdnn_batch_statistics *s, float momentum, float unbias, float *mean, float *variance);
    /* Finds the scale and shift that normalise. */
    void (*prepare_forward)(const gdnn_batch_statistics *s);
    /* Turns the sums over dy into the bias's gradient and the weight's, and finds the map that gives dx. */
    void (*prepare_backward)(const gdnn_batch_statistics *s);
};
GDNN_KERNEL_TABLE(gdnn_batch_norm_kernels)
