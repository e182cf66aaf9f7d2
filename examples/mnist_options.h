/* The command line of the examples that train on MNIST. */
#pragma once

#include "command_line.h"
#include "mnist_data.h"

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
    int batch, epochs;
} mnist_defaults;

typedef struct mnist_options {
    const char *data, *save, *checkpoint, *resume, *evaluate;
    const struct mnist_rule *rule;
    double rate;
    int64_t batch, epochs, threads, seed;
    bool bfloat16;
} mnist_options;

#define MNIST_RULE_NAMES "sgd, momentum, nesterov, adagrad, rmsprop, adadelta, adam or adamw"

/* Exits if the command line is wrong, or asks for help. */
static inline mnist_options mnist_parse_options(const mnist_defaults *d, int argc, char **argv) {
    mnist_options o = {MNIST_DEFAULT_FOLDER, .batch = d->batch, .epochs = d->epochs, .seed = 1};
    const char *rule = d->optimizer;
    const flag flags[] = {
        {"data", "FOLDER", "MNIST-format files", .text = &o.data},
        {"optimizer", "NAME", MNIST_RULE_NAMES, .text = &rule},
        {"rate", "X", "the first learning rate, which decays (the optimizer's usual one)", .real = &o.rate},
        {"batch", "N", "examples a step", .count = &o.batch},
        {"epochs", "N", "passes over the training set", .count = &o.epochs},
        {"threads", "N", "0 for all that the process may use", .count = &o.threads, .may_be_zero = true},
        {"seed", "N", "of the weights and the shuffling", .count = &o.seed, .may_be_zero = true},
        {"bf16", NULL, "multiply in bfloat16, on a CPU with AVX-512 BF16", .on = &o.bfloat16},
        {"save", "FILE", "write the trained model", .text = &o.save},
        {"checkpoint", "FILE", "write a checkpoint after each epoch", .text = &o.checkpoint},
        {"resume", "FILE", "go on from a checkpoint, given the options that made it", .text = &o.resume},
        {"evaluate", "FILE", "only test the model in this file", .text = &o.evaluate},
        {0},
    };
    const command c = {d->program, NULL, flags};
    parse_command(&c, argc, argv);
    for (size_t i = 0; i < sizeof mnist_rules / sizeof *mnist_rules; i++)
        if (!strcmp(mnist_rules[i].name, rule)) o.rule = &mnist_rules[i];
    if (!o.rule) refuse_flag(&c, "optimizer", MNIST_RULE_NAMES, rule);
    if (o.rate == 0) o.rate = o.rule->rate;
    return o;
}
