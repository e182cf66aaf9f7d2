/* Random graphs, against their layers run one at a time: fusing and sharing memory may change no result. */
#include "support/models.h"
#include "support/properties.h"

#include <stdio.h>

enum { ROWS = 3, WIDTH = 17, INPUTS = 2, MOST_NODES = INPUTS + 9, MOST_OUTPUTS = MOST_NODES + 1 };

typedef struct node {
    gdnn_layer *leaf; /* NULL for an input, and for an empty container */
    bool residual;
    int source, readers;
    gdnn_net *alone;
    gdnn_tensor *y, *dy;
} node;

typedef struct wiring {
    node nodes[MOST_NODES];
    int count, output_count, outputs[MOST_OUTPUTS];
    gdnn_layer *graph;
} wiring;

static gdnn_layer *random_leaf(const wiring *w) {
    static gdnn_layer *(*const plain[])(gdnn_context *) = {gdnn_relu, gdnn_tanh, gdnn_sigmoid, gdnn_softmax};
    const int64_t choice = random_below(10);
    if (choice < COUNT(plain)) return KEEP(plain[choice](ctx));
    if (choice == 4) return w->nodes[random_below(w->count)].leaf; /* shared, or none */
    return KEEP(gdnn_dense(ctx, WIDTH, WIDTH, NULL));
}

static void draw_nodes(wiring *w) {
    const int count = INPUTS + 1 + (int)random_below(MOST_NODES - INPUTS);
    for (w->count = INPUTS; w->count < count; w->count++) {
        node *n = &w->nodes[w->count];
        n->leaf = random_leaf(w);
        n->residual = !random_below(4);
        n->source = random_below(3) ? w->count - 1 : (int)random_below(w->count);
        w->nodes[n->source].readers += 1;
    }
    for (int i = 0; i < count; i++)
        if ((i >= INPUTS && !w->nodes[i].readers) || !random_below(8)) w->outputs[w->output_count++] = i;
    if (!random_below(4)) w->outputs[w->output_count++] = count - 1;
}

static void wire(wiring *w) {
    char outputs[4 * MOST_OUTPUTS + 1] = "", name[16], source[16];
    for (int i = 0; i < w->output_count; i++)
        sprintf(outputs + strlen(outputs), "%d,", w->outputs[i]);
    w->graph = KEEP(gdnn_graph(ctx, "0, 1", outputs));
    for (int i = INPUTS; i < w->count; i++) {
        const node *n = &w->nodes[i];
        gdnn_layer *container = n->residual ? gdnn_residual(ctx) : gdnn_sequential(ctx);
        if (n->leaf) OK(gdnn_append(container, gdnn_layer_retain(n->leaf)));
        sprintf(name, "%d", i);
        sprintf(source, "%d", n->source);
        OK(gdnn_connect(w->graph, name, container, source));
    }
}

static void add_to(gdnn_tensor *sum, const gdnn_tensor *term) {
    for (int i = 0; i < ROWS * WIDTH; i++)
        floats(sum)[i] += floats(term)[i];
}

static gdnn_tensor *zeros(void) {
    return KEEP(gdnn_tensor_create(ctx, GDNN_F32, SHAPE(ROWS, WIDTH)));
}

static void run_one_at_a_time(wiring *w, gdnn_tensor *const *dy) {
    for (node *n = w->nodes; n < w->nodes + w->count; n++) {
        n->y = random_tensor(SHAPE(ROWS, WIDTH));
        n->dy = zeros();
        if (n < w->nodes + INPUTS) continue;
        n->alone = KEEP(gdnn_net_create(ctx, n->leaf ? n->leaf : KEEP(gdnn_sequential(ctx))));
        OK(gdnn_forward(n->alone, w->nodes[n->source].y, n->y));
        if (n->residual) add_to(n->y, w->nodes[n->source].y);
    }
    for (int i = 0; i < w->output_count; i++)
        if (dy[i]) add_to(w->nodes[w->outputs[i]].dy, dy[i]);
    gdnn_tensor *dx = empty_tensor();
    for (node *n = w->nodes + w->count - 1; n >= w->nodes + INPUTS; n--) {
        OK(gdnn_backward(n->alone, n->dy, dx));
        add_to(w->nodes[n->source].dy, dx);
        if (n->residual) add_to(w->nodes[n->source].dy, n->dy);
    }
}

static void expect_outputs(const wiring *w, gdnn_tensor *const *y) {
    for (int i = 0; i < w->output_count; i++) {
        expect_equal(y[i], w->nodes[w->outputs[i]].y);
        memset(floats(y[i]), 0xFF,
               sizeof(float) * ROWS * WIDTH); /* backward may not rely on the host's arrays */
    }
}

