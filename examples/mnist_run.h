/* The epochs, progress, tests and checkpoints around an example's model and training step. The functions
 * that call gdnn return true on success, and leave the reason for a failure in the context. */
#pragma once

#include "mnist_options.h"

#include <time.h>

typedef struct mnist_run {
    const struct mnist_example *example;
    mnist_options options;
    gdnn_context *ctx;
    mnist_set train, test;
    gdnn_layer *model;
    gdnn_net *net;
    gdnn_loss *loss;
    gdnn_optimizer *optimizer;
    gdnn_batches *batches;
    int64_t steps_per_epoch;
    gdnn_tensor *x, *labels, *y; /* of the batch in hand */
} mnist_run;

typedef struct mnist_example {
    mnist_defaults defaults;
    double mean, deviation; /* that standardise the pixels, once they run from 0 to 1 */
    /* From (batch, 784) to the logits of the classes. */
    gdnn_layer *(*make_model)(gdnn_context *ctx);
    /* Trains on the batch in hand. `step` counts through all the epochs. */
    bool (*train_step)(const mnist_run *run, int64_t step, double *loss);
} mnist_example;

static inline bool mnist_build(mnist_run *r) {
    gdnn_context *ctx = r->ctx;
    const mnist_options *o = &r->options;
    if (gdnn_context_set(ctx, GDNN_SEED, o->seed) || gdnn_context_set(ctx, GDNN_THREADS, o->threads))
        return false;
    r->model = r->example->make_model(ctx);
    r->net = gdnn_net_create(ctx, r->model);
    if (o->bfloat16) gdnn_net_set(r->net, GDNN_PRECISION, GDNN_BFLOAT16);
    r->loss = gdnn_cross_entropy(ctx);
    r->optimizer = o->rule->create(ctx, r->model, o->rate);
    if (o->rule->momentum > 0) {
        gdnn_optimizer_set(r->optimizer, GDNN_MOMENTUM, o->rule->momentum);
        gdnn_optimizer_set(r->optimizer, GDNN_NESTEROV, o->rule->nesterov);
    }
    r->batches = gdnn_batches_create(ctx, r->train.count, o->batch);
    gdnn_batches_get(r->batches, GDNN_BATCHES_PER_EPOCH, &r->steps_per_epoch);
    r->x = gdnn_tensor_empty(ctx);
    r->labels = gdnn_tensor_empty(ctx);
    r->y = gdnn_tensor_empty(ctx);
    return !gdnn_error_status(ctx);
}

static inline bool mnist_draw_batch(mnist_run *r, gdnn_batches *batches, const mnist_set *set) {
    const double mean = r->example->mean, deviation = r->example->deviation;
    return !gdnn_batches_next(batches) &&
           !gdnn_batches_gather_scaled(batches, set->images, 1 / (255 * deviation), -mean / deviation,
                                       r->x) &&
           !gdnn_batches_gather(batches, set->labels, r->labels);
}

static inline bool mnist_test(mnist_run *r, double *percent) {
    gdnn_batches *batches = gdnn_batches_create(r->ctx, r->test.count, 100);
    int64_t seen = 0;
    double fraction;
    *percent = 0;
    while (seen < r->test.count && mnist_draw_batch(r, batches, &r->test) &&
           !gdnn_predict(r->net, r->x, r->y) && !gdnn_accuracy(r->y, r->labels, &fraction)) {
        seen += gdnn_tensor_count(r->labels);
        *percent += 100 * fraction * (double)gdnn_tensor_count(r->labels) / (double)r->test.count;
    }
    gdnn_batches_free(batches);
    return seen == r->test.count;
}

static inline void mnist_show_progress(int64_t epoch, int64_t step, int64_t steps) {
    const int64_t width = 40, done = (step + 1) * width / steps;
    if (step && done == step * width / steps) return;
    printf("\repoch %2" PRId64 "  [%-*.*s]", epoch + 1, (int)width, (int)done,
           "########################################");
    if (step + 1 == steps) fputs("\r\033[K", stdout);
    fflush(stdout);
}

