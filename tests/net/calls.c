/* The rules of forward, backward and reserve. */
#include "support/training.h"

static gdnn_tensor *scaled(gdnn_tensor *tensor, float factor) {
    for (int64_t i = 0; i < gdnn_tensor_count(tensor); i++)
        floats(tensor)[i] *= factor;
    return tensor;
}

TEST(backward_adds_and_a_step_consumes) {
    const trainer t = make_trainer(ctx, 5, 20);
    FAILS(gdnn_optimizer_step(t.adam), GDNN_INVALID_STATE, "no parameter has a gradient");
    OK(trainer_backward(&t));
    gdnn_tensor *twice = scaled(flat_gradients(t.model), 2);
    OK(gdnn_backward(t.net, t.dy, NULL));
    expect_close(flat_gradients(t.model), twice, 1e-6);
    OK(gdnn_optimizer_step(t.adam));
    expect_equal(flat_gradients(t.model), scaled(twice, 0));
    FAILS(gdnn_optimizer_step(t.adam), GDNN_INVALID_STATE, "no parameter has a gradient");
}

TEST(backward_needs_a_forward_that_still_holds) {
    const trainer t = make_trainer(ctx, 5, 20);
    FAILS(gdnn_backward(t.net, t.dy, NULL), GDNN_INVALID_STATE, "no forward");
    OK(gdnn_forward(t.net, t.x, t.y) || gdnn_predict(t.net, t.x, t.y));
    FAILS(gdnn_backward(t.net, t.dy, NULL), GDNN_INVALID_STATE, "predicted");
    OK(trainer_step(&t, false));
    FAILS(gdnn_backward(t.net, t.dy, NULL), GDNN_INVALID_STATE, "weights have changed");
    OK(gdnn_forward(t.net, t.x, t.y) || gdnn_write_parameter(t.model, "2.bias", random_tensor(SHAPE(3))));
    FAILS(gdnn_backward(t.net, t.dy, NULL), GDNN_INVALID_STATE, "weights have changed");
    OK(gdnn_forward(t.net, t.x, t.y) || trainer_step(&t, true));
    FAILS(gdnn_backward(t.net, t.dy, NULL), GDNN_INVALID_STATE, "gdnn_train_step");
}

TEST(a_written_buffer_outdates_a_forward_but_another_net_keeping_statistics_does_not) {
    gdnn_layer *model = KEEP(CHAIN(ctx, gdnn_scale_shift(ctx, 3), gdnn_batch_norm(ctx, 3, NULL)));
    gdnn_net *net = KEEP(gdnn_net_create(ctx, model)), *other = KEEP(gdnn_net_create(ctx, model));
    gdnn_tensor *x = random_tensor(SHAPE(4, 3)), *y = empty_tensor();
    OK(gdnn_forward(net, x, y) || gdnn_forward(other, x, y) || gdnn_backward(net, x, y));
    OK(gdnn_write_parameter(model, "0.scale", random_tensor(SHAPE(3))));
    FAILS(gdnn_backward(net, x, y), GDNN_INVALID_STATE, "weights have changed");
}

