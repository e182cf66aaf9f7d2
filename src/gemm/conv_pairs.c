/* Convolution in bfloat16, as the direct way on rounded copies. A pair takes the room of a float. So for a
 * pass, an image paired along its channels is an image of half the channels; and for the weight gradient, a
 * batch in which each image is paired with the next is a batch of half the size.
 *
 * The other ways stay in float32. Winograd's is faster than this one, and would magnify the rounding. */
#include "gemm/conv_paths.h"

#include "core/memory.h"
#include "kernels/pairs.h"

/* The cost of rounding a float, in the float32 multiplies that must be halved to repay it. */
#define WEIGHT_COST 96 /* its pair goes to every thread */
#define CACHED_COST 24
#define UNCACHED_COST 96
#define CACHED_FLOATS 4194304 /* with their copy, 24 MiB of L3 */
#define CALL_COST 65536

static int64_t input_floats(const gdnn_convolution *conv) {
    return gdnn_input_pixels(&conv->sweeps) * conv->inputs;
}

static int64_t output_floats(const gdnn_convolution *conv) {
    return gdnn_output_pixels(&conv->sweeps) * conv->outputs;
}

static gdnn_convolution with_paired_channels(gdnn_convolution conv, bool transposed) {
    *(transposed ? &conv.outputs : &conv.inputs) /= 2;
    conv.bfloat16 = false;
    conv.paired = true;
    return conv;
}

static gdnn_convolution with_paired_images(gdnn_convolution conv) {
    conv.sweeps.batch = gdnn_divide_up(conv.sweeps.batch, 2);
    conv.bfloat16 = false;
    conv.paired = true;
    return conv;
}

static bool can_pair_channels(const gdnn_convolution *conv, bool transposed) {
    const int64_t depth = (transposed ? conv->outputs : conv->inputs) / conv->groups;
    return depth >= 8 && depth % 2 == 0;
}

/* Packing writes whole cache lines, so each image must fill them. */
static bool can_pair_images(gdnn_convolution conv) {
    if (conv.sweeps.batch < 2 || gdnn_min(conv.inputs, conv.outputs) / conv.groups < 3) return false;
    conv.sweeps.batch = 1;
    return input_floats(&conv) % GDNN_LINE == 0 && output_floats(&conv) % GDNN_LINE == 0;
}

/* Leaves out the padding, as the direct way does. */
static double multiplies(const gdnn_convolution *conv) {
    const int64_t inputs = conv->inputs / conv->groups;
    double count = (double)conv->sweeps.batch * (double)inputs * (double)conv->outputs;
    for (int axis = 0; axis < 2; axis++) {
        const gdnn_sweep *s = axis ? &conv->sweeps.across : &conv->sweeps.down;
        double met = 0;
        for (int64_t tap = 0; tap < s->size; tap++)
            met += (double)gdnn_max(0, gdnn_min(s->outputs, gdnn_first_to_reach(s, tap, s->inputs)) -
                                           gdnn_first_to_reach(s, tap, 0));
        count *= met;
    }
    return count;
}

static double copy_cost(int64_t floats) {
    return CALL_COST + (double)floats * (floats <= CACHED_FLOATS ? CACHED_COST : UNCACHED_COST);
}

static int64_t floats_read(const gdnn_convolution *conv, bool transposed) {
    return transposed ? output_floats(conv) : input_floats(conv);
}

static bool pass_gains(const gdnn_convolution *conv, bool transposed) {
    return can_pair_channels(conv, transposed) &&
           multiplies(conv) >=
               copy_cost(floats_read(conv, transposed)) + WEIGHT_COST * (double)gdnn_weight_floats(conv);
}

static bool gradient_gains(gdnn_convolution conv) {
    if (!can_pair_images(conv)) return false;
    const double cost = copy_cost(input_floats(&conv) + output_floats(&conv));
    conv.sweeps.batch &= -2; /* an image left over saves nothing */
    return multiplies(&conv) >= cost;
}

/* The work must cover smaller batches, but only those too small for Winograd's way. */
static gdnn_convolution with_largest_direct_batch(const gdnn_convolution *whole) {
    gdnn_convolution conv = *whole;
    conv.sweeps.batch = 1;
    while (conv.sweeps.batch < whole->sweeps.batch && !gdnn_winograd_path.suits(&conv, conv.outputs))
        conv.sweeps.batch *= 2;
    conv.sweeps.batch = gdnn_min(conv.sweeps.batch, whole->sweeps.batch);
    return conv;
}

size_t gdnn_conv_pass_work(const gdnn_convolution *whole, bool transposed) {
    if (!can_pair_channels(whole, transposed)) return 0;
    const gdnn_convolution paired = with_paired_channels(with_largest_direct_batch(whole), transposed);
    const int64_t floats = gdnn_weight_floats(&paired) + floats_read(&paired, transposed);
    return gdnn_bytes(gdnn_round_up(floats, GDNN_LINE), sizeof(float));
}

