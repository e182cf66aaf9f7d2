#include "parity/parity.h"

static gdnn_layer *conv1d(gdnn_context *context, int transposed) {
    const gdnn_conv_options options = {sizeof options, {2}, {3}, {3}, .output_padding = {transposed}};
    return (transposed ? gdnn_conv_transpose1d : gdnn_conv1d)(context, 3, 5, 4, &options);
}

static gdnn_layer *conv2d(gdnn_context *context, int transposed) {
    const gdnn_conv_options options = {sizeof options, {2, 1}, {1, 2}, {1, 2}, {transposed, 0}, .groups = 2};
    return (transposed ? gdnn_conv_transpose2d : gdnn_conv2d)(context, 4, 6, 3, 2, &options);
}

static gdnn_layer *winograd(gdnn_context *context, int variant) {
    const gdnn_conv_options options = {sizeof options, .padding = {1, 1}};
    return gdnn_conv2d(context, 16, 16, 3, 3, &options);
}

static gdnn_layer *max_pool(gdnn_context *context, int axes) {
    const gdnn_pool_options options = {sizeof options, {2, 1}, {1, 0}};
    return axes == 1 ? gdnn_max_pool1d(context, 3, NULL) : gdnn_max_pool2d(context, 3, 2, &options);
}

static gdnn_layer *separable(gdnn_context *context, int variant) {
    const gdnn_conv_options options = {sizeof options, {2, 2}, {1, 1}, .groups = 5, .no_bias = 1};
    return CHAIN(context, gdnn_conv2d(context, 5, 5, 3, 3, &options), gdnn_batch_norm(context, 5, NULL),
                 gdnn_relu(context), gdnn_conv2d(context, 5, 3, 1, 1, NULL));
}

static gdnn_layer *classifier(gdnn_context *context, int variant) {
    return CHAIN(context, gdnn_conv2d(context, 1, 3, 3, 3, NULL), gdnn_relu(context),
                 gdnn_max_pool2d(context, 2, 2, NULL), gdnn_conv2d(context, 3, 4, 2, 2, NULL),
                 gdnn_max_pool2d(context, 2, 2, NULL), gdnn_relu(context), gdnn_flatten(context, 1, -1),
                 gdnn_dense(context, 8, 3, NULL));
}

static const parity_row rows[] = {
    {"conv1d", conv1d, .variant = false},
    {"conv2d", conv2d, .variant = false},
    {"conv_transpose1d", conv1d, .variant = true},
    {"conv_transpose2d", conv2d, .variant = true},
    {"winograd", .model = winograd},
    {"max_pool1d", max_pool, .variant = 1},
    {"max_pool2d", max_pool, .variant = 2},
    {"separable", .model = separable},
    {"classifier", classifier, .loss = gdnn_cross_entropy},
};

PARITY_TESTS("convolution", rows)
