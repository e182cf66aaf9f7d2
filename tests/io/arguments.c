/* Calls on files with wrong arguments. */
#include "io/run.h"

TEST(a_null_context_or_handle_gives_nothing) {
    ck_assert(!gdnn_file_open(NULL, "a") && !gdnn_file_wrap(NULL, "a", 1));
    ck_assert(!gdnn_load_npy(NULL, "a") && !gdnn_load_npy_bytes(NULL, "a", 1));
    ck_assert(!gdnn_load_idx(NULL, "a") && !gdnn_load_idx_bytes(NULL, "a", 1));
    ck_assert(!gdnn_load_model(NULL) && !gdnn_load_tensor(NULL, "a"));
    ck_assert(!gdnn_file_metadata(NULL, "a") && !gdnn_file_tensor_name(NULL, 0) &&
              !*gdnn_file_mismatches(NULL));
    const gdnn_status statuses[] = {gdnn_save(NULL, "a", NULL),
                                    gdnn_save_bytes(NULL, NULL, NULL),
                                    gdnn_save_npy(NULL, "a"),
                                    gdnn_save_npy_bytes(NULL, NULL),
                                    gdnn_load_weights(NULL, NULL, NULL),
                                    gdnn_load_checkpoint(NULL, NULL, NULL)};
    for (int i = 0; i < COUNT(statuses); i++)
        ck_assert_int_eq(statuses[i], GDNN_INVALID_ARGUMENT);
}

TEST(a_null_path_data_or_name_is_named) {
    gdnn_layer *model = KEEP(gdnn_relu(ctx));
    FAILS(gdnn_save(model, NULL, NULL), GDNN_INVALID_ARGUMENT, "path is NULL");
    FAILS(gdnn_save_npy(empty_tensor(), NULL), GDNN_INVALID_ARGUMENT, "path is NULL");
    FAILS(gdnn_save_bytes(model, NULL, NULL), GDNN_INVALID_ARGUMENT, "bytes is NULL");
    REFUSED(gdnn_file_open(ctx, NULL), GDNN_INVALID_ARGUMENT, "path is NULL");
    REFUSED(gdnn_load_idx(ctx, NULL), GDNN_INVALID_ARGUMENT, "path is NULL");
    REFUSED(gdnn_file_wrap(ctx, NULL, 1), GDNN_INVALID_ARGUMENT, "data is NULL");
    REFUSED(gdnn_load_npy_bytes(ctx, "a", -1), GDNN_INVALID_ARGUMENT, "got -1");
    gdnn_file *file = file_of(saved(model, NULL));
    REFUSED(gdnn_load_tensor(file, NULL), GDNN_INVALID_ARGUMENT, "name is NULL");
    REFUSED(gdnn_load_tensor(file, "bias"), GDNN_INVALID_ARGUMENT, "has no tensor \"bias\"");
    ck_assert(!gdnn_file_metadata(file, NULL) && !gdnn_file_tensor_name(file, -1));
}

TEST(the_null_of_a_failed_constructor_keeps_its_message) {
    const run r = make_run(1, gdnn_sgd, NULL);
    gdnn_file *file = file_of(checkpoint_of(&r));
    FAILS(gdnn_load_weights(gdnn_file_wrap(ctx, "", 0), r.model, NULL), GDNN_BAD_FORMAT, "truncated");
    FAILS(load_run(&r, gdnn_file_open(ctx, ".")), GDNN_IO_ERROR, "not a regular file");
    FAILS(gdnn_load_weights(file, gdnn_dense(ctx, -1, 1, NULL), NULL), GDNN_INVALID_ARGUMENT, "got -1");
    FAILS(gdnn_load_checkpoint(file, gdnn_dense(ctx, -2, 1, NULL), NULL), GDNN_INVALID_ARGUMENT, "got -2");
    gdnn_layer *broken = KEEP(gdnn_sequential(ctx));
    gdnn_append(broken, gdnn_dense(ctx, -3, 1, NULL));
    FAILS(gdnn_save_bytes(broken, empty_tensor(), NULL), GDNN_INVALID_ARGUMENT, "got -3");
}

static const struct {
    gdnn_training_state state;
    const char *words;
} bad_states[] = {
    {{3, .net_count = 0}, "struct_size"},
    {{sizeof(gdnn_training_state), .optimizer_count = -1}, "count of optimizers must not be negative"},
    {{sizeof(gdnn_training_state), .net_count = 1}, "nets is NULL"},
    {{sizeof(gdnn_training_state), .batches_count = 1, .batches = (gdnn_batches *const[]){NULL}}, "a handle"},
};

TEST_EACH(a_wrong_training_state_is_refused, COUNT(bad_states)) {
    const run r = make_run(1, gdnn_sgd, NULL);
    const gdnn_save_options options = {sizeof options, .training = &bad_states[_i].state};
    FAILS(gdnn_save_bytes(r.model, empty_tensor(), &options), GDNN_INVALID_ARGUMENT, bad_states[_i].words);
    FAILS(gdnn_load_checkpoint(file_of(checkpoint_of(&r)), r.model, options.training), GDNN_INVALID_ARGUMENT,
          bad_states[_i].words);
}

TEST(wrong_options_and_outputs_are_refused) {
    gdnn_layer *model = KEEP(gdnn_relu(ctx));
    gdnn_tensor *bytes = saved(model, NULL);
    FAILS(gdnn_save_bytes(model, bytes, &(gdnn_save_options){.struct_size = 3}), GDNN_INVALID_ARGUMENT,
          "struct_size");
    FAILS(gdnn_save_bytes(model, bytes, &(gdnn_save_options){sizeof(gdnn_save_options), .metadata_count = 1}),
          GDNN_INVALID_ARGUMENT, "metadata_keys or metadata_values is NULL");
    FAILS(gdnn_save_npy_bytes(bytes, bytes), GDNN_INVALID_ARGUMENT, "overlap");
}

TEST(a_very_long_path_leaves_room_for_the_cause) {
    static char path[5000];
    memset(path, 'a', sizeof path - 1);
    FAILS(gdnn_save_npy(empty_tensor(), path), GDNN_IO_ERROR, "cannot be written");
    REFUSED(gdnn_load_npy(ctx, path), GDNN_IO_ERROR, "cannot be opened");
    REFUSED(gdnn_file_open(ctx, path), GDNN_IO_ERROR, "cannot be opened");
}
