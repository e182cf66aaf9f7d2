/* gdnn_argmax() and gdnn_accuracy(). */
#include "support/machine.h"

#include <math.h>

static const int32_t *argmax_of(const gdnn_tensor *y) {
    gdnn_tensor *indices = empty_tensor();
    OK(gdnn_argmax(y, indices));
    ck_assert_int_eq(gdnn_tensor_dtype(indices), GDNN_I32);
    expect_shape(indices, gdnn_tensor_rank(y) - 1, gdnn_tensor_shape(y));
    return gdnn_tensor_data(indices);
}

/* Each row is full of `rest`, but for `first` at its own position, and `later` in the places after that. */
static const struct {
    float rest, first, later;
} rows[] = {
    {-3, -2, -2.5F},         {-1, 1, 1},
    {-1, -0.0F, 0},          {-INFINITY, -1e38F, -INFINITY},
    {1, INFINITY, INFINITY}, {INFINITY, NAN, INFINITY},
    {1, -NAN, NAN},
};

TEST_EACH(the_first_largest_or_the_first_nan_wins_at_each_position, COUNT(rows)) {
    static double doubles[35 * 35];
    for (int64_t width = 1; width <= 35; width++) {
        float *scores = fenced_floats(0, width * width);
        for (int64_t i = 0; i < width * width; i++) {
            const int64_t row = i / width, column = i % width;
            doubles[i] = scores[i] = column < row    ? rows[_i].rest
                                     : column == row ? rows[_i].first
                                                     : rows[_i].later;
        }
        FOR_EACH_ISA(isa) {
            const int32_t *of_floats =
                argmax_of(KEEP(gdnn_tensor_wrap(ctx, GDNN_F32, SHAPE(width, width), scores)));
            const int32_t *of_doubles =
                argmax_of(KEEP(gdnn_tensor_wrap(ctx, GDNN_F64, SHAPE(width, width), doubles)));
            for (int64_t row = 0; row < width; row++) {
                expect_near(of_floats[row], (double)row, 0, "the argmax of floats, at width", width);
                expect_near(of_doubles[row], (double)row, 0, "the argmax of doubles, at width", width);
            }
        }
    }
}

TEST(doubles_are_not_narrowed_and_a_single_row_gives_one_index) {
    ck_assert_int_eq(*argmax_of(KEEP(gdnn_tensor_wrap(ctx, GDNN_F64, SHAPE(2), ((double[]){1, 1 + 1e-12})))),
                     1);
    ck_assert_int_eq(*argmax_of(tensor_of((float[]){-INFINITY, -INFINITY}, SHAPE(2))), 0);
}

TEST_EACH(accuracy_counts_the_hits_among_labels_that_are_not_negative, 2) {
    OK(gdnn_context_set(ctx, GDNN_THREADS, _i ? 3 : 1));
    gdnn_tensor *y = random_tensor(SHAPE(100, 90, 21)), *labels = random_indices(21, SHAPE(100, 90));
    int32_t *label = gdnn_tensor_data(labels);
    /* Of each five, three are hits, one is a miss and one is ignored. */
    for (int64_t i = 0; i < gdnn_tensor_count(labels); i++) {
        floats(y)[i * 21 + (label[i] + (i % 5 == 3)) % 21] = 2;
        if (i % 5 == 4) label[i] = -100;
    }
    double fraction;
    OK(gdnn_accuracy(y, labels, &fraction));
    ck_assert(fraction == 0.75);
}

TEST_EACH(labels_may_be_of_any_index_type, 3) {
    const void *labels[] = {(int32_t[]){1, 1}, (int64_t[]){1, 1}, (uint8_t[]){1, 1}};
    double fraction;
    OK(gdnn_accuracy(tensor_of((float[]){0, 1, 1, 0}, SHAPE(2, 2)),
                     KEEP(gdnn_tensor_wrap_const(ctx, GDNN_I32 + _i, SHAPE(2), labels[_i])), &fraction));
    ck_assert(fraction == 0.5);
}

TEST(an_empty_batch_has_no_indices_and_an_accuracy_of_zero) {
    const gdnn_tensor *y = random_tensor(SHAPE(0, 4));
    argmax_of(y);
    double fraction = NAN;
    OK(gdnn_accuracy(y, random_indices(1, SHAPE(0)), &fraction));
    ck_assert(fraction == 0);
}

TEST(bad_arguments_are_refused) {
    gdnn_tensor *y = random_tensor(SHAPE(2, 3)), *labels = random_indices(3, SHAPE(2));
    double fraction = -1;
    FAILS(gdnn_argmax(random_tensor(SHAPE(2, 0)), labels), GDNN_SHAPE_MISMATCH, "(2, 0)");
    FAILS(gdnn_argmax(labels, empty_tensor()), GDNN_INVALID_ARGUMENT, "F32 or F64");
    FAILS(gdnn_argmax(y, y), GDNN_INVALID_ARGUMENT, "overlaps");
    FAILS(gdnn_argmax(y, NULL), GDNN_INVALID_ARGUMENT, "indices is NULL");
    FAILS(gdnn_argmax(y, KEEP(gdnn_tensor_wrap(ctx, GDNN_I64, SHAPE(2), ((int64_t[]){0, 0})))),
          GDNN_INVALID_ARGUMENT, "must be I32");
    FAILS(gdnn_accuracy(y, y, &fraction), GDNN_INVALID_ARGUMENT, "must hold indices");
    FAILS(gdnn_accuracy(y, random_indices(3, SHAPE(3)), &fraction), GDNN_SHAPE_MISMATCH, "(2), got (3)");
    FAILS(gdnn_accuracy(y, labels, NULL), GDNN_INVALID_ARGUMENT, "fraction is NULL");
    ((int32_t *)gdnn_tensor_data(labels))[1] = 3;
    FAILS(gdnn_accuracy(y, labels, &fraction), GDNN_INVALID_ARGUMENT, "label 3 at position 1");
    ck_assert(gdnn_argmax(NULL, labels) && gdnn_accuracy(NULL, labels, &fraction) && fraction == -1);
}
