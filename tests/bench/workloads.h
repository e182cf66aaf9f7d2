/* The workloads of peers/workloads.py, on gdnn's public API. */
#pragma once

#include <gdnn.h>
#include <stdbool.h>

#define POOL 16 /* batches that are taken in turn */

typedef struct workload {
    gdnn_layer *model;
    gdnn_loss *loss;
    gdnn_optimizer *optimizer;
    gdnn_tensor *inputs, *targets; /* (batches, batch, ...) */
} workload;

/* Builds a named workload, or one like "20-50-3:relu:ce:adam:8". Returns NULL, or what is wrong. */
const char *workload_create(gdnn_context *ctx, const char *text, workload *work);
void workload_free(workload *work);

/* Each family fills in a workload, whose model is an empty sequential, or returns false for a name not its
 * own. */
bool create_convolutional(gdnn_context *ctx, const char *name, workload *work);
bool create_recurrent(gdnn_context *ctx, const char *name, workload *work);
bool create_transformer(gdnn_context *ctx, const char *name, workload *work);

gdnn_tensor *normal_pool(gdnn_context *ctx, int32_t rank, const int64_t *shape);
gdnn_tensor *index_pool(gdnn_context *ctx, int64_t classes, int32_t rank, const int64_t *shape);

/* With the rate that the peers use. Returns NULL, or what is wrong. */
const char *add_optimizer(gdnn_context *ctx, const char *name, workload *work);
