/* The order of the examples, and gathering them. distribute.c has the shards. */
#include "support/tensors.h"

enum { EXAMPLES = 50 };

static gdnn_tensor *numbers(void) {
    gdnn_tensor *tensor = KEEP(gdnn_tensor_create(ctx, GDNN_U8, SHAPE(EXAMPLES)));
    for (int i = 0; i < EXAMPLES; i++)
        ((uint8_t *)gdnn_tensor_data(tensor))[i] = (uint8_t)i;
    return tensor;
}

/* Writes the examples of the next `count` batches to `order`, and returns how many there were. */
static int64_t draw(gdnn_batches *batches, int64_t count, uint8_t *order) {
    gdnn_tensor *examples = numbers(), *batch = empty_tensor();
    int64_t drawn = 0;
    for (; count > 0; count--, drawn += gdnn_tensor_count(batch)) {
        OK(gdnn_batches_next(batches) || gdnn_batches_gather(batches, examples, batch));
        memcpy(order + drawn, gdnn_tensor_data(batch), gdnn_tensor_count(batch));
    }
    return drawn;
}

static const struct {
    int64_t size, drop_last, per_epoch, drawn;
} epochs[] = {{1, 0, 50, 50}, {16, 0, 4, 50}, {16, 1, 3, 48}, {50, 0, 1, 50}, {INT64_MAX, 1, 1, 50}};

TEST_EACH(each_epoch_draws_an_example_once_in_a_new_order, COUNT(epochs)) {
    gdnn_batches *batches = KEEP(gdnn_batches_create(ctx, EXAMPLES, epochs[_i].size));
    int64_t per_epoch;
    OK(gdnn_batches_set(batches, GDNN_DROP_LAST, epochs[_i].drop_last));
    OK(gdnn_batches_get(batches, GDNN_BATCHES_PER_EPOCH, &per_epoch));
    ck_assert_int_eq(per_epoch, epochs[_i].per_epoch);
    uint8_t orders[2][EXAMPLES] = {0};
    for (int epoch = 0; epoch < 2; epoch++) {
        ck_assert_int_eq(draw(batches, per_epoch, orders[epoch]), epochs[_i].drawn);
        for (int i = 0; i < epochs[_i].drawn; i++)
            ck_assert(!memchr(orders[epoch], orders[epoch][i], i));
    }
    ck_assert_mem_ne(orders[0], orders[1], EXAMPLES);
}

TEST(every_order_is_about_as_likely) {
    gdnn_batches *batches = KEEP(gdnn_batches_create(ctx, 3, 3));
    gdnn_tensor *examples = tensor_of((float[]){0, 1, 2}, SHAPE(3)), *batch = empty_tensor();
    int counts[3][3] = {0};
    for (int epoch = 0; epoch < 3000; epoch++) {
        OK(gdnn_batches_next(batches) || gdnn_batches_gather(batches, examples, batch));
        counts[(int)floats(batch)[0]][(int)floats(batch)[1]]++;
    }
    for (int first = 0; first < 3; first++)
        for (int second = 0; second < 3; second++)
            expect_near(counts[first][second], first == second ? 0 : 500, 0.15, "counts", first);
}

TEST(a_seed_and_a_position_resume_the_order) {
    OK(gdnn_context_set(ctx, GDNN_SEED, 9));
    gdnn_batches *first = KEEP(gdnn_batches_create(ctx, EXAMPLES, 10));
    OK(gdnn_context_set(ctx, GDNN_SEED, 10));
    gdnn_batches *second = KEEP(gdnn_batches_create(ctx, EXAMPLES, 10));
    uint8_t expected[70], order[70];
    draw(first, 7, expected);
    draw(second, 7, order);
    ck_assert_mem_ne(order, expected, sizeof order);
    int64_t position;
    OK(gdnn_batches_get(first, GDNN_POSITION, &position));
    ck_assert_int_eq(position, 7);
    OK(gdnn_batches_set(second, GDNN_SHUFFLE_SEED, 9) || gdnn_batches_set(second, GDNN_POSITION, 6));
    draw(second, 1, order + 60);
    OK(gdnn_batches_set(second, GDNN_POSITION, 0));
    draw(second, 6, order);
    ck_assert_mem_eq(order, expected, sizeof order);
    OK(gdnn_batches_set(first, GDNN_SHUFFLE, 0));
    draw(first, 3, order);
    ck_assert_mem_eq(order, (uint8_t *)gdnn_tensor_data(numbers()) + 20, 30);
}

