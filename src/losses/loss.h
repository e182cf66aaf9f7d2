/* The interface that each kind of loss implements. */
#pragma once

#include "core/error.h"
#include "core/setting.h"
#include "core/tensor.h"

#define GDNN_LOSS_KEYS 8

/* The settings that every built-in loss has. */
#define GDNN_COMMON_LOSS_SETTINGS                              \
    GDNN_SETTING(GDNN_REDUCTION, GDNN_ZERO_OR_ONE, GDNN_MEAN), \
        GDNN_SETTING(GDNN_LOSS_SCALE, GDNN_ANY_FINITE, 1)

/* One evaluation. */
typedef struct gdnn_comparison {
    gdnn_context *ctx; /* the caller's, for threads and errors */
    const gdnn_loss *loss;
    const gdnn_shape *shape; /* of y */
    const gdnn_tensor *target;
    const gdnn_tensor *weights; /* of the examples, or NULL */
    const float *y;
    float *dy; /* or NULL */
} gdnn_comparison;

typedef struct gdnn_score {
    double value;
    double terms; /* what a mean divides by */
} gdnn_score;

typedef struct gdnn_loss_kind {
    const char *name;
    const gdnn_setting *settings;
    /* Refuses a target that does not fit `shape`. y and dy are not there yet. NULL takes any, or none. */
    gdnn_status (*check)(const gdnn_comparison *comparison);
    /* Fails only if a host's callback does. */
    gdnn_status (*evaluate)(const gdnn_comparison *comparison, gdnn_score *score);
} gdnn_loss_kind;

struct gdnn_loss {
    gdnn_context *ctx;
    const gdnn_loss_kind *kind;
    double settings[GDNN_LOSS_KEYS];
    gdnn_buffer converted; /* y and dy, for a host that holds them as F64 */
    float *class_weights;  /* of a cross-entropy, or NULL */
    int64_t class_count;
    gdnn_custom_loss_options host; /* of a custom loss */
};

gdnn_loss *gdnn_loss_create(gdnn_context *ctx, const gdnn_loss_kind *kind);

static inline double gdnn_loss_setting(const gdnn_loss *loss, enum gdnn_loss_key key) {
    return loss->settings[key - GDNN_REDUCTION];
}

/* What turns a sum of `terms` terms into the loss. The mean of none is 0. */
static inline double gdnn_loss_factor(const gdnn_loss *loss, double terms) {
    double scale = gdnn_loss_setting(loss, GDNN_LOSS_SCALE);
    if (gdnn_loss_setting(loss, GDNN_REDUCTION) == GDNN_SUM) return scale;
    return terms != 0 ? scale / terms : 0;
}

/* Refuses examples' weights that do not fit the batch. */
gdnn_status gdnn_check_example_weights(const gdnn_comparison *comparison);

/* Gives `count` terms, from `first` on, the weights of their examples. The batch has `terms` in all. */
void gdnn_spread_example_weights(const gdnn_comparison *comparison, int64_t terms, int64_t first,
                                 int64_t count, float *to);

/* Records that the label at position `at` is not a class. */
gdnn_status gdnn_bad_label(gdnn_context *ctx, const gdnn_tensor *labels, int64_t at, int64_t classes);

/* The two halves of gdnn_loss_eval(), for callers that hold y and dy as floats. */
gdnn_status gdnn_loss_check(const gdnn_comparison *comparison);
gdnn_status gdnn_loss_run(const gdnn_comparison *comparison, gdnn_score *score);
