/* Average pooling, adaptive pooling and upsampling. */
#include "layers/passes.h"

#include <stdlib.h>

typedef enum kind { SLIDING, ADAPTIVE, UPSAMPLE } kind;

/* A width of 0 makes it 1-D. `size` is the window, the output, or the factor. */
typedef struct problem {
    kind kind;
    int64_t shape[4], size[2], stride[2], padding[2];
} problem;

static const problem problems[] = {
    {SLIDING, {1, 1, 1, 1}, .size = {1, 1}},
    {SLIDING, {3, 83, 7, 9}, .size = {2, 2}},
    {SLIDING, {2, 9, 8, 11}, {2, 3}, {3, 5}, {1, 0}},
    {SLIDING, {5, 64, 23, 21}, {3, 3}, {2, 2}, {1, 1}},
    {SLIDING, {1, 3, 2, 3}, {5, 4}, {1, 1}, {2, 2}},
    {SLIDING, {2, 21, 37}, .size = {4}},
    {SLIDING, {3, 5, 401}, {299}, {50}, {7}},
    {ADAPTIVE, {3, 70, 7, 7}, .size = {1, 1}},
    {ADAPTIVE, {5, 37, 29, 31}, .size = {7, 3}},
    {ADAPTIVE, {2, 6, 3, 5}, .size = {7, 6}},
    {ADAPTIVE, {2, 17, 10}, .size = {4}},
    {ADAPTIVE, {1, 2, 9001}, .size = {1}},
    {UPSAMPLE, {3, 67, 15, 13}, .size = {2, 2}},
    {UPSAMPLE, {2, 5, 3, 1}, .size = {3, 3}},
    {UPSAMPLE, {1, 1, 2, 3}, .size = {1, 1}},
    {UPSAMPLE, {2, 18, 7}, .size = {5}},
};

static gdnn_layer *make(gdnn_context *context, const problem *p) {
    const gdnn_pool_options options = {
        sizeof options, {p->stride[0], p->stride[1]}, {p->padding[0], p->padding[1]}};
    const int64_t *size = p->size;
    if (p->kind == UPSAMPLE) return gdnn_upsample(context, size[0]);
    if (p->kind == ADAPTIVE)
        return p->shape[3] ? gdnn_adaptive_avg_pool2d(context, size[0], size[1])
                           : gdnn_adaptive_avg_pool1d(context, size[0]);
    return p->shape[3] ? gdnn_avg_pool2d(context, size[0], size[1], &options)
                       : gdnn_avg_pool1d(context, size[0], &options);
}

static gdnn_tensor *input_of(const problem *p) {
    return random_tensor(p->shape[3] ? 4 : 3, p->shape);
}

static int64_t stride_of(const problem *p, int axis) {
    return p->stride[axis] ? p->stride[axis] : p->size[axis];
}

static int64_t output_size(const problem *p, int axis) {
    const int64_t inputs = p->shape[2 + axis], size = p->size[axis];
    if (!inputs) return 1;
    if (p->kind == SLIDING) return (inputs + 2 * p->padding[axis] - size) / stride_of(p, axis) + 1;
    return p->kind == ADAPTIVE ? size : inputs * size;
}

/* The inputs that an output averages along one axis, with the padding. */
typedef struct reach {
    int64_t first, end;
} reach;

static reach reach_of(const problem *p, int axis, int64_t output) {
    const int64_t inputs = p->shape[2 + axis], size = p->size[axis];
    if (!inputs) return (reach){0, 1};
    if (p->kind == UPSAMPLE) return (reach){output / size, output / size + 1};
    if (p->kind == ADAPTIVE)
        return (reach){floor((double)output * inputs / size), ceil((output + 1.0) * inputs / size)};
    const int64_t first = output * stride_of(p, axis) - p->padding[axis];
    return (reach){first, first + size};
}

static void expect_oracle(const problem *p) {
    const int64_t height = p->shape[2], width = p->shape[3] ? p->shape[3] : 1;
    const int64_t rows = output_size(p, 0), columns = output_size(p, 1);
    const gdnn_tensor *x = input_of(p);
    const round_trip trip = run_round_trip(KEEP(make(ctx, p)), x, 0);
    expect_shape(trip.y, gdnn_tensor_rank(x), (int64_t[]){p->shape[0], p->shape[1], rows, columns});
    double *dx = calloc(gdnn_tensor_count(x), sizeof *dx);
    for (int64_t at = 0; at < gdnn_tensor_count(trip.y); at++) {
        const reach down = reach_of(p, 0, at / columns % rows), across = reach_of(p, 1, at % columns);
        const double area = (double)(down.end - down.first) * (across.end - across.first);
        double y = 0;
        for (int64_t i = down.first; i < down.end; i++)
            for (int64_t j = across.first; j < across.end; j++) {
                if (i < 0 || i >= height || j < 0 || j >= width) continue;
                const int64_t position = (at / columns / rows * height + i) * width + j;
                y += floats(x)[position] / area;
                dx[position] += floats(trip.dy)[at] / area;
            }
        expect_near(floats(trip.y)[at], y, p->kind == UPSAMPLE ? 0 : 3e-7, "y", at);
    }
    for (int64_t i = 0; i < gdnn_tensor_count(x); i++)
        expect_near(floats(trip.dx)[i], dx[i], 1e-6, "dx", i);
    free(dx);
}

