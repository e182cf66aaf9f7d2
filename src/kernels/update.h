/* The optimizers' rules, each one pass over weights, gradient and state. */
#pragma once

#include "kernels/table.h"

typedef enum gdnn_rule {
    GDNN_RULE_DESCENT,
    GDNN_RULE_MOMENTUM,
    GDNN_RULE_NESTEROV,
    GDNN_RULE_LION,
    GDNN_RULE_RMSPROP, /* and AdaGrad, which keeps all of its mean square and adds all of the new one */
    GDNN_RULE_RMSPROP_MOMENTUM,
    GDNN_RULE_ADADELTA,
    GDNN_RULE_ADAM,
} gdnn_rule;

#define GDNN_MAX_STATES 2

static inline int gdnn_rule_states(gdnn_rule rule) {
    return rule == GDNN_RULE_DESCENT ? 0 : rule < GDNN_RULE_RMSPROP_MOMENTUM ? 1 : 2;
}

/* A running average: new = keep old + take sample. */
typedef struct gdnn_average {
    float keep, take;
} gdnn_average;

/* One step of one parameter. */
typedef struct gdnn_update {
    gdnn_rule rule;
    float rate;
    float penalty; /* weight decay that joins the gradient */
    float shrink;  /* what decoupled weight decay leaves of a weight */
    gdnn_average mean, square;
    gdnn_average blend; /* Lion's, of the mean and the gradient */
    float root_scale;   /* Adam's correction of the root mean square */
    float epsilon;
    float *weights, *state[GDNN_MAX_STATES];
} gdnn_update;

struct gdnn_update_kernels {
    /* Updates `count` weights from `offset` on. `gradient` is that of the first. */
    void (*apply)(const gdnn_update *update, int64_t offset, int64_t count, const float *gradient);
    /* The same for `rows` rows of `width` weights, whole cache lines, whose gradient is column[i] row[j]. */
    void (*apply_outer)(const gdnn_update *update, int64_t offset, int64_t rows, int64_t width,
                        const float *column, const float *row);
};
GDNN_KERNEL_TABLE(gdnn_update_kernels)
