#include "kernels/channel.h"

#include "simd/vec.h"

/* Sums run in registers over a block of about this many floats and are then added to the total, which keeps
 * the rounding error small. */
#define BLOCK_FLOATS 2048

/* The vectors of columns that are summed together. */
#define STRIP 4

/* Two sums of SUM_LANES side by side, to hide the latency of adding. */
#define PARTS (2 * SUM_PARTS)

typedef struct sums {
    vec first, second;
} sums;

typedef struct coefficients {
    vec centre, scale, shift, gain, factor;
} coefficients;

/* The rows of a block are read side by side. Far apart, they share a set of L1, so they must be few. */
INLINE int64_t block_rows(int64_t stride, int64_t least) {
    return gdnn_max(least, gdnn_min(32, BLOCK_FLOATS / stride));
}

INLINE void add_terms(const gdnn_channel_pass *p, bool with_dy, int64_t at, int64_t left, vec centre,
                      sums *s) {
    const vec distance = vec_load_up_to(p->x + at, left) - centre;
    const vec a = with_dy ? vec_load_up_to(p->dy + at, left) : distance;
    s->first += a;
    s->second = vec_fma(a, distance, s->second);
}

INLINE void add_to(float *total, int64_t left, vec term) {
    vec_store_up_to(total, left, vec_load_up_to(total, left) + term);
}

INLINE void sum_strip(const gdnn_channel_pass *p, bool with_dy, int vectors, gdnn_patch patch, int64_t at,
                      int64_t channel) {
    vec centre[STRIP];
    sums s[STRIP] = {0};
    UNROLL
    for (int v = 0; v < vectors; v++)
        centre[v] = vec_load_up_to(p->centre + channel + v * LANES, patch.columns - v * LANES);
    for (int64_t row = 0; row < patch.rows; row++, at += patch.stride) {
        UNROLL
        for (int v = 0; v < vectors; v++)
            add_terms(p, with_dy, at + v * LANES, patch.columns - v * LANES, centre[v], &s[v]);
    }
    UNROLL
    for (int v = 0; v < vectors; v++) {
        add_to(p->first + channel + v * LANES, patch.columns - v * LANES, s[v].first);
        add_to(p->second + channel + v * LANES, patch.columns - v * LANES, s[v].second);
    }
}

INLINE void sum_blocks(gdnn_channel_pass p, bool with_dy, gdnn_patch patch, int64_t at, int64_t channel) {
    const int64_t height = block_rows(patch.stride, 4);
    for (int64_t row = 0; row < patch.rows; row += height, at += height * patch.stride) {
        const int64_t rows = gdnn_min(height, patch.rows - row);
        int64_t j = 0;
        for (; j + STRIP * LANES <= patch.columns; j += STRIP * LANES)
            sum_strip(&p, with_dy, STRIP, (gdnn_patch){rows, STRIP * LANES, patch.stride}, at + j,
                      channel + j);
        for (; j < patch.columns; j += LANES)
            sum_strip(&p, with_dy, 1, (gdnn_patch){rows, patch.columns - j, patch.stride}, at + j,
                      channel + j);
    }
}

static void sum_columns(const gdnn_channel_pass *pass, const gdnn_patch *patch, int64_t at, int64_t channel) {
    if (pass->dy)
        sum_blocks(*pass, true, *patch, at, channel);
    else
        sum_blocks(*pass, false, *patch, at, channel);
}

INLINE void sum_run(const gdnn_channel_pass *p, bool with_dy, int64_t at, int64_t end, vec centre, vec *first,
                    vec *second) {
    sums s[PARTS] = {0};
    for (; at + PARTS * LANES <= end; at += PARTS * LANES) {
        UNROLL
        for (int part = 0; part < PARTS; part++)
            add_terms(p, with_dy, at + part * LANES, LANES, centre, &s[part]);
    }
    UNROLL
    for (int part = 0; part < PARTS; part++, at += LANES)
        if (at < end) add_terms(p, with_dy, at, end - at, vec_first(end - at, centre, vec_zero()), &s[part]);
    UNROLL
    for (int part = 0; part < SUM_PARTS; part++) {
        first[part] += s[part].first + s[SUM_PARTS + part].first;
        second[part] += s[part].second + s[SUM_PARTS + part].second;
    }
}

