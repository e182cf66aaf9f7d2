/* Concatenate and slice. Seen as rows that start at the axis, a piece is a range of the whole's columns. */
#include "core/parallel.h"
#include "kernels/elementwise.h"
#include "layers/axis.h"

typedef struct concatenate {
    int64_t axis;
} concatenate;

typedef struct slice {
    int64_t axis, start, length;
} slice;

typedef struct job {
    const struct gdnn_elementwise_kernels *kernels;
    gdnn_runs runs;
    const float *from;
    float *to;
} job;

/* The range counts floats, so that a few long rows are shared out as well as many short ones. */
static void copy_range(const void *argument, gdnn_range range, int32_t part) {
    const job *j = argument;
    const int64_t width = j->runs.width;
    gdnn_runs runs = j->runs;
    for (int64_t at = range.first; at < range.end; at += runs.rows * runs.width) {
        const int64_t row = at / width, column = at % width;
        runs.width = gdnn_min(width - column, range.end - at);
        runs.rows = runs.width < width ? 1 : (range.end - at) / width;
        j->kernels->copy_runs(&runs, j->from ? j->from + row * runs.from_stride + column : NULL,
                              j->to + row * runs.to_stride + column);
    }
}

static void copy(gdnn_context *ctx, gdnn_runs runs, const float *from, float *to) {
    job j = {gdnn_elementwise_kernels(ctx->isa), runs, from, to};
    const int64_t time = gdnn_pass_time(runs.rows * gdnn_max(runs.width, GDNN_LINE), 2);
    gdnn_for(ctx, runs.rows * runs.width, GDNN_LINE, time, copy_range, &j);
}

/* A port as a matrix, each of whose rows holds the whole of `axis` and all that lies within it in memory. */
static int64_t rows_of(const gdnn_port *port, int64_t axis) {
    const gdnn_shape *shape = &port->shape;
    const int32_t place = gdnn_axis_in(shape, axis);
    if (!port->channels_last || !place) return gdnn_shape_span(shape, 0, place);
    return shape->size[0] * gdnn_shape_span(shape, 2, place == 1 ? shape->rank : place);
}

static int64_t width_of(const gdnn_port *port, int64_t axis) {
    const gdnn_shape *shape = &port->shape;
    const int32_t place = gdnn_axis_in(shape, axis);
    if (!port->channels_last || !place) return gdnn_shape_span(shape, place, shape->rank);
    return shape->size[1] * (place == 1 ? 1 : gdnn_shape_span(shape, place, shape->rank));
}

static gdnn_status declare_concatenate(gdnn_layer *layer) {
    const concatenate *c = layer->config;
    return gdnn_check_axis(layer->ctx, c->axis, GDNN_MAX_RANK);
}

static gdnn_status shape_concatenate(gdnn_context *ctx, gdnn_op *op) {
    const concatenate *c = op->config;
    const gdnn_shape *first = &op->inputs[0].shape;
    GDNN_TRY(gdnn_check_has_axis(ctx, first, c->axis));
    const int32_t axis = gdnn_axis_in(first, c->axis);
    for (int32_t i = 1; i < op->input_count; i++) {
        const gdnn_shape *next = &op->inputs[i].shape;
        gdnn_shape levelled = *next;
        levelled.size[axis] = first->size[axis];
        if (!gdnn_same_shape(&levelled, first))
            return gdnn_mismatch(ctx, "takes shapes that differ only on axis %" PRId64 ", got %s and %s",
                                 c->axis, gdnn_shape_text(first).text, gdnn_shape_text(next).text);
        op->output.shape.size[axis] += next->size[axis];
    }
    return GDNN_OK;
}

static gdnn_status move_inputs(const gdnn_pass *pass, const gdnn_op *op, bool gradients) {
    const concatenate *c = op->config;
    const int64_t rows = rows_of(&op->output, c->axis), whole = width_of(&op->output, c->axis);
    int64_t at = 0;
    for (const gdnn_port *x = op->inputs; rows && x < op->inputs + op->input_count; x++) {
        const int64_t width = width_of(x, c->axis);
        if (!gradients)
            copy(pass->ctx, (gdnn_runs){rows, width, width, whole}, x->data, op->output.data + at);
        else if (x->gradient)
            copy(pass->ctx, (gdnn_runs){rows, width, whole, width}, op->output.gradient + at, x->gradient);
        at += width;
    }
    return GDNN_OK;
}

static gdnn_status forward_concatenate(const gdnn_pass *pass, const gdnn_op *op) {
    return move_inputs(pass, op, false);
}

