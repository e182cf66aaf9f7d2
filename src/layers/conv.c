/* Convolution and transposed convolution. Each is the other's backward, on the same weights. */
#include "gemm/conv.h"

#include "layers/window.h"

#include <math.h>

typedef struct conv {
    gdnn_window window;
    gdnn_shape output_padding;
    int64_t inputs, outputs, groups, no_bias;
} conv;

enum { WEIGHT, BIAS };

extern const gdnn_layer_kind gdnn_conv_kind, gdnn_conv_transpose_kind;

static bool is_transposed(const gdnn_layer *layer) {
    return layer->kind == &gdnn_conv_transpose_kind;
}

/* For a transposed layer, this is the plain convolution from its output to its input. */
static gdnn_convolution convolution_of(const gdnn_op *op) {
    const conv *c = op->config;
    const gdnn_shape *x = &op->inputs[0].shape, *y = &op->output.shape;
    if (is_transposed(op->layer))
        return (gdnn_convolution){gdnn_sweeps_of(&c->window, y, x), c->outputs, c->inputs,
                                  .groups = c->groups};
    gdnn_convolution convolution = {gdnn_sweeps_of(&c->window, x, y), c->inputs, c->outputs,
                                    .groups = c->groups};
    if (op->pooling && op->pooling->is_taken_over) {
        const gdnn_sweeps pool = gdnn_sweeps_of(op->pooling->config, y, y);
        convolution.pool_height = pool.down.size;
        convolution.pool_width = pool.across.size;
        convolution.choices = op->pooling->saved;
    }
    return convolution;
}

/* A pooling that does not fit the output is left to refuse it. */
static void consider_pooling(const gdnn_op *op) {
    const gdnn_window *pool = op->pooling->config;
    const gdnn_shape no_padding = {.rank = op->output.shape.rank - 2};
    op->pooling->is_taken_over = !is_transposed(op->layer) && gdnn_same_shape(&pool->size, &pool->stride) &&
                                 gdnn_same_shape(&pool->padding, &no_padding);
    const gdnn_convolution convolution = convolution_of(op);
    if (op->pooling->is_taken_over) op->pooling->is_taken_over = gdnn_conv_can_pool(&convolution);
}

static gdnn_status check_output_padding(const gdnn_layer *layer) {
    const conv *c = layer->config;
    GDNN_TRY(gdnn_check_window_list(layer->ctx, &c->window, "output_padding", &c->output_padding, 0));
    for (int32_t axis = 0; axis < c->output_padding.rank; axis++) {
        const int64_t more = c->output_padding.size[axis];
        const int64_t stride = c->window.stride.size[axis], dilation = c->window.dilation.size[axis];
        if (more && !is_transposed(layer))
            return gdnn_invalid(layer->ctx,
                                "only a transposed convolution takes output_padding, got %" PRId64, more);
        if (more >= gdnn_max(stride, dilation))
            return gdnn_invalid(layer->ctx,
                                "output_padding %" PRId64 " must be less than stride %" PRId64
                                " or dilation %" PRId64,
                                more, stride, dilation);
    }
    return GDNN_OK;
}

static gdnn_status declare(gdnn_layer *layer) {
    const conv *c = layer->config;
    GDNN_TRY(gdnn_check_size(layer->ctx, "inputs", c->inputs));
    GDNN_TRY(gdnn_check_size(layer->ctx, "outputs", c->outputs));
    GDNN_TRY(gdnn_check_size(layer->ctx, "groups", c->groups));
    if (c->inputs % c->groups || c->outputs % c->groups)
        return gdnn_invalid(layer->ctx,
                            "%" PRId64 " groups do not divide %" PRId64 " inputs and %" PRId64 " outputs",
                            c->groups, c->inputs, c->outputs);
    GDNN_TRY(gdnn_check_window(layer->ctx, &c->window));
    GDNN_TRY(check_output_padding(layer));

    const gdnn_shape *size = &c->window.size;
    const int64_t rows = is_transposed(layer) ? c->inputs : c->outputs,
                  others = is_transposed(layer) ? c->outputs : c->inputs;
    const gdnn_shape weight = {
        2 + size->rank, {rows, others / c->groups, size->size[0], size->rank == 2 ? size->size[1] : 0}};
    const float spread = (float)(1 / sqrt((double)weight.size[1] * (double)gdnn_shape_count(size)));
    GDNN_TRY(gdnn_declare_parameter(
        layer, (gdnn_parameter){"weight", weight, GDNN_IN_PANELS, .initial_spread = spread}));
    if (c->no_bias) return GDNN_OK;
    return gdnn_declare_parameter(layer,
                                  (gdnn_parameter){"bias", {1, {c->outputs}}, .initial_spread = spread});
}

