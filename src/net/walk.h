/* Visiting a model's layers under their dotted names, within the stated limits. */
#pragma once

#include "net/layer.h"

typedef struct gdnn_path {
    char text[GDNN_MAX_NAME + 1];
    size_t length;
    int32_t depth, visits;
} gdnn_path;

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
