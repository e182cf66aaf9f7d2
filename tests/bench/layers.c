/* Times single layers: `bench-layers THREADS [NAME ...]`. peers/time_layers.py sets PyTorch beside them.
 *
 * A step is forward, mean squared error, backward to the inputs and parameters, and the optimizer if there
 * are parameters. Each line holds a name, a shape, and the microseconds of a step, of a prediction, and of
 * one thread's memcpy() of the output. */
#include "timing.h"

#include <gdnn.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WINDOWS 5
#define WINDOW_SECONDS 0.012
#define MOST_INPUTS 2
#define VOCABULARY 50000

/* Makes the layer for an input of this shape. */
typedef gdnn_layer *layer_maker(gdnn_context *ctx, const int64_t *shape);

#define MAKER(name, call)                                              \
    static gdnn_layer *name(gdnn_context *ctx, const int64_t *shape) { \
        return call;                                                   \
    }

MAKER(flatten, gdnn_flatten(ctx, 1, -1))
MAKER(leaky_relu, gdnn_leaky_relu(ctx, 0.01))
MAKER(elu, gdnn_elu(ctx, 1))
MAKER(gelu, gdnn_gelu(ctx))
MAKER(gelu_tanh, gdnn_gelu_tanh(ctx))
MAKER(silu, gdnn_silu(ctx))
MAKER(softplus, gdnn_softplus(ctx))
MAKER(log_softmax, gdnn_log_softmax(ctx))
MAKER(dropout, gdnn_dropout(ctx, 0.1))
MAKER(batch_norm, gdnn_batch_norm(ctx, shape[1], NULL))
MAKER(layer_norm, gdnn_layer_norm(ctx, shape[1], NULL))
MAKER(rms_norm, gdnn_rms_norm(ctx, shape[1], NULL))
MAKER(group_norm, gdnn_group_norm(ctx, 8, shape[1], NULL))
MAKER(scale_shift, gdnn_scale_shift(ctx, shape[1]))
MAKER(embedding, gdnn_embedding(ctx, VOCABULARY, 64, NULL))
MAKER(add, gdnn_add(ctx))
MAKER(multiply, gdnn_multiply(ctx))
MAKER(concatenate, gdnn_concatenate(ctx, 1))
MAKER(slice, gdnn_slice(ctx, 1, shape[1] / 4, shape[1] / 2))
MAKER(transpose, gdnn_permute(ctx, 3, (int32_t[]){0, 2, 1}))
MAKER(swap_heads, gdnn_permute(ctx, 4, (int32_t[]){0, 2, 1, 3}))
MAKER(avg_pool1d, gdnn_avg_pool1d(ctx, 4, NULL))
MAKER(avg_pool2d, gdnn_avg_pool2d(ctx, 2, 2, NULL))
MAKER(overlapping_pool,
      gdnn_avg_pool2d(ctx, 3, 3, &(gdnn_pool_options){sizeof(gdnn_pool_options), {2, 2}, {1, 1}}))
MAKER(adaptive_pool, gdnn_adaptive_avg_pool2d(ctx, 7, 7))
MAKER(global_pool, gdnn_adaptive_avg_pool2d(ctx, 1, 1))
MAKER(upsample, gdnn_upsample(ctx, 2))

typedef struct row {
    const char *name; /* which peers/time_layers.py must know too */
    layer_maker *make;
    int64_t shapes[2][GDNN_MAX_RANK]; /* small and large; a size of 0 ends a shape */
    int32_t extra_inputs;
    bool takes_indices, adam;
} row;

#define ROWS .shapes = {{32, 64}, {1024, 1024}}
#define INDICES .shapes = {{8, 4}, {256, 64}}, .takes_indices = true
#define PLANES .shapes = {{8, 16, 8, 8}, {16, 64, 32, 32}}

static const row rows[] = {
    {"flatten", flatten, ROWS},
    {"leaky_relu", leaky_relu, ROWS},
    {"elu", elu, ROWS},
    {"gelu", gelu, ROWS},
    {"gelu_tanh", gelu_tanh, ROWS},
    {"silu", silu, ROWS},
    {"softplus", softplus, ROWS},
    {"log_softmax", log_softmax, ROWS},
    {"dropout", dropout, ROWS},
    {"batch_norm", batch_norm, ROWS},
    {"batch_norm_narrow", batch_norm, .shapes = {{512, 6}, {174762, 6}}},
    {"batch_norm_2d", batch_norm, PLANES},
    {"layer_norm", layer_norm, ROWS},
    {"layer_norm_narrow", layer_norm, .shapes = {{64, 32}, {32768, 32}}},
    {"rms_norm", rms_norm, ROWS},
    {"group_norm", group_norm, PLANES},
    {"scale_shift", scale_shift, ROWS},
    {"embedding_sgd", embedding, INDICES},
    {"embedding_adam", embedding, INDICES, .adam = true},
    {"add", add, ROWS, .extra_inputs = 1},
    {"multiply", multiply, ROWS, .extra_inputs = 1},
    {"concatenate", concatenate, .shapes = {{32, 32}, {1024, 512}}, .extra_inputs = 1},
    {"slice", slice, ROWS},
    {"permute_021", transpose, .shapes = {{4, 16, 32}, {16, 256, 256}}},
    {"permute_0213", swap_heads, .shapes = {{2, 16, 4, 16}, {16, 128, 8, 64}}},
    {"avg_pool1d", avg_pool1d, .shapes = {{8, 16, 64}, {16, 64, 1024}}},
    {"avg_pool2d", avg_pool2d, PLANES},
    {"avg_pool2d_overlapping", overlapping_pool, PLANES},
    {"adaptive_avg_pool2d", adaptive_pool, PLANES},
    {"global_avg_pool", global_pool, .shapes = {{8, 16, 8, 8}, {40, 512, 7, 7}}},
    {"upsample", upsample, .shapes = {{8, 16, 4, 4}, {16, 64, 16, 16}}},
};

