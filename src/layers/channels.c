/* Long planes are taken one at a time. Anything else is rows in which each column has its own coefficients:
 * those of short planes are repeated, and narrow rows are joined until they fill whole vectors.
 *
 *   (outer, 3, 1)   a b c a b c a b c ...        (outer, 3, 2)   a a b b c c a a b b ...
 */
#include "layers/channels.h"

#include "core/parallel.h"
#include "kernels/array.h"
#include "layers/norm.h"

#include <string.h>

#define LONG_PLANE 32
#define NARROW_ROW 64
/* The columns that a thread takes at a time. */
#define STRIP 64
/* centre, scale, shift, gain and factor */
#define COEFFICIENTS 5

typedef struct job {
    const struct gdnn_channel_kernels *kernels;
    const struct gdnn_activation_kernels *activations;
    gdnn_channels view;
    gdnn_channel_pass pass;
    bool in_planes;
    int64_t count;
    int64_t width;  /* of a row as it is taken, of which the last may be short; in planes, the channels */
    int64_t padded; /* that, in whole lines */
    int32_t chunks;
    float *sums; /* (chunks, 2, padded) */
} job;

gdnn_status gdnn_check_channels(gdnn_context *ctx, const gdnn_op *op, int64_t channels) {
    const gdnn_shape *x = &op->inputs[0].shape;
    if (x->rank >= 2 && x->size[1] == channels) return GDNN_OK;
    return gdnn_mismatch(ctx, "takes (batch, %" PRId64 ", ...), got shape %s", channels,
                         gdnn_shape_text(x).text);
}

gdnn_status gdnn_shape_channels(gdnn_context *ctx, gdnn_op *op, int64_t channels) {
    GDNN_TRY(gdnn_check_channels(ctx, op, channels));
    /* Enough for either way of taking it, so that a shorter sequence never needs more. */
    const gdnn_channels view = gdnn_channels_of(op);
    const int64_t row = channels * gdnn_min(view.inner, LONG_PLANE);
    const int64_t widest = gdnn_max(gdnn_max(row, channels), gdnn_min(row, NARROW_ROW) * GDNN_LINE);
    const int64_t arrays = COEFFICIENTS + 2 * gdnn_chunk_count(view.outer, channels * view.inner);
    op->work_bytes = gdnn_bytes(arrays * gdnn_round_up(widest, GDNN_LINE), sizeof(float));
    return GDNN_OK;
}

static int64_t row_width(gdnn_channels view) {
    const int64_t period = view.channels * view.inner;
    int64_t width = period;
    if (period < NARROW_ROW && view.outer >= 16 * GDNN_LINE) /* with fewer rows, repeating costs more */
        while (width % GDNN_LINE || (width < NARROW_ROW && width < period * GDNN_LINE))
            width *= 2;
    return width;
}

/* Repeats each channel's coefficient for all of its columns. */
static const float *spread(const job *j, const float *of_channels, float *of_columns) {
    if (!of_channels || j->width == j->view.channels) return of_channels;
    for (int64_t column = 0; column < j->width;)
        for (int64_t channel = 0; channel < j->view.channels; channel++)
            for (int64_t i = 0; i < j->view.inner; i++)
                of_columns[column++] = of_channels[channel];
    return of_columns;
}

static void gather(const job *j, const float *of_columns, float *of_channels) {
    if (j->width == j->view.channels) {
        memcpy(of_channels, of_columns, (size_t)j->width * sizeof(float));
        return;
    }
    for (int64_t channel = 0; channel < j->view.channels; channel++) {
        float sum = 0;
        for (int64_t at = channel * j->view.inner; at < j->width; at += j->view.channels * j->view.inner)
            for (int64_t i = 0; i < j->view.inner; i++)
                sum += of_columns[at + i];
        of_channels[channel] = sum;
    }
}

static job job_of(gdnn_context *ctx, gdnn_channels view, const gdnn_channel_pass *pass, float *work) {
    job j = {gdnn_channel_kernels(ctx->isa),
             gdnn_activation_kernels(ctx->isa),
             view,
             *pass,
             view.inner >= LONG_PLANE || !view.inner,
             .count = view.outer * view.channels * view.inner};
    j.width = j.in_planes ? view.channels : row_width(view);
    j.padded = gdnn_round_up(j.width, GDNN_LINE);
    j.pass.centre = spread(&j, pass->centre, work);
    j.pass.scale = spread(&j, pass->scale, work + j.padded);
    j.pass.shift = spread(&j, pass->shift, work + 2 * j.padded);
    j.pass.gain = spread(&j, pass->gain, work + 3 * j.padded);
    j.pass.factor = spread(&j, pass->factor, work + 4 * j.padded);
    j.sums = work + COEFFICIENTS * j.padded;
    return j;
}

static int64_t row_count(const job *j) {
    return j->in_planes ? j->view.outer : gdnn_divide_up(j->count, j->width);
}

