#include "support/tensors.h"

TEST(a_new_tensor_is_zero_and_rank_0_holds_one_element) {
    gdnn_tensor *scalar = KEEP(gdnn_tensor_create(ctx, GDNN_I64, 0, NULL));
    ck_assert(gdnn_tensor_count(scalar) == 1 && gdnn_tensor_dtype(scalar) == GDNN_I64);
    ck_assert_int_eq(*(int64_t *)gdnn_tensor_data(scalar), 0);
    expect_equal(KEEP(gdnn_tensor_create(ctx, GDNN_F32, SHAPE(2, 3))), tensor_of((float[6]){0}, SHAPE(2, 3)));
}

TEST(bad_types_shapes_and_data_are_refused) {
    double data[2] = {0};
    const int64_t huge = (int64_t)1 << 32;
    const gdnn_status invalid = GDNN_INVALID_ARGUMENT;
    REFUSED(gdnn_tensor_create(ctx, 0, SHAPE(1)), invalid, "0 names no dtype");
    REFUSED(gdnn_tensor_wrap(ctx, 99, SHAPE(1), data), invalid, "99 names no dtype");
    REFUSED(gdnn_tensor_create(ctx, GDNN_F32, SHAPE(1, 1, 1, 1, 1, 1, 1, 1, 1)), invalid, "got 9");
    REFUSED(gdnn_tensor_create(ctx, GDNN_F32, -1, NULL), invalid, "got -1");
    REFUSED(gdnn_tensor_create(ctx, GDNN_F32, 2, NULL), invalid, "shape is NULL");
    REFUSED(gdnn_tensor_create(ctx, GDNN_F32, SHAPE(2, -3)), invalid, "(2, -3)");
    REFUSED(gdnn_tensor_create(ctx, GDNN_F32, SHAPE(huge, huge)), invalid, "too large");
    REFUSED(gdnn_tensor_create(ctx, GDNN_F32, SHAPE(0, huge, huge)), invalid, "too large");
    REFUSED(gdnn_tensor_create(ctx, GDNN_F32, SHAPE(huge, 256)), GDNN_OUT_OF_MEMORY, "bytes");
    REFUSED(gdnn_tensor_wrap(ctx, GDNN_F32, SHAPE(1), NULL), invalid, "data is NULL");
    REFUSED(gdnn_tensor_wrap(ctx, GDNN_F32, SHAPE(1), (char *)data + 2), invalid, "not aligned");
    REFUSED(gdnn_dense(ctx, INT32_MAX, INT32_MAX, NULL), invalid, "too large");
    REFUSED(gdnn_dense(ctx, 65536, 65536, NULL), GDNN_OUT_OF_MEMORY, "17179869184 bytes");
}

TEST(reshape_fills_in_one_size) {
    gdnn_tensor *tensor = random_tensor(SHAPE(3, 4));
    OK(gdnn_tensor_reshape(tensor, SHAPE(2, -1, 3)));
    FAILS(gdnn_tensor_reshape(tensor, SHAPE(5, -1)), GDNN_SHAPE_MISMATCH, "12 elements");
    FAILS(gdnn_tensor_reshape(tensor, SHAPE(0, -1)), GDNN_SHAPE_MISMATCH, "12 elements");
    FAILS(gdnn_tensor_reshape(tensor, SHAPE(-1, -1)), GDNN_INVALID_ARGUMENT, "more than one");
    FAILS(gdnn_tensor_reshape(tensor, SHAPE(-2, -6)), GDNN_INVALID_ARGUMENT, "negative");
    FAILS(gdnn_tensor_reshape(tensor, 2, NULL), GDNN_INVALID_ARGUMENT, "shape is NULL");
    expect_shape(tensor, SHAPE(2, 2, 3));

    gdnn_tensor *none = KEEP(gdnn_tensor_wrap(ctx, GDNN_F32, SHAPE(0), NULL));
    OK(gdnn_tensor_reshape(none, SHAPE(3, 0, -1)));
    expect_shape(none, SHAPE(3, 0, 0));
}

