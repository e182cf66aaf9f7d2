/* One recurrent layer in one direction: a sweep through time. */
#pragma once

#include "kernels/cells.h"
#include "net/op.h"

/* A sweep's parameters, in PyTorch's order. */
enum { GDNN_WEIGHT_IH, GDNN_WEIGHT_HH, GDNN_BIAS_IH, GDNN_BIAS_HH };

typedef struct gdnn_time_sweep {
    /* All that the sizes of its memory follow from. */
    gdnn_cell cell;
    int64_t batch, time, inputs, hidden;

    bool reversed;
    const int32_t *lengths; /* or NULL */
    gdnn_parameter *parameters;
    int32_t parameter_count;

    const float *x; /* (batch, time, inputs) */
    float *y;       /* (batch, time, hidden) within rows of `y_stride`; backward reads its gradient here */
    int64_t y_stride;
    float *tape; /* what backward needs, or NULL when predicting */

    /* Forward: h and c, each (batch, hidden). A NULL start is zeros. */
    const float *start[2];
    float *end[2];

    /* Backward. A reversed sweep adds to `dx`, which may be NULL. */
    float *dx;
    float *work;
} gdnn_time_sweep;

static inline int64_t gdnn_gate_count(gdnn_cell cell) {
    return cell == GDNN_LSTM_CELL ? 4 : cell == GDNN_GRU_CELL ? 3 : 1;
}

typedef struct gdnn_sweep_bytes {
    size_t tape, work, scratch;
} gdnn_sweep_bytes;

gdnn_sweep_bytes gdnn_sweep_measure(const gdnn_time_sweep *sweep);
void gdnn_sweep_forward(const gdnn_pass *pass, const gdnn_time_sweep *sweep);
void gdnn_sweep_backward(const gdnn_pass *pass, const gdnn_time_sweep *sweep);
