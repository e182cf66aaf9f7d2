/* The interface that each kind of optimizer implements, and the stages of a step. */
#pragma once

#include "core/setting.h"
#include "kernels/update.h"
#include "net/catalog.h"

#include <float.h>

#define GDNN_OPTIMIZER_KEYS 16

/* The settings that every optimizer has. */
#define GDNN_COMMON_OPTIMIZER_SETTINGS(decay)                      \
    GDNN_SETTING(GDNN_LEARNING_RATE, GDNN_NOT_NEGATIVE, 0),        \
        GDNN_SETTING(GDNN_WEIGHT_DECAY, GDNN_NOT_NEGATIVE, decay), \
        GDNN_SETTING(GDNN_CLIP_NORM, GDNN_NOT_NEGATIVE, FLT_MAX),  \
        GDNN_SETTING(GDNN_CLIP_VALUE, GDNN_NOT_NEGATIVE, FLT_MAX), \
        GDNN_SETTING(GDNN_STEP_COUNT, GDNN_COUNT, 0),              \
        GDNN_SETTING(GDNN_PLATEAU_BEST, GDNN_ANY_FINITE, FLT_MAX), \
        GDNN_SETTING(GDNN_PLATEAU_COUNT, GDNN_COUNT, 0)

typedef struct gdnn_slot gdnn_slot;
typedef struct gdnn_group gdnn_group;

typedef struct gdnn_optimizer_kind {
    const char *name;
    const gdnn_setting *settings;
    const char *state_names[GDNN_MAX_STATES]; /* PyTorch's */
    bool decouples_decay;
    /* Fills in the rule and its constants for a parameter's `step`-th step, counting from 1. The rate is 1 to
     * begin with, and is multiplied by the parameter's afterwards. */
    void (*describe)(const gdnn_optimizer *optimizer, int64_t step, gdnn_update *update);
    /* For a kind that treats weight matrices whole, keeping one state for each. The first makes room for one.
     * The second replaces its gradient, and amends its update to match. */
    gdnn_status (*reserve)(gdnn_context *ctx, gdnn_optimizer *optimizer, const gdnn_parameter *matrix);
    void (*redirect)(gdnn_context *ctx, const gdnn_optimizer *optimizer, gdnn_slot *slot);
} gdnn_optimizer_kind;

/* What an optimizer keeps for one parameter. */
struct gdnn_slot {
    gdnn_parameter *parameter;
    int64_t steps;
    double rate_scale;
    double weight_decay; /* or -1 to follow the optimizer's */
    gdnn_update update;  /* of the step in hand. Its `state` lasts, and is NULL until a rule needs it. */
};

struct gdnn_optimizer {
    gdnn_context *ctx;
    const gdnn_optimizer_kind *kind;
    gdnn_layer *layer;
    gdnn_catalog *catalog;
    gdnn_slot *slots; /* one for each of the catalog's `parameters` */
    double settings[GDNN_OPTIMIZER_KEYS];
    gdnn_buffer work;  /* for `redirect` */
    gdnn_group *group; /* or NULL, unless it is distributed */

    gdnn_update described;  /* the latest result of `describe`, which most parameters share */
    int64_t described_step; /* 0 if there is none */
};

gdnn_optimizer *gdnn_optimizer_create(gdnn_context *ctx, const gdnn_optimizer_kind *kind, gdnn_layer *layer,
                                      double learning_rate);

static inline double gdnn_optimizer_setting(const gdnn_optimizer *optimizer, enum gdnn_optimizer_key key) {
    return optimizer->settings[key - GDNN_LEARNING_RATE];
}

/* An average that keeps the share given by setting `key`, and takes the rest. */
static inline gdnn_average gdnn_decaying(const gdnn_optimizer *optimizer, enum gdnn_optimizer_key key) {
    double keep = gdnn_optimizer_setting(optimizer, key);
    return (gdnn_average){(float)keep, (float)(1 - keep)};
}

static inline double gdnn_slot_rate(const gdnn_optimizer *optimizer, const gdnn_slot *slot) {
    return gdnn_optimizer_setting(optimizer, GDNN_LEARNING_RATE) * slot->rate_scale;
}

static inline bool gdnn_is_redirected(const gdnn_optimizer *optimizer, const gdnn_parameter *parameter) {
    return optimizer->kind->redirect && parameter->shape.rank >= 2 && parameter->count &&
           !parameter->is_table;
}

/* Whether a parameter's update needs nothing but its own gradient, a piece at a time. */
bool gdnn_updates_piecewise(const gdnn_optimizer *optimizer);

/* Makes sure of the memory that a step in `ctx` needs. */
gdnn_status gdnn_optimizer_reserve_work(gdnn_context *ctx, gdnn_optimizer *optimizer);

/* The same for a step that is taken alone, which a distributed optimizer refuses. */
gdnn_status gdnn_optimizer_reserve(gdnn_context *ctx, gdnn_optimizer *optimizer);

/* The slot of a parameter that this optimizer updates, or NULL. */
gdnn_slot *gdnn_optimizer_slot(const gdnn_optimizer *optimizer, const gdnn_parameter *parameter);

/* A step, in the caller's context. `admit` decides whether it goes ahead, and rolls back if not; with
 * `more_to_come` it does not mind finding no gradient. Then `advance` counts one parameter's step and gives
 * its update, for those that the caller applies itself, and `finish` does all that have a gradient. */
gdnn_status gdnn_optimizer_admit(gdnn_context *ctx, gdnn_optimizer *optimizer, bool more_to_come);
const gdnn_update *gdnn_optimizer_advance(gdnn_optimizer *optimizer, gdnn_slot *slot);
void gdnn_optimizer_finish(gdnn_context *ctx, gdnn_optimizer *optimizer);
