#include "io/architecture.h"

#include "layers/kinds.h"

#include <stdio.h>

/* Describing. */

static json_t *describe_field(const gdnn_field *field, const void *member) {
    switch (field->type) {
    case GDNN_FIELD_REAL: return gdnn_json_real(*(const double *)member);
    case GDNN_FIELD_LIST: return gdnn_json_list(member);
    case GDNN_FIELD_TEXT: return json_string(member);
    default: return json_integer(*(const int64_t *)member);
    }
}

/* The object or array under `key`, which is made on first need. */
static json_t *part_of(json_t *record, const char *key, json_t *(*make)(void)) {
    if (!json_object_get(record, key)) json_object_set_new(record, key, make());
    return json_object_get(record, key);
}

static gdnn_status describe(gdnn_architecture *a, gdnn_layer *layer, json_int_t *index);

static gdnn_status fill_record(gdnn_architecture *a, gdnn_layer *layer, json_t *record) {
    const gdnn_layer_kind *kind = layer->kind;
    GDNN_TRY(gdnn_json_add(a->ctx, record, "kind", json_string(kind->name)));
    if (kind->release) GDNN_TRY(gdnn_json_add(a->ctx, record, "callbacks", json_true()));
    for (const gdnn_field *field = kind->fields; !kind->release && field && field->name; field++)
        GDNN_TRY(gdnn_json_add(a->ctx, part_of(record, "config", json_object), field->name,
                               describe_field(field, (char *)layer->config + field->offset)));
    for (int32_t i = 0; i < layer->parameter_count; i++)
        if (layer->parameters[i].frozen)
            GDNN_TRY(gdnn_json_add(a->ctx, part_of(record, "frozen", json_array), NULL,
                                   json_string(layer->parameters[i].name)));
    for (int32_t i = 0; i < layer->child_count; i++) {
        const gdnn_child *child = &layer->children[i];
        json_int_t index;
        GDNN_TRY(describe(a, child->layer, &index));
        GDNN_TRY(gdnn_json_add(
            a->ctx, part_of(record, "children", json_array), NULL,
            json_pack("{s:s, s:I, s:s*}", "name", child->name, "layer", index, "sources", child->sources)));
    }
    return GDNN_OK;
}

static gdnn_status describe(gdnn_architecture *a, gdnn_layer *layer, json_int_t *index) {
    char address[32];
    snprintf(address, sizeof address, "%p", (void *)layer);
    const json_t *known = json_object_get(a->indices, address);
    *index = json_integer_value(known);
    if (known) return GDNN_OK;
    json_auto_t *record = json_object();
    GDNN_TRY(fill_record(a, layer, record));
    const size_t count = json_array_size(a->records);
    GDNN_TRY(
        gdnn_buffer_extend(a->ctx, &a->layers, count * sizeof(void *), sizeof(void *), "a list of layers"));
    ((gdnn_layer **)a->layers.data)[count] = layer;
    GDNN_TRY(gdnn_json_add(a->ctx, a->records, NULL, json_incref(record)));
    return gdnn_json_add(a->ctx, a->indices, address, json_integer(*index = (json_int_t)count));
}

gdnn_status gdnn_architecture_of(gdnn_context *ctx, gdnn_layer *model, gdnn_architecture *architecture) {
    *architecture = (gdnn_architecture){ctx, json_array(), json_object(), {0}};
    return describe(architecture, model, &(json_int_t){0});
}

void gdnn_architecture_release(gdnn_architecture *architecture) {
    json_decref(architecture->records);
    json_decref(architecture->indices);
    gdnn_deallocate(architecture->ctx, architecture->layers.data);
}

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
    GDNN_TRY(gdnn_json_unpack(ctx, json, "{s:s, s?b, s?o, s?o, s?o !}", "kind", &r->kind, "callbacks",
                              &r->callbacks, "config", &r->config, "frozen", &r->frozen, "children",
                              &r->children));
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

