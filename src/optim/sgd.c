/* v = momentum v + g;  w -= rate v,  or with Nesterov's look-ahead  w -= rate (g + momentum v) */
#include "optim/optimizer.h"

static void describe(const gdnn_optimizer *optimizer, int64_t step, gdnn_update *update) {
    const double momentum = gdnn_optimizer_setting(optimizer, GDNN_MOMENTUM);
    const bool nesterov = gdnn_optimizer_setting(optimizer, GDNN_NESTEROV) != 0;
    update->rule = momentum == 0 ? GDNN_RULE_DESCENT : nesterov ? GDNN_RULE_NESTEROV : GDNN_RULE_MOMENTUM;
    update->mean = (gdnn_average){(float)momentum, 1};
}

static const gdnn_setting settings[] = {
    GDNN_COMMON_OPTIMIZER_SETTINGS(0),
    GDNN_SETTING(GDNN_MOMENTUM, GDNN_UP_TO_ONE, 0),
    GDNN_SETTING(GDNN_NESTEROV, GDNN_ZERO_OR_ONE, 0),
    {0},
};

static const gdnn_optimizer_kind sgd = {"sgd", settings, {"momentum_buffer"}, .describe = describe};

gdnn_optimizer *gdnn_sgd(gdnn_context *ctx, gdnn_layer *layer, double learning_rate) {
    return gdnn_optimizer_create(ctx, &sgd, layer, learning_rate);
}
