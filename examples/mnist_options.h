/* The command line of the examples that train on MNIST. */
#pragma once

#include "mnist_data.h"

#include <getopt.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static const struct mnist_rule {
    const char *name;
    gdnn_optimizer *(*create)(gdnn_context *, gdnn_layer *, double);
    double rate, momentum, nesterov;
} mnist_rules[] = {
    {"adam", gdnn_adam, 1e-3, 0, 0},       {"adamw", gdnn_adamw, 1e-3, 0, 0},
    {"sgd", gdnn_sgd, 0.2, 0, 0},          {"momentum", gdnn_sgd, 0.05, 0.9, 0},
    {"nesterov", gdnn_sgd, 0.05, 0.9, 1},  {"adagrad", gdnn_adagrad, 0.01, 0, 0},
    {"rmsprop", gdnn_rmsprop, 1e-3, 0, 0}, {"adadelta", gdnn_adadelta, 1, 0, 0},
};

/* What differs between the programs' command lines. */
typedef struct mnist_defaults {
    const char *program, *optimizer;
    const char *decay; /* of the learning rate, in words */
    int batch, epochs;
} mnist_defaults;

typedef struct mnist_options {
    const char *data, *save, *checkpoint, *resume, *evaluate;
    const struct mnist_rule *rule;
    double rate;
    int64_t batch, epochs, threads, seed, precision;
} mnist_options;

static inline _Noreturn void mnist_usage(const mnist_defaults *d, int status) {
    fprintf(status ? stderr : stdout,
            "usage: %s [options]\n"
            "  --data FOLDER     MNIST-format files (" MNIST_DEFAULT_FOLDER ")\n"
            "  --optimizer NAME  sgd, momentum, nesterov, adagrad, rmsprop, adadelta, adam or adamw (%s)\n"
            "  --rate X          the first learning rate, which decays %s (the optimizer's usual one)\n"
            "  --batch N         examples a step (%d)\n"
            "  --epochs N        passes over the training set (%d)\n"
            "  --threads N       0 for all that the process may use (0)\n"
            "  --seed N          of the weights and the shuffling (1)\n"
            "  --bf16            multiply in bfloat16, on a CPU with AVX-512 BF16\n"
            "  --save FILE       write the trained model\n"
            "  --checkpoint FILE write a checkpoint after each epoch\n"
            "  --resume FILE     go on from a checkpoint, given the options that it was made with\n"
            "  --evaluate FILE   only test the model in this file\n",
            d->program, d->optimizer, d->decay, d->batch, d->epochs);
    exit(status);
}

static inline _Noreturn void mnist_bad_option(const mnist_defaults *d, const char *flag,
                                              const char *expected) {
    fprintf(stderr, "%s: --%s takes %s, got \"%s\"\n", d->program, flag, expected, optarg);
    mnist_usage(d, 2);
}

static inline int64_t mnist_whole_number(const mnist_defaults *d, const char *flag, int64_t least) {
    char *end;
    int64_t value = strtoll(optarg, &end, 10);
    if (end == optarg || *end || value < least || value > INT32_MAX)
        mnist_bad_option(d, flag, least ? "a positive whole number" : "a whole number");
    return value;
}

static inline double mnist_positive_number(const mnist_defaults *d, const char *flag) {
    char *end;
    double value = strtod(optarg, &end);
    if (*end || !isfinite(value) || value <= 0) mnist_bad_option(d, flag, "a positive number");
    return value;
}

static inline const struct mnist_rule *mnist_rule_named(const mnist_defaults *d, const char *name) {
    for (size_t i = 0; i < sizeof mnist_rules / sizeof *mnist_rules; i++)
        if (!strcmp(mnist_rules[i].name, name)) return &mnist_rules[i];
    mnist_bad_option(d, "optimizer", "one of the names below");
}

/* Exits if the command line is wrong, or asks for help. */
static inline mnist_options mnist_parse_options(const mnist_defaults *d, int argc, char **argv) {
    static const struct option flags[] = {
        {"data", 1, NULL, 'd'},   {"optimizer", 1, NULL, 'o'},
        {"rate", 1, NULL, 'r'},   {"batch", 1, NULL, 'b'},
        {"epochs", 1, NULL, 'e'}, {"threads", 1, NULL, 't'},
        {"seed", 1, NULL, 's'},   {"bf16", 0, NULL, 'B'},
        {"save", 1, NULL, 'S'},   {"checkpoint", 1, NULL, 'C'},
        {"resume", 1, NULL, 'R'}, {"evaluate", 1, NULL, 'E'},
        {"help", 0, NULL, 'h'},   {0},
    };
    mnist_options o = {MNIST_DEFAULT_FOLDER, .rule = mnist_rule_named(d, d->optimizer), .batch = d->batch,
                       .epochs = d->epochs, .seed = 1};
    for (int flag; (flag = getopt_long(argc, argv, "h", flags, NULL)) != -1 || optind < argc;) {
        switch (flag) {
        case 'd': o.data = optarg; break;
        case 'o': o.rule = mnist_rule_named(d, optarg); break;
        case 'r': o.rate = mnist_positive_number(d, "rate"); break;
        case 'b': o.batch = mnist_whole_number(d, "batch", 1); break;
        case 'e': o.epochs = mnist_whole_number(d, "epochs", 1); break;
        case 't': o.threads = mnist_whole_number(d, "threads", 0); break;
        case 's': o.seed = mnist_whole_number(d, "seed", 0); break;
        case 'B': o.precision = GDNN_BFLOAT16; break;
        case 'S': o.save = optarg; break;
        case 'C': o.checkpoint = optarg; break;
        case 'R': o.resume = optarg; break;
        case 'E': o.evaluate = optarg; break;
        default: mnist_usage(d, flag == 'h' ? 0 : 2);
        }
    }
    if (o.rate == 0) o.rate = o.rule->rate;
    return o;
}
