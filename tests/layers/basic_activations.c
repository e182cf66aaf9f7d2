#include "layers/passes.h"

enum { RELU, SIGMOID, TANH, SOFTMAX, KINDS };
static gdnn_layer *(*const makers[KINDS])(gdnn_context *) = {gdnn_relu, gdnn_sigmoid, gdnn_tanh,
                                                             gdnn_softmax};

static double exact_output(int kind, const float *row, int64_t width, int64_t j) {
    if (kind == RELU) return fmax(row[j], 0);
    if (kind == SIGMOID) return sigmoid(row[j]);
    if (kind == TANH) return tanh((double)row[j]);
    double sum = 0;
    for (int64_t other = 0; other < width; other++)
        sum += exp((double)row[other] - row[j]);
    return 1 / sum;
}

static void expect_row(int kind, int64_t width, const float *x, const float *y, const float *dy,
                       const float *dx) {
    double mean = 0;
    for (int64_t j = 0; j < width; j++)
        mean += (double)y[j] * dy[j];
    for (int64_t j = 0; j < width; j++) {
        const double value = exact_output(kind, x, width, j);
        const double gradients[KINDS] = {value > 0 ? dy[j] : 0, dy[j] * value * (1 - value),
                                         dy[j] * (1 - value * value), value * (dy[j] - mean)};
        expect_near(y[j], value, 3e-7, "y", j);
        expect_near(dx[j], gradients[kind], 5e-7, "dx", j);
    }
}

static gdnn_tensor *fenced_tensor(int fence, int64_t rows, int64_t width) {
    return KEEP(gdnn_tensor_wrap(ctx, GDNN_F32, SHAPE(rows, width), fenced_floats(fence, rows * width)));
}

TEST_EACH(values_and_gradients_match_float64_at_every_width, KINDS) {
    gdnn_net *net = KEEP(gdnn_net_create(ctx, KEEP(makers[_i](ctx))));
    FOR_EACH_ISA(isa) {
        for (int64_t width = 1; width < 300; width += width < 35 ? 1 : 131) {
            const int64_t rows = width % 2 ? 1 : 19;
            gdnn_tensor *x = fenced_tensor(0, rows, width), *y = fenced_tensor(1, rows, width);
            gdnn_tensor *dy = fenced_tensor(2, rows, width), *dx = fenced_tensor(3, rows, width);
            for (int64_t i = 0; i < rows * width; i++)
                floats(x)[i] *= 8;
            OK(gdnn_forward(net, x, y));
            OK(gdnn_backward(net, dy, dx));
            OK(gdnn_predict(net, x, y));
            for (int64_t at = 0; at < rows * width; at += width)
                expect_row(_i, width, floats(x) + at, floats(y) + at, floats(dy) + at, floats(dx) + at);
        }
    }
}

TEST_EACH(extremes_saturate_and_nan_passes_through, KINDS) {
    static const float expected[KINDS][4] = {{1e30F, 1000, 0, 0}, {1, 1, 0, 0}, {1, 1, -1, -1}, {1, 0, 0, 0}};
    gdnn_net *net = KEEP(gdnn_net_create(ctx, KEEP(makers[_i](ctx))));
    gdnn_net *fused =
        KEEP(gdnn_net_create(ctx, KEEP(CHAIN(ctx, gdnn_dense(ctx, 2, 2, NULL), makers[_i](ctx)))));
    gdnn_tensor *y = empty_tensor();
    FOR_EACH_ISA(isa) {
        OK(gdnn_predict(net, tensor_of((float[]){1e30F, 1000, -1000, -INFINITY}, SHAPE(4)), y));
        expect_equal(y, tensor_of(expected[_i], SHAPE(4)));
        for (int i = 0; i < 2; i++) {
            OK(gdnn_predict(i ? fused : net, tensor_of((float[]){1, 2, 3, NAN}, SHAPE(2, 2)), y));
            ck_assert(isfinite(floats(y)[1]) && isnan(floats(y)[3]));
        }
    }
}

static gdnn_layer *between_dense_layers(gdnn_context *context, int kind) {
    gdnn_layer *first = gdnn_dense(context, 9, 37, NULL), *second = gdnn_dense(context, 37, 5, NULL);
    return CHAIN(context, makers[kind](context), first, makers[kind](context), second, makers[kind](context));
}

TEST_EACH(gradients_match_differences, KINDS) {
    gdnn_tensor *x = random_tensor(SHAPE(2, 3, 9));
    expect_right_gradients(KEEP(makers[_i](ctx)), 1, &x);
    expect_right_gradients(KEEP(between_dense_layers(ctx, _i)), 1, &x);
}

TEST_EACH(training_gives_the_same_bits, KINDS) {
    gdnn_tensor *x = random_tensor(SHAPE(700, 9));
    expect_same_bits(between_dense_layers, _i, 1, &x);
}
