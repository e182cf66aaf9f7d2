/* Group norm is batch norm on one example, in which the channels of a group pool their sums. An example is
 * measured and then mapped while it is still in the cache. */
#include "core/parallel.h"
#include "kernels/array.h"
#include "kernels/batch_norm.h"
#include "layers/channels.h"
#include "layers/norm.h"

#include <string.h>

typedef struct group_norm {
    int64_t groups, channels, no_affine, no_bias;
    double epsilon;
} group_norm;

/* The sums are taken around zero, and then around the mean found, until that is close enough. */
#define MOST_MEASUREMENTS 3

/* A large example is cut into slabs of whole groups, so that a small batch still gives enough tasks. */
#define ENOUGH_TASKS 8
#define SLAB_FLOATS 32768
#define SLAB_CHANNELS 32 /* with the channels last: two cache lines, which CPUs fetch together */

typedef struct job {
    gdnn_context *ctx;
    const gdnn_op *op;
    const group_norm *config;
    gdnn_affine affine;
    int64_t batch, pixels, group_size;
    bool channels_last;
    int32_t slabs; /* of an example */
    float *sums; /* in backward, (batch, 2, channels): each example's gradients of the bias and the weight */
} job;

/* Some channels of one example. */
typedef struct slab {
    int64_t at; /* in the input and the output */
    gdnn_batch_statistics s;
} slab;

static gdnn_status declare(gdnn_layer *layer) {
    const group_norm *g = layer->config;
    GDNN_TRY(gdnn_check_size(layer->ctx, "groups", g->groups));
    GDNN_TRY(gdnn_check_size(layer->ctx, "channels", g->channels));
    if (g->channels % g->groups)
        return gdnn_invalid(layer->ctx, "%" PRId64 " channels do not divide into %" PRId64 " groups",
                            g->channels, g->groups);
    return gdnn_declare_affine(layer, g->channels, g->no_affine, g->no_bias);
}

static gdnn_status shape(gdnn_context *ctx, gdnn_op *op) {
    const group_norm *g = op->config;
    GDNN_TRY(gdnn_check_channels(ctx, op, g->channels));
    const int64_t of_batch = op->inputs[0].shape.size[0] * g->channels;
    op->saved_bytes = gdnn_bytes(GDNN_KEPT_ARRAYS * of_batch, sizeof(float));
    op->backward_work_bytes = gdnn_bytes(2 * of_batch, sizeof(float));
    op->scratch_bytes = gdnn_bytes((GDNN_KEPT_ARRAYS + GDNN_PASSING_ARRAYS) * g->channels, sizeof(float));
    return GDNN_OK;
}

static int32_t slab_count(const job *j) {
    const int64_t channels = j->config->channels;
    int64_t most = gdnn_min(j->config->groups, channels * j->pixels / SLAB_FLOATS);
    if (j->channels_last) most = gdnn_min(most, channels / SLAB_CHANNELS);
    int32_t count = 1;
    while (2 * count <= most && count * j->batch < ENOUGH_TASKS)
        count *= 2;
    return count;
}

static job job_of(const gdnn_pass *pass, const gdnn_op *op) {
    const group_norm *g = op->config;
    const gdnn_shape *x = &op->inputs[0].shape;
    job j = {pass->ctx, op, g, gdnn_affine_of(op, g->no_affine, g->no_bias), .batch = x->size[0]};
    j.pixels = gdnn_shape_span(x, 2, x->rank);
    j.group_size = g->channels / g->groups;
    j.channels_last = op->inputs[0].channels_last || j.pixels == 1;
    j.slabs = slab_count(&j);
    return j;
}

static slab slab_of(const job *j, int64_t task, int32_t part) {
    const int64_t channels = j->config->channels, example = task / j->slabs;
    const gdnn_range groups = gdnn_share(j->config->groups, 1, (int32_t)(task % j->slabs), j->slabs);
    const int64_t first = groups.first * j->group_size;
    slab b = {example * channels * j->pixels + (j->channels_last ? first : first * j->pixels),
              {.channels = gdnn_length(groups) * j->group_size,
               .share = 1 / (float)gdnn_max(1, j->group_size * j->pixels),
               .epsilon = (float)j->config->epsilon,
               .weight = j->affine.weight ? j->affine.weight->values + first : NULL,
               .bias = j->affine.bias ? j->affine.bias->values + first : NULL}};
    float *scratch = gdnn_scratch(j->ctx, part), *saved = j->op->saved;
    gdnn_place_arrays(&b.s, saved ? saved + example * GDNN_KEPT_ARRAYS * channels + first : scratch,
                      scratch + GDNN_KEPT_ARRAYS * channels, channels);
    if (j->sums) {
        b.s.first = j->sums + example * 2 * channels + first;
        b.s.second = b.s.first + channels;
    }
    return b;
}

static void sum(const job *j, const slab *b, const float *dy) {
    const struct gdnn_channel_kernels *kernels = gdnn_channel_kernels(j->ctx->isa);
    const gdnn_batch_statistics *s = &b->s;
    const gdnn_channel_pass pass = gdnn_summing_pass(s, j->op->inputs[0].data, dy);
    memset(s->first, 0, (size_t)s->channels * sizeof(float));
    memset(s->second, 0, (size_t)s->channels * sizeof(float));
    if (j->channels_last)
        kernels->sum_columns(&pass, &(gdnn_patch){j->pixels, s->channels, j->config->channels}, b->at, 0);
    else
        for (int64_t c = 0; c < s->channels; c++)
            kernels->sum_plane(&pass, &(gdnn_patch){1, j->pixels, j->pixels}, b->at + c * j->pixels, c);
}

