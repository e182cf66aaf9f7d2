/* Small images with too few channels to fill a vector. A pack of 16 images is transposed so that they fill
 * it:
 *
 *   (16, height, width, channels)   ->   (height, width, channels, 16)
 *
 * A thread holds the pack's whole input, with its padding, and one band of its output at a time. Pooling the
 * band there leaves a fraction of it to transpose. */
#include "gemm/boxes.h"
#include "gemm/conv_paths.h"
#include "kernels/array.h"
#include "kernels/elementwise.h"
#include "kernels/lines.h"
#include "kernels/max_pool.h"

#include <string.h>

#define INPUT_LINES 8192 /* 512 KiB, half of L2 */
#define BAND_LINES 384   /* half of L1 */
#define WEIGHT_LINES 4096

typedef struct room {
    _Alignas(64) float input[INPUT_LINES * GDNN_LINE];
    float band[BAND_LINES * GDNN_LINE], pooled[BAND_LINES * GDNN_LINE], choices[BAND_LINES * GDNN_LINE];
    float sums[WEIGHT_LINES * GDNN_LINE];
    gdnn_offsets windows, pixels, taps, others;
} room;

/* What one thread works with. Distances in the room are in floats. */
typedef struct worker {
    gdnn_isa isa;
    const gdnn_convolution *conv;
    room *room;
    int64_t input_row, input_pixel;
    int64_t pool_height, pool_width; /* 1 if there is no pooling */
    gdnn_cuts bands;                 /* of the pooled output */
    const int64_t *taps;
    gdnn_range images; /* the pack */
} worker;

typedef struct band {
    int64_t at, floats; /* within each image of the pooled output */
    gdnn_max_pooling pooling;
    int64_t count; /* of pixels before pooling */
    float *first_window;
    const int64_t *windows, *pixels; /* in the room's input, and in its band */
} band;

static int64_t padded_size(const gdnn_sweep *sweep) {
    return sweep->inputs + 2 * sweep->padding;
}

static int64_t pack_count(const gdnn_convolution *conv) {
    return gdnn_divide_up(conv->sweeps.batch, GDNN_LINE);
}

static bool fits(const gdnn_convolution *conv) {
    const gdnn_sweeps *s = &conv->sweeps;
    const double lines =
        (double)padded_size(&s->down) * (double)padded_size(&s->across) * (double)conv->inputs;
    return conv->groups == 1 && lines <= INPUT_LINES && conv->outputs <= GDNN_PANEL &&
           gdnn_weight_rows(conv) <= GDNN_BOX_LIMIT && gdnn_weight_rows(conv) * conv->outputs <= WEIGHT_LINES;
}

/* It has to fill the lanes better than the channels do, on products deep enough to pay for transposing. */
static bool suits(const gdnn_convolution *conv, int64_t channels) {
    const int64_t batch = conv->sweeps.batch;
    return fits(conv) && gdnn_taps(&conv->sweeps) > 1 && batch > GDNN_LINE / 2 &&
           pack_count(conv) * channels < batch;
}

bool gdnn_conv_can_pool(const gdnn_convolution *conv) {
    const gdnn_sweeps *s = &conv->sweeps;
    if (!fits(conv) || conv->pool_height > s->down.outputs || conv->pool_width > s->across.outputs)
        return false;
    return conv->pool_height * conv->pool_width * conv->outputs <= BAND_LINES &&
           gdnn_min(conv->inputs, conv->outputs) < GDNN_LINE && s->batch &&
           4 * s->batch >= 3 * GDNN_LINE * pack_count(conv);
}

