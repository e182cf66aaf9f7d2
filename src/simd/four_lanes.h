/* What the instruction sets with four lanes and no masks share. */
#pragma once

INLINE vec vec_splat(float x) {
    return (vec){x, x, x, x};
}

/* Their branches, inlined into every unrolled loop, would be most of the portable kernels' size. */
#ifndef PART
#define PART static __attribute__((noinline, unused))
#endif

PART vec vec_load_part(const float *from, int64_t count) {
    return (vec){count > 0 ? from[0] : 0, count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
}

PART void vec_store_part(float *to, int64_t count, vec x) {
    if (count > 0) to[0] = x[0];
    if (count > 1) to[1] = x[1];
    if (count > 2) to[2] = x[2];
}
