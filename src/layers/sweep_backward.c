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
    const gdnn_time_sweep *sweep = j->bands.sweep;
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
    const gdnn_time_sweep *sweep = all->sweep;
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
    gdnn_look_ahead ahead;
    gdnn_block block = {band->rows,
                        j->turned.stride,
                        all->columns,
                        .a_row_stride = all->sum_stride,
                        .a_depth_stride = 1,
                        .c = band->spare_h,
                        .c_stride = all->h_stride,
                        .ahead = &ahead};
    for (int64_t step = steps.end - 1; step >= steps.first; step--) {
        const int64_t at = (step - steps.first) * band->rows * all->sum_stride;
        run_cells(band, step, at);
        if (!step) break;
        block.a = state_sums(band) + at;
        ahead = gdnn_band_look_ahead(band, step - 1);
        gdnn_band_multiply(band, &block, &j->turned, step);
    }
}

typedef struct chunk {
    const job *job;
    const gdnn_band *band;
    int64_t group;
    gdnn_range steps;
    bool opens; /* it is the first of its group */
} chunk;

static bool adds_to(const chunk *c, int which) {
    return !c->opens || (!c->group && c->job->adds[which]);
}

/* In bfloat16 a weight's gradient is one product, so that `a` is rounded once for all panels. */
static bool is_rounded(const chunk *c, int which) {
    const gdnn_bands *all = c->band->all;
    return gdnn_band_rounds(c->band, all->sweep->parameters[which].shape.size[1], all->columns,
                            gdnn_length(c->steps) * c->band->rows);
}

static void add_rounded(const chunk *c, int which, gdnn_place a, const float *sums) {
    if (!c->job->wanted[which] || !is_rounded(c, which)) return;
    const gdnn_bands *all = c->band->all;
    const gdnn_matrix dw =
        gdnn_weight_matrix(&all->sweep->parameters[which], gradient_of(c->job, c->group, which));
    gdnn_band_gemm(c->band,
                   (gdnn_product){dw.rows_of_panels, dw.stride, gdnn_length(c->steps) * c->band->rows,
                                  gdnn_transposed(gdnn_in_rows(a.data, a.stride)),
                                  gdnn_in_rows(sums, all->sum_stride), dw, .beta = adds_to(c, which)});
}

/* dW += a^T sums, and the bias's gradient is the column sums: for one panel, from column `first`. The zeros
 * that pad the sums give the gradients' padding its own. */
static void add_panel(const chunk *c, int which, int64_t first, gdnn_place a, const float *sums) {
    const gdnn_bands *all = c->band->all;
    const gdnn_parameter *weight = &all->sweep->parameters[which];
    const int64_t depth = gdnn_length(c->steps) * c->band->rows;
    const int64_t columns = gdnn_min(GDNN_PANEL, gdnn_round_up(all->columns, GDNN_LINE) - first);
    if (c->job->wanted[which] && !is_rounded(c, which)) {
        float *dw = gradient_of(c->job, c->group, which) + first * weight->shape.size[1];
        const gdnn_block block = {
            .rows = weight->shape.size[1],
            .columns = columns,
            .depth = depth,
            .a = a.data,
            .a_row_stride = 1,
            .a_depth_stride = a.stride,
            .b = sums + first,
            .b_stride = all->sum_stride,
            .start = adds_to(c, which) ? dw : NULL,
            .start_stride = columns,
            .c = dw,
            .c_stride = columns,
            .cold = true,
        };
        gdnn_tile_kernels(all->ctx->isa)->multiply(&block);
    }
    const int bias = which + GDNN_BIAS_IH;
    if (c->job->wanted[bias])
        gdnn_array_kernels(all->ctx->isa)
            ->column_sums(depth, columns, sums + first, all->sum_stride, adds_to(c, bias),
                          gradient_of(c->job, c->group, bias) + first);
}

static gdnn_place states_of(const chunk *c) {
    const gdnn_band *band = c->band;
    return (gdnn_place){band->h + c->steps.first * band->rows * band->all->h_stride, band->all->h_stride};
}

