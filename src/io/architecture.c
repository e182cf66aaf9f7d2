/* Reading an architecture, to build its model or to restore the settings of one that is there already. */
#include "io/architecture.h"

#include "layers/kinds.h"

#include <stdio.h>

/* How many tensors a file may lack and still be told which. Past that, its architecture is only a lie. */
#define MOST_MISSING 4096

/* Reading a record. */

gdnn_status gdnn_architecture_read(const gdnn_file *file, json_t **records) {
    GDNN_TRY(gdnn_file_section(file, GDNN_ARCHITECTURE_KEY,
                               "holds no architecture, since gdnn did not write it: build the model in code, "
                               "and call gdnn_load_weights",
                               records));
    const size_t count = json_array_size(*records);
    if (count >= 1 && count <= GDNN_MAX_LAYERS) return GDNN_OK;
    return gdnn_malformed(file->ctx, "its architecture must list from 1 to %d layers", GDNN_MAX_LAYERS);
}

typedef struct record {
    const char *kind;
    int callbacks;
    json_t *config, *frozen, *children; /* each may be NULL */
} record;

static gdnn_status unpack_record(gdnn_context *ctx, const json_t *json, record *r) {
    *r = (record){0};
    const gdnn_member members[] = {
        GDNN_MEMBER("kind", 's', &r->kind),           GDNN_OPTIONAL("callbacks", 'b', &r->callbacks),
        GDNN_OPTIONAL("config", 'o', &r->config),     GDNN_OPTIONAL("frozen", 'o', &r->frozen),
        GDNN_OPTIONAL("children", 'o', &r->children), {0}};
    GDNN_TRY(gdnn_json_unpack(ctx, json, members));
    if ((r->config && !json_is_object(r->config)) || (r->frozen && !json_is_array(r->frozen)) ||
        (r->children && !json_is_array(r->children)))
        return gdnn_malformed(ctx, "config must be an object, and frozen and children must be lists");
    return GDNN_OK;
}

static gdnn_status read_field(gdnn_context *ctx, const gdnn_field *field, const json_t *json, void *member) {
    switch (field->type) {
    case GDNN_FIELD_REAL:
        GDNN_TRY(gdnn_json_read_real(ctx, field->name, json, member));
        return gdnn_check_number(ctx, field->name, field->domain, *(double *)member);
    case GDNN_FIELD_LIST: return gdnn_json_read_list(ctx, field->name, json, member);
    case GDNN_FIELD_TEXT:
        if (json_is_string(json) && memccpy(member, json_string_value(json), 0, field->size)) return GDNN_OK;
        return gdnn_malformed(ctx, "%s must be a string of at most %zu bytes", field->name, field->size - 1);
    default:
        *(int64_t *)member = json_integer_value(json);
        return json_is_integer(json) ? GDNN_OK : gdnn_malformed(ctx, "%s must be an integer", field->name);
    }
}

static gdnn_status find_field(gdnn_context *ctx, const gdnn_layer_kind *kind, const char *name,
                              const gdnn_field **field) {
    for (*field = kind->fields; *field && (*field)->name; ++*field)
        if (!strcmp((*field)->name, name)) return GDNN_OK;
    return gdnn_malformed(ctx, "%s has no setting \"%.100s\" in this version of gdnn", kind->name, name);
}

/* A field that is left out stays zero, so a kind may gain fields and still read its old files. The caller
 * frees `*config`, even on failure. */
static gdnn_status read_config(gdnn_context *ctx, const gdnn_layer_kind *kind, json_t *json, char **config) {
    *config = gdnn_new(ctx, kind->config_size, "a layer");
    if (!*config) return GDNN_OUT_OF_MEMORY;
    const char *name;
    json_t *value;
    json_object_foreach(json, name, value) {
        const gdnn_field *field;
        GDNN_TRY(find_field(ctx, kind, name, &field));
        GDNN_TRY(read_field(ctx, field, value, *config + field->offset));
    }
    return GDNN_OK;
}

typedef struct child_record {
    const char *name, *sources; /* `sources` may be NULL */
    json_int_t index;
    char plain_name[24];
} child_record;

static gdnn_status read_child(gdnn_context *ctx, const json_t *children, size_t position,
                              child_record *child) {
    const json_t *json = json_array_get(children, position);
    *child = (child_record){child->plain_name, NULL, json_integer_value(json), ""};
    snprintf(child->plain_name, sizeof child->plain_name, "%zu", position);
    if (json_is_integer(json)) return GDNN_OK;
    const gdnn_member members[] = {GDNN_MEMBER("name", 's', &child->name),
                                   GDNN_MEMBER("layer", 'I', &child->index),
                                   GDNN_OPTIONAL("sources", 's', &child->sources),
                                   {0}};
    return gdnn_json_unpack(ctx, json, members);
}

