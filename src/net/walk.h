/* Visiting a model's layers under their dotted names, within the stated limits. */
#pragma once

#include "core/random.h"
#include "net/layer.h"

typedef struct gdnn_path {
    char text[GDNN_MAX_NAME + 1];
    size_t length;
    int32_t depth, visits;
} gdnn_path;

/* It starts from the address of the table's owner, so that a file cannot choose names that collide. */
static inline uint64_t gdnn_hash_name(const void *owner, const char *name, size_t length) {
    uint64_t hash = (uintptr_t)owner;
    for (size_t i = 0; i < length; i++)
        hash = gdnn_random_bits(hash, (unsigned char)name[i]);
    return hash;
}

/* Refuses a count of layers, apart from the outermost, that is past the limit. */
gdnn_status gdnn_check_layer_count(gdnn_context *ctx, int32_t count);

/* Appends a child's name. */
gdnn_status gdnn_path_enter(gdnn_context *ctx, gdnn_path *path, const char *name);
void gdnn_path_leave(gdnn_path *path);

typedef gdnn_status gdnn_visitor(void *user, const gdnn_path *path, gdnn_layer *layer);

/* Visits `root` and then its children, a shared one at each use, until a visit fails. */
gdnn_status gdnn_walk(gdnn_context *ctx, gdnn_layer *root, gdnn_visitor *visit, void *user);

/* Refuses a model that is past a limit, or holds a container that failed to add a child. */
gdnn_status gdnn_check_model(gdnn_context *ctx, gdnn_layer *root);

/* Stops the containers of a checked model from changing. */
void gdnn_seal(gdnn_layer *root);