static worker worker_of(gdnn_isa isa, void *scratch, const gdnn_convolution *conv) {
    const gdnn_sweeps *s = &conv->sweeps;
    worker w = {isa,
                conv,
                scratch,
                .input_pixel = conv->inputs * GDNN_LINE,
                .pool_height = gdnn_max(1, conv->pool_height),
                .pool_width = gdnn_max(1, conv->pool_width)};
    w.input_row = padded_size(&s->across) * w.input_pixel;
    w.bands = gdnn_cut(gdnn_whole_box(1, s->down.outputs / w.pool_height, s->across.outputs / w.pool_width),
                       BAND_LINES / (conv->outputs * w.pool_height * w.pool_width), 1);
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

static int64_t input_floats(const worker *w) {
    return w->conv->sweeps.down.inputs * w->conv->sweeps.across.inputs * w->conv->inputs;
}

static int64_t output_floats(const worker *w) {
    return w->bands.size[1] * w->bands.size[2] * w->conv->outputs;
}

/* Moves `count` floats of each image of the pack, from `at` on, into lines or back. */
static void move(const worker *w, bool back, const float *array, int64_t image_floats, int64_t at,
                 int64_t count, float *lines) {
    const int64_t images = gdnn_length(w->images);
    float *first = (float *)array + w->images.first * image_floats + at;
    if (back) {
        gdnn_array_kernels(w->isa)->transpose(count, images, lines, GDNN_LINE, first, image_floats);
        return;
    }
    if (images < GDNN_LINE) memset(lines, 0, (size_t)count * GDNN_LINE * sizeof(float));
    gdnn_array_kernels(w->isa)->transpose(images, count, first, image_floats, lines, GDNN_LINE);
}

static void clear_input(const worker *w) {
    memset(w->room->input, 0, (size_t)(padded_size(&w->conv->sweeps.down) * w->input_row) * sizeof(float));
}

static void move_input(const worker *w, bool back, const float *x) {
    const gdnn_sweep *down = &w->conv->sweeps.down, *across = &w->conv->sweeps.across;
    if (!back && (down->padding || across->padding)) clear_input(w);
    const int64_t row = across->inputs * w->conv->inputs, together = across->padding ? 1 : down->inputs;
    for (int64_t y = 0; y < down->inputs; y += together)
        move(w, back, x, input_floats(w), y * row, together * row,
             w->room->input + (y + down->padding) * w->input_row + across->padding * w->input_pixel);
}

static band band_of(const worker *w, int64_t index) {
    const gdnn_convolution *conv = w->conv;
    const gdnn_box pooled = gdnn_piece(&w->bands, index);
    const int64_t top = pooled.axis[1].first, rows = gdnn_length(pooled.axis[1]), height = w->pool_height;
    const int64_t left = pooled.axis[2].first, columns = gdnn_length(pooled.axis[2]), width = w->pool_width;
    const gdnn_box box = gdnn_whole_box(1, rows * height, columns * width),
                   run = gdnn_whole_box(1, 1, gdnn_volume(&box));
    const int64_t step[] = {0, conv->sweeps.down.stride * w->input_row,
                            conv->sweeps.across.stride * w->input_pixel};
    const gdnn_sweeps pool = {
        1, {height, height, 0, 1, rows * height, rows}, {width, width, 0, 1, columns * width, columns}};
    return (band){
        .at = (top * w->bands.size[2] + left) * conv->outputs,
        .floats = rows * columns * conv->outputs,
        .pooling = {pool, conv->outputs * GDNN_LINE, .choices = conv->choices ? w->room->choices : NULL},
        .count = gdnn_volume(&box),
        .first_window = w->room->input + top * height * step[1] + left * width * step[2],
        .windows = gdnn_list_offsets(&w->room->windows, &box, step),
        .pixels = gdnn_list_offsets(&w->room->pixels, &run, (int64_t[]){0, 0, conv->outputs * GDNN_LINE}),
    };
}

/* They stay in lines, which are cut to the number of images. */
static float *saved_choices(const worker *w, const band *b) {
    return w->conv->choices + w->images.first * output_floats(w) + b->at * gdnn_length(w->images);
}

static void write_band(const worker *w, const band *b, float *y) {
    const int64_t images = gdnn_length(w->images);
    const bool pools = w->conv->pool_width;
    if (pools)
        gdnn_max_pool_kernels(w->isa)->forward(&b->pooling, (gdnn_range){0, b->pooling.sweeps.down.outputs},
                                               w->room->band, w->room->pooled);
    if (b->pooling.choices)
        gdnn_elementwise_kernels(w->isa)->copy_runs(&(gdnn_runs){b->floats, images, GDNN_LINE, images},
                                                    w->room->choices, saved_choices(w, b));
    move(w, true, y, output_floats(w), b->at, b->floats, pools ? w->room->pooled : w->room->band);
}

static void read_band(const worker *w, const band *b, const float *dy) {
    const int64_t images = gdnn_length(w->images);
    const bool pools = w->conv->pool_width;
    move(w, false, dy, output_floats(w), b->at, b->floats, pools ? w->room->pooled : w->room->band);
    if (!pools) return;
    gdnn_elementwise_kernels(w->isa)->copy_runs(&(gdnn_runs){b->floats, images, images, GDNN_LINE},
                                                saved_choices(w, b), w->room->choices);
    gdnn_max_pool_kernels(w->isa)->backward(&b->pooling, (gdnn_range){0, b->pooling.sweeps.down.outputs},
                                            w->room->pooled, false, w->room->band);
}

static void convolve_pack(const worker *w, const gdnn_conv_pass *pass) {
    move_input(w, false, pass->from);
    for (int64_t i = 0; i < w->bands.count; i++) {
        const band b = band_of(w, i);
        const gdnn_line_product product = {
            .rows = b.count,
            .columns = w->conv->outputs,
            .depth = gdnn_weight_rows(w->conv),
            .a = b.first_window,
            .a_rows = b.windows,
            .a_depths = w->taps,
            .b = pass->weights,
            .b_depth_stride = gdnn_round_up(w->conv->outputs, GDNN_LINE),
            .b_column_stride = 1,
            .c = w->room->band,
            .c_rows = b.pixels,
            .bias = pass->bias,
        };
        gdnn_line_kernels(w->isa)->multiply(&product);
        write_band(w, &b, pass->to);
    }
}

/* Each tap adds its share to the input, which starts from the bias. */
static void scatter_pack(const worker *w, const gdnn_conv_pass *pass) {
    const int64_t inputs = w->conv->inputs, stride = gdnn_round_up(w->conv->outputs, GDNN_LINE);
    clear_input(w);
    for (int64_t line = 0; pass->bias && line * GDNN_LINE < padded_size(&w->conv->sweeps.down) * w->input_row;
         line++)
        gdnn_array_kernels(w->isa)->fill(GDNN_LINE, pass->bias[line % inputs],
                                         w->room->input + line * GDNN_LINE);
    const gdnn_box channels = gdnn_whole_box(1, 1, w->conv->outputs);
    const int64_t *depths = gdnn_list_offsets(&w->room->others, &channels, (int64_t[]){0, 0, GDNN_LINE});
    for (int64_t i = 0; i < w->bands.count; i++) {
        const band b = band_of(w, i);
        read_band(w, &b, pass->from);
        gdnn_line_product product = {
            .rows = b.count,
            .columns = inputs,
            .depth = w->conv->outputs,
            .a = w->room->band,
            .a_rows = b.pixels,
            .a_depths = depths,
            .b_depth_stride = 1,
            .b_column_stride = stride,
            .c_rows = b.windows,
            .add = true,
        };
        for (int64_t row = 0, rows = gdnn_weight_rows(w->conv); row < rows; row += inputs) {
            product.b = pass->weights + row * stride;
            product.c = b.first_window + w->taps[row];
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
    worker w = worker_of(j->ctx->isa, gdnn_scratch(j->ctx, part), j->conv);
    const int64_t floats = j->pass->transposed ? input_floats(&w) : output_floats(&w);
    const int64_t channels = j->pass->transposed ? j->conv->inputs : j->conv->outputs;
    for (int64_t pack = packs.first; pack < packs.end; pack++) {
        take_pack(&w, pack);
        (j->pass->transposed ? scatter_pack : convolve_pack)(&w, j->pass);
        gdnn_conv_finish(w.isa, j->pass, false, w.images.first * floats,
                         &(gdnn_patch){gdnn_length(w.images) * floats / channels, channels, channels});
    }
}

static void convolve(gdnn_context *ctx, const gdnn_convolution *conv, const gdnn_conv_pass *pass) {
    gdnn_for(ctx, pack_count(conv), 1, gdnn_conv_time(conv) / 2, run_packs, &(job){ctx, conv, pass});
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
            const band b = band_of(&w, i);
            read_band(&w, &b, share->gradient.dy);
            const gdnn_line_product product = {
                .rows = rows,
                .columns = conv->outputs,
                .depth = b.count,
                .a = b.first_window,
                .a_rows = w.taps,
                .a_depths = b.windows,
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
