#include "net/parameter.h"

#include "core/error.h"
#include "core/memory.h"
#include "kernels/array.h"

#include <string.h>

static int64_t tap_count(const gdnn_parameter *parameter) {
    return gdnn_shape_span(&parameter->shape, 2, parameter->shape.rank);
}

gdnn_place gdnn_place_in_panels(const gdnn_parameter *parameter, float *stored, int64_t row, int64_t column) {
    const gdnn_matrix panels = gdnn_in_panels(stored, gdnn_row_length(parameter), parameter->shape.size[0]);
    const int64_t taps = tap_count(parameter);
    return gdnn_matrix_at(&panels,
                          taps == 1 ? column : column % taps * parameter->shape.size[1] + column / taps, row);
}

gdnn_status gdnn_parameter_measure(gdnn_context *ctx, gdnn_parameter *parameter) {
    GDNN_TRY(gdnn_shape_check(ctx, &parameter->shape));
    parameter->count = gdnn_shape_count(&parameter->shape);
    if (parameter->layout == GDNN_IN_PANELS)
        parameter->stored = gdnn_round_up(parameter->shape.size[0], GDNN_LINE) * gdnn_row_length(parameter);
    else
        parameter->stored = gdnn_round_up(parameter->count, GDNN_LINE);
    return GDNN_OK;
}

gdnn_status gdnn_parameter_array(gdnn_context *ctx, const gdnn_context *owner,
                                 const gdnn_parameter *parameter, float **array) {
    if (*array) return GDNN_OK;
    size_t bytes = gdnn_bytes(parameter->stored, sizeof(float));
    *array = gdnn_allocate(owner, bytes);
    if (!*array) return gdnn_out_of_memory(ctx, parameter->name, bytes);
    memset(*array, 0, bytes);
    return GDNN_OK;
}

gdnn_status gdnn_parameter_allocate_gradient(gdnn_context *ctx, gdnn_parameter *parameter) {
    if (parameter->is_table && !parameter->touched) {
        const size_t rows = (size_t)parameter->shape.size[0],
                     bytes = gdnn_bytes((int64_t)rows, sizeof(int32_t) + sizeof(bool));
        parameter->touched = gdnn_allocate(parameter->owner, bytes);
        if (!parameter->touched) return gdnn_out_of_memory(ctx, parameter->name, bytes);
        parameter->is_touched = memset(parameter->touched + rows, 0, rows * sizeof(bool));
    }
    return gdnn_parameter_array(ctx, parameter->owner, parameter, &parameter->gradient);
}

static void transfer(gdnn_isa isa, const gdnn_parameter *parameter, float *stored, int64_t first,
                     int64_t count, float *public, bool to_public) {
    if (parameter->layout == GDNN_AS_PUBLIC) {
        if (to_public)
            memcpy(public, stored + first, (size_t)count * sizeof(float));
        else
            memcpy(stored + first, public, (size_t)count * sizeof(float));
        return;
    }
    const int64_t length = gdnn_row_length(parameter), taps = tap_count(parameter);
    while (count) { /* whole rows within a panel, or a piece of one row */
        int64_t row = first / length, column = first % length;
        int64_t rows = column ? 1 : gdnn_max(1, gdnn_min(count / length, GDNN_PANEL - row % GDNN_PANEL));
        int64_t columns = gdnn_min(count, length - column);
        for (int64_t j = 0, run; j < columns; j += run) { /* columns that are stored evenly apart */
            run = taps == 1 ? columns : gdnn_min(columns - j, taps - (column + j) % taps);
            gdnn_place place = gdnn_place_in_panels(parameter, stored, row, column + j);
            if (taps > 1) place.stride *= parameter->shape.size[1];
            if (to_public)
                gdnn_array_kernels(isa)->transpose(run, rows, place.data, place.stride, public + j, length);
            else
                gdnn_array_kernels(isa)->transpose(rows, run, public + j, length, place.data, place.stride);
        }
        first += rows * columns;
        public += rows * columns;
        count -= rows * columns;
    }
}

void gdnn_parameter_get(gdnn_isa isa, const gdnn_parameter *parameter, const float *stored, int64_t first,
                        int64_t count, float *to) {
    transfer(isa, parameter, (float *)stored, first, count, to, true);
}

void gdnn_parameter_put(gdnn_isa isa, const gdnn_parameter *parameter, float *stored, int64_t first,
                        int64_t count, const float *from) {
    transfer(isa, parameter, stored, first, count, (float *)from, false);
}

void gdnn_buffer_remember(gdnn_parameter *buffer) {
    if (!buffer->pending && !buffer->remembered)
        memcpy(buffer->gradient, buffer->values, (size_t)buffer->stored * sizeof(float));
    buffer->remembered = true;
}

void gdnn_parameter_roll_back(gdnn_parameter *parameter) {
    if (parameter->is_buffer && gdnn_awaits_step(parameter))
        memcpy(parameter->values, parameter->gradient, (size_t)parameter->stored * sizeof(float));
    gdnn_parameter_settle(parameter);
}
