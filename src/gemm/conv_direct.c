/* Any convolution, as gathered products over a band of pixels and a slice of the weights.
 *
 * If a band's windows lie wholly inside the image, a slice holds many taps, and the sums stay in registers
 * across them. Otherwise a slice is one tap, taken over just the pixels where it meets the image, so that no
 * padding is multiplied. Where one tap has too few channels to repay that, the band's input is copied out
 * with its padding first. Each sum runs through the taps in order either way, so the choice changes no bits.
 *
 * A transposed pass with stride 1 is a plain one whose taps run backwards. With a stride, each tap adds its
 * share to every stride-th pixel of the band. */
#include "gemm/boxes.h"
#include "gemm/conv_paths.h"
#include "kernels/elementwise.h"
#include "kernels/pairs.h"
#include "kernels/tile.h"

#include <string.h>

#define SLICE_ROWS 512    /* a panel this deep is 128 KiB */
#define BAND_FLOATS 16384 /* of a band within one panel: 64 KiB */
#define STAGE_FLOATS 65536

typedef struct room {
    _Alignas(64) float b[SLICE_ROWS * GDNN_PANEL];
    float stage[STAGE_FLOATS];
    gdnn_offsets inputs, outputs, taps, weights;
} room;

/* An array that holds a box of pixels. */
typedef struct images {
    float *data;
    gdnn_box box;
    int64_t step[3];
} images;

/* What one thread works with. */
typedef struct worker {
    gdnn_isa isa;
    const gdnn_convolution *conv;
    room *room;
    gdnn_sweep sweeps[3]; /* the first runs through the batch */
    int64_t depth, width; /* a group's channels that are summed over, and that result */
} worker;

static worker worker_of(gdnn_isa isa, void *scratch, const gdnn_convolution *conv, bool transposed) {
    const gdnn_sweeps *s = &conv->sweeps;
    worker w = {isa,
                conv,
                scratch,
                {{1, 1, 0, 1, s->batch, s->batch}, s->down, s->across},
                (transposed ? conv->outputs : conv->inputs) / conv->groups,
                .width = (transposed ? conv->inputs : conv->outputs) / conv->groups};
    gdnn_forget_offsets(&w.room->inputs);
    gdnn_forget_offsets(&w.room->outputs);
    gdnn_forget_offsets(&w.room->taps);
    gdnn_forget_offsets(&w.room->weights);
    return w;
}

static const struct gdnn_gather_kernels *kernels_of(const worker *w) {
    return w->conv->paired ? gdnn_pair_kernels()->gather : gdnn_gather_kernels(w->isa);
}

static images images_of(const float *data, gdnn_box box, int64_t pitch) {
    const int64_t row = gdnn_length(box.axis[2]) * pitch;
    return (images){(float *)data, box, {gdnn_length(box.axis[1]) * row, row, pitch}};
}

static float *first_pixel(const images *array, const gdnn_box *box) {
    int64_t at = 0;
    for (int axis = 0; axis < 3; axis++)
        at += (box->axis[axis].first - array->box.axis[axis].first) * array->step[axis];
    return array->data + at;
}

static gdnn_range overlap(gdnn_range a, gdnn_range b) {
    const int64_t first = gdnn_max(a.first, b.first);
    return (gdnn_range){first, gdnn_max(first, gdnn_min(a.end, b.end))};
}

/* The columns from `first` on that lie in one panel and one group, and so read the same channels. */
static gdnn_range strip_of(const worker *w, int64_t first, int64_t end) {
    end = gdnn_min(end, gdnn_round_up(first + 1, GDNN_PANEL));
    return (gdnn_range){first, gdnn_min(end, gdnn_round_up(first + 1, w->width))};
}

static int64_t first_channel(const worker *w, gdnn_range strip) {
    return strip.first / w->width * w->depth;
}

/* Whether one tap has too little work to repay loading and storing its sums. */
static bool is_thin(int64_t depth, int64_t width) {
    return depth < 2 * GDNN_LINE || width < GDNN_LINE;
}

/* Makes `x` start at the channels that a strip reads. Returns whether it holds all of the band's windows,
 * which it may do by becoming a padded copy. */
