#include "net/walk.h"

#include <string.h>

gdnn_status gdnn_check_layer_count(gdnn_context *ctx, int32_t count) {
    if (count < GDNN_MAX_LAYERS) return GDNN_OK;
    return gdnn_invalid(ctx, "the model has more than the limit of %d layers", GDNN_MAX_LAYERS);
}

gdnn_status gdnn_path_enter(gdnn_context *ctx, gdnn_path *path, const char *name) {
    size_t start = path->length + (path->length > 0), length = strlen(name);
    if (path->depth == GDNN_MAX_NESTING)
        return gdnn_invalid(ctx, "containers nest deeper than the limit of %d", GDNN_MAX_NESTING);
    GDNN_TRY(gdnn_check_layer_count(ctx, ++path->visits));
    if (start + length > GDNN_MAX_NAME)
        return gdnn_invalid(ctx, "a name is longer than the limit of %d bytes: %s.%s", GDNN_MAX_NAME,
                            path->text, name);
    path->text[path->length] = '.';
    memcpy(path->text + start, name, length + 1);
    path->length = start + length;
    path->depth++;
    return GDNN_OK;
}

void gdnn_path_leave(gdnn_path *path) {
    while (path->length && path->text[path->length] != '.')
        path->length--;
    path->text[path->length] = '\0';
    path->depth--;
}

static gdnn_status descend(gdnn_context *ctx, gdnn_path *path, gdnn_layer *layer, gdnn_visitor *visit,
                           void *user) {
    GDNN_TRY(visit(user, path, layer));
    for (int32_t i = 0; i < layer->child_count; i++) {
        GDNN_TRY(gdnn_path_enter(ctx, path, layer->children[i].name));
        GDNN_TRY(descend(ctx, path, layer->children[i].layer, visit, user));
        gdnn_path_leave(path);
    }
    return GDNN_OK;
}

gdnn_status gdnn_walk(gdnn_context *ctx, gdnn_layer *root, gdnn_visitor *visit, void *user) {
    return descend(ctx, &(gdnn_path){.length = 0}, root, visit, user);
}

static gdnn_status repeat_failure(void *ctx, const gdnn_path *path, gdnn_layer *layer) {
    if (!layer->failure || !layer->failure->status) return GDNN_OK;
    return gdnn_fail(ctx, layer->failure->status, "%s", layer->failure->message);
}

gdnn_status gdnn_check_model(gdnn_context *ctx, gdnn_layer *root) {
    return root ? gdnn_walk(ctx, root, repeat_failure, ctx) : gdnn_null_handle(ctx, "the layer");
}

void gdnn_seal(gdnn_layer *root) {
    if (atomic_load(&root->sealed)) return;
    for (int32_t i = 0; i < root->child_count; i++)
        gdnn_seal(root->children[i].layer);
    atomic_store(&root->sealed, true);
}
