/* The forms that a cross-entropy's target may take, and those that it may not. options.c has the oracle. */
#include "support/machine.h"
#include "support/models.h"

#include <math.h>

typedef struct result {
    double value;
    gdnn_tensor *dy;
} result;

static result result_of(gdnn_loss *loss, const gdnn_tensor *y, const gdnn_tensor *target,
                        const gdnn_tensor *weights) {
    result r = {.dy = empty_tensor()};
    OK(gdnn_loss_eval_weighted(loss, y, target, weights, &r.value, r.dy));
    return r;
}

static gdnn_tensor *as_doubles(const gdnn_tensor *tensor) {
    gdnn_tensor *wide =
        KEEP(gdnn_tensor_create(ctx, GDNN_F64, gdnn_tensor_rank(tensor), gdnn_tensor_shape(tensor)));
    for (int64_t i = 0; i < gdnn_tensor_count(tensor); i++)
        ((double *)gdnn_tensor_data(wide))[i] = floats(tensor)[i];
    return wide;
}

static gdnn_tensor *positive(gdnn_tensor *tensor) {
    for (int64_t i = 0; i < gdnn_tensor_count(tensor); i++)
        floats(tensor)[i] = fabsf(floats(tensor)[i]);
    return tensor;
}

static gdnn_tensor *permuted(const gdnn_tensor *tensor, const int32_t *axes) {
    return prediction_of(KEEP(gdnn_permute(ctx, 4, axes)), tensor);
}

/* Each order takes (batch, classes, height, width) to one with the classes on `axis`. */
static const struct {
    int32_t axis, order[4];
} axes[] = {{2, {0, 2, 1, 3}}, {-2, {0, 2, 1, 3}}, {3, {0, 2, 3, 1}}, {-1, {0, 2, 3, 1}}};

TEST_EACH(another_class_axis_gives_the_loss_of_the_first, 2 * COUNT(axes)) {
    const int32_t axis = axes[_i / 2].axis, *order = axes[_i / 2].order;
    const bool soft = _i % 2;
    const gdnn_tensor *y = random_tensor(SHAPE(3, 7, 5, 19)), *weights = random_tensor(SHAPE(3));
    const gdnn_tensor *target =
        soft ? positive(random_tensor(SHAPE(3, 7, 5, 19))) : random_indices(7, SHAPE(3, 5, 19));
    gdnn_loss *loss = KEEP(gdnn_cross_entropy(ctx));
    OK(gdnn_loss_set(loss, GDNN_REDUCTION, GDNN_SUM));
    OK(gdnn_write_class_weights(loss, positive(random_tensor(SHAPE(7)))));
    const result usual = result_of(loss, y, target, weights);
    OK(gdnn_loss_set(loss, GDNN_CLASS_AXIS, axis));
    const result moved =
        result_of(loss, permuted(y, order), soft ? permuted(target, order) : target, weights);
    expect_near(moved.value, usual.value, 1e-5, "the loss", 0);
    expect_close(moved.dy, permuted(usual.dy, order), 1e-6);
}

TEST_EACH(targets_and_weights_in_doubles_give_the_bits_of_floats, 4) {
    const int64_t inner = _i % 2 ? 300 : 1;
    gdnn_loss *loss = KEEP(_i < 2 ? gdnn_cross_entropy(ctx) : gdnn_binary_cross_entropy(ctx));
    const gdnn_tensor *y = random_tensor(SHAPE(5, 21, inner)), *weights = random_tensor(SHAPE(5));
    const gdnn_tensor *target = positive(random_tensor(SHAPE(5, 21, inner)));
    FOR_EACH_ISA(isa) {
        const result narrow = result_of(loss, y, target, weights);
        const result wide = result_of(loss, as_doubles(y), as_doubles(target), as_doubles(weights));
        ck_assert(wide.value == narrow.value);
        expect_equal(wide.dy, narrow.dy);
    }
}

