#include "layers/band.h"

#include "core/memory.h"
#include "core/parallel.h"

#include <string.h>

#define CHUNK_ROWS 128        /* a panel of a chunk's sums is 32 KiB, and stays in L1 */
#define BAND_ROWS 24          /* bands of half this many rows still keep the tiles busy */
#define MOST_GROUPS 16        /* each has its own copy of the gradients */
#define LARGE_WEIGHTS 1500000 /* floats beyond which a thread should read only its own columns */
#define CACHED_WEIGHTS 200000 /* floats that stay in L2 */

static void cut(gdnn_bands *bands) {
    const gdnn_time_sweep *s = bands->sweep;
    const int64_t weights = bands->columns * s->hidden;
    const bool large = weights > LARGE_WEIGHTS;
    const int64_t tallest = large ? CHUNK_ROWS : BAND_ROWS;
    const int64_t shortest = weights > CACHED_WEIGHTS ? BAND_ROWS / 3 : 1; /* L3 cannot feed fewer rows */
    bands->count = !large && s->batch >= 2 * shortest ? 2 : 1;
    while (bands->count * tallest < s->batch)
        bands->count *= 2;
    bands->groups = large ? 1 : gdnn_min(bands->count, MOST_GROUPS);
    bands->tallest = gdnn_min(tallest, s->batch);
    bands->chunk_rows = gdnn_min(CHUNK_ROWS, bands->tallest * gdnn_min(s->time, CHUNK_ROWS));
}

static gdnn_bands lay_out(const gdnn_time_sweep *sweep) {
    const int64_t columns = gdnn_gate_count(sweep->cell) * sweep->hidden;
    const int64_t padded = gdnn_round_up(sweep->hidden, GDNN_LINE);
    gdnn_bands bands = {
        .sweep = sweep,
        .columns = columns,
        .x_stride = gdnn_odd_lines(sweep->inputs),
        .sum_stride = gdnn_odd_lines(columns),
        .h_stride = gdnn_odd_lines(sweep->hidden),
        .c_stride = sweep->cell == GDNN_LSTM_CELL ? padded : 0,
        .gate_stride = columns > sweep->hidden ? GDNN_KEPT_GATES * padded : 0,
    };
    cut(&bands);
    const int64_t widest = gdnn_max(gdnn_max(columns, sweep->inputs), bands.chunk_rows);
    bands.gemm_bytes = gdnn_bytes_after(0, gdnn_gemm_scratch(widest, widest, widest));
    return bands;
}

static int64_t tape_stride(const gdnn_bands *bands) {
    return bands->h_stride + bands->c_stride + bands->gate_stride;
}

int64_t gdnn_turned_weight_floats(const gdnn_bands *bands) {
    return bands->columns * gdnn_round_up(bands->sweep->hidden, GDNN_LINE);
}

int64_t gdnn_group_floats(const gdnn_bands *bands) {
    return gdnn_round_up(bands->columns, GDNN_LINE) * (bands->sweep->inputs + bands->sweep->hidden + 2);
}

gdnn_sweep_bytes gdnn_sweep_measure(const gdnn_time_sweep *sweep) {
    const gdnn_bands b = lay_out(sweep);
    const int64_t scratch = b.chunk_rows * (b.x_stride + 2 * b.sum_stride) + 2 * b.tallest * b.h_stride;
    return (gdnn_sweep_bytes){
        .tape = gdnn_bytes(sweep->batch * (sweep->time + 1), (size_t)tape_stride(&b) * sizeof(float)),
        .work =
            gdnn_bytes(gdnn_turned_weight_floats(&b) + (b.groups - 1) * gdnn_group_floats(&b), sizeof(float)),
        .scratch = b.gemm_bytes + (size_t)scratch * sizeof(float),
    };
}

gdnn_bands gdnn_bands_of(const gdnn_pass *pass, const gdnn_time_sweep *sweep) {
    gdnn_bands bands = lay_out(sweep);
    bands.ctx = pass->ctx;
    bands.bfloat16 = pass->bfloat16;
    /* Threads that share a product meet after each step, so there must be many more of them than groups. */
    const int64_t step_time = gdnn_gemm_time(sweep->batch / bands.count, bands.columns, sweep->hidden);
    const int64_t useful_threads = gdnn_min(pass->ctx->threads, step_time / GDNN_WORTH_SHARING);
    bands.shares_products = bands.groups == 1 || useful_threads > 2 * bands.groups;
    return bands;
}

