#include "support/tensors.h"

TEST(a_clone_blends_towards_orthogonal_rows) {
    gdnn_layer *layer = KEEP(gdnn_dense(ctx, 50, 20, NULL)), *copy = KEEP(gdnn_clone(ctx, layer));
    gdnn_tensor *before = flat_parameters(layer);
    expect_equal(flat_parameters(copy), before);
    OK(gdnn_initialize(layer, "*", GDNN_INIT_ORTHOGONAL, 2));
    const float *w = floats(flat_parameters(layer));
    for (int i = 0; i < 20 * 20; i++) {
        double dot = 0;
        for (int k = 0; k < 50; k++)
            dot += (double)w[i / 20 * 50 + k] * w[i % 20 * 50 + k];
        expect_near(dot, i / 20 == i % 20 ? 4 : 0, 1e-5, "a product of rows", i);
    }
    OK(gdnn_blend(copy, layer, 0.25));
    const float *blended = floats(flat_parameters(copy));
    for (int i = 0; i < gdnn_tensor_count(before); i++)
        expect_near(blended[i], 0.75 * floats(before)[i] + 0.25 * w[i], 1e-6, "the blend", i);
}
