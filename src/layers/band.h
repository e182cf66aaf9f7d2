/* How a sweep is cut up, and where its pieces lie.
 *
 * The batch is cut into bands of sequences. A band goes through time in chunks of steps, whose rows are
 * gathered step by step, so that the products with the inputs and the weights' gradients are tall and yet
 * stay in cache. Step s of a reversed sequence is its time length - 1 - s.
 *
 * Usually each thread takes whole bands, and never waits for another. Where there are too few bands, the
 * caller takes them all and the threads share each product. Bands and chunks follow from shapes alone, and so
 * do the bits.
 */
#pragma once

#include "gemm/gemm.h"
#include "kernels/tile.h"
#include "layers/sweep.h"

typedef struct gdnn_bands {
    gdnn_context *ctx;
    const gdnn_time_sweep *sweep;
    int64_t count;
    int64_t groups;  /* of neighbouring bands; each sums the weights' gradients on its own */
    int64_t columns; /* of all gates */
    int64_t x_stride, sum_stride, h_stride, c_stride, gate_stride;
    int64_t tallest, chunk_rows; /* bounds for any batch and time up to the sweep's */
    size_t gemm_bytes;
    bool shares_products;
    bool bfloat16; /* for the products of a chunk; a single step's has too few rows to gain */
} gdnn_bands;

typedef struct gdnn_band {
    const gdnn_bands *all;
    int64_t first, rows; /* of the batch */
    int64_t steps;       /* of the longest sequence */
    int64_t chunk_steps;

    /* The tape: h and c before each step and after the last, and each step's gates. */
    float *h, *c, *gates;
    int64_t tape_rows; /* from one step to the next: 0 when predicting, which works in place */

    /* The thread's scratch. */
    void *gemm;
    float *x;       /* (chunk_rows, x_stride) */
    float *sums[2]; /* (chunk_rows, sum_stride) */
    /* (tallest, h_stride): the state when predicting, and its gradients in backward */
    float *spare_h, *spare_c;
} gdnn_band;

gdnn_bands gdnn_bands_of(const gdnn_pass *pass, const gdnn_time_sweep *sweep);
gdnn_band gdnn_band_at(const gdnn_bands *bands, int64_t index, int32_t part);

/* Calls `body` on ranges that cover `count` bands or groups, given the work as a multiple of forward's. */
void gdnn_for_bands(const gdnn_bands *bands, int64_t count, int64_t work,
                    void (*body)(const void *job, gdnn_range range, int32_t part), const void *job);

/* Calls `body` on ranges of whole panels that cover `columns`, for a product of that many rows and depth. */
void gdnn_band_share(const gdnn_band *band, int64_t rows, int64_t columns, int64_t depth,
                     void (*body)(const void *job, gdnn_range range, int32_t part), const void *job);

/* Runs a block of any width, whose B is `weight`, in panels. Odd steps take these from the far end, so that a
 * weight too large for the cache starts with what is still there. */
void gdnn_band_multiply(const gdnn_band *band, const gdnn_block *block, const gdnn_matrix *weight,
                        int64_t step);

/* Whether a chunk's product of these sizes is to be in bfloat16. */
static inline bool gdnn_band_rounds(const gdnn_band *band, int64_t m, int64_t n, int64_t k) {
    return band->all->bfloat16 && gdnn_gains_from_bfloat16(m, n, k);
}

/* Runs a chunk's product whose operands need packing, in bfloat16 if gdnn_band_rounds(). */
void gdnn_band_gemm(const gdnn_band *band, gdnn_product product);

/* What of the tape a step writes, and its backward reads. */
gdnn_look_ahead gdnn_band_look_ahead(const gdnn_band *band, int64_t step);

/* Copies the inputs of some steps to `x`, with zeros for the sequences that have ended. */
void gdnn_band_gather(const gdnn_band *band, gdnn_range steps);

/* Writes zeros past each sequence's length in the band's part of a (batch, time, width) array. */
void gdnn_band_clear_padding(const gdnn_band *band, float *array, int64_t stride, int64_t width);

static inline int64_t gdnn_band_length(const gdnn_band *band, int64_t row) {
    const gdnn_time_sweep *sweep = band->all->sweep;
    return sweep->lengths ? sweep->lengths[band->first + row] : sweep->time;
}

/* A step's place among the (batch, time) positions of x and y, or -1 if its sequence has ended. */
static inline int64_t gdnn_band_position(const gdnn_band *band, int64_t step, int64_t row) {
    const gdnn_time_sweep *sweep = band->all->sweep;
    const int64_t length = gdnn_band_length(band, row);
    if (step >= length) return -1;
    return (band->first + row) * sweep->time + (sweep->reversed ? length - 1 - step : step);
}

static inline gdnn_cell_memory gdnn_band_memory(const gdnn_band *band, int64_t step, int64_t row) {
    const gdnn_bands *all = band->all;
    const int64_t before = step * band->tape_rows + row, after = before + band->tape_rows;
    return (gdnn_cell_memory){band->h + before * all->h_stride, band->c + before * all->c_stride,
                              band->h + after * all->h_stride, band->c + after * all->c_stride,
                              band->gates ? band->gates + before * all->gate_stride : NULL};
}

/* A weight, or an array laid out like it, as a product's B: (inputs or hidden, columns). */
static inline gdnn_matrix gdnn_weight_matrix(const gdnn_parameter *weight, const float *array) {
    return gdnn_in_panels(array, weight->shape.size[1], weight->shape.size[0]);
}

/* The floats of W_hh as backward's B, and of one group's gradients. */
int64_t gdnn_turned_weight_floats(const gdnn_bands *bands);
int64_t gdnn_group_floats(const gdnn_bands *bands);
