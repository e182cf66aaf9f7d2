#include "io/every_layer.h"
#include "io/support.h"

/* Fresh contexts give the nets the same dropout, so that a training pass can be compared too. */
TEST_EACH(each_kind_of_layer_survives_a_file, LAYER_ROWS) {
    gdnn_layer *model = KEEP(layer_of_row(ctx, _i));
    const row_inputs x = inputs_of_row(ctx, _i);
    const gdnn_tensor *bytes = saved(model, NULL);
    gdnn_layer *models[] = {model, KEEP(gdnn_load_model(file_of(bytes)))};
    expect_same_bytes(saved(models[1], NULL), bytes);
    gdnn_tensor *trained[] = {empty_tensor(), empty_tensor()},
                *predicted[] = {empty_tensor(), empty_tensor()};
    for (int i = 0; i < 2; i++) {
        gdnn_net *net = KEEP(gdnn_net_create(KEEP(counted_context()), models[i]));
        ck_assert_int_eq(gdnn_forward_many(net, x.count, x.tensors, 1, &trained[i], 0), GDNN_OK);
        ck_assert_int_eq(gdnn_predict_many(net, x.count, x.tensors, 1, &predicted[i]), GDNN_OK);
    }
    expect_equal(trained[1], trained[0]);
    expect_equal(predicted[1], predicted[0]);
    free_inputs(&x);
}

TEST_EACH(each_kind_of_layer_resumes_from_a_checkpoint, LAYER_ROWS) {
    gdnn_layer *model = KEEP(layer_of_row(ctx, _i)), *other = KEEP(layer_of_row(ctx, _i));
    const gdnn_training_state state = {.struct_size = sizeof state};
    const gdnn_save_options options = {sizeof options, .training = &state};
    OK(gdnn_freeze(model, "*", 1));
    OK(gdnn_load_checkpoint(file_of(saved(model, &options)), other, &state));
    expect_same_bytes(saved(other, NULL), saved(model, NULL));
}