TEST_EACH(an_ignored_label_may_be_a_class_or_any_other_number, 3) {
    const void *labels[] = {(int32_t[]){0, 1}, (int64_t[]){-5, 1}, (uint8_t[]){255, 1}};
    gdnn_loss *loss = KEEP(gdnn_cross_entropy(ctx));
    OK(gdnn_loss_set(loss, GDNN_IGNORE_INDEX, ((double[]){0, -5, 255})[_i]));
    const result r = result_of(loss, tensor_of((float[]){3, -1, 2, 2}, SHAPE(2, 2)),
                               KEEP(gdnn_tensor_wrap_const(ctx, GDNN_I32 + _i, SHAPE(2), labels[_i])), NULL);
    expect_near(r.value, log(2), 1e-7, "the loss", 0);
    expect_equal(r.dy, tensor_of((float[]){0, 0, 0.5F, -0.5F}, SHAPE(2, 2)));
}

/* (batch, classes, inner), for each of the kernel's paths. */
static const int64_t shapes[][3] = {{1, 3, 1}, {40, 3, 1}, {40, 20, 1}, {2, 3, 20}};

TEST_EACH(classes_may_be_masked_by_minus_infinity, 2 * COUNT(shapes)) {
    const int64_t *shape = shapes[_i / 2];
    gdnn_tensor *y = random_tensor(3, shape), *probabilities = random_tensor(3, shape);
    for (int64_t i = 0; i < gdnn_tensor_count(y); i++) {
        const int64_t class = i / shape[2] % shape[1];
        floats(y)[i] = class < 2 ? 7 : -INFINITY;
        floats(probabilities)[i] = class == 0;
    }
    gdnn_loss *loss = KEEP(gdnn_cross_entropy(ctx));
    OK(gdnn_loss_set(loss, GDNN_REDUCTION, GDNN_SUM));
    FOR_EACH_ISA(isa) {
        const result r =
            result_of(loss, y, _i % 2 ? probabilities : random_indices(1, SHAPE(shape[0], shape[2])), NULL);
        expect_near(r.value, log(2) * (double)(shape[0] * shape[2]), 1e-6, "the loss", isa);
        for (int64_t i = 0; i < gdnn_tensor_count(y); i++)
            expect_near(floats(r.dy)[i], (floats(y)[i] > 0 ? 0.5 : 0) - floats(probabilities)[i], 0, "dy", i);
    }
}

TEST(binary_cross_entropy_does_not_overflow) {
    gdnn_loss *loss = KEEP(gdnn_binary_cross_entropy(ctx));
    FOR_EACH_ISA(isa) {
        const result r = result_of(loss, tensor_of((float[]){1000, -1000, 1000, -1000}, SHAPE(4)),
                                   tensor_of((float[]){0, 1, 1, 0}, SHAPE(4)), NULL);
        ck_assert(r.value == 500);
        expect_equal(r.dy, tensor_of((float[]){0.25F, -0.25F, 0, 0}, SHAPE(4)));
    }
}

TEST(l1_has_no_slope_where_y_is_the_target) {
    const gdnn_tensor *y = random_tensor(SHAPE(20));
    ck_assert(all_equal_to(result_of(KEEP(gdnn_l1(ctx)), y, y, NULL).dy, 0));
}

TEST(class_weights_are_copied_kept_after_a_refusal_and_removed_by_null) {
    gdnn_loss *loss = KEEP(gdnn_cross_entropy(ctx));
    gdnn_tensor *weights = tensor_of((float[]){3, 1}, SHAPE(2));
    const gdnn_tensor *y = tensor_of((float[]){0, 0}, SHAPE(1, 2)), *label = random_indices(1, SHAPE(1));
    OK(gdnn_loss_set(loss, GDNN_REDUCTION, GDNN_SUM) || gdnn_write_class_weights(loss, weights));
    floats(weights)[1] = -1;
    FAILS(gdnn_write_class_weights(loss, weights), GDNN_INVALID_ARGUMENT, "class 1: a weight must be");
    FAILS(gdnn_write_class_weights(loss, y), GDNN_SHAPE_MISMATCH, "(classes), got (1, 2)");
    FAILS(gdnn_write_class_weights(loss, label), GDNN_INVALID_ARGUMENT, "F32 or F64");
    FAILS(gdnn_write_class_weights(KEEP(gdnn_mse(ctx)), weights), GDNN_INVALID_ARGUMENT,
          "do not apply to mse");
    floats(weights)[0] = floats(weights)[1] = 9;
    allocator.fail_at = allocator.calls;
    FAILS(gdnn_write_class_weights(loss, weights), GDNN_OUT_OF_MEMORY, "the class weights");
    expect_near(result_of(loss, y, label, NULL).value, 3 * log(2), 1e-7, "the loss", 0);
    FAILS(gdnn_loss_eval(loss, random_tensor(SHAPE(1, 3)), label, NULL, NULL), GDNN_SHAPE_MISMATCH,
          "2 class weights for 3 classes");
    OK(gdnn_write_class_weights(loss, NULL));
    expect_near(result_of(loss, y, label, NULL).value, log(2), 1e-7, "the loss", 1);
}

