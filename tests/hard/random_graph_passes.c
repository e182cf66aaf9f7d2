/* What must hold for a single pass through any model. */
#include "core/tensor.h"
#include "hard/random_graph.h"
#include "net/net.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static record round_trip(const subject *s, const batch *b, int32_t flags) {
    record r = {0};
    note_outputs(&r, s, b, flags);
    note_gradients(&r, s, b);
    return r;
}

PROPERTY(outputs_have_their_shapes_and_a_prediction_equals_an_evaluation) {
    const subject s = make_subject((recipe){.seed = seed}, (setup){.threads = 2});
    const batch b = draw_batch(s.model, s.model->batch);
    record predicted = {0}, evaluated = {0};
    note_outputs(&predicted, &s, &b, PREDICTING);
    note_outputs(&evaluated, &s, &b, GDNN_EVALUATION);
    expect_same(&predicted, &evaluated, true, "when predicting");
    const port *expected = s.model->whole.outputs;
    for (const struct result *y = predicted.first; y; y = y->next, expected++) {
        const int64_t *size = gdnn_tensor_shape(y->values);
        if (gdnn_tensor_rank(y->values) != expected->rank || size[0] != s.model->batch ||
            memcmp(size + 1, expected->size + 1, (expected->rank - 1) * sizeof *size) != 0)
            refute("%s has another shape", y->name);
    }
}

static record all_passes(uint64_t seed, setup where) {
    const subject s = make_subject((recipe){.seed = seed}, where);
    const batch b = draw_batch(s.model, s.model->batch);
    record r = round_trip(&s, &b, 0);
    note_outputs(&r, &s, &b, PREDICTING);
    return r;
}

PROPERTY(threads_and_instruction_sets_give_the_same_bits) {
    const int64_t threads = 2 + (int64_t)(seed % 7);
    const setup pairs[][2] = {
        {{0}, {.threads = threads}},
        {{GDNN_KERNELS_AVX512, .threads = 1}, {GDNN_KERNELS_AVX2, .threads = 1 + (int64_t)(seed % 3)}},
        {{GDNN_KERNELS_PORTABLE, .threads = 1}, {GDNN_KERNELS_PORTABLE, .threads = threads}},
        {{.precision = GDNN_BFLOAT16}, {.threads = threads, .precision = GDNN_BFLOAT16}},
    };
    static const char *const differences[] = {"on more threads", "on AVX2", "on more portable threads",
                                              "on more threads in bfloat16"};
    for (int i = 0; i < COUNT(pairs); i++) {
        if (!can_run(pairs[i][0])) continue;
        const record expected = all_passes(seed, pairs[i][0]), actual = all_passes(seed, pairs[i][1]);
        expect_same(&actual, &expected, true, differences[i]);
    }
}

/* From `b`, or from zero if that is NULL. */
static double distance(const gdnn_tensor *a, const gdnn_tensor *b) {
    double sum = 0;
    for (int64_t i = 0, count = gdnn_tensor_count(a); i < count; i++)
        sum += pow((double)floats(a)[i] - (b ? floats(b)[i] : 0), 2);
    return sqrt(sum);
}

static void jostle(gdnn_tensor *values) {
    for (int64_t i = 0, count = gdnn_tensor_count(values); i < count; i++)
        floats(values)[i] *= 1 + 0x1p-16F * random_float();
}

/* A rounding can move a value across a kink, which changes gradients by much, so only a smooth model's are
 * noted. A jostled pass has each weight and real input moved by about a hundred roundings. */
static record pass_of(recipe r, setup where, int32_t flags, bool jostled) {
    const subject s = make_subject(r, where);
    const batch b = draw_batch(s.model, s.model->batch);
    if (jostled) {
        gdnn_tensor *weights = flat_parameters(s.layer);
        jostle(weights);
        MUST(&s, gdnn_write_flat_parameters(s.layer, weights));
        for (int32_t i = 0; i < s.model->whole.input_count; i++)
            if (!s.model->whole.inputs[i].limit) jostle(b.x[i]);
    }
    record results = {0};
    note_outputs(&results, &s, &b, flags);
    if (r.smooth) note_gradients(&results, &s, &b);
    return results;
}

