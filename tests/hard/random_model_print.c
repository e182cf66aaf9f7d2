#include "hard/random_model.h"
#include "net/walk.h"

#include <stdio.h>

static void print_field(const gdnn_layer *layer, const gdnn_field *field) {
    const void *member = (const char *)layer->config + field->offset;
    if (field->type == GDNN_FIELD_TEXT)
        fprintf(stderr, " %s=\"%s\"", field->name, (const char *)member);
    else if (field->type == GDNN_FIELD_LIST)
        fprintf(stderr, " %s=%s", field->name, gdnn_shape_text(member).text);
    else if (field->type == GDNN_FIELD_REAL)
        fprintf(stderr, " %s=%g", field->name, *(const double *)member);
    else if (*(const int64_t *)member)
        fprintf(stderr, " %s=%" PRId64, field->name, *(const int64_t *)member);
}

static void print_layer(const gdnn_child *child, int depth) {
    const gdnn_layer *layer = child->layer;
    fprintf(stderr, "%*s%s: %s", 2 * depth, "", child->name, layer->kind->name);
    for (const gdnn_field *field = layer->kind->fields; field && field->name; field++)
        print_field(layer, field);
    if (child->sources) fprintf(stderr, ", from %s", child->sources);
    if (depth && layer->references > 1) fprintf(stderr, ", shared as %p", (const void *)layer);
    for (int32_t i = 0; i < layer->parameter_count; i++)
        if (layer->parameters[i].frozen) fprintf(stderr, ", %s frozen", layer->parameters[i].name);
    fputc('\n', stderr);
    for (int32_t i = 0; i < layer->child_count; i++)
        print_layer(&layer->children[i], depth + 1);
}

void print_model(const random_model *model) {
    for (int32_t i = 0; i < model->whole.input_count; i++) {
        const port *p = &model->whole.inputs[i];
        fprintf(stderr, "input %d: (up to %" PRId64, i, model->batch);
        for (int32_t axis = 1; axis < p->rank; axis++)
            fprintf(stderr, ", %" PRId64, p->size[axis]);
        fprintf(stderr, p->limit ? "), indices below %" PRId64 "\n" : ")\n", p->limit);
    }
    print_layer(&(gdnn_child){model->whole.layer, .name = "model"}, 0);
}
