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
    gdnn_for(pass->ctx, op->output.count, GDNN_LINE, gdnn_pass_time(op->output.count, 4), run_range, &j);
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

#define KIND(text, FUNCTION)                                                                    \
    .name = (text), .traits.activation.function = GDNN_FUNCTION_##FUNCTION, .forward = forward, \
    .backward = backward

const gdnn_layer_kind gdnn_relu_kind = {KIND("relu", RELU), .declare = declare};
const gdnn_layer_kind gdnn_sigmoid_kind = {KIND("sigmoid", SIGMOID), .declare = declare};
const gdnn_layer_kind gdnn_tanh_kind = {KIND("tanh", TANH), .declare = declare};

gdnn_layer *gdnn_relu(gdnn_context *ctx) {
    return gdnn_layer_create(ctx, &gdnn_relu_kind, NULL);
}

gdnn_layer *gdnn_sigmoid(gdnn_context *ctx) {
    return gdnn_layer_create(ctx, &gdnn_sigmoid_kind, NULL);
}

gdnn_layer *gdnn_tanh(gdnn_context *ctx) {
    return gdnn_layer_create(ctx, &gdnn_tanh_kind, NULL);
}
