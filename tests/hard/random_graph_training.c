/* What must hold for a run of steps on any model, under any optimizer and loss. */
#include "core/convert.h"
#include "core/random.h"
#include "hard/random_graph.h"

#include <math.h>

enum { STEPS = 4 };

typedef struct run {
    subject s;
    uint64_t seed;
    gdnn_optimizer *optimizer;
    gdnn_loss *loss;
    port target;
    bool weighted, carries;
    record results;
} run;

/* What is drawn for each purpose rests on the seed alone, so runs that start in different ways agree. */
enum { RULE, SETTINGS, LOSS, FIRST_STEP };

static void draw_for(const run *r, int purpose) {
    seed_random(gdnn_random_bits(r->seed, (uint64_t)purpose));
}

static void choose_rule(run *r) {
    static gdnn_optimizer *(*const rules[])(gdnn_context *, gdnn_layer *, double) = {
        gdnn_sgd, gdnn_adagrad, gdnn_rmsprop, gdnn_adadelta, gdnn_adam, gdnn_adamw, gdnn_lion, gdnn_muon};
    draw_for(r, RULE);
    r->optimizer = KEEP(rules[random_below(COUNT(rules))](r->s.context, r->s.layer, 1));
    r->carries = one_in(3);
    MUST(&r->s, gdnn_net_set(r->s.net, GDNN_CARRY_STATE, r->carries));
}

/* Each is tried in one run out of `odds`, and refused where it does not apply. */
typedef struct setting {
    int32_t key, odds;
    double value;
} setting;

static void choose_settings(const run *r) {
    static const setting settings[] = {
        {GDNN_LEARNING_RATE, 1, 2e-3}, {GDNN_WEIGHT_DECAY, 3, 0.1}, {GDNN_MOMENTUM, 2, 0.8},
        {GDNN_NESTEROV, 2, 1},         {GDNN_BETA1, 3, 0.5},        {GDNN_BETA2, 3, 0.9},
        {GDNN_ALPHA, 3, 0.8},          {GDNN_RHO, 3, 0.7},          {GDNN_EPSILON, 3, 1e-4},
        {GDNN_CLIP_NORM, 10, 0.1},     {GDNN_CLIP_VALUE, 10, 0.01},
    };
    draw_for(r, SETTINGS);
    for (int i = 0; i < COUNT(settings); i++)
        if (one_in(settings[i].odds)) gdnn_optimizer_set(r->optimizer, settings[i].key, settings[i].value);
    if (one_in(4)) gdnn_optimizer_set_for(r->optimizer, "*weight", GDNN_RATE_SCALE, 0.5);
    if (one_in(4)) gdnn_optimizer_set_for(r->optimizer, "*bias", GDNN_WEIGHT_DECAY, 0.2);
}

static void choose_classes(run *r) {
    const port y = r->target;
    const int32_t axis = one_in(2) ? 1 : y.rank - 1;
    r->loss = KEEP(gdnn_cross_entropy(r->s.context));
    MUST(&r->s, gdnn_loss_set(r->loss, GDNN_CLASS_AXIS, axis));
    if (one_in(3)) return; /* with probabilities for targets */
    r->target.rank--;
    r->target.limit = y.size[axis];
    memcpy(r->target.size + axis, y.size + axis + 1, (y.rank - axis - 1) * sizeof *y.size);
}

static void choose_loss(run *r) {
    static gdnn_loss *(*const of_elements[])(gdnn_context *) = {gdnn_mse, gdnn_l1, gdnn_huber,
                                                                gdnn_binary_cross_entropy};
    static const setting settings[] = {
        {GDNN_LOSS_SCALE, 3, 0.25}, {GDNN_HUBER_DELTA, 2, 0.5}, {GDNN_LABEL_SMOOTHING, 3, 0.1}};
    draw_for(r, LOSS);
    r->target = r->s.model->whole.outputs[0];
    if (one_in(3))
        choose_classes(r);
    else
        r->loss = KEEP(of_elements[random_below(COUNT(of_elements))](r->s.context));
    for (int i = 0; i < COUNT(settings); i++)
        if (one_in(settings[i].odds)) gdnn_loss_set(r->loss, settings[i].key, settings[i].value);
    if (one_in(4))
        MUST(&r->s, gdnn_loss_set(r->loss, GDNN_REDUCTION, GDNN_SUM) ||
                        gdnn_loss_set(r->loss, GDNN_LOSS_SCALE, 1e-4));
    r->weighted = one_in(3);
}

