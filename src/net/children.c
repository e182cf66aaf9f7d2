/* Adding layers to containers. */
#include "net/children.h"

#include "net/walk.h"

#include <stdio.h>
#include <string.h>

/* The room for the children is followed, in the same block, by an open hash table of their names, with two
 * buckets for each. A bucket holds a position plus one, or 0. */
static int32_t *bucket_of(const gdnn_layer *container, const char *name, size_t length) {
    int32_t *buckets = (int32_t *)(container->children + container->child_capacity);
    for (uint64_t hash = gdnn_hash_name(container, name, length);; hash++) {
        int32_t *bucket = &buckets[hash & (2 * container->child_capacity - 1)];
        if (!*bucket) return bucket;
        const char *held = container->children[*bucket - 1].name;
        if (!strncmp(held, name, length) && !held[length]) return bucket;
    }
}

int32_t gdnn_find_child(const gdnn_layer *container, const char *name, size_t length) {
    return container->children ? *bucket_of(container, name, length) - 1 : -1;
}

gdnn_parameter *gdnn_find_parameter(const gdnn_layer *layer, const char *name) {
    while (layer->kind->expand) {
        const size_t length = strcspn(name, ".");
        const int32_t child = gdnn_find_child(layer, name, length);
        if (child < 0 || !name[length] || layer->failure->status) return NULL;
        layer = layer->children[child].layer;
        name += length + 1;
    }
    for (int32_t i = 0; i < layer->parameter_count; i++)
        if (!strcmp(layer->parameters[i].name, name)) return &layer->parameters[i];
    return NULL;
}

static void put_child(gdnn_layer *container, int32_t position, gdnn_child child) {
    container->children[position] = child;
    *bucket_of(container, child.name, strlen(child.name)) = position + 1;
}

static gdnn_status make_room(gdnn_layer *container) {
    if ((size_t)container->child_count < container->child_capacity) return GDNN_OK;
    const size_t capacity = container->child_capacity ? 2 * container->child_capacity : 4;
    gdnn_child *larger =
        gdnn_new(container->ctx, capacity * (sizeof *larger + 2 * sizeof(int32_t)), "a container");
    if (!larger) return GDNN_OUT_OF_MEMORY;
    gdnn_child *old = container->children;
    container->children = larger;
    container->child_capacity = capacity;
    for (int32_t i = 0; i < container->child_count; i++)
        put_child(container, i, old[i]);
    gdnn_deallocate(container->ctx, old);
    return GDNN_OK;
}

gdnn_status gdnn_check_name(gdnn_context *ctx, const char *name, size_t length) {
    if (!length || length > GDNN_MAX_NAME)
        return gdnn_invalid(ctx, "a name must have from 1 to %d bytes, got %zu", GDNN_MAX_NAME, length);
    for (size_t i = 0; i < length; i++)
        if (name[i] <= ' ' || name[i] > '~' || strchr(".,:*?", name[i]))
            return gdnn_invalid(ctx,
                                "the name \"%.*s\" must be printable ASCII with no space and none of .,:*?",
                                (int)length, name);
    return GDNN_OK;
}

typedef struct survey {
    const gdnn_layer *container;
    int32_t layers;
} survey;

/* Counting here keeps a large block that is added over and over from costing a walk each time. */
static gdnn_status admit(void *user, const gdnn_path *path, gdnn_layer *layer) {
    survey *s = user;
    if (layer == s->container) return gdnn_invalid(layer->ctx, "a container cannot hold itself");
    return gdnn_check_layer_count(layer->ctx, ++s->layers);
}

static gdnn_status check_container(const gdnn_layer *container, const char *sources) {
    gdnn_context *ctx = container->ctx;
    const gdnn_layer_kind *kind = container->kind;
    if (!kind->expand) return gdnn_invalid(ctx, "%s is not a container", kind->name);
    if (atomic_load(&container->sealed))
        return gdnn_fail(ctx, GDNN_INVALID_STATE, "%s is sealed: a net or an optimizer uses it", kind->name);
    if (!sources != !kind->check_sources)
        return gdnn_invalid(ctx, "add layers to a %s with %s", kind->name,
                            sources ? "gdnn_append" : "gdnn_connect");
    return GDNN_OK;
}

static gdnn_status check_child(gdnn_layer *container, const char *name, gdnn_layer *child,
                               const char *sources) {
    gdnn_context *ctx = container->ctx;
    if (child->ctx != ctx) return gdnn_invalid(ctx, "a layer must come from its container's context");
    GDNN_TRY(gdnn_check_name(ctx, name, strlen(name)));
    if (gdnn_find_child(container, name, strlen(name)) >= 0)
        return gdnn_invalid(ctx, "the container already has a layer named \"%s\"", name);
    return sources ? container->kind->check_sources(container, name, sources) : GDNN_OK;
}

static gdnn_status adopt(gdnn_layer *container, const char *name, gdnn_layer *child, const char *sources) {
    gdnn_context *ctx = container->ctx;
    if (!child) return gdnn_null_handle(ctx, "the layer to add");
    GDNN_TRY(check_container(container, sources));
    char position[16];
    snprintf(position, sizeof position, "%" PRId32, container->child_count);
    if (!name) name = position;
    GDNN_TRY(check_child(container, name, child, sources));
    survey s = {container, container->layers_added};
    GDNN_TRY(gdnn_walk(ctx, child, admit, &s));
    GDNN_TRY(make_room(container));

    size_t name_size = strlen(name) + 1, sources_size = sources ? strlen(sources) + 1 : 0;
    char *text = gdnn_new(ctx, name_size + sources_size, "a layer's name");
    if (!text) return GDNN_OUT_OF_MEMORY;
    put_child(container, container->child_count++,
              (gdnn_child){child, memcpy(text, name, name_size),
                           sources ? memcpy(text + name_size, sources, sources_size) : NULL});
    container->layers_added = s.layers;
    ctx->structure_version++;
    return GDNN_OK;
}

gdnn_status gdnn_add_child(gdnn_layer *container, const char *name, gdnn_layer *child, const char *sources) {
    gdnn_status status = container ? adopt(container, name, child, sources)
                         : child   ? gdnn_null_handle(child->ctx, "the container")
                                   : GDNN_INVALID_ARGUMENT;
    if (!status) return GDNN_OK;
    /* A sealed container is whole, and its nets go on working. */
    if (container && container->failure && !container->failure->status && !atomic_load(&container->sealed)) {
        *container->failure = container->ctx->failure;
        container->ctx->structure_version++;
    }
    gdnn_layer_free(child);
    return status;
}

gdnn_status gdnn_append(gdnn_layer *container, gdnn_layer *layer) {
    return gdnn_add_child(container, NULL, layer, NULL);
}

gdnn_status gdnn_append_named(gdnn_layer *container, const char *name, gdnn_layer *layer) {
    return gdnn_add_child(container, name ? name : "", layer, NULL);
}
