#include "optim/gradients.h"

#include "core/parallel.h"
#include "kernels/array.h"
#include "kernels/gradient.h"

#include <float.h>
#include <math.h>

#define SMALL_PARAMETER 2048 /* floats that are not worth sharing out */
#define ROW_COST 64          /* of finding a row, in floats */

static bool goes_by_rows(const gdnn_sweep *sweep, int64_t index) {
    return gdnn_has_few_rows(sweep->catalog->parameters[index]->parameter) &&
           !(sweep->wants_all_rows && sweep->wants_all_rows(sweep, index));
}

static void sweep_share(const void *job, int32_t part, int32_t parts) {
    const gdnn_sweep *sweep = job;
    for (int64_t i = 0; i < sweep->catalog->parameter_count; i++) {
        const gdnn_parameter *parameter = sweep->catalog->parameters[i]->parameter;
        if (!gdnn_is_due(parameter)) continue;
        if (goes_by_rows(sweep, i)) {
            const gdnn_range rows = gdnn_share(parameter->touched_count, 1, part, parts);
            for (int64_t row = rows.first; row < rows.end; row++)
                sweep->visit(sweep, i, gdnn_touched_row(parameter, row));
        } else if (parameter->stored > SMALL_PARAMETER) {
            sweep->visit(sweep, i, gdnn_share(parameter->stored, GDNN_LINE, part, parts));
        } else if (parts == 1 || i / 2 % parts == part) {
            sweep->visit(sweep, i, (gdnn_range){0, parameter->stored});
        }
    }
}

int64_t gdnn_sweep_gradients(gdnn_context *ctx, const gdnn_sweep *sweep) {
    int64_t floats = 0;
    for (int64_t i = 0; i < sweep->catalog->parameter_count; i++) {
        const gdnn_parameter *p = sweep->catalog->parameters[i]->parameter;
        if (gdnn_is_due(p))
            floats +=
                goes_by_rows(sweep, i) ? 1 + p->touched_count * (p->shape.size[1] + ROW_COST) : p->stored;
    }
    gdnn_run_parts(ctx, gdnn_pass_time(floats, sweep->passes), GDNN_MAX_THREADS, sweep_share, sweep);
    return floats;
}

static float *gradient_at(const gdnn_sweep *sweep, int64_t index, gdnn_range stretch) {
    return sweep->catalog->parameters[index]->parameter->gradient + stretch.first;
}

static void clamp(const gdnn_sweep *sweep, int64_t index, gdnn_range stretch) {
    gdnn_gradient_kernels(sweep->isa)
        ->clamp(gdnn_length(stretch), gradient_at(sweep, index, stretch), *(float *)sweep->user);
}

void gdnn_clamp_gradients(gdnn_context *ctx, const gdnn_catalog *catalog, double limit) {
    if (limit < FLT_MAX)
        gdnn_sweep_gradients(ctx, &(gdnn_sweep){catalog, clamp, NULL, 2, ctx->isa, &(float){(float)limit}});
}

typedef struct array {
    gdnn_isa isa;
    const float *data;
} array;

static double sum_of_squares(const void *job, gdnn_range range, int32_t part) {
    const array *x = job;
    const struct gdnn_gradient_kernels *kernels = gdnn_gradient_kernels(x->isa);
    const double sum = kernels->sum_of_squares(gdnn_length(range), x->data + range.first, 1);
    /* An exploding gradient is when the norm matters most. */
    return isinf(sum) ? kernels->sum_of_squares(gdnn_length(range), x->data + range.first, 0x1p-72F) * 0x1p144
                      : sum;
}

static double square_of_norm(gdnn_context *ctx, int64_t count, const float *x) {
    return gdnn_sum(ctx, count, 4096, gdnn_pass_time(count, 2), sum_of_squares, &(array){ctx->isa, x});
}

double gdnn_norm(gdnn_context *ctx, int64_t count, const float *x) {
    return sqrt(square_of_norm(ctx, count, x));
}

void gdnn_shrink(gdnn_isa isa, int64_t count, float *x, double factor) {
    while (factor > 0 && factor < FLT_MIN) { /* as one float, it would be flushed to zero */
        gdnn_array_kernels(isa)->scale(count, x, 0x1p-64F, 0, x);
        factor *= 0x1p64;
    }
    gdnn_array_kernels(isa)->scale(count, x, (float)factor, 0, x);
}

static void scale(const gdnn_sweep *sweep, int64_t index, gdnn_range stretch) {
    gdnn_shrink(sweep->isa, gdnn_length(stretch), gradient_at(sweep, index, stretch), *(double *)sweep->user);
}

double gdnn_limit_gradient_norm(gdnn_context *ctx, const gdnn_catalog *catalog, double limit) {
    double squares = 0;
    for (int64_t i = 0; i < catalog->parameter_count; i++) {
        const gdnn_parameter *p = catalog->parameters[i]->parameter;
        if (!gdnn_is_due(p)) continue;
        if (!gdnn_has_few_rows(p)) squares += square_of_norm(ctx, p->stored, p->gradient);
        for (int64_t row = 0; gdnn_has_few_rows(p) && row < p->touched_count; row++)
            squares += sum_of_squares(&(array){ctx->isa, p->gradient}, gdnn_touched_row(p, row), 0);
    }
    const double norm = sqrt(squares);
    double factor = limit / (norm + 1e-6); /* as PyTorch has it */
    if (isfinite(norm) && factor < 1)
        gdnn_sweep_gradients(ctx, &(gdnn_sweep){catalog, scale, NULL, 2, ctx->isa, &factor});
    return norm;
}
