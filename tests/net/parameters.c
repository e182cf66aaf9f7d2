#include "support/tensors.h"

TEST(names_follow_the_containers_and_a_shared_layer_counts_once) {
    static const char *const names[] = {"0.weight", "0.bias", "1.head.weight", "1.head.bias"};
    gdnn_layer *shared = gdnn_dense(ctx, 2, 2, NULL), *inner = gdnn_sequential(ctx);
    gdnn_layer *model = KEEP(CHAIN(ctx, shared, inner, gdnn_layer_retain(shared)));
    int64_t count;
    OK(gdnn_parameter_count(model, &count));
    ck_assert_int_eq(count, 2);
    OK(gdnn_append_named(inner, "head", gdnn_dense(ctx, 2, 5, NULL)));
    OK(gdnn_weight_count(model, &count));
    ck_assert_int_eq(count, 6 + 15);
    const char *name;
    for (int i = 0; i < COUNT(names); i++) {
        OK(gdnn_parameter_name(model, i, &name));
        ck_assert_str_eq(name, names[i]);
    }
    FAILS(gdnn_parameter_name(model, 4, &name), GDNN_INVALID_ARGUMENT, "no parameter 4");
    gdnn_tensor *bias = random_tensor(SHAPE(2)), *read = empty_tensor();
    OK(gdnn_write_parameter(model, "2.bias", bias));
    OK(gdnn_read_parameter(model, "0.bias", read));
    expect_equal(read, bias);
}

/* An allocation would be a list of all the names, made anew for each layer. */
TEST(a_model_that_is_being_built_is_written_by_name_without_allocating) {
    gdnn_layer *model = KEEP(CHAIN(ctx, gdnn_relu(ctx), CHAIN(ctx, gdnn_attention(ctx, 2, 1, NULL))));
    gdnn_tensor *bias = random_tensor(SHAPE(2)), *read = random_tensor(SHAPE(2));
    const int64_t allocations = allocator.calls;
    OK(gdnn_write_parameter(model, "1.0.out_proj.bias", bias));
    OK(gdnn_read_parameter(model, "1.0.out_proj.bias", read));
    ck_assert_int_eq(allocator.calls, allocations);
    expect_equal(read, bias);
    static const char *const unknown[] = {
        "", "1", "1.", "1.0", "1..0.in_proj_bias", "0.bias", "1.0.out_proj", "2.0"};
    for (int i = 0; i < COUNT(unknown); i++)
        FAILS(gdnn_read_parameter(model, unknown[i], read), GDNN_INVALID_ARGUMENT, "there is no parameter");
    gdnn_append(model, gdnn_dense(ctx, -7, 1, NULL));
    FAILS(gdnn_read_parameter(model, "1.0.out_proj.bias", read), GDNN_INVALID_ARGUMENT, "-7");
}

/* Narrow, in one ragged panel, in several, and with rows longer than a converted chunk. */
static const int64_t sizes[][2] = {{1, 1}, {40, 3}, {5, 17}, {33, 130}, {1100, 65}};

TEST_EACH(flat_vectors_of_doubles_and_names_show_the_same_numbers, 2 * COUNT(sizes)) {
    const bool gradients = _i % 2;
    const int64_t inputs = sizes[_i / 2][0], outputs = sizes[_i / 2][1], count = (inputs + 1) * outputs;
    gdnn_layer *layer = KEEP(gdnn_dense(ctx, inputs, outputs, NULL));
    gdnn_tensor *values = random_tensor(SHAPE(count)), *read = empty_tensor();
    double *wide = gdnn_tensor_data(KEEP(gdnn_tensor_create(ctx, GDNN_F64, SHAPE(count))));
    gdnn_tensor *doubles = KEEP(gdnn_tensor_wrap(ctx, GDNN_F64, SHAPE(count), wide));
    for (int64_t i = 0; i < count; i++)
        wide[i] = floats(values)[i];
    OK((gradients ? gdnn_write_flat_gradients : gdnn_write_flat_parameters)(layer, doubles));
    OK((gradients ? gdnn_read_gradient : gdnn_read_parameter)(layer, "weight", read));
    expect_equal(read, tensor_of(floats(values), SHAPE(outputs, inputs)));
    OK((gradients ? gdnn_read_gradient : gdnn_read_parameter)(layer, "bias", read));
    expect_equal(read, tensor_of(floats(values) + inputs * outputs, SHAPE(outputs)));
    memset(wide, 0, count * sizeof *wide);
    OK((gradients ? gdnn_read_flat_gradients : gdnn_read_flat_parameters)(layer, doubles));
    for (int64_t i = 0; i < count; i++)
        expect_near(wide[i], floats(values)[i], 0, "the vector", i);
}

TEST(wrong_names_shapes_and_types_change_nothing) {
    gdnn_layer *model = KEEP(CHAIN(ctx, gdnn_dense(ctx, 2, 3, NULL)));
    gdnn_tensor *before = flat_parameters(model);
    FAILS(gdnn_read_parameter(model, "weight", before), GDNN_INVALID_ARGUMENT, "\"0.weight\"");
    FAILS(gdnn_read_parameter(model, NULL, before), GDNN_INVALID_ARGUMENT, "name is NULL");
    FAILS(gdnn_read_parameter(model, "0.bias", NULL), GDNN_INVALID_ARGUMENT, "values is NULL");
    FAILS(gdnn_write_parameter(model, "0.weight", random_tensor(SHAPE(2, 3))), GDNN_SHAPE_MISMATCH,
          "0.weight must have shape (3, 2), got (2, 3)");
    FAILS(gdnn_write_parameter(model, "0.bias", random_indices(9, SHAPE(3))), GDNN_INVALID_ARGUMENT,
          "got I32");
    FAILS(gdnn_write_flat_parameters(model, random_tensor(SHAPE(8))), GDNN_SHAPE_MISMATCH, "(9)");
    expect_equal(flat_parameters(model), before);
}

TEST(what_is_not_there_is_named) {
    gdnn_layer *norm = KEEP(gdnn_batch_norm(ctx, 3, NULL));
    gdnn_tensor *values = random_tensor(SHAPE(3));
    const gdnn_status invalid = GDNN_INVALID_ARGUMENT;
    FAILS(gdnn_write_parameter(KEEP(gdnn_relu(ctx)), "bias", values), invalid, "the layer has none");
    FAILS(gdnn_write_gradient(norm, "running_mean", values), invalid, "running_mean is a buffer");
    FAILS(gdnn_read_flat_parameters(norm, NULL), invalid, "values is NULL");
    FAILS(gdnn_weight_count(norm, NULL), invalid, "count is NULL");
    FAILS(gdnn_parameter_name(norm, 0, NULL), invalid, "name is NULL");
    FAILS(gdnn_parameter_name(norm, -1, &(const char *){NULL}), invalid, "no parameter -1 among 2");
    ck_assert_int_eq(gdnn_write_flat_parameters(NULL, values), invalid);
    ck_assert_int_eq(gdnn_discard_gradients(NULL), invalid);
}
