/* Boxes of pixels, (images, rows, columns), or of weights, (tap rows, tap columns, channels), and the tables
 * of offsets that kernels/gather.h takes. */
#pragma once

#include "kernels/window.h"

#define GDNN_BOX_LIMIT 1024 /* elements that a table can list */

typedef struct gdnn_box {
    gdnn_range axis[3];
} gdnn_box;

static inline gdnn_box gdnn_whole_box(int64_t outer, int64_t middle, int64_t inner) {
    return (gdnn_box){{{0, outer}, {0, middle}, {0, inner}}};
}

static inline gdnn_box gdnn_input_box(const gdnn_sweeps *s) {
    return gdnn_whole_box(s->batch, s->down.inputs, s->across.inputs);
}

static inline gdnn_box gdnn_output_box(const gdnn_sweeps *s) {
    return gdnn_whole_box(s->batch, s->down.outputs, s->across.outputs);
}

static inline int64_t gdnn_volume(const gdnn_box *box) {
    return gdnn_length(box->axis[0]) * gdnn_length(box->axis[1]) * gdnn_length(box->axis[2]);
}

/* A whole box cut into nearly equal pieces, each of which is one run in row-major order. */
typedef struct gdnn_cuts {
    int64_t size[3], pieces[3];
    int64_t count;
} gdnn_cuts;

/* No piece has more than `most` elements. If they are few, their count is a multiple of `shares` where it can
 * be. */
gdnn_cuts gdnn_cut(gdnn_box whole, int64_t most, int64_t shares);
gdnn_box gdnn_piece(const gdnn_cuts *cuts, int64_t index);

/* The offsets of a box's elements from its first. Boxes in a row are mostly alike, so it remembers what it
 * lists. */
typedef struct gdnn_offsets {
    int64_t count[3], step[3];
    int64_t list[GDNN_BOX_LIMIT];
} gdnn_offsets;

static inline void gdnn_forget_offsets(gdnn_offsets *offsets) {
    for (int axis = 0; axis < 3; axis++)
        offsets->count[axis] = offsets->step[axis] = 0;
}

const int64_t *gdnn_list_offsets(gdnn_offsets *offsets, const gdnn_box *box, const int64_t step[3]);
