/* Adam's rule, which Muon uses too. */
#pragma once

#include "optim/optimizer.h"

#define GDNN_ADAM_SETTINGS(decay)                                                         \
    GDNN_COMMON_OPTIMIZER_SETTINGS(decay), GDNN_SETTING(GDNN_BETA1, GDNN_BELOW_ONE, 0.9), \
        GDNN_SETTING(GDNN_BETA2, GDNN_BELOW_ONE, 0.999), GDNN_SETTING(GDNN_EPSILON, GDNN_NOT_NEGATIVE, 1e-8)

void gdnn_describe_adam(const gdnn_optimizer *optimizer, int64_t step, gdnn_update *update);
