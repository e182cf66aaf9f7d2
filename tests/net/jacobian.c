/* Jacobians, by repeated backward on one forward in evaluation. */
#include "support/models.h"

#include <math.h>

enum { INPUTS = 4, HIDDEN = 7, OUTPUTS = 3 };

/* dy[o] / dx[i] of dense, batch norm, tanh, dropout and dense, by the chain rule. */
static double exact_slope(gdnn_layer *model, const float *x, int o, int i) {
    const float *first = floats(parameter_of(model, "0.weight")),
                *bias = floats(parameter_of(model, "0.bias"));
    const float *variance = floats(parameter_of(model, "1.running_var")),
                *last = floats(parameter_of(model, "4.weight"));
    double slope = 0;
    for (int h = 0; h < HIDDEN; h++) {
        const double scale = 1 / sqrt(variance[h] + 1e-5);
        double sum = bias[h];
        for (int k = 0; k < INPUTS; k++)
            sum += (double)first[h * INPUTS + k] * x[k];
        slope += last[o * HIDDEN + h] * (1 - pow(tanh(sum * scale), 2)) * scale * first[h * INPUTS + i];
    }
    return slope;
}

TEST(each_backward_gives_a_row_for_every_example_and_leaves_the_model_alone) {
    gdnn_layer *model =
        KEEP(CHAIN(ctx, gdnn_dense(ctx, INPUTS, HIDDEN, NULL), gdnn_batch_norm(ctx, HIDDEN, NULL),
                   gdnn_tanh(ctx), gdnn_dropout(ctx, 0.5), gdnn_dense(ctx, HIDDEN, OUTPUTS, NULL)));
    const float variances[HIDDEN] = {0.5F, 2, 1.25F, 0.75F, 1.5F, 2.5F, 1};
    OK(gdnn_write_parameter(model, "1.running_var", tensor_of(variances, SHAPE(HIDDEN))));
    gdnn_net *net = KEEP(gdnn_net_create(ctx, model));
    const gdnn_tensor *x = random_tensor(SHAPE(2, INPUTS)), *dy = random_tensor(SHAPE(2, OUTPUTS));
    gdnn_tensor *y = empty_tensor(), *dx = random_tensor(SHAPE(2, INPUTS));
    OK(gdnn_forward_many(net, 1, &x, 1, &y, GDNN_EVALUATION));
    for (int o = 0; o < OUTPUTS; o++) {
        for (int k = 0; k < 2 * OUTPUTS; k++)
            floats(dy)[k] = k % OUTPUTS == o;
        const int64_t allocations = allocator.calls;
        OK(gdnn_backward_many(net, 1, &dy, 1, &dx, GDNN_NO_PARAMETER_GRADIENTS));
        ck_assert_int_eq(allocator.calls, allocations);
        for (int k = 0; k < 2 * INPUTS; k++)
            expect_near(floats(dx)[k], exact_slope(model, floats(x) + k - k % INPUTS, o, k % INPUTS), 1e-6,
                        "dx", k);
    }
    ck_assert(all_equal_to(flat_gradients(model), 0) &&
              all_equal_to(parameter_of(model, "1.running_mean"), 0));
}

TEST(discarding_between_backwards_gives_the_jacobian_by_the_parameters) {
    gdnn_layer *dense = KEEP(gdnn_dense(ctx, 2, 2, NULL));
    gdnn_net *net = KEEP(gdnn_net_create(ctx, dense));
    const gdnn_tensor *x = tensor_of((float[]){5, 7}, SHAPE(1, 2));
    const float one_hot[][2] = {{1, 0}, {0, 1}}, rows[][6] = {{5, 7, 0, 0, 1, 0}, {0, 0, 5, 7, 0, 1}};
    OK(gdnn_forward_many(net, 1, &x, 1, (gdnn_tensor *[]){empty_tensor()}, GDNN_EVALUATION));
    for (int o = 0; o < 2; o++) {
        OK(gdnn_discard_gradients(dense) || gdnn_backward(net, tensor_of(one_hot[o], SHAPE(1, 2)), NULL));
        expect_equal(flat_gradients(dense), tensor_of(rows[o], SHAPE(6)));
    }
}
