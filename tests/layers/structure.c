/* The layers that combine or move elements, alone and in graphs. */
#include "layers/passes.h"

#define AXES(...)                                    \
    COUNT(((int32_t[]){__VA_ARGS__})), (int32_t[]) { \
        __VA_ARGS__                                  \
    }

/* Output i is input source[i], and backward takes each gradient back there. */
static void expect_moved(gdnn_layer *layer, const gdnn_tensor *x, const gdnn_tensor *source) {
    const round_trip trip = run_round_trip(KEEP(layer), x, 0);
    gdnn_tensor *dx = zeros(gdnn_tensor_rank(x), gdnn_tensor_shape(x));
    expect_shape(trip.y, gdnn_tensor_rank(source), gdnn_tensor_shape(source));
    for (int64_t i = 0; i < gdnn_tensor_count(source); i++) {
        expect_near(floats(trip.y)[i], floats(x)[(int64_t)floats(source)[i]], 0, "y", i);
        floats(dx)[(int64_t)floats(source)[i]] = floats(trip.dy)[i];
    }
    expect_equal(trip.dx, dx);
}

static const int64_t shapes[][4] = {
    {2, 3, 4, 5}, {1, 17, 1, 35}, {3, 33, 18, 37}, {2, 0, 3, 2}, {1, 1, 1, 1}};

TEST_EACH(permute_takes_every_order_of_four_axes, COUNT(shapes)) {
    const int64_t *size = shapes[_i], stride[] = {size[1] * size[2] * size[3], size[2] * size[3], size[3], 1};
    gdnn_tensor *x = random_tensor(4, size);
    OK(gdnn_context_set(ctx, GDNN_THREADS, 3));
    for (int code = 0; code < 256; code++) {
        const int32_t a[] = {code & 3, code >> 2 & 3, code >> 4 & 3, code >> 6};
        if ((1 << a[0] | 1 << a[1] | 1 << a[2] | 1 << a[3]) != 15) continue;
        gdnn_tensor *source = random_tensor(SHAPE(size[a[0]], size[a[1]], size[a[2]], size[a[3]]));
        for (int64_t i = 0; i < gdnn_tensor_count(x); i++) {
            int64_t at = 0;
            for (int64_t axis = 3, rest = i; axis >= 0; rest /= size[a[axis--]])
                at += rest % size[a[axis]] * stride[a[axis]];
            floats(source)[i] = (float)at;
        }
        expect_moved(gdnn_permute(ctx, AXES(a[0], a[1] - 4, a[2], a[3])), x, source);
    }
}

/* (outer, size, inner), of which `length` positions from `start` on */
static void expect_slice(int64_t outer, int64_t size, int64_t inner, int64_t start, int64_t length) {
    gdnn_tensor *source = random_tensor(SHAPE(outer, length, inner));
    const int64_t width = length * inner, first = (start + size) % size * inner;
    for (int64_t row = 0; row < outer; row++)
        for (int64_t i = 0; i < width; i++)
            floats(source)[row * width + i] = (float)(row * size * inner + first + i);
    expect_moved(gdnn_slice(ctx, start < 0 ? -2 : 1, start, length), random_tensor(SHAPE(outer, size, inner)),
                 source);
}

TEST(slice_keeps_its_positions_and_gives_the_rest_no_gradient) {
    OK(gdnn_context_set(ctx, GDNN_THREADS, 3));
    FOR_EACH_ISA(isa) {
        for (int64_t length = 1; length <= 33; length++)
            expect_slice(3, 33, 1, length % 2 ? (33 - length) / 2 : -length, length);
    }
    expect_slice(0, 4, 2, 1, 2);
    expect_slice(2, 9, 20001, -7, 5);
    expect_slice(20001, 9, 1, 0, 7);
}

static gdnn_layer *over(const char *inputs, gdnn_layer *layer) {
    gdnn_layer *graph = gdnn_graph(ctx, inputs, "joined");
    gdnn_connect(graph, "joined", layer, inputs);
    return KEEP(graph);
}

