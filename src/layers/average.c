/* Average pooling, its adaptive form, and upsampling. Each is a list of windows along each axis. Pooling
 * sums them going forward and spreads over them going back; upsampling is the transpose of that. */
#include "kernels/average.h"

#include "core/parallel.h"
#include "layers/window.h"

typedef struct adaptive {
    gdnn_shape size;
} adaptive;

typedef struct upsample {
    int64_t factor;
} upsample;

/* The windows along one axis. A kind's rule lists them, given their count and that of the positions. */
typedef void window_rule(const gdnn_op *op, int32_t axis, int64_t positions, int64_t count,
                         gdnn_span *windows);

typedef struct job {
    gdnn_average_kernel *kernel;
    gdnn_averaging averaging;
    const float *from;
    float *to;
} job;

/* Windows start and end in order, so one walk finds those over each position. */
static void list_covers(const gdnn_spans *s, gdnn_span *covers) {
    for (int64_t position = 0, first = 0, end = 0; position < s->positions; position++) {
        while (end < s->window_count && s->windows[end].first <= position)
            end++;
        while (first < end && s->windows[first].first + s->windows[first].count <= position)
            first++;
        covers[position] = (gdnn_span){.first = first, .count = end - first};
    }
}

/* Asks for room to list the windows and their covers, once the output has its shape. */
static gdnn_status reserve_spans(gdnn_op *op) {
    const gdnn_shape *x = &op->inputs[0].shape;
    int64_t count = 0;
    for (int32_t axis = 2; axis < x->rank; axis++)
        count += x->size[axis] + op->output.shape.size[axis];
    op->work_bytes = gdnn_bytes(x->size[0] ? count : 0, sizeof(gdnn_span));
    return GDNN_OK;
}

static void run_pixels(const void *argument, gdnn_range pixels, int32_t part) {
    const job *j = argument;
    j->kernel(&j->averaging, pixels, j->from, j->to);
}

/* Pools or spreads, from the input to the output, or else back between their gradients. */
static gdnn_status run(const gdnn_pass *pass, const gdnn_op *op, window_rule *rule, bool spreads, bool back) {
    static const gdnn_span one_row = {0, 1, 1};
    const gdnn_port *from = back ? &op->output : op->inputs, *to = back ? op->inputs : &op->output;
    const gdnn_shape *image = &(spreads ? to : from)->shape, *pooled = &(spreads ? from : to)->shape;
    if (!to->count) return GDNN_OK;
    const struct gdnn_average_kernels *kernels = gdnn_average_kernels(pass->ctx->isa);
    job j = {spreads ? kernels->spread : kernels->pool,
             {image->size[1], .down = {1, 1, &one_row, &one_row}},
             back ? from->gradient : from->data,
             back ? to->gradient : to->data};
    gdnn_span *list = pass->work;
    for (int32_t axis = 2; axis < image->rank; axis++) {
        gdnn_spans *s = axis + 1 < image->rank ? &j.averaging.down : &j.averaging.across;
        *s = (gdnn_spans){image->size[axis], pooled->size[axis], list, list + pooled->size[axis]};
        rule(op, axis - 2, s->positions, s->window_count, list);
        if (spreads) list_covers(s, list + s->window_count);
        list += s->window_count + s->positions;
    }
    const int64_t channels = j.averaging.channels, pixels = (from->count + to->count) / channels;
    gdnn_for(pass->ctx, to->count / channels, 1, gdnn_pass_time(pixels * (channels + 2 * GDNN_LINE), 1),
             run_pixels, &j);
    return GDNN_OK;
}

/* Average pooling. The padding counts towards a window's size. */

static void sliding_windows(const gdnn_op *op, int32_t axis, int64_t positions, int64_t count,
                            gdnn_span *windows) {
    const gdnn_sweeps sweeps = gdnn_sweeps_of(op->config, &op->inputs[0].shape, &op->output.shape);
    const gdnn_sweep sweep = axis + 3 < op->output.shape.rank ? sweeps.down : sweeps.across;
    for (int64_t i = 0; i < count; i++) {
        const gdnn_range under = gdnn_window_inputs(&sweep, i);
        windows[i] = (gdnn_span){under.first, gdnn_length(under), 1 / (float)sweep.size};
    }
}

static gdnn_status shape_sliding(gdnn_context *ctx, gdnn_op *op) {
    GDNN_TRY(gdnn_shape_windows(ctx, op, op->config));
    return reserve_spans(op);
}

static gdnn_status forward_sliding(const gdnn_pass *pass, const gdnn_op *op) {
    return run(pass, op, sliding_windows, false, false);
}

static gdnn_status backward_sliding(const gdnn_pass *pass, const gdnn_op *op) {
    return run(pass, op, sliding_windows, true, true);
}

const gdnn_layer_kind gdnn_avg_pool_kind = {
    .name = "avg_pool",
    .config_size = sizeof(gdnn_window),
    .fields = (const gdnn_field[]){GDNN_WINDOW_FIELDS, {0}},
    .traits = {.order = GDNN_CHANNELS_LAST},
    .declare = gdnn_declare_pool,
    .shape = shape_sliding,
    .forward = forward_sliding,
    .backward = backward_sliding,
};

gdnn_layer *gdnn_avg_pool1d(gdnn_context *ctx, int64_t size, const gdnn_pool_options *options) {
    return gdnn_pool_create(ctx, &gdnn_avg_pool_kind, (gdnn_shape){1, {size}}, options);
}

