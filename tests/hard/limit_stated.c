/* Each limit that docs/embedding.md states is the last value to work. */
#include "support/tensors.h"

#include <stdio.h>
#include <stdlib.h>

/* Each of these does its work at `size`, and leaves any failure in the context. */

static void keep_if_made(void *handle, void (*release)(void)) {
    if (handle) keep(handle, release);
}
#define HOLD(handle, release) keep_if_made(handle, (void (*)(void))(release))

/* Takes the model over, and runs it forward and backward with `x` at each input. */
static void run(gdnn_layer *model, int32_t inputs, int32_t outputs, const gdnn_tensor *x) {
    HOLD(model, gdnn_layer_free);
    const gdnn_tensor *xs[2 * GDNN_MAX_PORTS];
    gdnn_tensor *ys[COUNT(xs)], *dxs[COUNT(xs)];
    for (int32_t i = 0; i < inputs || i < outputs; i++) {
        xs[i] = x;
        ys[i] = empty_tensor();
        dxs[i] = empty_tensor();
    }
    gdnn_net *net = gdnn_net_create(ctx, model);
    if (!gdnn_forward_many(net, inputs, xs, outputs, ys, 0))
        gdnn_backward_many(net, outputs, (const gdnn_tensor *const *)ys, inputs, dxs, 0);
    gdnn_net_free(net);
}

static void run_on_a_row(gdnn_layer *model) {
    run(model, 1, 1, random_tensor(SHAPE(1, 1, 2)));
}

static const char *repeated(char letter, int64_t count) {
    static char text[2048];
    memset(text, 0, sizeof text);
    return memset(text, letter, count);
}

/* "x0,x1,..." */
static const char *list_of(int64_t count) {
    static char text[1024];
    for (int i = 0, at = 0; i < count; i++)
        at += sprintf(text + at, "x%d,", i);
    return text;
}

static void axes(int64_t size) {
    const int64_t shape[] = {2, 2, 2, 2, 2, 2, 2, 2, 2};
    gdnn_tensor *x = gdnn_tensor_create(ctx, GDNN_F32, (int32_t)size, shape);
    HOLD(x, gdnn_tensor_free);
    gdnn_layer *permute = gdnn_permute(ctx, (int32_t)size, (int32_t[]){7, 6, 5, 4, 3, 2, 1, 0, 8});
    run(CHAIN(ctx, permute, gdnn_dense(ctx, 2, 3, NULL)), 1, 1, x);
}

static void elements(int64_t size) {
    static uint8_t unread;
    gdnn_tensor_free(gdnn_tensor_wrap(ctx, GDNN_U8, SHAPE(size), &unread));
}

static void empty_span(int64_t size) {
    run(gdnn_relu(ctx), 1, 1, random_tensor(SHAPE(size, 0)));
}

static void features(int64_t size) {
    gdnn_layer_free(
        gdnn_layer_norm(ctx, size, &(gdnn_norm_options){sizeof(gdnn_norm_options), .no_affine = 1}));
}

static void nesting(int64_t size) {
    gdnn_layer *model = gdnn_dense(ctx, 2, 2, NULL);
    for (int64_t i = 0; i < size; i++)
        model = CHAIN(ctx, model);
    run_on_a_row(model);
}

/* The container is one of them. */
static void layers(int64_t size) {
    gdnn_layer *model = gdnn_sequential(ctx), *shared = KEEP(gdnn_relu(ctx));
    for (int64_t i = 1; i < size; i++)
        gdnn_append(model, gdnn_layer_retain(shared));
    run_on_a_row(model);
}

static void inputs(int64_t size) {
    gdnn_layer *graph = gdnn_graph(ctx, list_of(size), "sum");
    gdnn_connect(graph, "sum", gdnn_add(ctx), list_of(size));
    run(graph, (int32_t)size, 1, random_tensor(SHAPE(3)));
}

static void outputs(int64_t size) {
    gdnn_layer *graph = gdnn_graph(ctx, "x", list_of(size));
    for (int i = 0; i < size; i++) {
        char name[16];
        sprintf(name, "x%d", i);
        gdnn_connect(graph, name, gdnn_tanh(ctx), "x");
    }
    run(graph, 1, (int32_t)size, random_tensor(SHAPE(3)));
}

static void full_name(int64_t size) {
    gdnn_layer *model = gdnn_sequential(ctx);
    gdnn_append_named(model, repeated('n', size - (int64_t)strlen(".weight")), gdnn_dense(ctx, 2, 2, NULL));
    run_on_a_row(model);
    gdnn_read_flat_gradients(model, empty_tensor());
}

static void list_bytes(int64_t size) {
    char *list = (char *)repeated(' ', size);
    list[size - 1] = 'x';
    run_on_a_row(gdnn_graph(ctx, list, list));
}

static void stacked(int64_t size) {
    run_on_a_row(
        gdnn_gru(ctx, 2, 2, &(gdnn_recurrent_options){sizeof(gdnn_recurrent_options), .layers = size}));
}

static int32_t never_run(void *user, const gdnn_tensor *const *x, const gdnn_tensor *const *parameters,
                         gdnn_tensor *y, int32_t training) {
    return 1;
}

static int32_t never_run_back(void *user, const gdnn_tensor *const *x, const gdnn_tensor *const *parameters,
                              const gdnn_tensor *y, const gdnn_tensor *dy, gdnn_tensor *const *dx,
                              gdnn_tensor *const *gradients) {
    return 1;
}

