/* Each channel by itself. There is so little arithmetic that nothing is copied, and memory is taken in its
 * order. A band of pixels falls into blocks whose windows meet the image at the same taps, and each block is
 * one product:
 *
 *   a b b b b c
 *   d e e e e f      the nine blocks of a 3 x 3 window with padding 1
 *   g h h h h i
 */
#include "gemm/boxes.h"
#include "gemm/conv_paths.h"
#include "kernels/gather.h"

#define BAND_PIXELS 512
#define RUN_PIXELS 24 /* taken through all panels before the next, when there are several */

/* Evenly spaced numbers. With fewer than two the step is 0, so that it cannot overflow an offset. */
typedef struct series {
    int64_t first, count, step;
} series;

/* A block along one axis. */
typedef struct span {
    series to, from; /* the result's positions, and what the first tap of each reads */
    series taps;
    int64_t reach; /* from what one tap reads to what the next does */
} span;

typedef struct room {
    gdnn_offsets from, to, reaches, taps;
} room;

typedef struct job {
    const gdnn_context *ctx;
    const gdnn_convolution *conv;
    const gdnn_conv_pass *pass;
    const gdnn_gradient_share *share; /* in place of a pass */
    gdnn_isa isa;
    bool transposed;
    gdnn_cuts bands;
} job;

static bool suits(const gdnn_convolution *conv, int64_t channels) {
    return conv->groups > 1 && conv->inputs == conv->groups && conv->outputs == conv->groups &&
           gdnn_taps(&conv->sweeps) <= GDNN_BOX_LIMIT;
}

static series series_of(int64_t first, int64_t count, int64_t step) {
    return (series){first, count, count > 1 ? step : 0};
}

/* How many taps of a window lie before a position. */
static int64_t taps_before(const gdnn_sweep *s, int64_t output, int64_t position) {
    return gdnn_min(s->size,
                    gdnn_divide_up(gdnn_max(0, position - gdnn_tap_position(s, output, 0)), s->dilation));
}

static span plain_span(const gdnn_sweep *s, int64_t output, int64_t end) {
    const int64_t before = taps_before(s, output, 0), inside = taps_before(s, output, s->inputs) - before;
    if (before) end = gdnn_min(end, gdnn_first_to_reach(s, before - 1, 0));
    if (before + inside) end = gdnn_min(end, gdnn_first_to_reach(s, before + inside - 1, s->inputs));
    const int64_t count = end - output;
    if (!inside) return (span){.to = series_of(output, count, 1)};
    return (span){series_of(output, count, 1),
                  series_of(gdnn_tap_position(s, output, before), count, s->stride),
                  series_of(before, inside, 1), inside > 1 ? s->dilation : 0};
}

/* Inputs a stride apart meet the same taps, which taken backwards are a plain window over the outputs. */
static span transposed_span(const gdnn_sweep *s, int64_t input, int64_t end) {
    const int64_t count = gdnn_divide_up(end - input, s->stride);
    int64_t taps = 0, last = 0, period = 1;
    for (int64_t tap = 0; tap < s->size; tap++) {
        if ((input - gdnn_tap_position(s, 0, tap)) % s->stride) continue;
        if (taps++) period = tap - last;
        last = tap;
    }
    if (!taps) return (span){.to = series_of(input, count, s->stride)};
    const gdnn_sweep window = {taps,
                               1,
                               (gdnn_tap_position(s, 0, last) - input) / s->stride,
                               taps > 1 ? period * s->dilation / s->stride : 1,
                               s->outputs,
                               count};
    span result = plain_span(&window, 0, count);
    result.to = series_of(input, result.to.count, s->stride);
    result.taps = series_of(last - result.taps.first * period, result.taps.count, -period);
    return result;
}

/* Steps through the spans of a range, starting from a zeroed one. Returns false after the last. */
static bool next_span(const job *j, const gdnn_sweep *s, gdnn_range range, span *latest) {
    const int64_t step = j->transposed ? s->stride : 1;
    int64_t first = latest->to.count ? latest->to.first + latest->to.count * step : range.first;
    if (first >= range.end) {
        const int64_t phase = (latest->to.first - range.first) % step + 1;
        first = range.first + phase;
        if (phase == step || first >= range.end) return false;
    }
    *latest = (j->transposed ? transposed_span : plain_span)(s, first, range.end);
    return true;
}

/* The offsets of a block's pixels on one side. */
typedef struct pixels {
    int64_t first, count;
    const int64_t *offsets;
} pixels;

static pixels list_pixels(gdnn_offsets *table, gdnn_range images, series rows, series columns, int64_t height,
                          int64_t width, int64_t channels) {
    const gdnn_box box = gdnn_whole_box(gdnn_length(images), rows.count, columns.count);
    const int64_t step[] = {height * width * channels, rows.step * width * channels, columns.step * channels};
    return (pixels){((images.first * height + rows.first) * width + columns.first) * channels,
                    gdnn_volume(&box), gdnn_list_offsets(table, &box, step)};
}

typedef struct block {
    pixels from, to;
    gdnn_box taps;
    const int64_t *reaches;
    int64_t first_tap, tap_step[2];
} block;

