/* How a window sweeps an image. A sequence is an image of one row. */
#pragma once

#include "kernels/table.h"

/* One axis. Each output looks at `size` inputs, which are its taps. */
typedef struct gdnn_sweep {
    int64_t size, stride, padding, dilation;
    int64_t inputs, outputs; /* positions */
} gdnn_sweep;

typedef struct gdnn_sweeps {
    int64_t batch;
    gdnn_sweep down, across;
} gdnn_sweeps;

/* The input under a tap. In the padding it is negative, or past the last. */
static inline int64_t gdnn_tap_position(const gdnn_sweep *sweep, int64_t output, int64_t tap) {
    return output * sweep->stride + tap * sweep->dilation - sweep->padding;
}

/* The first output whose tap lies at `position` or beyond. */
static inline int64_t gdnn_first_to_reach(const gdnn_sweep *sweep, int64_t tap, int64_t position) {
    const int64_t distance = gdnn_max(0, position - gdnn_tap_position(sweep, 0, tap));
    return sweep->stride == 1 ? distance : gdnn_divide_up(distance, sweep->stride);
}

/* The inputs under a window with no dilation, leaving out the padding. */
static inline gdnn_range gdnn_window_inputs(const gdnn_sweep *sweep, int64_t output) {
    const int64_t first = gdnn_tap_position(sweep, output, 0);
    return (gdnn_range){gdnn_max(0, first), gdnn_min(sweep->inputs, first + sweep->size)};
}

static inline int64_t gdnn_taps(const gdnn_sweeps *sweeps) {
    return sweeps->down.size * sweeps->across.size;
}

static inline int64_t gdnn_input_pixels(const gdnn_sweeps *sweeps) {
    return sweeps->batch * sweeps->down.inputs * sweeps->across.inputs;
}

static inline int64_t gdnn_output_pixels(const gdnn_sweeps *sweeps) {
    return sweeps->batch * sweeps->down.outputs * sweeps->across.outputs;
}
