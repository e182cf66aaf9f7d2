/* The calls on whole models, with each of their allocations refused in turn. */
#include "support/gain.h"

static gain_probe probe;

typedef struct scene {
    gdnn_layer *model, *twin, *foreign;
    gdnn_net *net;
    gdnn_loss *loss;
    const gdnn_tensor *x;
    gdnn_tensor *result;
} scene;

static gdnn_layer *make_model(void) {
    gdnn_layer *dense = gdnn_dense(ctx, 3, 3, NULL), *graph = gdnn_graph(ctx, "x", "again");
    gdnn_connect(graph, "chain", CHAIN(ctx, dense, gain_layer(ctx, &probe), gdnn_batch_norm(ctx, 3, NULL)),
                 "x");
    gdnn_connect(graph, "again", gdnn_layer_retain(dense), "chain");
    return graph;
}

static gdnn_status copy(const scene *s) {
    gdnn_layer *clone = gdnn_clone(ctx, s->model);
    gdnn_layer_free(clone);
    return clone ? GDNN_OK : gdnn_error_status(ctx);
}

static gdnn_status blend(const scene *s) {
    return gdnn_blend(s->model, s->twin, 0.5);
}

static gdnn_status blend_across_contexts(const scene *s) {
    return gdnn_blend(s->model, s->foreign, 0.5);
}

static gdnn_status freeze(const scene *s) {
    return gdnn_freeze(s->model, "chain", 1);
}

static gdnn_status initialize(const scene *s) {
    return gdnn_initialize(s->model, "*", GDNN_INIT_ORTHOGONAL, 1);
}

static gdnn_status summarise(const scene *s) {
    return gdnn_summary(s->net, 1, &s->x, s->result);
}

static gdnn_status check_gradients(const scene *s) {
    return gdnn_check_gradients(s->model, s->loss, 1, &s->x, s->x, 0.01, NULL);
}

static gdnn_status argmax(const scene *s) {
    return gdnn_argmax(s->x, s->result);
}

static gdnn_status (*const calls[])(const scene *) = {copy,       blend,     blend_across_contexts, freeze,
                                                      initialize, summarise, check_gradients,       argmax};

/* Returns whether the call got by without the refused allocation. The model is new, so nothing is cached. */
static bool succeeds(gdnn_status (*call)(const scene *), gdnn_layer *original, scene s, int turn) {
    s.model = gdnn_clone(ctx, original);
    s.twin = gdnn_clone(ctx, s.foreign);
    s.net = gdnn_net_create(ctx, s.model);
    s.result = empty_tensor();
    allocator.fail_at = allocator.calls + turn;
    const gdnn_status status = call(&s);
    const bool refused = allocator.calls > allocator.fail_at;
    allocator.fail_at = -1;
    if (refused) {
        FAILS(status, GDNN_OUT_OF_MEMORY, "out of memory");
        expect_equal(flat_parameters(s.model), flat_parameters(original));
        expect_shape(s.result, SHAPE(0));
    }
    OK(refused ? call(&s) : status);
    gdnn_net_free(s.net);
    gdnn_layer_free(s.model);
    gdnn_layer_free(s.twin);
    return !refused;
}

TEST_EACH(a_call_says_so_changes_nothing_and_can_be_repeated, COUNT(calls)) {
    gdnn_layer *original = make_model();
    scene s = {.foreign = gdnn_clone(KEEP(counted_context()), original),
               .loss = KEEP(gdnn_mse(ctx)),
               .x = random_tensor(SHAPE(4, 3))};
    OK(gdnn_initialize(s.foreign, "*", GDNN_INIT_NORMAL, 1));
    int turn = 0;
    while (!succeeds(calls[_i], original, s, turn))
        turn++;
    ck_assert_int_gt(turn, 0);
    gdnn_layer_free(s.foreign);
    ck_assert_int_eq(probe.releases, 0);
    gdnn_layer_free(original);
    ck_assert_int_eq(probe.releases, 1);
}
