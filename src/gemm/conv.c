/* Chooses how to convolve, and cuts the sums over the batch into chunks that depend on shapes alone. */
#include "gemm/conv_paths.h"

#include "core/memory.h"
#include "kernels/array.h"
#include "kernels/channel.h"

#include <math.h>
#include <string.h>

#define MOST_CHUNKS 16
#define SHARE_FLOATS 65536 /* a quarter of L2 */

int64_t gdnn_conv_time(const gdnn_convolution *conv) {
    const double rows = (double)gdnn_weight_rows(conv), cost = conv->groups == 1 ? 1 : 4;
    const double pixels = (double)gdnn_output_pixels(&conv->sweeps) + 4;
    return (int64_t)fmin(1e15,
                         pixels * (rows + 4) * (double)gdnn_round_up(conv->outputs, GDNN_LINE) * cost / 128);
}

gdnn_finish gdnn_fused_finish(const gdnn_conv_pass *pass, int64_t at, int64_t channel) {
    const gdnn_scaling *s = &pass->scaling;
    return (gdnn_finish){
        s->scale ? (gdnn_scaling){s->centre + channel, s->scale + channel, s->shift + channel} : *s,
        pass->apply.activation.function == GDNN_FUNCTION_RELU && pass->apply.data == pass->to,
        pass->gate.activation.function == GDNN_FUNCTION_RELU ? pass->gate.data + at : NULL};
}

void gdnn_conv_finish(gdnn_isa isa, const gdnn_conv_pass *pass, bool fused, int64_t at,
                      const gdnn_patch *patch) {
    const struct gdnn_activation_kernels *kernels = gdnn_activation_kernels(isa);
    const gdnn_finish done = fused ? gdnn_fused_finish(pass, 0, 0) : (gdnn_finish){.relu = false};
    const gdnn_scaling *s = &pass->scaling;
    float *result = pass->to + at;
    if (s->scale && !fused) {
        const gdnn_channel_pass map = {pass->to, NULL, s->centre, s->scale, s->shift, .result = pass->to};
        gdnn_channel_kernels(isa)->map_columns(&map, patch, at, at % patch->stride);
    }
    if (pass->apply.activation.function && !done.relu)
        kernels->apply(pass->apply.activation, patch, result, pass->apply.data + at);
    if (pass->gate.activation.function && !done.gate)
        kernels->derive(pass->gate.activation, patch, pass->gate.data + at, result, result);
}

void gdnn_transpose_tap(gdnn_isa isa, const gdnn_convolution *conv, const float *weights, int64_t tap,
                        gdnn_range outputs, gdnn_range inputs, gdnn_place to) {
    const gdnn_matrix matrix = gdnn_conv_weights(conv, weights);
    for (int64_t j = outputs.first, end; j < outputs.end; j = end) {
        end = gdnn_min(outputs.end, gdnn_round_up(j + 1, GDNN_PANEL));
        const gdnn_place from =
            gdnn_matrix_at(&matrix, tap * (conv->inputs / conv->groups) + inputs.first, j);
        gdnn_array_kernels(isa)->transpose(gdnn_length(inputs), end - j, from.data, from.stride,
                                           to.data + (j - outputs.first) * to.stride, to.stride);
    }
}

static const gdnn_conv_path *path_for(const gdnn_convolution *conv, int64_t channels) {
    if (conv->paired) return &gdnn_direct_path;
    if (conv->pool_width) return &gdnn_narrow_path;
    if (gdnn_winograd_path.suits(conv, channels)) return &gdnn_winograd_path;
    if (gdnn_depthwise_path.suits(conv, channels)) return &gdnn_depthwise_path;
    return gdnn_narrow_path.suits(conv, channels) ? &gdnn_narrow_path : &gdnn_direct_path;
}

void gdnn_convolve(gdnn_context *ctx, const gdnn_convolution *conv, const gdnn_conv_pass *pass) {
    if (!conv->sweeps.batch) return;
    const gdnn_conv_path *path = path_for(conv, pass->transposed ? conv->inputs : conv->outputs);
    if (conv->bfloat16 && path == &gdnn_direct_path && gdnn_convolve_in_pairs(ctx, conv, pass)) return;
    path->convolve(ctx, conv, pass);
}

/* Each chunk gives threads something to share, and costs a few passes over the weights. */
static int32_t chunk_count(const gdnn_convolution *conv) {
    const int64_t pixels = gdnn_output_pixels(&conv->sweeps),
                  panels = gdnn_divide_up(conv->outputs, GDNN_PANEL);
    int32_t chunks = 1;
    while (chunks * panels < MOST_CHUNKS && pixels >= 256 * chunks * chunks)
        chunks *= 2;
    return chunks;
}

typedef struct weight_job {
    const gdnn_context *ctx;
    const gdnn_convolution *conv;
    const gdnn_conv_gradient *gradient;
    int64_t panels;
    int32_t chunks;
} weight_job;

void gdnn_clear_share(const gdnn_convolution *conv, const gdnn_gradient_share *share) {
    const int64_t rows = gdnn_weight_rows(conv),
                  columns = gdnn_round_up(gdnn_length(share->columns), GDNN_LINE);
    memset(share->gradient.weights + rows * share->columns.first, 0,
           (size_t)(rows * columns) * sizeof(float));
}