/* Some models magnify rounding, so the tolerance grows with what jostling does. */
static void expect_rounded(const record *actual, const record *expected, const record *jostled,
                           const char *what) {
    double largest = 0;
    for (const struct result *e = expected->first; e; e = e->next)
        largest = fmax(largest, distance(e->values, NULL));
    const struct result *a = actual->first, *e = expected->first, *j = jostled->first;
    for (; a && e && j; a = a->next, e = e->next, j = j->next) {
        const double error = distance(a->values, e->values), size = distance(e->values, NULL);
        if (!(error <= 1e-4 * size + 1e-5 * (1 + largest) + 10 * distance(j->values, e->values)))
            refute("%s, %s is off by %g in %g", what, e->name, error, size);
    }
    if (a || e) refute("%s, there is another number of results", what);
}

static void expect_alike(recipe r, recipe other, setup where, int32_t flags, const char *what) {
    const record expected = pass_of(r, (setup){0}, flags, false),
                 jostled = pass_of(r, (setup){0}, flags, true);
    const record actual = pass_of(other, where, flags, false);
    expect_rounded(&actual, &expected, &jostled, what);
}

PROPERTY(the_portable_kernels_agree_within_rounding) {
    const recipe r = {seed, .smooth = seed % 2, .differentiable = true};
    expect_alike(r, r, (setup){.kernels = GDNN_KERNELS_PORTABLE}, 0, "on the portable kernels");
}

/* In evaluation, since a dropout's mask goes by its place in the plan. */
PROPERTY(fusing_and_moving_the_channels_change_only_the_rounding) {
    const recipe r = {seed, .smooth = seed % 2, .differentiable = true};
    recipe isolated = r;
    isolated.isolated = true;
    expect_alike(r, isolated, (setup){0}, r.smooth ? GDNN_EVALUATION : PREDICTING,
                 "with its layers isolated");
}

static void spoil(const gdnn_tensor *tensor) {
    const size_t bytes = gdnn_tensor_count(tensor) * gdnn_dtype_size(gdnn_tensor_dtype(tensor));
    memset(gdnn_tensor_data(tensor), 0xFF, bytes);
}

PROPERTY(backward_may_be_repeated_and_needs_none_of_the_hosts_inputs_and_outputs) {
    const subject s = make_subject((recipe){.seed = seed}, either_precision(seed));
    const batch b = draw_batch(s.model, s.model->batch);
    record outputs = {0}, first = {0}, again = {0};
    note_outputs(&outputs, &s, &b, 0);
    note_gradients(&first, &s, &b);
    for (int32_t i = 0; i < s.model->whole.input_count; i++)
        spoil(b.x[i]);
    for (const struct result *y = outputs.first; y; y = y->next)
        spoil(y->values);
    note_gradients(&again, &s, &b);
    expect_same(&again, &first, false, "in a second backward");
}

PROPERTY(a_second_backward_doubles_the_gradients) {
    const subject s = make_subject((recipe){.seed = seed}, either_precision(seed));
    batch b = draw_batch(s.model, s.model->batch);
    memset(b.wants_dx, 0, sizeof b.wants_dx);
    record outputs = {0}, once = {0}, twice = {0}, jostled = {0};
    note_outputs(&outputs, &s, &b, 0);
    note_gradients(&once, &s, &b);
    MUST(&s, gdnn_backward_many(s.net, s.model->whole.output_count, READ_ONLY(b.dy), 0, NULL, 0));
    note_gradients(&twice, &s, &b);
    for (const struct result *sum = twice.first; sum; sum = sum->next)
        for (int64_t i = 0, count = gdnn_tensor_count(sum->values); i < count; i++)
            floats(sum->values)[i] /= 2;
    for (int32_t i = 0; i < s.model->whole.output_count; i++)
        if (b.dy[i]) jostle(b.dy[i]);
    note_gradients(&jostled, &s, &b);
    expect_rounded(&twice, &once, &jostled, "halved after two backwards");
}

