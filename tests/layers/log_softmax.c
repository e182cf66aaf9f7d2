#include "layers/passes.h"

static void expect_rows(gdnn_layer *layer, int64_t rows, int64_t width) {
    float *x = fenced_floats(0, rows * width);
    for (int64_t i = 0; i < rows * width; i++)
        x[i] *= 8;
    const round_trip trip =
        run_round_trip(layer, KEEP(gdnn_tensor_wrap(ctx, GDNN_F32, SHAPE(rows, width), x)), 0);
    for (int64_t start = 0; start < rows * width; start += width) {
        double exponentials = 0, dy_sum = 0;
        for (int64_t i = start; i < start + width; i++) {
            exponentials += exp((double)x[i]);
            dy_sum += floats(trip.dy)[i];
        }
        for (int64_t i = start; i < start + width; i++) {
            const double y = x[i] - log(exponentials);
            expect_near(floats(trip.y)[i], y, 1e-6, "y", i);
            expect_near(floats(trip.dx)[i], floats(trip.dy)[i] - exp(y) * dy_sum, 2e-6, "dx", i);
        }
    }
}

TEST(forward_and_backward_match_float64_at_each_remainder) {
    gdnn_layer *layer = KEEP(gdnn_log_softmax(ctx));
    FOR_EACH_ISA(isa) {
        for (int64_t size = 1; size <= 33; size++)
            expect_rows(layer, 34 - size, size);
        expect_rows(layer, 19, 300);
        expect_rows(layer, 2, 2100);
    }
}

TEST(huge_and_masked_logits_keep_their_logarithms) {
    FOR_EACH_ISA(isa) {
        const gdnn_tensor *x = tensor_of((float[]){1000, 0, -1000, -INFINITY}, SHAPE(4));
        const round_trip trip = run_round_trip(KEEP(gdnn_log_softmax(ctx)), x, 0);
        expect_equal(trip.y, tensor_of((float[]){0, -1000, -2000, -INFINITY}, SHAPE(4)));
        ck_assert(floats(trip.dx)[3] == floats(trip.dy)[3]);
    }
}

TEST(nan_spoils_its_own_row_alone) {
    const float *y =
        floats(prediction_of(KEEP(gdnn_log_softmax(ctx)), tensor_of((float[]){NAN, 1, 2, 2}, SHAPE(2, 2))));
    ck_assert(isnan(y[0]) && isnan(y[1]));
    expect_near(y[3], -log(2), 1e-7, "y", 3);
}

static gdnn_layer *classifier(gdnn_context *context, int row) {
    return CHAIN(context, gdnn_dense(context, 8, 45, NULL), gdnn_log_softmax(context));
}

TEST(the_bits_depend_on_neither_kernels_nor_threads) {
    expect_same_bits(classifier, 0, 1, (gdnn_tensor *[]){random_tensor(SHAPE(30, 50, 8))});
}