static inline bool mnist_train_epoch(mnist_run *r, int64_t epoch, double *mean_loss) {
    const bool terminal = isatty(STDOUT_FILENO);
    *mean_loss = 0;
    for (int64_t step = 0; step < r->steps_per_epoch; step++) {
        double loss;
        if (!mnist_draw_batch(r, r->batches, &r->train) ||
            !r->example->train_step(r, epoch * r->steps_per_epoch + step, &loss))
            return false;
        *mean_loss += loss * (double)gdnn_tensor_count(r->labels) / (double)r->train.count;
        if (terminal) mnist_show_progress(epoch, step, r->steps_per_epoch);
    }
    return true;
}

/* The file may come from PyTorch, since only its weights are read. */
static inline bool mnist_evaluate(mnist_run *r) {
    gdnn_file *file = gdnn_file_open(r->ctx, r->options.evaluate);
    double accuracy;
    bool done = !gdnn_load_weights(file, r->model, NULL) && mnist_test(r, &accuracy);
    gdnn_file_free(file);
    if (done) printf("test accuracy: %.2f%%\n", accuracy);
    return done;
}

static inline bool mnist_resume(mnist_run *r, const gdnn_training_state *state, int64_t *epoch) {
    gdnn_file *file = gdnn_file_open(r->ctx, r->options.resume);
    int64_t position;
    bool done = !gdnn_load_checkpoint(file, r->model, state) &&
                !gdnn_batches_get(r->batches, GDNN_POSITION, &position);
    gdnn_file_free(file);
    if (done) *epoch = position / r->steps_per_epoch;
    return done;
}

static inline double mnist_seconds(void) {
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static inline bool mnist_train(mnist_run *r) {
    const mnist_options *o = &r->options;
    int64_t weights, threads;
    if (gdnn_weight_count(r->model, &weights) || gdnn_context_get(r->ctx, GDNN_THREADS, &threads))
        return false;
    printf("%" PRId64 " weights, %" PRId64 " examples, %s at %g, batch %" PRId64 "; %s kernels%s, %" PRId64
           " thread%s\n",
           weights, r->train.count, o->rule->name, o->rate, o->batch, gdnn_context_kernels(r->ctx),
           o->bfloat16 ? " in bfloat16" : "", threads, threads == 1 ? "" : "s");
    double accuracy = 0;
    const gdnn_training_state state = {sizeof state, 1, 1, 1, &r->optimizer, &r->net, &r->batches};
    const gdnn_save_options checkpoint = {sizeof checkpoint, .training = &state};
    int64_t epoch = 0;
    if (o->resume && !mnist_resume(r, &state, &epoch)) return false;
    if (epoch >= o->epochs && !mnist_test(r, &accuracy)) return false;
    for (; epoch < o->epochs; epoch++) {
        double start = mnist_seconds(), loss;
        if (!mnist_train_epoch(r, epoch, &loss) || !mnist_test(r, &accuracy)) return false;
        printf("epoch %2" PRId64 "  loss %.4f  accuracy %.2f%%  %.2f s\n", epoch + 1, loss, accuracy,
               mnist_seconds() - start);
        fflush(stdout);
        if (o->checkpoint && gdnn_save(r->model, o->checkpoint, &checkpoint)) return false;
    }
    printf("test accuracy: %.2f%%\n", accuracy);
    return !o->save || !gdnn_save(r->model, o->save, NULL);
}

/* Returns the program's exit status. */
static inline int mnist_main(const mnist_example *example, int argc, char **argv) {
    mnist_run r = {example, .options = mnist_parse_options(&example->defaults, argc, argv)};
    r.ctx = gdnn_context_create(NULL);
    const char *data = r.options.data;
    bool loaded = mnist_load(r.ctx, data, "train", &r.train) && mnist_load(r.ctx, data, "t10k", &r.test);
    bool done = loaded && mnist_build(&r) && (r.options.evaluate ? mnist_evaluate(&r) : mnist_train(&r));
    if (loaded && !done) fprintf(stderr, "\n%s: %s\n", example->defaults.program, gdnn_error_message(r.ctx));

    mnist_free(&r.train);
    mnist_free(&r.test);
    gdnn_tensor_free(r.x);
    gdnn_tensor_free(r.labels);
    gdnn_tensor_free(r.y);
    gdnn_batches_free(r.batches);
    gdnn_optimizer_free(r.optimizer);
    gdnn_loss_free(r.loss);
    gdnn_net_free(r.net);
    gdnn_layer_free(r.model);
    gdnn_context_free(r.ctx);
    return !done;
}
