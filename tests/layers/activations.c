#include "layers/passes.h"

#include <float.h>

static double leaky(double x) {
    return x > 0 ? x : 0.2 * x;
}

static double folding(double x) {
    return x > 0 ? x : -0.5 * x;
}

static double elu(double x) {
    return x > 0 ? x : 1.5 * expm1(x);
}

static double gelu(double x) {
    return x * erfc(-x / M_SQRT2) / 2;
}

static double gelu_tanh(double x) {
    return x * (1 + tanh(sqrt(M_2_PI) * (x + 0.044715 * x * x * x))) / 2;
}

static double silu(double x) {
    return x * sigmoid(x);
}

static double softplus(double x) {
    return log1p(exp(x));
}

static const struct {
    double (*oracle)(double);
    gdnn_layer *(*plain)(gdnn_context *);
    gdnn_layer *(*with_coefficient)(gdnn_context *, double);
    double coefficient;
    double floor, lowest_slope; /* far to the left, it is floor + lowest_slope x */
} functions[] = {
    {leaky, NULL, gdnn_leaky_relu, 0.2, 0, 0.2}, {folding, NULL, gdnn_leaky_relu, -0.5, 0, -0.5},
    {elu, NULL, gdnn_elu, 1.5, -1.5, 0},         {gelu, .plain = gdnn_gelu},
    {gelu_tanh, .plain = gdnn_gelu_tanh},        {silu, .plain = gdnn_silu},
    {softplus, .plain = gdnn_softplus},
};

static gdnn_layer *make(gdnn_context *context, int row) {
    if (functions[row].plain) return functions[row].plain(context);
    return functions[row].with_coefficient(context, functions[row].coefficient);
}

static void expect_oracle(int row, int64_t count) {
    double (*f)(double) = functions[row].oracle;
    gdnn_tensor *x = random_tensor(SHAPE(count));
    for (int64_t i = 0; i < count; i++)
        floats(x)[i] *= i % 3 ? 4 : 30;
    const round_trip trip = run_round_trip(KEEP(make(ctx, row)), x, 0);
    for (int64_t i = 0; i < count; i++) {
        const double at = floats(x)[i], slope = (f(at + 1e-6) - f(at - 1e-6)) / 2e-6;
        expect_near(floats(trip.y)[i], f(at), 3e-7, "y", i);
        expect_near(floats(trip.dx)[i], slope * floats(trip.dy)[i], 5e-7, "dx", i);
    }
}

TEST_EACH(values_and_slopes_match_float64_at_every_remainder, COUNT(functions)) {
    FOR_EACH_ISA(isa) {
        for (int64_t count = 0; count <= 17; count++)
            expect_oracle(_i, count);
        expect_oracle(_i, 20001);
    }
}

TEST_EACH(small_values_keep_their_digits, COUNT(functions)) {
    gdnn_tensor *x = tensor_of((float[]){-1e-20F, -1e-6F, 1e-6F, -3, -5}, SHAPE(5));
    const round_trip trip = run_round_trip(KEEP(make(ctx, _i)), x, 0);
    for (int i = 0; i < 5; i++)
        expect_near(floats(trip.y)[i] / functions[_i].oracle(floats(x)[i]), 1, 1e-6, "the ratio", i);
}

TEST_EACH(huge_inputs_reach_the_limits_and_nan_passes, COUNT(functions)) {
    gdnn_tensor *x =
        tensor_of((float[]){200, 1e13F, FLT_MAX, INFINITY, -200, -1e13F, -FLT_MAX, -INFINITY, NAN}, SHAPE(9));
    FOR_EACH_ISA(isa) {
        const round_trip trip = run_round_trip(KEEP(make(ctx, _i)), x, 0);
        for (int i = 0; i < 8; i++) {
            const double at = floats(x)[i], slope = at > 0 ? 1 : functions[_i].lowest_slope;
            expect_near(floats(trip.y)[i], slope != 0 ? slope * at : functions[_i].floor, 1e-7, "y", i);
            expect_near(floats(trip.dx)[i], slope * floats(trip.dy)[i], 1e-7, "dx", i);
        }
        ck_assert(isnan(floats(trip.y)[8]));
    }
}

static gdnn_layer *between_products(gdnn_context *context, int row) {
    gdnn_layer *first = gdnn_dense(context, 40, 330, NULL), *second = gdnn_dense(context, 330, 19, NULL);
    return CHAIN(context, first, make(context, row), second, gdnn_flatten(context, 1, -1),
                 make(context, row));
}

TEST_EACH(an_epilogue_gives_the_bits_of_the_layer_alone, COUNT(functions)) {
    gdnn_layer *fused = KEEP(between_products(ctx, _i));
    gdnn_layer *apart =
        KEEP(CHAIN(ctx, gdnn_dense(ctx, 40, 330, NULL), gdnn_flatten(ctx, 1, -1), make(ctx, _i),
                   gdnn_flatten(ctx, 1, -1), gdnn_dense(ctx, 330, 19, NULL), make(ctx, _i)));
    OK(gdnn_write_flat_parameters(apart, flat_parameters(fused)));
    gdnn_tensor *x = random_tensor(SHAPE(23, 40)), *y = empty_tensor(), *dx = empty_tensor();
    const round_trip trip = run_round_trip(fused, x, 0);
    gdnn_net *net = KEEP(gdnn_net_create(ctx, apart));
    OK(gdnn_forward(net, x, y) || gdnn_backward(net, trip.dy, dx));
    expect_equal(y, trip.y);
    expect_equal(dx, trip.dx);
}

TEST_EACH(gradients_match_differences, COUNT(functions)) {
    gdnn_tensor *x = random_tensor(SHAPE(3, 40));
    expect_right_gradients(KEEP(between_products(ctx, _i)), 1, &x);
}

TEST_EACH(training_gives_the_same_bits, COUNT(functions)) {
    gdnn_tensor *x = random_tensor(SHAPE(150, 40));
    expect_same_bits(between_products, _i, 1, &x);
}

TEST(a_coefficient_must_be_finite) {
    REFUSED(gdnn_leaky_relu(ctx, NAN), GDNN_INVALID_ARGUMENT, "leaky_relu: slope must be finite");
    REFUSED(gdnn_elu(ctx, 1e300), GDNN_INVALID_ARGUMENT, "elu: alpha must be finite");
}