static gdnn_status backward_concatenate(const gdnn_pass *pass, const gdnn_op *op) {
    return move_inputs(pass, op, true);
}

static gdnn_status declare_slice(gdnn_layer *layer) {
    const slice *s = layer->config;
    GDNN_TRY(gdnn_check_axis(layer->ctx, s->axis, GDNN_MAX_RANK));
    return gdnn_check_size(layer->ctx, "length", s->length);
}

static gdnn_status shape_slice(gdnn_context *ctx, gdnn_op *op) {
    const slice *s = op->config;
    const gdnn_shape *x = &op->inputs[0].shape;
    GDNN_TRY(gdnn_check_has_axis(ctx, x, s->axis));
    const int32_t axis = gdnn_axis_in(x, s->axis);
    const int64_t start = s->start < 0 ? s->start + x->size[axis] : s->start;
    if (start < 0 || start > x->size[axis] - s->length)
        return gdnn_mismatch(ctx,
                             "%" PRId64 " positions from %" PRId64 " do not fit axis %" PRId64 " of shape %s",
                             s->length, s->start, s->axis, gdnn_shape_text(x).text);
    op->output.shape.size[axis] = s->length;
    return GDNN_OK;
}

/* The columns of the input that a slice keeps. */
static gdnn_range kept_columns(const gdnn_op *op) {
    const slice *s = op->config;
    const int64_t width = width_of(&op->output, s->axis);
    const int64_t first = s->start * (width / s->length) + (s->start < 0 ? width_of(op->inputs, s->axis) : 0);
    return (gdnn_range){first, first + width};
}

static gdnn_status forward_slice(const gdnn_pass *pass, const gdnn_op *op) {
    if (!op->output.count) return GDNN_OK;
    const slice *s = op->config;
    const gdnn_range kept = kept_columns(op);
    const gdnn_runs runs = {rows_of(op->inputs, s->axis), gdnn_length(kept), width_of(op->inputs, s->axis),
                            gdnn_length(kept)};
    copy(pass->ctx, runs, op->inputs[0].data + kept.first, op->output.data);
    return GDNN_OK;
}

static gdnn_status backward_slice(const gdnn_pass *pass, const gdnn_op *op) {
    if (!op->output.count) return GDNN_OK;
    const slice *s = op->config;
    const gdnn_range kept = kept_columns(op);
    const int64_t rows = rows_of(op->inputs, s->axis), whole = width_of(op->inputs, s->axis);
    float *dx = op->inputs[0].gradient;
    copy(pass->ctx, (gdnn_runs){rows, kept.first, 0, whole}, NULL, dx);
    copy(pass->ctx, (gdnn_runs){rows, gdnn_length(kept), gdnn_length(kept), whole}, op->output.gradient,
         dx + kept.first);
    copy(pass->ctx, (gdnn_runs){rows, whole - kept.end, 0, whole}, NULL, dx + kept.end);
    return GDNN_OK;
}

const gdnn_layer_kind gdnn_concatenate_kind = {
    .name = "concatenate",
    .config_size = sizeof(concatenate),
    .fields = (const gdnn_field[]){GDNN_FIELD(concatenate, axis, INTEGER), {0}},
    .traits = {.least_inputs = 2, .most_inputs = GDNN_MAX_PORTS, .order = GDNN_EITHER_ORDER},
    .declare = declare_concatenate,
    .shape = shape_concatenate,
    .forward = forward_concatenate,
    .backward = backward_concatenate,
};

const gdnn_layer_kind gdnn_slice_kind = {
    .name = "slice",
    .config_size = sizeof(slice),
    .fields = (const gdnn_field[]){GDNN_FIELD(slice, axis, INTEGER),
                                   GDNN_FIELD(slice, start, INTEGER),
                                   GDNN_FIELD(slice, length, INTEGER),
                                   {0}},
    .traits = {.order = GDNN_EITHER_ORDER},
    .declare = declare_slice,
    .shape = shape_slice,
    .forward = forward_slice,
    .backward = backward_slice,
};

gdnn_layer *gdnn_concatenate(gdnn_context *ctx, int32_t axis) {
    return gdnn_layer_create(ctx, &gdnn_concatenate_kind, &(concatenate){axis});
}

gdnn_layer *gdnn_slice(gdnn_context *ctx, int32_t axis, int64_t start, int64_t length) {
    return gdnn_layer_create(ctx, &gdnn_slice_kind, &(slice){axis, start, length});
}