/* The range counts the panels of one chunk after another. Small ones go together, to read pixels once. */
static void sum_shares(const void *argument, gdnn_range range, int32_t part) {
    const weight_job *j = argument;
    const gdnn_conv_path *path = path_for(j->conv, j->conv->outputs);
    const int64_t most = gdnn_max(1, SHARE_FLOATS / GDNN_PANEL / gdnn_weight_rows(j->conv));
    for (int64_t i = range.first, count; i < range.end; i += count) {
        const int64_t panel = i % j->panels;
        count = gdnn_min(most, gdnn_min(range.end - i, j->panels - panel));
        const gdnn_range columns = {panel * GDNN_PANEL,
                                    gdnn_min(j->conv->outputs, (panel + count) * GDNN_PANEL)};
        gdnn_gradient_share share = {*j->gradient, columns, (int32_t)(i / j->panels), j->chunks};
        if (j->chunks > 1) {
            share.gradient.weights = (float *)j->gradient->work + share.chunk * gdnn_weight_floats(j->conv);
            share.gradient.add = true;
            gdnn_clear_share(j->conv, &share); /* which gives the padding its zeros */
        }
        path->sum_share(j->ctx->isa, gdnn_scratch(j->ctx, part), j->conv, &share);
    }
}

void gdnn_conv_weight_gradient(gdnn_context *ctx, const gdnn_convolution *conv,
                               const gdnn_conv_gradient *gradient) {
    if (!conv->sweeps.batch) {
        if (!gradient->add) gdnn_fill(ctx, gdnn_weight_floats(conv), 0, gradient->weights);
        return;
    }
    if (conv->bfloat16 && path_for(conv, conv->outputs) == &gdnn_direct_path &&
        gdnn_weight_gradient_in_pairs(ctx, conv, gradient))
        return;
    const weight_job j = {ctx, conv, gradient, gdnn_divide_up(conv->outputs, GDNN_PANEL), chunk_count(conv)};
    gdnn_for(ctx, j.chunks * j.panels, 1, gdnn_conv_time(conv), sum_shares, &j);
    if (j.chunks > 1)
        gdnn_column_sums(ctx, j.chunks, gdnn_weight_floats(conv), gradient->work, gradient->add,
                         gradient->weights);
}

/* Pixels with few channels are joined into rows that fill whole vectors. */
static int64_t pixels_in_row(int64_t channels) {
    return channels < GDNN_PANEL ? GDNN_LINE : 1;
}

typedef struct bias_job {
    const struct gdnn_array_kernels *kernels;
    int64_t rows, width;
    int32_t chunks;
    const float *dy;
    float *partials;
} bias_job;

static void sum_chunks(const void *argument, gdnn_range chunks, int32_t part) {
    const bias_job *j = argument;
    const int64_t height = 32; /* the kernel goes down one strip of columns after another */
    for (int64_t chunk = chunks.first; chunk < chunks.end; chunk++) {
        const gdnn_range rows = gdnn_share(j->rows, 1, (int32_t)chunk, j->chunks);
        for (int64_t i = rows.first; i < rows.end; i += height)
            j->kernels->column_sums(gdnn_min(height, rows.end - i), j->width, j->dy + i * j->width, j->width,
                                    i > rows.first, j->partials + chunk * j->width);
    }
}

void gdnn_conv_bias_gradient(gdnn_context *ctx, int64_t pixels, int64_t channels, const float *dy, bool add,
                             float *sums, void *work) {
    const int64_t joined = pixels_in_row(channels), rows = pixels / joined;
    const bias_job j = {gdnn_array_kernels(ctx->isa),
                        rows,
                        joined * channels,
                        (int32_t)gdnn_min(MOST_CHUNKS, gdnn_divide_up(rows, 256) * 2 - (rows == 1)),
                        dy,
                        work};
    gdnn_for(ctx, j.chunks, 1, gdnn_pass_time(pixels * channels, 1), sum_chunks, &j);
    j.kernels->column_sums(j.chunks * joined, channels, j.partials, channels, add, sums);
    j.kernels->column_sums(pixels % joined, channels, dy + rows * j.width, channels, true, sums);
}

size_t gdnn_conv_scratch(const gdnn_convolution *conv) {
    /* The other two need less, and a smaller batch may take any way. */
    return gdnn_larger(gdnn_winograd_path.scratch_bytes, gdnn_narrow_path.scratch_bytes);
}

size_t gdnn_conv_work(const gdnn_convolution *conv) {
    const int32_t chunks = chunk_count(conv);
    const int64_t widest_row = gdnn_max(GDNN_LINE * GDNN_PANEL, gdnn_max(conv->inputs, conv->outputs));
    return gdnn_bytes_after(
        gdnn_pairs_work(conv),
        gdnn_bytes(gdnn_max(chunks > 1 ? chunks * gdnn_weight_floats(conv) : 0, MOST_CHUNKS * widest_row),
                   sizeof(float)));
}
