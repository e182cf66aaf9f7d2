#include "support/models.h"

gdnn_tensor *prediction_of(gdnn_layer *model, const gdnn_tensor *x) {
    gdnn_tensor *y = empty_tensor();
    OK(gdnn_predict(KEEP(gdnn_net_create(ctx, model)), x, y));
    return y;
}

bool same_floats(const gdnn_tensor *a, const gdnn_tensor *b) {
    const int64_t count = gdnn_tensor_count(a);
    return count == gdnn_tensor_count(b) && !memcmp(floats(a), floats(b), count * sizeof(float));
}

bool all_equal_to(const gdnn_tensor *tensor, float value) {
    for (int64_t i = 0; i < gdnn_tensor_count(tensor); i++)
        if (floats(tensor)[i] != value) return false;
    return true;
}
