/* The recurrent cells: one step of one sequence, after its products. */
#pragma once

#include "kernels/table.h"

typedef enum gdnn_cell {
    GDNN_TANH_CELL,
    GDNN_RELU_CELL,
    GDNN_LSTM_CELL,
    GDNN_GRU_CELL,
    GDNN_CELLS
} gdnn_cell;

/* The LSTM and the GRU each keep this many rows of gates for backward. */
#define GDNN_KEPT_GATES 4

/* What a step leaves for the next, and for backward. Each row is padded with finite numbers to whole cache
 * lines. The state may be updated in place. */
typedef struct gdnn_cell_memory {
    const float *h_before, *c_before;
    float *h, *c;
    float *gates; /* NULL keeps none */
} gdnn_cell_memory;

/* x W_ih^T + b_ih and h W_hh^T + b_hh, or their gradients: `hidden` floats for each gate, with no padding. */
typedef struct gdnn_cell_sums {
    float *of_input, *of_state;
} gdnn_cell_sums;

/* The gradients that reach a step. */
typedef struct gdnn_cell_gradients {
    const float *y;
    const float *h; /* through the next step's product; padded */
    float *direct;  /* around that product; padded, and replaced by that for the step before */
} gdnn_cell_gradients;

struct gdnn_cell_kernels {
    struct {
        /* Writes h to `y` too. */
        void (*forward)(int64_t hidden, gdnn_cell_sums sums, const gdnn_cell_memory *memory, float *y);
        /* Only the GRU's two sums differ in gradient; the other cells write just `of_input`. */
        void (*backward)(int64_t hidden, gdnn_cell_sums sums, const gdnn_cell_memory *memory,
                         const gdnn_cell_gradients *gradients);
    } of[GDNN_CELLS];
};
GDNN_KERNEL_TABLE(gdnn_cell_kernels)
