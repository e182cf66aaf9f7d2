/* Trains a 784-512-384-10 network on MNIST or Fashion-MNIST. */
#include "mnist_data.h"

#include <getopt.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <time.h>

static const char usage[] =
    "usage: mnist [options]\n"
    "  --data FOLDER     MNIST-format files (" MNIST_DEFAULT_FOLDER ")\n"
    "  --optimizer NAME  sgd, momentum, nesterov, adagrad, rmsprop, adadelta, adam or adamw (adam)\n"
    "  --rate X          the first learning rate, which decays along a cosine (the optimizer's usual one)\n"
    "  --batch N         examples a step (128)\n"
    "  --epochs N        passes over the training set (10)\n"
    "  --threads N       0 for all that the process may use (0)\n"
    "  --seed N          of the weights and the shuffling (1)\n"
    "  --save FILE       write the trained model\n"
    "  --checkpoint FILE write a checkpoint after each epoch\n"
    "  --resume FILE     go on from a checkpoint, given the options that it was made with\n"
    "  --evaluate FILE   only test the model in this file\n";

static const struct rule {
    const char *name;
    gdnn_optimizer *(*create)(gdnn_context *, gdnn_layer *, double);
    double rate, momentum, nesterov;
} rules[] = {
    {"adam", gdnn_adam, 1e-3, 0, 0},       {"adamw", gdnn_adamw, 1e-3, 0, 0},
    {"sgd", gdnn_sgd, 0.2, 0, 0},          {"momentum", gdnn_sgd, 0.05, 0.9, 0},
    {"nesterov", gdnn_sgd, 0.05, 0.9, 1},  {"adagrad", gdnn_adagrad, 0.01, 0, 0},
    {"rmsprop", gdnn_rmsprop, 1e-3, 0, 0}, {"adadelta", gdnn_adadelta, 1, 0, 0},
};

typedef struct options {
    const char *data, *save, *checkpoint, *resume, *evaluate;
    const struct rule *rule;
    double rate;
    int64_t batch, epochs, threads, seed;
} options;

typedef struct job {
    gdnn_context *ctx;
    mnist_set train, test;
    gdnn_layer *model;
    gdnn_net *net;
    gdnn_loss *loss;
    gdnn_optimizer *optimizer;
    gdnn_batches *batches;
    gdnn_tensor *x, *labels, *y;
} job;

static void refuse(const char *flag, const char *expected) {
    fprintf(stderr, "mnist: --%s takes %s, got \"%s\"\n%s", flag, expected, optarg, usage);
    exit(2);
}

static int64_t whole_number(const char *flag, int64_t least) {
    char *end;
    int64_t value = strtoll(optarg, &end, 10);
    if (end == optarg || *end || value < least || value > INT32_MAX)
        refuse(flag, least ? "a positive whole number" : "a whole number");
    return value;
}

static double positive_number(const char *flag) {
    char *end;
    double value = strtod(optarg, &end);
    if (*end || !isfinite(value) || value <= 0) refuse(flag, "a positive number");
    return value;
}

static const struct rule *rule_named(const char *name) {
    for (size_t i = 0; i < sizeof rules / sizeof *rules; i++)
        if (!strcmp(rules[i].name, name)) return &rules[i];
    refuse("optimizer", "one of the names below");
    return NULL;
}

static options parse_options(int argc, char **argv) {
    static const struct option flags[] = {
        {"data", 1, NULL, 'd'},
        {"optimizer", 1, NULL, 'o'},
        {"rate", 1, NULL, 'r'},
        {"batch", 1, NULL, 'b'},
        {"epochs", 1, NULL, 'e'},
        {"threads", 1, NULL, 't'},
        {"seed", 1, NULL, 's'},
        {"save", 1, NULL, 'S'},
        {"checkpoint", 1, NULL, 'C'},
        {"resume", 1, NULL, 'R'},
        {"evaluate", 1, NULL, 'E'},
        {"help", 0, NULL, 'h'},
        {0},
    };
    options o = {MNIST_DEFAULT_FOLDER, .rule = rules, .batch = 128, .epochs = 10, .seed = 1};
    for (int flag; (flag = getopt_long(argc, argv, "h", flags, NULL)) != -1 || optind < argc;) {
        switch (flag) {
        case 'd': o.data = optarg; break;
        case 'o': o.rule = rule_named(optarg); break;
        case 'r': o.rate = positive_number("rate"); break;
        case 'b': o.batch = whole_number("batch", 1); break;
        case 'e': o.epochs = whole_number("epochs", 1); break;
        case 't': o.threads = whole_number("threads", 0); break;
        case 's': o.seed = whole_number("seed", 0); break;
        case 'S': o.save = optarg; break;
        case 'C': o.checkpoint = optarg; break;
        case 'R': o.resume = optarg; break;
        case 'E': o.evaluate = optarg; break;
        default: fputs(usage, flag == 'h' ? stdout : stderr); exit(flag == 'h' ? 0 : 2);
        }
    }
    if (o.rate == 0) o.rate = o.rule->rate;
    return o;
}