TEST_EACH(outputs_and_gradients_match_float64, COUNT(problems)) {
    FOR_EACH_ISA(isa) {
        expect_oracle(&problems[_i]);
    }
}

TEST_EACH(every_remainder_of_channels_matches_float64, 3) {
    FOR_EACH_ISA(isa) {
        for (int64_t channels = 1; channels <= 33; channels++)
            expect_oracle(&(problem){_i, {2, channels, 5, 3}, .size = {2, 2}});
    }
}

TEST(a_long_mean_keeps_its_digits) {
    gdnn_tensor *x = random_tensor(SHAPE(1, 1, 100000)), *y = empty_tensor();
    double mean = 0;
    for (int64_t i = 0; i < 100000; i++)
        mean += (floats(x)[i] = 0.1F + floats(x)[i] / 1000) / 1e5;
    OK(gdnn_predict(KEEP(gdnn_net_create(ctx, KEEP(gdnn_adaptive_avg_pool1d(ctx, 1)))), x, y));
    expect_near(*floats(y) / mean, 1, 1e-6, "y", 0);
}

static gdnn_layer *between_convolutions(gdnn_context *context, int row) {
    const problem *p = &problems[row];
    gdnn_layer *mix[2];
    for (int i = 0; i < 2; i++)
        mix[i] = p->shape[3] ? gdnn_conv2d(context, p->shape[1], p->shape[1], 1, 1, NULL)
                             : gdnn_conv1d(context, p->shape[1], p->shape[1], 1, NULL);
    return CHAIN(context, mix[0], gdnn_tanh(context), make(context, p), mix[1]);
}

TEST_EACH(gradients_match_differences, 7) {
    static const int rows[] = {2, 4, 5, 9, 10, 13, 15};
    gdnn_tensor *x = input_of(&problems[rows[_i]]);
    expect_right_gradients(KEEP(between_convolutions(ctx, rows[_i])), 1, &x);
}

TEST_EACH(training_gives_the_same_bits, COUNT(problems)) {
    gdnn_tensor *x = input_of(&problems[_i]);
    expect_same_bits(between_convolutions, _i, 1, &x);
}

TEST_EACH(no_smaller_input_allocates, 3) {
    problem p = {_i, {3, 4, 9, 30}, .size = {2, 2}};
    gdnn_net *net = KEEP(gdnn_net_create(ctx, KEEP(make(ctx, &p))));
    gdnn_tensor *y = random_tensor(SHAPE(3, 4, 18, 60)), *dx = input_of(&p);
    OK(gdnn_net_reserve(net, 1, (const gdnn_tensor *[]){dx}, 0));
    for (; p.shape[0] >= 0; p.shape[0]--, p.shape[3] -= 9) {
        gdnn_tensor *x = input_of(&p);
        const int64_t calls = allocator.calls;
        OK(gdnn_forward(net, x, y) || gdnn_backward(net, y, dx));
        ck_assert_int_eq(allocator.calls, calls);
    }
}

TEST(impossible_sizes_are_refused_with_the_numbers) {
    const gdnn_pool_options padded = {sizeof padded, .padding = {2}};
    REFUSED(gdnn_avg_pool1d(ctx, 3, &padded), GDNN_INVALID_ARGUMENT,
            "padding 2 is more than half of a window of 3");
    REFUSED(gdnn_adaptive_avg_pool2d(ctx, 1, 0), GDNN_INVALID_ARGUMENT,
            "adaptive_avg_pool: size must be from 1 to 2147483647, got 0");
    REFUSED(gdnn_upsample(ctx, -2), GDNN_INVALID_ARGUMENT, "factor must be from 1 to 2147483647, got -2");
    gdnn_tensor *image = random_tensor(SHAPE(1, 2, 5, 3));
    FAILS(try_predict(gdnn_avg_pool2d(ctx, 2, 4, NULL), image), GDNN_SHAPE_MISMATCH,
          "a window spans 4 positions, but axis 3 of shape (1, 2, 5, 3) has 3");
    FAILS(try_predict(gdnn_adaptive_avg_pool1d(ctx, 1), image), GDNN_SHAPE_MISMATCH,
          "takes (batch, channels, length), got shape (1, 2, 5, 3)");
    FAILS(try_predict(gdnn_adaptive_avg_pool1d(ctx, 1), random_tensor(SHAPE(1, 2, 0))), GDNN_SHAPE_MISMATCH,
          "only the batch may be empty, got shape (1, 2, 0)");
    FAILS(try_predict(gdnn_upsample(ctx, 2), random_tensor(SHAPE(4, 3))), GDNN_SHAPE_MISMATCH,
          "got shape (4, 3)");
    FAILS(try_predict(gdnn_upsample(ctx, INT32_MAX), random_tensor(SHAPE(0, 1, 1LL << 40))),
          GDNN_SHAPE_MISMATCH, "a factor of 2147483647 takes shape (0, 1, 1099511627776) past 2^48");
    FAILS(try_predict(gdnn_upsample(ctx, INT32_MAX), image), GDNN_INVALID_ARGUMENT, "10737418235");
}