static bool find_windows(const worker *w, const gdnn_box *band, gdnn_range strip, images *x) {
    x->data += first_channel(w, strip);
    const int64_t channels = w->depth;
    gdnn_box reach, inside;
    double floats = (double)channels;
    for (int axis = 0; axis < 3; axis++) {
        const gdnn_sweep *s = &w->sweeps[axis];
        const int64_t span = (s->size - 1) * s->dilation;
        reach.axis[axis] =
            (gdnn_range){gdnn_tap_position(s, band->axis[axis].first, 0) + gdnn_min(0, span),
                         gdnn_tap_position(s, band->axis[axis].end - 1, 0) + gdnn_max(0, span) + 1};
        inside.axis[axis] = overlap(reach.axis[axis], x->box.axis[axis]);
        floats *= (double)gdnn_length(reach.axis[axis]);
    }
    if (!memcmp(&reach, &inside, sizeof reach)) return true;
    if (!is_thin(w->depth, w->width) || floats > STAGE_FLOATS || !gdnn_volume(&inside)) return false;

    const images stage = images_of(w->room->stage, reach, channels);
    memset(stage.data, 0, (size_t)floats * sizeof(float));
    const int64_t columns = gdnn_length(inside.axis[2]);
    const gdnn_runs runs = channels == x->step[2] ? (gdnn_runs){1, columns * channels, 0, 0}
                                                  : (gdnn_runs){columns, channels, x->step[2], channels};
    const float *from = first_pixel(x, &inside);
    float *to = first_pixel(&stage, &inside);
    for (int64_t i = 0; i < gdnn_length(inside.axis[0]); i++)
        for (int64_t j = 0; j < gdnn_length(inside.axis[1]); j++)
            gdnn_elementwise_kernels(w->isa)->copy_runs(&runs, from + i * x->step[0] + j * x->step[1],
                                                        to + i * stage.step[0] + j * stage.step[1]);
    *x = stage;
    return true;
}

static gdnn_cuts slices_of(const worker *w, bool many_taps) {
    return gdnn_cut(gdnn_whole_box(w->sweeps[1].size, w->sweeps[2].size, w->depth),
                    many_taps ? SLICE_ROWS : gdnn_min(SLICE_ROWS, w->depth), 1);
}

static int64_t first_tap(const worker *w, const gdnn_box *slice) {
    return slice->axis[0].first * w->sweeps[2].size + slice->axis[1].first;
}

/* The pairs of pixels that a tap joins, each side as its first pixel and the offsets from there. */
typedef struct pairs {
    int64_t count;
    float *input, *output;
    const int64_t *inputs, *outputs;
} pairs;

static pairs join(const worker *w, const gdnn_box *slice, const images *x, const images *y) {
    gdnn_box inputs, outputs;
    int64_t step[3];
    for (int axis = 0; axis < 3; axis++) {
        const gdnn_sweep *s = &w->sweeps[axis];
        const int64_t tap = axis ? slice->axis[axis - 1].first : 0;
        const gdnn_range within = x->box.axis[axis];
        outputs.axis[axis] =
            overlap(y->box.axis[axis], (gdnn_range){gdnn_first_to_reach(s, tap, within.first),
                                                    gdnn_first_to_reach(s, tap, within.end)});
        if (!gdnn_length(outputs.axis[axis]))
            return (pairs){0, x->data, y->data, w->room->inputs.list, w->room->outputs.list};
        inputs.axis[axis].first = gdnn_tap_position(s, outputs.axis[axis].first, tap);
        step[axis] = gdnn_length(outputs.axis[axis]) > 1 ? s->stride * x->step[axis] : 0;
    }
    return (pairs){gdnn_volume(&outputs), first_pixel(x, &inputs), first_pixel(y, &outputs),
                   gdnn_list_offsets(&w->room->inputs, &outputs, step),
                   gdnn_list_offsets(&w->room->outputs, &outputs, y->step)};
}

static const int64_t *list_taps(const worker *w, const gdnn_box *slice, const images *x) {
    int64_t step[3] = {0, 0, 1};
    for (int axis = 0; axis < 2; axis++)
        if (gdnn_length(slice->axis[axis]) > 1) step[axis] = w->sweeps[axis + 1].dilation * x->step[axis + 1];
    return gdnn_list_offsets(&w->room->taps, slice, step);
}

/* The part of `whole` that holds a band, from a channel on. */
static images part_of(const images *whole, const gdnn_box *band, int64_t channel) {
    images part = *whole;
    part.data = first_pixel(whole, band) + channel;
    part.box = *band;
    return part;
}

