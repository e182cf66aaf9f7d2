/* The course's numbers, and the textbook's rules as docs/optimizers.md maps them to ours. */
#include "../../examples/lecture/neuron.h"
#include "support/harness.h"

#include <math.h>

static const neuron_path *descend(int method, double rate, double w, double b) {
    static neuron_path path;
    neuron n;
    ck_assert(neuron_create(ctx, &n) && neuron_descend(&n, method, rate, w, b, &path));
    neuron_free(&n);
    return &path;
}

static const struct {
    double w, b, loss;
} guesses[] = {{0.5, 0, 0.073114},      {-0.1, 0, 0.148132},     {0.94, -0.94, 0.021672},
               {1.42, -1.73, 0.002892}, {1.65, -2.08, 0.000344}, {1.791759, -2.282174, 0}};

TEST_EACH(guesses_have_the_losses_of_the_course, COUNT(guesses)) {
    neuron n;
    double loss = NAN;
    ck_assert(neuron_create(ctx, &n) && neuron_loss_at(&n, guesses[_i].w, guesses[_i].b, &loss));
    ck_assert_double_eq_tol(loss, guesses[_i].loss, 6e-7);
    neuron_free(&n);
}

TEST(plain_descent_ends_where_the_course_says) {
    const neuron_path *path = descend(DESCENT, 1, -2, -2);
    ck_assert_double_eq_tol(path->w[1000], 1.79172, 5e-6);
    ck_assert_double_eq_tol(path->b[1000], -2.28212, 5e-6);
}

/* From each rule's formula in float64. */
static const int steps_to_goal[METHOD_COUNT] = {
    [DESCENT] = 276, [MOMENTUM] = 161, [NESTEROV] = 95, [ADAGRAD] = 38,
    [RMSPROP] = 76,  [ADADELTA] = 494, [ADAM] = 98};

TEST_EACH(each_optimizer_takes_its_known_steps_to_the_goal, METHOD_COUNT) {
    ck_assert_int_eq(neuron_steps_to_goal(descend(_i, methods[_i].neuron_rate, -2, -2)), steps_to_goal[_i]);
}

TEST(descent_from_deep_in_the_plateau_never_reaches_the_goal) {
    ck_assert_int_eq(neuron_steps_to_goal(descend(DESCENT, 1, -6, -6)), -1);
}

static double overshoot(int method) {
    const neuron_path *path = descend(method, methods[method].neuron_rate, -2, -2);
    double furthest = 0;
    for (int step = 0; step <= NEURON_STEPS; step++)
        furthest = fmax(furthest, path->w[step] - 1.791759);
    return furthest;
}

TEST(momentum_overshoots_and_nesterov_less) {
    ck_assert_double_eq(overshoot(DESCENT), 0);
    ck_assert_double_eq_tol(overshoot(MOMENTUM), 1.593, 1e-3);
    ck_assert_double_eq_tol(overshoot(NESTEROV), 0.869, 1e-3);
}

/* The textbook, in float64: v = gamma v + eta g; theta -= v. Nesterov takes g at theta - gamma v. */
typedef struct textbook {
    double w, b, velocity_w, velocity_b;
} textbook;

static const double momentum = 0.9; /* gamma */

static void textbook_step(textbook *t, double eta, bool look_ahead) {
    const double x[] = {0.5, 2.5}, y[] = {0.2, 0.9};
    const double w = look_ahead ? t->w - momentum * t->velocity_w : t->w;
    const double b = look_ahead ? t->b - momentum * t->velocity_b : t->b;
    double dw = 0, db = 0;
    for (int i = 0; i < 2; i++) {
        const double f = 1 / (1 + exp(-(w * x[i] + b)));
        dw += (f - y[i]) * f * (1 - f) * x[i];
        db += (f - y[i]) * f * (1 - f);
    }
    t->velocity_w = momentum * t->velocity_w + eta * dw;
    t->velocity_b = momentum * t->velocity_b + eta * db;
    t->w -= t->velocity_w;
    t->b -= t->velocity_b;
}

static const struct { double w, b, eta; } runs[] = {{-2, -2, 1}, {-2, -2, 0.1}, {3, 2, 0.5}, {-1, 4, 2}};

/* Over the last of these runs, the same rule in float32 and in float64 drifts apart by about 4e-4. */
static const double rounding = 1e-3;

/* The furthest that our path gets from the textbook's theta - lead v. */
static double gap_to_textbook(int row, int method, double lead) {
    const neuron_path *ours = descend(method, runs[row].eta, runs[row].w, runs[row].b);
    textbook t = {runs[row].w, runs[row].b, 0, 0};
    double gap = 0;
    for (int step = 0; step <= NEURON_STEPS; step++) {
        const double distance =
            hypot(ours->w[step] - (t.w - lead * t.velocity_w), ours->b[step] - (t.b - lead * t.velocity_b));
        ck_assert(isfinite(distance));
        gap = fmax(gap, distance);
        textbook_step(&t, runs[row].eta, method == NESTEROV);
    }
    return gap;
}

TEST_EACH(momentum_is_the_textbook_rule_at_a_constant_rate, COUNT(runs)) {
    ck_assert_double_lt(gap_to_textbook(_i, MOMENTUM, 0), rounding);
}

TEST_EACH(nesterov_stores_the_textbook_look_ahead_point, COUNT(runs)) {
    ck_assert_double_lt(gap_to_textbook(_i, NESTEROV, momentum), rounding);
    ck_assert_double_gt(gap_to_textbook(_i, NESTEROV, 0), 1e-2);
}
