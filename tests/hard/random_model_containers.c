/* Random containers, and layers that are used more than once. */
#include "hard/random_model_pieces.h"

#include <stdio.h>

enum { MOST_DEPTH = 4, MOST_STEPS = 5, MOST_VALUES = 2 * GDNN_MAX_PORTS, LIST_SIZE = 1024 };

static void append(piece *container, const piece *child) {
    gdnn_append(container->layer, child->layer);
    container->output_count = child->output_count;
    memcpy(container->outputs, child->outputs, sizeof child->outputs);
}

static void isolate(const generator *g, piece *p) {
    if (g->recipe.isolated && p->output_count == 1)
        p->layer = CHAIN(g->context, p->layer, gdnn_flatten(g->context, 0, 0));
}

static gdnn_layer *through_a_vector(gdnn_context *context, port from, port to) {
    const int64_t waist = random_between(2, 9);
    gdnn_layer *in = gdnn_dense(context, count_of(from), waist, NULL);
    return CHAIN(context, gdnn_flatten(context, 1, -1), in, gdnn_dense(context, waist, count_of(to), NULL),
                 gdnn_reshape(context, to.rank, to.size));
}

static gdnn_layer *through_an_image(gdnn_context *context, port from, port to) {
    gdnn_layer *mix = gdnn_conv2d(context, from.size[1], to.size[1], 1, 1, NULL);
    if (from.size[2] == to.size[2] && from.size[3] == to.size[3]) return mix;
    return CHAIN(context, gdnn_adaptive_avg_pool2d(context, to.size[2], to.size[3]), mix);
}

/* Layers that take one shape to another. */
static void draw_adapter(const generator *g, port from, port to, piece *p) {
    const int32_t last = from.rank - 1;
    *p = (piece){NULL, 1, 1, {from}, {to}};
    if (same_port(from, to))
        p->layer = gdnn_sequential(g->context);
    else if (from.rank == to.rank && !memcmp(from.size, to.size, last * sizeof *to.size) &&
             from.size[last] * count_of(to) <= g->scale.multiplies)
        p->layer = gdnn_dense(g->context, from.size[last], to.size[last], NULL);
    else if (from.rank == 4 && to.rank == 4 && from.size[1] * count_of(to) <= g->scale.multiplies)
        p->layer = through_an_image(g->context, from, to);
    else
        p->layer = through_a_vector(g->context, from, to);
}

static void extend(generator *g, int depth, int64_t steps, bool more_outputs, piece *p) {
    for (; steps && g->leaves_left > 0; steps--) {
        piece child;
        draw_piece(g, p->outputs[0], (rights){.more_outputs = more_outputs && steps == 1}, depth + 1, &child);
        append(p, &child);
    }
}

static void draw_sequential(generator *g, port x, rights allowed, int depth, piece *p) {
    draw_piece(g, x, (rights){allowed.more_reals, allowed.indices, false}, depth + 1, p);
    p->layer = CHAIN(g->context, p->layer);
    extend(g, depth, random_between(depth ? 0 : 2, MOST_STEPS), allowed.more_outputs, p);
}

static void draw_residual(generator *g, port x, int depth, piece *p) {
    *p = (piece){gdnn_residual(g->context), 1, 1, {x}, {x}};
    extend(g, depth, random_below(MOST_STEPS), false, p);
    if (same_port(p->outputs[0], x)) return;
    piece back;
    draw_adapter(g, p->outputs[0], x, &back);
    append(p, &back);
}

/* An input of a graph, or an output of one of its layers. */
typedef struct value {
    port port;
    char name[32];
    bool read;
} value;

typedef struct connection {
    gdnn_layer *layer;
    char name[16], sources[LIST_SIZE];
} connection;

/* A graph can be made only once its inputs and outputs are known. */
typedef struct wiring {
    generator *g;
    rights allowed;
    piece *whole;
    char inputs[LIST_SIZE], outputs[LIST_SIZE];
    value values[MOST_VALUES];
    connection connections[MOST_VALUES];
    int value_count, connection_count;
} wiring;

static void list(char *text, const value *v) {
    snprintf(text + strlen(text), LIST_SIZE - strlen(text), "%s%s", *text ? ", " : "", v->name);
}

static value *add_value(wiring *w, port p) {
    if (w->value_count == MOST_VALUES) ck_abort_msg("a graph has too many values");
    w->values[w->value_count].port = p;
    return &w->values[w->value_count++];
}

static value *add_input(wiring *w, port p) {
    value *v = add_value(w, p);
    sprintf(v->name, "x%d", w->whole->input_count);
    w->whole->inputs[w->whole->input_count++] = p;
    list(w->inputs, v);
    return v;
}

/* Returns the layer's last output. */
static value *attach(wiring *w, const piece *p, value *const *sources) {
    connection *c = &w->connections[w->connection_count];
    c->layer = p->layer;
    sprintf(c->name, "n%d", w->connection_count++);
    for (int32_t i = 0; i < p->input_count; i++) {
        list(c->sources, sources[i]);
        sources[i]->read = true;
    }
    for (int32_t i = 0; i < p->output_count; i++)
        sprintf(add_value(w, p->outputs[i])->name, p->output_count > 1 ? "%s:%d" : "%s", c->name, i);
    return &w->values[w->value_count - 1];
}

