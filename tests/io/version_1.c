/* The files in version_1/ were written by 1.0.0, and must never be written again. The .npy files hold what it
 * computed from them. */
#include "io/every_layer.h"
#include "io/run.h"
#include "net/layer.h"

#define FOLDER "tests/io/version_1/"
#define ROWS_OF_VERSION_1 51

static gdnn_file *open_file(const char *path) {
    return keep_file(gdnn_file_open(ctx, path));
}

/* The file's model is a container of the rows' models, and their predictions lie end to end. */
TEST(each_kind_of_layer_loads_and_predicts_what_it_did) {
    const gdnn_layer *all = KEEP(gdnn_load_model(open_file(FOLDER "layers.safetensors")));
    const gdnn_tensor *expected = KEEP(gdnn_load_npy(ctx, FOLDER "layers.npy"));
    ck_assert_int_eq(all->child_count, ROWS_OF_VERSION_1);
    gdnn_tensor *y = empty_tensor();
    int64_t first = 0;
    for (int row = 0; row < ROWS_OF_VERSION_1; row++, first += gdnn_tensor_count(y)) {
        const row_inputs x = inputs_of_row(ctx, row);
        OK(gdnn_predict_many(KEEP(gdnn_net_create(ctx, all->children[row].layer)), x.count, x.tensors, 1,
                             &y));
        free_inputs(&x);
        ck_assert_int_le(first + gdnn_tensor_count(y), gdnn_tensor_count(expected));
        expect_close(y, tensor_of(floats(expected) + first, gdnn_tensor_rank(y), gdnn_tensor_shape(y)), 1e-5);
    }
    ck_assert_int_eq(first, gdnn_tensor_count(expected));
}

TEST(a_run_with_each_optimizer_resumes_and_reaches_the_weights_that_it_did) {
    const full_run r = full_run_create(ctx, 2);
    OK(full_run_load(&r, open_file(FOLDER "full_run.safetensors")));
    OK(full_run_continue(&r) || full_run_continue(&r));
    expect_close(flat_parameters(r.model), KEEP(gdnn_load_npy(ctx, FOLDER "full_run.npy")), 1e-4);
    full_run_free(&r);
}

TEST(a_checkpoint_and_its_model_file_agree) {
    const run r = make_run(2, gdnn_adam, NULL);
    OK(load_run(&r, open_file(FOLDER "checkpoint.safetensors")));
    double steps, rate;
    OK(gdnn_optimizer_get(r.optimizers[0], GDNN_STEP_COUNT, &steps));
    OK(gdnn_optimizer_get(r.optimizers[0], GDNN_LEARNING_RATE, &rate));
    ck_assert(steps == 10 && rate == 0.01);
    expect_same_bytes(saved(KEEP(gdnn_load_model(open_file(FOLDER "model.safetensors"))), NULL),
                      saved(r.model, NULL));
}