static gdnn_status read_frozen(gdnn_context *ctx, const json_t *names, gdnn_layer *layer, bool apply) {
    for (int32_t i = 0; apply && i < layer->parameter_count; i++)
        layer->parameters[i].frozen = false;
    for (size_t n = 0; n < json_array_size(names); n++) {
        const char *name = json_string_value(json_array_get(names, n));
        int32_t i = 0;
        while (name && i < layer->parameter_count && strcmp(layer->parameters[i].name, name) != 0)
            i++;
        if (!name || i == layer->parameter_count)
            return gdnn_malformed(ctx, "frozen lists what is no parameter of %s", layer->kind->name);
        if (apply) layer->parameters[i].frozen = true;
    }
    return GDNN_OK;
}

/* Building. */

/* Sharing lets a short file describe a huge model, so its size is counted as it grows. */
typedef struct built {
    gdnn_layer *layer;
    int64_t uses, tensors; /* the layers and the tensors in it, counting each use of a shared one */
} built;

typedef struct builder {
    gdnn_context *ctx;
    const gdnn_file *file;
    built *layers;
    int64_t count;
    int64_t uses;    /* of all so far, which is the work of checking for cycles */
    int64_t tensors; /* declared so far */
} builder;

static gdnn_status check_tensor_count(const builder *b, int64_t count) {
    if (count <= (int64_t)b->file->tensor_count + MOST_MISSING) return GDNN_OK;
    return gdnn_malformed(b->ctx, "the model needs at least %" PRId64 " tensors, but the file has %zu", count,
                          b->file->tensor_count);
}

static gdnn_status add_child(builder *b, built *parent, const json_t *children, size_t position) {
    child_record c;
    GDNN_TRY(read_child(b->ctx, children, position, &c));
    if (c.index < 0 || c.index >= b->count)
        return gdnn_malformed(b->ctx, "its child %.100s is %lld, which is not an earlier record", c.name,
                              c.index);
    const built *child = &b->layers[c.index];
    parent->uses += child->uses;
    b->uses += child->uses;
    if (parent->uses > GDNN_MAX_LAYERS || b->uses > (int64_t)GDNN_MAX_NESTING * GDNN_MAX_LAYERS)
        return gdnn_malformed(b->ctx, "the model has more than the limit of %d layers", GDNN_MAX_LAYERS);
    GDNN_TRY(check_tensor_count(b, parent->tensors += child->tensors));
    return gdnn_add_child(parent->layer, c.name, gdnn_layer_retain(child->layer), c.sources);
}

static gdnn_status declare_layer(gdnn_context *ctx, const record *r, gdnn_layer **layer) {
    if (r->callbacks)
        return gdnn_fail(
            ctx, GDNN_UNSUPPORTED,
            "a %.100s layer runs the host's callbacks, which no file holds: build the model in code, "
            "and call gdnn_load_weights",
            r->kind);
    const gdnn_layer_kind *kind = gdnn_find_kind(r->kind);
    if (!kind)
        return gdnn_fail(ctx, GDNN_UNSUPPORTED, "this version of gdnn has no layer called \"%.100s\"",
                         r->kind);
    char *config;
    if (!read_config(ctx, kind, r->config, &config)) *layer = gdnn_layer_declare(ctx, kind, config);
    gdnn_deallocate(ctx, config);
    return *layer ? GDNN_OK : gdnn_error_status(ctx);
}

static gdnn_status build_next(builder *b, const json_t *json) {
    built *next = &b->layers[b->count];
    record r;
    GDNN_TRY(unpack_record(b->ctx, json, &r));
    GDNN_TRY(declare_layer(b->ctx, &r, &next->layer));
    next->uses = 1;
    next->tensors = next->layer->parameter_count;
    GDNN_TRY(check_tensor_count(b, b->tensors += next->tensors));
    for (size_t i = 0; i < json_array_size(r.children); i++)
        GDNN_TRY(add_child(b, next, r.children, i));
    return read_frozen(b->ctx, r.frozen, next->layer, true);
}

static gdnn_status in_record(gdnn_context *ctx, gdnn_status status, int64_t index) {
    if (status) gdnn_locate(ctx, "record %" PRId64 " of its architecture", index);
    return status == GDNN_SHAPE_MISMATCH ? status : gdnn_blame_file(ctx, status);
}

