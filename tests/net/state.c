#include "support/tensors.h"

#include <math.h>

#define INPUTS 3
#define HIDDEN 20

static gdnn_layer *model_of(gdnn_context *context) {
    const gdnn_recurrent_options two = {sizeof two, .layers = 2};
    gdnn_layer *lstm = gdnn_lstm(context, INPUTS, HIDDEN, &two);
    gdnn_layer *gru = gdnn_gru(context, HIDDEN, 5, NULL);
    return CHAIN(context, lstm, gru, gdnn_rnn(context, 5, 2, NULL));
}

static const char *const names[] = {"0.h", "0.c", "1.h", "2.h"};

static gdnn_net *net_of(gdnn_layer *model, int32_t carry) {
    gdnn_net *net = KEEP(gdnn_net_create(ctx, model));
    OK(gdnn_net_set(net, GDNN_CARRY_STATE, carry));
    return net;
}

static gdnn_tensor *predict(gdnn_net *net, const gdnn_tensor *x) {
    gdnn_tensor *y = empty_tensor();
    OK(gdnn_predict(net, x, y));
    return y;
}

static gdnn_tensor *state_of(gdnn_net *net, const char *name) {
    gdnn_tensor *values = empty_tensor();
    OK(gdnn_read_state(net, name, values));
    return values;
}

static gdnn_tensor *steps_of(const gdnn_tensor *whole, int64_t first, int64_t count) {
    return predict(net_of(KEEP(gdnn_slice(ctx, 1, first, count)), 0), whole);
}

TEST_EACH(chunks_give_the_bits_of_the_whole, 3) {
    const int64_t batch = (int64_t[]){1, 3, 30}[_i], cuts[] = {0, 1, 3, 140, 150};
    gdnn_layer *model = KEEP(model_of(ctx));
    gdnn_net *whole = net_of(model, 0), *chunked = net_of(model, 1);
    gdnn_tensor *x = random_tensor(SHAPE(batch, 150, INPUTS)), *y = predict(whole, x), *part = empty_tensor();
    for (int i = 1; i < COUNT(cuts); i++) {
        const int64_t count = cuts[i] - cuts[i - 1];
        OK((i % 2 ? gdnn_predict : gdnn_forward)(chunked, steps_of(x, cuts[i - 1], count), part));
        expect_equal(part, steps_of(y, cuts[i - 1], count));
    }
    for (int i = 0; i < COUNT(names); i++)
        expect_equal(state_of(chunked, names[i]), state_of(whole, names[i]));
    expect_shape(state_of(whole, "0.c"), SHAPE(2, batch, HIDDEN));
}

TEST(a_written_state_serves_one_call_unless_it_is_carried) {
    gdnn_layer *model = KEEP(model_of(ctx));
    gdnn_net *carrier = net_of(model, 1), *net = net_of(model, 0);
    gdnn_tensor *x = random_tensor(SHAPE(2, 4, INPUTS)), *first = predict(carrier, x);
    for (int i = 0; i < COUNT(names); i++)
        OK(gdnn_write_state(net, names[i], state_of(carrier, names[i])));
    gdnn_tensor *second = predict(carrier, x);
    ck_assert(floats(second)[0] != floats(first)[0]);
    expect_equal(predict(net, x), second);
    expect_equal(predict(net, x), first);
    OK(gdnn_net_set(net, GDNN_CARRY_STATE, 1));
    expect_equal(predict(net, x), second);
    OK(gdnn_reset_state(net));
    expect_equal(predict(net, x), first);
}

TEST(backward_starts_from_the_carried_state_and_may_be_repeated) {
    gdnn_layer *model = KEEP(model_of(ctx));
    gdnn_net *whole = net_of(model, 0), *net = net_of(model, 1);
    gdnn_tensor *x = random_tensor(SHAPE(2, 7, INPUTS)), *dy = random_tensor(SHAPE(2, 7, 2));
    gdnn_tensor *y = empty_tensor(), *whole_dx = empty_tensor(), *dx = empty_tensor();
    OK(gdnn_forward(whole, x, y));
    OK(gdnn_backward(whole, dy, whole_dx));
    OK(gdnn_discard_gradients(model));

    predict(net, steps_of(x, 0, 3));
    OK(gdnn_forward(net, steps_of(x, 3, 4), y));
    OK(gdnn_backward(net, steps_of(dy, 3, 4), dx));
    expect_close(dx, steps_of(whole_dx, 3, 4), 1e-6);
    gdnn_tensor *once = flat_gradients(model);
    OK(gdnn_discard_gradients(model));
    OK(gdnn_write_state(net, "0.c", random_tensor(SHAPE(2, 9, HIDDEN))));
    OK(gdnn_backward(net, steps_of(dy, 3, 4), dx));
    expect_equal(flat_gradients(model), once);
}

TEST_EACH(bad_numbers_and_refused_steps_leave_the_state, 3) {
    gdnn_layer *model = KEEP(model_of(ctx));
    gdnn_net *net = net_of(model, 1), *untouched = net_of(model, 1);
    gdnn_tensor *x = random_tensor(SHAPE(2, 4, INPUTS)), *target = random_tensor(SHAPE(2, 4, 2));
    gdnn_tensor *other = random_tensor(SHAPE(2, 4, INPUTS));
    predict(net, x);
    predict(untouched, x);
    floats(_i == 2 ? target : other)[5] = NAN;
    if (_i == 0)
        ck_assert(isnan(floats(predict(net, other))[7]));
    else
        FAILS(gdnn_train_step(net, KEEP(gdnn_mse(ctx)), KEEP(gdnn_sgd(ctx, model, 0.1)), other, target, NULL),
              GDNN_NOT_FINITE, "not finite");
    expect_equal(predict(net, x), predict(untouched, x));
}

