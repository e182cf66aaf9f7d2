/* Losses that compare each element with its own target. */
#pragma once

#include "kernels/table.h"

typedef enum gdnn_measure { GDNN_SQUARED, GDNN_ABSOLUTE, GDNN_HUBER, GDNN_LOGISTIC } gdnn_measure;

typedef struct gdnn_distances {
    gdnn_measure measure;
    float delta; /* Huber's */
    float scale; /* of the gradient */
    int64_t count;
    const float *y, *target;
    const float *weights; /* of each term, or NULL */
    float *gradient;      /* or NULL */
} gdnn_distances;

struct gdnn_distance_kernels {
    /* Returns the sum of the terms, and writes its gradient. */
    float (*sum)(const gdnn_distances *distances);
};
GDNN_KERNEL_TABLE(gdnn_distance_kernels)
