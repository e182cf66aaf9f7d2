/* Layers that apply a function to each element. Next to a product they become its epilogues, and this file's
 * forward and backward do not run. */
#include "core/parallel.h"
#include "net/layer.h"

typedef struct job {
    const struct gdnn_activation_kernels *kernels;
    gdnn_activation f;
    const float *x, *dy;
    float *result;
} job;

static void run_range(const void *argument, gdnn_range range, int32_t part) {
    const job *j = argument;
    const gdnn_patch patch = {1, range.end - range.first, 0};
    if (j->dy)
        j->kernels->derive(j->f, &patch, j->x + range.first, j->dy + range.first, j->result + range.first);
    else
        j->kernels->apply(j->f, &patch, j->x + range.first, j->result + range.first);
}

static gdnn_status run(const gdnn_pass *pass, const gdnn_op *op, const float *x, const float *dy,
                       float *result) {
    job j = {gdnn_activation_kernels(pass->ctx->isa), op->layer->traits.activation, x, dy, result};
    const bool is_linear = j.f.function == GDNN_FUNCTION_RELU || j.f.function == GDNN_FUNCTION_LEAKY_RELU;
    gdnn_for(pass->ctx, op->output.count, GDNN_LINE, gdnn_pass_time(op->output.count, is_linear ? 3 : 8),
             run_range, &j);
    return GDNN_OK;
}

static gdnn_status forward(const gdnn_pass *pass, const gdnn_op *op) {
    return run(pass, op, op->inputs[0].data, NULL, op->output.data);
}

static gdnn_status backward(const gdnn_pass *pass, const gdnn_op *op) {
    const float *kept = op->layer->traits.keeps_output ? op->output.data : op->inputs[0].data;
    return run(pass, op, kept, op->output.gradient, op->inputs[0].gradient);
}

static gdnn_status declare(gdnn_layer *layer) {
    layer->traits.keeps_output = gdnn_derives_from_output(layer->traits.activation.function);
    layer->traits.keeps_inputs = !layer->traits.keeps_output;
    return GDNN_OK;
}

typedef struct leaky_relu {
    double slope;
} leaky_relu;

typedef struct elu {
    double alpha;
} elu;

static gdnn_status declare_leaky_relu(gdnn_layer *layer) {
    const leaky_relu *config = layer->config;
    layer->traits.activation.coefficient = (float)config->slope;
    layer->traits.keeps_inputs = config->slope < 0; /* otherwise the output has the input's sign */
    layer->traits.keeps_output = !layer->traits.keeps_inputs;
    return GDNN_OK;
}

static gdnn_status declare_elu(gdnn_layer *layer) {
    const elu *config = layer->config;
    layer->traits.activation.coefficient = (float)config->alpha;
    return declare(layer);
}

#define KIND(text, FUNCTION)                                                \
    .name = (text), .traits.activation.function = GDNN_FUNCTION_##FUNCTION, \
    .traits.order = GDNN_EITHER_ORDER, .forward = forward, .backward = backward

const gdnn_layer_kind gdnn_relu_kind = {KIND("relu", RELU), .declare = declare};
const gdnn_layer_kind gdnn_sigmoid_kind = {KIND("sigmoid", SIGMOID), .declare = declare};
const gdnn_layer_kind gdnn_tanh_kind = {KIND("tanh", TANH), .declare = declare};
const gdnn_layer_kind gdnn_gelu_kind = {KIND("gelu", GELU), .declare = declare};
const gdnn_layer_kind gdnn_gelu_tanh_kind = {KIND("gelu_tanh", GELU_TANH), .declare = declare};
const gdnn_layer_kind gdnn_silu_kind = {KIND("silu", SILU), .declare = declare};
const gdnn_layer_kind gdnn_softplus_kind = {KIND("softplus", SOFTPLUS), .declare = declare};

const gdnn_layer_kind gdnn_leaky_relu_kind = {
    KIND("leaky_relu", LEAKY_RELU),
    .config_size = sizeof(leaky_relu),
    .fields = (const gdnn_field[]){GDNN_REAL_FIELD(leaky_relu, slope, GDNN_ANY_FINITE, 0), {0}},
    .declare = declare_leaky_relu,
};

const gdnn_layer_kind gdnn_elu_kind = {
    KIND("elu", ELU),
    .config_size = sizeof(elu),
    .fields = (const gdnn_field[]){GDNN_REAL_FIELD(elu, alpha, GDNN_ANY_FINITE, 0), {0}},
    .declare = declare_elu,
};

gdnn_layer *gdnn_relu(gdnn_context *ctx) {
    return gdnn_layer_create(ctx, &gdnn_relu_kind, NULL);
}

gdnn_layer *gdnn_sigmoid(gdnn_context *ctx) {
    return gdnn_layer_create(ctx, &gdnn_sigmoid_kind, NULL);
}

gdnn_layer *gdnn_tanh(gdnn_context *ctx) {
    return gdnn_layer_create(ctx, &gdnn_tanh_kind, NULL);
}

gdnn_layer *gdnn_leaky_relu(gdnn_context *ctx, double slope) {
    return gdnn_layer_create(ctx, &gdnn_leaky_relu_kind, &(leaky_relu){slope});
}

gdnn_layer *gdnn_elu(gdnn_context *ctx, double alpha) {
    return gdnn_layer_create(ctx, &gdnn_elu_kind, &(elu){alpha});
}

gdnn_layer *gdnn_gelu(gdnn_context *ctx) {
    return gdnn_layer_create(ctx, &gdnn_gelu_kind, NULL);
}

gdnn_layer *gdnn_gelu_tanh(gdnn_context *ctx) {
    return gdnn_layer_create(ctx, &gdnn_gelu_tanh_kind, NULL);
}

gdnn_layer *gdnn_silu(gdnn_context *ctx) {
    return gdnn_layer_create(ctx, &gdnn_silu_kind, NULL);
}

gdnn_layer *gdnn_softplus(gdnn_context *ctx) {
    return gdnn_layer_create(ctx, &gdnn_softplus_kind, NULL);
}
