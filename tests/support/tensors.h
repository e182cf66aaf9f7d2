/* Test data and comparisons. The handles made here are freed when the test ends. */
#pragma once

#include "support/harness.h"

/* A rank and a shape, as two arguments. */
#define SHAPE(...)                                   \
    COUNT(((int64_t[]){__VA_ARGS__})), (int64_t[]) { \
        __VA_ARGS__                                  \
    }

/* Uniform in (-1, 1), from a sequence that starts afresh in each test. */
float random_float(void);
int64_t random_below(int64_t limit);

/* Moves to another such sequence. */
void seed_random(uint64_t seed);

/* Rounds to nearest even, by arithmetic on the bits. */
float to_bfloat16(float x);

gdnn_tensor *empty_tensor(void);
gdnn_tensor *random_tensor(int32_t rank, const int64_t *shape);
gdnn_tensor *random_indices(int64_t limit, int32_t rank, const int64_t *shape);
gdnn_tensor *tensor_of(const float *values, int32_t rank, const int64_t *shape);

static inline float *floats(const gdnn_tensor *tensor) {
    return gdnn_tensor_data(tensor);
}

gdnn_tensor *flat_parameters(gdnn_layer *model);
gdnn_tensor *flat_gradients(gdnn_layer *model);

/* A sequential container of the layers given. The caller owns it. */
#define CHAIN(context, ...) \
    chain(context, COUNT(((gdnn_layer *[]){__VA_ARGS__})), (gdnn_layer *[]){__VA_ARGS__})
gdnn_layer *chain(gdnn_context *context, int count, gdnn_layer *const *layers);

void expect_shape(const gdnn_tensor *tensor, int32_t rank, const int64_t *shape);

/* |actual - expected| <= tolerance (1 + |expected|) */
void expect_near(double actual, double expected, double tolerance, const char *what, int64_t position);
void expect_close(const gdnn_tensor *actual, const gdnn_tensor *expected, double tolerance);

/* Equal shapes and equal floats, of which none is NaN. Zeros of either sign are equal. */
void expect_equal(const gdnn_tensor *actual, const gdnn_tensor *expected);