static void add_panels(const void *argument, gdnn_range columns, int32_t part) {
    const chunk *c = argument;
    const gdnn_band *band = c->band;
    for (int64_t first = columns.first; first < columns.end; first += GDNN_PANEL) {
        add_panel(c, GDNN_WEIGHT_HH, first, states_of(c), state_sums(band));
        add_panel(c, GDNN_WEIGHT_IH, first, (gdnn_place){band->x, band->all->x_stride}, band->sums[0]);
    }
}

static void add_gradients(const chunk *c) {
    const gdnn_band *band = c->band;
    const gdnn_bands *all = band->all;
    add_rounded(c, GDNN_WEIGHT_HH, states_of(c), state_sums(band));
    add_rounded(c, GDNN_WEIGHT_IH, (gdnn_place){band->x, all->x_stride}, band->sums[0]);
    gdnn_band_share(band, all->sweep->inputs + all->sweep->hidden, all->columns,
                    gdnn_length(c->steps) * band->rows, add_panels, c);
}

/* dx = sums W_ih, by way of the room for the chunk's inputs. */
static void give_input_gradient(const gdnn_band *band, gdnn_range steps) {
    const gdnn_bands *all = band->all;
    const gdnn_time_sweep *sweep = all->sweep;
    const gdnn_parameter *weight = &sweep->parameters[GDNN_WEIGHT_IH];
    const gdnn_product product = {gdnn_length(steps) * band->rows,
                                  sweep->inputs,
                                  all->columns,
                                  gdnn_in_rows(band->sums[0], all->sum_stride),
                                  gdnn_transposed(gdnn_weight_matrix(weight, weight->values)),
                                  .c = gdnn_in_rows(band->x, all->x_stride)};
    gdnn_band_gemm(band, product);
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

static void run_band(const job *j, const gdnn_band *band, int64_t group, bool opens) {
    const gdnn_bands *all = band->all;
    const gdnn_time_sweep *sweep = all->sweep;
    /* Tiles read the sums up to a whole line. */
    for (int64_t row = 0; all->columns % GDNN_LINE && row < 2 * all->chunk_rows; row++)
        memset(band->sums[0] + row * all->sum_stride + (all->columns & -GDNN_LINE), 0,
               GDNN_LINE * sizeof(float));
    memset(band->spare_h, 0, (size_t)(band->rows * all->h_stride) * sizeof(float));
    memset(band->spare_c, 0, (size_t)(band->rows * all->h_stride) * sizeof(float));
    for (int64_t end = band->steps; end > 0; end -= band->chunk_steps) {
        const gdnn_range steps = {gdnn_max(0, end - band->chunk_steps), end};
        run_steps(j, band, steps);
        if (j->wanted[GDNN_WEIGHT_IH]) gdnn_band_gather(band, steps);
        add_gradients(&(chunk){j, band, group, steps, opens && end == band->steps});
        if (sweep->dx) give_input_gradient(band, steps);
    }
    if (sweep->dx && !sweep->reversed) gdnn_band_clear_padding(band, sweep->dx, sweep->inputs, sweep->inputs);
}

static void run_groups(const void *argument, gdnn_range groups, int32_t part) {
    const job *j = argument;
    const int64_t each = j->bands.count / j->bands.groups;
    for (int64_t group = groups.first; group < groups.end; group++) {
        bool untouched = true;
        for (int64_t i = group * each; i < (group + 1) * each; i++) {
            const gdnn_band band = gdnn_band_at(&j->bands, i, part);
            run_band(j, &band, group, untouched);
            untouched &= !band.steps;
        }
        for (int which = 0; untouched && which < PARAMETERS; which++)
            if (j->wanted[which] && (group || !j->adds[which]))
                memset(gradient_of(j, group, which), 0,
                       (size_t)j->bands.sweep->parameters[which].stored * sizeof(float));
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

void gdnn_sweep_backward(const gdnn_pass *pass, const gdnn_time_sweep *sweep) {
    job j = {gdnn_bands_of(pass, sweep), .turned = {0}};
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