static void run_columns(const job *j, gdnn_channel_kernel *kernel, const gdnn_channel_pass *pass,
                        gdnn_range rows, gdnn_range columns) {
    const int64_t whole = gdnn_max(rows.first, gdnn_min(rows.end, j->count / j->width));
    const int64_t rest = gdnn_min(columns.end, j->count % j->width) - columns.first;
    kernel(pass, &(gdnn_patch){whole - rows.first, gdnn_length(columns), j->width},
           rows.first * j->width + columns.first, columns.first);
    if (whole < rows.end && rest > 0)
        kernel(pass, &(gdnn_patch){1, rest, j->width}, whole * j->width + columns.first, columns.first);
}

static void sum_chunk(const job *j, int32_t chunk, gdnn_range columns) {
    const gdnn_range rows = gdnn_share(row_count(j), 1, chunk, j->chunks);
    gdnn_channel_pass pass = j->pass;
    pass.first = j->sums + 2 * chunk * j->padded;
    pass.second = pass.first + j->padded;
    memset(pass.first + columns.first, 0, (size_t)gdnn_length(columns) * sizeof(float));
    memset(pass.second + columns.first, 0, (size_t)gdnn_length(columns) * sizeof(float));
    if (!j->in_planes) {
        run_columns(j, j->kernels->sum_columns, &pass, rows, columns);
        return;
    }
    const gdnn_patch patch = {gdnn_length(rows), j->view.inner, j->width * j->view.inner};
    for (int64_t channel = columns.first; channel < columns.end; channel++)
        j->kernels->sum_plane(&pass, &patch, rows.first * patch.stride + channel * patch.columns, channel);
}

/* The range counts the padded columns of one chunk after another. */
static void sum_range(const void *argument, gdnn_range range, int32_t part) {
    const job *j = argument;
    for (int64_t chunk = range.first / j->padded; chunk * j->padded < range.end; chunk++) {
        const int64_t start = chunk * j->padded;
        const gdnn_range columns = {gdnn_max(0, range.first - start), gdnn_min(j->width, range.end - start)};
        if (columns.first < columns.end) sum_chunk(j, (int32_t)chunk, columns);
    }
}

void gdnn_channel_sums(gdnn_context *ctx, gdnn_channels view, const gdnn_channel_pass *pass, float *work) {
    job j = job_of(ctx, view, pass, work);
    j.chunks = gdnn_chunk_count(view.outer, view.channels * view.inner);
    gdnn_for(ctx, j.chunks * j.padded, j.in_planes ? 1 : STRIP, gdnn_pass_time(j.count, 2), sum_range, &j);
    for (float *sums = j.sums; j.chunks > 1 && sums < j.sums + 2 * j.padded; sums += j.padded)
        gdnn_array_kernels(ctx->isa)->column_sums(j.chunks, j.width, sums, 2 * j.padded, false, sums);
    gather(&j, j.sums, pass->first);
    gather(&j, j.sums + j.padded, pass->second);
}

static void activate(const job *j, int64_t first, int64_t end) {
    if (!j->pass.activation.function) return;
    j->activations->apply(j->pass.activation, &(gdnn_patch){1, gdnn_min(end, j->count) - first, 0},
                          j->pass.result + first, j->pass.activated + first);
}

/* How many of the runs that are left to take at once, so that an activation finds them in L1. */
static int64_t runs_at_once(const job *j, int64_t left, int64_t length) {
    return j->pass.activation.function ? gdnn_min(left, gdnn_divide_up(GDNN_PIECE, gdnn_max(1, length)))
                                       : left;
}

static void map_rows(const void *argument, gdnn_range rows, int32_t part) {
    const job *j = argument;
    for (int64_t row = rows.first, end; row < rows.end; row = end) {
        end = row + runs_at_once(j, rows.end - row, j->width);
        run_columns(j, j->kernels->map_columns, &j->pass, (gdnn_range){row, end}, (gdnn_range){0, j->width});
        activate(j, row * j->width, end * j->width);
    }
}

static void map_planes(const void *argument, gdnn_range planes, int32_t part) {
    const job *j = argument;
    gdnn_patch patch = {0, j->view.inner, j->view.inner};
    for (int64_t plane = planes.first; plane < planes.end; plane += patch.rows) {
        patch.rows = runs_at_once(j, gdnn_min(planes.end - plane, j->width - plane % j->width), patch.stride);
        j->kernels->map_planes(&j->pass, &patch, plane * patch.stride, plane % j->width);
        activate(j, plane * patch.stride, (plane + patch.rows) * patch.stride);
    }
}

void gdnn_channel_map(gdnn_context *ctx, gdnn_channels view, const gdnn_channel_pass *pass, float *work) {
    const job j = job_of(ctx, view, pass, work);
    gdnn_for(ctx, row_count(&j) * (j.in_planes ? j.width : 1), 1, gdnn_pass_time(j.count, 3),
             j.in_planes ? map_planes : map_rows, &j);
}
