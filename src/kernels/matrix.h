/* A matrix in memory: in rows, or in the panels that the GEMM tiles read.
 *
 *   rows     0 1 2 3 4       panels   0 1 | 4 5 | 8 .      A panel is GDNN_PANEL columns wide. The last is
 *            5 6 7 8 9                2 3 | 6 7 | 9 .      narrower, and padded to whole cache lines.
 */
#pragma once

#include "kernels/table.h"

#define GDNN_PANEL 64

typedef struct gdnn_matrix {
    float *data;
    int64_t stride;         /* between rows; in panels, the padded number of columns */
    int64_t rows_of_panels; /* 0 for a matrix in rows */
    bool transposed;        /* whether a product uses the transpose of what is stored */
} gdnn_matrix;

/* An element, and the distance from there to the one below. */
typedef struct gdnn_place {
    float *data;
    int64_t stride;
} gdnn_place;

static inline gdnn_matrix gdnn_in_rows(const float *data, int64_t stride) {
    return (gdnn_matrix){.data = (float *)data, .stride = stride};
}

static inline gdnn_matrix gdnn_in_panels(const float *data, int64_t rows, int64_t columns) {
    return (gdnn_matrix){(float *)data, gdnn_round_up(columns, GDNN_LINE), rows, false};
}

static inline gdnn_matrix gdnn_transposed(gdnn_matrix matrix) {
    matrix.transposed = !matrix.transposed;
    return matrix;
}

/* Finds an element of the matrix as it is stored, whether or not it is used transposed. */
static inline gdnn_place gdnn_matrix_at(const gdnn_matrix *matrix, int64_t row, int64_t column) {
    if (!matrix->rows_of_panels)
        return (gdnn_place){matrix->data + row * matrix->stride + column, matrix->stride};
    int64_t first = column & -GDNN_PANEL, stride = gdnn_min(GDNN_PANEL, matrix->stride - first);
    return (gdnn_place){matrix->data + first * matrix->rows_of_panels + row * stride + column - first,
                        stride};
}
