/* y = x scale + shift for each channel, from buffers. */
#include "layers/channels.h"

typedef struct scale_shift {
    int64_t channels;
} scale_shift;

enum { SCALE, SHIFT };

static gdnn_status declare(gdnn_layer *layer) {
    const scale_shift *s = layer->config;
    GDNN_TRY(gdnn_check_size(layer->ctx, "channels", s->channels));
    GDNN_TRY(gdnn_declare_parameter(
        layer, (gdnn_parameter){"scale", {1, {s->channels}}, .is_buffer = true, .initial_value = 1}));
    return gdnn_declare_parameter(layer, (gdnn_parameter){"shift", {1, {s->channels}}, .is_buffer = true});
}

static gdnn_status shape(gdnn_context *ctx, gdnn_op *op) {
    const scale_shift *s = op->config;
    return gdnn_shape_channels(ctx, op, s->channels);
}

static gdnn_status run(const gdnn_pass *pass, const gdnn_op *op, const float *from, const float *shift,
                       float *to) {
    const gdnn_channel_pass map = {
        .x = from, .scale = op->parameters[SCALE].values, .shift = shift, .result = to};
    gdnn_channel_map(pass->ctx, gdnn_channels_of(op), &map, pass->work);
    return GDNN_OK;
}

static gdnn_status forward(const gdnn_pass *pass, const gdnn_op *op) {
    return run(pass, op, op->inputs[0].data, op->parameters[SHIFT].values, op->output.data);
}

static gdnn_status backward(const gdnn_pass *pass, const gdnn_op *op) {
    return run(pass, op, op->output.gradient, NULL, op->inputs[0].gradient);
}

const gdnn_layer_kind gdnn_scale_shift_kind = {
    .name = "scale_shift",
    .config_size = sizeof(scale_shift),
    .fields = (const gdnn_field[]){GDNN_FIELD(scale_shift, channels, INTEGER), {0}},
    .traits = {.order = GDNN_EITHER_ORDER},
    .declare = declare,
    .shape = shape,
    .forward = forward,
    .backward = backward,
};

gdnn_layer *gdnn_scale_shift(gdnn_context *ctx, int64_t channels) {
    return gdnn_layer_create(ctx, &gdnn_scale_shift_kind, &(scale_shift){channels});
}