/* A field that is left out stays zero, so a kind may gain fields and still read its old files. */
static gdnn_status read_config(gdnn_context *ctx, const gdnn_layer_kind *kind, json_t *json, char *config) {
    const char *name;
    json_t *value;
    json_object_foreach(json, name, value) {
        const gdnn_field *field;
        GDNN_TRY(find_field(ctx, kind, name, &field));
        GDNN_TRY(read_field(ctx, field, value, config + field->offset));
    }
    return GDNN_OK;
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

typedef struct built {
    gdnn_layer *layer;
    int64_t uses; /* the layers in it, counting each use of a shared one */
} built;

typedef struct builder {
    gdnn_context *ctx;
    built *layers;
    int64_t count;
    int64_t uses; /* of all so far, which is the work of checking for cycles */
} builder;

static gdnn_status add_child(builder *b, built *parent, const json_t *json) {
    const char *name, *sources = NULL;
    json_int_t index;
    GDNN_TRY(gdnn_json_unpack(b->ctx, json, "{s:s, s:I, s?s !}", "name", &name, "layer", &index, "sources",
                              &sources));
    if (index < 0 || index >= b->count)
        return gdnn_malformed(b->ctx, "its child %.100s is %lld, which is not an earlier record", name,
                              index);
    const built *child = &b->layers[index];
    parent->uses += child->uses;
    b->uses += child->uses;
    if (parent->uses > GDNN_MAX_LAYERS || b->uses > (int64_t)GDNN_MAX_NESTING * GDNN_MAX_LAYERS)
        return gdnn_malformed(b->ctx, "the model has more than the limit of %d layers", GDNN_MAX_LAYERS);
    return gdnn_add_child(parent->layer, name, gdnn_layer_retain(child->layer), sources);
}

static gdnn_status declare_layer(gdnn_context *ctx, const record *r, gdnn_layer **layer) {
    const gdnn_layer_kind *kind = gdnn_find_kind(r->kind);
    if (r->callbacks || (kind && kind->release))
        return gdnn_malformed(
            ctx,
            "a %.100s layer runs the host's callbacks, which no file holds: build the model "
            "in code, and call gdnn_load_weights",
            r->kind);
    if (!kind) return gdnn_malformed(ctx, "this version of gdnn has no layer called \"%.100s\"", r->kind);
    char *config = gdnn_new(ctx, kind->config_size + 1, "a layer");
    if (!config) return GDNN_OUT_OF_MEMORY;
    if (!read_config(ctx, kind, r->config, config)) *layer = gdnn_layer_declare(ctx, kind, config);
    gdnn_deallocate(ctx, config);
    return *layer ? GDNN_OK : gdnn_error_status(ctx);
}

static gdnn_status build_next(builder *b, const json_t *json) {
    built *next = &b->layers[b->count];
    record r;
    GDNN_TRY(unpack_record(b->ctx, json, &r));
    GDNN_TRY(declare_layer(b->ctx, &r, &next->layer));
    next->uses = 1;
    for (size_t i = 0; i < json_array_size(r.children); i++)
        GDNN_TRY(add_child(b, next, json_array_get(r.children, i)));
    return read_frozen(b->ctx, r.frozen, next->layer, true);
}

static gdnn_status in_record(gdnn_context *ctx, gdnn_status status, int64_t index) {
    if (status) gdnn_locate(ctx, "record %" PRId64 " of its architecture", index);
    return status == GDNN_SHAPE_MISMATCH ? status : gdnn_blame_file(ctx, status);
}

gdnn_status gdnn_architecture_declare(gdnn_context *ctx, const json_t *records, gdnn_layer **model) {
    const int64_t count = (int64_t)json_array_size(records);
    builder b = {ctx, gdnn_new(ctx, gdnn_bytes(count, sizeof(built)), "a list of layers"), 0, 0};
    if (!b.layers) return GDNN_OUT_OF_MEMORY;
    gdnn_status status = GDNN_OK;
    for (; !status && b.count < count; b.count++)
        status = in_record(ctx, build_next(&b, json_array_get(records, (size_t)b.count)), b.count);
    if (!status) *model = gdnn_layer_retain(b.layers[count - 1].layer);
    for (int64_t i = 0; i < count; i++)
        gdnn_layer_free(b.layers[i].layer);
    gdnn_deallocate(ctx, b.layers);
    return gdnn_blame_file(ctx, status);
}

/* Restoring the settings of a model that is there already. */

static gdnn_status restore_layer(gdnn_context *ctx, gdnn_layer *layer, const json_t *own, const json_t *json,
                                 bool apply) {
    record r;
    GDNN_TRY(unpack_record(ctx, json, &r));
    if (strcmp(r.kind, layer->kind->name) != 0)
        return gdnn_mismatch(ctx, "is a %.100s, where the model has a %s", r.kind, layer->kind->name);
    if ((r.children || layer->child_count) && !json_equal(r.children, json_object_get(own, "children")))
        return gdnn_mismatch(ctx, "its layers are not named or wired like those of the model's %s", r.kind);
    const char *name;
    json_t *value;
    json_object_foreach(r.config, name, value) {
        if (json_equal(value, json_object_get(json_object_get(own, "config"), name))) continue;
        const gdnn_field *field;
        GDNN_TRY(find_field(ctx, layer->kind, name, &field));
        if (!field->key)
            return gdnn_mismatch(ctx, "its %s differs from that of the model's %s", name, r.kind);
        double setting;
        GDNN_TRY(read_field(ctx, field, value, &setting));
        if (apply) gdnn_layer_set(layer, field->key, setting);
    }
    return read_frozen(ctx, r.frozen, layer, apply);
}

gdnn_status gdnn_architecture_restore(const gdnn_architecture *own, const json_t *records, bool apply) {
    const size_t count = json_array_size(own->records);
    if (json_array_size(records) != count)
        return gdnn_mismatch(own->ctx, "holds %zu layers, where the model has %zu", json_array_size(records),
                             count);
    for (size_t i = 0; i < count; i++) {
        gdnn_status status =
            restore_layer(own->ctx, ((gdnn_layer **)own->layers.data)[i], json_array_get(own->records, i),
                          json_array_get(records, i), apply);
        GDNN_TRY(in_record(own->ctx, status, (int64_t)i));
    }
    return GDNN_OK;
}
