/* y is (outer, classes, stride), and a position is an index into (outer, stride). */
#include "kernels/cross_entropy.h"

#include "core/convert.h"
#include "core/parallel.h"
#include "losses/loss.h"

#define UNIT_LOGITS 4096 /* enough to outweigh a call of the kernel */

typedef struct job {
    const gdnn_comparison *comparison;
    int64_t positions, classes, stride, ignored;
    bool labelled;
    bool all_count_once; /* no label is ignored, and there are no class weights */
    float scale;
} job;

static int64_t class_axis(const gdnn_comparison *c) {
    const int64_t axis = (int64_t)gdnn_loss_setting(c->loss, GDNN_CLASS_AXIS);
    return axis < 0 ? axis + c->shape->rank : axis;
}

static int64_t ignored_label(const gdnn_comparison *c) {
    return (int64_t)gdnn_loss_setting(c->loss, GDNN_IGNORE_INDEX);
}

static bool all_are_classes(const gdnn_comparison *c, int64_t classes) {
    if (c->target->dtype != GDNN_I32) return gdnn_find_bad_index(c->target, classes, NULL) < 0;
    return gdnn_cross_entropy_kernels(c->ctx->isa)
        ->all_below(c->target->count, c->target->memory.data, (uint32_t)classes);
}

static gdnn_status check_labels(const gdnn_comparison *c, int64_t axis) {
    gdnn_shape positions = {.rank = c->shape->rank - 1};
    for (int32_t i = 0; i < positions.rank; i++)
        positions.size[i] = c->shape->size[i + (i >= axis)];
    GDNN_TRY(gdnn_check_shape_of(c->ctx, c->target, "the target", &positions));
    const int64_t classes = c->shape->size[axis], ignored = ignored_label(c);
    const int64_t at = all_are_classes(c, classes) ? -1 : gdnn_find_bad_index(c->target, classes, &ignored);
    return at < 0 ? GDNN_OK : gdnn_bad_label(c->ctx, c->target, at, classes);
}

static gdnn_status check(const gdnn_comparison *c) {
    const int64_t axis = class_axis(c);
    if (axis < 1 || axis >= c->shape->rank)
        return gdnn_mismatch(c->ctx, "y must be (batch, classes, ...), with the classes on axis %g, got %s",
                             gdnn_loss_setting(c->loss, GDNN_CLASS_AXIS), gdnn_shape_text(c->shape).text);
    const int64_t classes = c->shape->size[axis];
    if (classes > INT32_MAX)
        return gdnn_invalid(c->ctx, "%" PRId64 " classes are more than the limit of 2^31 - 1", classes);
    if (c->loss->class_weights && c->loss->class_count != classes)
        return gdnn_mismatch(c->ctx, "there are %" PRId64 " class weights for %" PRId64 " classes",
                             c->loss->class_count, classes);
    GDNN_TRY(gdnn_check_example_weights(c));
    if (!gdnn_is_real(c->target->dtype)) return check_labels(c, axis);
    if (c->target->shape.rank == c->shape->rank - 1) /* labels were meant, so say that their type is wrong */
        return gdnn_check_indices(c->ctx, c->target, "the target");
    return gdnn_check_shaped(c->ctx, c->target, "a target of probabilities", c->shape);
}

/* What a label adds to the divisor of a mean. */
static float weight_of(const job *j, int64_t label) {
    const float *class_weights = j->comparison->loss->class_weights;
    return label == j->ignored ? 0 : class_weights ? class_weights[label] : 1;
}

static double weigh_labels(const void *argument, gdnn_range range, int32_t part) {
    const job *j = argument;
    double sum = 0;
    for (int64_t i = range.first; i < range.end; i++)
        sum += weight_of(j, gdnn_index_at(j->comparison->target, i));
    return sum;
}

/* Gives `p` its labels. Without smoothing only a label's own class weight matters, so that joins the weight
 * of its position. */
static void take_labels(const job *j, int64_t first, gdnn_positions *p, int32_t *labels, float *weights) {
    const gdnn_tensor *target = j->comparison->target;
    if (j->all_count_once && target->dtype == GDNN_I32) {
        p->labels = (const int32_t *)target->memory.data + first;
        return;
    }
    gdnn_load_indices(target, first, p->count, labels);
    p->labels = labels;
    if (j->all_count_once) return;
    const bool smooth = p->smoothing != 0;
    for (int64_t i = 0; i < p->count; i++) {
        const bool counts = labels[i] != j->ignored;
        const float weight = !counts ? 0 : smooth ? 1 : weight_of(j, labels[i]);
        weights[i] = counts && p->weights ? weight * weights[i] : weight;
        if (!counts) labels[i] = -1;
    }
    p->weights = weights;
    if (!smooth) p->class_weights = NULL;
}

