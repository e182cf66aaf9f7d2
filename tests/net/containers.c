#include "support/tensors.h"

static gdnn_layer *square(void) {
    return gdnn_dense(ctx, 3, 3, NULL);
}

TEST(a_failed_append_is_repeated_by_whatever_would_use_the_model) {
    gdnn_layer *inner = CHAIN(ctx, square(), gdnn_dense(ctx, 0, 3, NULL), square());
    gdnn_layer *model = KEEP(CHAIN(ctx, inner));
    FAILS(gdnn_append_named(model, "a b", square()), GDNN_INVALID_ARGUMENT, "a b");
    FAILS(gdnn_append_named(model, "c.d", square()), GDNN_INVALID_ARGUMENT, "c.d");
    REFUSED(gdnn_net_create(ctx, inner), GDNN_INVALID_ARGUMENT, "inputs must be from 1");
    REFUSED(gdnn_net_create(ctx, KEEP(CHAIN(ctx, gdnn_layer_retain(model)))), GDNN_INVALID_ARGUMENT, "a b");
    REFUSED(gdnn_sgd(ctx, model, 1), GDNN_INVALID_ARGUMENT, "a b");
}

TEST(a_refused_layer_is_still_taken_over) {
    gdnn_layer *model = KEEP(CHAIN(ctx, square())), *graph = KEEP(gdnn_graph(ctx, "x", "y"));
    const gdnn_status invalid = GDNN_INVALID_ARGUMENT;
    FAILS(gdnn_append(KEEP(square()), square()), invalid, "dense is not a container");
    FAILS(gdnn_append(model, gdnn_relu(KEEP(counted_context()))), invalid, "context");
    FAILS(gdnn_append_named(model, NULL, square()), invalid, "a name");
    FAILS(gdnn_append_named(model, "0", square()), invalid, "named \"0\"");
    FAILS(gdnn_append_named(model, "caf\x7F", square()), invalid, "printable");
    FAILS(gdnn_connect(graph, NULL, square(), "x"), invalid, "a name");
    OK(gdnn_append_named(model, "2", square()));
    FAILS(gdnn_append(model, square()), invalid, "named \"2\"");
    FAILS(gdnn_connect(model, "y", square(), "0"), invalid, "gdnn_append");
    FAILS(gdnn_append(graph, square()), invalid, "gdnn_connect");
    FAILS(gdnn_connect(graph, "x", square(), "x"), invalid, "input named \"x\"");
    FAILS(gdnn_connect(graph, "y", square(), "y"), invalid, "\"y\" is neither");
    FAILS(gdnn_connect(graph, "y", square(), NULL), invalid, "sources");
}

TEST(cycles_are_refused) {
    gdnn_layer *inner = gdnn_sequential(ctx), *outer = KEEP(CHAIN(ctx, CHAIN(ctx, inner)));
    FAILS(gdnn_append(inner, gdnn_layer_retain(outer)), GDNN_INVALID_ARGUMENT, "itself");
    FAILS(gdnn_append(outer, gdnn_layer_retain(outer)), GDNN_INVALID_ARGUMENT, "itself");
}

TEST_EACH(a_net_or_an_optimizer_seals_every_container_inside, 2) {
    gdnn_layer *inner = CHAIN(ctx, square()), *model = KEEP(CHAIN(ctx, inner));
    if (_i)
        KEEP(gdnn_net_create(ctx, model));
    else
        KEEP(gdnn_sgd(ctx, model, 1));
    FAILS(gdnn_append(model, square()), GDNN_INVALID_STATE, "sealed");
    FAILS(gdnn_append(inner, square()), GDNN_INVALID_STATE, "sealed");
    OK(gdnn_predict(KEEP(gdnn_net_create(ctx, model)), random_tensor(SHAPE(3)), empty_tensor()));
}

static gdnn_layer *nested(int depth) {
    return depth ? CHAIN(ctx, nested(depth - 1)) : square();
}

