/* Small images with too few channels to fill a vector. A pack of 16 images is transposed so that they fill
 * it:
 *
 *   (16, height, width, channels)   ->   (height, width, channels, 16)
 *
 * A thread holds the pack's whole input, with its padding, and one band of its output at a time. */
#include "gemm/boxes.h"
#include "gemm/conv_paths.h"
#include "kernels/array.h"
#include "kernels/lines.h"

#include <string.h>

#define INPUT_LINES 8192 /* 512 KiB, half of L2 */
#define BAND_LINES 384   /* half of L1 */
#define WEIGHT_LINES 4096

typedef struct room {
    _Alignas(64) float input[INPUT_LINES * GDNN_LINE];
    float band[BAND_LINES * GDNN_LINE], sums[WEIGHT_LINES * GDNN_LINE];
    gdnn_offsets windows, pixels, taps, others;
} room;

/* What one thread works with. Distances in the room are in floats. */
typedef struct worker {
    gdnn_isa isa;
    const gdnn_convolution *conv;
    room *room;
    int64_t input_row, input_pixel;
    gdnn_cuts bands;
    const int64_t *taps;
    gdnn_range images; /* the pack */
} worker;

static int64_t padded_size(const gdnn_sweep *sweep) {
    return sweep->inputs + 2 * sweep->padding;
}

static int64_t pack_count(const gdnn_convolution *conv) {
    return gdnn_divide_up(conv->sweeps.batch, GDNN_LINE);
}

static bool suits(const gdnn_convolution *conv, int64_t channels) {
    const gdnn_sweeps *s = &conv->sweeps;
    const double lines =
        (double)padded_size(&s->down) * (double)padded_size(&s->across) * (double)conv->inputs;
    if (conv->groups > 1 || lines > INPUT_LINES || conv->outputs > GDNN_PANEL ||
        gdnn_weight_rows(conv) > GDNN_BOX_LIMIT || gdnn_weight_rows(conv) * conv->outputs > WEIGHT_LINES)
        return false;
    /* It has to fill the lanes better, by enough to pay for the transposing. */
    return gdnn_taps(s) > 1 && pack_count(conv) * channels < s->batch && s->batch > 8;
}

static worker worker_of(gdnn_isa isa, void *scratch, const gdnn_convolution *conv) {
    const gdnn_sweeps *s = &conv->sweeps;
    worker w = {isa, conv, scratch, .input_pixel = conv->inputs * GDNN_LINE};
    w.input_row = padded_size(&s->across) * w.input_pixel;
    w.bands = gdnn_cut(gdnn_whole_box(1, s->down.outputs, s->across.outputs), BAND_LINES / conv->outputs, 1);
    gdnn_forget_offsets(&w.room->windows);
    gdnn_forget_offsets(&w.room->pixels);
    gdnn_forget_offsets(&w.room->taps);
    gdnn_forget_offsets(&w.room->others);
    const gdnn_box taps = gdnn_whole_box(s->down.size, s->across.size, conv->inputs);
    w.taps = gdnn_list_offsets(
        &w.room->taps, &taps,
        (int64_t[]){s->down.dilation * w.input_row, s->across.dilation * w.input_pixel, GDNN_LINE});
    return w;
}

static void take_pack(worker *w, int64_t pack) {
    w->images = (gdnn_range){pack * GDNN_LINE, gdnn_min(w->conv->sweeps.batch, (pack + 1) * GDNN_LINE)};
}

/* Moves `count` floats of each image of the pack, from `at` on, into lines or back. */
static void move(const worker *w, bool back, const float *array, int64_t image_floats, int64_t at,
                 int64_t count, float *lines) {
    float *first = (float *)array + w->images.first * image_floats + at;
    if (back)
        gdnn_array_kernels(w->isa)->transpose(count, gdnn_length(w->images), lines, GDNN_LINE, first,
                                              image_floats);
    else
        gdnn_array_kernels(w->isa)->transpose(gdnn_length(w->images), count, first, image_floats, lines,
                                              GDNN_LINE);
}

