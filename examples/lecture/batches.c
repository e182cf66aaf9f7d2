/* Part 2 of the lecture: the full batch, minibatches and single examples, then the seven optimizers, on a
 * 784-512-384-10 network. */
#include "../command_line.h"
#include "../mnist_data.h"
#include "methods.h"
#include "plot.h"

#include <time.h>

enum {
    MINIBATCH = 128,
    EPOCHS = 3,    /* of each optimizer */
    SLICE = 1000,  /* the most examples in memory at once */
    SAMPLE = 2000, /* the examples that the training loss is measured on */
    MOST_POINTS = 24,
    SIZE_COUNT = 3
};

/* A run's plan, and its training loss at some of its steps. */
typedef struct run {
    const char *name, *style;
    int method;
    double rate;
    int64_t batch, epochs;
    bool log_spaced;
    int points;
    double examples[MOST_POINTS], seconds[MOST_POINTS], loss[MOST_POINTS];
} run;

typedef struct job {
    gdnn_context *ctx;
    mnist_set train;
    gdnn_layer *model;
    gdnn_net *net;
    gdnn_loss *loss;
    gdnn_tensor *first_weights, *sample, *sample_labels, *x, *labels, *y, *dy;
} job;

/* The functions that call gdnn return true on success, and leave the reason for a failure in the context. */

static bool draw_batch(const job *j, gdnn_batches *batches, gdnn_tensor *x, gdnn_tensor *labels) {
    return !gdnn_batches_next(batches) &&
           !gdnn_batches_gather_scaled(batches, j->train.images, 1.0 / 255, 0, x) &&
           !gdnn_batches_gather(batches, j->train.labels, labels);
}

static bool build(job *j) {
    gdnn_context *ctx = j->ctx;
    const int64_t widths[] = {MNIST_PIXELS, 512, 384, MNIST_CLASSES};
    j->model = gdnn_sequential(ctx);
    for (int i = 0; i < 3; i++) {
        if (i) gdnn_append(j->model, gdnn_relu(ctx));
        gdnn_append(j->model, gdnn_dense(ctx, widths[i], widths[i + 1], NULL));
    }
    j->net = gdnn_net_create(ctx, j->model);
    j->loss = gdnn_cross_entropy(ctx);
    gdnn_tensor **tensors[] = {
        &j->first_weights, &j->sample, &j->sample_labels, &j->x, &j->labels, &j->y, &j->dy};
    for (size_t i = 0; i < sizeof tensors / sizeof *tensors; i++)
        *tensors[i] = gdnn_tensor_empty(ctx);

    /* A seed of its own, or the sample would be the first examples that each run learns. */
    gdnn_batches *batches = gdnn_batches_create(ctx, j->train.count, SAMPLE);
    const bool ok = !gdnn_batches_set(batches, GDNN_SHUFFLE_SEED, 1) &&
                    draw_batch(j, batches, j->sample, j->sample_labels) &&
                    !gdnn_read_flat_parameters(j->model, j->first_weights) &&
                    !gdnn_net_reserve(j->net, 1, (const gdnn_tensor *[]){j->sample}, 0);
    gdnn_batches_free(batches);
    return ok && !gdnn_error_status(ctx);
}

static void release(job *j) {
    gdnn_tensor *tensors[] = {j->first_weights, j->sample, j->sample_labels, j->x, j->labels, j->y, j->dy};
    for (size_t i = 0; i < sizeof tensors / sizeof *tensors; i++)
        gdnn_tensor_free(tensors[i]);
    gdnn_loss_free(j->loss);
    gdnn_net_free(j->net);
    gdnn_layer_free(j->model);
    mnist_free(&j->train);
    gdnn_context_free(j->ctx);
}

/* Backward adds to the gradients, so the full batch can go through in slices, each weighed by its share. */
static bool full_batch_step(job *j, gdnn_batches *slices, gdnn_optimizer *optimizer) {
    for (int64_t seen = 0; seen < j->train.count; seen += SLICE) {
        if (!draw_batch(j, slices, j->x, j->labels)) return false;
        const double share = (double)gdnn_tensor_count(j->labels) / (double)j->train.count;
        if (gdnn_loss_set(j->loss, GDNN_LOSS_SCALE, share) || gdnn_forward(j->net, j->x, j->y) ||
            gdnn_loss_eval(j->loss, j->y, j->labels, NULL, j->dy) || gdnn_backward(j->net, j->dy, NULL))
            return false;
    }
    return !gdnn_loss_set(j->loss, GDNN_LOSS_SCALE, 1) && !gdnn_optimizer_step(optimizer);
}