typedef struct trial {
    gdnn_context *ctx;
    gdnn_net *net;
    gdnn_loss *loss;
    gdnn_optimizer *optimizer;
    int32_t input_count;
    gdnn_tensor *x[MOST_INPUTS], *dx[MOST_INPUTS], *y, *dy, *target;
} trial;

static void require(const trial *t, bool holds) {
    if (holds) return;
    fprintf(stderr, "%s\n", gdnn_error_message(t->ctx));
    exit(1);
}

static gdnn_tensor *random_tensor(const trial *t, bool indices, int32_t rank, const int64_t *shape) {
    static uint64_t state = 1;
    gdnn_tensor *tensor = gdnn_tensor_create(t->ctx, indices ? GDNN_I32 : GDNN_F32, rank, shape);
    require(t, tensor);
    for (int64_t i = 0; i < gdnn_tensor_count(tensor); i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        if (indices)
            ((int32_t *)gdnn_tensor_data(tensor))[i] = (int32_t)((state >> 32) % VOCABULARY);
        else
            ((float *)gdnn_tensor_data(tensor))[i] = (float)(state >> 40) * 0x1p-22F - 2;
    }
    return tensor;
}

static void step(void *user) {
    const trial *t = user;
    double value;
    require(t, !gdnn_forward_many(t->net, t->input_count, (const gdnn_tensor *const *)t->x, 1, &t->y, 0));
    require(t, !gdnn_loss_eval(t->loss, t->y, t->target, &value, t->dy));
    require(t, !gdnn_backward_many(t->net, 1, (const gdnn_tensor *const *)&t->dy, t->input_count, t->dx, 0));
    require(t, !t->optimizer || !gdnn_optimizer_step(t->optimizer));
}

static void predict(void *user) {
    const trial *t = user;
    require(t, !gdnn_predict_many(t->net, t->input_count, (const gdnn_tensor *const *)t->x, 1, &t->y));
}

static void copy(void *user) {
    const trial *t = user;
    memcpy(gdnn_tensor_data(t->y), gdnn_tensor_data(t->target),
           (size_t)gdnn_tensor_count(t->y) * sizeof(float));
}

/* The best of a few short windows, of which the first is the warm-up. */
static double best_time(void (*run)(void *), trial *t) {
    double best = time_window(run, t, WINDOW_SECONDS);
    for (int i = 1; i < WINDOWS; i++) {
        const double time = time_window(run, t, WINDOW_SECONDS);
        if (time < best) best = time;
    }
    return best;
}

static void free_trial(const trial *t) {
    for (int32_t i = 0; i < t->input_count; i++) {
        gdnn_tensor_free(t->x[i]);
        gdnn_tensor_free(t->dx[i]);
    }
    gdnn_tensor_free(t->y);
    gdnn_tensor_free(t->dy);
    gdnn_tensor_free(t->target);
    gdnn_optimizer_free(t->optimizer);
    gdnn_loss_free(t->loss);
    gdnn_net_free(t->net);
}

static void time_row(gdnn_context *ctx, const row *r, const int64_t *shape) {
    gdnn_layer *layer = r->make(ctx, shape);
    trial t = {ctx,
               gdnn_net_create(ctx, layer),
               gdnn_mse(ctx),
               .input_count = 1 + r->extra_inputs,
               .y = gdnn_tensor_empty(ctx),
               .dy = gdnn_tensor_empty(ctx)};
    int64_t parameters = 0;
    require(&t, t.net && !gdnn_parameter_count(layer, &parameters));
    if (parameters) t.optimizer = (r->adam ? gdnn_adam : gdnn_sgd)(ctx, layer, 1e-3);
    require(&t, t.optimizer || !parameters);
    gdnn_layer_free(layer);
    int32_t rank = 0;
    for (; rank < GDNN_MAX_RANK && shape[rank]; rank++)
        printf("%s%s%" PRId64, rank ? "" : r->name, rank ? "x" : "\t", shape[rank]);
    for (int32_t i = 0; i < t.input_count; i++) {
        t.x[i] = random_tensor(&t, r->takes_indices, rank, shape);
        t.dx[i] = r->takes_indices ? NULL : gdnn_tensor_empty(ctx);
    }
    predict(&t);
    t.target = random_tensor(&t, false, gdnn_tensor_rank(t.y), gdnn_tensor_shape(t.y));
    printf("\t%.2f", best_time(step, &t));
    printf("\t%.2f", best_time(predict, &t));
    printf("\t%.4f\n", best_time(copy, &t));
    free_trial(&t);
}

int main(int count, char **words) {
    gdnn_context *ctx = gdnn_context_create(NULL);
    if (count < 2 || gdnn_context_set(ctx, GDNN_THREADS, strtol(words[1], NULL, 10))) {
        fprintf(stderr, "usage: %s THREADS [NAME ...]\n", words[0]);
        return 2;
    }
    for (const row *r = rows; r < rows + sizeof rows / sizeof *rows; r++) {
        bool chosen = count == 2;
        for (int i = 2; i < count; i++)
            chosen |= !strcmp(words[i], r->name);
        for (int size = 0; chosen && size < 2; size++)
            time_row(ctx, r, r->shapes[size]);
    }
    gdnn_context_free(ctx);
    return 0;
}