static void custom_layer(int64_t count, int64_t name_length) {
    char text[2 * GDNN_MAX_PORTS][64];
    const char *names[COUNT(text)];
    const gdnn_tensor *values[COUNT(text)];
    for (int i = 0; i < count; i++) {
        snprintf(text[i], sizeof text[i], "%0*d", (int)name_length, i);
        names[i] = text[i];
        values[i] = random_tensor(SHAPE(1));
    }
    const gdnn_custom_layer_options options = {sizeof options, .forward = never_run,
                                               .backward = never_run_back};
    gdnn_layer *layer = gdnn_custom_layer(ctx, (int32_t)count, names, values, &options);
    gdnn_read_parameter(layer, names[count - 1], empty_tensor());
    gdnn_layer_free(layer);
}

static void custom_parameters(int64_t size) {
    custom_layer(size, 2);
}

static void custom_name(int64_t size) {
    custom_layer(1, size);
}

static void threads(int64_t size) {
    const gdnn_tensor *x = random_tensor(SHAPE(512, 512));
    gdnn_net *net = KEEP(gdnn_net_create(ctx, KEEP(gdnn_dense(ctx, 512, 512, NULL))));
    gdnn_tensor *alone = empty_tensor(), *together = empty_tensor();
    OK(gdnn_context_set(ctx, GDNN_THREADS, 1));
    OK(gdnn_predict(net, x, alone));
    if (gdnn_context_set(ctx, GDNN_THREADS, size)) return;
    OK(gdnn_predict(net, x, together));
    expect_equal(together, alone);
}

static void ranks(int64_t size) {
    gdnn_batches *batches = KEEP(gdnn_batches_create(ctx, 10, 5));
    if (!gdnn_batches_shard(batches, size - 1, size) && !gdnn_batches_next(batches))
        gdnn_batches_gather(batches, random_tensor(SHAPE(10)), empty_tensor());
}

static const struct limit {
    void (*attempt)(int64_t size);
    int64_t last;
    const char *message, *row;
} limits[] = {
    {axes, 8, "to 8, got 9", "| Axes of a tensor | 8 |"},
    {elements, ((int64_t)1 << 48) - 1, "2^48", "| Elements of a tensor | under 2^48 |"},
    {empty_span, 1 << 28, "2^28",
     "| The product of the other sizes, in an input or a result with no elements | 2^28 |"},
    {features, INT32_MAX, "2147483647", "| Features, channels or classes | under 2^31 |"},
    {nesting, 32, "32", "| Containers inside one another | 32 |"},
    {layers, 262144, "262144",
     "| Layers in a model, with its containers and each use of a shared one | 262,144 |"},
    {inputs, 64, "64", "| Inputs or outputs of a layer | 64 |"},
    {outputs, 64, "64", "| Inputs or outputs of a layer | 64 |"},
    {full_name, 511, "511", "| A full, dotted name | 511 bytes |"},
    {list_bytes, 1023, "1023", "| A graph's list of inputs or of outputs | 1,023 bytes |"},
    {stacked, 1024, "1024", "| Stacked layers in a recurrent one | 1,024 |"},
    {custom_parameters, 64, "64", "| Parameters of a custom layer | 64 |"},
    {custom_name, 39, "39", "| The name of one of them | 39 bytes |"},
    {threads, 256, "256", "| Threads of a context | 256 |"},
    {ranks, 65536, "65536", "| Ranks that train together | 65,536 |"},
};

TEST_EACH(the_limit_works_and_one_more_is_refused_by_name, COUNT(limits)) {
    limits[_i].attempt(limits[_i].last);
    OK(gdnn_error_status(ctx));
    limits[_i].attempt(limits[_i].last + 1);
    FAILS(gdnn_error_status(ctx),
          limits[_i].attempt == empty_span ? GDNN_SHAPE_MISMATCH : GDNN_INVALID_ARGUMENT, limits[_i].message);
}

TEST(the_manual_states_each_limit) {
    static char page[1 << 16];
    FILE *file = fopen("docs/embedding.md", "r");
    ck_assert(file && fread(page, 1, sizeof page - 1, file) && !fclose(file));
    for (int i = 0; i < COUNT(limits); i++)
        ck_assert_msg(strstr(page, limits[i].row), "it lacks %s", limits[i].row);
}

/* Thirty containers that each hold the next twice stand for 2^30 layers. */
TEST(a_small_model_that_unfolds_past_the_limit_is_refused_before_it_costs_memory) {
    gdnn_layer *model = gdnn_dense(ctx, 2, 2, NULL);
    const int64_t before = allocator.bytes;
    for (int i = 0; i < 30; i++)
        model = CHAIN(ctx, gdnn_layer_retain(model), model);
    KEEP(model);
    REFUSED(gdnn_net_create(ctx, model), GDNN_INVALID_ARGUMENT, "262144");
    REFUSED(gdnn_adam(ctx, model, 0.1), GDNN_INVALID_ARGUMENT, "262144");
    REFUSED(gdnn_clone(ctx, model), GDNN_INVALID_ARGUMENT, "262144");
    FAILS(gdnn_save_bytes(model, empty_tensor(), NULL), GDNN_INVALID_ARGUMENT, "262144");
    ck_assert_int_lt(allocator.bytes - before, 1 << 20);
}