static gdnn_status shape_transposed(gdnn_context *ctx, gdnn_op *op) {
    const conv *c = op->config;
    const gdnn_window *w = &c->window;
    const gdnn_shape *x = &op->inputs[0].shape;
    GDNN_TRY(gdnn_check_image(ctx, x, w->size.rank));
    for (int32_t axis = 0; axis < w->size.rank; axis++) {
        const int64_t steps = x->size[2 + axis] - 1, stride = w->stride.size[axis],
                      padding = w->padding.size[axis];
        if (steps > GDNN_MAX_ELEMENTS / stride)
            return gdnn_invalid(ctx, "stride %" PRId64 " on shape %s gives too many elements", stride,
                                gdnn_shape_text(x).text);
        const int64_t full = steps * stride + (w->size.size[axis] - 1) * w->dilation.size[axis] + 1 +
                             c->output_padding.size[axis];
        if (full <= 2 * padding)
            return gdnn_mismatch(ctx,
                                 "padding %" PRId64 " leaves none of the %" PRId64
                                 " positions that axis %" PRId32 " of shape %s gives",
                                 padding, full, 2 + axis, gdnn_shape_text(x).text);
        op->output.shape.size[2 + axis] = full - 2 * padding;
    }
    return GDNN_OK;
}

static gdnn_status shape(gdnn_context *ctx, gdnn_op *op) {
    const conv *c = op->config;
    const gdnn_shape *x = &op->inputs[0].shape;
    GDNN_TRY(is_transposed(op->layer) ? shape_transposed(ctx, op) : gdnn_shape_windows(ctx, op, &c->window));
    if (x->size[1] != c->inputs)
        return gdnn_mismatch(ctx, "takes %" PRId64 " channels, got %" PRId64 " in shape %s", c->inputs,
                             x->size[1], gdnn_shape_text(x).text);
    op->output.shape.size[1] = c->outputs;
    GDNN_TRY(gdnn_shape_check(ctx, &op->output.shape));
    if (op->pooling) consider_pooling(op);
    const gdnn_convolution convolution = convolution_of(op);
    op->scratch_bytes = gdnn_conv_scratch(&convolution);
    op->work_bytes = gdnn_conv_pass_work(&convolution, is_transposed(op->layer));
    op->backward_work_bytes = gdnn_conv_work(&convolution);
    return GDNN_OK;
}

static gdnn_status forward(const gdnn_pass *pass, const gdnn_op *op) {
    const conv *c = op->config;
    gdnn_convolution convolution = convolution_of(op);
    convolution.bfloat16 = pass->bfloat16;
    const gdnn_conv_pass convolve = {
        .transposed = is_transposed(op->layer),
        .from = op->inputs[0].data,
        .weights = op->parameters[WEIGHT].values,
        .bias = c->no_bias ? NULL : op->parameters[BIAS].values,
        .to = op->output.data,
        .scaling = op->scaling,
        .apply = op->apply,
        .work = pass->work,
    };
    gdnn_convolve(pass->ctx, &convolution, &convolve);
    return GDNN_OK;
}

