#include "net/draw.h"

#include "core/parallel.h"
#include "core/random.h"
#include "kernels/normal.h"

#include <string.h>

#define RUN GDNN_PANEL /* elements at a time, as many as lie side by side in a panel */

typedef struct job {
    const gdnn_parameter *parameter;
    gdnn_generator *generator;
    const void *source;
} job;

static void generate_as_public(const void *argument, gdnn_range range, int32_t part) {
    const job *j = argument;
    for (int64_t at = range.first; at < range.end; at += RUN)
        j->generator(j->source, (gdnn_positions){at, 1, gdnn_min(RUN, range.end - at)},
                     j->parameter->values + at);
}

/* The range counts the public columns, once for each panel. */
static void generate_in_panels(const void *argument, gdnn_range range, int32_t part) {
    const job *j = argument;
    const int64_t rows = j->parameter->shape.size[0], length = gdnn_row_length(j->parameter);
    for (int64_t i = range.first; i < range.end; i++) {
        const int64_t row = i / length * RUN, column = i % length;
        j->generator(j->source, (gdnn_positions){row * length + column, length, gdnn_min(RUN, rows - row)},
                     gdnn_place_in_panels(j->parameter, j->parameter->values, row, column).data);
    }
}

void gdnn_parameter_generate(gdnn_context *ctx, gdnn_parameter *parameter, gdnn_generator *generator,
                             const void *source) {
    const job j = {parameter, generator, source};
    const int64_t nanoseconds = parameter->count;
    if (parameter->layout == GDNN_AS_PUBLIC)
        gdnn_for(ctx, parameter->count, RUN, nanoseconds, generate_as_public, &j);
    else
        gdnn_for(ctx, gdnn_divide_up(parameter->shape.size[0], RUN) * gdnn_row_length(parameter), 1,
                 nanoseconds, generate_in_panels, &j);
    gdnn_parameter_changed(parameter);
}

static uint64_t position_at(gdnn_positions positions, int64_t i) {
    return (uint64_t)(positions.first + i * positions.step);
}

void gdnn_draw_normals(gdnn_isa isa, uint64_t random_key, gdnn_positions positions, float *to) {
    for (int64_t at = 0; at < positions.count; at += RUN) {
        const int64_t count = gdnn_min(RUN, positions.count - at), padded = gdnn_round_up(count, GDNN_LINE);
        uint64_t bits[RUN];
        float normals[RUN];
        for (int64_t i = 0; i < padded; i++)
            bits[i] = gdnn_random_bits(random_key, position_at(positions, at + i));
        gdnn_normal_kernels(isa)->from_bits(padded, bits, normals);
        memcpy(to + at, normals, (size_t)count * sizeof(float));
    }
}

typedef struct distribution {
    gdnn_isa isa;
    uint64_t key;
    const gdnn_parameter *parameter;
    float spread;
} distribution;

static void draw(const void *source, gdnn_positions positions, float *to) {
    const distribution d = *(const distribution *)source;
    const gdnn_range zeroed = d.parameter->zeroed;
    const float middle = d.parameter->initial_value;
    const bool normal = d.parameter->normal && d.spread != 0;
    if (normal) gdnn_draw_normals(d.isa, d.key, positions, to);
    for (int64_t i = 0; i < positions.count; i++) {
        const uint64_t position = position_at(positions, i);
        if (position - (uint64_t)zeroed.first < (uint64_t)gdnn_length(zeroed))
            to[i] = 0;
        else if (d.spread == 0)
            to[i] = middle;
        else
            to[i] = middle + d.spread * (normal ? to[i] : gdnn_random_signed(d.key, position));
    }
}

void gdnn_parameter_draw(gdnn_context *ctx, gdnn_parameter *parameter, uint64_t random_key, float gain) {
    gdnn_parameter_generate(
        ctx, parameter, draw,
        &(distribution){ctx->isa, random_key, parameter, parameter->initial_spread * gain});
}