TEST(refused_calls_and_a_reserve_leave_the_latest_forward_standing) {
    const trainer t = make_trainer(ctx, 5, 20);
    OK(trainer_backward(&t));
    gdnn_tensor *expected = flat_gradients(t.model), *y = tensor_of(floats(t.y), SHAPE(5, 3));
    const gdnn_tensor *larger = random_tensor(SHAPE(90, 20)), *dy = t.dy;
    const gdnn_status invalid = GDNN_INVALID_ARGUMENT;
    OK(gdnn_discard_gradients(t.model));
    FAILS(gdnn_predict(t.net, random_tensor(SHAPE(9, 21)), t.y), GDNN_SHAPE_MISMATCH, "got 21");
    FAILS(gdnn_predict(t.net, t.labels, t.y), invalid, "x must be F32 or F64, got I32");
    FAILS(gdnn_forward(t.net, larger, NULL), invalid, "y is NULL");
    FAILS(gdnn_forward(t.net, NULL, t.y), invalid, "x is NULL");
    FAILS(gdnn_forward_many(t.net, 2, &larger, 1, &t.y, 0), invalid, "1 input, got 2");
    FAILS(gdnn_forward_many(t.net, 1, &larger, 1, NULL, 0), invalid, "NULL");
    FAILS(gdnn_forward_many(t.net, 1, &larger, 1, &t.y, GDNN_PREDICT_ONLY), invalid, "flags");
    FAILS(gdnn_train_step(t.net, t.loss, t.adam, larger, t.labels, NULL), GDNN_SHAPE_MISMATCH, "(5)");
    FAILS(gdnn_backward(t.net, larger, NULL), GDNN_SHAPE_MISMATCH, "dy must have shape (5, 3)");
    FAILS(gdnn_backward(t.net, t.dy, t.dy), invalid, "dx overlaps dy");
    FAILS(gdnn_backward(t.net, NULL, NULL), invalid, "dy is NULL");
    FAILS(gdnn_backward_many(t.net, 1, &dy, 0, NULL, GDNN_EVALUATION), invalid, "flags");
    OK(gdnn_net_reserve(t.net, 1, (const gdnn_tensor *[]){random_tensor(SHAPE(500, 20))}, 0));
    expect_equal(t.y, y);
    OK(gdnn_backward(t.net, t.dy, NULL));
    expect_equal(flat_gradients(t.model), expected);
}

TEST(an_error_at_one_of_several_ports_names_it) {
    gdnn_net *net = KEEP(gdnn_net_create(ctx, KEEP(gdnn_graph(ctx, "a, b", "b, a"))));
    const gdnn_tensor *x[] = {random_tensor(SHAPE(2)), random_tensor(SHAPE(3))}, *lacking[] = {x[0], NULL};
    gdnn_tensor *y[] = {empty_tensor(), empty_tensor()};
    const gdnn_status invalid = GDNN_INVALID_ARGUMENT;
    FAILS(gdnn_net_reserve(net, 2, lacking, 0), invalid, "input 1: x is NULL");
    FAILS(gdnn_net_reserve(net, 1, x, GDNN_PREDICT_ONLY), invalid, "2 inputs, got 1");
    FAILS(gdnn_net_reserve(net, 2, x, GDNN_EVALUATION), invalid, "0 or GDNN_PREDICT_ONLY");
    OK(gdnn_forward_many(net, 2, x, 2, y, 0));
    FAILS(gdnn_backward_many(net, 2, x, 0, NULL, 0), GDNN_SHAPE_MISMATCH, "output 0: dy must have shape (3)");
    FAILS(gdnn_backward_many(net, 1, x, 0, NULL, 0), invalid, "2 outputs, got 1");
    FAILS(gdnn_backward_many(net, 2, x, 1, y, 0), invalid, "2 inputs, got 1");
}

TEST(input_gradients_can_be_had_alone) {
    const trainer t = make_trainer(ctx, 5, 20);
    gdnn_tensor *alone = empty_tensor(), *dx = empty_tensor();
    OK(gdnn_forward(t.net, t.x, t.y));
    OK(gdnn_backward_many(t.net, 1, (const gdnn_tensor *[]){t.dy}, 1, &alone, GDNN_NO_PARAMETER_GRADIENTS));
    FAILS(gdnn_optimizer_step(t.adam), GDNN_INVALID_STATE, "no parameter has a gradient");
    OK(gdnn_backward(t.net, t.dy, dx));
    expect_equal(alone, dx);
}

static gdnn_tensor *gradients_on(gdnn_net *net, gdnn_layer *model, const gdnn_tensor *x,
                                 const gdnn_tensor *dy) {
    OK(gdnn_discard_gradients(model) || gdnn_forward(net, x, empty_tensor()) || gdnn_backward(net, dy, NULL));
    return flat_gradients(model);
}