/* A slice of the weights as a product's B: where it lies, or a copy. */
static gdnn_place find_weights(worker *w, const gdnn_conv_pass *pass, const gdnn_box *slice,
                               gdnn_range strip) {
    const gdnn_matrix weights = gdnn_conv_weights(w->conv, pass->weights);
    const gdnn_place copy = {w->room->b, gdnn_round_up(gdnn_length(strip), GDNN_LINE)};
    const gdnn_range channels = slice->axis[2];
    const int64_t tap = first_tap(w, slice), rows = gdnn_volume(slice);
    if (!pass->transposed) {
        const gdnn_place place = gdnn_matrix_at(&weights, tap * w->depth + channels.first, strip.first);
        if (strip.first % GDNN_LINE == 0) return place;
        gdnn_tile_kernels(w->isa)->pack(rows, gdnn_length(strip), place.data, place.stride, copy.data);
        return copy;
    }
    const int64_t output = first_channel(w, strip) + channels.first, input = strip.first % w->width;
    for (int64_t t = 0; t * gdnn_length(channels) < rows; t++)
        gdnn_transpose_tap(w->isa, w->conv, pass->weights, tap + t,
                           (gdnn_range){output, output + gdnn_length(channels)},
                           (gdnn_range){input, input + gdnn_length(strip)},
                           (gdnn_place){copy.data + t * gdnn_length(channels) * copy.stride, copy.stride});
    return copy;
}

typedef struct job {
    const gdnn_context *ctx;
    const gdnn_convolution *conv;
    const gdnn_conv_pass *pass;
    images from, to;
    bool scatters; /* it is transposed, with a stride */
    gdnn_cuts bands;
    int64_t panels;
    bool keeps_panels; /* threads share out the panels rather than the bands */
} job;

static void run_strip(worker *w, const job *j, const gdnn_box *band, gdnn_range strip) {
    const struct gdnn_gather_kernels *kernels = kernels_of(w);
    const gdnn_conv_pass *pass = j->pass;
    const images to = part_of(&j->to, band, strip.first);
    images from = j->from;
    if (j->scatters) from.data += first_channel(w, strip);
    const gdnn_cuts slices = slices_of(w, !j->scatters && find_windows(w, band, strip, &from));
    gdnn_gathered p = {.columns = gdnn_length(strip), .bias = pass->bias ? pass->bias + strip.first : NULL};
    bool finished = false;
    for (int64_t i = 0; i < slices.count; i++) {
        const gdnn_box slice = gdnn_piece(&slices, i);
        pairs met = j->scatters ? join(w, &slice, &to, &from) : join(w, &slice, &from, &to);
        if (j->scatters) met = (pairs){met.count, met.output, met.input, met.outputs, met.inputs};
        const bool covers_band = met.count == gdnn_volume(band);
        if (!p.add && !covers_band) { /* the other pixels start from the bias too */
            gdnn_elementwise_kernels(w->isa)->copy_runs(
                &(gdnn_runs){gdnn_volume(band), p.columns, 0, to.step[2]}, p.bias, to.data);
            p.add = true;
        }
        if (!met.count) continue;
        const gdnn_place b = find_weights(w, pass, &slice, strip);
        p.rows = met.count;
        p.depth = gdnn_volume(&slice);
        p.a = met.input + slice.axis[2].first;
        p.a_rows = met.inputs;
        p.a_depths = list_taps(w, &slice, &from);
        p.b = b.data;
        p.b_stride = b.stride;
        p.c = met.output;
        p.c_rows = met.outputs;
        finished = covers_band && i == slices.count - 1;
        if (finished) p.finish = gdnn_fused_finish(pass, p.c - pass->to, strip.first);
        kernels->multiply(&p);
        p.add = true;
    }
    gdnn_conv_finish(w->isa, pass, finished, to.data - pass->to,
                     &(gdnn_patch){gdnn_volume(band), p.columns, to.step[2]});
}

static gdnn_sweep reversed(gdnn_sweep s) {
    return (gdnn_sweep){s.size, 1, -s.padding, -s.dilation, s.outputs, s.inputs};
}

static void run_units(const void *argument, gdnn_range units, int32_t part) {
    const job *j = argument;
    worker w = worker_of(j->ctx->isa, gdnn_scratch(j->ctx, part), j->conv, j->pass->transposed);
    for (int axis = 1; axis < 3 && j->pass->transposed && !j->scatters; axis++)
        w.sweeps[axis] = reversed(w.sweeps[axis]);
    for (int64_t unit = units.first; unit < units.end; unit++) {
        const gdnn_box band =
            gdnn_piece(&j->bands, j->keeps_panels ? unit % j->bands.count : unit / j->panels);
        const gdnn_range panel =
            gdnn_panel_columns(j->keeps_panels ? unit / j->bands.count : unit % j->panels, j->to.step[2]);
        for (gdnn_range strip = {0, panel.first}; strip.end < panel.end;) {
            strip = strip_of(&w, strip.end, panel.end);
            run_strip(&w, j, &band, strip);
        }
    }
}

static int64_t band_pixels(int64_t depth, int64_t width) {
    const int64_t results = gdnn_min(GDNN_PANEL, gdnn_round_up(width, GDNN_LINE));
    const int64_t staged = is_thin(depth, width) ? gdnn_min(2 * GDNN_PANEL, depth) : 0;
    return BAND_FLOATS / gdnn_max(BAND_FLOATS / GDNN_BOX_LIMIT, gdnn_max(results, staged));
}

