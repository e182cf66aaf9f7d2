/* The container whose children are wired by name. */
#include "net/children.h"
#include "net/plan.h"

#include <string.h>

#define SEPARATORS ", "

typedef struct graph {
    char inputs[1024], outputs[1024];
} graph;

/* An item of a list: "name" or "name:port". */
typedef struct source {
    const char *name;
    size_t length, whole_length; /* without and with the port */
} source;

static bool next_source(const char **list, source *item) {
    item->name = *list + strspn(*list, SEPARATORS);
    item->whole_length = strcspn(item->name, SEPARATORS);
    item->length = strcspn(item->name, SEPARATORS ":");
    *list = item->name + item->whole_length;
    return item->whole_length;
}

/* Numbers the graph's inputs and then its first `child_count` children. Gives -1 for an unknown name. */
static int32_t find(const gdnn_layer *layer, int32_t child_count, const source *item) {
    const int32_t child = gdnn_find_child(layer, item->name, item->length);
    if (child >= 0 && child < child_count) return layer->traits.least_inputs + child;
    const char *inputs = ((const graph *)layer->config)->inputs;
    source input;
    for (int32_t i = 0; next_source(&inputs, &input); i++)
        if (input.length == item->length && !memcmp(input.name, item->name, item->length)) return i;
    return -1;
}

static gdnn_status unknown(gdnn_context *ctx, const source *item) {
    return gdnn_invalid(ctx, "\"%.*s\" is neither an input of the graph nor an earlier layer",
                        (int)item->length, item->name);
}

static gdnn_status declare(gdnn_layer *layer) {
    const graph *g = layer->config;
    source item;
    for (const char *list = g->inputs; next_source(&list, &item); layer->traits.least_inputs++) {
        GDNN_TRY(gdnn_check_name(layer->ctx, item.name, item.whole_length));
        if (find(layer, 0, &item) != layer->traits.least_inputs)
            return gdnn_invalid(layer->ctx, "the input \"%.*s\" is listed twice", (int)item.length,
                                item.name);
    }
    if (!layer->traits.least_inputs || layer->traits.least_inputs > GDNN_MAX_PORTS)
        return gdnn_invalid(layer->ctx, "needs from 1 to %d inputs", GDNN_MAX_PORTS);
    return next_source(&(const char *){g->outputs}, &item) ? GDNN_OK
                                                           : gdnn_invalid(layer->ctx, "needs an output");
}

static gdnn_status check_sources(const gdnn_layer *layer, const char *name, const char *sources) {
    if (find(layer, 0, &(source){name, strlen(name), 0}) >= 0)
        return gdnn_invalid(layer->ctx, "the graph already has an input named \"%s\"", name);
    source item;
    int32_t count = 0;
    for (; next_source(&sources, &item) && count <= GDNN_MAX_PORTS; count++)
        if (find(layer, layer->child_count, &item) < 0) return unknown(layer->ctx, &item);
    if (count >= 1 && count <= GDNN_MAX_PORTS) return GDNN_OK;
    return gdnn_invalid(layer->ctx, "layer %s needs from 1 to %d sources", name, GDNN_MAX_PORTS);
}

/* The port after a colon, or GDNN_MAX_PORTS if that is no port's number. */
static int32_t port_of(const source *item) {
    const char *digits = item->name + item->length + 1;
    const size_t length = item->whole_length - item->length - 1;
    if (length < 1 || length > 2 || strspn(digits, "0123456789") < length) return GDNN_MAX_PORTS;
    return length == 1 ? digits[0] - '0' : (digits[0] - '0') * 10 + digits[1] - '0';
}

/* Gathers a list's arrays into `flow`, given the `results` of all that find() numbers. */
static gdnn_status gather(gdnn_context *ctx, const gdnn_layer *layer, int32_t child_count,
                          const gdnn_flow *results, const char *list, gdnn_flow *flow) {
    source item;
    for (flow->count = 0; next_source(&list, &item);) {
        int32_t found = find(layer, child_count, &item);
        if (found < 0) return unknown(ctx, &item);
        const gdnn_flow *result = &results[found];
        const bool all = item.length == item.whole_length;
        const int32_t first = all ? 0 : port_of(&item), end = all ? result->count : first + 1;
        if (end > result->count)
            return gdnn_invalid(ctx, "there is no \"%.*s\" among %" PRId32 " outputs", (int)item.whole_length,
                                item.name, result->count);
        if (flow->count + end - first > GDNN_MAX_PORTS)
            return gdnn_invalid(ctx, "a list stands for more than the limit of %d arrays", GDNN_MAX_PORTS);
        for (int32_t port = first; port < end; port++)
            flow->nodes[flow->count++] = result->nodes[port];
    }
    return GDNN_OK;
}

static gdnn_status plan_children(gdnn_plan *plan, gdnn_layer *layer, gdnn_flow *results, gdnn_flow *flow) {
    for (int32_t i = 0; i < flow->count; i++)
        results[i] = (gdnn_flow){1, {flow->nodes[i]}};
    for (int32_t i = 0;; i++) {
        const bool done = i == layer->child_count;
        const char *list = done ? ((const graph *)layer->config)->outputs : layer->children[i].sources;
        gdnn_status status = gather(plan->ctx, layer, i, results, list, flow);
        if (status) return gdnn_blame(plan->ctx, status, plan->path.text, layer);
        if (done) return GDNN_OK;
        GDNN_TRY(gdnn_plan_child(plan, &layer->children[i], flow));
        results[layer->traits.least_inputs + i] = *flow;
    }
}

static gdnn_status expand(gdnn_plan *plan, gdnn_layer *layer, gdnn_flow *flow) {
    gdnn_flow *results =
        gdnn_new(plan->ctx, gdnn_bytes(flow->count + layer->child_count, sizeof *results), "a plan");
    gdnn_status status = results ? plan_children(plan, layer, results, flow) : GDNN_OUT_OF_MEMORY;
    gdnn_deallocate(plan->ctx, results);
    return status;
}

const gdnn_layer_kind gdnn_graph_kind = {
    .name = "graph",
    .config_size = sizeof(graph),
    .fields = (const gdnn_field[]){GDNN_FIELD(graph, inputs, TEXT), GDNN_FIELD(graph, outputs, TEXT), {0}},
    .declare = declare,
    .expand = expand,
    .check_sources = check_sources,
};

gdnn_layer *gdnn_graph(gdnn_context *ctx, const char *inputs, const char *outputs) {
    if (!ctx) return NULL;
    graph g = {.inputs = ""};
    if (!inputs || !outputs || !memccpy(g.inputs, inputs, 0, sizeof g.inputs) ||
        !memccpy(g.outputs, outputs, 0, sizeof g.outputs)) {
        gdnn_record(ctx, GDNN_INVALID_ARGUMENT,
                    "graph: inputs and outputs must be lists of at most %zu bytes", sizeof g.inputs - 1);
        return gdnn_no_handle(ctx);
    }
    return gdnn_layer_create(ctx, &gdnn_graph_kind, &g);
}

gdnn_status gdnn_connect(gdnn_layer *container, const char *name, gdnn_layer *layer, const char *sources) {
    return gdnn_add_child(container, name ? name : "", layer, sources ? sources : "");
}
