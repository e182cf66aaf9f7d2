/* The gradients of a chunk's sums never leave the cache: they go straight into those of the weights. */
#include "core/parallel.h"
#include "kernels/array.h"
#include "layers/band.h"

#include <string.h>

#define PARAMETERS 4

typedef struct job {
    gdnn_bands bands;
    gdnn_matrix turned; /* W_hh as a product's B: (columns, hidden) */
    bool wanted[PARAMETERS], adds[PARAMETERS];
} job;

/* The first group sums in the gradient itself, and the others in copies. */
static float *gradient_of(const job *j, int64_t group, int which) {
    const gdnn_sweep *sweep = j->bands.sweep;
    if (!group) return sweep->parameters[which].gradient;
    float *copy =
        sweep->work + gdnn_turned_weight_floats(&j->bands) + (group - 1) * gdnn_group_floats(&j->bands);
    for (int i = 0; i < which; i++)
        copy += sweep->parameters[i].stored;
    return copy;
}

static float *state_sums(const gdnn_band *band) {
    return band->sums[band->all->sweep->cell == GDNN_GRU_CELL];
}

/* `at` is where the step lies in the chunk's sums. */
static void run_cells(const gdnn_band *band, int64_t step, int64_t at) {
    const gdnn_bands *all = band->all;
    const gdnn_sweep *sweep = all->sweep;
    for (int64_t row = 0; row < band->rows; row++, at += all->sum_stride) {
        const gdnn_cell_sums sums = {band->sums[0] + at, state_sums(band) + at};
        const int64_t position = gdnn_band_position(band, step, row);
        if (position < 0) {
            memset(sums.of_input, 0, (size_t)all->columns * sizeof(float));
            memset(sums.of_state, 0, (size_t)all->columns * sizeof(float));
            continue;
        }
        const gdnn_cell_memory memory = gdnn_band_memory(band, step, row);
        const gdnn_cell_gradients gradients = {sweep->y + position * sweep->y_stride,
                                               band->spare_h + row * all->h_stride,
                                               band->spare_c + row * all->h_stride};
        gdnn_cell_kernels(all->ctx->isa)->of[sweep->cell].backward(sweep->hidden, sums, &memory, &gradients);
    }
}

static void run_steps(const job *j, const gdnn_band *band, gdnn_range steps) {
    const gdnn_bands *all = band->all;
    gdnn_product product = {band->rows,   all->sweep->hidden,
                            all->columns, gdnn_in_rows(NULL, all->sum_stride),
                            j->turned,    .c = gdnn_in_rows(band->spare_h, all->h_stride)};
    for (int64_t step = steps.end - 1; step >= steps.first; step--) {
        const int64_t at = (step - steps.first) * band->rows * all->sum_stride;
        run_cells(band, step, at);
        product.a.data = state_sums(band) + at;
        if (step) gdnn_band_multiply(band, &product);
    }
}

/* dW += a^T sums, and the bias's gradient is the column sums. `which` is a weight. */
static void add_gradients(const job *j, const gdnn_band *band, int64_t group, int which, int64_t rows,
                          gdnn_matrix a, const float *sums) {
    const gdnn_bands *all = band->all;
    const gdnn_parameter *weight = &all->sweep->parameters[which];
    if (j->wanted[which])
        gdnn_band_multiply(band, &(gdnn_product){weight->shape.size[1], all->columns, rows,
                                                 gdnn_transposed(a), gdnn_in_rows(sums, all->sum_stride),
                                                 gdnn_weight_matrix(weight, gradient_of(j, group, which)),
                                                 .beta = 1});
    if (j->wanted[which + GDNN_BIAS_IH])
        gdnn_array_kernels(all->ctx->isa)
            ->column_sums(rows, all->columns, sums, all->sum_stride, true,
                          gradient_of(j, group, which + GDNN_BIAS_IH));
}

/* dx = sums W_ih, by way of the room for the chunk's inputs. */
static void give_input_gradient(const gdnn_band *band, gdnn_range steps) {
    const gdnn_bands *all = band->all;
    const gdnn_sweep *sweep = all->sweep;
    const gdnn_parameter *weight = &sweep->parameters[GDNN_WEIGHT_IH];
    gdnn_band_multiply(band, &(gdnn_product){gdnn_length(steps) * band->rows, sweep->inputs, all->columns,
                                             gdnn_in_rows(band->sums[0], all->sum_stride),
                                             gdnn_transposed(gdnn_weight_matrix(weight, weight->values)),
                                             .c = gdnn_in_rows(band->x, all->x_stride)});
    for (int64_t row = 0; row < band->rows; row++)
        for (int64_t step = steps.first; step < gdnn_min(steps.end, gdnn_band_length(band, row)); step++) {
            const float *from = band->x + ((step - steps.first) * band->rows + row) * all->x_stride;
            float *to = sweep->dx + gdnn_band_position(band, step, row) * sweep->inputs;
            if (sweep->reversed)
                gdnn_array_kernels(all->ctx->isa)->add(sweep->inputs, to, from, to);
            else
                memcpy(to, from, (size_t)sweep->inputs * sizeof(float));
        }
}

