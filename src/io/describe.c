/* Writing a model's architecture. Each kind describes itself, through its fields. */
#include "io/architecture.h"

#include <stdio.h>

typedef struct address {
    char text[32];
} address;

static address address_of(const gdnn_layer *layer) {
    address key;
    snprintf(key.text, sizeof key.text, "%p", (const void *)layer);
    return key;
}

int64_t gdnn_layer_index(const gdnn_layer_list *list, const gdnn_layer *layer) {
    const json_t *index = json_object_get(list->indices, address_of(layer).text);
    return index ? json_integer_value(index) : -1;
}

static gdnn_status add_layer(gdnn_layer_list *list, gdnn_layer *layer) {
    if (gdnn_layer_index(list, layer) >= 0) return GDNN_OK;
    for (int32_t i = 0; i < layer->child_count; i++)
        GDNN_TRY(add_layer(list, layer->children[i].layer));
    GDNN_TRY(gdnn_buffer_extend(list->ctx, &list->layers, list->count * sizeof(void *), sizeof(void *),
                                "a list of layers"));
    ((gdnn_layer **)list->layers.data)[list->count] = layer;
    return gdnn_json_add(list->ctx, list->indices, address_of(layer).text,
                         json_integer((json_int_t)list->count++));
}

gdnn_status gdnn_list_layers(gdnn_context *ctx, gdnn_layer *model, gdnn_layer_list *list) {
    *list = (gdnn_layer_list){ctx, .indices = json_object()};
    return add_layer(list, model);
}

void gdnn_layer_list_release(gdnn_layer_list *list) {
    json_decref(list->indices);
    gdnn_deallocate(list->ctx, list->layers.data);
}

/* The object or array under `key`, which is made on first need. */
static json_t *part_of(json_t *record, const char *key, json_t *(*make)(void)) {
    if (!json_object_get(record, key)) json_object_set_new(record, key, make());
    return json_object_get(record, key);
}

/* An integer that is 0 is left out. */
static gdnn_status describe_field(const gdnn_layer *layer, const gdnn_field *field, json_t *record) {
    const void *member = (const char *)layer->config + field->offset;
    json_t *value;
    switch (field->type) {
    case GDNN_FIELD_REAL: value = gdnn_json_real(*(const double *)member); break;
    case GDNN_FIELD_LIST: value = gdnn_json_list(member); break;
    case GDNN_FIELD_TEXT: value = json_string(member); break;
    default:
        if (!*(const int64_t *)member) return GDNN_OK;
        value = json_integer(*(const int64_t *)member);
    }
    return gdnn_json_add(layer->ctx, part_of(record, "config", json_object), field->name, value);
}

/* A child that is named by its position, and has no sources, is its index alone. */
static json_t *describe_child(const gdnn_layer_list *list, const gdnn_child *child, int32_t position) {
    const json_int_t index = gdnn_layer_index(list, child->layer);
    char plain_name[16];
    snprintf(plain_name, sizeof plain_name, "%" PRId32, position);
    if (!child->sources && !strcmp(child->name, plain_name)) return json_integer(index);
    /* Not "s*", which also leaves out a string that it could not allocate. */
    return json_pack(child->sources ? "{s:s, s:I, s:s}" : "{s:s, s:I}", "name", child->name, "layer", index,
                     "sources", child->sources);
}

static gdnn_status describe_layer(const gdnn_layer_list *list, const gdnn_layer *layer, json_t *record) {
    const gdnn_layer_kind *kind = layer->kind;
    GDNN_TRY(gdnn_json_add(list->ctx, record, "kind", json_string(kind->name)));
    if (kind->release) GDNN_TRY(gdnn_json_add(list->ctx, record, "callbacks", json_true()));
    for (const gdnn_field *field = kind->fields; !kind->release && field && field->name; field++)
        GDNN_TRY(describe_field(layer, field, record));
    for (int32_t i = 0; i < layer->parameter_count; i++)
        if (layer->parameters[i].frozen)
            GDNN_TRY(gdnn_json_add(list->ctx, part_of(record, "frozen", json_array), NULL,
                                   json_string(layer->parameters[i].name)));
    for (int32_t i = 0; i < layer->child_count; i++)
        GDNN_TRY(gdnn_json_add(list->ctx, part_of(record, "children", json_array), NULL,
                               describe_child(list, &layer->children[i], i)));
    return GDNN_OK;
}

static gdnn_status print_records(const gdnn_layer_list *list, gdnn_text *text) {
    for (size_t i = 0; i < list->count; i++) {
        json_auto_t *record = json_object();
        GDNN_TRY(describe_layer(list, gdnn_listed_layer(list, i), record));
        GDNN_TRY(gdnn_json_print(text, i ? "," : "[", json_incref(record)));
    }
    return gdnn_text_append(text, "]", 1);
}

gdnn_status gdnn_architecture_print(gdnn_layer *model, gdnn_text *text) {
    gdnn_layer_list list;
    gdnn_status status = gdnn_list_layers(model->ctx, model, &list);
    if (!status) status = print_records(&list, text);
    gdnn_layer_list_release(&list);
    return status;
}
