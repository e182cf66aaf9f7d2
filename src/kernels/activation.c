#include "kernels/activation.h"

#include "kernels/functions.h"

INLINE vec value_of(gdnn_activation f, vec x) {
    switch (f.function) {
    case GDNN_FUNCTION_RELU: return vec_relu(x);
    case GDNN_FUNCTION_SIGMOID: return vec_sigmoid(x);
    case GDNN_FUNCTION_TANH: return vec_tanh(x);
    default: return x;
    }
}

INLINE vec gradient_of(gdnn_activation f, vec kept, vec dy) {
    switch (f.function) {
    case GDNN_FUNCTION_RELU: return vec_relu_gradient(kept, dy);
    case GDNN_FUNCTION_SIGMOID: return dy * (1 - kept) * kept;
    case GDNN_FUNCTION_TANH: return dy * vec_fma(-kept, kept, vec_splat(1));
    default: return dy;
    }
}

/* With no dy, computes values; with one, gradients. */
INLINE void sweep(gdnn_activation f, gdnn_patch patch, bool derive, const float *x, const float *dy,
                  float *result) {
    if (patch.stride == patch.columns) patch = (gdnn_patch){1, patch.rows * patch.columns, 0};
    for (int64_t row = 0; row < patch.rows; row++) {
        int64_t end = row * patch.stride + patch.columns;
        for (int64_t i = row * patch.stride; i < end; i += LANES) {
            vec in = vec_load_up_to(x + i, end - i);
            vec out = derive ? gradient_of(f, in, vec_load_up_to(dy + i, end - i)) : value_of(f, in);
            vec_store_up_to(result + i, end - i, out);
        }
    }
}

/* Gives each function a loop of its own. */
INLINE void dispatch(gdnn_activation f, gdnn_patch patch, bool derive, const float *x, const float *dy,
                     float *result) {
#define CASE(function) \
    case function: sweep((gdnn_activation){function, f.coefficient}, patch, derive, x, dy, result); break
    switch (f.function) {
        CASE(GDNN_FUNCTION_NONE);
        CASE(GDNN_FUNCTION_RELU);
        CASE(GDNN_FUNCTION_SIGMOID);
        CASE(GDNN_FUNCTION_TANH);
    }
#undef CASE
}

static void apply(gdnn_activation f, const gdnn_patch *patch, const float *x, float *y) {
    dispatch(f, *patch, false, x, NULL, y);
}

static void derive(gdnn_activation f, const gdnn_patch *patch, const float *kept, const float *dy,
                   float *dx) {
    dispatch(f, *patch, true, kept, dy, dx);
}

const struct gdnn_activation_kernels FOR_THIS_ISA(gdnn_activation_kernels) = {apply, derive};