static value *any_real(wiring *w) {
    value *v = &w->values[one_in(2) ? w->value_count - 1 : random_below(w->value_count)];
    return v->port.limit ? any_real(w) : v;
}

static value *adapted(wiring *w, value *v, port wanted) {
    if (same_port(v->port, wanted)) return v;
    piece adapter;
    draw_adapter(w->g, v->port, wanted, &adapter);
    return attach(w, &adapter, &v);
}

static value *provide(wiring *w, port wanted) {
    for (int tries = 0; tries < 4; tries++) {
        value *v = &w->values[random_below(w->value_count)];
        if (same_port(v->port, wanted)) return v;
    }
    if (wanted.limit || (w->allowed.more_reals && one_in(2))) return add_input(w, wanted);
    return adapted(w, any_real(w), wanted);
}

static void add_step(wiring *w, int depth) {
    value *sources[GDNN_MAX_PORTS] = {any_real(w)};
    piece p;
    if (draw_follower(w->g, sources[0]->port, &p)) { /* whose source may have other readers */
        isolate(w->g, &p);
    } else if (w->allowed.indices && one_in(10)) {
        draw_embedding(w->g, sources[0]->port, &p);
        sources[0] = provide(w, p.inputs[0]);
    } else {
        draw_piece(w->g, sources[0]->port, (rights){true, w->allowed.indices, true}, depth + 1, &p);
    }
    for (int32_t i = 1; i < p.input_count; i++)
        sources[i] = provide(w, p.inputs[i]);
    attach(w, &p, sources);
}

/* Gives all that nothing reads and now and then more, in the last one's shape if they are to be summed. */
static void choose_outputs(wiring *w, bool alike) {
    piece *whole = w->whole;
    const port last = w->values[w->value_count - 1].port;
    for (int i = 0, count = w->value_count; i < count; i++) {
        value *v = &w->values[i];
        for (int64_t times = !v->read + (!v->port.limit && one_in(12)); times; times--) {
            const value *given = alike ? adapted(w, v, last) : v;
            whole->outputs[whole->output_count++] = given->port;
            list(w->outputs, given);
        }
    }
}

static void draw_graph(generator *g, port x, rights allowed, int depth, piece *p) {
    *p = (piece){0};
    wiring w = {g, allowed, .whole = p};
    add_input(&w, x);
    for (int64_t steps = random_between(depth ? 1 : 3, MOST_STEPS); steps && g->leaves_left > 0; steps--)
        add_step(&w, depth);
    choose_outputs(&w, !allowed.more_outputs);
    p->layer = gdnn_graph(g->context, w.inputs, w.outputs);
    for (const connection *c = w.connections; c < w.connections + w.connection_count; c++)
        gdnn_connect(p->layer, c->name, c->layer, c->sources);
    if (allowed.more_outputs || p->output_count == 1) return;
    p->layer = CHAIN(g->context, p->layer, gdnn_add(g->context));
    p->output_count = 1;
}

static bool allows(rights allowed, const piece *p) {
    for (int32_t i = 1; i < p->input_count; i++)
        if (!(p->inputs[i].limit ? allowed.indices : allowed.more_reals)) return false;
    return p->output_count == 1 || allowed.more_outputs;
}

static bool reuse(generator *g, port x, rights allowed, piece *p) {
    const piece *earlier = &g->reusable[random_below(g->reusable_count)];
    const bool fits = same_port(x, earlier->inputs[0]);
    if (!allows(allowed, earlier) || (!fits && earlier->input_count > 1)) return false;
    *p = *earlier;
    gdnn_layer_retain(p->layer);
    g->leaves_left--;
    if (fits) return true;
    draw_adapter(g, x, earlier->inputs[0], p);
    p->layer = CHAIN(g->context, p->layer);
    append(p, earlier);
    return true;
}

static void draw_leaves(generator *g, port x, rights allowed, piece *p) {
    draw_leaf(g, x, allowed, p);
    for (piece next; !one_in(4) && draw_follower(g, p->outputs[0], &next); append(p, &next)) {
        isolate(g, p);
        p->layer = CHAIN(g->context, p->layer);
    }
}

void draw_piece(generator *g, port x, rights allowed, int depth, piece *p) {
    if (g->reusable_count && one_in(8) && reuse(g, x, allowed, p)) return;
    if (depth && (depth == MOST_DEPTH || !one_in(4)))
        draw_leaves(g, x, allowed, p);
    else if (one_in(depth ? 3 : 20))
        draw_residual(g, x, depth, p);
    else
        (one_in(2) ? draw_sequential : draw_graph)(g, x, allowed, depth, p);
    isolate(g, p);
    /* Its container holds it for as long as the model is being drawn. */
    if (g->reusable_count < MOST_REUSED && p->input_count <= 3 && p->output_count <= 3)
        g->reusable[g->reusable_count++] = *p;
}