static run start(uint64_t seed, setup where) {
    run r = {make_subject((recipe){seed, .one_output = true}, where), .seed = seed};
    choose_rule(&r);
    choose_settings(&r);
    choose_loss(&r);
    return r;
}

typedef struct lesson {
    batch b;
    const gdnn_tensor *target, *weights;
} lesson;

static gdnn_tensor *between_0_and_1(gdnn_tensor *values) {
    for (int64_t i = 0, count = gdnn_tensor_count(values); i < count; i++)
        floats(values)[i] = (floats(values)[i] + 1) / 2;
    return values;
}

static lesson draw_lesson(const run *r) {
    const random_model *model = r->s.model;
    const int64_t rows =
        r->carries || one_in(2) ? model->batch : random_between(model->least_batch, model->batch);
    lesson l = {.b = draw_batch(model, rows)};
    gdnn_tensor *target = draw_values(r->target, rows, 0);
    l.target = r->target.limit ? target : between_0_and_1(target);
    if (r->weighted) l.weights = between_0_and_1(random_tensor(SHAPE(rows)));
    return l;
}

static void gather_gradients(const run *r, const lesson *l, double *value) {
    gdnn_tensor *y = empty_tensor(), *dy = empty_tensor();
    MUST(&r->s, gdnn_forward_many(r->s.net, r->s.model->whole.input_count, READ_ONLY(l->b.x), 1, &y, 0));
    MUST(&r->s, gdnn_loss_eval_weighted(r->loss, y, l->target, l->weights, value, dy));
    MUST(&r->s, gdnn_backward(r->s.net, dy, NULL));
}

static gdnn_status fused_step(const run *r, const lesson *l, double *value) {
    return gdnn_train_step_many(r->s.net, r->loss, r->optimizer, r->s.model->whole.input_count,
                                READ_ONLY(l->b.x), l->target, l->weights, value);
}

/* Notes the loss. Now and then a step leaves gradients behind, for the next to add to. */
static void take_steps(run *r, int first, int end, bool fused) {
    for (int step = first; step < end; step++) {
        draw_for(r, FIRST_STEP + step);
        const lesson l = draw_lesson(r);
        double value;
        if (fused) {
            MUST(&r->s, fused_step(r, &l, &value));
        } else {
            gather_gradients(r, &l, &value);
            MUST(&r->s, gdnn_optimizer_step(r->optimizer));
        }
        note(&r->results, tensor_of(&(float){(float)value}, SHAPE(1)), "the loss of step %d", step);
        if (one_in(5)) gather_gradients(r, &l, NULL);
    }
}

static record finish(run *r, int first, bool fused) {
    take_steps(r, first, STEPS, fused);
    note_weights(&r->results, &r->s);
    const lesson l = draw_lesson(r);
    note_outputs(&r->results, &r->s, &l.b, PREDICTING);
    return r->results;
}

static record train(uint64_t seed, setup where, bool fused) {
    run r = start(seed, where);
    return finish(&r, 0, fused);
}

PROPERTY(the_fused_step_equals_the_separate_calls) {
    const setup where = either_precision(seed);
    const record separate = train(seed, where, false), fused = train(seed, where, true);
    expect_same(&fused, &separate, false, "after fused steps");
}

PROPERTY(threads_and_instruction_sets_train_to_the_same_bits) {
    const setup where = either_precision(seed);
    setup other = where;
    other.threads = 2 + (int64_t)(seed % 7);
    if (!where.precision && seed % 2 && can_run((setup){.kernels = GDNN_KERNELS_AVX2}))
        other.kernels = GDNN_KERNELS_AVX2;
    const record expected = train(seed, where, true), actual = train(seed, other, true);
    expect_same(&actual, &expected, true, other.kernels ? "on AVX2 and more threads" : "on more threads");
}