gdnn_band gdnn_band_at(const gdnn_bands *bands, int64_t index, int32_t part) {
    const gdnn_time_sweep *sweep = bands->sweep;
    const int64_t least = sweep->batch / bands->count, taller = sweep->batch % bands->count;
    gdnn_band band = {bands, index * least + gdnn_min(index, taller), .rows = least + (index < taller)};
    for (int64_t row = 0; row < band.rows; row++)
        band.steps = gdnn_max(band.steps, gdnn_band_length(&band, row));
    band.chunk_steps = CHUNK_ROWS / gdnn_max(band.rows, 1);

    band.gemm = gdnn_scratch(bands->ctx, part);
    band.x = (float *)((char *)band.gemm + bands->gemm_bytes);
    band.sums[0] = band.x + bands->chunk_rows * bands->x_stride;
    band.sums[1] = band.sums[0] + bands->chunk_rows * bands->sum_stride;
    band.h = band.spare_h = band.sums[1] + bands->chunk_rows * bands->sum_stride;
    band.c = band.spare_c = band.spare_h + bands->tallest * bands->h_stride;
    if (sweep->tape) {
        const int64_t rows = band.rows * (sweep->time + 1);
        band.tape_rows = band.rows;
        band.h = sweep->tape + band.first * (sweep->time + 1) * tape_stride(bands);
        band.c = band.h + rows * bands->h_stride;
        band.gates = band.c + rows * bands->c_stride;
    }
    return band;
}

void gdnn_for_bands(const gdnn_bands *bands, int64_t count, int64_t work,
                    void (*body)(const void *job, gdnn_range range, int32_t part), const void *job) {
    const gdnn_time_sweep *s = bands->sweep;
    const int64_t cell_depth = 64; /* a cell costs about as much as this many multiplies a gate */
    const int64_t time =
        gdnn_gemm_time(s->batch * s->time, bands->columns, s->inputs + s->hidden + cell_depth);
    if (bands->shares_products)
        body(job, (gdnn_range){0, count}, 0);
    else
        gdnn_for(bands->ctx, count, 1, work * time, body, job);
}

void gdnn_band_share(const gdnn_band *band, int64_t rows, int64_t columns, int64_t depth,
                     void (*body)(const void *job, gdnn_range range, int32_t part), const void *job) {
    if (band->all->shares_products)
        gdnn_for(band->all->ctx, columns, GDNN_PANEL, gdnn_gemm_time(rows, columns, depth), body, job);
    else
        body(job, (gdnn_range){0, columns}, 0);
}

typedef struct wide_block {
    const struct gdnn_tile_kernels *kernels;
    const gdnn_block *whole;
    const gdnn_matrix *weight;
    bool backwards;
} wide_block;

static void multiply_panels(const void *job, gdnn_range columns, int32_t part) {
    const wide_block *w = job;
    gdnn_block block = *w->whole;
    const int64_t stride = w->backwards ? -GDNN_PANEL : GDNN_PANEL;
    int64_t j = w->backwards ? (columns.end - 1) & -GDNN_PANEL : columns.first;
    if (part) block.ahead = NULL; /* it is the caller that runs the cells */
    for (int64_t left = gdnn_divide_up(gdnn_length(columns), GDNN_PANEL); left > 0; left--, j += stride) {
        const gdnn_place b = gdnn_matrix_at(w->weight, 0, j);
        block.columns = gdnn_min(GDNN_PANEL, columns.end - j);
        block.b = b.data;
        block.b_stride = b.stride;
        block.start = w->whole->start ? w->whole->start + j : NULL;
        block.c = w->whole->c + j;
        w->kernels->multiply(&block);
    }
}

void gdnn_band_multiply(const gdnn_band *band, const gdnn_block *block, const gdnn_matrix *weight,
                        int64_t step) {
    gdnn_band_share(band, block->rows, block->columns, block->depth, multiply_panels,
                    &(wide_block){gdnn_tile_kernels(band->all->ctx->isa), block, weight, step % 2});
}

void gdnn_band_gemm(const gdnn_band *band, gdnn_product product) {
    product.bfloat16 = gdnn_band_rounds(band, product.m, product.n, product.k);
    if (band->all->shares_products)
        gdnn_gemm(band->all->ctx, &product);
    else
        gdnn_gemm_alone(band->all->ctx->isa, band->gemm, &product);
}

gdnn_look_ahead gdnn_band_look_ahead(const gdnn_band *band, int64_t step) {
    const gdnn_bands *all = band->all;
    const gdnn_cell_memory first = gdnn_band_memory(band, step, 0),
                           end = gdnn_band_memory(band, step, band->rows);
    return (gdnn_look_ahead){{first.h, first.gates, first.c},
                             {end.h, end.gates, end.c},
                             1 + (all->gate_stride > 0) + (all->c_stride > 0)};
}

void gdnn_band_gather(const gdnn_band *band, gdnn_range steps) {
    const gdnn_time_sweep *sweep = band->all->sweep;
    const size_t bytes = (size_t)sweep->inputs * sizeof(float);
    for (int64_t row = 0; row < band->rows; row++)
        for (int64_t step = steps.first; step < steps.end; step++) {
            float *to = band->x + ((step - steps.first) * band->rows + row) * band->all->x_stride;
            const int64_t position = gdnn_band_position(band, step, row);
            if (position < 0)
                memset(to, 0, bytes);
            else
                memcpy(to, sweep->x + position * sweep->inputs, bytes);
        }
}

void gdnn_band_clear_padding(const gdnn_band *band, float *array, int64_t stride, int64_t width) {
    const int64_t time = band->all->sweep->time;
    for (int64_t row = 0; row < band->rows; row++)
        for (int64_t t = gdnn_band_length(band, row); t < time; t++)
            memset(array + ((band->first + row) * time + t) * stride, 0, (size_t)width * sizeof(float));
}