TEST_EACH(concatenate_joins_along_any_axis, 6) {
    const int axis = _i % 3;
    const int64_t lengths[] = {19, 0, 150};
    int64_t size[] = {23, 29, 31}, inner = 1;
    gdnn_tensor *x[3], *dx[3], *y = empty_tensor();
    for (int i = 0; i < 3; i++) {
        size[axis] = lengths[i];
        inner *= i > axis ? size[i] : 1;
        x[i] = random_tensor(3, size);
        dx[i] = empty_tensor();
    }
    gdnn_net *net = KEEP(gdnn_net_create(ctx, over("a, b, c", gdnn_concatenate(ctx, _i - 3))));
    OK(gdnn_forward_many(net, 3, (const gdnn_tensor **)x, 1, &y, 0));
    OK(gdnn_backward_many(net, 1, (const gdnn_tensor **)&y, 3, dx, 0));
    size[axis] = 169;
    expect_shape(y, 3, size);
    int64_t taken[3] = {0};
    for (int64_t i = 0; i < gdnn_tensor_count(y); i++) {
        const int input = i / inner % 169 < 19 ? 0 : 2;
        expect_near(floats(y)[i], floats(x[input])[taken[input]++], 0, "y", i);
    }
    for (int i = 0; i < 3; i++)
        expect_equal(dx[i], x[i]);
}

/* Joins the input to a slice of itself. */
static round_trip cut_and_join(int32_t axis, const gdnn_tensor *x, bool channels_last) {
    gdnn_layer *graph = KEEP(gdnn_graph(ctx, "x", "joined"));
    gdnn_connect(graph, "whole", channels_last ? to_channels_last(ctx) : gdnn_dropout(ctx, 0), "x");
    gdnn_connect(graph, "piece", gdnn_slice(ctx, axis, axis < 0 ? -3 : 1, 2), "whole");
    gdnn_connect(graph, "joined", gdnn_concatenate(ctx, axis), "piece, whole");
    seed_random(1);
    return run_round_trip(graph, x, 0);
}

TEST_EACH(pieces_are_the_same_with_the_channels_last, 8) {
    const gdnn_tensor *x = random_tensor(SHAPE(3, 4, 5, 6));
    const round_trip expected = cut_and_join(_i - 4, x, false), actual = cut_and_join(_i - 4, x, true);
    expect_equal(actual.y, expected.y);
    expect_equal(actual.dx, expected.dx);
}

TEST(multiply_and_add_work_element_by_element) {
    gdnn_layer *graph = KEEP(gdnn_graph(ctx, "a, b", "sum"));
    gdnn_connect(graph, "product", gdnn_multiply(ctx), "a, b");
    gdnn_connect(graph, "square", gdnn_multiply(ctx), "a, a");
    gdnn_connect(graph, "sum", gdnn_add(ctx), "product, square, b");
    gdnn_net *net = KEEP(gdnn_net_create(ctx, graph));
    gdnn_tensor *y = empty_tensor(), *dx[] = {empty_tensor(), empty_tensor()};
    FOR_EACH_ISA(isa) {
        for (int64_t count = 0; count <= 50001; count += count < 17 ? 1 : 49984) {
            const gdnn_tensor *x[] = {random_tensor(SHAPE(count)), random_tensor(SHAPE(count))},
                              *dy = random_tensor(SHAPE(count));
            OK(gdnn_forward_many(net, 2, x, 1, &y, 0) || gdnn_backward_many(net, 1, &dy, 2, dx, 0));
            for (int64_t i = 0; i < count; i++) {
                const double a = floats(x[0])[i], b = floats(x[1])[i];
                expect_near(floats(y)[i], a * b + a * a + b, 2e-7, "y", i);
                expect_near(floats(dx[0])[i], (b + 2 * a) * floats(dy)[i], 2e-7, "da", i);
                expect_near(floats(dx[1])[i], (a + 1) * floats(dy)[i], 2e-7, "db", i);
            }
        }
    }
}