/* `count` positions from `first` on, whose logits start at element `at` of y. */
static float sum_run(const job *j, int64_t first, int64_t count, int64_t at) {
    const gdnn_comparison *c = j->comparison;
    int32_t labels[GDNN_MOST_POSITIONS];
    float weights[GDNN_MOST_POSITIONS];
    if (c->weights) gdnn_spread_example_weights(c, j->positions, first, count, weights);
    gdnn_positions p = {
        .count = count,
        .classes = j->classes,
        .stride = j->stride,
        .logits = c->y + at,
        .gradient = c->dy ? c->dy + at : NULL,
        .in_doubles = c->target->dtype == GDNN_F64,
        .weights = c->weights ? weights : NULL,
        .class_weights = c->loss->class_weights,
        .smoothing = (float)gdnn_loss_setting(c->loss, GDNN_LABEL_SMOOTHING),
        .scale = j->scale,
    };
    if (j->labelled)
        take_labels(j, first, &p, labels, weights);
    else
        p.probabilities = (char *)c->target->memory.data + (size_t)at * gdnn_dtype_size(c->target->dtype);
    return gdnn_cross_entropy_kernels(c->ctx->isa)->sum(&p);
}

/* Cuts the range into runs for the kernel. Neighbours end with their example. */
static double sum_range(const void *argument, gdnn_range range, int32_t part) {
    const job *j = argument;
    double sum = 0;
    for (int64_t first = range.first, count; first < range.end; first += count) {
        const int64_t inner = j->stride == 1 ? 0 : first % j->stride;
        count = gdnn_min(GDNN_MOST_POSITIONS, range.end - first);
        if (j->stride > 1) count = gdnn_min(count, j->stride - inner);
        sum += sum_run(j, first, count, (first - inner) * j->classes + inner);
    }
    return sum;
}

static job job_of(const gdnn_comparison *c) {
    const int32_t axis = (int32_t)class_axis(c);
    job j = {
        .comparison = c,
        .classes = c->shape->size[axis],
        .stride = gdnn_shape_span(c->shape, axis + 1, c->shape->rank),
        .ignored = ignored_label(c),
        .labelled = !gdnn_is_real(c->target->dtype),
    };
    j.positions = gdnn_shape_span(c->shape, 0, axis) * j.stride;
    const bool ignores_a_class = j.ignored >= 0 && j.ignored < j.classes;
    j.all_count_once =
        !j.labelled || (!c->loss->class_weights && !ignores_a_class && all_are_classes(c, j.classes));
    return j;
}

/* The positions that threads share out: whole vectors of them, unless a single row is work enough. */
static int64_t unit_of(const job *j) {
    if (j->stride == 1 && j->classes > UNIT_LOGITS / 4) return 1;
    return gdnn_round_up(gdnn_divide_up(UNIT_LOGITS, j->classes), GDNN_LINE);
}

static gdnn_status evaluate(const gdnn_comparison *c, gdnn_score *score) {
    job j = job_of(c);
    const double terms = j.all_count_once
                             ? (double)j.positions
                             : gdnn_sum(c->ctx, j.positions, UNIT_LOGITS, j.positions, weigh_labels, &j);
    const double factor = gdnn_loss_factor(c->loss, terms);
    j.scale = (float)factor;
    const int64_t time = gdnn_pass_time(j.positions * (j.classes + GDNN_LINE / 2), 10);
    *score = (gdnn_score){factor * gdnn_sum(c->ctx, j.positions, unit_of(&j), time, sum_range, &j), terms};
    return GDNN_OK;
}

static const gdnn_setting settings[] = {
    GDNN_COMMON_LOSS_SETTINGS,
    GDNN_SETTING(GDNN_LABEL_SMOOTHING, GDNN_UP_TO_ONE, 0),
    GDNN_SETTING(GDNN_IGNORE_INDEX, GDNN_INTEGER, -100),
    GDNN_SETTING(GDNN_CLASS_AXIS, GDNN_INTEGER, 1),
    {0},
};

static const gdnn_loss_kind cross_entropy = {"cross_entropy", settings, check, evaluate};

gdnn_loss *gdnn_cross_entropy(gdnn_context *ctx) {
    return gdnn_loss_create(ctx, &cross_entropy);
}

static gdnn_status check_class_weights(gdnn_context *ctx, const gdnn_tensor *weights) {
    GDNN_TRY(gdnn_check_reals(ctx, weights, "the class weights"));
    if (weights->shape.rank != 1 || !weights->count)
        return gdnn_mismatch(ctx, "the class weights must be (classes), got %s",
                             gdnn_shape_text(&weights->shape).text);
    for (int64_t i = 0; i < weights->count; i++) {
        float weight;
        gdnn_load_floats(weights, i, 1, &weight);
        if (!gdnn_check_number(ctx, "a weight", GDNN_NOT_NEGATIVE, weight)) continue;
        gdnn_locate(ctx, "class %" PRId64, i);
        return GDNN_INVALID_ARGUMENT;
    }
    return GDNN_OK;
}

gdnn_status gdnn_write_class_weights(gdnn_loss *loss, const gdnn_tensor *weights) {
    if (!loss) return GDNN_INVALID_ARGUMENT;
    GDNN_OWN_FLOAT_MODE;
    gdnn_context *ctx = loss->ctx;
    if (loss->kind != &cross_entropy)
        return gdnn_invalid(ctx, "class weights do not apply to %s", loss->kind->name);
    float *copy = NULL;
    if (weights) {
        GDNN_TRY(check_class_weights(ctx, weights));
        copy = gdnn_new(ctx, gdnn_bytes(weights->count, sizeof *copy), "the class weights");
        if (!copy) return GDNN_OUT_OF_MEMORY;
        gdnn_load_floats(weights, 0, weights->count, copy);
        loss->class_count = weights->count;
    }
    gdnn_deallocate(ctx, loss->class_weights);
    loss->class_weights = copy;
    return GDNN_OK;
}
