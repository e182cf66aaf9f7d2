#include "kernels/update.h"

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
    default: return g;
    }
}

INLINE void update_vector(gdnn_rule rule, const gdnn_update *u, int64_t i, vec gradient) {
    vec weight = vec_load(u->weights + i);
    vec step = direction(rule, u, i, vec_fma(weight, vec_splat(u->penalty), gradient));
    vec_store(u->weights + i, vec_fma(step, vec_splat(-u->rate), weight * u->shrink));
}

/* Without `outer` there is one row, and it is the gradient. */
INLINE void sweep(gdnn_rule rule, bool outer, const gdnn_update *u, int64_t offset, int64_t rows,
                  int64_t width, const float *column, const float *row) {
    for (int64_t i = 0; i < rows; i++, offset += width) {
        const float factor = outer ? column[i] : 1;
        for (int64_t j = 0; j < width; j += LANES)
            update_vector(rule, u, offset + j, vec_load(row + j) * factor);
    }
}

/* Gives each rule a loop of its own. `u` is a copy, which stores cannot alias. */
INLINE void dispatch(bool outer, gdnn_update u, int64_t offset, int64_t rows, int64_t width,
                     const float *column, const float *row) {
#define CASE(rule) \
    case rule: sweep(rule, outer, &u, offset, rows, width, column, row); break
    switch (u.rule) {
        CASE(GDNN_RULE_DESCENT);
        CASE(GDNN_RULE_MOMENTUM);
        CASE(GDNN_RULE_NESTEROV);
        CASE(GDNN_RULE_RMSPROP);
        CASE(GDNN_RULE_RMSPROP_MOMENTUM);
        CASE(GDNN_RULE_ADADELTA);
        CASE(GDNN_RULE_ADAM);
    }
#undef CASE
}

static void apply(const gdnn_update *update, int64_t offset, int64_t count, const float *gradient) {
    dispatch(false, *update, offset, 1, count, NULL, gradient);
}

static void apply_outer(const gdnn_update *update, int64_t offset, int64_t rows, int64_t width,
                        const float *column, const float *row) {
    dispatch(true, *update, offset, rows, width, column, row);
}

const struct gdnn_update_kernels FOR_THIS_ISA(gdnn_update_kernels) = {apply, apply_outer};
