#include "support/properties.h"

#include "net/net.h"

#include <math.h>

#define SAMPLES 24

typedef struct probe {
    gdnn_layer *model;
    gdnn_net *net;
    int32_t input_count;
    const gdnn_tensor *const *inputs;
    gdnn_tensor *y, *dy;
} probe;

static void run_forward(const probe *p) {
    p->net->random_position = 0; /* the same dropout each time */
    OK(gdnn_forward_many(p->net, p->input_count, p->inputs, 1, &p->y, 0));
}

/* y . dy, with one element of an input, or of the parameter `name`, moved. */
static double projection(const probe *p, const char *name, gdnn_tensor *tensor, int64_t i, float value) {
    floats(tensor)[i] = value;
    if (name) OK(gdnn_write_parameter(p->model, name, tensor));
    run_forward(p);
    double sum = 0;
    for (int64_t j = 0; j < gdnn_tensor_count(p->y); j++)
        sum += (double)floats(p->y)[j] * floats(p->dy)[j];
    return sum;
}

/* A kink may lie within a step, so the gradient has to match the difference at one of several. */
static void compare_gradient(const probe *p, const char *name, gdnn_tensor *tensor,
                             const gdnn_tensor *gradient) {
    static const float steps[] = {0x1p-7F, 0x1p-9F, 0x1p-5F, 0x1p-11F, 0x1p-13F};
    const int64_t count = gdnn_tensor_count(tensor);
    ck_assert_int_eq(gdnn_tensor_count(gradient), count);
    double scale = 0.05;
    for (int64_t i = 0; i < count; i++)
        scale = fmax(scale, fabsf(floats(gradient)[i]));
    for (int64_t sample = 0; sample < count && sample < SAMPLES; sample++) {
        const int64_t i = count <= SAMPLES ? sample : sample ? random_below(count) : count - 1;
        const float value = floats(tensor)[i], actual = floats(gradient)[i];
        double slope = NAN;
        for (int s = 0; s < COUNT(steps) && !(fabs(slope - actual) <= 5e-3 * scale); s++)
            slope = (projection(p, name, tensor, i, value + steps[s]) -
                     projection(p, name, tensor, i, value - steps[s])) /
                    (2 * steps[s]);
        projection(p, name, tensor, i, value);
        ck_assert_msg(fabs(slope - actual) <= 5e-3 * scale,
                      "the gradient of %s[%lld] is %g, but differences give %g", name ? name : "an input",
                      (long long)i, actual, slope);
    }
}

void expect_right_gradients(gdnn_layer *model, int32_t input_count, gdnn_tensor *const *inputs) {
    probe p = {model,          KEEP(gdnn_net_create(ctx, model)),
               input_count,    (const gdnn_tensor *const *)inputs,
               empty_tensor(), NULL};
    run_forward(&p);
    p.dy = random_tensor(gdnn_tensor_rank(p.y), gdnn_tensor_shape(p.y));
    gdnn_tensor *dx[GDNN_MAX_PORTS];
    for (int32_t i = 0; i < input_count; i++)
        dx[i] = gdnn_tensor_dtype(inputs[i]) == GDNN_F32 ? empty_tensor() : NULL;
    OK(gdnn_discard_gradients(model));
    OK(gdnn_backward_many(p.net, 1, (const gdnn_tensor *[]){p.dy}, input_count, dx, 0));
    for (int32_t i = 0; i < input_count; i++)
        if (dx[i]) compare_gradient(&p, NULL, inputs[i], dx[i]);
    int64_t count;
    OK(gdnn_parameter_count(model, &count));
    gdnn_tensor *values = empty_tensor(), *gradient = empty_tensor();
    for (int64_t i = 0; i < count; i++) {
        const char *name;
        OK(gdnn_parameter_name(model, i, &name));
        OK(gdnn_read_parameter(model, name, values));
        OK(gdnn_read_gradient(model, name, gradient));
        compare_gradient(&p, name, values, gradient);
    }
    OK(gdnn_discard_gradients(model));
}