static void check_random_graph(void) {
    wiring w = {0};
    draw_nodes(&w);
    wire(&w);
    gdnn_tensor *y[MOST_OUTPUTS], *dy[MOST_OUTPUTS] = {0};
    for (int i = 0; i < w.output_count; i++) {
        y[i] = empty_tensor();
        if (!i || random_below(4)) dy[i] = random_tensor(SHAPE(ROWS, WIDTH));
    }
    run_one_at_a_time(&w, dy);
    const gdnn_tensor *gradients = flat_gradients(w.graph);
    const gdnn_tensor *x[] = {tensor_of(floats(w.nodes[0].y), SHAPE(ROWS, WIDTH)), w.nodes[1].y};

    gdnn_net *net = KEEP(gdnn_net_create(ctx, w.graph));
    OK(gdnn_predict_many(net, INPUTS, x, w.output_count, y));
    expect_outputs(&w, y);
    OK(gdnn_forward_many(net, INPUTS, x, w.output_count, y, 0));
    expect_outputs(&w, y);
    add_to((gdnn_tensor *)x[0], y[0]);
    for (int wanted = 0; wanted < 1 << INPUTS; wanted++) {
        gdnn_tensor *dx[] = {wanted & 1 ? empty_tensor() : NULL, wanted & 2 ? empty_tensor() : NULL};
        OK(gdnn_discard_gradients(w.graph));
        OK(gdnn_backward_many(net, w.output_count, (const gdnn_tensor *const *)dy, INPUTS, dx, 0));
        expect_close(flat_gradients(w.graph), gradients, 2e-5);
        for (int i = 0; i < INPUTS; i++)
            if (dx[i]) expect_close(dx[i], w.nodes[i].dy, 2e-5);
    }
}

TEST(a_graph_equals_its_layers_run_one_at_a_time) {
    for (int trial = 0; trial < 400; trial++)
        check_random_graph();
}

TEST(a_convolution_with_another_reader_takes_in_neither_its_batch_norm_nor_its_pooling) {
    gdnn_layer *conv = gdnn_conv2d(ctx, 2, 3, 3, 3, NULL), *norm = gdnn_batch_norm(ctx, 3, NULL);
    gdnn_layer *pool = gdnn_max_pool2d(ctx, 2, 2, NULL),
               *graph = KEEP(gdnn_graph(ctx, "x", "conv, norm, pool"));
    OK(gdnn_write_parameter(norm, "bias", random_tensor(SHAPE(3))));
    OK(gdnn_connect(graph, "conv", conv, "x") || gdnn_connect(graph, "norm", norm, "conv") ||
       gdnn_connect(graph, "pool", pool, "conv"));
    const gdnn_tensor *x = random_tensor(SHAPE(16, 2, 6, 6));
    gdnn_tensor *y[] = {empty_tensor(), empty_tensor(), empty_tensor()};
    OK(gdnn_predict_many(KEEP(gdnn_net_create(ctx, graph)), 1, &x, 3, y));
    expect_equal(y[0], prediction_of(conv, x));
    expect_equal(y[1], prediction_of(norm, y[0]));
    expect_equal(y[2], prediction_of(pool, y[0]));
}

enum { LARGE = 130 }; /* enough for the fused step to update a weight from its tiles */

/* Letters are layers: dense, one shared dense, ReLU, tanh. Brackets hold a residual block. */
static const char *const layouts[] = {"sts",     "s(dts)d",   "(td)(td)", "(d)(d)(d)",
                                      "dd(dr)t", "((dt)d)rd", "r(ss)d"};

static gdnn_layer *fill(gdnn_context *context, gdnn_layer *container, gdnn_layer *shared,
                        const char **layout) {
    for (char letter; (letter = **layout) && *(*layout)++ != ')';) {
        if (letter == '(') gdnn_append(container, fill(context, gdnn_residual(context), shared, layout));
        if (letter == 'd') gdnn_append(container, gdnn_dense(context, LARGE, LARGE, NULL));
        if (letter == 's') gdnn_append(container, gdnn_layer_retain(shared));
        if (letter == 'r') gdnn_append(container, gdnn_relu(context));
        if (letter == 't') gdnn_append(container, gdnn_tanh(context));
    }
    return container;
}

static gdnn_layer *laid_out(gdnn_context *context, int row) {
    gdnn_layer *shared = KEEP(gdnn_dense(context, LARGE, LARGE, NULL));
    return fill(context, gdnn_sequential(context), shared, &(const char *){layouts[row]});
}

TEST_EACH(shared_and_residual_layers_train, COUNT(layouts)) {
    gdnn_tensor *x = random_tensor(SHAPE(4, LARGE));
    expect_right_gradients(KEEP(laid_out(ctx, _i)), 1, &x);
    expect_same_bits(laid_out, _i, 1, &x);
}
