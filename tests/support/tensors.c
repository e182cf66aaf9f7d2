#include "support/tensors.h"

#include "core/random.h"

#include <math.h>

static uint64_t state = 1;

void seed_random(uint64_t seed) {
    state = gdnn_random_bits(seed, 0);
}

static uint64_t next_random(void) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    return state >> 24;
}

float random_float(void) {
    return (float)(((double)(next_random() >> 17) + 0.5) * 0x1p-22 - 1);
}

int64_t random_below(int64_t limit) {
    return (int64_t)((next_random() >> 8) % (uint64_t)limit);
}

float to_bfloat16(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    bits = (bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000;
    memcpy(&x, &bits, sizeof x);
    return x;
}

gdnn_tensor *empty_tensor(void) {
    return KEEP(gdnn_tensor_empty(ctx));
}

gdnn_tensor *random_tensor(int32_t rank, const int64_t *shape) {
    gdnn_tensor *tensor = KEEP(gdnn_tensor_create(ctx, GDNN_F32, rank, shape));
    for (int64_t i = 0; i < gdnn_tensor_count(tensor); i++)
        floats(tensor)[i] = random_float();
    return tensor;
}

gdnn_tensor *random_indices(int64_t limit, int32_t rank, const int64_t *shape) {
    gdnn_tensor *tensor = KEEP(gdnn_tensor_create(ctx, GDNN_I32, rank, shape));
    for (int64_t i = 0; i < gdnn_tensor_count(tensor); i++)
        ((int32_t *)gdnn_tensor_data(tensor))[i] = (int32_t)random_below(limit);
    return tensor;
}

gdnn_tensor *tensor_of(const float *values, int32_t rank, const int64_t *shape) {
    gdnn_tensor *tensor = KEEP(gdnn_tensor_create(ctx, GDNN_F32, rank, shape));
    memcpy(floats(tensor), values, (size_t)gdnn_tensor_count(tensor) * sizeof *values);
    return tensor;
}

gdnn_tensor *flat_parameters(gdnn_layer *model) {
    gdnn_tensor *values = empty_tensor();
    OK(gdnn_read_flat_parameters(model, values));
    return values;
}

gdnn_tensor *flat_gradients(gdnn_layer *model) {
    gdnn_tensor *values = empty_tensor();
    OK(gdnn_read_flat_gradients(model, values));
    return values;
}

gdnn_layer *chain(gdnn_context *context, int count, gdnn_layer *const *layers) {
    gdnn_layer *model = gdnn_sequential(context);
    for (int i = 0; i < count; i++)
        gdnn_append(model, layers[i]);
    return model;
}

/* Check writes to a file on every assertion that passes, so loops call it only on failure. */
void expect_near(double actual, double expected, double tolerance, const char *what, int64_t position) {
    if (actual == expected || fabs(actual - expected) <= tolerance * (1 + fabs(expected))) return;
    ck_abort_msg("%s[%lld] is %.9g, expected %.9g", what, (long long)position, actual, expected);
}

void expect_shape(const gdnn_tensor *tensor, int32_t rank, const int64_t *shape) {
    ck_assert_int_eq(gdnn_tensor_rank(tensor), rank);
    for (int32_t axis = 0; axis < rank; axis++)
        ck_assert_int_eq(gdnn_tensor_shape(tensor)[axis], shape[axis]);
}

void expect_close(const gdnn_tensor *actual, const gdnn_tensor *expected, double tolerance) {
    expect_shape(actual, gdnn_tensor_rank(expected), gdnn_tensor_shape(expected));
    for (int64_t i = 0; i < gdnn_tensor_count(actual); i++)
        expect_near(floats(actual)[i], floats(expected)[i], tolerance, "the tensor", i);
}

void expect_equal(const gdnn_tensor *actual, const gdnn_tensor *expected) {
    expect_close(actual, expected, 0);
}