static double seconds_now(void) {
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* The functions that call gdnn return true on success, and leave the reason for a failure in the context. */

static bool build(job *j, const options *o) {
    gdnn_context *ctx = j->ctx;
    if (gdnn_context_set(ctx, GDNN_SEED, o->seed) || gdnn_context_set(ctx, GDNN_THREADS, o->threads))
        return false;
    j->model = gdnn_sequential(ctx);
    gdnn_append(j->model, gdnn_dense(ctx, MNIST_PIXELS, 512, NULL));
    gdnn_append(j->model, gdnn_relu(ctx));
    gdnn_append(j->model, gdnn_dense(ctx, 512, 384, NULL));
    gdnn_append(j->model, gdnn_relu(ctx));
    gdnn_append(j->model, gdnn_dense(ctx, 384, MNIST_CLASSES, NULL));

    j->net = gdnn_net_create(ctx, j->model);
    j->loss = gdnn_cross_entropy(ctx);
    j->optimizer = o->rule->create(ctx, j->model, o->rate);
    if (o->rule->momentum > 0) {
        gdnn_optimizer_set(j->optimizer, GDNN_MOMENTUM, o->rule->momentum);
        gdnn_optimizer_set(j->optimizer, GDNN_NESTEROV, o->rule->nesterov);
    }
    j->batches = gdnn_batches_create(ctx, j->train.count, o->batch);
    j->x = gdnn_tensor_empty(ctx);
    j->labels = gdnn_tensor_empty(ctx);
    j->y = gdnn_tensor_empty(ctx);
    return !gdnn_error_status(ctx);
}

static bool draw_batch(job *j, gdnn_batches *batches, const mnist_set *set) {
    return !gdnn_batches_next(batches) &&
           !gdnn_batches_gather_scaled(batches, set->images, 1.0 / 255, 0, j->x) &&
           !gdnn_batches_gather(batches, set->labels, j->labels);
}

static bool test(job *j, double *percent) {
    gdnn_batches *batches = gdnn_batches_create(j->ctx, j->test.count, 500);
    int64_t seen = 0, correct = 0;
    while (seen < j->test.count && draw_batch(j, batches, &j->test) && !gdnn_predict(j->net, j->x, j->y)) {
        const float *logits = gdnn_tensor_data(j->y);
        const uint8_t *labels = gdnn_tensor_data(j->labels);
        for (int64_t i = 0; i < gdnn_tensor_count(j->labels); i++, seen++, logits += MNIST_CLASSES) {
            int best = 0;
            for (int digit = 1; digit < MNIST_CLASSES; digit++)
                if (logits[digit] > logits[best]) best = digit;
            correct += best == labels[i];
        }
    }
    gdnn_batches_free(batches);
    *percent = 100.0 * (double)correct / (double)j->test.count;
    return seen == j->test.count;
}

static void show_progress(int64_t epoch, int64_t step, int64_t steps) {
    const int64_t width = 40, done = (step + 1) * width / steps;
    if (step && done == step * width / steps) return;
    printf("\repoch %2" PRId64 "  [%-*.*s]", epoch + 1, (int)width, (int)done,
           "########################################");
    if (step + 1 == steps) fputs("\r\033[K", stdout);
    fflush(stdout);
}

static bool train_epoch(job *j, const options *o, int64_t epoch, double *mean_loss) {
    const bool terminal = isatty(STDOUT_FILENO);
    int64_t steps;
    if (gdnn_batches_get(j->batches, GDNN_BATCHES_PER_EPOCH, &steps)) return false;
    *mean_loss = 0;
    for (int64_t step = 0; step < steps; step++) {
        double progress = (double)(epoch * steps + step) / (double)(o->epochs * steps), loss;
        if (!draw_batch(j, j->batches, &j->train) ||
            gdnn_optimizer_set(j->optimizer, GDNN_LEARNING_RATE,
                               o->rate * (1 + cos(acos(-1) * progress)) / 2) ||
            gdnn_train_step(j->net, j->loss, j->optimizer, j->x, j->labels, &loss))
            return false;
        *mean_loss += loss * (double)gdnn_tensor_count(j->labels) / (double)j->train.count;
        if (terminal) show_progress(epoch, step, steps);
    }
    return true;
}

/* The file may come from PyTorch, since only its weights are read. */
static bool evaluate(job *j, const char *path) {
    gdnn_file *file = gdnn_file_open(j->ctx, path);
    double accuracy;
    bool done = !gdnn_load_weights(file, j->model, NULL) && test(j, &accuracy);
    gdnn_file_free(file);
    if (done) printf("test accuracy: %.2f%%\n", accuracy);
    return done;
}

static bool resume(job *j, const char *path, const gdnn_training_state *state, int64_t *epoch) {
    gdnn_file *file = gdnn_file_open(j->ctx, path);
    int64_t position, steps;
    bool done = !gdnn_load_checkpoint(file, j->model, state) &&
                !gdnn_batches_get(j->batches, GDNN_POSITION, &position) &&
                !gdnn_batches_get(j->batches, GDNN_BATCHES_PER_EPOCH, &steps);
    gdnn_file_free(file);
    if (done) *epoch = position / steps;
    return done;
}

static bool train(job *j, const options *o) {
    int64_t weights, threads;
    if (gdnn_weight_count(j->model, &weights) || gdnn_context_get(j->ctx, GDNN_THREADS, &threads))
        return false;
    printf("%" PRId64 " weights, %" PRId64 " examples, %s at %g, batch %" PRId64 "; %s kernels, %" PRId64
           " thread%s\n",
           weights, j->train.count, o->rule->name, o->rate, o->batch, gdnn_context_kernels(j->ctx), threads,
           threads == 1 ? "" : "s");
    double accuracy = 0;
    const gdnn_training_state state = {sizeof state, 1, 1, 1, &j->optimizer, &j->net, &j->batches};
    const gdnn_save_options checkpoint = {sizeof checkpoint, .training = &state};
    int64_t epoch = 0;
    if (o->resume && (!resume(j, o->resume, &state, &epoch) || !test(j, &accuracy))) return false;
    for (; epoch < o->epochs; epoch++) {
        double start = seconds_now(), loss;
        if (!train_epoch(j, o, epoch, &loss) || !test(j, &accuracy)) return false;
        printf("epoch %2" PRId64 "  loss %.4f  accuracy %.2f%%  %.2f s\n", epoch + 1, loss, accuracy,
               seconds_now() - start);
        fflush(stdout);
        if (o->checkpoint && gdnn_save(j->model, o->checkpoint, &checkpoint)) return false;
    }
    printf("test accuracy: %.2f%%\n", accuracy);
    return !o->save || !gdnn_save(j->model, o->save, NULL);
}

int main(int argc, char **argv) {
    const options o = parse_options(argc, argv);
    job j = {.ctx = gdnn_context_create(NULL)};
    bool loaded = mnist_load(j.ctx, o.data, "train", &j.train) && mnist_load(j.ctx, o.data, "t10k", &j.test);
    bool done = loaded && build(&j, &o) && (o.evaluate ? evaluate(&j, o.evaluate) : train(&j, &o));
    if (loaded && !done) fprintf(stderr, "\nmnist: %s\n", gdnn_error_message(j.ctx));

    mnist_free(&j.train);
    mnist_free(&j.test);
    gdnn_tensor_free(j.x);
    gdnn_tensor_free(j.labels);
    gdnn_tensor_free(j.y);
    gdnn_batches_free(j.batches);
    gdnn_optimizer_free(j.optimizer);
    gdnn_loss_free(j.loss);
    gdnn_net_free(j.net);
    gdnn_layer_free(j.model);
    gdnn_context_free(j.ctx);
    return !done;
}