TEST(what_does_not_fit_y_is_refused) {
    gdnn_loss *loss = KEEP(gdnn_cross_entropy(ctx));
    gdnn_tensor *y = random_tensor(SHAPE(2, 3)), *labels = random_indices(3, SHAPE(2)), *dy = empty_tensor();
    gdnn_tensor *scalar = random_tensor(0, NULL), *weights = random_tensor(SHAPE(2));
    FAILS(gdnn_loss_eval(loss, y, weights, NULL, dy), GDNN_INVALID_ARGUMENT, "must hold indices");
    FAILS(gdnn_loss_eval(loss, y, random_tensor(SHAPE(2, 4)), NULL, dy), GDNN_SHAPE_MISMATCH,
          "probabilities");
    FAILS(gdnn_loss_eval(loss, weights, labels, NULL, dy), GDNN_SHAPE_MISMATCH, "(batch, classes, ...)");
    FAILS(gdnn_loss_eval(loss, random_tensor(SHAPE(0, 3)), labels, NULL, dy), GDNN_SHAPE_MISMATCH, "empty");
    FAILS(gdnn_loss_eval_weighted(loss, y, labels, y, NULL, dy), GDNN_SHAPE_MISMATCH,
          "the weights must have shape (2)");
    FAILS(gdnn_loss_eval_weighted(loss, y, labels, weights, NULL, weights), GDNN_INVALID_ARGUMENT,
          "overlaps the weights");
    FAILS(gdnn_loss_eval_weighted(KEEP(gdnn_l1(ctx)), scalar, scalar, weights, NULL, dy), GDNN_SHAPE_MISMATCH,
          "no batch axis");
    const int32_t bad_axes[] = {0, 2, -2, -3};
    for (int i = 0; i < COUNT(bad_axes); i++) {
        OK(gdnn_loss_set(loss, GDNN_CLASS_AXIS, bad_axes[i]));
        FAILS(gdnn_loss_eval(loss, y, labels, NULL, dy), GDNN_SHAPE_MISMATCH, "the classes on axis");
    }
    expect_shape(dy, SHAPE(0));
}

TEST(settings_out_of_range_are_refused) {
    gdnn_loss *loss = KEEP(gdnn_cross_entropy(ctx));
    FAILS(gdnn_loss_set(loss, GDNN_LABEL_SMOOTHING, 1.5), GDNN_INVALID_ARGUMENT, "from 0 to 1");
    FAILS(gdnn_loss_set(loss, GDNN_IGNORE_INDEX, 0x1p32), GDNN_INVALID_ARGUMENT, "32-bit integer");
    FAILS(gdnn_loss_set(loss, GDNN_CLASS_AXIS, 0.5), GDNN_INVALID_ARGUMENT, "32-bit integer");
    FAILS(gdnn_loss_set(KEEP(gdnn_huber(ctx)), GDNN_HUBER_DELTA, 0), GDNN_INVALID_ARGUMENT, "positive");
    double ignored;
    OK(gdnn_loss_get(loss, GDNN_IGNORE_INDEX, &ignored));
    ck_assert(ignored == -100);
}

/* The sizes are refused before any element is read. */
TEST(more_classes_than_an_index_holds_are_refused) {
    float first = 0;
    const gdnn_tensor *y = KEEP(gdnn_tensor_wrap(ctx, GDNN_F32, SHAPE(1, (int64_t)1 << 31), &first));
    FAILS(gdnn_loss_eval(KEEP(gdnn_cross_entropy(ctx)), y, random_indices(1, SHAPE(1)), NULL, NULL),
          GDNN_INVALID_ARGUMENT, "limit of 2^31 - 1");
    FAILS(gdnn_argmax(y, empty_tensor()), GDNN_SHAPE_MISMATCH, "2^31 - 1 classes");
}
