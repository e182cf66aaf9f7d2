#include "kernels/max_pool.h"

#include "simd/vec.h"

/* A tap's number is an integer kept in a float's bits. No tap has this one. */
#define NO_TAP (-1)

typedef enum action { CHOOSE, ROUTE, ROUTE_AND_ADD } action;

/* The part of a window that is not padding. */
typedef struct window {
    bool two_by_two; /* a constant, which stands for the rest of this line */
    int64_t rows, columns, first_tap, taps_in_row;
    int64_t row_stride, column_stride;
} window;

/* One vector of an output's channels, while its taps go by. */
typedef struct output {
    vec value; /* the largest so far, or the gradient */
    ivec choice;
    int64_t left; /* channels */
} output;

INLINE ivec pick(ivec flags, ivec then, ivec otherwise) {
    return (flags & then) | (~flags & otherwise);
}

INLINE void visit(action what, output *o, float *input, int64_t tap) {
    const ivec number = (ivec){0} + (int32_t)tap;
    if (what == CHOOSE) {
        const vec next = vec_load_up_to(input, o->left);
        const ivec wins = (next > o->value) | (next != next); // NOLINT(misc-redundant-expression): NaN
        o->value = (vec)pick(wins, (ivec)next, (ivec)o->value);
        o->choice = pick(wins, number, o->choice);
    } else {
        const vec share = (vec)((ivec)o->value & (o->choice == number));
        vec_store_up_to(input, o->left, what == ROUTE ? share : vec_load_up_to(input, o->left) + share);
    }
}

INLINE void run_window(action what, const gdnn_max_pooling *p, window w, float *input, float *outputs,
                       int64_t at, int64_t left) {
    output o = {vec_load_up_to(what == CHOOSE ? input : outputs + at, left),
                what == CHOOSE ? (ivec){0} + (int32_t)w.first_tap
                               : (ivec)vec_load_up_to(p->choices + at, left),
                left};
    if (w.two_by_two) {
        UNROLL
        for (int tap = what == CHOOSE; tap < 4; tap++)
            visit(what, &o, input + tap / 2 * w.row_stride + tap % 2 * w.column_stride, tap);
    } else {
        for (int64_t i = 0; i < w.rows; i++)
            for (int64_t j = 0; j < w.columns; j++)
                visit(what, &o, input + i * w.row_stride + j * w.column_stride,
                      w.first_tap + i * w.taps_in_row + j);
    }
    if (what != CHOOSE) return;
    vec_store_up_to(outputs + at, left, o.value);
    if (p->rectified) o.choice = pick(o.value <= 0, (ivec){0} + NO_TAP, o.choice);
    if (p->choices) vec_store_up_to(p->choices + at, left, (vec)o.choice);
}

/* `thin` promises fewer channels than a vector holds. */
INLINE void sweep(action what, bool two_by_two, bool thin, gdnn_max_pooling p, gdnn_range rows, float *inputs,
                  float *outputs) {
    const gdnn_sweep *down = &p.sweeps.down, *across = &p.sweeps.across;
    window w = {two_by_two, .taps_in_row = across->size, .row_stride = across->inputs * p.channels,
                .column_stride = p.channels};
    int64_t image = rows.first / down->outputs, y = rows.first % down->outputs,
            at = rows.first * across->outputs * p.channels;
    for (int64_t row = rows.first; row < rows.end; row++) {
        const gdnn_range lines = gdnn_window_inputs(down, y);
        for (int64_t x = 0; x < across->outputs; x++, at += p.channels) {
            const gdnn_range columns =
                two_by_two ? (gdnn_range){x * across->stride, 0} : gdnn_window_inputs(across, x);
            if (!two_by_two) {
                w.rows = gdnn_length(lines);
                w.columns = gdnn_length(columns);
                w.first_tap = (lines.first - gdnn_tap_position(down, y, 0)) * across->size + columns.first -
                              gdnn_tap_position(across, x, 0);
            }
            float *input =
                inputs + (image * down->inputs + lines.first) * w.row_stride + columns.first * p.channels;
            int64_t c = 0;
            for (; !thin && c + LANES <= p.channels; c += LANES)
                run_window(what, &p, w, input + c, outputs, at + c, LANES);
            if (thin || c < p.channels)
                run_window(what, &p, w, input + c, outputs, at + c, p.channels & (LANES - 1));
        }
        if (++y == down->outputs) y = 0, image++;
    }
}

/* The usual window gets loops of its own. */
INLINE void dispatch(action what, const gdnn_max_pooling *p, gdnn_range rows, float *inputs, float *outputs) {
    const gdnn_sweeps *s = &p->sweeps;
    if (s->down.size != 2 || s->across.size != 2 || s->down.padding || s->across.padding)
        sweep(what, false, false, *p, rows, inputs, outputs);
    else if (p->channels < LANES)
        sweep(what, true, true, *p, rows, inputs, outputs);
    else
        sweep(what, true, false, *p, rows, inputs, outputs);
}

static void forward(const gdnn_max_pooling *pooling, gdnn_range rows, const float *x, float *y) {
    dispatch(CHOOSE, pooling, rows, (float *)x, y);
}

static void backward(const gdnn_max_pooling *pooling, gdnn_range rows, const float *dy, bool add, float *dx) {
    if (add)
        sweep(ROUTE_AND_ADD, false, false, *pooling, rows, dx, (float *)dy);
    else
        dispatch(ROUTE, pooling, rows, dx, (float *)dy);
}

const struct gdnn_max_pool_kernels FOR_THIS_ISA(gdnn_max_pool_kernels) = {forward, backward};