static gdnn_status backward(const gdnn_pass *pass, const gdnn_op *op) {
    const conv *c = op->config;
    gdnn_convolution convolution = convolution_of(op);
    convolution.bfloat16 = pass->bfloat16;
    const bool transposed = is_transposed(op->layer);
    const float *x = op->inputs[0].data, *dy = op->output.gradient;
    gdnn_parameter *weight = &op->parameters[WEIGHT], *bias = &op->parameters[BIAS];
    if (!c->no_bias && gdnn_wants_gradient(pass, bias))
        gdnn_conv_bias_gradient(pass->ctx,
                                (convolution.pool_width ? op->pooling : op)->output.count / c->outputs,
                                c->outputs, dy, gdnn_claim_gradient(bias), bias->gradient, pass->work);
    if (gdnn_wants_gradient(pass, weight)) {
        const gdnn_conv_gradient gradient = {transposed ? dy : x, transposed ? x : dy, weight->gradient,
                                             gdnn_claim_gradient(weight), pass->work};
        gdnn_conv_weight_gradient(pass->ctx, &convolution, &gradient);
    }
    if (op->inputs[0].gradient) {
        const gdnn_conv_pass back = {
            .transposed = !transposed,
            .from = dy,
            .weights = weight->values,
            .to = op->inputs[0].gradient,
            .gate = op->gate,
            .work = pass->work,
        };
        gdnn_convolve(pass->ctx, &convolution, &back);
    }
    return GDNN_OK;
}

static const gdnn_field fields[] = {GDNN_FIELD(conv, inputs, INTEGER),
                                    GDNN_FIELD(conv, outputs, INTEGER),
                                    GDNN_WINDOW_FIELDS,
                                    GDNN_FIELD(conv, output_padding, LIST),
                                    GDNN_FIELD(conv, groups, INTEGER),
                                    GDNN_FIELD(conv, no_bias, FLAG),
                                    {0}};

#define KIND(text)                                                 \
    .name = (text), .config_size = sizeof(conv), .fields = fields, \
    .traits = {.keeps_inputs = true,                               \
               .takes_epilogues = true,                            \
               .takes_pooling = true,                              \
               .takes_scaling = true,                              \
               .order = GDNN_CHANNELS_LAST},                       \
    .declare = declare, .shape = shape, .forward = forward, .backward = backward

const gdnn_layer_kind gdnn_conv_kind = {KIND("conv")};
const gdnn_layer_kind gdnn_conv_transpose_kind = {KIND("conv_transpose")};

static gdnn_layer *create(gdnn_context *ctx, const gdnn_layer_kind *kind, int64_t inputs, int64_t outputs,
                          gdnn_shape size, const gdnn_conv_options *options) {
    if (!ctx) return NULL;
    gdnn_conv_options chosen = {0};
    if (gdnn_read_options(ctx, kind->name, options, &chosen, sizeof chosen)) return gdnn_no_handle(ctx);
    const gdnn_shape zeros = {size.rank, {0, 0}}, ones = {size.rank, {1, 1}};
    const gdnn_window window = {size, gdnn_window_list(chosen.stride, ones),
                                gdnn_window_list(chosen.padding, zeros),
                                gdnn_window_list(chosen.dilation, ones)};
    return gdnn_layer_create(ctx, kind,
                             &(conv){window, gdnn_window_list(chosen.output_padding, zeros), inputs, outputs,
                                     chosen.groups ? chosen.groups : 1, chosen.no_bias});
}

gdnn_layer *gdnn_conv1d(gdnn_context *ctx, int64_t inputs, int64_t outputs, int64_t size,
                        const gdnn_conv_options *options) {
    return create(ctx, &gdnn_conv_kind, inputs, outputs, (gdnn_shape){1, {size}}, options);
}

gdnn_layer *gdnn_conv2d(gdnn_context *ctx, int64_t inputs, int64_t outputs, int64_t height, int64_t width,
                        const gdnn_conv_options *options) {
    return create(ctx, &gdnn_conv_kind, inputs, outputs, (gdnn_shape){2, {height, width}}, options);
}

gdnn_layer *gdnn_conv_transpose1d(gdnn_context *ctx, int64_t inputs, int64_t outputs, int64_t size,
                                  const gdnn_conv_options *options) {
    return create(ctx, &gdnn_conv_transpose_kind, inputs, outputs, (gdnn_shape){1, {size}}, options);
}

gdnn_layer *gdnn_conv_transpose2d(gdnn_context *ctx, int64_t inputs, int64_t outputs, int64_t height,
                                  int64_t width, const gdnn_conv_options *options) {
    return create(ctx, &gdnn_conv_transpose_kind, inputs, outputs, (gdnn_shape){2, {height, width}}, options);
}
