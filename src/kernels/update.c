#include "kernels/update.h"

#include "kernels/matrix.h"
#include "simd/vec.h"

/* A vector's worth of a parameter: from offset `i`, with `left` floats remaining. */
typedef struct place {
    int64_t i, left;
} place;

INLINE vec load(const float *array, place at) {
    return vec_load_up_to(array + at.i, at.left);
}

INLINE vec advance(gdnn_average average, float *state, place at, vec sample) {
    vec result = vec_fma(load(state, at), vec_splat(average.keep), sample * average.take);
    vec_store_up_to(state + at.i, at.left, result);
    return result;
}

/* Advances the state, and returns the direction to descend along. */
INLINE vec direction(gdnn_rule rule, const gdnn_update *u, place at, vec g) {
    switch (rule) {
    case GDNN_RULE_MOMENTUM: return advance(u->mean, u->state[0], at, g);
    case GDNN_RULE_NESTEROV: return vec_fma(advance(u->mean, u->state[0], at, g), vec_splat(u->mean.keep), g);
    case GDNN_RULE_LION: {
        vec blend = vec_fma(load(u->state[0], at), vec_splat(u->blend.keep), g * u->blend.take);
        advance(u->mean, u->state[0], at, g);
        return vec_if_at_most(vec_abs(blend), vec_zero(), vec_zero(), vec_with_sign_of(vec_splat(1), blend));
    }
    case GDNN_RULE_RMSPROP:
    case GDNN_RULE_RMSPROP_MOMENTUM: {
        vec scaled = g / (vec_sqrt(advance(u->square, u->state[0], at, g * g)) + u->epsilon);
        return rule == GDNN_RULE_RMSPROP ? scaled : advance(u->mean, u->state[1], at, scaled);
    }
    case GDNN_RULE_ADADELTA: {
        vec square = advance(u->square, u->state[0], at, g * g);
        vec delta = g * vec_sqrt((load(u->state[1], at) + u->epsilon) / (square + u->epsilon));
        advance(u->square, u->state[1], at, delta * delta);
        return delta;
    }
    case GDNN_RULE_ADAM: {
        vec mean = advance(u->mean, u->state[0], at, g);
        vec root = vec_sqrt(advance(u->square, u->state[1], at, g * g));
        return mean / vec_fma(root, vec_splat(u->root_scale), vec_splat(u->epsilon));
    }
    default: return g;
    }
}

INLINE void update_vector(gdnn_rule rule, bool decays, const gdnn_update *u, place at, vec g) {
    vec weight = load(u->weights, at);
    vec step = direction(rule, u, at, decays ? vec_fma(weight, vec_splat(u->penalty), g) : g);
    vec_store_up_to(u->weights + at.i, at.left,
                    vec_fma(step, vec_splat(-u->rate), decays ? weight * u->shrink : weight));
}

/* The gradient of `rows` rows of `width` weights: column[i] row[j] if `outer`, or else one `row`. */
typedef struct gradient {
    bool outer;
    int64_t rows, width;
    const float *column, *row;
} gradient;

/* Plain descent does so little that loading the gradient's row each time would show. */
INLINE void descend_panel(const gdnn_update *u, int64_t offset, gradient g) {
    vec row[GDNN_PANEL / LANES];
    memcpy(row, g.row, sizeof row);
    for (int64_t i = g.rows - 1; i >= 0; i--) {
        const float factor = g.column[i];
        if (factor == 0) continue;
        UNROLL
        for (int j = 0; j < GDNN_PANEL; j += LANES)
            update_vector(GDNN_RULE_DESCENT, false, u, (place){offset + i * GDNN_PANEL + j, LANES},
                          row[j / LANES] * factor);
    }
}

/* An outer product goes upwards: the forward product ended at the bottom, and the next starts at the top. */
INLINE void sweep(gdnn_rule rule, bool decays, const gdnn_update *u, int64_t offset, gradient g) {
    if (!g.outer) {
        int64_t j = 0;
        for (; j + LANES <= g.width; j += LANES)
            update_vector(rule, decays, u, (place){offset + j, LANES}, vec_load(g.row + j));
        const int64_t rest = g.width & (LANES - 1);
        if (rest) update_vector(rule, decays, u, (place){offset + j, rest}, vec_load_part(g.row + j, rest));
    } else if (rule == GDNN_RULE_DESCENT && !decays && g.width == GDNN_PANEL) {
        descend_panel(u, offset, g);
    } else {
        for (int64_t i = g.rows - 1; i >= 0; i--) {
            const float factor = g.column[i];
            for (int64_t j = 0; j < g.width; j += LANES)
                update_vector(rule, decays, u, (place){offset + i * g.width + j, LANES},
                              vec_load(g.row + j) * factor);
        }
    }
}

/* Gives each rule a loop of its own. `u` is a copy, which stores cannot alias. */
INLINE void dispatch(gdnn_update u, int64_t offset, gradient g) {
    /* Only in plain descent would a needless decay double the work. */
    if (u.rule == GDNN_RULE_DESCENT && u.penalty == 0 && u.shrink == 1) {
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
