/* Mean squared error, and cross-entropy on class indices. */
#include "support/machine.h"

#include <math.h>

enum { MSE, CROSS_ENTROPY };

static gdnn_loss *make(int kind) {
    gdnn_loss *loss = kind == MSE ? gdnn_mse(ctx) : gdnn_cross_entropy(ctx);
    return KEEP(loss);
}

/* The loss of one row, with element `moved` shifted by `step`. */
static double exact_row(int kind, const gdnn_tensor *y, const gdnn_tensor *target, int64_t row, int64_t moved,
                        double step) {
    const int64_t width = gdnn_tensor_shape(y)[1];
    double sum = 0, at_label = 0;
    for (int64_t j = 0; j < width; j++) {
        const double value = floats(y)[row * width + j] + (j == moved ? step : 0);
        sum += kind == MSE ? pow(value - floats(target)[row * width + j], 2) : exp(value);
        if (kind != MSE && j == ((int32_t *)gdnn_tensor_data(target))[row]) at_label = value;
    }
    return kind == MSE ? sum : log(sum) - at_label;
}

static void expect_loss(int kind, gdnn_loss *loss, bool mean, double scale, int64_t rows, int64_t width) {
    gdnn_tensor *y =
        KEEP(gdnn_tensor_wrap(ctx, GDNN_F32, SHAPE(rows, width), fenced_floats(0, rows * width)));
    gdnn_tensor *dy =
        KEEP(gdnn_tensor_wrap(ctx, GDNN_F32, SHAPE(rows, width), fenced_floats(1, rows * width)));
    gdnn_tensor *target =
        kind == MSE ? random_tensor(SHAPE(rows, width)) : random_indices(width, SHAPE(rows));
    const double factor = scale / (mean ? (double)gdnn_tensor_count(target) : 1);
    double value, alone, sum = 0;
    OK(gdnn_loss_eval(loss, y, target, &value, dy));
    OK(gdnn_loss_eval(loss, y, target, &alone, NULL));
    for (int64_t i = 0; i < rows; i++) {
        sum += exact_row(kind, y, target, i, -1, 0);
        for (int64_t j = (width - 1) % (1 + width / 40); j < width; j += 1 + width / 40) {
            const double rise =
                exact_row(kind, y, target, i, j, 1e-4) - exact_row(kind, y, target, i, j, -1e-4);
            expect_near(floats(dy)[i * width + j] / factor, rise / 2e-4, 1e-6, "dy", i * width + j);
        }
    }
    expect_near(value, factor * sum, 1e-6, "the loss of width", width);
    expect_near(alone, value, 0, "the loss alone", width);
}

TEST_EACH(value_matches_float64_and_gradient_matches_differences, 4) {
    const int kind = _i % 2;
    const bool mean = _i < 2;
    gdnn_loss *loss = make(kind);
    if (!mean) {
        OK(gdnn_loss_set(loss, GDNN_REDUCTION, GDNN_SUM));
        OK(gdnn_loss_set(loss, GDNN_LOSS_SCALE, 0.5));
    }
    FOR_EACH_ISA(isa) {
        for (int64_t size = 1; size <= 33; size++) {
            expect_loss(kind, loss, mean, mean ? 1 : 0.5, 1, size);
            expect_loss(kind, loss, mean, mean ? 1 : 0.5, size, 3);
        }
        expect_loss(kind, loss, mean, mean ? 1 : 0.5, 600, 10);
        expect_loss(kind, loss, mean, mean ? 1 : 0.5, 3, 1100);
    }
}

TEST_EACH(huge_logits_do_not_overflow_with_labels_of_any_type, 3) {
    const void *labels[] = {(int32_t[]){2}, (int64_t[]){2}, (uint8_t[]){2}};
    gdnn_tensor *target = KEEP(gdnn_tensor_wrap_const(ctx, GDNN_I32 + _i, SHAPE(1), labels[_i]));
    FOR_EACH_ISA(isa) {
        double value, logits[] = {1000, 0, -1000}, dy[3];
        OK(gdnn_loss_eval(make(CROSS_ENTROPY), KEEP(gdnn_tensor_wrap(ctx, GDNN_F64, SHAPE(1, 3), logits)),
                          target, &value, KEEP(gdnn_tensor_wrap(ctx, GDNN_F64, SHAPE(1, 3), dy))));
        ck_assert(value == 2000 && dy[0] == 1 && dy[1] == 0 && dy[2] == -1);
    }
}

TEST_EACH(a_loss_that_is_not_finite_fills_the_gradient_with_nan, 2) {
    gdnn_tensor *y = random_tensor(SHAPE(3, 4)), *dy = empty_tensor();
    floats(y)[5] = NAN;
    double value;
    OK(gdnn_loss_eval(make(_i), y, _i == MSE ? random_tensor(SHAPE(3, 4)) : random_indices(4, SHAPE(3)),
                      &value, dy));
    ck_assert(isnan(value) && isnan(floats(dy)[0]) && isnan(floats(dy)[11]));
}

TEST(bad_targets_are_refused_before_anything_changes) {
    gdnn_loss *mse = make(MSE), *entropy = make(CROSS_ENTROPY);
    gdnn_tensor *y = random_tensor(SHAPE(3, 1)), *dy = empty_tensor(), *labels = random_indices(1, SHAPE(3));
    FAILS(gdnn_loss_eval(mse, y, random_tensor(SHAPE(3)), NULL, dy), GDNN_SHAPE_MISMATCH, "(3)");
    FAILS(gdnn_loss_eval(mse, y, NULL, NULL, dy), GDNN_INVALID_ARGUMENT, "target");
    FAILS(gdnn_loss_eval(mse, y, y, NULL, y), GDNN_INVALID_ARGUMENT, "overlaps");
    FAILS(gdnn_loss_eval(entropy, y, random_indices(1, SHAPE(4)), NULL, dy), GDNN_SHAPE_MISMATCH, "(4)");
    for (int32_t label = -1; label <= 1; label += 2) {
        ((int32_t *)gdnn_tensor_data(labels))[2] = label;
        FAILS(gdnn_loss_eval(entropy, y, labels, NULL, dy), GDNN_INVALID_ARGUMENT, "position 2");
    }
    gdnn_tensor *wide =
        KEEP(gdnn_tensor_wrap(ctx, GDNN_I64, SHAPE(3), ((int64_t[]){0, 0, (int64_t)1 << 32})));
    FAILS(gdnn_loss_eval(entropy, y, wide, NULL, dy), GDNN_INVALID_ARGUMENT, "4294967296");
    FAILS(gdnn_loss_set(mse, GDNN_LABEL_SMOOTHING, 0.1), GDNN_INVALID_ARGUMENT, "does not apply");
    FAILS(gdnn_loss_set(mse, GDNN_REDUCTION, 2), GDNN_INVALID_ARGUMENT, "GDNN_REDUCTION");
    expect_shape(dy, SHAPE(0));
}