TEST(rebind_points_at_other_data_without_allocating) {
    float first[2] = {0}, second[3] = {0};
    gdnn_tensor *wrapped = KEEP(gdnn_tensor_wrap(ctx, GDNN_F32, SHAPE(2), first)), *owner = empty_tensor();
    const int64_t calls = allocator.calls;
    OK(gdnn_tensor_rebind(wrapped, SHAPE(1, 3), second));
    FAILS(gdnn_tensor_rebind(wrapped, SHAPE(4), NULL), GDNN_INVALID_ARGUMENT, "data is NULL");
    FAILS(gdnn_tensor_rebind(owner, SHAPE(2), first), GDNN_INVALID_ARGUMENT, "owns its data");
    expect_shape(wrapped, SHAPE(1, 3));
    ck_assert(floats(wrapped) == second && allocator.calls == calls);
}

static gdnn_net *relu_net(void) {
    return KEEP(gdnn_net_create(ctx, KEEP(gdnn_relu(ctx))));
}

TEST(an_owning_output_takes_the_type_and_shape_of_the_result) {
    gdnn_tensor *y = KEEP(gdnn_tensor_create(ctx, GDNN_F64, SHAPE(1)));
    gdnn_tensor *x = KEEP(gdnn_tensor_wrap_const(ctx, GDNN_F64, SHAPE(3, 1), ((double[]){-1, 2, 3})));
    OK(gdnn_predict(relu_net(), x, y));
    ck_assert_int_eq(gdnn_tensor_dtype(y), GDNN_F32);
    expect_equal(y, tensor_of((float[]){0, 2, 3}, SHAPE(3, 1)));
}

TEST(a_wrapped_output_of_indices_must_have_their_type_and_shape) {
    int32_t data[4] = {0};
    const gdnn_tensor *y = tensor_of((float[]){1, 2, 3, 6, 5, 4}, SHAPE(2, 3));
    FAILS(gdnn_argmax(y, KEEP(gdnn_tensor_wrap(ctx, GDNN_U8, SHAPE(2), data))), GDNN_INVALID_ARGUMENT,
          "must be I32, got U8");
    FAILS(gdnn_argmax(y, KEEP(gdnn_tensor_wrap(ctx, GDNN_I32, SHAPE(3), data))), GDNN_SHAPE_MISMATCH,
          "shape (2), got (3)");
    OK(gdnn_argmax(y, KEEP(gdnn_tensor_wrap(ctx, GDNN_I32, SHAPE(2), data + 1))));
    ck_assert(data[1] == 2 && data[2] == 0);
}

TEST(a_wrapped_output_must_fit_and_be_writable_and_apart) {
    float data[] = {-1, 2, -3, 4, 5};
    double wide[2];
    gdnn_net *net = relu_net();
    gdnn_tensor *x = KEEP(gdnn_tensor_wrap(ctx, GDNN_F32, SHAPE(2), data));
    gdnn_tensor *y = KEEP(gdnn_tensor_wrap(ctx, GDNN_F32, SHAPE(2), data + 1));
    FAILS(gdnn_predict(net, x, x), GDNN_INVALID_ARGUMENT, "y overlaps x");
    FAILS(gdnn_predict(net, x, y), GDNN_INVALID_ARGUMENT, "y overlaps x");
    OK(gdnn_tensor_rebind(y, SHAPE(3), data + 2));
    FAILS(gdnn_predict(net, x, y), GDNN_SHAPE_MISMATCH, "y must have shape (2), got (3)");
    FAILS(gdnn_predict(net, x, KEEP(gdnn_tensor_wrap_const(ctx, GDNN_F64, SHAPE(2), wide))),
          GDNN_INVALID_ARGUMENT, "read-only");
    FAILS(gdnn_predict(net, x, KEEP(gdnn_tensor_wrap(ctx, GDNN_I64, SHAPE(2), wide))), GDNN_INVALID_ARGUMENT,
          "got I64");
    OK(gdnn_predict(net, x, KEEP(gdnn_tensor_wrap(ctx, GDNN_F64, SHAPE(2), wide))));
    ck_assert(wide[0] == 0 && wide[1] == 2);
    OK(gdnn_tensor_rebind(y, SHAPE(2), data + 2));
    OK(gdnn_predict(net, x, y));
    expect_equal(tensor_of(data, SHAPE(5)), tensor_of((float[]){-1, 2, 0, 2, 5}, SHAPE(5)));
}