static bool minibatch_step(job *j, gdnn_batches *batches, gdnn_optimizer *optimizer) {
    return draw_batch(j, batches, j->x, j->labels) &&
           !gdnn_train_step(j->net, j->loss, optimizer, j->x, j->labels, NULL);
}

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* The examples to have seen by the run's next point. Points are spread evenly along the axis they go on. */
static int64_t next_stop(const run *r, int64_t total) {
    const double share = (r->points + 1.0) / MOST_POINTS;
    return r->log_spaced ? llround((double)total * pow(1e-4, 1 - share)) : llround((double)total * share);
}

/* Every run starts from the same weights. The clock stops while the loss is measured. */
static bool train(job *j, run *r) {
    const bool full = r->batch == j->train.count;
    const int64_t total = r->epochs * j->train.count;
    gdnn_optimizer *optimizer = method_create(j->ctx, j->model, r->method, r->rate);
    gdnn_batches *batches = gdnn_batches_create(j->ctx, j->train.count, full ? SLICE : r->batch);
    bool ok = !gdnn_write_flat_parameters(j->model, j->first_weights);
    double seconds = 0;
    for (int64_t seen = 0; ok && seen < total; r->points++) {
        const int64_t stop = next_stop(r, total);
        const double start = seconds_now();
        do {
            ok = full ? full_batch_step(j, batches, optimizer) : minibatch_step(j, batches, optimizer);
            seen += full ? j->train.count : gdnn_tensor_count(j->labels);
        } while (ok && seen < stop);
        r->seconds[r->points] = seconds += seconds_now() - start;
        r->examples[r->points] = (double)seen;
        ok = ok && !gdnn_predict(j->net, j->sample, j->y) &&
             !gdnn_loss_eval(j->loss, j->y, j->sample_labels, &r->loss[r->points], NULL);
    }
    gdnn_batches_free(batches);
    gdnn_optimizer_free(optimizer);
    return ok;
}

static bool train_all(job *j, int count, run *runs) {
    for (run *r = runs; r < runs + count; r++) {
        if (!train(j, r)) return false;
        printf("%-10s %6" PRId64 " %6g %6" PRId64 " %13.3f %8.2f\n", r->name, r->batch, r->rate, r->epochs,
               r->loss[r->points - 1], r->seconds[r->points - 1]);
        fflush(stdout);
    }
    return true;
}

/* The picture has the batch sizes in two wide panels, above a small one for each optimizer. */
enum { LEFT = 62, COLUMN = 238, SMALL_WIDTH = 190, WIDE_HEIGHT = 220, SMALL_HEIGHT = 130, ROW = 200 };

static plot_axis loss_axis(int count, const run *runs) {
    plot_axis axis = {INFINITY, 0, 0, "training loss"};
    for (const run *r = runs; r < runs + count; r++) {
        for (int i = 0; i < r->points; i++) {
            axis.low = fmin(axis.low, fmax(r->loss[i], 1e-3) / 1.12);
            axis.high = fmax(axis.high, fmax(r->loss[i], 1e-3) * 1.12);
        }
    }
    return axis;
}

static void draw_sizes(FILE *file, double top, const run *sizes, bool by_time) {
    plot_axis x = {by_time ? 1e-3 : 10, 0, 0, by_time ? "seconds of training" : "examples seen"};
    for (const run *r = sizes; r < sizes + SIZE_COUNT; r++)
        x.high = fmax(x.high, 2 * fmax(x.low, (by_time ? r->seconds : r->examples)[r->points - 1]));
    const plot_panel p = {file, LEFT + by_time * 2 * COLUMN, top, COLUMN + SMALL_WIDTH - 14, WIDE_HEIGHT,
                          x,    loss_axis(SIZE_COUNT, sizes)};
    plot_begin(&p);
    for (int i = 0; i < SIZE_COUNT; i++) {
        const run *r = &sizes[i];
        char key[64];
        snprintf(key, sizeof key, "%s, rate %g", r->name, r->rate);
        plot_line(&p, r->points, by_time ? r->seconds : r->examples, r->loss, r->style);
        plot_key(file, p.left + 10, top + WIDE_HEIGHT - 48 + 18 * i, r->style, key);
    }
    plot_end(&p);
}

