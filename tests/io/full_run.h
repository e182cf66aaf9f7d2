/* A training run that uses every part of a checkpoint: each optimizer, a carried state, dropout, running
 * statistics, the touched rows of a table and shuffled batches. version_1/full_run.safetensors holds one.
 * This needs no test harness. */
#pragma once

#include <gdnn.h>

#define OPTIMIZER_KINDS 8

typedef gdnn_optimizer *optimizer_maker(gdnn_context *context, gdnn_layer *layer, double rate);
extern optimizer_maker *const optimizer_makers[OPTIMIZER_KINDS];

typedef struct full_run {
    gdnn_layer *model;
    gdnn_optimizer *optimizers[OPTIMIZER_KINDS];
    gdnn_net *net;
    gdnn_batches *batches;
    gdnn_tensor *examples, *x, *y;
} full_run;

/* A run that has not begun, and so has none of the memory that a later state takes. */
full_run full_run_create(gdnn_context *context, int64_t seed);
void full_run_free(const full_run *run);

/* Gives a run momentum and carried state, takes two steps, and leaves the gradients of a third pending. */
gdnn_status full_run_begin(const full_run *run);

/* Consumes the pending gradients, and leaves those of the next batch. */
gdnn_status full_run_continue(const full_run *run);

/* To `path`, or else to `bytes`. */
gdnn_status full_run_save(const full_run *run, const char *path, gdnn_tensor *bytes);
gdnn_status full_run_load(const full_run *run, gdnn_file *file);