/* The model may drop the bad number on its way, or saturate at it, and then the step stands. */
PROPERTY(a_bad_input_is_refused_without_a_trace_or_else_leaves_the_weights_finite) {
    run r = start(seed, either_precision(seed));
    const piece *whole = &r.s.model->whole;
    const lesson l = draw_lesson(&r);
    const int64_t input = random_below(whole->input_count);
    const int64_t at = random_below(gdnn_tensor_count(l.b.x[input]));
    const float bad = one_in(2) ? NAN : one_in(2) ? INFINITY : 3e38F;
    if (!whole->inputs[input].limit) gdnn_store_floats(l.b.x[input], at, 1, &bad);
    record before = {0}, after = {0};
    note_weights(&before, &r.s);
    const bool fused = one_in(2);
    if (!fused) gather_gradients(&r, &l, NULL);
    const gdnn_status status = fused ? fused_step(&r, &l, NULL) : gdnn_optimizer_step(r.optimizer);
    MUST(&r.s, status && status != GDNN_NOT_FINITE);
    note_weights(&after, &r.s);
    expect_same(&after, status ? &before : &after, false, status ? "after a refused step" : "after a step");
}

#ifdef GDNN_WITH_IO
static gdnn_training_state state_of(run *r) {
    return (gdnn_training_state){sizeof(gdnn_training_state), 1, 1, 0, &r->optimizer, .nets = &r->s.net};
}

static gdnn_tensor *checkpoint_of(run *r) {
    gdnn_tensor *bytes = empty_tensor();
    const gdnn_training_state state = state_of(r);
    MUST(&r->s, gdnn_save_bytes(r->s.layer, bytes,
                                &(gdnn_save_options){sizeof(gdnn_save_options), .training = &state}));
    return bytes;
}

/* No file holds a custom layer's code, so such a model is drawn again, and its weights spoilt. */
static run resume(uint64_t seed, const gdnn_tensor *checkpoint) {
    run r = {make_subject((recipe){seed, .one_output = true}, (setup){0}), .seed = seed};
    gdnn_file *file =
        keep(gdnn_file_wrap(r.s.context, gdnn_tensor_data(checkpoint), gdnn_tensor_count(checkpoint)),
             (void (*)(void))gdnn_file_free);
    gdnn_layer *loaded = gdnn_load_model(file);
    MUST(&r.s, !loaded && gdnn_error_status(r.s.context) != GDNN_UNSUPPORTED);
    if (loaded) r.s.layer = KEEP(loaded);
    MUST(&r.s, gdnn_initialize(r.s.layer, "*", GDNN_INIT_CONSTANT, 0) || gdnn_freeze(r.s.layer, "*", 0));
    r.s.net = KEEP(gdnn_net_create(r.s.context, r.s.layer)); /* the second, whose dropout is another */
    choose_rule(&r);
    choose_loss(&r);
    const gdnn_training_state state = state_of(&r);
    MUST(&r.s, gdnn_load_checkpoint(file, r.s.layer, &state));
    return r;
}

PROPERTY(saving_loading_and_continuing_equals_continuing) {
    const int pause = (int)(seed % STEPS);
    run whole = start(seed, (setup){0});
    take_steps(&whole, 0, pause, true);
    whole.results = (record){0};
    run resumed = resume(seed, checkpoint_of(&whole));
    const record expected = finish(&whole, pause, true), actual = finish(&resumed, pause, true);
    expect_same(&actual, &expected, false, "after resuming");
    const gdnn_tensor *a = checkpoint_of(&resumed), *b = checkpoint_of(&whole);
    if (gdnn_tensor_count(a) != gdnn_tensor_count(b) ||
        memcmp(gdnn_tensor_data(a), gdnn_tensor_data(b), gdnn_tensor_count(a)) != 0)
        refute("the last checkpoints differ");
}
#endif
