/* A model's structure as JSON: a list of its distinct layers, each after its children, and the root last. */
#pragma once

#include "io/file.h"
#include "net/layer.h"

#define GDNN_ARCHITECTURE_KEY GDNN_KEY_PREFIX "architecture"

typedef struct gdnn_architecture {
    gdnn_context *ctx;
    json_t *records;
    json_t *indices;    /* of the layers, by address */
    gdnn_buffer layers; /* one for each record */
} gdnn_architecture;

/* Describes a model that gdnn_check_model() has passed. Release the result even on failure. */
gdnn_status gdnn_architecture_of(gdnn_context *ctx, gdnn_layer *model, gdnn_architecture *architecture);
void gdnn_architecture_release(gdnn_architecture *architecture);

/* Parses the records that a file holds. */
gdnn_status gdnn_architecture_read(const gdnn_file *file, json_t **records);

/* Builds the model that the records describe, but does not allocate its parameters. */
gdnn_status gdnn_architecture_declare(gdnn_context *ctx, const json_t *records, gdnn_layer **model);

/* Refuses records that differ from `own` in more than settings and what is frozen. With `apply`, which cannot
 * fail after a call without it, gives those to the layers. */
gdnn_status gdnn_architecture_restore(const gdnn_architecture *own, const json_t *records, bool apply);
