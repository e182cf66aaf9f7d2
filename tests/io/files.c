#include "io/support.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

typedef struct run {
    gdnn_layer *model;
    gdnn_optimizer *optimizer;
    gdnn_net *net;
    gdnn_batches *batches;
} run;

#define STATE(r)                                                                     \
    &(gdnn_training_state) {                                                         \
        sizeof(gdnn_training_state), 1, 1, 1, &(r).optimizer, &(r).net, &(r).batches \
    }
#define CHECKPOINT(r)                                   \
    &(gdnn_save_options) {                              \
        sizeof(gdnn_save_options), .training = STATE(r) \
    }

static run make_run(int64_t seed) {
    OK(gdnn_context_set(ctx, GDNN_SEED, seed));
    gdnn_layer *model = KEEP(CHAIN(ctx, gdnn_dense(ctx, 3, 4, NULL), gdnn_batch_norm(ctx, 4, NULL),
                                   gdnn_dropout(ctx, 0.1 * seed)));
    return (run){model, KEEP(gdnn_adam(ctx, model, 0.01 * seed)), KEEP(gdnn_net_create(ctx, model)),
                 KEEP(gdnn_batches_create(ctx, 12, 4))};
}

static void ten_steps(const run *r, const gdnn_tensor *examples) {
    gdnn_tensor *x = empty_tensor(), *target = KEEP(gdnn_tensor_create(ctx, GDNN_F32, SHAPE(4, 4)));
    for (int step = 0; step < 10; step++) {
        OK(gdnn_batches_next(r->batches) || gdnn_batches_gather(r->batches, examples, x));
        OK(gdnn_train_step(r->net, KEEP(gdnn_mse(ctx)), r->optimizer, x, target, NULL));
    }
}

static void expect_same_bytes(const gdnn_tensor *a, const gdnn_tensor *b) {
    ck_assert_int_eq(gdnn_tensor_count(a), gdnn_tensor_count(b));
    ck_assert(!memcmp(gdnn_tensor_data(a), gdnn_tensor_data(b), gdnn_tensor_count(a)));
}

TEST(a_resumed_run_gives_the_same_bits) {
    run first = make_run(1), second = make_run(2);
    const gdnn_tensor *examples = random_tensor(SHAPE(12, 3));
    ten_steps(&first, examples);
    OK(gdnn_load_checkpoint(file_of(saved(first.model, CHECKPOINT(first))), second.model, STATE(second)));
    ten_steps(&first, examples);
    ten_steps(&second, examples);
    expect_same_bytes(saved(first.model, CHECKPOINT(first)), saved(second.model, CHECKPOINT(second)));
}

TEST(version_1_files_still_open) {
    run r = make_run(2);
    gdnn_file *file = keep_file(gdnn_file_open(ctx, "tests/io/version_1/checkpoint.safetensors"));
    OK(gdnn_load_checkpoint(file, r.model, STATE(r)));
    double steps;
    OK(gdnn_optimizer_get(r.optimizer, GDNN_STEP_COUNT, &steps));
    ck_assert(steps == 10);
    file = keep_file(gdnn_file_open(ctx, "tests/io/version_1/model.safetensors"));
    expect_same_bytes(saved(KEEP(gdnn_load_model(file)), NULL), saved(r.model, NULL));
}

TEST(a_load_that_runs_out_of_memory_changes_nothing) {
    run first = make_run(1), second = make_run(2);
    gdnn_file *file = file_of(saved(first.model, CHECKPOINT(first)));
    const gdnn_tensor *before = saved(second.model, CHECKPOINT(second));
    for (int64_t granted = 0;; granted++) {
        allocator.fail_at = allocator.calls + granted;
        gdnn_status status = gdnn_load_checkpoint(file, second.model, STATE(second));
        allocator.fail_at = -1;
        if (!status) break;
        ck_assert_int_eq(status, GDNN_OUT_OF_MEMORY);
        expect_same_bytes(saved(second.model, CHECKPOINT(second)), before);
    }
}