TEST(nesting_is_taken_up_to_its_limit) {
    KEEP(gdnn_net_create(ctx, KEEP(nested(GDNN_MAX_NESTING))));
    REFUSED(gdnn_net_create(ctx, KEEP(nested(GDNN_MAX_NESTING + 1))), GDNN_INVALID_ARGUMENT, "limit of 32");
}

TEST(a_model_that_doubles_at_each_level_meets_the_limit_of_layers) {
    gdnn_layer *model = square();
    for (int level = 0; level < 18; level++)
        model = CHAIN(ctx, gdnn_layer_retain(model), model);
    REFUSED(gdnn_net_create(ctx, KEEP(model)), GDNN_INVALID_ARGUMENT, "limit of 262144");
}

TEST(a_block_that_is_added_over_and_over_is_refused_once_past_the_limit) {
    gdnn_layer *block = KEEP(gdnn_sequential(ctx)), *relu = KEEP(gdnn_relu(ctx)),
               *model = KEEP(gdnn_sequential(ctx));
    for (int i = 1; i < GDNN_MAX_LAYERS / 4; i++)
        gdnn_append(block, gdnn_layer_retain(relu));
    for (int i = 0; i < 3; i++)
        OK(gdnn_append(model, gdnn_layer_retain(block)));
    FAILS(gdnn_append(model, gdnn_layer_retain(block)), GDNN_INVALID_ARGUMENT, "limit of 262144");
}

TEST(limits_hold_for_what_an_inner_container_is_given_later) {
    char name[GDNN_MAX_NAME + 1] = "";
    gdnn_layer *inner = gdnn_sequential(ctx), *model = KEEP(CHAIN(ctx, inner));
    OK(gdnn_append_named(inner, memset(name, 'n', GDNN_MAX_NAME), gdnn_relu(ctx)));
    REFUSED(gdnn_net_create(ctx, model), GDNN_INVALID_ARGUMENT, "limit of 511");

    gdnn_layer *block = KEEP(gdnn_sequential(ctx)), *large = KEEP(gdnn_sequential(ctx));
    for (int i = 0; i < 512; i++)
        gdnn_append(large, gdnn_layer_retain(block));
    for (int i = 0; i < 512; i++)
        gdnn_append(block, gdnn_relu(ctx));
    REFUSED(gdnn_net_create(ctx, large), GDNN_INVALID_ARGUMENT, "limit of 262144");
}

TEST_EACH(a_full_name_is_taken_up_to_its_limit, 2) {
    char name[GDNN_MAX_NAME + 1] = "";
    memset(name, 'n', GDNN_MAX_NAME - strlen(".weight") + _i);
    gdnn_layer *model = KEEP(gdnn_sequential(ctx));
    OK(gdnn_append_named(model, name, square()));
    const char *full;
    FAILS(gdnn_parameter_name(model, 0, &full), _i ? GDNN_INVALID_ARGUMENT : GDNN_OK,
          _i ? "limit of 511" : "");
    if (!_i) ck_assert_int_eq(strlen(full), GDNN_MAX_NAME);
}

static const struct {
    const char *inputs, *outputs, *sources, *message;
} bad_graphs[] = {
    {"x, x", "y", "x", "listed twice"},
    {"", "y", "x", "inputs"},
    {NULL, "y", "x", "lists"},
    {"x", " ", "x", "needs an output"},
    {"x", "z", "x", "\"z\" is neither"},
    {"x", "x", "x", "layer y (dense): nothing uses"},
    {"x", "y:1", "x", "no \"y:1\""},
    {"x", "y", "x:", "no \"x:\""},
    {"x", "y", "x, x", "takes 1 input, got 2"},
    {"x", NULL, "x", "lists"},
    {"x:0", "y", "x", "none of .,:*?"},
    {"x", "y", "x:a", "no \"x:a\""},
    {"x", "y", "x:000", "no \"x:000\""},
};

