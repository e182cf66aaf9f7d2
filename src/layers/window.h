/* The configuration and the shape rule that convolution and pooling share. */
#pragma once

#include "kernels/window.h"
#include "net/layer.h"

/* Lists with a number for each axis after the channels. */
typedef struct gdnn_window {
    gdnn_shape size, stride, padding, dilation;
} gdnn_window;

/* The fields of a configuration that starts with a window. */
#define GDNN_WINDOW_FIELDS                                                      \
    GDNN_FIELD(gdnn_window, size, LIST), GDNN_FIELD(gdnn_window, stride, LIST), \
        GDNN_FIELD(gdnn_window, padding, LIST), GDNN_FIELD(gdnn_window, dilation, LIST)

/* A pair from a struct of options as a list like `defaults`, which stand in for its zeros. */
gdnn_shape gdnn_window_list(const int64_t given[2], gdnn_shape defaults);

/* Checks one list's length, and that its numbers are from `least` to INT32_MAX. */
gdnn_status gdnn_check_window_list(gdnn_context *ctx, const gdnn_window *window, const char *name,
                                   const gdnn_shape *list, int64_t least);
gdnn_status gdnn_check_window(gdnn_context *ctx, const gdnn_window *window);

/* Refuses an input that is not (batch, channels, ...) with `axes` more sizes, none of them 0. */
gdnn_status gdnn_check_image(gdnn_context *ctx, const gdnn_shape *x, int32_t axes);

/* Checks input 0, and sets the output's sizes after the channels. */
gdnn_status gdnn_shape_windows(gdnn_context *ctx, gdnn_op *op, const gdnn_window *window);

gdnn_sweeps gdnn_sweeps_of(const gdnn_window *window, const gdnn_shape *input, const gdnn_shape *output);

/* The constructor and the `declare` of a pooling kind, whose configuration is a window. */
gdnn_layer *gdnn_pool_create(gdnn_context *ctx, const gdnn_layer_kind *kind, gdnn_shape size,
                             const gdnn_pool_options *options);
gdnn_status gdnn_declare_pool(gdnn_layer *layer);
