#include "support/tensors.h"

/* y = gain x, whose backward multiplies the gain's gradient by `*user`. */
static int32_t forward(void *user, const gdnn_tensor *const *x, const gdnn_tensor *const *gain,
                       gdnn_tensor *y, int32_t training) {
    for (int64_t i = 0; i < gdnn_tensor_count(y); i++)
        floats(y)[i] = *floats(*gain) * floats(*x)[i];
    return 0;
}

static int32_t backward(void *user, const gdnn_tensor *const *x, const gdnn_tensor *const *gain,
                        const gdnn_tensor *y, const gdnn_tensor *dy, gdnn_tensor *const *dx,
                        gdnn_tensor *const *dgain) {
    *floats(*dgain) = 0;
    for (int64_t i = 0; i < gdnn_tensor_count(y); i++) {
        floats(*dx)[i] = *floats(*gain) * floats(dy)[i];
        *floats(*dgain) += floats(*x)[i] * floats(dy)[i] * *(float *)user;
    }
    return 0;
}

TEST(the_checker_passes_a_shared_custom_layer_until_it_is_wrong) {
    float factor = 1;
    const gdnn_custom_layer_options options = {sizeof options, .user = &factor, .forward = forward,
                                               .backward = backward};
    const gdnn_tensor *gain = tensor_of((float[]){1.5F}, SHAPE(1)), *x = random_tensor(SHAPE(6, 4));
    gdnn_layer *own = gdnn_custom_layer(ctx, &options, 1, (const char *[]){"gain"}, &gain);
    gdnn_layer *first = gdnn_dense(ctx, 4, 9, NULL);
    gdnn_layer *model = KEEP(CHAIN(ctx, first, own, gdnn_relu(ctx), gdnn_dropout(ctx, 0.2),
                                   gdnn_layer_retain(own), gdnn_log_softmax(ctx)));
    OK(gdnn_check_gradients(model, KEEP(gdnn_mse(ctx)), 1, &x, random_tensor(SHAPE(6, 9)), 0.01, NULL));
    factor = 1.1F;
    FAILS(gdnn_check_gradients(model, NULL, 1, &x, NULL, 0.01, NULL), GDNN_WRONG_GRADIENT, "1.gain");
}