static void map(const job *j, const slab *b, const float *dy, float *result) {
    const struct gdnn_channel_kernels *kernels = gdnn_channel_kernels(j->ctx->isa);
    const gdnn_batch_statistics *s = &b->s;
    const gdnn_channel_pass pass = gdnn_mapping_pass(s, j->op->inputs[0].data, dy, result);
    if (j->channels_last)
        kernels->map_columns(&pass, &(gdnn_patch){j->pixels, s->channels, j->config->channels}, b->at, 0);
    else
        kernels->map_planes(&pass, &(gdnn_patch){s->channels, j->pixels, j->pixels}, b->at, 0);
}

/* Gives each channel the total of its group, in two arrays. */
static void pool(int64_t channels, int64_t group_size, float *a, float *b) {
    for (int64_t first = 0; first < channels; first += group_size) {
        double of_a = 0, of_b = 0;
        for (int64_t c = first; c < first + group_size; c++)
            of_a += a[c], of_b += b[c];
        for (int64_t c = first; c < first + group_size; c++)
            a[c] = (float)of_a, b[c] = (float)of_b;
    }
}

static void forward_slabs(const void *argument, gdnn_range tasks, int32_t part) {
    const job *j = argument;
    const struct gdnn_batch_norm_kernels *kernels = gdnn_batch_norm_kernels(j->ctx->isa);
    for (int64_t task = tasks.first; task < tasks.end; task++) {
        const slab b = slab_of(j, task, part);
        const gdnn_batch_statistics *s = &b.s;
        memset(s->centre, 0, (size_t)s->channels * sizeof(float));
        for (int measurements = 1;; measurements++) {
            sum(j, &b, NULL);
            pool(s->channels, j->group_size, s->first, s->second);
            if (kernels->measure(s) || measurements == MOST_MEASUREMENTS) break;
            gdnn_array_kernels(j->ctx->isa)->add(s->channels, s->centre, s->excess, s->centre);
        }
        kernels->prepare_forward(s);
        map(j, &b, NULL, j->op->output.data);
    }
}

static int64_t time_of(const job *j, int64_t passes) {
    return gdnn_pass_time(j->op->output.count, passes) + 2 * j->batch * (j->config->channels + GDNN_LINE);
}

static gdnn_status forward(const gdnn_pass *pass, const gdnn_op *op) {
    const job j = job_of(pass, op);
    gdnn_for(pass->ctx, j.batch * j.slabs, 1, time_of(&j, 4), forward_slabs, &j);
    return GDNN_OK;
}

/* Batch norm's scale and shift for dx are linear in a channel's sums, so a group's are their totals. */
static void backward_slabs(const void *argument, gdnn_range tasks, int32_t part) {
    const job *j = argument;
    const float *dy = j->op->output.gradient;
    for (int64_t task = tasks.first; task < tasks.end; task++) {
        const slab b = slab_of(j, task, part);
        sum(j, &b, dy);
        gdnn_batch_norm_kernels(j->ctx->isa)->prepare_backward(&b.s);
        if (!j->op->inputs[0].gradient) continue;
        pool(b.s.channels, j->group_size, b.s.scale, b.s.shift);
        map(j, &b, dy, j->op->inputs[0].gradient);
    }
}

static gdnn_status backward(const gdnn_pass *pass, const gdnn_op *op) {
    job j = job_of(pass, op);
    const int64_t channels = j.config->channels;
    j.sums = pass->work;
    gdnn_for(pass->ctx, j.batch * j.slabs, 1, time_of(&j, 6), backward_slabs, &j);
    gdnn_affine_take_gradients(pass, j.affine, j.batch, 2 * channels, j.batch ? j.sums + channels : j.sums,
                               j.sums);
    return GDNN_OK;
}

const gdnn_layer_kind gdnn_group_norm_kind = {
    .name = "group_norm",
    .config_size = sizeof(group_norm),
    .fields = (const gdnn_field[]){GDNN_FIELD(group_norm, groups, INTEGER),
                                   GDNN_FIELD(group_norm, channels, INTEGER),
                                   GDNN_FIELD(group_norm, no_affine, FLAG),
                                   GDNN_FIELD(group_norm, no_bias, FLAG),
                                   GDNN_REAL_FIELD(group_norm, epsilon, GDNN_NOT_NEGATIVE, GDNN_EPSILON),
                                   {0}},
    .traits = {.keeps_inputs = true, .order = GDNN_EITHER_ORDER},
    .declare = declare,
    .shape = shape,
    .forward = forward,
    .backward = backward,
};

gdnn_layer *gdnn_group_norm(gdnn_context *ctx, int64_t groups, int64_t channels,
                            const gdnn_norm_options *options) {
    if (!ctx) return NULL;
    gdnn_norm_options chosen = {0};
    if (gdnn_read_options(ctx, "group_norm", options, &chosen, sizeof chosen)) return gdnn_no_handle(ctx);
    return gdnn_layer_create(ctx, &gdnn_group_norm_kind,
                             &(group_norm){groups, channels, chosen.no_affine, chosen.no_bias, 1e-5});
}
