/* Saving and loading, short of memory or on a disk that fails. */
#ifdef GDNN_WITH_IO

#include "hard/fault.h"
#include "io/every_layer.h"
#include "io/full_run.h"
#include "io/gzip.h"
#include "io/support.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>

static const char *path;
static const gdnn_tensor *checkpoint, *untrained;

static gdnn_file *wrap(const gdnn_tensor *bytes) {
    return gdnn_file_wrap(ctx, gdnn_tensor_data(bytes), gdnn_tensor_count(bytes));
}

static bool same_bytes(const gdnn_tensor *a, const gdnn_tensor *b) {
    return gdnn_tensor_count(a) == gdnn_tensor_count(b) &&
           !memcmp(gdnn_tensor_data(a), gdnn_tensor_data(b), gdnn_tensor_count(a));
}

static void witness_model(gdnn_layer *model) {
    gdnn_tensor *bytes = gdnn_tensor_empty(ctx);
    HOLDS(!gdnn_save_bytes(model, bytes, NULL));
    witness(bytes);
    gdnn_tensor_free(bytes);
}

static void pass_layer(int row) {
    gdnn_layer *model = layer_of_row(ctx, row), *other = layer_of_row(ctx, row), *loaded;
    gdnn_tensor *bytes = gdnn_tensor_empty(ctx), *tensor;
    gdnn_file *file;
    while (FAILED(gdnn_save_bytes(model, bytes, NULL)))
        HOLDS(!gdnn_tensor_count(bytes));
    RETRY(MADE(file = wrap(bytes)));
    RETRY(MADE(loaded = gdnn_load_model(file)));
    RETRY(gdnn_load_weights(file, other, NULL));
    RETRY(MADE(tensor = gdnn_load_tensor(file, gdnn_file_tensor_name(file, 0))));
    witness(tensor);
    witness_model(loaded);
    HOLDS(!gdnn_read_flat_parameters(other, tensor));
    witness(tensor);
    gdnn_file_free(file);
    gdnn_tensor_free(tensor);
    gdnn_tensor_free(bytes);
    gdnn_layer_free(loaded);
    gdnn_layer_free(other);
    gdnn_layer_free(model);
}

TEST_EACH(each_kind_of_layer_is_saved_and_loaded_short_of_memory, LAYER_ROWS) {
    fail_in_turn(pass_layer, _i, MEMORY, ENOMEM, 100);
}

static void list_misfits(int row) {
    gdnn_layer *model = layer_of_row(ctx, row);
    gdnn_file *file = wrap(checkpoint);
    gdnn_status status;
    RETRY((status = gdnn_load_weights(file, model, NULL)) == GDNN_SHAPE_MISMATCH ? GDNN_OK : status);
    const char *lines = gdnn_file_mismatches(file);
    gdnn_tensor *text = gdnn_tensor_wrap_const(ctx, GDNN_U8, SHAPE(strlen(lines)), lines);
    witness(text);
    gdnn_tensor_free(text);
    gdnn_file_free(file);
    gdnn_layer_free(model);
}

static void save_checkpoint(int row) {
    const full_run run = full_run_create(ctx, 1);
    HOLDS(!full_run_begin(&run));
    RETRY(full_run_save(&run, NULL, run.y));
    witness(run.y);
    full_run_free(&run);
}

/* The run has no room yet for momentum, gradients or carried state. */
static void load_checkpoint(int row) {
    const full_run run = full_run_create(ctx, 2);
    gdnn_file *file = wrap(checkpoint);
    for (bool checked = false; FAILED(full_run_load(&run, file)); checked = true)
        HOLDS(checked || (!full_run_save(&run, NULL, run.y) && same_bytes(run.y, untrained)));
    HOLDS(!full_run_continue(&run) && !full_run_continue(&run));
    witness(run.y);
    gdnn_file_free(file);
    full_run_free(&run);
}

static const gdnn_tensor *checkpoint_of_run(int64_t seed, bool begun) {
    const full_run run = full_run_create(ctx, seed);
    gdnn_tensor *bytes = empty_tensor();
    if (begun) OK(full_run_begin(&run));
    OK(full_run_save(&run, NULL, bytes));
    full_run_free(&run);
    return bytes;
}

TEST_EACH(a_checkpoint_is_saved_loaded_or_refused_short_of_memory, 3) {
    checkpoint = checkpoint_of_run(1, true);
    untrained = checkpoint_of_run(2, false);
    fail_in_turn((script *[]){save_checkpoint, load_checkpoint, list_misfits}[_i], 0, MEMORY, ENOMEM, 4);
}

/* Files by path. */

