/* The rules of files. Every path, right or wrong, lies in a folder of the test's own. */
#include "hard/random_call.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char folder[] = "/tmp/gdnn-calls-XXXXXX";
static const char *const file_names[] = {"model", "array", "images"};
enum { MODEL, ARRAY, IMAGES, PATH_SIZE = 6000 };

static const char *path_to(const char *name) {
    char path[PATH_SIZE];
    return host_copy(path, snprintf(path, sizeof path, "%s/%s", folder, name) + 1);
}

void make_scratch_folder(void) {
    ck_assert(mkdtemp(folder));
}

void empty_scratch_folder(void) {
    for (int i = 0; i < COUNT(file_names); i++)
        unlink(path_to(file_names[i]));
}

void remove_scratch_folder(void) {
    ck_assert_msg(!rmdir(folder), "a stray file is left in %s", folder);
}

static const char *a_path(int file) {
    if (!slips()) return path_to(file_names[file]);
    if (one_in(4)) return NULL;
    const char *too_long = memset(host_block(5000), 'a', 4999);
    return path_to(ONE_OF(const char *, "", "no/such", "model/inside", too_long, "model", "array", "images"));
}

/* Puts the bytes in a file without waiting for the disk, as a save would. */
static const char *a_path_holding(int file, const void *data, int64_t size) {
    FILE *stream = data ? fopen(path_to(file_names[file]), "wb") : NULL;
    if (stream) fwrite(data, 1, slips() ? draw_below(size) : size, stream);
    if (stream) fclose(stream);
    return a_path(file);
}

enum { IDX_SIZE = 10 };

static const void *idx_bytes(void) {
    return host_copy(
        (uint8_t[IDX_SIZE]){0, 0, (uint8_t)an_integer(8, 9), (uint8_t)exactly(1), 0, 0, 0, 2, 7, 9},
        IDX_SIZE);
}

/* A copy, in which a byte may be damaged. */
static const void *some_bytes(const void *data, int64_t size) {
    char *copy = host_copy(data, size);
    if (copy && slips()) copy[draw_below(size)] = ONE_OF(char, 0, '9', '-', '"', (char)0xFF);
    return OR_NULL(copy);
}

static int64_t a_size_up_to(int64_t size) {
    return slips() ? ONE_OF(int64_t, INT64_MIN, -1, 0, draw_below(size + 1)) : size;
}

/* Each list has one handle, and a second that is NULL. */
static const gdnn_training_state *a_training_state(void) {
    gdnn_optimizer **optimizers = host_copy((gdnn_optimizer *[]){AN_OPTIMIZER, NULL}, 2 * sizeof(void *));
    gdnn_net **nets = host_copy((gdnn_net *[]){A_NET, NULL}, 2 * sizeof(void *));
    gdnn_batches **orders = host_copy((gdnn_batches *[]){AN_ORDER, NULL}, 2 * sizeof(void *));
    int64_t counts[] = {*optimizers != NULL, *nets != NULL, *orders != NULL};
    if (slips()) counts[draw_below(3)] = ONE_OF(int64_t, INT64_MIN, -1, 0, 1, 2);
    return OPTIONS(gdnn_training_state, counts[0], counts[1], counts[2], OR_NULL(optimizers), OR_NULL(nets),
                   OR_NULL(orders));
}

static const gdnn_save_options *save_options(void) {
    const char **keys = host_copy((const char *[]){a_text("note"), a_text("x")}, 2 * sizeof(char *));
    const char **values = host_copy((const char *[]){a_text("text"), a_text("")}, 2 * sizeof(char *));
    return OPTIONS(gdnn_save_options, slips() ? -1 : draw_below(3), OR_NULL(keys), OR_NULL(values),
                   one_in(4) ? NULL : a_training_state());
}

static gdnn_status keep_bytes(gdnn_status status, const gdnn_tensor *bytes, const void **data,
                              int64_t *size) {
    if (status) return status;
    *size = gdnn_tensor_count(bytes);
    *data = host_copy(gdnn_tensor_data(bytes), *size);
    return GDNN_OK;
}

RULE(gdnn_save_bytes, OUTPUTS, NO_HANDLE) {
    gdnn_layer *model = A_MODEL;
    gdnn_tensor *bytes = AN_OUTPUT;
    const gdnn_status status = gdnn_save_bytes(model, bytes, save_options());
    return (outcome){model, .status = keep_bytes(status, bytes, &scene.saved, &scene.saved_size)};
}

RULE(gdnn_save_npy_bytes, OUTPUTS, NO_HANDLE) {
    gdnn_tensor *tensor = A_TENSOR, *bytes = AN_OUTPUT;
    const gdnn_status status = gdnn_save_npy_bytes(tensor, bytes);
    return (outcome){tensor, .status = keep_bytes(status, bytes, &scene.array, &scene.array_size)};
}

static bool is_text_or_null(const char *text) {
    return !text || strlen(text) < 1 << 20;
}

#define A_TENSOR_NAME a_text(gdnn_file_tensor_name(first, draw_below(2)))

CALL(NOTHING, gdnn_save, A_MODEL, a_path(MODEL), save_options())
MAKE(FILES, gdnn_file_open, A_CONTEXT, a_path_holding(MODEL, scene.saved, scene.saved_size))
MAKE(FILES, gdnn_file_wrap, A_CONTEXT, some_bytes(scene.saved, scene.saved_size),
     a_size_up_to(scene.saved_size))
FREE(FILES, gdnn_file_free)
MAKE(CONTAINERS, gdnn_load_model, A_FILE)
CALL(WEIGHTS | BUFFERS, gdnn_load_weights, A_FILE, A_MODEL, a_text(one_in(2) ? NULL : "*weight"))
CALL(STEP, gdnn_load_checkpoint, A_FILE, A_MODEL, a_training_state())
ASK(gdnn_file_mismatches, A_FILE, strlen(gdnn_file_mismatches(first)) < 1 << 20)
ASK(gdnn_file_metadata, A_FILE, is_text_or_null(gdnn_file_metadata(first, a_text("note"))))
ASK(gdnn_file_tensor_name, A_FILE, is_text_or_null(gdnn_file_tensor_name(first, an_integer(0, 9))))
MAKE(TENSORS, gdnn_load_tensor, A_FILE, A_TENSOR_NAME)
CALL(NOTHING, gdnn_save_npy, A_TENSOR, a_path(ARRAY))
MAKE(TENSORS, gdnn_load_npy, A_CONTEXT, a_path_holding(ARRAY, scene.array, scene.array_size))
MAKE(TENSORS, gdnn_load_npy_bytes, A_CONTEXT, some_bytes(scene.array, scene.array_size),
     a_size_up_to(scene.array_size))
MAKE(TENSORS, gdnn_load_idx, A_CONTEXT, a_path_holding(IMAGES, idx_bytes(), IDX_SIZE))
MAKE(TENSORS, gdnn_load_idx_bytes, A_CONTEXT, some_bytes(idx_bytes(), IDX_SIZE), a_size_up_to(IDX_SIZE))
