/* Building, training and cloning, short of memory or of threads. */
#include "hard/fault.h"
#include "io/every_layer.h"
#include "io/full_run.h"
#include "support/gain.h"

#include <errno.h>

typedef struct scene {
    gdnn_layer *model;
    gdnn_net *net;
    gdnn_loss *loss;
    gdnn_optimizer *optimizer;
    row_inputs x;
    gdnn_tensor *target, *weights, *y, *dy, *dx;
} scene;

typedef gdnn_layer *model_maker(int row);

/* A container shows that it lacks a layer when the net is made, and has to be built again. */
static scene build(model_maker *make, int row, optimizer_maker *make_optimizer) {
    scene s = {0};
    while (FAILED(
        (gdnn_context_set(ctx, GDNN_SEED, 1), MADE(s.net = gdnn_net_create(ctx, s.model = make(row))))))
        gdnn_layer_free(s.model);
    RETRY(MADE(s.optimizer = make_optimizer(ctx, s.model, 0.01)));
    RETRY(MADE(s.y = gdnn_tensor_empty(ctx)));
    s.dy = gdnn_tensor_empty(ctx);
    s.dx = gdnn_tensor_empty(ctx);
    return s;
}

static void step_apart(const scene *s) {
    gdnn_tensor *dx[2] = {gdnn_tensor_dtype(s->x.tensors[0]) == GDNN_F32 ? s->dx : NULL};
    RETRY(gdnn_forward_many(s->net, s->x.count, s->x.tensors, 1, &s->y, 0));
    RETRY(gdnn_loss_eval_weighted(s->loss, s->y, s->target, s->weights, NULL, s->dy));
    RETRY(gdnn_backward_many(s->net, 1, (const gdnn_tensor *[]){s->dy}, s->x.count, dx, 0));
    RETRY(gdnn_optimizer_step(s->optimizer));
    witness(s->dx);
}

/* The first step allocates the most, so each kind takes a turn at going first. */
static void train(const scene *s, bool fused_first) {
    if (!fused_first) step_apart(s);
    RETRY(gdnn_train_step_many(s->net, s->loss, s->optimizer, s->x.count, s->x.tensors, s->target, s->weights,
                               NULL));
    if (fused_first) step_apart(s);
}

static void end(const scene *s) {
    RETRY(gdnn_read_flat_parameters(s->model, s->y));
    witness(s->y);
    gdnn_layer_free(s->model);
    gdnn_net_free(s->net);
    gdnn_loss_free(s->loss);
    gdnn_optimizer_free(s->optimizer);
    free_inputs(&s->x);
    gdnn_tensor *tensors[] = {s->target, s->weights, s->y, s->dy, s->dx};
    for (int i = 0; i < COUNT(tensors); i++)
        gdnn_tensor_free(tensors[i]);
}

/* The row after the last is the host's own kind. */
static gdnn_layer *any_layer(int row) {
    static gain_probe probe;
    return row < LAYER_ROWS ? layer_of_row(ctx, row) : gain_layer(ctx, &probe);
}

static void predict_from_clone(const scene *s) {
    gdnn_layer *clone;
    gdnn_net *net;
    RETRY(MADE(clone = gdnn_clone(ctx, s->model)));
    RETRY(MADE(net = gdnn_net_create(ctx, clone)));
    RETRY(gdnn_net_reserve(net, s->x.count, s->x.tensors, 0));
    RETRY(gdnn_predict_many(net, s->x.count, s->x.tensors, 1, &s->y));
    witness(s->y);
    gdnn_net_free(net);
    gdnn_layer_free(clone);
}

static void use_layer(int index) {
    const int row = index / 2;
    scene s = build(any_layer, row, optimizer_makers[row % OPTIMIZER_KINDS]);
    s.x = inputs_of_row(ctx, row % LAYER_ROWS);
    s.loss = gdnn_mse(ctx);
    RETRY(gdnn_predict_many(s.net, s.x.count, s.x.tensors, 1, &s.y));
    RETRY(MADE(s.target = gdnn_tensor_create(ctx, GDNN_F32, gdnn_tensor_rank(s.y), gdnn_tensor_shape(s.y))));
    train(&s, index % 2);
    if (index % 2) predict_from_clone(&s);
    end(&s);
}

TEST_EACH(each_kind_of_layer_is_built_trained_and_cloned_short_of_memory, 2 * (LAYER_ROWS + 1)) {
    fail_in_turn(use_layer, _i, MEMORY, ENOMEM, 15);
}

enum { ROWS = 6, CLASSES = 5 };