gdnn_status gdnn_architecture_declare(const gdnn_file *file, const json_t *records, gdnn_layer **model) {
    gdnn_context *ctx = file->ctx;
    const int64_t count = (int64_t)json_array_size(records);
    builder b = {ctx, file, .layers = gdnn_new(ctx, gdnn_bytes(count, sizeof(built)), "a list of layers")};
    if (!b.layers) return GDNN_OUT_OF_MEMORY;
    gdnn_status status = GDNN_OK;
    for (; !status && b.count < count; b.count++)
        status = in_record(ctx, build_next(&b, json_array_get(records, (size_t)b.count)), b.count);
    if (!status) *model = gdnn_layer_retain(b.layers[count - 1].layer);
    for (int64_t i = 0; i < count; i++)
        gdnn_layer_free(b.layers[i].layer);
    gdnn_deallocate(ctx, b.layers);
    return status;
}

/* Restoring the settings of a model that is there already. */

static bool same_field(const gdnn_field *field, const char *config, const char *other) {
    const void *a = config + field->offset, *b = other + field->offset;
    if (field->type == GDNN_FIELD_LIST) return gdnn_same_shape(a, b);
    return field->type == GDNN_FIELD_TEXT ? !strcmp(a, b) : !memcmp(a, b, field->size);
}

/* Only the fields that gdnn_layer_set() can change may differ. */
static gdnn_status compare_config(gdnn_context *ctx, const gdnn_layer *layer, json_t *json) {
    char *config;
    gdnn_status status = read_config(ctx, layer->kind, json, &config);
    for (const gdnn_field *field = layer->kind->fields; !status && field && field->name; field++)
        if (!field->key && !same_field(field, config, layer->config))
            status = gdnn_mismatch(ctx, "its %s differs from that of the model's %s", field->name,
                                   layer->kind->name);
    gdnn_deallocate(ctx, config);
    return status;
}

static gdnn_status compare_children(const gdnn_layer_list *own, const gdnn_layer *layer,
                                    const json_t *children) {
    bool same = json_array_size(children) == (size_t)layer->child_count;
    for (int32_t i = 0; same && i < layer->child_count; i++) {
        const gdnn_child *child = &layer->children[i];
        child_record c;
        GDNN_TRY(read_child(own->ctx, children, (size_t)i, &c));
        same = !strcmp(c.name, child->name) && c.index == gdnn_layer_index(own, child->layer) &&
               !strcmp(c.sources ? c.sources : "", child->sources ? child->sources : "");
    }
    if (same) return GDNN_OK;
    return gdnn_mismatch(own->ctx, "its layers are not named or wired like those of the model's %s",
                         layer->kind->name);
}

static gdnn_status apply_settings(gdnn_context *ctx, gdnn_layer *layer, const json_t *config) {
    for (const gdnn_field *field = layer->kind->fields; field && field->name; field++) {
        const json_t *json = json_object_get(config, field->name);
        if (!field->key || !json) continue;
        double setting;
        GDNN_TRY(gdnn_json_read_real(ctx, field->name, json, &setting));
        GDNN_TRY(gdnn_layer_set(layer, field->key, setting));
    }
    return GDNN_OK;
}

static gdnn_status restore_layer(const gdnn_layer_list *own, gdnn_layer *layer, const json_t *json,
                                 bool apply) {
    gdnn_context *ctx = own->ctx;
    record r;
    GDNN_TRY(unpack_record(ctx, json, &r));
    if (strcmp(r.kind, layer->kind->name) != 0)
        return gdnn_mismatch(ctx, "is a %.100s, where the model has a %s", r.kind, layer->kind->name);
    GDNN_TRY(read_frozen(ctx, r.frozen, layer, apply));
    if (apply) return apply_settings(ctx, layer, r.config);
    GDNN_TRY(compare_children(own, layer, r.children));
    return layer->kind->release ? GDNN_OK : compare_config(ctx, layer, r.config);
}

gdnn_status gdnn_architecture_restore(const gdnn_layer_list *own, const json_t *records, bool apply) {
    if (json_array_size(records) != own->count)
        return gdnn_mismatch(own->ctx, "holds %zu layers, where the model has %zu", json_array_size(records),
                             own->count);
    for (size_t i = 0; i < own->count; i++) {
        const gdnn_status status =
            restore_layer(own, gdnn_listed_layer(own, i), json_array_get(records, i), apply);
        GDNN_TRY(in_record(own->ctx, status, (int64_t)i));
    }
    return GDNN_OK;
}
