#include "support/models.h"

gdnn_tensor *prediction_of(gdnn_layer *model, const gdnn_tensor *x) {
    gdnn_tensor *y = empty_tensor();
    OK(gdnn_predict(KEEP(gdnn_net_create(ctx, model)), x, y));
    return y;
}

gdnn_tensor *parameter_of(gdnn_layer *model, const char *name) {
    gdnn_tensor *values = empty_tensor();
    OK(gdnn_read_parameter(model, name, values));
    return values;
}

gdnn_tensor *gradient_of(gdnn_layer *model, const char *name) {
    gdnn_tensor *values = empty_tensor();
    OK(gdnn_read_gradient(model, name, values));
    return values;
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
