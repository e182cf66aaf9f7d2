/* m = beta1 m + (1 - beta1) g;  s = beta2 s + (1 - beta2) g^2;
 * w -= rate (m / (1 - beta1^t)) / (sqrt(s / (1 - beta2^t)) + epsilon) */
#include "optim/adam.h"

#include "core/scalar.h"

#include <math.h>

void gdnn_describe_adam(const gdnn_optimizer *optimizer, int64_t step, gdnn_update *update) {
    update->rule = GDNN_RULE_ADAM;
    update->mean = gdnn_decaying(optimizer, GDNN_BETA1);
    update->square = gdnn_decaying(optimizer, GDNN_BETA2);
    update->rate = (float)(1 / (1 - gdnn_power(gdnn_optimizer_setting(optimizer, GDNN_BETA1), step)));
    update->root_scale =
        (float)(1 / sqrt(1 - gdnn_power(gdnn_optimizer_setting(optimizer, GDNN_BETA2), step)));
    update->epsilon = (float)gdnn_optimizer_setting(optimizer, GDNN_EPSILON);
}

static const gdnn_setting adam_settings[] = {GDNN_ADAM_SETTINGS(0), {0}};
static const gdnn_setting adamw_settings[] = {GDNN_ADAM_SETTINGS(0.01), {0}};

static const gdnn_optimizer_kind adam = {
    "adam", adam_settings, {"exp_avg", "exp_avg_sq"}, .describe = gdnn_describe_adam};
static const gdnn_optimizer_kind adamw = {"adamw",
                                          adamw_settings,
                                          {"exp_avg", "exp_avg_sq"},
                                          .decouples_decay = true,
                                          .describe = gdnn_describe_adam};

gdnn_optimizer *gdnn_adam(gdnn_context *ctx, gdnn_layer *layer, double learning_rate) {
    return gdnn_optimizer_create(ctx, &adam, layer, learning_rate);
}

gdnn_optimizer *gdnn_adamw(gdnn_context *ctx, gdnn_layer *layer, double learning_rate) {
    return gdnn_optimizer_create(ctx, &adamw, layer, learning_rate);
}
