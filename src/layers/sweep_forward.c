/* A chunk's inputs go through one tall product. Each of its steps then adds a short one, of the state. */
#include "layers/band.h"

#include <string.h>

/* sums = a W^T + bias, for the weight of the inputs or of the state. The padding is summed too, which spares
 * the tiles their ragged stores. */
static gdnn_block block_of(const gdnn_band *band, int which, int64_t rows, const float *a, int64_t stride) {
    const gdnn_time_sweep *sweep = band->all->sweep;
    const gdnn_parameter *weight = &sweep->parameters[which];
    return (gdnn_block){
        .rows = rows,
        .columns = gdnn_round_up(band->all->columns, GDNN_LINE),
        .depth = weight->shape.size[1],
        .a = a,
        .a_row_stride = stride,
        .a_depth_stride = 1,
        .start =
            sweep->parameter_count > GDNN_BIAS_IH ? sweep->parameters[GDNN_BIAS_IH + which].values : NULL,
        .c = band->sums[which],
        .c_stride = band->all->sum_stride,
    };
}

static void start_state(const gdnn_band *band, const float *start, float *state, int64_t stride) {
    const int64_t hidden = band->all->sweep->hidden;
    memset(state, 0, (size_t)(band->rows * stride) * sizeof(float));
    for (int64_t row = 0; start && row < band->rows; row++)
        memcpy(state + row * stride, start + (band->first + row) * hidden, (size_t)hidden * sizeof(float));
}

static void end_state(const gdnn_band *band, const float *state, int64_t stride, float *end) {
    const int64_t hidden = band->all->sweep->hidden;
    for (int64_t row = 0; end && row < band->rows; row++)
        memcpy(end + (band->first + row) * hidden,
               state + (gdnn_band_length(band, row) * band->tape_rows + row) * stride,
               (size_t)hidden * sizeof(float));
}

static void run_cells(const gdnn_band *band, int64_t step, float *input_sums) {
    const gdnn_bands *all = band->all;
    const gdnn_time_sweep *sweep = all->sweep;
    for (int64_t row = 0; row < band->rows; row++) {
        const gdnn_cell_memory memory = gdnn_band_memory(band, step, row);
        const gdnn_cell_sums sums = {input_sums + row * all->sum_stride,
                                     band->sums[1] + row * all->sum_stride};
        const int64_t position = gdnn_band_position(band, step, row);
        if (position >= 0)
            gdnn_cell_kernels(all->ctx->isa)
                ->of[sweep->cell]
                .forward(sweep->hidden, sums, &memory, sweep->y + position * sweep->y_stride);
        else if (band->tape_rows) /* products still read the row */
            memset(memory.h, 0, (size_t)sweep->hidden * sizeof(float));
    }
}

static void run_chunk(const gdnn_band *band, gdnn_range steps) {
    const gdnn_bands *all = band->all;
    const gdnn_parameter *weight = &all->sweep->parameters[GDNN_WEIGHT_IH];
    gdnn_matrix matrix = gdnn_weight_matrix(weight, weight->values);
    gdnn_block block =
        block_of(band, GDNN_WEIGHT_IH, gdnn_length(steps) * band->rows, band->x, all->x_stride);
    gdnn_band_gather(band, steps);
    if (gdnn_band_rounds(band, block.rows, block.columns, block.depth))
        gdnn_band_gemm(band, (gdnn_product){block.rows, block.columns, block.depth,
                                            gdnn_in_rows(block.a, all->x_stride), matrix,
                                            gdnn_in_rows(block.c, block.c_stride), .bias = block.start});
    else
        gdnn_band_multiply(band, &block, &matrix, 0);

    weight = &all->sweep->parameters[GDNN_WEIGHT_HH];
    matrix = gdnn_weight_matrix(weight, weight->values);
    block = block_of(band, GDNN_WEIGHT_HH, band->rows, gdnn_band_memory(band, steps.first, 0).h_before,
                     all->h_stride);
    gdnn_look_ahead ahead;
    block.ahead = band->tape_rows ? &ahead : NULL;
    for (int64_t step = steps.first; step < steps.end; step++) {
        /* A state of zeros adds nothing to the bias, so the least depth will do. */
        block.depth = step || all->sweep->start[0] ? all->sweep->hidden : 1;
        if (block.ahead) ahead = gdnn_band_look_ahead(band, step);
        gdnn_band_multiply(band, &block, &matrix, step);
        run_cells(band, step, band->sums[0] + (step - steps.first) * band->rows * all->sum_stride);
        block.a += band->tape_rows * all->h_stride;
    }
}

static void run_bands(const void *job, gdnn_range range, int32_t part) {
    const gdnn_bands *all = job;
    const gdnn_time_sweep *sweep = all->sweep;
    for (int64_t i = range.first; i < range.end; i++) {
        const gdnn_band band = gdnn_band_at(all, i, part);
        start_state(&band, sweep->start[0], band.h, all->h_stride);
        start_state(&band, sweep->start[1], band.c, all->c_stride);
        for (int64_t step = 0; step < band.steps; step += band.chunk_steps)
            run_chunk(&band, (gdnn_range){step, gdnn_min(step + band.chunk_steps, band.steps)});
        end_state(&band, band.h, all->h_stride, sweep->end[0]);
        end_state(&band, band.c, all->c_stride, sweep->end[1]);
        gdnn_band_clear_padding(&band, sweep->y, sweep->y_stride, sweep->hidden);
    }
}

void gdnn_sweep_forward(const gdnn_pass *pass, const gdnn_time_sweep *sweep) {
    const gdnn_bands bands = gdnn_bands_of(pass, sweep);
    gdnn_for_bands(&bands, bands.count, 1, run_bands, &bands);
}