TEST_EACH(rows_of_any_type_are_scaled_to_floats, 5) {
    const void *data[] = {(float[]){0, 1, 2, 3, 4, 250}, (double[]){0, 1, 2, 3, 4, 250},
                          (int32_t[]){0, 1, 2, 3, 4, 250}, (int64_t[]){0, 1, 2, 3, 4, 250},
                          (uint8_t[]){0, 1, 2, 3, 4, 250}};
    gdnn_tensor *examples = KEEP(gdnn_tensor_wrap_const(ctx, GDNN_F32 + _i, SHAPE(3, 1, 2), data[_i]));
    gdnn_batches *batches = KEEP(gdnn_batches_create(ctx, 3, 2));
    gdnn_tensor *batch = empty_tensor(), *copy = empty_tensor();
    OK(gdnn_batches_set(batches, GDNN_SHUFFLE, 0) || gdnn_batches_next(batches) ||
       gdnn_batches_next(batches));
    OK(gdnn_batches_gather_scaled(batches, examples, 0.5, -1, batch));
    expect_equal(batch, tensor_of((float[]){1, 124}, SHAPE(1, 1, 2)));
    OK(gdnn_batches_gather(batches, examples, copy));
    const size_t size = (size_t[]){4, 8, 4, 8, 1}[_i];
    ck_assert_int_eq(gdnn_tensor_dtype(copy), GDNN_F32 + _i);
    ck_assert_mem_eq(gdnn_tensor_data(copy), (const char *)data[_i] + 4 * size, 2 * size);
}

TEST(misuse_is_refused) {
    gdnn_batches *batches = KEEP(gdnn_batches_create(ctx, EXAMPLES, 2));
    gdnn_tensor *examples = numbers(), *batch = empty_tensor();
    const gdnn_status invalid = GDNN_INVALID_ARGUMENT;
    REFUSED(gdnn_batches_create(ctx, 0, 1), invalid, "got 0 and 1");
    REFUSED(gdnn_batches_create(ctx, 1, 0), invalid, "got 1 and 0");
    FAILS(gdnn_batches_gather(batches, examples, batch), GDNN_INVALID_STATE, "gdnn_batches_next");
    OK(gdnn_batches_next(batches));
    FAILS(gdnn_batches_gather(batches, random_tensor(SHAPE(49, 2)), batch), GDNN_SHAPE_MISMATCH, "50 rows");
    FAILS(gdnn_batches_gather(batches, examples, examples), invalid, "overlaps");
    FAILS(gdnn_batches_gather(batches, examples,
                              KEEP(gdnn_tensor_wrap(ctx, GDNN_F32, SHAPE(2), (float[2]){0}))),
          invalid, "must be U8");
    FAILS(gdnn_batches_gather_scaled(batches, examples, 1e300, 0, batch), invalid, "scale");
    FAILS(gdnn_batches_set(batches, GDNN_POSITION, -1), invalid, "got -1");
    FAILS(gdnn_batches_set(batches, GDNN_BATCHES_PER_EPOCH, 1), invalid, "read-only");
    OK(gdnn_batches_gather(batches, examples, batch) || gdnn_batches_set(batches, GDNN_POSITION, 3));
    FAILS(gdnn_batches_gather(batches, examples, batch), GDNN_INVALID_STATE, "gdnn_batches_next");
}

TEST(any_position_that_is_reached_can_be_set_again) {
    gdnn_batches *batches = KEEP(gdnn_batches_create(ctx, EXAMPLES, 2));
    int64_t position = (int64_t)1 << 53;
    FAILS(gdnn_batches_set(batches, GDNN_POSITION, position + 1), GDNN_INVALID_ARGUMENT, "from 0 to");
    OK(gdnn_batches_set(batches, GDNN_POSITION, position) || gdnn_batches_next(batches));
    OK(gdnn_batches_get(batches, GDNN_POSITION, &position));
    ck_assert_int_eq(position, 0);
}