TEST_EACH(a_badly_wired_graph_makes_no_net, COUNT(bad_graphs)) {
    gdnn_layer *graph = gdnn_graph(ctx, bad_graphs[_i].inputs, bad_graphs[_i].outputs);
    gdnn_connect(graph, "y", square(), bad_graphs[_i].sources);
    REFUSED(gdnn_net_create(ctx, graph), GDNN_INVALID_ARGUMENT, bad_graphs[_i].message);
    gdnn_layer_free(graph);
}

TEST(a_port_may_have_two_digits) {
    gdnn_layer *graph = KEEP(gdnn_graph(ctx, "a, b", "many:10, many:11"));
    gdnn_connect(graph, "many", gdnn_graph(ctx, "a, b", "a, a, a, a, a, a, a, a, a, a, b, a"), "a, b");
    const gdnn_tensor *x[] = {random_tensor(SHAPE(2)), random_tensor(SHAPE(3))};
    gdnn_tensor *y[] = {empty_tensor(), empty_tensor()};
    OK(gdnn_predict_many(KEEP(gdnn_net_create(ctx, graph)), 2, x, 2, y));
    expect_equal(y[0], x[1]);
    expect_equal(y[1], x[0]);
}

static gdnn_layer *fork_into(const char *outputs) {
    return gdnn_graph(ctx, "x", outputs);
}

static void expect_no_net(gdnn_layer *model, const char *message) {
    REFUSED(gdnn_net_create(ctx, KEEP(model)), GDNN_INVALID_ARGUMENT, message);
}

static gdnn_layer *residual_of(gdnn_layer *layer) {
    gdnn_layer *residual = gdnn_residual(ctx);
    OK(gdnn_append(residual, layer));
    return residual;
}

TEST(a_layer_that_is_given_too_few_or_too_many_arrays_makes_no_net) {
    expect_no_net(CHAIN(ctx, square(), gdnn_add(ctx)), "layer 1 (add): takes at least 2 inputs, got 1");
    expect_no_net(CHAIN(ctx, fork_into("x, x, x"), gdnn_last_step(ctx)), "takes at most 2 inputs, got 3");
    expect_no_net(residual_of(gdnn_multiply(ctx)), "layer 0 (multiply): takes 2 inputs, got 1");
    expect_no_net(residual_of(fork_into("x, x")), "residual: its layers must end in one output");
}

TEST(indices_and_real_numbers_do_not_mix) {
    expect_no_net(CHAIN(ctx, square(), gdnn_embedding(ctx, 3, 3, NULL)),
                  "layer 1 (embedding): takes indices");
    expect_no_net(residual_of(gdnn_embedding(ctx, 3, 3, NULL)), "another layer reads them as indices");
    gdnn_layer *graph = gdnn_graph(ctx, "x", "rows, x");
    gdnn_connect(graph, "rows", gdnn_embedding(ctx, 3, 3, NULL), "x");
    expect_no_net(graph, "output 1 would be indices");
}

TEST(a_shape_error_names_the_layer_and_the_values) {
    gdnn_layer *block = gdnn_residual(ctx), *model = KEEP(CHAIN(ctx, gdnn_relu(ctx), block));
    OK(gdnn_append_named(block, "widen", gdnn_dense(ctx, 3, 4, NULL)));
    gdnn_net *net = KEEP(gdnn_net_create(ctx, model));
    FAILS(gdnn_predict(net, random_tensor(SHAPE(2, 5)), empty_tensor()), GDNN_SHAPE_MISMATCH,
          "layer 1.widen (dense): takes 3 features, got 5");
    FAILS(gdnn_predict(net, random_tensor(SHAPE(2, 3)), empty_tensor()), GDNN_SHAPE_MISMATCH,
          "layer 1 (residual)");
}

TEST(a_parameters_name_stays_in_place_while_other_models_are_built) {
    gdnn_layer *model = KEEP(CHAIN(ctx, gdnn_dense(ctx, 2, 2, NULL)));
    const char *before, *after;
    OK(gdnn_parameter_name(model, 0, &before));
    KEEP(gdnn_clone(ctx, model));
    OK(gdnn_parameter_name(model, 0, &after));
    ck_assert_ptr_eq(after, before);
}
