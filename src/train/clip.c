/* Clipping as the host asks for it, between backward and a step. */
#include "optim/gradients.h"

gdnn_status gdnn_clip_gradient_norm(gdnn_layer *layer, double limit, double *norm) {
    GDNN_OWN_FLOAT_MODE;
    const gdnn_catalog *catalog;
    GDNN_TRY(gdnn_catalog_of(layer, &catalog));
    GDNN_TRY(gdnn_check_number(layer->ctx, "limit", GDNN_NOT_NEGATIVE, limit));
    const double found = gdnn_limit_gradient_norm(layer->ctx, catalog, limit);
    if (norm) *norm = found;
    return GDNN_OK;
}

gdnn_status gdnn_clip_gradient_value(gdnn_layer *layer, double limit) {
    GDNN_OWN_FLOAT_MODE;
    const gdnn_catalog *catalog;
    GDNN_TRY(gdnn_catalog_of(layer, &catalog));
    GDNN_TRY(gdnn_check_number(layer->ctx, "limit", GDNN_NOT_NEGATIVE, limit));
    gdnn_clamp_gradients(layer->ctx, catalog, limit);
    return GDNN_OK;
}
