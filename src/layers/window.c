#include "layers/window.h"

gdnn_shape gdnn_window_list(const int64_t given[2], gdnn_shape defaults) {
    for (int32_t axis = 0; axis < defaults.rank; axis++)
        if (given[axis]) defaults.size[axis] = given[axis];
    return defaults;
}

gdnn_status gdnn_check_window_list(gdnn_context *ctx, const gdnn_window *window, const char *name,
                                   const gdnn_shape *list, int64_t least) {
    if (list->rank != window->size.rank)
        return gdnn_invalid(ctx, "%s %s does not fit size %s", name, gdnn_shape_text(list).text,
                            gdnn_shape_text(&window->size).text);
    for (int32_t axis = 0; axis < list->rank; axis++)
        if (list->size[axis] < least || list->size[axis] > INT32_MAX)
            return gdnn_invalid(ctx, "%s must be from %" PRId64 " to %" PRId32 ", got %" PRId64, name, least,
                                INT32_MAX, list->size[axis]);
    return GDNN_OK;
}

gdnn_status gdnn_check_window(gdnn_context *ctx, const gdnn_window *window) {
    if (window->size.rank != 1 && window->size.rank != 2)
        return gdnn_invalid(ctx, "a window has 1 or 2 axes, got size %s",
                            gdnn_shape_text(&window->size).text);
    GDNN_TRY(gdnn_check_window_list(ctx, window, "size", &window->size, 1));
    GDNN_TRY(gdnn_check_window_list(ctx, window, "stride", &window->stride, 1));
    GDNN_TRY(gdnn_check_window_list(ctx, window, "padding", &window->padding, 0));
    return gdnn_check_window_list(ctx, window, "dilation", &window->dilation, 1);
}

gdnn_status gdnn_check_image(gdnn_context *ctx, const gdnn_shape *x, int32_t axes) {
    if (x->rank != 2 + axes)
        return gdnn_mismatch(ctx, "takes (batch, channels, %s), got shape %s",
                             axes == 1 ? "length" : "height, width", gdnn_shape_text(x).text);
    if (!gdnn_shape_span(x, 1, x->rank))
        return gdnn_mismatch(ctx, "only the batch may be empty, got shape %s", gdnn_shape_text(x).text);
    return GDNN_OK;
}

gdnn_status gdnn_shape_windows(gdnn_context *ctx, gdnn_op *op, const gdnn_window *window) {
    const gdnn_shape *x = &op->inputs[0].shape;
    GDNN_TRY(gdnn_check_image(ctx, x, window->size.rank));
    for (int32_t axis = 0; axis < window->size.rank; axis++) {
        const int64_t span = (window->size.size[axis] - 1) * window->dilation.size[axis] + 1;
        const int64_t padded = x->size[2 + axis] + 2 * window->padding.size[axis];
        if (span > padded)
            return gdnn_mismatch(ctx,
                                 "a window spans %" PRId64 " positions, but axis %" PRId32
                                 " of shape %s has %" PRId64 " with its padding",
                                 span, 2 + axis, gdnn_shape_text(x).text, padded);
        op->output.shape.size[2 + axis] = (padded - span) / window->stride.size[axis] + 1;
    }
    return GDNN_OK;
}

static gdnn_sweep sweep_of(const gdnn_window *window, const gdnn_shape *input, const gdnn_shape *output,
                           int32_t axis) {
    if (axis < 0) return (gdnn_sweep){1, 1, 0, 1, 1, 1};
    return (gdnn_sweep){window->size.size[axis],     window->stride.size[axis], window->padding.size[axis],
                        window->dilation.size[axis], input->size[2 + axis],     output->size[2 + axis]};
}

gdnn_sweeps gdnn_sweeps_of(const gdnn_window *window, const gdnn_shape *input, const gdnn_shape *output) {
    const int32_t last = window->size.rank - 1;
    return (gdnn_sweeps){input->size[0], sweep_of(window, input, output, last - 1),
                         sweep_of(window, input, output, last)};
}

gdnn_layer *gdnn_pool_create(gdnn_context *ctx, const gdnn_layer_kind *kind, gdnn_shape size,
                             const gdnn_pool_options *options) {
    if (!ctx) return NULL;
    gdnn_pool_options chosen = {0};
    if (gdnn_read_options(ctx, kind->name, options, &chosen, sizeof chosen)) return gdnn_no_handle(ctx);
    const gdnn_shape zeros = {size.rank, {0, 0}}, ones = {size.rank, {1, 1}};
    const gdnn_window window = {size, gdnn_window_list(chosen.stride, size),
                                gdnn_window_list(chosen.padding, zeros), ones};
    return gdnn_layer_create(ctx, kind, &window);
}

gdnn_status gdnn_declare_pool(gdnn_layer *layer) {
    const gdnn_window *window = layer->config;
    GDNN_TRY(gdnn_check_window(layer->ctx, window));
    for (int32_t axis = 0; axis < window->size.rank; axis++) {
        if (window->dilation.size[axis] != 1)
            return gdnn_invalid(layer->ctx, "dilation must be 1, got %" PRId64, window->dilation.size[axis]);
        if (window->padding.size[axis] > window->size.size[axis] / 2)
            return gdnn_invalid(layer->ctx, "padding %" PRId64 " is more than half of a window of %" PRId64,
                                window->padding.size[axis], window->size.size[axis]);
    }
    return GDNN_OK;
}
