/* A small training run with batch norm, dropout and shuffled batches. Its handles are freed with the test. */
#pragma once

#include "io/full_run.h"
#include "io/support.h"

typedef struct run {
    gdnn_layer *model;
    gdnn_optimizer *optimizers[2]; /* the second may be NULL */
    gdnn_net *net;
    gdnn_batches *batches;
} run;

/* Runs of different seeds differ in their weights, random streams, learning rate and dropout rate. With a
 * `second` optimizer, one updates the dense layer and the other the norm. */
run make_run(int64_t seed, optimizer_maker *first, optimizer_maker *second);

/* Forward and backward on the next batch. */
void run_backward(const run *r);
void run_steps(const run *r, int count);

/* These write a checkpoint, to `path` or else to `bytes`, and load one. */
gdnn_status save_run(const run *r, const char *path, gdnn_tensor *bytes);
gdnn_status load_run(const run *r, gdnn_file *file);
gdnn_tensor *checkpoint_of(const run *r);
