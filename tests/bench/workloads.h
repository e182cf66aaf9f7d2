/* The workloads of peers/workloads.py, on gdnn's public API. */
#pragma once

#include <gdnn.h>

typedef struct workload {
    gdnn_layer *model;
    gdnn_loss *loss;
    gdnn_optimizer *optimizer;
    gdnn_tensor *inputs, *targets; /* (batches, batch, ...) */
} workload;

/* Builds a named workload, or one like "20-50-3:relu:ce:adam:8". Returns NULL, or what is wrong. */
const char *workload_create(gdnn_context *ctx, const char *text, workload *work);
void workload_free(workload *work);
