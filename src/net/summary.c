/* A table of a net's layers, and its memory. */
#include "core/tensor.h"
#include "net/catalog.h"
#include "net/net.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { NAME, KIND, SHAPE, WEIGHTS, COLUMNS };

typedef struct page {
    char *text; /* or NULL, to measure only */
    size_t length, capacity;
    int widths[COLUMNS];
} page;

typedef struct totals {
    int64_t weights, trained;
    size_t parameter_bytes, gradient_bytes, arena_bytes[GDNN_MODES];
} totals;

GDNN_PRINTF(2) static void print(page *p, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    p->length += (size_t)vsnprintf(p->text ? p->text + p->length : NULL,
                                   p->text ? p->capacity - p->length : 0, format, arguments);
    va_end(arguments);
}

static void print_row(page *p, const char *const cells[COLUMNS]) {
    for (int column = 0; column < COLUMNS; column++) {
        p->widths[column] = (int)gdnn_max(p->widths[column], (int64_t)strlen(cells[column]));
        print(p, column == WEIGHTS ? "%*s\n" : "%-*s  ", p->widths[column], cells[column]);
    }
}

static void print_node(page *p, const gdnn_node *node) {
    const gdnn_layer *layer = node->layer;
    int64_t weights = 0;
    for (int32_t i = 0; layer && i < layer->parameter_count; i++)
        if (!layer->parameters[i].is_buffer) weights += layer->parameters[i].count;
    char number[32];
    snprintf(number, sizeof number, "%s%" PRId64, weights && node->shares_weights ? "shared " : "", weights);
    const gdnn_shape_words shape = gdnn_shape_text(&node->op.output.shape);
    print_row(p, (const char *[]){*node->path ? node->path : "-", layer ? layer->kind->name : "input",
                                  shape.text, number});
}

/* In integers, since the host's locale would change a decimal point. */
static void print_memory(page *p, const char *purpose, size_t bytes) {
    static const char *const units[] = {"KiB", "MiB", "GiB"};
    size_t unit = 0, size = 1024;
    for (; unit < 2 && bytes / size >= 1024; unit++)
        size *= 1024;
    const uint64_t tenths = (uint64_t)(10 * (double)bytes / (double)size + 0.5);
    print(p, "  %-24s%5" PRIu64 ".%" PRIu64 " %s\n", purpose, tenths / 10, tenths % 10, units[unit]);
}

/* The planner's own operations are no part of the model. */
static bool is_listed(const gdnn_plan *plan, int32_t i) {
    const gdnn_layer *layer = plan->nodes[i]->layer;
    return i < plan->input_count || (layer && layer != &plan->reorder);
}

static void print_page(page *p, const gdnn_plan *plan, const totals *t) {
    p->length = 0;
    print_row(p, (const char *[]){"Layer", "Kind", "Output", "Weights"});
    for (int32_t i = 0; i < plan->node_count; i++)
        if (is_listed(plan, i)) print_node(p, plan->nodes[i]);
    print(p, "\nWeights: %" PRId64 ", of which %" PRId64 " are trained\n", t->weights, t->trained);
    print(p, "Memory, without an optimizer's state:\n");
    print_memory(p, "parameters and buffers", t->parameter_bytes);
    print_memory(p, "gradients", t->gradient_bytes);
    print_memory(p, "activations, predicting", t->arena_bytes[GDNN_PREDICTING]);
    print_memory(p, "activations, training", t->arena_bytes[GDNN_KEEPING]);
}

static gdnn_status count_parameters(const gdnn_net *net, totals *t) {
    gdnn_catalog *catalog = gdnn_catalog_create(net->ctx, net->layer); /* the layer may be another thread's */
    if (!catalog) return gdnn_null_handle(net->ctx, "the catalog");
    t->weights = catalog->weight_count;
    for (int64_t i = 0; i < catalog->entry_count; i++) {
        const gdnn_parameter *parameter = catalog->entries[i].parameter;
        if (catalog->entries[i].repeated) continue;
        const size_t bytes = gdnn_bytes(parameter->stored, sizeof(float));
        t->parameter_bytes += bytes;
        if (!parameter->frozen) t->gradient_bytes += bytes;
        if (gdnn_is_trained(parameter)) t->trained += parameter->count;
    }
    gdnn_catalog_free(net->ctx, catalog);
    return GDNN_OK;
}

gdnn_status gdnn_summary(gdnn_net *net, int32_t input_count, const gdnn_tensor *const *inputs,
                         gdnn_tensor *text) {
    if (!net) return GDNN_INVALID_ARGUMENT;
    GDNN_OWN_FLOAT_MODE_WITH_CALLBACKS(net->ctx);
    totals t = {0};
    for (gdnn_mode mode = GDNN_PREDICTING; mode < GDNN_MODES; mode++) {
        GDNN_TRY(gdnn_net_take_shapes(net, input_count, inputs, mode));
        t.arena_bytes[mode] = net->plan.arena_bytes;
    }
    for (int32_t i = 0; i < input_count; i++)
        GDNN_TRY(gdnn_check_apart(net->ctx, text, "text", inputs[i], "x"));
    GDNN_TRY(count_parameters(net, &t));
    page p = {0};
    print_page(&p, &net->plan, &t); /* finds the columns' widths */
    print_page(&p, &net->plan, &t); /* finds the length at those widths */
    p.capacity = p.length + 1;
    GDNN_TRY(gdnn_output_prepare(net->ctx, text, "text", GDNN_U8, &(gdnn_shape){1, {(int64_t)p.capacity}}));
    p.text = text->memory.data;
    print_page(&p, &net->plan, &t);
    return GDNN_OK;
}
