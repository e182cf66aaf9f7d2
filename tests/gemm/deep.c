/* Products that are cut along their depth, as a dense layer meets them: the weight gradient of a tall batch,
 * and the forward product of a very wide input. */
#include "gemm/gemm.h"
#include "support/machine.h"
#include "support/properties.h"

#include <math.h>

static const struct size {
    int64_t rows, inputs, outputs;
} sizes[] = {
    {256, 16, 16}, {1001, 17, 33}, {4099, 5, 70}, {700, 70, 130}, {2500, 40, 3},  {33000, 1, 2}, /* tall */
    {1, 8192, 64}, {5, 8209, 17},  {3, 16500, 1}, {7, 9000, 10},  {2, 70001, 20},                /* wide */
};

static gdnn_layer *make_model(gdnn_context *context, int row) {
    return CHAIN(context, gdnn_dense(context, sizes[row].inputs, sizes[row].outputs, NULL),
                 gdnn_tanh(context));
}

TEST_EACH(each_size_is_cut, COUNT(sizes)) {
    const struct size s = sizes[_i];
    ck_assert(gdnn_gemm_partials(s.inputs, s.outputs, s.rows) ||
              gdnn_gemm_forward_partials(s.rows, s.outputs, s.inputs));
}

/* Gives y and `times` the flat gradient, from sums in float64. */
static void work_out(struct size s, const float *weights, const float *x, const float *dy, int times,
                     float *y, double *gradient) {
    const int64_t biases = s.outputs * s.inputs;
    for (int64_t at = 0; at < s.rows * s.outputs; at++) {
        const int64_t j = at % s.outputs;
        const float *row = x + at / s.outputs * s.inputs;
        double sum = weights[biases + j];
        for (int64_t k = 0; k < s.inputs; k++)
            sum += (double)row[k] * weights[j * s.inputs + k];
        y[at] = (float)tanh(sum);
        const double delta = times * (1 - tanh(sum) * tanh(sum)) * dy[at];
        gradient[biases + j] += delta;
        for (int64_t k = 0; k < s.inputs; k++)
            gradient[j * s.inputs + k] += delta * row[k];
    }
}

TEST_EACH(results_and_accumulated_gradients_match_float64, COUNT(sizes)) {
    const struct size s = sizes[_i];
    const int64_t count = (s.inputs + 1) * s.outputs;
    OK(gdnn_context_set(ctx, GDNN_THREADS, 3));
    gdnn_layer *model = KEEP(make_model(ctx, _i));
    gdnn_tensor *x =
        KEEP(gdnn_tensor_wrap(ctx, GDNN_F32, SHAPE(s.rows, s.inputs), fenced_floats(0, s.rows * s.inputs)));
    gdnn_tensor *dy = random_tensor(SHAPE(s.rows, s.outputs)), *y = empty_tensor();
    gdnn_tensor *exact_y = random_tensor(SHAPE(s.rows, s.outputs));
    double *exact = gdnn_tensor_data(KEEP(gdnn_tensor_create(ctx, GDNN_F64, SHAPE(count)))), squares = 0;
    work_out(s, floats(flat_parameters(model)), floats(x), floats(dy), 2, floats(exact_y), exact);
    for (int64_t i = 0; i < count; i++)
        squares += exact[i] * exact[i];
    gdnn_net *net = KEEP(gdnn_net_create(ctx, model));
    FOR_EACH_ISA(isa) {
        OK(gdnn_forward(net, x, y) || gdnn_backward(net, dy, NULL) || gdnn_backward(net, dy, NULL));
        expect_close(y, exact_y, 1e-5);
        const float *gradient = floats(flat_gradients(model));
        for (int64_t i = 0; i < count; i++)
            expect_near(gradient[i], exact[i], 1e-4, "the gradient", i);
        double norm; /* would show anything left in the panels' padding */
        OK(gdnn_clip_gradient_norm(model, 1e9, &norm) || gdnn_discard_gradients(model));
        expect_near(norm, sqrt(squares), 1e-5, "the norm", 0);
    }
}

TEST_EACH(training_gives_the_same_bits_everywhere, COUNT(sizes)) {
    expect_same_bits(make_model, _i, 1,
                     (gdnn_tensor *[]){random_tensor(SHAPE(sizes[_i].rows, sizes[_i].inputs))});
}

TEST_EACH(a_wide_row_has_the_same_bits_in_any_batch, 2) {
    gdnn_net *net = KEEP(gdnn_net_create(ctx, KEEP(gdnn_dense(ctx, 9000, _i ? 3 : 40, NULL))));
    gdnn_tensor *x = random_tensor(SHAPE(23, 9000)), *all = empty_tensor(), *one = empty_tensor();
    OK(gdnn_context_set(ctx, GDNN_GEMM_BACKEND, GDNN_BACKEND_BUILTIN));
    OK(gdnn_predict(net, x, all) || gdnn_predict(net, tensor_of(floats(x), SHAPE(1, 9000)), one));
    expect_equal(one, tensor_of(floats(all), 2, gdnn_tensor_shape(one)));
}

/* How deep a product is cut rests on the batch, and the room for its pieces must follow. */
TEST(no_batch_within_the_reserved_one_allocates) {
    gdnn_net *net = KEEP(gdnn_net_create(ctx, KEEP(gdnn_dense(ctx, 17, 33, NULL))));
    float *inputs = fenced_floats(0, 1100 * 17), *outputs = fenced_floats(1, 1100 * 33);
    gdnn_tensor *x = KEEP(gdnn_tensor_wrap(ctx, GDNN_F32, SHAPE(1100, 17), inputs));
    gdnn_tensor *y = KEEP(gdnn_tensor_wrap(ctx, GDNN_F32, SHAPE(1100, 33), outputs));
    OK(gdnn_net_reserve(net, 1, (const gdnn_tensor *[]){x}, 0));
    const int64_t allocations = allocator.calls;
    for (int64_t rows = 1; rows <= 1100; rows += 73)
        OK(gdnn_tensor_rebind(x, SHAPE(rows, 17), inputs) ||
           gdnn_tensor_rebind(y, SHAPE(rows, 33), outputs) || gdnn_forward(net, x, y) ||
           gdnn_backward(net, y, NULL));
    ck_assert_int_eq(allocator.calls, allocations);
}
