#include "kernels/activation.h"

#include "kernels/functions.h"

/* Beyond this, each gate below is exactly 0 or 1. Stopping there keeps infinity from meeting that 0. */
#define SATURATED 128

/* gelu_tanh(x) = x sigmoid(x (LINEAR + CUBIC x^2)), since 1 + tanh(u) = 2 sigmoid(2 u). */
#define GELU_LINEAR 1.59576912F  /* 2 sqrt(2 / pi) */
#define GELU_CUBIC 0.0713548163F /* 0.044715 times that */

INLINE vec saturate(vec x) {
    return vec_min(vec_splat(SATURATED), vec_max(vec_splat(-SATURATED), x));
}

INLINE vec gated(vec x, vec gate) {
    return vec_max(vec_splat(-SATURATED), x) * gate;
}

INLINE vec gelu_tanh_argument(vec x) {
    return x * vec_fma(x * x, vec_splat(GELU_CUBIC), vec_splat(GELU_LINEAR));
}

/* The derivative of x sigmoid(u), given u and x du/dx. */
INLINE vec gated_slope(vec u, vec x_du) {
    vec small = vec_exp(-vec_abs(u)), large = 1 / (small + 1), lesser = small * large;
    return vec_fma(x_du, lesser * large, vec_if_at_most(vec_zero(), u, large, lesser));
}

INLINE vec gelu_tanh_slope(vec x) {
    return gated_slope(gelu_tanh_argument(x),
                       x * vec_fma(x * x, vec_splat(3 * GELU_CUBIC), vec_splat(GELU_LINEAR)));
}

/* x Phi(x) = relu(x) - |x| Phi(-|x|) */
INLINE vec gelu(vec x) {
    const vec a = vec_within_bell(x);
    return vec_fma(-(a * vec_tail_over_bell(a)), vec_bell(a), vec_relu(x));
}

/* Phi(x) + x phi(x). The slopes at x and -x add up to 1. */
INLINE vec gelu_slope(vec x) {
    const float peak_density = 0.398942280F; /* 1 / sqrt(2 pi) */
    const vec a = vec_within_bell(x);
    const vec left = vec_bell(a) * vec_fma(a, vec_splat(-peak_density), vec_tail_over_bell(a));
    return vec_if_at_most(x, vec_zero(), left, 1 - left);
}

INLINE vec value_of(gdnn_activation f, vec x) {
    switch (f.function) {
    case GDNN_FUNCTION_RELU: return vec_relu(x);
    case GDNN_FUNCTION_SIGMOID: return vec_sigmoid(x);
    case GDNN_FUNCTION_TANH: return vec_tanh(x);
    case GDNN_FUNCTION_LEAKY_RELU: return vec_if_at_most(x, vec_zero(), x * f.coefficient, x);
    case GDNN_FUNCTION_ELU: return vec_if_at_most(x, vec_zero(), vec_expm1(-vec_abs(x)) * f.coefficient, x);
    case GDNN_FUNCTION_GELU: return gelu(x);
    case GDNN_FUNCTION_GELU_TANH: return gated(x, vec_sigmoid(gelu_tanh_argument(x)));
    case GDNN_FUNCTION_SILU: return gated(x, vec_sigmoid(x));
    case GDNN_FUNCTION_SOFTPLUS: return vec_relu(x) + vec_log1p(vec_exp(-vec_abs(x)));
    default: return x;
    }
}

INLINE vec gradient_of(gdnn_activation f, vec kept, vec dy) {
    switch (f.function) {
    case GDNN_FUNCTION_RELU: return vec_relu_gradient(kept, dy);
    case GDNN_FUNCTION_SIGMOID: return dy * (1 - kept) * kept;
    case GDNN_FUNCTION_TANH: return dy * vec_fma(-kept, kept, vec_splat(1));
    case GDNN_FUNCTION_LEAKY_RELU: return vec_if_at_most(kept, vec_zero(), dy * f.coefficient, dy);
    case GDNN_FUNCTION_ELU:
        return vec_if_at_most(kept, vec_zero(), dy * f.coefficient * vec_exp(-vec_abs(kept)), dy);
    case GDNN_FUNCTION_GELU: return dy * gelu_slope(kept);
    case GDNN_FUNCTION_GELU_TANH: return dy * gelu_tanh_slope(saturate(kept));
    case GDNN_FUNCTION_SILU: return dy * gated_slope(kept, saturate(kept));
    case GDNN_FUNCTION_SOFTPLUS: return dy * vec_sigmoid(kept);
    default: return dy;
    }
}

/* With no dy, computes values; with one, gradients. */
INLINE void sweep(gdnn_activation f, gdnn_patch patch, bool derive, const float *x, const float *dy,
                  float *result) {
    if (patch.stride == patch.columns) patch = (gdnn_patch){1, patch.rows * patch.columns, 0};
    /* A product's epilogue goes from panel to panel. The array that the product did not touch is cold. */
    const int64_t next_panel = patch.rows > 1 ? patch.columns : 0;
    for (int64_t row = 0; row < patch.rows; row++) {
        int64_t end = row * patch.stride + patch.columns;
        for (int64_t i = row * patch.stride; i < end; i += LANES) {
            if (next_panel) __builtin_prefetch((derive ? x : result) + i + next_panel);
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
        CASE(GDNN_FUNCTION_LEAKY_RELU);
        CASE(GDNN_FUNCTION_ELU);
        CASE(GDNN_FUNCTION_GELU);
        CASE(GDNN_FUNCTION_GELU_TANH);
        CASE(GDNN_FUNCTION_SILU);
        CASE(GDNN_FUNCTION_SOFTPLUS);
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