static void expect_view(gdnn_layer *layer, int32_t rank, const int64_t *shape) {
    gdnn_tensor *source = random_tensor(rank, shape);
    for (int i = 0; i < 120; i++)
        floats(source)[i] = (float)i;
    expect_moved(layer, random_tensor(SHAPE(2, 3, 4, 5)), source);
}

TEST(views_change_only_the_shape) {
    expect_view(gdnn_flatten(ctx, 1, -1), SHAPE(2, 60));
    expect_view(gdnn_flatten(ctx, -3, 2), SHAPE(2, 12, 5));
    expect_view(gdnn_flatten(ctx, 0, 3), SHAPE(120));
    expect_view(gdnn_flatten(ctx, 2, 2), SHAPE(2, 3, 4, 5));
    expect_view(gdnn_reshape(ctx, SHAPE(-1, 10)), SHAPE(12, 10));
    expect_view(gdnn_reshape(ctx, SHAPE(6, 1, 20)), SHAPE(6, 1, 20));
}

/* From (batch, 24) and (batch, 8): a gate, a residual block, fan-out and every way of moving elements. */
static gdnn_layer *branching(gdnn_context *context, int row) {
    gdnn_layer *block = gdnn_residual(context), *graph = gdnn_graph(context, "x, extra", "head");
    gdnn_append(block, (row ? gdnn_batch_norm : gdnn_layer_norm)(context, 32, NULL));
    gdnn_append(block, gdnn_dense(context, 32, 32, NULL));
    gdnn_append(block, gdnn_gelu(context));
    gdnn_append(block, gdnn_dropout(context, 0.25));
    gdnn_connect(graph, "scaled", gdnn_scale_shift(context, 24), "x");
    gdnn_connect(graph, "joined", gdnn_concatenate(context, 1), "scaled, extra");
    gdnn_connect(graph, "block", block, "joined");
    gdnn_connect(graph, "value", gdnn_slice(context, 1, 0, 24), "block");
    gdnn_connect(graph, "gate", CHAIN(context, gdnn_slice(context, -1, -24, 24), gdnn_silu(context)),
                 "block");
    gdnn_connect(graph, "gated", gdnn_multiply(context), "value, gate");
    gdnn_connect(graph, "mixed",
                 CHAIN(context, gdnn_reshape(context, SHAPE(-1, 4, 6)), gdnn_permute(context, AXES(0, 2, 1)),
                       gdnn_rms_norm(context, 4, NULL), gdnn_flatten(context, 1, -1)),
                 "gated");
    gdnn_connect(graph, "sum", gdnn_add(context), "mixed, gated, x");
    gdnn_connect(graph, "head", gdnn_dense(context, 24, 3, NULL), "sum");
    return graph;
}

TEST_EACH(a_branching_graph_has_the_right_gradients, 2) {
    gdnn_tensor *inputs[] = {random_tensor(SHAPE(5, 24)), random_tensor(SHAPE(5, 8))};
    expect_right_gradients(KEEP(branching(ctx, _i)), 2, inputs);
}

TEST_EACH(a_branching_graph_gives_the_same_bits, 2) {
    gdnn_tensor *inputs[] = {random_tensor(SHAPE(3001, 24)), random_tensor(SHAPE(3001, 8))};
    expect_same_bits(branching, _i, 2, inputs);
}

