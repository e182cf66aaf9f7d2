/* s = alpha s + (1 - alpha) g^2;  v = momentum v + g / (sqrt(s) + epsilon);  w -= rate v */
#include "optim/optimizer.h"

static void describe(const gdnn_optimizer *optimizer, int64_t step, gdnn_update *update) {
    const double momentum = gdnn_optimizer_setting(optimizer, GDNN_MOMENTUM);
    update->rule = momentum == 0 ? GDNN_RULE_RMSPROP : GDNN_RULE_RMSPROP_MOMENTUM;
    update->mean = (gdnn_average){(float)momentum, 1};
    update->square = gdnn_decaying(optimizer, GDNN_ALPHA);
    update->epsilon = (float)gdnn_optimizer_setting(optimizer, GDNN_EPSILON);
}

static const gdnn_setting settings[] = {
    GDNN_COMMON_OPTIMIZER_SETTINGS(0),
    GDNN_SETTING(GDNN_ALPHA, GDNN_BELOW_ONE, 0.99),
    GDNN_SETTING(GDNN_MOMENTUM, GDNN_UP_TO_ONE, 0),
    GDNN_SETTING(GDNN_EPSILON, GDNN_NOT_NEGATIVE, 1e-8),
    {0},
};

static const gdnn_optimizer_kind rmsprop = {
    "rmsprop", settings, {"square_avg", "momentum_buffer"}, .describe = describe};

gdnn_optimizer *gdnn_rmsprop(gdnn_context *ctx, gdnn_layer *layer, double learning_rate) {
    return gdnn_optimizer_create(ctx, &rmsprop, layer, learning_rate);
}
