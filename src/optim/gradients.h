/* Passes over the gradients that a step would consume. */
#pragma once

#include "net/catalog.h"

static inline bool gdnn_is_due(const gdnn_parameter *parameter) {
    return parameter->pending && !parameter->frozen;
}

typedef struct gdnn_sweep {
    const gdnn_catalog *catalog;
    /* Is given stretches of the catalog's parameter `index`, on any thread. */
    void (*visit)(const struct gdnn_sweep *sweep, int64_t index, gdnn_range stretch);
    /* Optional. Whether a table's untouched rows are to be visited too. */
    bool (*wants_all_rows)(const struct gdnn_sweep *sweep, int64_t index);
    int64_t passes; /* the cost of a visit, as for gdnn_pass_time() */
    gdnn_isa isa;
    void *user;
} gdnn_sweep;

/* Returns how many floats it visited. */
int64_t gdnn_sweep_gradients(gdnn_context *ctx, const gdnn_sweep *sweep);

/* A limit of FLT_MAX does nothing. */
void gdnn_clamp_gradients(gdnn_context *ctx, const gdnn_catalog *catalog, double limit);
/* Returns the norm that they had. */
double gdnn_limit_gradient_norm(gdnn_context *ctx, const gdnn_catalog *catalog, double limit);

/* The Euclidean norm, which does not overflow. */
double gdnn_norm(gdnn_context *ctx, int64_t count, const float *x);
/* Multiplies by a factor that may be too small for a float, as one over a huge norm is. */
void gdnn_shrink(gdnn_isa isa, int64_t count, float *x, double factor);