static void sum_plane(const gdnn_channel_pass *pass, const gdnn_patch *patch, int64_t at, int64_t channel) {
    const vec centre = vec_splat(pass->centre[channel]);
    vec first[SUM_PARTS] = {0}, second[SUM_PARTS] = {0};
    for (int64_t row = 0; row < patch->rows; row++, at += patch->stride)
        for (int64_t j = 0; j < patch->columns; j += BLOCK_FLOATS) {
            const int64_t end = at + gdnn_min(patch->columns, j + BLOCK_FLOATS);
            if (pass->dy)
                sum_run(pass, true, at + j, end, centre, first, second);
            else
                sum_run(pass, false, at + j, end, centre, first, second);
        }
    pass->first[channel] += vec_total(first)[0];
    pass->second[channel] += vec_total(second)[0];
}

INLINE void map_vector(const gdnn_channel_pass *p, int64_t at, int64_t left, coefficients c) {
    vec y = vec_fma(vec_load_up_to(p->x + at, left) - c.centre, c.scale, c.shift);
    if (p->dy) y = vec_fma(vec_load_up_to(p->dy + at, left), c.gain, y) * c.factor;
    vec_store_up_to(p->result + at, left, y);
}

INLINE vec of_columns(const float *array, int64_t channel, int64_t left) {
    return array ? vec_load_up_to(array + channel, left) : vec_zero();
}

INLINE void map_strip(const gdnn_channel_pass *p, int vectors, gdnn_patch patch, int64_t at,
                      int64_t channel) {
    coefficients c[STRIP];
    UNROLL
    for (int v = 0; v < vectors; v++) {
        const int64_t j = channel + v * LANES, left = patch.columns - v * LANES;
        c[v] = (coefficients){of_columns(p->centre, j, left), of_columns(p->scale, j, left),
                              of_columns(p->shift, j, left), of_columns(p->gain, j, left),
                              of_columns(p->factor, j, left)};
    }
    for (int64_t row = 0; row < patch.rows; row++, at += patch.stride) {
        UNROLL
        for (int v = 0; v < vectors; v++)
            map_vector(p, at + v * LANES, patch.columns - v * LANES, c[v]);
    }
}

static void map_columns(const gdnn_channel_pass *pass, const gdnn_patch *patch, int64_t at, int64_t channel) {
    const int vectors = REGISTERS / 8; /* so that their coefficients stay in registers */
    const gdnn_channel_pass p = *pass;
    const int64_t columns = patch->columns, stride = patch->stride, height = block_rows(stride, 2);
    for (int64_t row = 0; row < patch->rows; row += height, at += height * stride) {
        const int64_t rows = gdnn_min(height, patch->rows - row);
        int64_t j = 0;
        for (; j + vectors * LANES <= columns; j += vectors * LANES)
            map_strip(&p, vectors, (gdnn_patch){rows, vectors * LANES, stride}, at + j, channel + j);
        for (; j < columns; j += LANES)
            map_strip(&p, 1, (gdnn_patch){rows, columns - j, stride}, at + j, channel + j);
    }
}

INLINE vec of_plane(const float *array, int64_t channel) {
    return vec_splat(array ? array[channel] : 0);
}

INLINE void map_each_plane(gdnn_channel_pass p, gdnn_patch patch, int64_t at, int64_t channel) {
    for (int64_t i = channel; i < channel + patch.rows; i++, at += patch.stride) {
        const coefficients c = {of_plane(p.centre, i), of_plane(p.scale, i), of_plane(p.shift, i),
                                of_plane(p.gain, i), of_plane(p.factor, i)};
        int64_t j = 0;
        for (; j + LANES <= patch.columns; j += LANES)
            map_vector(&p, at + j, LANES, c);
        if (j < patch.columns) map_vector(&p, at + j, patch.columns - j, c);
    }
}

/* Forward has a loop of its own, since on small planes the coefficients that it lacks would cost a tenth. */
static void map_planes(const gdnn_channel_pass *p, const gdnn_patch *patch, int64_t at, int64_t channel) {
    if (p->dy)
        map_each_plane(*p, *patch, at, channel);
    else
        map_each_plane((gdnn_channel_pass){p->x, NULL, p->centre, p->scale, p->shift, .result = p->result},
                       *patch, at, channel);
}

const struct gdnn_channel_kernels FOR_THIS_ISA(gdnn_channel_kernels) = {sum_columns, map_columns, sum_plane,
                                                                        map_planes};
