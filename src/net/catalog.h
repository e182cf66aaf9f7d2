/* A model's parameters and buffers under their full names, in the order of PyTorch's state_dict. */
#pragma once

#include "net/layer.h"

typedef struct gdnn_entry {
    const char *name;
    gdnn_parameter *parameter;
    gdnn_layer *layer;
    int64_t index; /* in `parameters`, if it is there */
    bool repeated; /* a shared parameter, which stands earlier under another name */
} gdnn_entry;

typedef struct gdnn_catalog {
    gdnn_entry *entries;
    int64_t entry_count;
    gdnn_entry **parameters; /* those that are neither repeated nor buffers */
    int64_t parameter_count, weight_count;
    gdnn_entry **by_name, **by_address; /* open hash tables */
    uint64_t mask;
    uint64_t structure_version;
} gdnn_catalog;

/* Reads the layer without writing it. Returns NULL after recording the failure. */
gdnn_catalog *gdnn_catalog_create(gdnn_context *ctx, gdnn_layer *layer);
void gdnn_catalog_free(const gdnn_context *ctx, gdnn_catalog *catalog);

/* The layer's own catalog, for calls in its context. `layer` may be NULL. */
gdnn_status gdnn_catalog_of(gdnn_layer *layer, const gdnn_catalog **catalog);

/* These return NULL for what is not there. */
gdnn_entry *gdnn_catalog_find(const gdnn_catalog *catalog, const char *name);
gdnn_entry *gdnn_catalog_find_parameter(const gdnn_catalog *catalog, const gdnn_parameter *parameter);

/* Refuses a pattern that is NULL or selects nothing. */
gdnn_status gdnn_check_pattern(gdnn_context *ctx, const gdnn_catalog *catalog, const char *pattern);

/* Whether `name` is selected by `pattern`: a comma-separated list in which * stands for any run of
 * characters, ? for one, and a layer's name for all that is inside it. */
bool gdnn_name_matches(const char *pattern, const char *name);