static gdnn_layer *classifier(int width) {
    gdnn_layer *model = gdnn_sequential(ctx);
    gdnn_append(model, gdnn_dense(ctx, width, width, NULL));
    gdnn_append(model, gdnn_tanh(ctx));
    gdnn_append(model, gdnn_dense(ctx, width, CLASSES, NULL));
    return model;
}

/* From 0 to 1, in doubles, which have to be converted. */
static gdnn_tensor *fractions(int32_t rank, const int64_t *shape) {
    gdnn_tensor *tensor = gdnn_tensor_create(ctx, GDNN_F64, rank, shape);
    for (int64_t i = 0; i < gdnn_tensor_count(tensor); i++)
        ((double *)gdnn_tensor_data(tensor))[i] = (double)(1 + i * i % 13) / 14;
    return tensor;
}

static int32_t half_square(void *user, const gdnn_tensor *y, const gdnn_tensor *target,
                           const gdnn_tensor *weights, double *value, gdnn_tensor *dy) {
    *value = 0;
    for (int64_t i = 0; i < gdnn_tensor_count(y); i++)
        *value += (floats(dy)[i] = floats(y)[i]) * floats(y)[i] / 2;
    return 0;
}

static gdnn_loss *custom_loss(gdnn_context *context) {
    return gdnn_custom_loss(
        context, &(gdnn_custom_loss_options){sizeof(gdnn_custom_loss_options), .evaluate = half_square});
}

/* The first takes labels. */
static gdnn_loss *(*const loss_makers[])(gdnn_context *) = {
    gdnn_cross_entropy, gdnn_cross_entropy,        gdnn_mse,   gdnn_l1,
    gdnn_huber,         gdnn_binary_cross_entropy, custom_loss};

static void draw_batch(scene *s, int64_t width) {
    gdnn_tensor *examples = fractions(SHAPE(2 * ROWS, width)), *x = gdnn_tensor_empty(ctx);
    gdnn_batches *batches;
    RETRY(MADE(batches = gdnn_batches_create(ctx, 2 * ROWS, ROWS)));
    RETRY(gdnn_batches_next(batches));
    RETRY(gdnn_batches_gather(batches, examples, x));
    s->x = (row_inputs){1, {x}};
    gdnn_batches_free(batches);
    gdnn_tensor_free(examples);
}

static void use_rules(int index) {
    optimizer_maker *make_optimizer = optimizer_makers[index / 2 % OPTIMIZER_KINDS];
    const int loss = index / 2 % COUNT(loss_makers);
    scene s = build(classifier, 20, make_optimizer);
    if (make_optimizer == gdnn_sgd || make_optimizer == gdnn_rmsprop)
        RETRY(gdnn_optimizer_set(s.optimizer, GDNN_MOMENTUM, 0.9));
    RETRY(MADE(s.loss = loss_makers[loss](ctx)));
    gdnn_tensor *class_weights = fractions(SHAPE(CLASSES));
    if (loss_makers[loss] == gdnn_cross_entropy) RETRY(gdnn_write_class_weights(s.loss, class_weights));
    gdnn_tensor_free(class_weights);
    s.target = loss ? fractions(SHAPE(ROWS, CLASSES)) : gdnn_tensor_create(ctx, GDNN_I64, SHAPE(ROWS));
    s.weights = fractions(SHAPE(ROWS));
    draw_batch(&s, 20);
    train(&s, index % 2);
    end(&s);
}

TEST_EACH(each_optimizer_and_loss_trains_short_of_memory, 2 * OPTIMIZER_KINDS) {
    fail_in_turn(use_rules, _i, MEMORY, ENOMEM, 20);
}

/* Reserving starts the threads at once. Without it, they start within a step. */
static void use_threads(int reserve) {
    scene s = build(classifier, 256, gdnn_adam);
    s.x = (row_inputs){1, {fractions(SHAPE(128, 256))}};
    s.target = fractions(SHAPE(128, CLASSES));
    s.loss = gdnn_mse(ctx);
    RETRY(gdnn_context_set(ctx, GDNN_THREADS, 4));
    if (reserve) RETRY(gdnn_net_reserve(s.net, 1, s.x.tensors, 0));
    train(&s, true);
    RETRY(gdnn_context_set(ctx, GDNN_THREADS, 3));
    train(&s, false);
    end(&s);
}

TEST_EACH(fewer_threads_than_were_asked_for_give_the_same_bits, 2) {
    fail_in_turn(use_threads, _i, THREADS, EAGAIN, 3);
}

TEST(a_pool_of_threads_is_made_and_resized_short_of_memory) {
    fail_in_turn(use_threads, 1, MEMORY, ENOMEM, 20);
}
