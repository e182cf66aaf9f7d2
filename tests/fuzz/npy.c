/* What loads as a .npy file must save and load again to the same tensor. */
#include "fuzz/fuzz.h"

void fuzz(const uint8_t *data, size_t size) {
    gdnn_tensor *tensor = gdnn_load_npy_bytes(ctx, data, (int64_t)size);
    if (!loaded(tensor)) return;
    gdnn_tensor *bytes = gdnn_tensor_empty(ctx);
    REQUIRE(!gdnn_save_npy_bytes(tensor, bytes));
    gdnn_tensor *again = gdnn_load_npy_bytes(ctx, gdnn_tensor_data(bytes), gdnn_tensor_count(bytes));
    REQUIRE(again && identical(tensor, again));
    gdnn_tensor_free(again);
    gdnn_tensor_free(bytes);
    gdnn_tensor_free(tensor);
}