static void put_file(const void *data, size_t size) {
    FILE *file = fopen(path, "wb");
    HOLDS(file && fwrite(data, 1, size, file) == size && !fclose(file));
}

/* Listing the folder also shows the lowest free descriptor, which a leak would raise. */
static void expect_nothing_left(void) {
    static int lowest;
    char folder[64];
    snprintf(folder, sizeof folder, "%.*s", (int)(strrchr(path, '/') - path), path);
    DIR *listing = opendir(folder);
    ck_assert_ptr_nonnull(listing);
    if (!lowest) lowest = dirfd(listing);
    int names = 0;
    while (readdir(listing))
        names++;
    HOLDS(names == 3 && dirfd(listing) == lowest); /* with . and .. */
    closedir(listing);
}

static void expect_old_file(void) {
    char text[8] = "";
    FILE *file = fopen(path, "rb");
    HOLDS(file && fread(text, 1, sizeof text, file) == 3 && !fclose(file) && !strcmp(text, "old"));
    expect_nothing_left();
}

/* One array goes to the disk as it is, and one through a buffer that it fills twice. */
static void pass_model(int row) {
    gdnn_layer *model = gdnn_sequential(ctx), *loaded;
    gdnn_append(model, gdnn_embedding(ctx, 200, 100, NULL));
    gdnn_append(model, gdnn_dense(ctx, 100, 900, NULL));
    put_file("old", 3);
    while (FAILED(gdnn_save(model, path, NULL)))
        expect_old_file();
    gdnn_file *file;
    gdnn_tensor *bias;
    RETRY(MADE(file = gdnn_file_open(ctx, path)));
    RETRY(MADE(loaded = gdnn_load_model(file)));
    RETRY(MADE(bias = gdnn_load_tensor(file, "1.bias")));
    witness(bias);
    witness_model(loaded);
    gdnn_tensor_free(bias);
    gdnn_file_free(file);
    gdnn_layer_free(loaded);
    gdnn_layer_free(model);
    expect_nothing_left();
}

static void pass_checkpoint(int row) {
    const full_run run = full_run_create(ctx, 1), resumed = full_run_create(ctx, 2);
    HOLDS(!full_run_begin(&run));
    put_file("old", 3);
    while (FAILED(full_run_save(&run, path, NULL)))
        expect_old_file();
    gdnn_file *file = gdnn_file_open(ctx, path);
    RETRY(full_run_load(&resumed, file));
    HOLDS(!full_run_continue(&resumed));
    witness(resumed.y);
    gdnn_file_free(file);
    full_run_free(&resumed);
    full_run_free(&run);
}

static void witness_load(gdnn_tensor *(*load)(gdnn_context *context, const char *path)) {
    gdnn_tensor *tensor;
    RETRY(MADE(tensor = load(ctx, path)));
    witness(tensor);
    gdnn_tensor_free(tensor);
    expect_nothing_left();
}

static void pass_arrays(int row) {
    gdnn_tensor *tensor = gdnn_tensor_wrap_const(ctx, GDNN_U8, SHAPE(5), "array"),
                *bytes = gdnn_tensor_empty(ctx);
    put_file("old", 3);
    while (FAILED(gdnn_save_npy(tensor, path)))
        expect_old_file();
    witness_load(gdnn_load_npy);
    RETRY(gdnn_save_npy_bytes(tensor, bytes));
    witness(bytes);
    gdnn_tensor_free(bytes);
    gdnn_tensor_free(tensor);

    const char fortran[] = "\x93NUMPY\1\0\x32\0{'descr':'|u1','fortran_order':True,'shape':(2,2)}acbd";
    put_file(fortran, sizeof fortran - 1);
    witness_load(gdnn_load_npy);
    const char idx[] = "\0\0\x08\1\0\0\0\6digits";
    put_file(idx, sizeof idx - 1);
    witness_load(gdnn_load_idx);
    char packed[GZIP_ROOM(sizeof idx)];
    put_file(packed, gzip(idx, sizeof idx - 1, packed));
    witness_load(gdnn_load_idx);
}

static const struct {
    script *run;
    resource failing;
    int error;
} trials[] = {
    {pass_model, DISK, ENOSPC},   {pass_model, DISK, EINTR}, {pass_model, DISK, 0},
    {pass_checkpoint, DISK, EIO}, {pass_arrays, DISK, EIO},  {pass_arrays, MEMORY, ENOMEM},
};

TEST_EACH(a_failure_leaves_the_old_file_whole_and_nothing_else, COUNT(trials)) {
    path = scratch_path();
    fail_in_turn(trials[_i].run, 0, trials[_i].failing, trials[_i].error, 15);
}

#endif