static block block_of(const job *j, room *r, gdnn_range images, const span *rows, const span *columns) {
    const gdnn_sweep *down = &j->conv->sweeps.down, *across = &j->conv->sweeps.across;
    const int64_t channels = j->conv->groups, heights[] = {down->inputs, down->outputs},
                  widths[] = {across->inputs, across->outputs};
    const int from = j->transposed, to = !from;
    block b = {.taps = gdnn_whole_box(1, rows->taps.count, columns->taps.count),
               .first_tap = rows->taps.first * across->size + columns->taps.first,
               .tap_step = {rows->taps.step * across->size, columns->taps.step}};
    b.to = list_pixels(&r->to, images, rows->to, columns->to, heights[to], widths[to], channels);
    b.from = gdnn_volume(&b.taps) ? list_pixels(&r->from, images, rows->from, columns->from, heights[from],
                                                widths[from], channels)
                                  : (pixels){.offsets = b.to.offsets};
    b.reaches =
        gdnn_list_offsets(&r->reaches, &b.taps,
                          (int64_t[]){0, rows->reach * widths[from] * channels, columns->reach * channels});
    return b;
}

/* One run of a block's pixels, in one panel. */
static void run_panel(const job *j, room *r, const block *b, gdnn_range run, gdnn_range panel) {
    const gdnn_matrix matrix =
        gdnn_conv_weights(j->conv, j->pass ? j->pass->weights : j->share->gradient.weights);
    const gdnn_place weights = gdnn_matrix_at(&matrix, b->first_tap, panel.first);
    const int64_t *taps = gdnn_list_offsets(
        &r->taps, &b->taps, (int64_t[]){0, b->tap_step[0] * weights.stride, b->tap_step[1] * weights.stride});
    const int64_t from = b->from.first + panel.first, to = b->to.first + panel.first;
    gdnn_gathered p = {.columns = gdnn_length(panel)};
    if (j->pass) {
        p.rows = gdnn_length(run);
        p.depth = gdnn_volume(&b->taps);
        p.a = j->pass->from + from;
        p.a_rows = b->from.offsets + run.first;
        p.a_depths = b->reaches;
        p.b = weights.data;
        p.b_depths = taps;
        p.c = j->pass->to + to;
        p.c_rows = b->to.offsets + run.first;
        p.bias = j->pass->bias ? j->pass->bias + panel.first : NULL;
        p.finish = gdnn_fused_finish(j->pass, to, panel.first);
    } else {
        p.rows = gdnn_volume(&b->taps);
        p.depth = gdnn_length(run);
        p.a = j->share->gradient.x + from;
        p.a_rows = b->reaches;
        p.a_depths = b->from.offsets + run.first;
        p.b = j->share->gradient.dy + to;
        p.b_depths = b->to.offsets + run.first;
        p.c = weights.data;
        p.c_rows = taps;
        p.add = true;
    }
    gdnn_gather_kernels(j->isa)->multiply(&p);
}

static void run_bands(const job *j, room *r, gdnn_range bands, gdnn_range channels) {
    gdnn_forget_offsets(&r->from);
    gdnn_forget_offsets(&r->to);
    gdnn_forget_offsets(&r->reaches);
    gdnn_forget_offsets(&r->taps);
    const int64_t length = gdnn_length(channels) > GDNN_PANEL ? RUN_PIXELS : BAND_PIXELS;
    for (int64_t i = bands.first; i < bands.end; i++) {
        const gdnn_box band = gdnn_piece(&j->bands, i);
        for (span rows = {0}; next_span(j, &j->conv->sweeps.down, band.axis[1], &rows);)
            for (span columns = {0}; next_span(j, &j->conv->sweeps.across, band.axis[2], &columns);) {
                const block b = block_of(j, r, band.axis[0], &rows, &columns);
                for (int64_t at = 0; at < b.to.count; at += length)
                    for (int64_t c = channels.first; c < channels.end; c += GDNN_PANEL)
                        run_panel(j, r, &b, (gdnn_range){at, gdnn_min(at + length, b.to.count)},
                                  gdnn_panel_columns(c / GDNN_PANEL, channels.end));
            }
        if (!j->pass) continue;
        const int64_t first =
            (band.axis[0].first * j->bands.size[1] + band.axis[1].first) * j->bands.size[2] +
            band.axis[2].first;
        gdnn_conv_finish(j->isa, j->pass, true, first * channels.end,
                         &(gdnn_patch){gdnn_volume(&band), channels.end, channels.end});
    }
}

static void run_share(const void *argument, gdnn_range bands, int32_t part) {
    const job *j = argument;
    run_bands(j, gdnn_scratch(j->ctx, part), bands, (gdnn_range){0, j->conv->groups});
}

static void convolve(gdnn_context *ctx, const gdnn_convolution *conv, const gdnn_conv_pass *pass) {
    const gdnn_box result = pass->transposed ? gdnn_input_box(&conv->sweeps) : gdnn_output_box(&conv->sweeps);
    const job j = {
        ctx, conv, pass, NULL, ctx->isa, pass->transposed, gdnn_cut(result, BAND_PIXELS, ctx->threads)};
    gdnn_for(ctx, j.bands.count, 1, gdnn_conv_time(conv), run_share, &j);
}

static void sum_share(gdnn_isa isa, void *scratch, const gdnn_convolution *conv,
                      const gdnn_gradient_share *share) {
    const job j = {NULL,
                   conv,
                   NULL,
                   share,
                   isa,
                   false,
                   gdnn_cut(gdnn_output_box(&conv->sweeps), BAND_PIXELS, share->chunks)};
    if (!share->gradient.add) gdnn_clear_share(conv, share);
    run_bands(&j, scratch, gdnn_share(j.bands.count, 1, share->chunk, share->chunks), share->columns);
}

const gdnn_conv_path gdnn_depthwise_path = {suits, sizeof(room), convolve, sum_share};