static int64_t input_floats(const worker *w) {
    return padded_size(&w->conv->sweeps.down) * w->input_row;
}

static void move_input(const worker *w, bool back, const float *x) {
    const gdnn_sweep *down = &w->conv->sweeps.down, *across = &w->conv->sweeps.across;
    if (!back && (down->padding || across->padding || gdnn_length(w->images) < GDNN_LINE))
        memset(w->room->input, 0, (size_t)input_floats(w) * sizeof(float));
    const int64_t row = across->inputs * w->conv->inputs, together = across->padding ? 1 : down->inputs;
    for (int64_t y = 0; y < down->inputs; y += together)
        move(w, back, x, down->inputs * row, y * row, together * row,
             w->room->input + (y + down->padding) * w->input_row + across->padding * w->input_pixel);
}

static void move_band(const worker *w, bool back, const gdnn_box *band, const float *y) {
    const gdnn_sweeps *s = &w->conv->sweeps;
    const int64_t channels = w->conv->outputs, count = gdnn_volume(band) * channels;
    if (!back && gdnn_length(w->images) < GDNN_LINE)
        memset(w->room->band, 0, (size_t)count * GDNN_LINE * sizeof(float));
    move(w, back, y, s->down.outputs * s->across.outputs * channels,
         (band->axis[1].first * s->across.outputs + band->axis[2].first) * channels, count, w->room->band);
}

/* A band's windows in the input, and its pixels in the room's band. */
typedef struct band_view {
    gdnn_box box;
    int64_t count;
    float *first_window;
    const int64_t *windows, *pixels;
} band_view;

static band_view view_band(const worker *w, int64_t index) {
    const gdnn_box box = gdnn_piece(&w->bands, index), row = gdnn_whole_box(1, 1, gdnn_volume(&box));
    const int64_t step[] = {0, w->conv->sweeps.down.stride * w->input_row,
                            w->conv->sweeps.across.stride * w->input_pixel};
    return (band_view){
        box, gdnn_volume(&box), w->room->input + box.axis[1].first * step[1] + box.axis[2].first * step[2],
        gdnn_list_offsets(&w->room->windows, &box, step),
        gdnn_list_offsets(&w->room->pixels, &row, (int64_t[]){0, 0, w->conv->outputs * GDNN_LINE})};
}

static void convolve_pack(const worker *w, const gdnn_conv_pass *pass) {
    move_input(w, false, pass->from);
    for (int64_t i = 0; i < w->bands.count; i++) {
        const band_view band = view_band(w, i);
        const gdnn_line_product product = {
            band.count,
            w->conv->outputs,
            gdnn_weight_rows(w->conv),
            .a = band.first_window,
            .a_rows = band.windows,
            .a_depths = w->taps,
            .b = pass->weights,
            .b_depth_stride = gdnn_round_up(w->conv->outputs, GDNN_LINE),
            .b_column_stride = 1,
            .c = w->room->band,
            .c_rows = band.pixels,
            .bias = pass->bias,
            .relu = gdnn_fuses_relu(pass),
        };
        gdnn_line_kernels(w->isa)->multiply(&product);
        move_band(w, true, &band.box, pass->to);
    }
}

/* Each tap adds its share to the input, which starts from the bias. */
static void scatter_pack(const worker *w, const gdnn_conv_pass *pass) {
    const int64_t inputs = w->conv->inputs, stride = gdnn_round_up(w->conv->outputs, GDNN_LINE);
    gdnn_array_kernels(w->isa)->fill(input_floats(w), 0, w->room->input);
    for (int64_t line = 0; pass->bias && line < input_floats(w) / GDNN_LINE; line++)
        gdnn_array_kernels(w->isa)->fill(GDNN_LINE, pass->bias[line % inputs],
                                         w->room->input + line * GDNN_LINE);
    const gdnn_box channels = gdnn_whole_box(1, 1, w->conv->outputs);
    const int64_t *depths = gdnn_list_offsets(&w->room->others, &channels, (int64_t[]){0, 0, GDNN_LINE});
    for (int64_t i = 0; i < w->bands.count; i++) {
        const band_view band = view_band(w, i);
        move_band(w, false, &band.box, pass->from);
        for (int64_t row = 0; row < gdnn_weight_rows(w->conv); row += inputs) {
            const gdnn_line_product product = {
                band.count,
                inputs,
                w->conv->outputs,
                .a = w->room->band,
                .a_rows = band.pixels,
                .a_depths = depths,
                .b = pass->weights + row * stride,
                .b_depth_stride = 1,
                .b_column_stride = stride,
                .c = band.first_window + w->taps[row],
                .c_rows = band.windows,
                .add = true,
            };
            gdnn_line_kernels(w->isa)->multiply(&product);
        }
    }
    move_input(w, true, pass->to);
}

