/* A model's structure as JSON: a list of its distinct layers, each after its children, and the root last. */
#pragma once

#include "io/file.h"
#include "net/layer.h"

#define GDNN_ARCHITECTURE_KEY GDNN_KEY_PREFIX "architecture"

/* A model's layers, in the order of its records. */
typedef struct gdnn_layer_list {
    gdnn_context *ctx;
    gdnn_buffer layers;
    size_t count;
    json_t *indices; /* by address */
} gdnn_layer_list;

/* These take a model that gdnn_check_model() has passed. Release the list even on failure. */
gdnn_status gdnn_list_layers(gdnn_context *ctx, gdnn_layer *model, gdnn_layer_list *list);
void gdnn_layer_list_release(gdnn_layer_list *list);
gdnn_status gdnn_architecture_print(gdnn_layer *model, gdnn_text *text);

static inline gdnn_layer *gdnn_listed_layer(const gdnn_layer_list *list, size_t index) {
    return ((gdnn_layer **)list->layers.data)[index];
}

/* The index of a layer in the list, or -1. */
int64_t gdnn_layer_index(const gdnn_layer_list *list, const gdnn_layer *layer);

/* Parses the records that a file holds. */
gdnn_status gdnn_architecture_read(const gdnn_file *file, json_t **records);

/* Builds the model that the records describe, but does not allocate its parameters. */
gdnn_status gdnn_architecture_declare(const gdnn_file *file, const json_t *records, gdnn_layer **model);

/* Refuses records that differ from `own` in more than settings and what is frozen. With `apply`, which cannot
 * fail after a call without it, gives those to the layers. */
gdnn_status gdnn_architecture_restore(const gdnn_layer_list *own, const json_t *records, bool apply);