TEST(impossible_arguments_are_refused) {
    REFUSED(gdnn_concatenate(ctx, 8), GDNN_INVALID_ARGUMENT, "an axis must be from -8 to 7, got 8");
    REFUSED(gdnn_flatten(ctx, 0, INT32_MIN), GDNN_INVALID_ARGUMENT, "flatten: an axis must be");
    REFUSED(gdnn_flatten(ctx, 8, 0), GDNN_INVALID_ARGUMENT, "from -8 to 7, got 8");
    REFUSED(gdnn_slice(ctx, -9, 0, 1), GDNN_INVALID_ARGUMENT, "from -8 to 7, got -9");
    REFUSED(gdnn_slice(ctx, 1, 0, 0), GDNN_INVALID_ARGUMENT, "length must be from 1");
    REFUSED(gdnn_reshape(ctx, SHAPE(-1, -1)), GDNN_INVALID_ARGUMENT,
            "reshape: shape (-1, -1) has more than one");
    REFUSED(gdnn_reshape(ctx, 2, NULL), GDNN_INVALID_ARGUMENT, "shape is NULL");
    REFUSED(gdnn_permute(ctx, AXES(0, 1, -2)), GDNN_INVALID_ARGUMENT, "axis 1 is twice in (0, 1, -2)");
    REFUSED(gdnn_permute(ctx, AXES(0, 2)), GDNN_INVALID_ARGUMENT, "from -2 to 1, got 2");
    REFUSED(gdnn_permute(ctx, 9, (int32_t[]){0}), GDNN_INVALID_ARGUMENT, "rank must be from 1 to 8, got 9");
    REFUSED(gdnn_permute(ctx, 2, NULL), GDNN_INVALID_ARGUMENT, "axes is NULL");
    REFUSED(gdnn_net_create(ctx, over("a, b, c", gdnn_multiply(ctx))), GDNN_INVALID_ARGUMENT,
            "takes 2 inputs, got 3");
}

TEST(shapes_that_do_not_fit_are_refused) {
    const gdnn_tensor *x = random_tensor(SHAPE(2, 6)), *pair[] = {x, random_tensor(SHAPE(3, 6))};
    FAILS(try_predict(gdnn_slice(ctx, 1, 4, 3), x), GDNN_SHAPE_MISMATCH,
          "3 positions from 4 do not fit axis 1 of shape (2, 6)");
    FAILS(try_predict(gdnn_slice(ctx, 1, INT64_MIN, 1), x), GDNN_SHAPE_MISMATCH, "do not fit");
    FAILS(try_predict(gdnn_slice(ctx, 1, INT64_MAX, 1), x), GDNN_SHAPE_MISMATCH, "do not fit");
    FAILS(try_predict(gdnn_slice(ctx, -3, 0, 1), x), GDNN_SHAPE_MISMATCH, "shape (2, 6) has no axis -3");
    FAILS(try_predict(gdnn_flatten(ctx, 2, -1), x), GDNN_SHAPE_MISMATCH, "has no axis 2");
    FAILS(try_predict(gdnn_flatten(ctx, 0, 3), x), GDNN_SHAPE_MISMATCH, "has no axis 3");
    FAILS(try_predict(gdnn_flatten(ctx, -1, 0), x), GDNN_SHAPE_MISMATCH, "axis -1 comes after axis 0");
    FAILS(try_predict(gdnn_reshape(ctx, SHAPE(-1, 5)), x), GDNN_SHAPE_MISMATCH,
          "12 elements do not make shape (-1, 5)");
    FAILS(try_predict(gdnn_permute(ctx, AXES(0, 2, 1)), x), GDNN_SHAPE_MISMATCH,
          "takes rank 3, got shape (2, 6)");
    gdnn_layer *joins[] = {gdnn_add(ctx), gdnn_multiply(ctx), gdnn_concatenate(ctx, 1)};
    gdnn_tensor *y = empty_tensor();
    for (int i = 0; i < COUNT(joins); i++)
        FAILS(gdnn_predict_many(KEEP(gdnn_net_create(ctx, KEEP(joins[i]))), 2, pair, 1, &y),
              GDNN_SHAPE_MISMATCH, "got (2, 6) and (3, 6)");
    FAILS(gdnn_predict_many(KEEP(gdnn_net_create(ctx, KEEP(gdnn_concatenate(ctx, 2)))), 2, pair, 1, &y),
          GDNN_SHAPE_MISMATCH, "has no axis 2");
}
