/* Batch norm's arithmetic on each channel's statistics, between the passes of kernels/channel.h. */
#pragma once

#include "kernels/table.h"

/* Each array has a float for each channel. */
typedef struct gdnn_batch_statistics {
    int64_t channels;
    float share; /* 1 over the number of values in a channel */
    float epsilon;
    const float *weight, *bias;        /* each may be NULL */
    float *centre, *excess, *variance; /* the mean is centre + excess */
    float *first, *second;             /* a pass's sums */
    float *scale, *shift, *gain;       /* a map's coefficients */
} gdnn_batch_statistics;

struct gdnn_batch_norm_kernels {
    /* From the sums, finds the excess and the variance. Returns false if the centre was too far off. */
    bool (*measure)(const gdnn_batch_statistics *s);
    /* Moves running statistics towards these, in the channels where they stay finite. Either may be NULL. */
    void (*track)(const gdnn_batch_statistics *s, float momentum, float unbias, float *mean, float *variance);
    /* Finds the scale and shift that normalise. */
    void (*prepare_forward)(const gdnn_batch_statistics *s);
    /* Turns the sums over dy into the bias's gradient and the weight's, and finds the map that gives dx. Its
     * gain needs no sums, and is all of dx when the statistics are constants. */
    void (*prepare_backward)(const gdnn_batch_statistics *s);
};
GDNN_KERNEL_TABLE(gdnn_batch_norm_kernels)
