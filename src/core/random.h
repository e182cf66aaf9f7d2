/* Counter-based random numbers: the n-th of a stream is a hash of the stream's key and n. */
#pragma once

#include "core/scalar.h"

typedef enum gdnn_stream { GDNN_STREAM_WEIGHTS = 1, GDNN_STREAM_DROPOUT, GDNN_STREAM_SHUFFLE } gdnn_stream;

/* SplitMix64, by Steele, Lea and Flood. A result may serve as the key of another stream. */
static inline uint64_t gdnn_random_bits(uint64_t key, uint64_t n) {
    uint64_t z = key + (n + 1) * 0x9E3779B97F4A7C15U;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9U;
    z = (z ^ z >> 27) * 0x94D049BB133111EBU;
    return z ^ z >> 31;
}

/* The key of the `ordinal`-th stream of its kind under a seed. */
static inline uint64_t gdnn_stream_key(uint64_t seed, gdnn_stream stream, uint64_t ordinal) {
    return gdnn_random_bits(gdnn_random_bits(gdnn_random_bits(seed, 0), stream), ordinal);
}

/* Uniform in (-1, 1). */
static inline float gdnn_random_signed(uint64_t key, uint64_t n) {
    return (float)((int32_t)(gdnn_random_bits(key, n) >> 39 | 1) - (1 << 24)) * 0x1p-24F;
}
