/* Reshape and flatten. They have only a shape rule: no data moves. */
#include "layers/axis.h"

typedef struct reshape {
    gdnn_shape shape;
} reshape;

typedef struct flatten {
    int64_t first_axis, last_axis;
} flatten;

static gdnn_status declare_reshape(gdnn_layer *layer) {
    const reshape *r = layer->config;
    return gdnn_shape_pattern(layer->ctx, r->shape.rank, r->shape.size, &(gdnn_shape){0});
}

static gdnn_status shape_reshape(gdnn_context *ctx, gdnn_op *op) {
    const reshape *r = op->config;
    op->output.shape = r->shape;
    return gdnn_shape_fit(ctx, &op->output.shape, op->inputs[0].count);
}

static gdnn_status declare_flatten(gdnn_layer *layer) {
    const flatten *f = layer->config;
    GDNN_TRY(gdnn_check_axis(layer->ctx, f->first_axis, GDNN_MAX_RANK));
    return gdnn_check_axis(layer->ctx, f->last_axis, GDNN_MAX_RANK);
}

static gdnn_status shape_flatten(gdnn_context *ctx, gdnn_op *op) {
    const flatten *f = op->config;
    const gdnn_shape *x = &op->inputs[0].shape;
    GDNN_TRY(gdnn_check_has_axis(ctx, x, f->first_axis));
    GDNN_TRY(gdnn_check_has_axis(ctx, x, f->last_axis));
    const int32_t first = gdnn_axis_in(x, f->first_axis), last = gdnn_axis_in(x, f->last_axis);
    if (first > last)
        return gdnn_mismatch(ctx, "axis %" PRId64 " comes after axis %" PRId64 " in shape %s", f->first_axis,
                             f->last_axis, gdnn_shape_text(x).text);
    gdnn_shape y = {.rank = x->rank - (last - first)};
    for (int32_t axis = 0; axis < y.rank; axis++)
        y.size[axis] = x->size[axis < first ? axis : axis + last - first];
    y.size[first] = gdnn_shape_span(x, first, last + 1);
    op->output.shape = y;
    return GDNN_OK;
}

const gdnn_layer_kind gdnn_reshape_kind = {
    .name = "reshape",
    .config_size = sizeof(reshape),
    .fields = (const gdnn_field[]){GDNN_FIELD(reshape, shape, LIST), {0}},
    .traits = {.is_view = true, .passes_gradient = true},
    .declare = declare_reshape,
    .shape = shape_reshape,
};

const gdnn_layer_kind gdnn_flatten_kind = {
    .name = "flatten",
    .config_size = sizeof(flatten),
    .fields = (const gdnn_field[]){GDNN_FIELD(flatten, first_axis, INTEGER),
                                   GDNN_FIELD(flatten, last_axis, INTEGER),
                                   {0}},
    .traits = {.is_view = true, .passes_gradient = true},
    .declare = declare_flatten,
    .shape = shape_flatten,
};

gdnn_layer *gdnn_reshape(gdnn_context *ctx, int32_t rank, const int64_t *shape) {
    if (!ctx) return NULL;
    reshape config = {0};
    if (!gdnn_shape_pattern(ctx, rank, shape, &config.shape))
        return gdnn_layer_create(ctx, &gdnn_reshape_kind, &config);
    gdnn_locate(ctx, "reshape");
    return gdnn_no_handle(ctx);
}

gdnn_layer *gdnn_flatten(gdnn_context *ctx, int32_t first_axis, int32_t last_axis) {
    return gdnn_layer_create(ctx, &gdnn_flatten_kind, &(flatten){first_axis, last_axis});
}