static void convolve(gdnn_context *ctx, const gdnn_convolution *conv, const gdnn_conv_pass *pass) {
    const gdnn_sweeps *s = &conv->sweeps;
    const int64_t strides = s->down.stride * s->across.stride;
    job j = {ctx, conv, pass, .scatters = pass->transposed && strides > 1};
    j.from = images_of(pass->from, pass->transposed ? gdnn_output_box(s) : gdnn_input_box(s),
                       pass->transposed ? conv->outputs : conv->inputs);
    j.to = images_of(pass->to, pass->transposed ? gdnn_input_box(s) : gdnn_output_box(s),
                     pass->transposed ? conv->inputs : conv->outputs);
    j.panels = gdnn_divide_up(j.to.step[2], GDNN_PANEL);
    j.keeps_panels = j.panels % ctx->threads == 0 && gdnn_volume(&j.to.box) < gdnn_weight_rows(conv);
    const int64_t pixels =
        gdnn_min(GDNN_BOX_LIMIT, band_pixels(j.from.step[2] / conv->groups, j.to.step[2] / conv->groups) *
                                     (j.scatters ? gdnn_min(4, strides) : 1));
    j.bands = gdnn_cut(j.to.box, pixels, j.keeps_panels ? 1 : ctx->threads);
    gdnn_for(ctx, j.bands.count * j.panels, 1, gdnn_conv_time(conv), run_units, &j);
}

/* The product's rows are now the slice's weights, and its depth the pixels. */
static void sum_strip(const worker *w, const gdnn_conv_gradient *gradient, const gdnn_box *band,
                      gdnn_range strip) {
    const struct gdnn_gather_kernels *kernels = kernels_of(w);
    const gdnn_convolution *conv = w->conv;
    const gdnn_matrix weights = gdnn_conv_weights(conv, gradient->weights);
    const images all = images_of(gradient->dy, gdnn_output_box(&conv->sweeps), conv->outputs),
                 dy = part_of(&all, band, strip.first);
    images x = images_of(gradient->x, gdnn_input_box(&conv->sweeps), conv->inputs);
    const gdnn_cuts slices = slices_of(w, find_windows(w, band, strip, &x));
    gdnn_gathered p = {.columns = gdnn_length(strip),
                       .add = gradient->add,
                       .b_stride = gdnn_round_up(gdnn_length(strip), GDNN_LINE)};
    for (int64_t i = 0; i < slices.count; i++) {
        const gdnn_box slice = gdnn_piece(&slices, i);
        const pairs met = join(w, &slice, &x, &dy);
        if (!met.count && p.add) continue;
        const bool covers_band = met.count == gdnn_volume(band);
        if (covers_band && p.b_stride == conv->outputs) {
            p.b = dy.data;
        } else if (!covers_band || p.depth != met.count) { /* or else it is packed already */
            kernels->pack(met.count, p.columns, met.output, met.outputs, w->room->b);
            p.b = w->room->b;
        }
        const gdnn_place c =
            gdnn_matrix_at(&weights, first_tap(w, &slice) * w->depth + slice.axis[2].first, strip.first);
        const gdnn_box rows = gdnn_whole_box(1, 1, gdnn_volume(&slice));
        p.rows = gdnn_volume(&slice);
        p.depth = met.count;
        p.a = met.input + slice.axis[2].first;
        p.a_rows = list_taps(w, &slice, &x);
        p.a_depths = met.inputs;
        p.c = c.data;
        p.c_rows = gdnn_list_offsets(&w->room->weights, &rows, (int64_t[]){0, 0, c.stride});
        kernels->multiply(&p);
    }
}

static void sum_share(gdnn_isa isa, void *scratch, const gdnn_convolution *conv,
                      const gdnn_gradient_share *share) {
    const worker w = worker_of(isa, scratch, conv, false);
    const gdnn_cuts bands =
        gdnn_cut(gdnn_output_box(&conv->sweeps), band_pixels(w.depth, w.width), share->chunks);
    const gdnn_range own = gdnn_share(bands.count, 1, share->chunk, share->chunks);
    gdnn_conv_gradient gradient = share->gradient;
    for (int64_t i = own.first; i < own.end; i++, gradient.add = true) {
        const gdnn_box band = gdnn_piece(&bands, i);
        for (gdnn_range strip = {0, share->columns.first}; strip.end < share->columns.end;) {
            strip = strip_of(&w, strip.end, share->columns.end);
            sum_strip(&w, &gradient, &band, strip);
        }
    }
}

const gdnn_conv_path gdnn_direct_path = {NULL, sizeof(room), convolve, sum_share};
