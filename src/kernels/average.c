#include "kernels/average.h"

#include "simd/vec.h"

/* The vectors of channels that are summed together. */
#define STRIP 4

/* A row is summed in runs of this many pixels, each then added to the total, which keeps rounding small. */
#define RUN 128

/* The pixels that one result is summed from. */
typedef struct box {
    gdnn_span down, across;
    const float *corner;
    int64_t row_stride;
} box;

INLINE void pool_strip(const gdnn_averaging *a, box b, int vectors, int64_t left, vec *total) {
    for (int64_t i = 0; i < b.down.count; i++)
        for (int64_t j = 0; j < b.across.count;) {
            const float *row = b.corner + i * b.row_stride;
            vec sum[STRIP] = {0};
            for (const int64_t end = gdnn_min(b.across.count, j + RUN); j < end; j++) {
                UNROLL
                for (int v = 0; v < vectors; v++)
                    sum[v] += vec_load_up_to(row + j * a->channels + v * LANES, left);
            }
            UNROLL
            for (int v = 0; v < vectors; v++)
                total[v] += sum[v];
        }
    UNROLL
    for (int v = 0; v < vectors; v++)
        total[v] *= b.down.share * b.across.share;
}

INLINE void spread_strip(const gdnn_averaging *a, box b, int vectors, int64_t left, vec *total) {
    const gdnn_span *down = a->down.windows + b.down.first, *across = a->across.windows + b.across.first;
    for (int64_t i = 0; i < b.down.count; i++)
        for (int64_t j = 0; j < b.across.count; j++) {
            const float *pixel = b.corner + i * b.row_stride + j * a->channels;
            const vec share = vec_splat(down[i].share * across[j].share);
            UNROLL
            for (int v = 0; v < vectors; v++)
                total[v] = vec_fma(vec_load_up_to(pixel + v * LANES, left), share, total[v]);
        }
}

/* `left` is the channels that each of the vectors has. */
INLINE void write_strip(bool spreads, const gdnn_averaging *a, box b, int64_t channel, int vectors,
                        int64_t left, float *to) {
    vec total[STRIP] = {0};
    b.corner += channel;
    if (spreads)
        spread_strip(a, b, vectors, left, total);
    else
        pool_strip(a, b, vectors, left, total);
    UNROLL
    for (int v = 0; v < vectors; v++)
        vec_store_up_to(to + channel + v * LANES, left, total[v]);
}

INLINE void write_pixel(bool spreads, const gdnn_averaging *a, box b, float *to) {
    int64_t c = 0;
    for (; c + STRIP * LANES <= a->channels; c += STRIP * LANES)
        write_strip(spreads, a, b, c, STRIP, LANES, to);
    for (; c + LANES <= a->channels; c += LANES)
        write_strip(spreads, a, b, c, 1, LANES, to);
    if (c < a->channels) write_strip(spreads, a, b, c, 1, a->channels & (LANES - 1), to);
}

/* The same box, with a size that the compiler knows. */
INLINE box square(box b, int64_t side) {
    b.down.count = b.across.count = side;
    return b;
}

INLINE void sweep(bool spreads, gdnn_averaging a, gdnn_range pixels, const float *from, float *to) {
    const gdnn_span *down = spreads ? a.down.covers : a.down.windows;
    const gdnn_span *across = spreads ? a.across.covers : a.across.windows;
    const int64_t height = spreads ? a.down.positions : a.down.window_count;
    const int64_t width = spreads ? a.across.positions : a.across.window_count;
    const int64_t from_height = spreads ? a.down.window_count : a.down.positions;
    const int64_t row_stride = (spreads ? a.across.window_count : a.across.positions) * a.channels;
    const int64_t usual_side = spreads ? 1 : 2;
    int64_t x = pixels.first % width, y = pixels.first / width % height,
            image = pixels.first / width / height;
    for (int64_t pixel = pixels.first; pixel < pixels.end; x = 0) {
        const gdnn_span rows = down[y];
        const float *row = from + (image * from_height + rows.first) * row_stride;
        for (const int64_t end = gdnn_min(pixels.end, pixel + width - x); pixel < end; pixel++, x++) {
            const box b = {rows, across[x], row + across[x].first * a.channels, row_stride};
            if (b.down.count == usual_side && b.across.count == usual_side)
                write_pixel(spreads, &a, square(b, usual_side), to + pixel * a.channels);
            else
                write_pixel(spreads, &a, b, to + pixel * a.channels);
        }
        if (++y == height) y = 0, image++;
    }
}

static void pool(const gdnn_averaging *averaging, gdnn_range pixels, const float *from, float *to) {
    sweep(false, *averaging, pixels, from, to);
}

static void spread(const gdnn_averaging *averaging, gdnn_range pixels, const float *from, float *to) {
    sweep(true, *averaging, pixels, from, to);
}

const struct gdnn_average_kernels FOR_THIS_ISA(gdnn_average_kernels) = {pool, spread};
