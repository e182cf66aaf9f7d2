#include "kernels/row_norm.h"

#include "kernels/moments.h"

/* Two sums of SUM_LANES side by side, to hide the latency of adding. */
#define PARTS (2 * SUM_PARTS)

/* Rows up to this wide are taken LANES at a time, which stay in L1, with a lane for each row's statistics.
 * A wider row is a group by itself, and its statistics fill every lane. Both ways give the same bits. */
#define NARROW 256

/* Backward sweeps rows narrower than SHORT side by side, so that they share their branches and the adding up
 * of their lanes. Their sums fill half of the registers. */
#define SHORT 128
#define ABREAST (REGISTERS >= 8 * PARTS ? REGISTERS / (4 * PARTS) : 1)

/* A row is summed around zero, and again around the mean found for as long as that was too far off. */
#define MOST_MEASUREMENTS 3

/* One row, and what is known of it. */
typedef struct row {
    gdnn_row_norm norm;
    const float *x, *dy;
    float *result, *sums;
    vec centre, scale, shift;
    vec first[PARTS], second[PARTS]; /* the two sums of the sweep in hand */
    vec mean, projection;            /* of the weighted dy, and of that times the normalised x */
} row;

typedef void visitor(row *r, int64_t j, int64_t left, int part);

INLINE void visit_rows(row *r, int count, visitor *visit, int64_t j, int64_t left, int part) {
    UNROLL
    for (int i = 0; i < count; i++)
        visit(&r[i], j, left, part);
}

/* Brings the next part to the front. Parts are added up by halves, so turning them changes no total. */
INLINE void rotate(vec parts[PARTS]) {
    const vec front = parts[0];
    UNROLL
    for (int part = 1; part < PARTS; part++)
        parts[part - 1] = parts[part];
    parts[PARTS - 1] = front;
}

/* Visits each vector of `count` rows, `step` at a time while there are as many. A sweep that sums needs a
 * step of PARTS or 1. `left` is a constant wherever the vector is whole. */
INLINE void sweep(row *r, int count, int step, visitor *visit) {
    const int64_t width = r->norm.width;
    int64_t j = 0;
    for (; step > 1 && j + step * LANES <= width; j += step * LANES) {
        UNROLL
        for (int part = 0; part < step; part++)
            visit_rows(r, count, visit, j + part * LANES, LANES, part);
    }
    for (; j + LANES <= width; j += LANES) {
        visit_rows(r, count, visit, j, LANES, 0);
        UNROLL
        for (int i = 0; i < count; i++)
            rotate(r[i].first), rotate(r[i].second);
    }
    if (j < width) visit_rows(r, count, visit, j, (width - j) & (LANES - 1), 0);
}

/* Leaves the sum in one vector, for vec_totals(). */
INLINE vec narrowed(const vec parts[PARTS]) {
    vec halves[SUM_PARTS];
    UNROLL
    for (int part = 0; part < SUM_PARTS; part++)
        halves[part] = parts[part] + parts[SUM_PARTS + part];
    return vec_narrow(halves);
}

INLINE vec distance(const row *r, int64_t j, int64_t left) {
    const vec x = vec_load_up_to(r->x + j, left);
    return r->norm.centred ? vec_first(left, x - r->centre, vec_zero()) : x;
}

INLINE vec normalised(const row *r, int64_t j, int64_t left) {
    return vec_fma(distance(r, j, left), r->scale, r->shift);
}

INLINE vec weighted(const row *r, int64_t j, int64_t left, vec x) {
    if (r->norm.weight) x *= vec_load_up_to(r->norm.weight + j, left);
    return x;
}

INLINE void add_distance(row *r, int64_t j, int64_t left, int part) {
    const vec d = distance(r, j, left);
    if (r->norm.centred) r->first[part] += d;
    r->second[part] = vec_fma(d, d, r->second[part]);
}

INLINE void write_output(row *r, int64_t j, int64_t left, int part) {
    vec y = weighted(r, j, left, normalised(r, j, left));
    if (r->norm.centred && r->norm.bias) y += vec_load_up_to(r->norm.bias + j, left);
    vec_store_up_to(r->result + j, left, y);
}

INLINE moments measure(gdnn_row_norm norm, int rows, const float *x, vec centres) {
    vec sums[LANES], squares[LANES];
    for (int i = 0; i < rows; i++) {
        row r = {norm, x + i * norm.width, .centre = vec_splat(centres[i])};
        sweep(&r, 1, PARTS, add_distance);
        sums[i] = narrowed(r.first);
        squares[i] = narrowed(r.second);
    }
    return moments_of(norm.centred ? vec_totals(sums, rows) : vec_zero(), vec_totals(squares, rows),
                      1 / (float)norm.width);
}

INLINE moments measure_near_means(gdnn_row_norm norm, int rows, const float *x, vec *centres) {
    for (int measurements = 1;; measurements++) {
        const moments m = measure(norm, rows, x, *centres);
        if (!norm.centred || measurements == MOST_MEASUREMENTS) return m;
        const vec error = centring_error(m, norm.epsilon);
        if (__builtin_expect(!vec_nonzero_lanes(error), 1)) return m;
        *centres += error;
    }
}

