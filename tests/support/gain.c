#include "support/gain.h"

static int32_t shape(void *user, const gdnn_tensor *const *x, int32_t *rank, int64_t *sizes) {
    const gain_probe *probe = user;
    if (probe->on_call) probe->on_call();
    *rank = gdnn_tensor_rank(*x);
    memcpy(sizes, gdnn_tensor_shape(*x), *rank * sizeof *sizes);
    return probe->shape_result;
}

static int32_t forward(void *user, const gdnn_tensor *const *x, const gdnn_tensor *const *gain,
                       gdnn_tensor *y, int32_t training) {
    gain_probe *probe = user;
    if (probe->on_call) probe->on_call();
    probe->forwards++;
    probe->training_forwards += training;
    for (int64_t i = 0; i < gdnn_tensor_count(y); i++) {
        floats(y)[i] = *floats(*gain) * floats(*x)[i];
        if (probe->noise != 0) floats(y)[i] += probe->noise * random_float();
    }
    return probe->forward_result;
}

static int32_t backward(void *user, const gdnn_tensor *const *x, const gdnn_tensor *const *gain,
                        const gdnn_tensor *y, const gdnn_tensor *dy, gdnn_tensor *const *dx,
                        gdnn_tensor *const *gain_gradient) {
    gain_probe *probe = user;
    if (probe->on_call) probe->on_call();
    probe->backwards++;
    probe->input_gradients += *dx != NULL;
    probe->gain_gradients += *gain_gradient != NULL;
    double sum = 0;
    for (int64_t i = 0; i < gdnn_tensor_count(y); i++) {
        if (*dx) floats(*dx)[i] = *floats(*gain) * floats(dy)[i] * (1 + probe->input_error);
        sum += (double)floats(*x)[i] * floats(dy)[i];
    }
    if (*gain_gradient) *floats(*gain_gradient) = (float)sum * (1 + probe->gain_error);
    return probe->backward_result;
}

static void release(void *user) {
    ((gain_probe *)user)->releases++;
}

gdnn_layer *gain_layer(gdnn_context *context, gain_probe *probe) {
    *probe = (gain_probe){0};
    const gdnn_custom_layer_options options = {sizeof options, 1,       "amplifier", probe,
                                               shape,          forward, backward,    release};
    const float first = FIRST_GAIN;
    gdnn_tensor *gain = gdnn_tensor_wrap_const(context, GDNN_F32, SHAPE(1), &first);
    gdnn_layer *layer =
        gdnn_custom_layer(context, 1, (const char *[]){"gain"}, (const gdnn_tensor *[]){gain}, &options);
    gdnn_tensor_free(gain);
    return layer;
}