gdnn_layer *gdnn_avg_pool2d(gdnn_context *ctx, int64_t height, int64_t width,
                            const gdnn_pool_options *options) {
    return gdnn_pool_create(ctx, &gdnn_avg_pool_kind, (gdnn_shape){2, {height, width}}, options);
}

/* Adaptive pooling. Window i runs from floor(i positions / count) up to ceil((i + 1) positions / count). */

static void fitted_windows(const gdnn_op *op, int32_t axis, int64_t positions, int64_t count,
                           gdnn_span *windows) {
    const int64_t whole = positions / count, rest = positions % count; /* so that no product overflows */
    for (int64_t i = 0; i < count; i++) {
        const int64_t first = i * whole + i * rest / count;
        const int64_t length = (i + 1) * whole + gdnn_divide_up((i + 1) * rest, count) - first;
        windows[i] = (gdnn_span){first, length, 1 / (float)length};
    }
}

static gdnn_status declare_fitted(gdnn_layer *layer) {
    const gdnn_shape *size = &((const adaptive *)layer->config)->size;
    if (size->rank != 1 && size->rank != 2)
        return gdnn_invalid(layer->ctx, "an output has 1 or 2 axes, got size %s", gdnn_shape_text(size).text);
    for (int32_t axis = 0; axis < size->rank; axis++)
        GDNN_TRY(gdnn_check_size(layer->ctx, "size", size->size[axis]));
    return GDNN_OK;
}

static gdnn_status shape_fitted(gdnn_context *ctx, gdnn_op *op) {
    const gdnn_shape *size = &((const adaptive *)op->config)->size;
    GDNN_TRY(gdnn_check_image(ctx, &op->inputs[0].shape, size->rank));
    for (int32_t axis = 0; axis < size->rank; axis++)
        op->output.shape.size[2 + axis] = size->size[axis];
    return reserve_spans(op);
}

static gdnn_status forward_fitted(const gdnn_pass *pass, const gdnn_op *op) {
    return run(pass, op, fitted_windows, false, false);
}

static gdnn_status backward_fitted(const gdnn_pass *pass, const gdnn_op *op) {
    return run(pass, op, fitted_windows, true, true);
}

const gdnn_layer_kind gdnn_adaptive_avg_pool_kind = {
    .name = "adaptive_avg_pool",
    .config_size = sizeof(adaptive),
    .fields = (const gdnn_field[]){GDNN_FIELD(adaptive, size, LIST), {0}},
    .traits = {.order = GDNN_CHANNELS_LAST},
    .declare = declare_fitted,
    .shape = shape_fitted,
    .forward = forward_fitted,
    .backward = backward_fitted,
};

gdnn_layer *gdnn_adaptive_avg_pool1d(gdnn_context *ctx, int64_t length) {
    return gdnn_layer_create(ctx, &gdnn_adaptive_avg_pool_kind, &(adaptive){{1, {length}}});
}

gdnn_layer *gdnn_adaptive_avg_pool2d(gdnn_context *ctx, int64_t height, int64_t width) {
    return gdnn_layer_create(ctx, &gdnn_adaptive_avg_pool_kind, &(adaptive){{2, {height, width}}});
}

/* Upsampling. Each input is a window, and every position under it gets the whole of it. */

static void repeating_windows(const gdnn_op *op, int32_t axis, int64_t positions, int64_t count,
                              gdnn_span *windows) {
    const int64_t factor = ((const upsample *)op->config)->factor;
    for (int64_t i = 0; i < count; i++)
        windows[i] = (gdnn_span){i * factor, factor, 1};
}

static gdnn_status declare_repeating(gdnn_layer *layer) {
    return gdnn_check_size(layer->ctx, "factor", ((const upsample *)layer->config)->factor);
}

static gdnn_status shape_repeating(gdnn_context *ctx, gdnn_op *op) {
    const int64_t factor = ((const upsample *)op->config)->factor;
    const gdnn_shape *x = &op->inputs[0].shape;
    GDNN_TRY(gdnn_check_image(ctx, x, x->rank > 3 ? 2 : 1));
    for (int32_t axis = 2; axis < x->rank; axis++) {
        if (x->size[axis] > GDNN_MAX_ELEMENTS / factor)
            return gdnn_mismatch(ctx, "a factor of %" PRId64 " takes shape %s past 2^48 elements", factor,
                                 gdnn_shape_text(x).text);
        op->output.shape.size[axis] *= factor;
    }
    return reserve_spans(op);
}

static gdnn_status forward_repeating(const gdnn_pass *pass, const gdnn_op *op) {
    return run(pass, op, repeating_windows, true, false);
}

static gdnn_status backward_repeating(const gdnn_pass *pass, const gdnn_op *op) {
    return run(pass, op, repeating_windows, false, true);
}

const gdnn_layer_kind gdnn_upsample_kind = {
    .name = "upsample",
    .config_size = sizeof(upsample),
    .fields = (const gdnn_field[]){GDNN_FIELD(upsample, factor, INTEGER), {0}},
    .traits = {.order = GDNN_CHANNELS_LAST},
    .declare = declare_repeating,
    .shape = shape_repeating,
    .forward = forward_repeating,
    .backward = backward_repeating,
};

gdnn_layer *gdnn_upsample(gdnn_context *ctx, int64_t factor) {
    return gdnn_layer_create(ctx, &gdnn_upsample_kind, &(upsample){factor});
}