INLINE row row_of(gdnn_row_norm norm, const float *x, gdnn_row_statistics s) {
    return (row){norm, x, .centre = vec_splat(s.centre), .scale = vec_splat(s.scale),
                 .shift = vec_splat(s.shift)};
}

INLINE void forward_group(gdnn_row_norm norm, int rows, const float *x, float *y,
                          gdnn_row_statistics *statistics) {
    vec centres = vec_zero();
    const moments m = measure_near_means(norm, rows, x, &centres);
    const vec scales = inverse_deviation(m.variance, norm.epsilon), shifts = -m.excess * scales;
    for (int i = 0; i < rows; i++) {
        const gdnn_row_statistics s = {centres[i], scales[i], shifts[i]};
        if (statistics) statistics[i] = s;
        row r = row_of(norm, x + i * norm.width, s);
        r.result = y + i * norm.width;
        sweep(&r, 1, 2, write_output);
    }
}

INLINE void forward_rows(gdnn_row_norm norm, bool centred, int64_t rows, const float *x, float *y,
                         gdnn_row_statistics *statistics) {
    norm.centred = centred;
    int64_t i = 0;
    for (; norm.width <= NARROW && i + LANES <= rows; i += LANES)
        forward_group(norm, LANES, x + i * norm.width, y + i * norm.width,
                      statistics ? statistics + i : NULL);
    for (; i < rows; i++)
        forward_group(norm, 1, x + i * norm.width, y + i * norm.width, statistics ? statistics + i : NULL);
}

static void forward(const gdnn_row_norm *norm, int64_t rows, const float *x, float *y,
                    gdnn_row_statistics *statistics) {
    if (norm->centred)
        forward_rows(*norm, true, rows, x, y, statistics);
    else
        forward_rows(*norm, false, rows, x, y, statistics);
}

INLINE void add_gradient(row *r, int64_t j, int64_t left, int part) {
    const vec dy = vec_load_up_to(r->dy + j, left), unit = normalised(r, j, left),
              g = weighted(r, j, left, dy);
    if (r->norm.centred) r->first[part] += g;
    r->second[part] = vec_fma(g, unit, r->second[part]);
    if (!r->sums) return;
    float *of_weight = r->sums + j, *of_bias = of_weight + gdnn_round_up(r->norm.width, GDNN_LINE);
    vec_store(of_weight, vec_fma(dy, unit, vec_load(of_weight)));
    if (r->norm.centred) vec_store(of_bias, dy + vec_load(of_bias));
}

/* dx = scale (g - mean(g) - unit mean(g unit)), where g = dy weight and unit is the normalised x. */
INLINE void write_gradient(row *r, int64_t j, int64_t left, int part) {
    const vec g = weighted(r, j, left, vec_load_up_to(r->dy + j, left));
    vec_store_up_to(r->result + j, left,
                    vec_fma(normalised(r, j, left), -r->projection, g - r->mean) * r->scale);
}

INLINE void backward_group(gdnn_row_norm norm, int64_t first, int count,
                           const gdnn_row_statistics *statistics, const float *x, const float *dy, float *dx,
                           float *sums) {
    row r[ABREAST];
    UNROLL
    for (int i = 0; i < count; i++) {
        r[i] = row_of(norm, x + (first + i) * norm.width, statistics[first + i]);
        r[i].dy = dy + (first + i) * norm.width;
        r[i].sums = sums;
    }
    sweep(r, count, count > 1 ? 1 : PARTS, add_gradient);
    if (!dx) return;
    vec terms[2 * ABREAST];
    UNROLL
    for (int i = 0; i < count; i++) {
        terms[i] = narrowed(r[i].first);
        terms[count + i] = narrowed(r[i].second);
    }
    const vec means = vec_totals(terms, 2 * count) * (1 / (float)norm.width);
    const int run = LANES / (2 * count);
    UNROLL
    for (int i = 0; i < count; i++) {
        if (norm.centred) r[i].mean = vec_splat(means[i * run]);
        r[i].projection = vec_splat(means[(count + i) * run]);
        r[i].result = dx + (first + i) * norm.width;
    }
    sweep(r, count, count > 1 ? 1 : 2, write_gradient);
}

INLINE void backward_rows(gdnn_row_norm norm, bool centred, int64_t rows,
                          const gdnn_row_statistics *statistics, const float *x, const float *dy, float *dx,
                          float *sums) {
    norm.centred = centred;
    int64_t i = 0;
    for (; ABREAST > 1 && norm.width < SHORT && i + ABREAST <= rows; i += ABREAST)
        backward_group(norm, i, ABREAST, statistics, x, dy, dx, sums);
    for (; i < rows; i++)
        backward_group(norm, i, 1, statistics, x, dy, dx, sums);
}

static void backward(const gdnn_row_norm *norm, int64_t rows, const gdnn_row_statistics *statistics,
                     const float *x, const float *dy, float *dx, float *sums) {
    if (norm->centred)
        backward_rows(*norm, true, rows, statistics, x, dy, dx, sums);
    else
        backward_rows(*norm, false, rows, statistics, x, dy, dx, sums);
}

const struct gdnn_row_norm_kernels FOR_THIS_ISA(gdnn_row_norm_kernels) = {forward, backward};
