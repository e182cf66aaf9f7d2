#include "gemm/boxes.h"

gdnn_cuts gdnn_cut(gdnn_box whole, int64_t most, int64_t shares) {
    gdnn_cuts cuts = {.count = 1};
    int64_t inner = gdnn_volume(&whole);
    for (int axis = 0; axis < 3; axis++) {
        const int64_t size = cuts.size[axis] = whole.axis[axis].end;
        inner /= size;
        int64_t pieces = inner > most ? size : gdnn_divide_up(size, most / inner);
        while (pieces < size && cuts.count * pieces % shares && cuts.count * pieces < 8 * shares)
            pieces++;
        cuts.count *= cuts.pieces[axis] = pieces;
        if (pieces < size) shares = 1; /* the axes after this one stay whole */
    }
    return cuts;
}

gdnn_box gdnn_piece(const gdnn_cuts *cuts, int64_t index) {
    gdnn_box box = gdnn_whole_box(cuts->size[0], cuts->size[1], cuts->size[2]);
    for (int axis = 2; axis >= 0; axis--) {
        const int64_t pieces = cuts->pieces[axis];
        if (pieces == 1) continue;
        const int64_t i = index % pieces, length = cuts->size[axis] / pieces,
                      longer = cuts->size[axis] % pieces;
        const int64_t first = i * length + gdnn_min(i, longer);
        box.axis[axis] = (gdnn_range){first, first + length + (i < longer)};
        index /= pieces;
    }
    return box;
}

const int64_t *gdnn_list_offsets(gdnn_offsets *offsets, const gdnn_box *box, const int64_t step[3]) {
    bool listed = true;
    for (int axis = 0; axis < 3; axis++) {
        listed &= offsets->count[axis] == gdnn_length(box->axis[axis]) && offsets->step[axis] == step[axis];
        offsets->count[axis] = gdnn_length(box->axis[axis]);
        offsets->step[axis] = step[axis];
    }
    if (listed) return offsets->list;
    const int64_t outer = offsets->count[0], middle = offsets->count[1], inner = offsets->count[2];
    const int64_t outer_step = step[0], middle_step = step[1], inner_step = step[2];
    int64_t *next = offsets->list;
    for (int64_t i = 0; i < outer; i++)
        for (int64_t j = 0; j < middle; j++)
            for (int64_t k = 0; k < inner; k++)
                *next++ = i * outer_step + j * middle_step + k * inner_step;
    return offsets->list;
}
