#include "kernels/update.h"

#include "support/machine.h"

#include <math.h>

#define RULES (GDNN_RULE_ADAM + 1)

static double advance(gdnn_average average, double *state, double sample) {
    return *state = average.keep * *state + average.take * sample;
}

static double exact_direction(const gdnn_update *u, double *state, double g) {
    if (u->rule == GDNN_RULE_DESCENT) return g;
    if (u->rule == GDNN_RULE_MOMENTUM) return advance(u->mean, state, g);
    if (u->rule == GDNN_RULE_NESTEROV) return g + u->mean.keep * advance(u->mean, state, g);
    if (u->rule == GDNN_RULE_LION) {
        const double blend = u->blend.keep * *state + u->blend.take * g;
        advance(u->mean, state, g);
        return (blend > 0) - (blend < 0);
    }
    if (u->rule == GDNN_RULE_ADAM)
        return advance(u->mean, state, g) /
               (sqrt(advance(u->square, state + 1, g * g)) * u->root_scale + u->epsilon);
    const double square = advance(u->square, state, g * g), scaled = g / (sqrt(square) + u->epsilon);
    if (u->rule == GDNN_RULE_RMSPROP) return scaled;
    if (u->rule == GDNN_RULE_RMSPROP_MOMENTUM) return advance(u->mean, state + 1, scaled);
    const double delta = g * sqrt(state[1] + u->epsilon) / sqrt(square + u->epsilon);
    advance(u->square, state + 1, delta * delta);
    return delta;
}

enum { OFFSET = GDNN_LINE, MOST_LINES = 9, MOST = OFFSET + MOST_LINES * GDNN_LINE };

static void expect_update(gdnn_isa isa, gdnn_rule rule, int64_t count) {
    const int64_t all = OFFSET + count;
    gdnn_update u = {rule,
                     .rate = 0.1F,
                     .penalty = 0.05F,
                     .shrink = 0.99F,
                     .mean = {0.8F, 0.3F},
                     .square = {0.9F, 0.2F},
                     .blend = {0.4F, 0.6F},
                     .root_scale = 1.5F,
                     .epsilon = 0.01F};
    u.weights = fenced_floats(0, all);
    const float *gradient = fenced_floats(1, count);
    double weights[MOST], state[MOST][2] = {0};
    for (int s = 0; s < gdnn_rule_states(rule); s++) {
        u.state[s] = fenced_floats(2 + s, all);
        for (int64_t i = 0; i < all; i++)
            state[i][s] = u.state[s][i] = fabsf(u.state[s][i]);
    }
    for (int64_t i = 0; i < all; i++) {
        const double w = weights[i] = u.weights[i];
        if (i >= OFFSET)
            weights[i] =
                w * u.shrink - u.rate * exact_direction(&u, state[i], gradient[i - OFFSET] + u.penalty * w);
    }
    gdnn_update_kernels(isa)->apply(&u, OFFSET, count, gradient);
    for (int64_t i = 0; i < all; i++) {
        expect_near(u.weights[i], weights[i], 5e-7, "weights", i);
        for (int s = 0; s < gdnn_rule_states(rule); s++)
            expect_near(u.state[s][i], state[i][s], 5e-7, "state", i);
    }
}

TEST_EACH(each_rule_matches_float64, RULES) {
    FOR_EACH_ISA(isa) {
        for (int64_t lines = 1; lines <= MOST_LINES; lines++)
            expect_update(isa, (gdnn_rule)_i, lines * GDNN_LINE);
    }
}
