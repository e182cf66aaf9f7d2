/* s += g^2;  w -= rate g / (sqrt(s) + epsilon) */
#include "optim/optimizer.h"

static void describe(const gdnn_optimizer *optimizer, int64_t step, gdnn_update *update) {
    update->rule = GDNN_RULE_RMSPROP;
    update->square = (gdnn_average){1, 1};
    update->epsilon = (float)gdnn_optimizer_setting(optimizer, GDNN_EPSILON);
}

static const gdnn_setting settings[] = {
    GDNN_COMMON_OPTIMIZER_SETTINGS(0),
    GDNN_SETTING(GDNN_EPSILON, GDNN_NOT_NEGATIVE, 1e-10),
    {0},
};

static const gdnn_optimizer_kind adagrad = {"adagrad", settings, {"sum"}, .describe = describe};

gdnn_optimizer *gdnn_adagrad(gdnn_context *ctx, gdnn_layer *layer, double learning_rate) {
    return gdnn_optimizer_create(ctx, &adagrad, layer, learning_rate);
}
