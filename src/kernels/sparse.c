/* One row of C at a time is summed in registers, over a slab of B that stays in L1 while the rows go by. */
#include "kernels/sparse.h"

#include "kernels/functions.h"

#define STRIP (LANES == 4 && REGISTERS < 32 ? 8 : GDNN_PANEL / LANES) /* vectors of a panel in registers */
#define LEAST_PANELS (LANES == 16 ? 2 : 1)

#ifdef HAS_PAIRS
#define BREAK_EVEN 0.25F /* a pair counts unless both are zero, and its sum takes longer to come round */
#else
#define BREAK_EVEN (LANES == 16 ? 0.6F : 0.65F)
#endif

static float density(int64_t rows, int64_t columns, const float *a, int64_t stride) {
    const int64_t run = gdnn_min(columns, 16), samples = gdnn_min(64, 2 + rows * columns / 256);
    int64_t found = 0;
    /* Irrational steps, which no pattern in the data lines up with. */
    for (uint32_t s = 1; s <= samples; s++) {
        const int64_t row = (s * 49471U & 0xFFFF) * rows >> 16,
                      column = (s * 37345U & 0xFFFF) * (columns - run + 1) >> 16;
        for (int64_t j = 0; j < run; j += LANES)
            found +=
                __builtin_popcount(vec_nonzero_lanes(vec_load_up_to(a + row * stride + column + j, run - j)));
    }
    return (float)found / (float)(samples * run);
}

INLINE uint64_t nonzero_bits(const float *a, int64_t count) {
    uint64_t bits = 0;
    UNROLL
    for (int k = 0; k < 64; k += LANES)
        bits |= (uint64_t)vec_nonzero_terms(vec_load_up_to(a + k, count - k)) << k;
    return bits;
}

typedef vec row_sums[GDNN_SPARSE_PANELS][STRIP];

INLINE void add_terms(int panels, row_sums sums, const float *a, uint64_t bits, const float *const *b) {
    for (; bits; bits &= bits - 1) {
        const uint64_t k = (uint64_t)__builtin_ctzll(bits);
        const vec element = vec_splat(a[k]);
        UNROLL
        for (int s = 0; s < panels * STRIP; s++)
            sums[s / STRIP][s % STRIP] =
                vec_add_terms(element, vec_load(b[s / STRIP] + k * GDNN_PANEL + s % STRIP * LANES),
                              sums[s / STRIP][s % STRIP]);
    }
}

INLINE void fetch(const float *from, int lines) {
    UNROLL
    for (int line = 0; line < lines; line++)
        __builtin_prefetch(from + line * GDNN_LINE, 0, 2);
}

#define SLAB(panels) ((panels) == 3 ? 48 : 64) /* rows of B, which make 36 KiB or less */

/* Adds the terms from depth `first` on that `bits` marks, for the strip of each panel from column j. */
INLINE void run_slab(int panels, const gdnn_block *blocks, int64_t first, int64_t j, const uint64_t *bits,
                     float *partial) {
    static const float zeros[GDNN_PANEL];
    const float *b[GDNN_SPARSE_PANELS], *start[GDNN_SPARSE_PANELS], *gate[GDNN_SPARSE_PANELS];
    float *c[GDNN_SPARSE_PANELS];
    const bool last = first + SLAB(panels) >= blocks->depth, relu = last && blocks->relu,
               gated = last && blocks->gate;
    const int64_t rows = blocks->rows, a_stride = blocks->a_row_stride,
                  c_stride = last ? blocks->c_stride : GDNN_PANEL;
    const int64_t start_stride = first ? GDNN_PANEL : blocks->start ? blocks->start_stride : 0;
    UNROLL
    for (int p = 0; p < panels; p++) {
        float *own = partial + p * rows * GDNN_PANEL + j;
        b[p] = blocks[p].b + first * GDNN_PANEL + j;
        c[p] = last ? blocks[p].c + j : own;
        start[p] = first ? own : blocks->start ? blocks[p].start + j : zeros;
        gate[p] = gated ? blocks[p].gate + j : NULL;
    }
    const float *a = blocks->a + first;
    for (int64_t i = 0; i < rows; i++, a += a_stride) {
        const float *ahead = gdnn_look_further(blocks->ahead, 4 * panels);
        if (ahead) {
            fetch(ahead, 4 * panels);
        } else if (!last) {
            fetch(a + SLAB(panels), SLAB(panels) / GDNN_LINE);
            UNROLL
            for (int p = 0; p < panels; p++)
                fetch(b[p] + SLAB(panels) * GDNN_PANEL + 2 * i * GDNN_LINE, 2);
        }
        if (!bits[i] && first && !last) continue;
        row_sums sums;
        UNROLL
        for (int s = 0; s < panels * STRIP; s++)
            /* NOLINTNEXTLINE(clang-analyzer-core.*): it loses count of the panels */
            sums[s / STRIP][s % STRIP] = vec_load(start[s / STRIP] + i * start_stride + s % STRIP * LANES);
        add_terms(panels, sums, a, bits[i], b);
        UNROLL
        for (int s = 0; s < panels * STRIP; s++) {
            const int64_t at = i * c_stride + s % STRIP * LANES;
            vec sum = sums[s / STRIP][s % STRIP];
            if (relu) sum = vec_relu(sum);
            if (gated) sum = vec_relu_gradient(vec_load(gate[s / STRIP] + at), sum);
            vec_store(c[s / STRIP] + at, sum);
        }
    }
}

INLINE void run_panels(int panels, const gdnn_block *blocks, float *partial) {
    for (int64_t first = 0; first < blocks->depth; first += SLAB(panels)) {
        const int64_t left = blocks->depth - first;
        uint64_t bits[GDNN_SPARSE_ROWS];
        for (int64_t i = 0; i < blocks->rows; i++) {
            const float *a = blocks->a + i * blocks->a_row_stride + first;
            bits[i] = left >= SLAB(panels) ? nonzero_bits(a, SLAB(panels)) : nonzero_bits(a, left);
        }
        for (int64_t j = 0; j < GDNN_PANEL; j += STRIP * LANES)
            run_slab(panels, blocks, first, j, bits, partial);
    }
}

static void multiply(const gdnn_block *blocks, int64_t count, float *partial) {
    if (count == LEAST_PANELS)
        run_panels(LEAST_PANELS, blocks, partial);
    else
        run_panels(2 * LEAST_PANELS - 1, blocks, partial);
}

const struct gdnn_sparse_kernels FOR_THIS_ISA(gdnn_sparse_kernels) = {LEAST_PANELS, BREAK_EVEN, density,
                                                                      multiply};
