#include "net/layer.h"

#include "core/float_mode.h"
#include "core/keys.h"
#include "core/random.h"
#include "net/catalog.h"
#include "net/draw.h"

#include <string.h>

gdnn_status gdnn_blame(gdnn_context *ctx, gdnn_status status, const char *path, const gdnn_layer *layer) {
    if (*path)
        gdnn_locate(ctx, "layer %s (%s)", path, layer->kind->name);
    else
        gdnn_locate(ctx, "%s", layer->kind->name);
    return status;
}

gdnn_status gdnn_check_size(gdnn_context *ctx, const char *name, int64_t size) {
    if (size >= 1 && size <= INT32_MAX) return GDNN_OK;
    return gdnn_invalid(ctx, "%s must be from 1 to %" PRId32 ", got %" PRId64, name, INT32_MAX, size);
}

gdnn_status gdnn_declare_parameter(gdnn_layer *layer, gdnn_parameter declaration) {
    GDNN_TRY(gdnn_parameter_measure(layer->ctx, &declaration));
    declaration.owner = layer->ctx;
    gdnn_buffer list = {layer->parameters, layer->parameter_capacity};
    GDNN_TRY(gdnn_buffer_extend(layer->ctx, &list, (size_t)layer->parameter_count * sizeof declaration,
                                sizeof declaration, "a layer"));
    layer->parameters = list.data;
    layer->parameter_capacity = list.capacity;
    layer->parameters[layer->parameter_count++] = declaration;
    return GDNN_OK;
}

static void *member(const gdnn_layer *layer, const gdnn_field *field) {
    return (char *)layer->config + field->offset;
}

static gdnn_status check_fields(const gdnn_layer *layer) {
    for (const gdnn_field *field = layer->kind->fields; field && field->name; field++) {
        if (field->type == GDNN_FIELD_FLAG)
            GDNN_TRY(gdnn_check_number(layer->ctx, field->name, GDNN_ZERO_OR_ONE,
                                       (double)*(int64_t *)member(layer, field)));
        if (field->type == GDNN_FIELD_REAL)
            GDNN_TRY(
                gdnn_check_number(layer->ctx, field->name, field->domain, *(double *)member(layer, field)));
    }
    return GDNN_OK;
}

static const gdnn_field *keyed_field(const gdnn_layer *layer, int32_t key) {
    if (!layer) return NULL;
    for (const gdnn_field *field = layer->kind->fields; key && field && field->name; field++)
        if (field->key == key) return field;
    gdnn_unknown_key(layer->ctx,
                     layer->kind->expand ? "a container: only its leaves have keys" : layer->kind->name, key);
    return NULL;
}

gdnn_status gdnn_layer_set(gdnn_layer *layer, int32_t key, double value) {
    const gdnn_field *field = keyed_field(layer, key);
    if (!field) return GDNN_INVALID_ARGUMENT;
    GDNN_TRY(gdnn_check_number(layer->ctx, field->name, field->domain, value));
    *(double *)member(layer, field) = value;
    layer->settings_version++;
    return GDNN_OK;
}

gdnn_status gdnn_layer_get(const gdnn_layer *layer, int32_t key, double *value) {
    const gdnn_field *field = keyed_field(layer, key);
    if (!field) return GDNN_INVALID_ARGUMENT;
    if (!value) return gdnn_null_pointer(layer->ctx, "value");
    *value = *(double *)member(layer, field);
    return GDNN_OK;
}

static gdnn_layer *abandon(gdnn_layer *layer) {
    gdnn_blame(layer->ctx, GDNN_OK, "", layer);
    gdnn_no_handle(layer->ctx);
    gdnn_layer_free(layer);
    return NULL;
}

gdnn_layer *gdnn_layer_declare(gdnn_context *ctx, const gdnn_layer_kind *kind, const void *config) {
    size_t config_at = gdnn_bytes_after(0, sizeof(gdnn_layer));
    size_t failure_at = gdnn_bytes_after(config_at, kind->config_size);
    gdnn_layer *layer = gdnn_new(ctx, failure_at + (kind->expand ? sizeof(gdnn_failure) : 0), "a layer");
    if (!layer) return NULL;
    layer->ctx = gdnn_context_retain(ctx);
    atomic_init(&layer->references, 1);
    layer->kind = kind;
    layer->traits = kind->traits;
    layer->config = (char *)layer + config_at;
    if (kind->config_size) memcpy(layer->config, config, kind->config_size);
    if (kind->expand) layer->failure = (gdnn_failure *)((char *)layer + failure_at);
    if (check_fields(layer) || (kind->declare && kind->declare(layer))) return abandon(layer);
    if (!kind->expand && !layer->traits.least_inputs) layer->traits.least_inputs = 1;
    if (!layer->traits.most_inputs) layer->traits.most_inputs = layer->traits.least_inputs;
    return layer;
}

gdnn_status gdnn_layer_allocate(gdnn_layer *layer) {
    for (int32_t i = 0; i < layer->parameter_count; i++)
        GDNN_TRY(gdnn_parameter_array(layer->ctx, layer->ctx, &layer->parameters[i],
                                      &layer->parameters[i].values));
    return GDNN_OK;
}

gdnn_layer *gdnn_layer_create(gdnn_context *ctx, const gdnn_layer_kind *kind, const void *config) {
    if (!ctx) return NULL;
    GDNN_OWN_FLOAT_MODE;
    gdnn_layer *layer = gdnn_layer_declare(ctx, kind, config);
    if (!layer || !layer->parameter_count) return layer;
    if (gdnn_layer_allocate(layer)) return abandon(layer);
    uint64_t key = gdnn_stream_key(ctx->seed, GDNN_STREAM_WEIGHTS, ctx->draws_made++);
    for (int32_t i = 0; i < layer->parameter_count; i++)
        gdnn_parameter_draw(ctx, &layer->parameters[i], gdnn_random_bits(key, (uint64_t)i), 1);
    return layer;
}

gdnn_layer *gdnn_layer_retain(gdnn_layer *layer) {
    if (layer) gdnn_hold(&layer->references);
    return layer;
}

/* Works through a list, since containers may have been nested deeper than a stack could follow. */
void gdnn_layer_free(gdnn_layer *layer) {
    if (!layer || !gdnn_drop(&layer->references)) return;
    while (layer) {
        gdnn_context *ctx = layer->ctx;
        gdnn_layer *next = layer->next_to_free;
        for (int32_t i = 0; i < layer->child_count; i++) {
            gdnn_child *child = &layer->children[i];
            if (gdnn_drop(&child->layer->references)) {
                child->layer->next_to_free = next;
                next = child->layer;
            }
            gdnn_deallocate(ctx, child->name);
        }
        for (int32_t i = 0; i < layer->parameter_count; i++) {
            gdnn_deallocate(ctx, layer->parameters[i].values);
            gdnn_deallocate(ctx, layer->parameters[i].gradient);
            gdnn_deallocate(ctx, layer->parameters[i].touched);
        }
        if (layer->kind->release) layer->kind->release(layer);
        gdnn_catalog_free(ctx, layer->catalog);
        gdnn_deallocate(ctx, layer->parameters);
        gdnn_deallocate(ctx, layer->children);
        gdnn_deallocate(ctx, layer);
        gdnn_context_free(ctx);
        layer = next;
    }
}
