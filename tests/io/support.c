#include "io/support.h"

gdnn_file *keep_file(gdnn_file *file) {
    return keep(file, (void (*)(void))gdnn_file_free);
}

gdnn_tensor *saved(gdnn_layer *model, const gdnn_save_options *options) {
    gdnn_tensor *bytes = empty_tensor();
    OK(gdnn_save_bytes(model, bytes, options));
    return bytes;
}

gdnn_file *file_of(const gdnn_tensor *bytes) {
    return keep_file(gdnn_file_wrap(ctx, gdnn_tensor_data(bytes), gdnn_tensor_count(bytes)));
}
