/* A net computes in the host's own arrays, so no layer may touch memory past their ends. */
#include "layers/passes.h"

enum { GELU, DROPOUT, BATCH_NORM, SCALE_SHIFT, LAYER_NORM, RMS_NORM, SLICE, TRANSPOSE, SWAP_ROWS, LAYERS };

/* For (batch, 3, width). */
static gdnn_layer *make(int which, int64_t width) {
    switch (which) {
    case GELU: return gdnn_gelu(ctx);
    case DROPOUT: return gdnn_dropout(ctx, 0.5);
    case BATCH_NORM: return gdnn_batch_norm(ctx, 3, NULL);
    case SCALE_SHIFT: return gdnn_scale_shift(ctx, 3);
    case LAYER_NORM: return gdnn_layer_norm(ctx, width, NULL);
    case RMS_NORM: return gdnn_rms_norm(ctx, width, NULL);
    case SLICE: return gdnn_slice(ctx, 2, -width, width);
    case TRANSPOSE: return gdnn_permute(ctx, 3, (int32_t[]){2, 1, 0});
    default: return gdnn_permute(ctx, 3, (int32_t[]){1, 0, 2});
    }
}

static gdnn_tensor *fenced_like(int fence, const gdnn_tensor *tensor) {
    const int64_t count = gdnn_tensor_count(tensor);
    float *data = memcpy(fenced_floats(fence, count), floats(tensor), count * sizeof(float));
    return KEEP(gdnn_tensor_wrap(ctx, GDNN_F32, gdnn_tensor_rank(tensor), gdnn_tensor_shape(tensor), data));
}

TEST_EACH(arrays_may_end_at_an_unreadable_page, LAYERS) {
    FOR_EACH_ISA(isa) {
        for (int64_t width = 1; width <= 33; width++) {
            gdnn_layer *layer = KEEP(make(_i, width));
            gdnn_tensor *plain = random_tensor(SHAPE(width < 3 ? 257 : 6, 3, width));
            OK(gdnn_context_set(ctx, GDNN_SEED, 1));
            const round_trip expected = run_round_trip(layer, plain, 0);
            OK(gdnn_context_set(ctx, GDNN_SEED, 1));
            gdnn_net *net = KEEP(gdnn_net_create(ctx, layer));
            gdnn_tensor *x = fenced_like(0, plain), *y = fenced_like(1, expected.dy),
                        *dx = fenced_like(2, plain);
            OK(gdnn_predict(net, x, y) || gdnn_forward(net, x, y) ||
               gdnn_backward(net, fenced_like(3, expected.dy), dx));
            expect_equal(y, expected.y);
            expect_equal(dx, expected.dx);
        }
    }
}