TEST(a_change_of_batch_size_leaves_no_trace) {
    static const int64_t rows[] = {64, 32, 1, 64, 0, 100};
    const trainer t = make_trainer(ctx, 1, 70);
    for (int i = 0; i < COUNT(rows); i++) {
        const gdnn_tensor *x = random_tensor(SHAPE(rows[i], 70)), *dy = random_tensor(SHAPE(rows[i], 3));
        gdnn_tensor *fresh = gradients_on(KEEP(gdnn_net_create(ctx, t.model)), t.model, x, dy);
        expect_equal(gradients_on(t.net, t.model, x, dy), rows[i] ? fresh : scaled(fresh, 0));
    }
}

TEST(an_empty_array_with_vast_other_axes_is_refused_where_it_arises) {
    gdnn_net *net = KEEP(
        gdnn_net_create(ctx, KEEP(CHAIN(ctx, gdnn_upsample(ctx, 1 << 20), gdnn_batch_norm(ctx, 4, NULL)))));
    gdnn_tensor *y = empty_tensor();
    OK(gdnn_predict(net, random_tensor(SHAPE(0, 4, 64)), y));
    expect_shape(y, SHAPE(0, 4, 1 << 26));
    FAILS(gdnn_predict(net, random_tensor(SHAPE(0, 4, 65)), y), GDNN_SHAPE_MISMATCH,
          "layer 0 (upsample): the other sizes");
    net = KEEP(gdnn_net_create(ctx, KEEP(gdnn_batch_norm(ctx, 4, NULL))));
    FAILS(gdnn_predict(net, random_tensor(SHAPE((int64_t)1 << 40, 4, 0)), y), GDNN_SHAPE_MISMATCH,
          "at most 2^28, got shape (1099511627776, 4, 0)");
}

TEST(nothing_allocates_within_the_reserved_batch) {
    const trainer large = make_trainer(ctx, 70, 130);
    trainer t = large;
    t.x = KEEP(gdnn_tensor_wrap(ctx, GDNN_F32, SHAPE(70, 130), floats(large.x)));
    t.labels = KEEP(gdnn_tensor_wrap(ctx, GDNN_I32, SHAPE(70), gdnn_tensor_data(large.labels)));
    OK(gdnn_net_reserve(t.net, 1, (const gdnn_tensor *[]){t.x}, 0));
    const int64_t calls = allocator.calls;
    for (int64_t rows = 1; rows <= 70; rows += 3) {
        OK(gdnn_tensor_rebind(t.x, SHAPE(rows, 130), floats(large.x)));
        OK(gdnn_tensor_rebind(t.labels, SHAPE(rows), gdnn_tensor_data(large.labels)));
        OK(trainer_step(&t, true) || trainer_step(&t, false) || gdnn_predict(t.net, t.x, t.y));
    }
    ck_assert_int_eq(allocator.calls, calls);
}

/* A weight gradient over this many rows is summed in pieces, which only backward needs room for. */
TEST(predicting_reserves_none_of_backwards_work) {
    gdnn_layer *dense = KEEP(gdnn_dense(ctx, 64, 64, NULL));
    gdnn_net *first = KEEP(gdnn_net_create(ctx, dense)), *net = KEEP(gdnn_net_create(ctx, dense));
    const gdnn_tensor *x = random_tensor(SHAPE(4096, 64));
    OK(gdnn_net_reserve(first, 1, &x, 0)); /* takes what the context and the layer hold for all nets */
    const int64_t before = allocator.bytes;
    OK(gdnn_net_reserve(net, 1, &x, GDNN_PREDICT_ONLY));
    ck_assert_int_le(allocator.bytes - before, 2 * gdnn_tensor_count(x) * sizeof(float));
}

TEST(a_reserve_for_predicting_leaves_out_the_gradients) {
    const trainer t = make_trainer(ctx, 9, 30);
    OK(gdnn_net_reserve(t.net, 1, (const gdnn_tensor *[]){t.x}, GDNN_PREDICT_ONLY));
    const int64_t calls = allocator.calls;
    OK(gdnn_predict(t.net, t.x, t.y));
    ck_assert_int_eq(allocator.calls, calls);
    OK(trainer_backward(&t));
    ck_assert_int_ge(allocator.calls, calls + 4);
}
