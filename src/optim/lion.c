/* w -= rate sign(beta1 m + (1 - beta1) g);  m = beta2 m + (1 - beta2) g */
#include "optim/optimizer.h"

static void describe(const gdnn_optimizer *optimizer, int64_t step, gdnn_update *update) {
    update->rule = GDNN_RULE_LION;
    update->blend = gdnn_decaying(optimizer, GDNN_BETA1);
    update->mean = gdnn_decaying(optimizer, GDNN_BETA2);
}

static const gdnn_setting settings[] = {
    GDNN_COMMON_OPTIMIZER_SETTINGS(0),
    GDNN_SETTING(GDNN_BETA1, GDNN_BELOW_ONE, 0.9),
    GDNN_SETTING(GDNN_BETA2, GDNN_BELOW_ONE, 0.99),
    {0},
};

static const gdnn_optimizer_kind lion = {
    "lion", settings, {"exp_avg"}, .decouples_decay = true, .describe = describe};

gdnn_optimizer *gdnn_lion(gdnn_context *ctx, gdnn_layer *layer, double learning_rate) {
    return gdnn_optimizer_create(ctx, &lion, layer, learning_rate);
}