TEST(a_step_moves_the_state_on) {
    gdnn_layer *model = KEEP(model_of(ctx));
    gdnn_net *net = net_of(model, 1), *predictor = net_of(model, 1);
    gdnn_tensor *x = random_tensor(SHAPE(2, 4, INPUTS));
    predict(predictor, x);
    OK(gdnn_train_step(net, KEEP(gdnn_mse(ctx)), KEEP(gdnn_sgd(ctx, model, 0.1)), x,
                       random_tensor(SHAPE(2, 4, 2)), NULL));
    expect_equal(state_of(net, "0.c"), state_of(predictor, "0.c"));
}

TEST(nothing_allocates_within_what_was_reserved) {
    gdnn_net *net = net_of(KEEP(model_of(ctx)), 1);
    gdnn_tensor *largest = random_tensor(SHAPE(50, 9, INPUTS)), *y = random_tensor(SHAPE(50, 9, 2));
    gdnn_tensor *c = random_tensor(SHAPE(2, 50, HIDDEN));
    gdnn_tensor *x = KEEP(gdnn_tensor_wrap(ctx, GDNN_F32, SHAPE(1), floats(largest)));
    OK(gdnn_net_reserve(net, 1, (const gdnn_tensor *[]){largest}, 0));
    const int64_t allocations = allocator.calls;
    OK(gdnn_write_state(net, "0.c", c));
    for (int64_t batch = 50; batch > 0; batch--) {
        OK(gdnn_tensor_rebind(x, SHAPE(batch, 9 - batch % 5, INPUTS), floats(largest)));
        OK(gdnn_predict(net, x, y));
        OK(gdnn_forward(net, x, y));
        OK(gdnn_backward(net, y, NULL));
        OK(gdnn_read_state(net, "0.c", c));
        OK(gdnn_reset_state(net));
    }
    ck_assert_int_eq(allocator.calls, allocations);
}

TEST(reserving_more_and_running_out_of_memory_keep_the_state) {
    gdnn_layer *model = KEEP(model_of(ctx));
    gdnn_net *net = net_of(model, 1), *untouched = net_of(model, 1);
    gdnn_tensor *x = random_tensor(SHAPE(2, 4, INPUTS));
    const gdnn_tensor *larger = random_tensor(SHAPE(40, 4, INPUTS));
    predict(net, x);
    predict(untouched, x);
    int failures = -1;
    do {
        allocator.fail_at = allocator.calls + 1;
        failures++;
    } while (gdnn_net_reserve(net, 1, &larger, 0) == GDNN_OUT_OF_MEMORY);
    allocator.fail_at = -1;
    ck_assert_int_ge(failures, 2 * COUNT(names));
    expect_equal(predict(net, x), predict(untouched, x));
}

TEST(each_use_of_a_shared_layer_has_its_own_state) {
    gdnn_layer *gru = gdnn_gru(ctx, 4, 4, NULL);
    gdnn_net *net = net_of(KEEP(CHAIN(ctx, gru, gdnn_layer_retain(gru))), 1), *alone = net_of(gru, 0);
    gdnn_tensor *x = random_tensor(SHAPE(1, 3, 4));
    predict(net, x);
    gdnn_tensor *between = predict(alone, x);
    expect_equal(state_of(net, "0.h"), state_of(alone, "h"));
    predict(alone, between);
    expect_equal(state_of(net, "1.h"), state_of(alone, "h"));
}

TEST(misuse_is_refused) {
    gdnn_net *net = net_of(KEEP(model_of(ctx)), 1);
    gdnn_tensor *y = empty_tensor(), *three = random_tensor(SHAPE(3, 4, INPUTS));
    FAILS(gdnn_net_set(net, GDNN_CARRY_STATE, 2), GDNN_INVALID_ARGUMENT, "0 or 1, got 2");
    FAILS(gdnn_read_state(net, "0.h", y), GDNN_INVALID_STATE, "has no values");
    FAILS(gdnn_read_state(net, "1.c", y), GDNN_INVALID_ARGUMENT, "no state \"1.c\"; the first is \"0.h\"");
    FAILS(gdnn_read_state(net, NULL, y), GDNN_INVALID_ARGUMENT, "name is NULL");
    FAILS(gdnn_read_state(net_of(KEEP(gdnn_relu(ctx)), 1), "h", y), GDNN_INVALID_ARGUMENT,
          "no recurrent layer");
    FAILS(gdnn_write_state(net, "0.h", three), GDNN_SHAPE_MISMATCH, "is (2, batch, 20), got (3, 4, 3)");
    FAILS(gdnn_write_state(net, "2.h", tensor_of((float[]){0, NAN}, SHAPE(1, 1, 2))), GDNN_INVALID_ARGUMENT,
          "must be finite");
    FAILS(gdnn_write_state(net, "0.h", NULL), GDNN_INVALID_ARGUMENT, "values is NULL");
    predict(net, random_tensor(SHAPE(2, 4, INPUTS)));
    FAILS(gdnn_predict(net, three, y), GDNN_SHAPE_MISMATCH, "holds a batch of 2, got 3");
    OK(gdnn_reset_state(net));
    OK(gdnn_predict(net, three, y));
}
