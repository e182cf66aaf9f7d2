#include "support/properties.h"

#include "net/net.h"

static gdnn_layer *joined(gdnn_layer *join) {
    gdnn_layer *graph = gdnn_graph(ctx, "x", "join");
    gdnn_connect(graph, "other", gdnn_tanh(ctx), "x");
    gdnn_connect(graph, "join", join, "x, other");
    return graph;
}

#define EITHER_ORDER 15

static gdnn_layer *in_either_order(int row) {
    switch (row) {
    case 0: return gdnn_gelu(ctx);
    case 1: return gdnn_dropout(ctx, 0);
    case 2: return gdnn_batch_norm(ctx, 19, NULL);
    case 3: {
        gdnn_layer *layer = gdnn_scale_shift(ctx, 19);
        OK(gdnn_write_parameter(layer, "scale", random_tensor(SHAPE(19))));
        return layer;
    }
    case 4: return joined(gdnn_add(ctx));
    case 5: return joined(gdnn_multiply(ctx));
    case 6: {
        gdnn_layer *layer = gdnn_residual(ctx);
        gdnn_append(layer, gdnn_tanh(ctx));
        return layer;
    }
    default:
        return row < 11 ? joined(gdnn_concatenate(ctx, row - 7))
                        : gdnn_slice(ctx, row - 11, row % 2 ? 1 : -2, 2);
    }
}

/* It changes no value, but needs the channels last. */
static gdnn_layer *identity(void) {
    return gdnn_max_pool2d(ctx, 1, 1, NULL);
}

static int count_reorders(const gdnn_net *net) {
    int count = 0;
    for (int32_t i = 0; i < net->plan.node_count; i++)
        count += net->plan.nodes[i]->layer == &net->plan.reorder;
    return count;
}

TEST_EACH(layers_that_take_either_order_mean_the_same_in_both, EITHER_ORDER) {
    gdnn_layer *layer = KEEP(in_either_order(_i));
    gdnn_net *first = KEEP(gdnn_net_create(ctx, layer));
    gdnn_net *last =
        KEEP(gdnn_net_create(ctx, KEEP(CHAIN(ctx, identity(), gdnn_layer_retain(layer), identity()))));
    ck_assert_int_eq(count_reorders(first), 0);
    ck_assert_int_eq(count_reorders(last), 2);
    gdnn_tensor *x = random_tensor(SHAPE(3, 19, 7, 11)), *y[] = {empty_tensor(), empty_tensor()},
                *dx[] = {empty_tensor(), empty_tensor()};
    OK(gdnn_forward(first, x, y[0]));
    OK(gdnn_forward(last, x, y[1]));
    expect_close(y[1], y[0], 1e-5);
    gdnn_tensor *dy = random_tensor(gdnn_tensor_rank(y[0]), gdnn_tensor_shape(y[0]));
    OK(gdnn_backward(first, dy, dx[0]));
    OK(gdnn_backward(last, dy, dx[1]));
    expect_close(dx[1], dx[0], 1e-5);
}

TEST(flattening_sees_the_public_order) {
    gdnn_tensor *x = random_tensor(SHAPE(2, 5, 3, 4)), *y = empty_tensor();
    OK(gdnn_predict(KEEP(gdnn_net_create(ctx, KEEP(CHAIN(ctx, identity(), gdnn_flatten(ctx, 1, -1))))), x,
                    y));
    OK(gdnn_tensor_reshape(x, SHAPE(2, 60)));
    expect_equal(y, x);
}

TEST(readers_share_one_reordering) {
    gdnn_layer *graph = KEEP(gdnn_graph(ctx, "x", "sum"));
    gdnn_connect(graph, "left", gdnn_conv1d(ctx, 3, 3, 1, NULL), "x");
    gdnn_connect(graph, "right", gdnn_conv1d(ctx, 3, 3, 1, NULL), "x");
    gdnn_connect(graph, "sum", gdnn_add(ctx), "x, left, right");
    ck_assert_int_eq(count_reorders(KEEP(gdnn_net_create(ctx, graph))), 2);
    gdnn_tensor *x = random_tensor(SHAPE(2, 3, 5));
    expect_right_gradients(graph, 1, &x);
}
