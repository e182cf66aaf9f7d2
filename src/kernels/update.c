#include "kernels/update.h"

#include "kernels/matrix.h"
#include "simd/vec.h"

INLINE vec advance(gdnn_average average, float *state, vec sample) {
    vec result = vec_fma(vec_load(state), vec_splat(average.keep), sample * average.take);
    vec_store(state, result);
    return result;
}

/* Advances the state at `i`, and returns the direction to descend along. */
INLINE vec direction(gdnn_rule rule, const gdnn_update *u, int64_t i, vec g) {
    switch (rule) {
    case GDNN_RULE_MOMENTUM: return advance(u->mean, u->state[0] + i, g);
    case GDNN_RULE_NESTEROV: return vec_fma(advance(u->mean, u->state[0] + i, g), vec_splat(u->mean.keep), g);
    case GDNN_RULE_RMSPROP:
    case GDNN_RULE_RMSPROP_MOMENTUM: {
        vec scaled = g / (vec_sqrt(advance(u->square, u->state[0] + i, g * g)) + u->epsilon);
        return rule == GDNN_RULE_RMSPROP ? scaled : advance(u->mean, u->state[1] + i, scaled);
    }
    case GDNN_RULE_ADADELTA: {
        vec square = advance(u->square, u->state[0] + i, g * g);
        vec delta = g * vec_sqrt((vec_load(u->state[1] + i) + u->epsilon) / (square + u->epsilon));
        advance(u->square, u->state[1] + i, delta * delta);
        return delta;
    }
    case GDNN_RULE_ADAM: {
        vec mean = advance(u->mean, u->state[0] + i, g);
        vec root = vec_sqrt(advance(u->square, u->state[1] + i, g * g));
        return mean / vec_fma(root, vec_splat(u->root_scale), vec_splat(u->epsilon));
    }
    case GDNN_RULE_LION: {
        vec blend = vec_fma(vec_load(u->state[0] + i), vec_splat(u->blend.keep), g * u->blend.take);
        advance(u->mean, u->state[0] + i, g);
        return vec_if_at_most(vec_abs(blend), vec_zero(), vec_zero(), vec_with_sign_of(vec_splat(1), blend));
    }
    default: return g;
    }
}

INLINE void update_vector(gdnn_rule rule, bool decays, const gdnn_update *u, int64_t i, vec g) {
    vec weight = vec_load(u->weights + i);
    vec step = direction(rule, u, i, decays ? vec_fma(weight, vec_splat(u->penalty), g) : g);
    vec_store(u->weights + i, vec_fma(step, vec_splat(-u->rate), decays ? weight * u->shrink : weight));
}

/* The gradient of `rows` rows of `width` weights: column[i] row[j] if `outer`, or else one `row`. */
typedef struct gradient {
    bool outer;
    int64_t rows, width;
    const float *column, *row;
} gradient;

INLINE void sweep(gdnn_rule rule, bool decays, const gdnn_update *u, int64_t offset, gradient g) {
    if (!g.outer) {
        for (int64_t j = 0; j < g.width; j += LANES)
            update_vector(rule, decays, u, offset + j, vec_load(g.row + j));
        return;
    }
    /* Upwards, since the forward product ended at the bottom and the next starts at the top. */
    for (int64_t i = g.rows - 1; i >= 0; i--) {
        const float factor = g.column[i];
        if (rule == GDNN_RULE_DESCENT && !decays && g.width == GDNN_PANEL) {
            if (factor == 0) continue;
            UNROLL
            for (int j = 0; j < GDNN_PANEL; j += LANES)
                update_vector(rule, decays, u, offset + i * GDNN_PANEL + j, vec_load(g.row + j) * factor);
            continue;
        }
        for (int64_t j = 0; j < g.width; j += LANES)
            update_vector(rule, decays, u, offset + i * g.width + j, vec_load(g.row + j) * factor);
    }
}

/* Gives each rule a loop of its own. `u` is a copy, which stores cannot alias. */
INLINE void dispatch(gdnn_update u, int64_t offset, gradient g) {
    if (u.rule == GDNN_RULE_DESCENT && u.penalty == 0 && u.shrink == 1) { /* here decay would double the work */
        sweep(GDNN_RULE_DESCENT, false, &u, offset, g);
        return;
    }
#define CASE(rule) \
    case rule: sweep(rule, true, &u, offset, g); break
    switch (u.rule) {
        CASE(GDNN_RULE_DESCENT);
        CASE(GDNN_RULE_MOMENTUM);
        CASE(GDNN_RULE_NESTEROV);
        CASE(GDNN_RULE_RMSPROP);
        CASE(GDNN_RULE_RMSPROP_MOMENTUM);
        CASE(GDNN_RULE_ADADELTA);
        CASE(GDNN_RULE_ADAM);
        CASE(GDNN_RULE_LION);
    }
#undef CASE
}

static void apply(const gdnn_update *update, int64_t offset, int64_t count, const float *values) {
    dispatch(*update, offset, (gradient){.width = count, .row = values});
}

static void apply_outer(const gdnn_update *update, int64_t offset, int64_t rows, int64_t width,
                        const float *column, const float *row) {
    dispatch(*update, offset, (gradient){true, rows, width, column, row});
}

const struct gdnn_update_kernels FOR_THIS_ISA(gdnn_update_kernels) = {apply, apply_outer};
