#include "support/tensors.h"

TEST(saving_and_loading_are_unsupported) {
    gdnn_layer *model = KEEP(gdnn_relu(ctx));
    FAILS(gdnn_save_bytes(model, empty_tensor(), NULL), GDNN_UNSUPPORTED, "IO=0");
    FAILS(gdnn_load_weights(gdnn_file_open(ctx, "model"), model, NULL), GDNN_UNSUPPORTED, "IO=0");
    REFUSED(gdnn_load_npy(ctx, "array.npy"), GDNN_UNSUPPORTED, "IO=0");
    REFUSED(gdnn_load_idx(ctx, "images.idx"), GDNN_UNSUPPORTED, "IO=0");
    REFUSED(gdnn_load_idx_bytes(ctx, "", 0), GDNN_UNSUPPORTED, "IO=0");
    REFUSED(gdnn_net_create(ctx, NULL), GDNN_UNSUPPORTED, "IO=0");
}
