#include "kernels/elementwise.h"

#include "simd/vec.h"

static void multiply(int64_t count, const float *a, const float *b, float *product) {
    for (int64_t i = 0; i < count; i += LANES) {
        int64_t left = count - i;
        vec_store_up_to(product + i, left, vec_load_up_to(a + i, left) * vec_load_up_to(b + i, left));
    }
}

/* 31 random bits, by two rounds of shift and multiply. The salt enters between them, so that two keys do not
 * give one sequence at an offset. */
INLINE ivec hash(uvec counter, uint32_t salt) {
    uvec bits = (counter ^ counter >> 16) * 0x21F0AAADU ^ salt;
    return (ivec)((bits ^ bits >> 15) * 0x735A2D97U >> 1);
}

static void drop(uint64_t key, double rate, uint32_t first, int64_t count, const float *x, float *y) {
    const uint32_t step = 0x9E3779B9U; /* 2^32 over the golden ratio */
    const int32_t last_dropped = (int32_t)((int64_t)(rate * 0x1p31) - 1);
    const ivec scale = (ivec)vec_splat(rate < 1 ? (float)(1 / (1 - rate)) : 0);
    uvec counter = ((uvec) __builtin_convertvector(vec_lane_numbers(), ivec) + first) * step + (uint32_t)key;
    for (int64_t i = 0; i < count; i += LANES, counter += LANES * step) {
        vec factor = (vec)((hash(counter, (uint32_t)(key >> 32)) > last_dropped) & scale);
        vec_store_up_to(y + i, count - i, vec_load_up_to(x + i, count - i) * factor);
    }
}

static void copy_runs(const gdnn_runs *runs, const float *from, float *to) {
    const gdnn_runs r = *runs;
    for (int64_t row = 0; row < r.rows; row++)
        for (int64_t i = 0; i < r.width; i += LANES) {
            vec x = from ? vec_load_up_to(from + row * r.from_stride + i, r.width - i) : vec_zero();
            vec_store_up_to(to + row * r.to_stride + i, r.width - i, x);
        }
}

const struct gdnn_elementwise_kernels FOR_THIS_ISA(gdnn_elementwise_kernels) = {multiply, drop, copy_runs};