static void draw_optimizer(FILE *file, double top, const run *optimizers, int method, int64_t example_count) {
    const int column = method % 4, row = method / 4;
    plot_panel p = {file,
                    LEFT + column * COLUMN,
                    top + row * ROW,
                    SMALL_WIDTH,
                    SMALL_HEIGHT,
                    {0, EPOCHS, 1, "epochs"},
                    loss_axis(METHOD_COUNT, optimizers)};
    if (column) p.y.label = NULL;
    const run *own = &optimizers[method];
    plot_text(file, p.left, p.top - 8, PLOT_BOLD, "%s", own->name);
    plot_text(file, p.left + p.width, p.top - 8, PLOT_RIGHT, "rate %g", own->rate);
    plot_begin(&p);
    /* The same panel, read in examples. */
    p.x.high = (double)(EPOCHS * example_count);
    for (const run *r = optimizers; r < optimizers + METHOD_COUNT; r++)
        if (r != own) plot_line(&p, r->points, r->examples, r->loss, PLOT_LINE(PLOT_GREY, 0.8));
    plot_line(&p, own->points, own->examples, own->loss, own->style);
    plot_text(file, p.left + p.width - 6, p.top + 30, PLOT_RIGHT, "ends at %.3f", own->loss[own->points - 1]);
    plot_end(&p);
}

static bool draw(const job *j, const char *path, const run *sizes, const run *optimizers) {
    const double top = 44, lower_top = top + WIDE_HEIGHT + 104;
    FILE *file =
        plot_open(path, 4 * COLUMN + 32, (int)lower_top + 2 * ROW - 24, "Batch sizes and optimizers");
    if (!file) return false;
    plot_text(file, LEFT, top - 16, PLOT_BOLD " font-size='16'", "Plain descent with three sizes of batch");
    draw_sizes(file, top, sizes, false);
    draw_sizes(file, top, sizes, true);
    plot_text(file, LEFT, lower_top - 34, PLOT_BOLD " font-size='16'", "Seven optimizers, with batches of %d",
              MINIBATCH);
    for (int method = 0; method < METHOD_COUNT; method++)
        draw_optimizer(file, lower_top, optimizers, method, j->train.count);

    const double x = LEFT + 3 * COLUMN - 20, y = lower_top + ROW + 12;
    int64_t threads = 0;
    gdnn_context_get(j->ctx, GDNN_THREADS, &threads);
    plot_key(file, x, y, optimizers->style, "the optimizer named");
    plot_key(file, x, y + 20, PLOT_LINE(PLOT_GREY, 0.8), "the other six");
    plot_text(file, x, y + 56, "", "A 784-512-384-10 network.");
    plot_text(file, x, y + 74, "", "The loss is that of a fixed %" PRId64,
              gdnn_tensor_count(j->sample_labels));
    plot_text(file, x, y + 92, "", "of the %" PRId64 " examples.", j->train.count);
    plot_text(file, x, y + 110, "", "Kernels: %s. Threads: %" PRId64 ".", gdnn_context_kernels(j->ctx),
              threads);
    return plot_close(file, path);
}

static bool compare(job *j, const char *path) {
    run sizes[SIZE_COUNT] = {
        {"Full batch", PLOT_LINE(PLOT_BLACK, 2.2), DESCENT, 0.2, j->train.count, 12, .log_spaced = true},
        {"Batch 128", PLOT_LINE(PLOT_BLUE, 2.2), DESCENT, 0.1, MINIBATCH, EPOCHS, .log_spaced = true},
        {"Batch 1", PLOT_LINE(PLOT_RED, 2.2) " stroke-dasharray='6 3'", DESCENT, 0.005, 1, 1,
         .log_spaced = true},
    };
    run optimizers[METHOD_COUNT];
    for (int i = 0; i < METHOD_COUNT; i++)
        optimizers[i] = (run){methods[i].name, PLOT_LINE(PLOT_BLUE, 2.2), i, methods[i].network_rate,
                              MINIBATCH,       .epochs = EPOCHS};
    printf("%-10s %6s %6s %6s %13s %8s\n", "run", "batch", "rate", "epochs", "training loss", "seconds");
    if (build(j) && train_all(j, SIZE_COUNT, sizes) && train_all(j, METHOD_COUNT, optimizers))
        return draw(j, path, sizes, optimizers);
    fprintf(stderr, "batches: %s\n", gdnn_error_message(j->ctx));
    return false;
}

int main(int argc, char **argv) {
    const char *data = MNIST_DEFAULT_FOLDER, *output = "batches.svg";
    const flag flags[] = {
        {"data", "FOLDER", "MNIST-format files", .text = &data},
        {"output", "FILE", "the picture", .text = &output},
        {0},
    };
    parse_command(&(command){"batches", NULL, flags}, argc, argv);
    job j = {.ctx = gdnn_context_create(NULL)};
    const bool done = mnist_load(j.ctx, data, "train", &j.train) && compare(&j, output);
    release(&j);
    return !done;
}
