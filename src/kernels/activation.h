/* Functions of one element, and their derivatives. */
#pragma once

#include "kernels/table.h"

typedef enum gdnn_function {
    GDNN_FUNCTION_NONE,
    GDNN_FUNCTION_RELU,
    GDNN_FUNCTION_SIGMOID,
    GDNN_FUNCTION_TANH,
    GDNN_FUNCTION_LEAKY_RELU,
    GDNN_FUNCTION_ELU,
    GDNN_FUNCTION_GELU,
    GDNN_FUNCTION_GELU_TANH,
    GDNN_FUNCTION_SILU,
    GDNN_FUNCTION_SOFTPLUS,
} gdnn_function;

typedef struct gdnn_activation {
    gdnn_function function;
    float coefficient; /* of the functions that have one */
} gdnn_activation;

/* Whether the derivative is computed from the output, so that the input need not be kept. */
static inline bool gdnn_derives_from_output(gdnn_function function) {
    return function <= GDNN_FUNCTION_TANH;
}

/* A rectangle within arrays that share one stride. */
typedef struct gdnn_patch {
    int64_t rows, columns, stride;
} gdnn_patch;

struct gdnn_activation_kernels {
    /* y = f(x). They may be one array. */
    void (*apply)(gdnn_activation f, const gdnn_patch *patch, const float *x, float *y);
    /* dx = dy f'. `kept` is f's output or input, as gdnn_derives_from_output() says; a leaky ReLU whose slope
     * is not negative takes either. dx may be dy. */
    void (*derive)(gdnn_activation f, const gdnn_patch *patch, const float *kept, const float *dy, float *dx);
};
GDNN_KERNEL_TABLE(gdnn_activation_kernels)
