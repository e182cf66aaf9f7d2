/* m = beta1 m + (1 - beta1) g;  s = beta2 s + (1 - beta2) g^2;
 * w -= rate (m / (1 - beta1^t)) / (sqrt(s / (1 - beta2^t)) + epsilon) */
#include "core/scalar.h"
#include "optim/optimizer.h"

#include <math.h>

static void describe(const gdnn_optimizer *optimizer, int64_t step, gdnn_update *update) {
    update->rule = GDNN_RULE_ADAM;
    update->mean = gdnn_decaying(optimizer, GDNN_BETA1);
    update->square = gdnn_decaying(optimizer, GDNN_BETA2);
    update->rate = (float)(1 / (1 - gdnn_power(gdnn_optimizer_setting(optimizer, GDNN_BETA1), step)));
    update->root_scale =
        (float)(1 / sqrt(1 - gdnn_power(gdnn_optimizer_setting(optimizer, GDNN_BETA2), step)));
    update->epsilon = (float)gdnn_optimizer_setting(optimizer, GDNN_EPSILON);
}

#define SETTINGS(decay)                                                                       \
    (const gdnn_setting[]) {                                                                  \
        GDNN_COMMON_OPTIMIZER_SETTINGS(decay), GDNN_SETTING(GDNN_BETA1, GDNN_BELOW_ONE, 0.9), \
            GDNN_SETTING(GDNN_BETA2, GDNN_BELOW_ONE, 0.999),                                  \
            GDNN_SETTING(GDNN_EPSILON, GDNN_NOT_NEGATIVE, 1e-8), {0},                         \
    }

static const gdnn_optimizer_kind adam = {
    "adam", SETTINGS(0), {"exp_avg", "exp_avg_sq"}, .describe = describe};
static const gdnn_optimizer_kind adamw = {
    "adamw", SETTINGS(0.01), {"exp_avg", "exp_avg_sq"}, .decouples_decay = true, .describe = describe};

gdnn_optimizer *gdnn_adam(gdnn_context *ctx, gdnn_layer *layer, double learning_rate) {
    return gdnn_optimizer_create(ctx, &adam, layer, learning_rate);
}

gdnn_optimizer *gdnn_adamw(gdnn_context *ctx, gdnn_layer *layer, double learning_rate) {
    return gdnn_optimizer_create(ctx, &adamw, layer, learning_rate);
}