typedef struct setup {
    int64_t kernels, threads;
    bool fused;
} setup;

typedef struct outcome {
    gdnn_tensor *weights, *y;
} outcome;

static void expect_all_moved(gdnn_layer *model, const gdnn_tensor *before, const gdnn_tensor *after) {
    gdnn_tensor *values = empty_tensor();
    const char *name;
    for (int64_t i = 0, at = 0; at < gdnn_tensor_count(after); i++, at += gdnn_tensor_count(values)) {
        OK(gdnn_parameter_name(model, i, &name));
        OK(gdnn_read_parameter(model, name, values));
        ck_assert_msg(
            memcmp(floats(before) + at, floats(after) + at, gdnn_tensor_count(values) * sizeof(float)),
            "%s did not move", name);
    }
}

static outcome train(gdnn_context *own, gdnn_layer *model, bool fused, int32_t count,
                     const gdnn_tensor *const *inputs) {
    gdnn_net *net = KEEP(gdnn_net_create(own, model));
    gdnn_loss *loss = KEEP(gdnn_mse(own));
    gdnn_optimizer *adam = KEEP(gdnn_adam(own, model, 1e-2));
    gdnn_tensor *y = empty_tensor(), *before = flat_parameters(model);
    ck_assert_msg(!gdnn_net_reserve(net, count, inputs, 0) && !gdnn_predict_many(net, count, inputs, 1, &y),
                  "%s", gdnn_error_message(own));
    gdnn_tensor *target = random_tensor(gdnn_tensor_rank(y), gdnn_tensor_shape(y));
    gdnn_tensor *dy = random_tensor(gdnn_tensor_rank(y), gdnn_tensor_shape(y));
    for (int64_t i = 0; i < gdnn_tensor_count(target); i++)
        floats(target)[i] = (float)(i * 7 % 11) / 11;

    const int64_t allocations = allocator.calls;
    for (int step = 0; step < 3; step++) {
        bool failed = fused ? gdnn_train_step_many(net, loss, adam, count, inputs, target, NULL, NULL)
                            : gdnn_forward_many(net, count, inputs, 1, &y, 0) ||
                                  gdnn_loss_eval(loss, y, target, NULL, dy) || gdnn_backward(net, dy, NULL) ||
                                  gdnn_optimizer_step(adam);
        ck_assert_msg(!failed, "%s", gdnn_error_message(own));
    }
    OK(gdnn_predict_many(net, count, inputs, 1, &y));
    ck_assert_int_eq(allocator.calls, allocations);
    outcome result = {flat_parameters(model), y};
    expect_all_moved(model, before, result.weights);
    return result;
}

void expect_same_bits(model_maker *make, int row, int32_t input_count, gdnn_tensor *const *inputs) {
    static const setup setups[] = {
        {GDNN_KERNELS_BEST, 1, true},  {GDNN_KERNELS_BEST, 1, false}, {GDNN_KERNELS_BEST, 2, true},
        {GDNN_KERNELS_BEST, 5, false}, {GDNN_KERNELS_AVX2, 5, true},
    };
    outcome first = {0};
    for (int i = 0; i < COUNT(setups); i++) {
        gdnn_context *own = KEEP(counted_context());
        if (gdnn_context_set(own, GDNN_KERNELS, setups[i].kernels)) continue;
        OK(gdnn_context_set(own, GDNN_THREADS, setups[i].threads));
        OK(gdnn_context_set(own, GDNN_GEMM_BACKEND, GDNN_BACKEND_BUILTIN));
        outcome result = train(own, KEEP(make(own, row)), setups[i].fused, input_count,
                               (const gdnn_tensor *const *)inputs);
        if (!i) first = result;
        expect_equal(result.weights, first.weights);
        expect_equal(result.y, first.y);
    }
}