/* Changes every size that equals one of the first input's, as another length of sequence or image would. */
static random_model stretched(const random_model *model) {
    random_model other = *model;
    const port *x = &model->whole.inputs[0];
    const int64_t old = x->size[random_below(x->rank)], new = random_between(1, 2 * llabs(old));
    for (port *p = other.whole.inputs; p < other.whole.inputs + other.whole.input_count; p++) {
        for (int32_t axis = 1; axis < p->rank; axis++)
            if (p->size[axis] == old) p->size[axis] = new;
        if (p->limit == old + 1 && new < old) p->limit = new + 1;
    }
    return other;
}

/* Notes a pass on a batch that the model may refuse, and the gradients under dy = y. */
static record attempt(const subject *s, batch b, int32_t flags) {
    record r = {0};
    const int32_t inputs = s->model->whole.input_count, outputs = s->model->whole.output_count;
    for (int32_t i = 0; i < outputs; i++)
        b.dy[i] = note(&r, empty_tensor(), "output %d", i);
    const gdnn_status status = flags == PREDICTING
                                   ? gdnn_predict_many(s->net, inputs, READ_ONLY(b.x), outputs, b.dy)
                                   : gdnn_forward_many(s->net, inputs, READ_ONLY(b.x), outputs, b.dy, flags);
    if (!status && flags != PREDICTING) note_gradients(&r, s, &b);
    return r;
}

PROPERTY(a_net_that_has_seen_other_shapes_equals_a_fresh_one) {
    const subject used = make_subject((recipe){.seed = seed}, (setup){0});
    for (int turn = 0; turn < 6; turn++) {
        const random_model shapes = one_in(3) ? stretched(used.model) : *used.model;
        const int64_t rows = one_in(4) ? random_below(2) : random_between(1, used.model->batch + 2);
        const batch b = draw_batch(&shapes, rows);
        const int32_t flags = (int32_t)random_between(PREDICTING, GDNN_EVALUATION);
        subject fresh = used;
        fresh.net = KEEP(gdnn_net_create(used.context, used.layer));
        fresh.net->random_key = used.net->random_key;
        fresh.net->random_position = used.net->random_position;
        const record actual = attempt(&used, b, flags), expected = attempt(&fresh, b, flags);
        char what[64];
        sprintf(what, "in turn %d, on %d rows", turn, (int)rows);
        expect_same(&actual, &expected, false, what);
    }
}

PROPERTY(no_smaller_batch_allocates_after_a_reserve) {
    const subject s = make_subject((recipe){.seed = seed}, either_precision(seed));
    const int32_t inputs = s.model->whole.input_count, outputs = s.model->whole.output_count;
    const bool trains = seed % 2;
    const batch most = draw_batch(s.model, s.model->batch);
    gdnn_tensor *y[GDNN_MAX_PORTS];
    for (int32_t i = 0; i < outputs; i++)
        y[i] = draw_values(s.model->whole.outputs[i], s.model->batch, GDNN_F32);
    MUST(&s, gdnn_net_reserve(s.net, inputs, READ_ONLY(most.x), trains ? 0 : GDNN_PREDICT_ONLY));
    for (int64_t rows = s.model->batch; rows >= s.model->least_batch;
         rows -= random_between(1, (rows + 1) / 2)) {
        const batch b = draw_batch(s.model, rows);
        const int64_t allocations = allocator.calls;
        MUST(&s, gdnn_predict_many(s.net, inputs, READ_ONLY(b.x), outputs, y));
        if (trains)
            MUST(&s, gdnn_forward_many(s.net, inputs, READ_ONLY(b.x), outputs, y, 0) ||
                         gdnn_backward_many(s.net, outputs, READ_ONLY(b.dy), 0, NULL, 0));
        if (allocator.calls != allocations) refute("a batch of %d allocates", (int)rows);
    }
}
