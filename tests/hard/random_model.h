/* Models of random layers, shapes and wiring, and data for them. A recipe always gives the same model. The
 * handles made here are freed when the test ends. */
#pragma once

#include "support/tensors.h"

typedef struct recipe {
    uint64_t seed;
    bool one_output;     /* as a loss needs */
    bool smooth;         /* no layer has a kink */
    bool differentiable; /* all real inputs are F32, and no row of a table is kept from its gradient */
    bool isolated;       /* the same function, but with a view after each layer, which nothing fuses across */
} recipe;

enum { MOST_AXES = 5 };

/* An array that flows through a model. */
typedef struct port {
    int32_t rank;
    int64_t size[MOST_AXES]; /* the first is -1, for any batch */
    int64_t limit;           /* of indices, or 0 for real numbers */
} port;

/* A layer, with what it takes and gives. */
typedef struct piece {
    gdnn_layer *layer;
    int32_t input_count, output_count;
    port inputs[GDNN_MAX_PORTS], outputs[GDNN_MAX_PORTS];
} piece;

typedef struct random_model {
    piece whole;
    int32_t dtypes[GDNN_MAX_PORTS]; /* of the inputs */
    int64_t least_batch;            /* that training takes */
    int64_t batch;                  /* that suits its size */
} random_model;

/* Some parameters and buffers may be frozen, but never all. This reseeds random_float(). */
random_model *draw_model(gdnn_context *context, recipe r);

/* Random values for a port, as F32 or I32 if `dtype` is 0. */
gdnn_tensor *draw_values(port p, int64_t batch, int32_t dtype);

/* Lists the layers, their options and wiring, and what is frozen, on the standard error. */
void print_model(const random_model *model);

static inline bool one_in(int64_t count) {
    return !random_below(count);
}

static inline int64_t random_between(int64_t least, int64_t most) {
    return least + random_below(most - least + 1);
}
