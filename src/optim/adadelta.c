/* s = rho s + (1 - rho) g^2;  d = g sqrt((u + epsilon) / (s + epsilon));
 * u = rho u + (1 - rho) d^2;  w -= rate d */
#include "optim/optimizer.h"

static void describe(const gdnn_optimizer *optimizer, int64_t step, gdnn_update *update) {
    update->rule = GDNN_RULE_ADADELTA;
    update->square = gdnn_decaying(optimizer, GDNN_RHO);
    update->epsilon = (float)gdnn_optimizer_setting(optimizer, GDNN_EPSILON);
}

static const gdnn_setting settings[] = {
    GDNN_COMMON_OPTIMIZER_SETTINGS(0),
    GDNN_SETTING(GDNN_RHO, GDNN_UP_TO_ONE, 0.9),
    GDNN_SETTING(GDNN_EPSILON, GDNN_NOT_NEGATIVE, 1e-6),
    {0},
};

static const gdnn_optimizer_kind adadelta = {
    "adadelta", settings, {"square_avg", "acc_delta"}, .describe = describe};

gdnn_optimizer *gdnn_adadelta(gdnn_context *ctx, gdnn_layer *layer, double learning_rate) {
    return gdnn_optimizer_create(ctx, &adadelta, layer, learning_rate);
}