TEST(a_strict_load_names_each_misfit_and_a_pattern_avoids_them) {
    gdnn_layer *model = KEEP(
        CHAIN(ctx, gdnn_dense(ctx, 3, 4, NULL), gdnn_dense(ctx, 4, 2, NULL), gdnn_dense(ctx, 2, 2, NULL)));
    gdnn_file *file = file_of(saved(make_run(1).model, NULL));
    const char *faults[] = {"1.bias has shape", "1.running_var is unexpected", "2.weight is missing"};
    for (int i = 0; i < COUNT(faults); i++)
        FAILS(gdnn_load_weights(file, model, NULL), GDNN_SHAPE_MISMATCH, faults[i]);
    OK(gdnn_load_weights(file, model, "0"));
    gdnn_tensor *weight = empty_tensor();
    OK(gdnn_read_parameter(model, "0.weight", weight));
    expect_equal(weight, KEEP(gdnn_load_tensor(file, "0.weight")));
}

TEST(a_failed_save_leaves_the_old_file) {
    char folder[] = "/tmp/gdnn-XXXXXX", path[64];
    snprintf(path, sizeof path, "%s/model", mkdtemp(folder));
    OK(gdnn_save(make_run(1).model, path, NULL));
    signal(SIGXFSZ, SIG_IGN);
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, limit.rlim_max});
    gdnn_status status = gdnn_save(KEEP(gdnn_dense(ctx, 1024, 512, NULL)), path, NULL);
    setrlimit(RLIMIT_FSIZE, &limit);
    FAILS(status, GDNN_IO_ERROR, "cannot be written");
    OK(gdnn_load_weights(keep_file(gdnn_file_open(ctx, path)), make_run(2).model, NULL));
    ck_assert(!unlink(path) && !rmdir(folder));
}

#define ENTRY(name, size, offsets) \
    "\"" name "\":{\"dtype\":\"U8\",\"shape\":[" size "],\"data_offsets\":[" offsets "]}"

static const struct {
    const char *header, *words;
} lies[] = {
    {"{" ENTRY("a", "4", "0,4") "," ENTRY("b", "2", "2,4") "}", "overlaps"},
    {"{" ENTRY("a", "2", "2,4") "}", "gap"},
    {"{" ENTRY("a", "9000000000", "0,4") "}", "its offsets"},
    {"{" ENTRY("a", "9000000000", "0,9000000000") "}", "truncated"},
    {"{\"a\":[[[[[[[[[[", "nests deeper"},
};

TEST_EACH(a_lying_header_is_refused, COUNT(lies)) {
    char data[256] = {(char)strlen(lies[_i].header)};
    const char *end = stpcpy(data + 8, lies[_i].header) + 4;
    REFUSED(gdnn_file_wrap(ctx, data, end - data), GDNN_BAD_FORMAT, lies[_i].words);
}

TEST(npy_in_old_padding_fortran_order_and_big_endian_is_read) {
    const char data[] = "\x93NUMPY\1\0\x46\0{'descr': '>i2', 'fortran_order': True, 'shape': (2L, 2L), }     "
                        "    \n\0\1\0\2\0\3\xFF\xFF";
    const gdnn_tensor *tensor = KEEP(gdnn_read_npy_bytes(ctx, data, sizeof data - 1));
    ck_assert(!memcmp(gdnn_tensor_data(tensor), (int32_t[]){1, 3, 2, -1}, 16));
    for (int size = 0; size < (int)sizeof data - 1; size++)
        REFUSED(gdnn_read_npy_bytes(ctx, data, size), GDNN_BAD_FORMAT, "truncated");
    REFUSED(gdnn_read_npy_bytes(ctx, "PK\3\4 a zip", 10), GDNN_BAD_FORMAT, ".pt file");
}
