#include "parity/parity.h"

enum { AVERAGE, ADAPTIVE, UPSAMPLE, GROUP_NORM, GLOBAL };

static gdnn_layer *sequence_layer(gdnn_context *context, int variant) {
    if (variant == AVERAGE) return gdnn_avg_pool1d(context, 3, NULL);
    if (variant == ADAPTIVE) return gdnn_adaptive_avg_pool1d(context, 4);
    if (variant == UPSAMPLE) return gdnn_upsample(context, 3);
    const gdnn_norm_options plain = {sizeof plain, .no_affine = 1};
    gdnn_layer *norm = gdnn_group_norm(context, 3, 6, &plain);
    OK(gdnn_layer_set(norm, GDNN_EPSILON, 0.01));
    return norm;
}

static gdnn_layer *image_layer(gdnn_context *context, int variant) {
    const gdnn_pool_options options = {sizeof options, .stride = {2, 1}, .padding = {1, 0}};
    switch (variant) {
    case AVERAGE: return gdnn_avg_pool2d(context, 3, 2, &options);
    case ADAPTIVE: return gdnn_adaptive_avg_pool2d(context, 3, 6);
    case GLOBAL: return gdnn_adaptive_avg_pool2d(context, 1, 1);
    case UPSAMPLE: return gdnn_upsample(context, 2);
    default: return gdnn_group_norm(context, 2, 6, NULL);
    }
}

static gdnn_layer *sequence(gdnn_context *context, int variant) {
    return CHAIN(context, gdnn_conv1d(context, 2, 6, 1, NULL), sequence_layer(context, variant));
}

static gdnn_layer *image(gdnn_context *context, int variant) {
    return CHAIN(context, gdnn_conv2d(context, 2, 6, 1, 1, NULL), image_layer(context, variant));
}

static gdnn_layer *group_norm_rows(gdnn_context *context, int variant) {
    return CHAIN(context, gdnn_dense(context, 4, 15, NULL), gdnn_group_norm(context, 3, 15, NULL));
}

static const parity_row rows[] = {
    {"avg_pool1d", sequence, .variant = AVERAGE},
    {"avg_pool2d", image, .variant = AVERAGE},
    {"adaptive_avg_pool1d", sequence, .variant = ADAPTIVE},
    {"adaptive_avg_pool2d", image, .variant = ADAPTIVE},
    {"global_avg_pool", image, .variant = GLOBAL},
    {"upsample1d", sequence, .variant = UPSAMPLE},
    {"upsample2d", image, .variant = UPSAMPLE},
    {"group_norm", image, .variant = GROUP_NORM},
    {"group_norm_plain", sequence, .variant = GROUP_NORM},
    {"group_norm_rows", .model = group_norm_rows},
};

PARITY_TESTS("vision", rows)