size_t gdnn_pairs_work(const gdnn_convolution *whole) {
    const gdnn_convolution conv = with_largest_direct_batch(whole), paired = with_paired_images(conv);
    const int64_t floats = can_pair_images(conv) ? input_floats(&paired) + output_floats(&paired) : 0;
    return gdnn_larger(gdnn_bytes(floats, sizeof(float)),
                       gdnn_larger(gdnn_conv_pass_work(whole, false), gdnn_conv_pass_work(whole, true)));
}

/* The float32 operands of a product, and the places for their pairs. */
typedef struct job {
    const gdnn_convolution *conv, *paired;
    const float *from[2];
    float *to[2];
    bool transposed;
} job;

/* A plain pass sums over the weights' rows, and a transposed one over their columns. */
static void pair_weights(const job *j, int32_t part, int32_t parts) {
    const gdnn_matrix from = gdnn_conv_weights(j->conv, j->from[1]),
                      to = gdnn_conv_weights(j->paired, j->to[1]);
    const gdnn_range rows = gdnn_share(from.rows_of_panels, 2, part, parts);
    for (int64_t column = 0; column < j->conv->outputs; column += GDNN_PANEL) {
        const gdnn_place a = gdnn_matrix_at(&from, rows.first, column);
        const gdnn_place b = j->transposed ? gdnn_matrix_at(&to, rows.first, column / 2)
                                           : gdnn_matrix_at(&to, rows.first / 2, column);
        const int64_t height = gdnn_length(rows), width = gdnn_min(GDNN_PANEL, j->conv->outputs - column);
        gdnn_pair_kernels()->pack(&(gdnn_pairing){j->transposed ? height : width,
                                                  j->transposed ? width : height, a.data, a.stride,
                                                  j->transposed, b.data, b.stride, j->transposed});
    }
}

static void pair_channels(const void *argument, int32_t part, int32_t parts) {
    const job *j = argument;
    const gdnn_range own = gdnn_share(floats_read(j->conv, j->transposed), 2 * GDNN_LINE, part, parts);
    gdnn_pair_kernels()->pack(&(gdnn_pairing){1, gdnn_length(own), j->from[0] + own.first, 0, true,
                                              j->to[0] + own.first / 2, 0, true});
    pair_weights(j, part, parts);
}

bool gdnn_convolve_in_pairs(gdnn_context *ctx, const gdnn_convolution *conv, const gdnn_conv_pass *pass) {
    if (!pass_gains(conv, pass->transposed)) return false;
    const gdnn_convolution paired = with_paired_channels(*conv, pass->transposed);
    float *weights = pass->work, *images = weights + gdnn_weight_floats(&paired);
    const int64_t floats = gdnn_weight_floats(conv) + floats_read(conv, pass->transposed);
    gdnn_run_parts(ctx, gdnn_pass_time(floats, 4), GDNN_MAX_THREADS, pair_channels,
                   &(job){conv, &paired, {pass->from, pass->weights}, {images, weights}, pass->transposed});
    gdnn_conv_pass rounded = *pass;
    rounded.from = images;
    rounded.weights = weights;
    gdnn_direct_path.convolve(ctx, &paired, &rounded);
    return true;
}

/* Pairs a range of the floats of the paired batch. An odd batch ends in an image of zeros. */
static void pair_batch(int64_t batch, int64_t size, const float *from, float *to, gdnn_range range) {
    for (int64_t at = range.first, count; at < range.end; at += count) {
        const int64_t pair = at / size;
        count = gdnn_min(range.end, (pair + 1) * size) - at;
        gdnn_pair_kernels()->pack(&(gdnn_pairing){count, gdnn_min(2, batch - 2 * pair),
                                                  from + pair * size + at, size, false, to + at, size,
                                                  false});
    }
}

static void pair_images(const void *argument, int32_t part, int32_t parts) {
    const job *j = argument;
    for (int i = 0; i < 2; i++) {
        const int64_t floats = floats_read(j->paired, i);
        pair_batch(j->conv->sweeps.batch, floats / j->paired->sweeps.batch, j->from[i], j->to[i],
                   gdnn_share(floats, GDNN_LINE, part, parts));
    }
}

bool gdnn_weight_gradient_in_pairs(gdnn_context *ctx, const gdnn_convolution *conv,
                                   const gdnn_conv_gradient *gradient) {
    if (!gradient_gains(*conv)) return false;
    const gdnn_convolution paired = with_paired_images(*conv);
    float *x = gradient->work, *dy = x + input_floats(&paired), *rest = dy + output_floats(&paired);
    gdnn_run_parts(ctx, gdnn_pass_time(input_floats(conv) + output_floats(conv), 4), GDNN_MAX_THREADS,
                   pair_images, &(job){conv, &paired, {gradient->x, gradient->dy}, .to = {x, dy}});
    gdnn_conv_weight_gradient(ctx, &paired,
                              &(gdnn_conv_gradient){x, dy, gradient->weights, gradient->add, rest});
    return true;
}