static void run_band(const job *j, const gdnn_band *band, int64_t group) {
    const gdnn_bands *all = band->all;
    const gdnn_sweep *sweep = all->sweep;
    memset(band->spare_h, 0, (size_t)(band->rows * all->h_stride) * sizeof(float));
    memset(band->spare_c, 0, (size_t)(band->rows * all->h_stride) * sizeof(float));
    for (int64_t end = band->steps; end > 0; end -= band->chunk_steps) {
        const gdnn_range steps = {gdnn_max(0, end - band->chunk_steps), end};
        const int64_t rows = gdnn_length(steps) * band->rows;
        const float *h = gdnn_band_memory(band, steps.first, 0).h_before;
        run_steps(j, band, steps);
        if (j->wanted[GDNN_WEIGHT_IH]) gdnn_band_gather(band, steps);
        add_gradients(j, band, group, GDNN_WEIGHT_IH, rows, gdnn_in_rows(band->x, all->x_stride),
                      band->sums[0]);
        add_gradients(j, band, group, GDNN_WEIGHT_HH, rows, gdnn_in_rows(h, all->h_stride), state_sums(band));
        if (sweep->dx) give_input_gradient(band, steps);
    }
    if (sweep->dx && !sweep->reversed) gdnn_band_clear_padding(band, sweep->dx, sweep->inputs, sweep->inputs);
}

static void run_groups(const void *argument, gdnn_range groups, int32_t part) {
    const job *j = argument;
    const int64_t each = j->bands.count / j->bands.groups;
    for (int64_t group = groups.first; group < groups.end; group++) {
        for (int which = 0; which < PARAMETERS; which++)
            if (j->wanted[which] && (group || !j->adds[which]))
                memset(gradient_of(j, group, which), 0,
                       (size_t)j->bands.sweep->parameters[which].stored * sizeof(float));
        for (int64_t i = group * each; i < (group + 1) * each; i++) {
            const gdnn_band band = gdnn_band_at(&j->bands, i, part);
            run_band(j, &band, group);
        }
    }
}

static void add_groups(const void *argument, int32_t part, int32_t parts) {
    const job *j = argument;
    for (int which = 0; which < PARAMETERS; which++) {
        if (!j->wanted[which]) continue;
        const gdnn_range own = gdnn_share(j->bands.sweep->parameters[which].stored, GDNN_LINE, part, parts);
        float *total = gradient_of(j, 0, which) + own.first;
        for (int64_t group = 1; group < j->bands.groups; group++)
            gdnn_array_kernels(j->bands.ctx->isa)
                ->add(gdnn_length(own), total, gradient_of(j, group, which) + own.first, total);
    }
}

/* The range is of gate columns, in whole panels of the weight. */
static void turn_weight(const void *argument, gdnn_range columns, int32_t part) {
    const job *j = argument;
    const gdnn_parameter *weight = &j->bands.sweep->parameters[GDNN_WEIGHT_HH];
    const gdnn_matrix stored = gdnn_weight_matrix(weight, weight->values);
    const int64_t hidden = j->bands.sweep->hidden;
    for (int64_t column = columns.first; column < columns.end; column += GDNN_PANEL)
        for (int64_t unit = 0; unit < hidden; unit += GDNN_PANEL) {
            const gdnn_place from = gdnn_matrix_at(&stored, unit, column);
            const gdnn_place to = gdnn_matrix_at(&j->turned, column, unit);
            const int64_t width = gdnn_min(GDNN_PANEL, hidden - unit);
            const int64_t height = gdnn_min(GDNN_PANEL, columns.end - column);
            if (width < to.stride) memset(to.data, 0, (size_t)(height * to.stride) * sizeof(float));
            gdnn_array_kernels(j->bands.ctx->isa)
                ->transpose(width, height, from.data, from.stride, to.data, to.stride);
        }
}

void gdnn_sweep_backward(const gdnn_pass *pass, const gdnn_sweep *sweep) {
    job j = {gdnn_bands_of(pass->ctx, sweep), .turned = {0}};
    const gdnn_bands *bands = &j.bands;
    for (int which = 0; which < sweep->parameter_count; which++) {
        j.wanted[which] = gdnn_wants_gradient(pass, &sweep->parameters[which]);
        j.adds[which] = j.wanted[which] && gdnn_claim_gradient(&sweep->parameters[which]);
    }
    j.turned = gdnn_in_panels(sweep->work, bands->columns, sweep->hidden);
    if (sweep->time > 1)
        gdnn_for(pass->ctx, bands->columns, GDNN_PANEL, gdnn_pass_time(gdnn_turned_weight_floats(bands), 4),
                 turn_weight, &j);
    gdnn_for_bands(bands, bands->groups, 2, run_groups, &j);
    if (bands->groups > 1)
        gdnn_run_parts(pass->ctx, gdnn_pass_time(gdnn_group_floats(bands), 2 * bands->groups),
                       GDNN_MAX_THREADS, add_groups, &j);
}
