/* What the normalising layers share: their weight and bias, and sums over chunks of rows. */
#pragma once

#include "net/layer.h"

typedef struct gdnn_affine {
    gdnn_parameter *weight, *bias; /* each may be NULL */
} gdnn_affine;

/* Declares them as the layer's first parameters. */
gdnn_status gdnn_declare_affine(gdnn_layer *layer, int64_t size, bool no_affine, bool no_bias);

static inline gdnn_affine gdnn_affine_of(const gdnn_op *op, bool no_affine, bool no_bias) {
    return (gdnn_affine){no_affine ? NULL : &op->parameters[0],
                         no_affine || no_bias ? NULL : &op->parameters[1]};
}

static inline const float *gdnn_values_of(const gdnn_parameter *parameter) {
    return parameter ? parameter->values : NULL;
}

bool gdnn_affine_wants_gradient(const gdnn_pass *pass, gdnn_affine affine);

/* Gives each the gradient that it wants: the sum of `count` rows of its terms, `stride` apart. */
void gdnn_affine_take_gradients(const gdnn_pass *pass, gdnn_affine affine, int64_t count, int64_t stride,
                                const float *of_weight, const float *of_bias);

/* The chunks that a sum over rows is cut into, whatever the number of threads. Never fewer for a larger
 * input. */
int32_t gdnn_chunk_count(int64_t rows, int64_t width);
