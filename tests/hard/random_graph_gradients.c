/* Backward against central differences of y . dy, along random directions. */
#include "hard/random_graph.h"
#include "net/catalog.h"
#include "net/net.h"
#include "support/models.h"

#include <math.h>

#define TOLERANCE 4e-3
#define STEPS 7 /* from 2^-4, each a quarter of the last */
#define MOST_TENSORS 10

typedef struct trial {
    subject s;
    batch b;
    int32_t flags;
    gdnn_tensor *y[GDNN_MAX_PORTS];
    double projection, rounding; /* with nothing moved, and how far float32 may be off in it */
} trial;

/* A line through a parameter's values, or through an input's if `name` is NULL. */
typedef struct line {
    const char *name;
    gdnn_tensor *values;
    const float *start, *direction;
} line;

/* Returns y . dy, and sets `size` to the norm of its terms, counting no y as less than 1. */
static double project(const trial *t, double *size) {
    const piece *whole = &t->s.model->whole;
    t->s.net->random_position = 0; /* the same dropout each time */
    MUST(&t->s, gdnn_forward_many(t->s.net, whole->input_count, READ_ONLY(t->b.x), whole->output_count, t->y,
                                  t->flags));
    double sum = 0, squares = 0;
    for (int32_t i = 0; i < whole->output_count; i++) {
        if (!t->b.dy[i]) continue;
        const float *y = floats(t->y[i]), *dy = floats(t->b.dy[i]);
        for (int64_t k = 0, count = gdnn_tensor_count(t->y[i]); k < count; k++) {
            sum += (double)y[k] * dy[k];
            squares += (1 + (double)y[k] * y[k]) * dy[k] * dy[k];
        }
    }
    *size = sqrt(squares);
    return sum;
}

static void move(const trial *t, const line *l, float distance) {
    float *values = floats(l->values);
    for (int64_t i = 0, count = gdnn_tensor_count(l->values); i < count; i++)
        values[i] = l->start[i] + distance * l->direction[i];
    if (l->name) MUST(&t->s, gdnn_write_parameter(t->s.layer, l->name, l->values));
}

/* A central difference, and how far a kink, curvature or rounding may have put it off. */
typedef struct difference {
    double slope, bend, noise;
} difference;

static difference differ(const trial *t, const line *l, float step) {
    double ends[2], size;
    for (int side = 0; side < 2; side++) {
        move(t, l, side ? step : -step);
        ends[side] = project(t, &size);
    }
    move(t, l, 0);
    return (difference){(ends[1] - ends[0]) / (2 * step), fabs(ends[1] + ends[0] - 2 * t->projection) / step,
                        t->rounding / step};
}

typedef enum verdict { AGREES, UNSETTLED, DIFFERS, VERDICTS } verdict;

/* A large step meets kinks and a small one rounding, so agreeing at any will do. To differ takes two steps
 * whose slopes are much closer to each other, and to their own two sides, than to the claim, and no smaller
 * step that speaks against them. */
static verdict judge(const trial *t, const line *l, double claim, double size, double *slope) {
    difference d[STEPS];
    for (int i = 0; i < STEPS; i++) {
        d[i] = differ(t, l, ldexpf(1, -4 - 2 * i));
        if (fabs(d[i].slope - claim) <= TOLERANCE * size + d[0].noise) return AGREES;
    }
    for (int i = 1; i < STEPS; i++) {
        const double gap = fabs(d[i].slope - claim);
        bool settled =
            gap > 4 * (fabs(d[i].slope - d[i - 1].slope) + d[i].noise) + fmax(d[i].bend, d[i - 1].bend / 4);
        for (int k = i + 1; k < STEPS; k++)
            settled &=
                fabs(d[k].slope - d[i].slope) < gap / 4 + d[k].noise && d[k].bend < gap + 4 * d[k].noise;
        *slope = d[i].slope;
        if (settled) return DIFFERS;
    }
    return UNSETTLED;
}

typedef struct tally {
    double error; /* that is put into each claim on purpose, relative to its usual size */
    int verdicts[VERDICTS];
} tally;

/* Along random signs, and then along one element, which is the last as often as not. */
static void check_tensor(const trial *t, line l, const struct result *gradient, tally *counts) {
    const int64_t count = gdnn_tensor_count(l.values), one = one_in(2) ? count - 1 : random_below(count);
    float *direction = floats(random_tensor(SHAPE(count)));
    const float *g = floats(gradient->values);
    l.start = floats(tensor_of(floats(l.values), SHAPE(count)));
    l.direction = direction;
    for (int alone = 0; alone < 2; alone++) {
        double claim = 0, squares = 0, slope = NAN;
        for (int64_t i = 0; i < count; i++) {
            direction[i] = alone ? (float)(i == one) : copysignf(1, direction[i]);
            claim += (double)g[i] * direction[i];
            squares += (double)g[i] * g[i];
        }
        const double size = alone ? fmax(fabs(claim), sqrt(squares / (double)count)) : sqrt(squares);
        const verdict v = isfinite(size) ? judge(t, &l, claim + counts->error * size, size, &slope) : DIFFERS;
        counts->verdicts[v]++;
        if (v == DIFFERS && counts->error == 0)
            refute("%s is %g along %s, but differences give %g", gradient->name, claim,
                   alone ? "one element" : "random signs", slope);
    }
}

static void check_gradients(uint64_t seed, tally *counts) {
    trial t = {.s = make_subject((recipe){seed, .smooth = seed % 2, .differentiable = true}, (setup){0})};
    t.b = draw_batch(t.s.model, t.s.model->batch);
    t.flags = one_in(4) ? GDNN_EVALUATION : 0;
    for (int32_t i = 0; i < t.s.model->whole.output_count; i++)
        t.y[i] = empty_tensor();
    t.projection = project(&t, &t.rounding);
    t.rounding *= 1e-6;
    record gradients = {0};
    note_gradients(&gradients, &t.s, &t.b);

    const struct result *gradient = gradients.first;
    for (int32_t i = 0; i < t.s.model->whole.input_count; i++) {
        if (!t.b.wants_dx[i]) continue;
        check_tensor(&t, (line){.values = t.b.x[i]}, gradient, counts);
        gradient = gradient->next;
    }
    const gdnn_catalog *catalog;
    MUST(&t.s, gdnn_catalog_of(t.s.layer, &catalog));
    for (int64_t i = 0; gradient; i++, gradient = gradient->next) {
        const char *name = catalog->parameters[i]->name;
        if (catalog->parameters[i]->parameter->frozen) {
            if (!all_equal_to(gradient->values, 0)) refute("%s is frozen, but has a gradient", name);
        } else if (random_below(catalog->parameter_count) < MOST_TENSORS) {
            check_tensor(&t, (line){name, .values = parameter_of(t.s.layer, name)}, gradient, counts);
        }
    }
}

PROPERTY(gradients_match_finite_differences) {
    check_gradients(seed, &(tally){0});
}

/* Some gradients are zero, or lost in rounding, and no error in those can show. */
TEST_EACH(the_differences_settle_nearly_all_claims_and_expose_most_that_are_5_percent_off, 2) {
    tally counts = {.error = 0.05 * _i};
    for (uint64_t seed = 0; seed < 30; seed++)
        check_gradients(seed, &counts);
    const int *v = counts.verdicts, total = v[AGREES] + v[UNSETTLED] + v[DIFFERS];
    ck_assert_msg(_i ? v[DIFFERS] > 0.6 * total : v[AGREES] > 0.9 * total,
                  "%d agree, %d are unsettled and %d differ", v[AGREES], v[UNSETTLED], v[DIFFERS]);
}