typedef struct job {
    const gdnn_context *ctx;
    const gdnn_convolution *conv;
    const gdnn_conv_pass *pass;
} job;

static void run_packs(const void *argument, gdnn_range packs, int32_t part) {
    const job *j = argument;
    const gdnn_convolution *conv = j->conv;
    const bool transposed = j->pass->transposed;
    const int64_t floats = (transposed ? gdnn_input_pixels(&conv->sweeps) * conv->inputs
                                       : gdnn_output_pixels(&conv->sweeps) * conv->outputs) /
                           conv->sweeps.batch;
    worker w = worker_of(j->ctx->isa, gdnn_scratch(j->ctx, part), conv);
    for (int64_t pack = packs.first; pack < packs.end; pack++) {
        take_pack(&w, pack);
        (transposed ? scatter_pack : convolve_pack)(&w, j->pass);
        if (transposed || !gdnn_fuses_relu(j->pass))
            gdnn_conv_finish(w.isa, j->pass, w.images.first * floats,
                             &(gdnn_patch){gdnn_length(w.images), floats, floats});
    }
}

static void convolve(gdnn_context *ctx, const gdnn_convolution *conv, const gdnn_conv_pass *pass) {
    gdnn_for(ctx, pack_count(conv), 1, gdnn_conv_time(conv), run_packs, &(job){ctx, conv, pass});
}

/* Each lane sums its own images, and the lanes are added up at the end. */
static void sum_share(gdnn_isa isa, void *scratch, const gdnn_convolution *conv,
                      const gdnn_gradient_share *share) {
    const gdnn_range packs = gdnn_share(pack_count(conv), 1, share->chunk, share->chunks);
    if (!gdnn_length(packs)) return;
    worker w = worker_of(isa, scratch, conv);
    const int64_t rows = gdnn_weight_rows(conv), width = conv->outputs * GDNN_LINE;
    const gdnn_box all_rows = gdnn_whole_box(1, 1, rows);
    const int64_t *sum_rows = gdnn_list_offsets(&w.room->others, &all_rows, (int64_t[]){0, 0, width});
    for (int64_t pack = packs.first; pack < packs.end; pack++) {
        take_pack(&w, pack);
        move_input(&w, false, share->gradient.x);
        for (int64_t i = 0; i < w.bands.count; i++) {
            const band_view band = view_band(&w, i);
            move_band(&w, false, &band.box, share->gradient.dy);
            const gdnn_line_product product = {
                rows,
                conv->outputs,
                band.count,
                .a = band.first_window,
                .a_rows = w.taps,
                .a_depths = band.windows,
                .b = w.room->band,
                .b_depth_stride = width,
                .b_in_lines = true,
                .c = w.room->sums,
                .c_rows = sum_rows,
                .add = pack > packs.first || i > 0,
            };
            gdnn_line_kernels(isa)->multiply(&product);
        }
    }
    for (int64_t row = 0; row < rows; row++)
        gdnn_line_kernels(isa)->total(conv->outputs, w.room->sums + row * width, share->gradient.add,
                                      share->gradient.weights +
                                          row * gdnn_round_up(conv->outputs, GDNN_LINE));
}

const gdnn_conv_path gdnn_narrow_path = {suits, sizeof(room), convolve, sum_share};
