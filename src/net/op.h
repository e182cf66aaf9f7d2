/* What a leaf layer sees of the net that runs it. */
#pragma once

#include "gemm/gemm.h"
#include "kernels/finish.h"
#include "net/parameter.h"

/* An input or the output of an operation. All data is contiguous. */
typedef struct gdnn_port {
    gdnn_shape shape;
    int64_t count;
    bool channels_last;  /* (batch, channels, ...) lies as (batch, ..., channels) */
    float *data;         /* int32_t for an input that takes indices */
    float *gradient;     /* an output's is read; an input's is overwritten, or is NULL if it is not wanted */
    int64_t index_limit; /* set by the shape rule: each of an input's indices is checked to be below it */
} gdnn_port;

/* One use of a leaf in a net. */
typedef struct gdnn_op {
    const gdnn_layer *layer;
    const void *config;         /* the layer's */
    gdnn_parameter *parameters; /* likewise */
    int32_t input_count;
    gdnn_port *inputs;
    gdnn_port output;

    /* Memory that the shape rule asks for. No size may be larger for a smaller batch or sequence. */
    size_t saved_bytes;         /* from forward until the last backward */
    size_t work_bytes;          /* within one forward or backward: gdnn_pass.work */
    size_t backward_work_bytes; /* in its place if backward needs more, which predicting then goes without */
    size_t scratch_bytes;       /* for each thread: gdnn_scratch() */
    void *saved;                /* NULL when predicting */

    struct gdnn_state *state; /* that the net carries for a layer with `state_names` */

    /* For a layer that takes epilogues: a neighbour's activation, on the output and on input 0's gradient. */
    gdnn_epilogue apply, gate;

    /* For a layer that takes a scaling: when predicting, what its reader does, before `apply`. */
    gdnn_scaling scaling;

    /* For a layer that takes pooling: a max pooling that alone reads its output, after `apply`. If the shape
     * rule sets that one's `is_taken_over`, the output and its gradient are kept pooled, at the start of
     * their arrays, and the pooling only passes them on. */
    struct gdnn_op *pooling;
    bool is_taken_over;
} gdnn_op;

/* One run through the net. */
typedef struct gdnn_pass {
    gdnn_context *ctx;
    bool training;            /* dropout and batch statistics apply; backward sees its forward's value */
    bool parameter_gradients; /* are wanted from this backward */
    uint64_t random_key;      /* of this operation in this forward, and in its backward */
    void *work;
    bool bfloat16; /* products are to use it where they gain */
} gdnn_pass;

/* Whether backward is to give this parameter a gradient. */
static inline bool gdnn_wants_gradient(const gdnn_pass *pass, const gdnn_parameter *parameter) {
    return pass->parameter_gradients && gdnn_is_trained(parameter);
}

/* Marks the gradient as written. Returns whether to add to what is there, rather than overwrite it. */
static inline bool gdnn_claim_gradient(gdnn_parameter *parameter) {
    bool add = parameter->pending;
    parameter->pending = true;
    parameter->surely_finite = false;
    return add;
}

/* Floats to write at a time, so that an activation finds them in L1. */
#define GDNN_PIECE 2048

/* Runs gdnn_op.apply over a range of the output. */
void gdnn_apply_activation(gdnn_isa isa, const gdnn_op *op, gdnn_range range);

/* Hooks that kinds share: a shape rule for inputs that must be alike, and a forward that sums them. */
gdnn_status gdnn_shape_of_equals(gdnn_context *ctx, gdnn_op *op);
gdnn_status gdnn_add_inputs(const gdnn_pass *pass, const gdnn_op *op);
