/* A file's header and tensors, its model, and its weights and checkpoint in a run that is there already. */
#include "fuzz/mutate.h"
#include "io/full_run.h"

#include <stdlib.h>

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    uint64_t length = 0;
    if (size >= 8) memcpy(&length, data, 8);
    json_auto_t *header = length && length <= size - 8 ? json_loadb((char *)data + 8, length, 0, NULL) : NULL;
    if (!mutate_json(header, seed)) return LLVMFuzzerMutate(data, size, room);
    const size_t old_bytes = size - 8 - length, bytes = seed % 16 ? lay_out(header, room / 2) : old_bytes;
    uint8_t *file = calloc(room, 1);
    const size_t start = write_header(header, file, room - bytes);
    if (start) {
        memcpy(file + start, data + 8 + length, bytes < old_bytes ? bytes : old_bytes);
        memcpy(data, file, size = start + bytes);
    }
    free(file);
    return size;
}

static void load_tensors(gdnn_file *file) {
    const char *name;
    for (int64_t i = 0; (name = gdnn_file_tensor_name(file, i)); i++) {
        gdnn_tensor *tensor = gdnn_load_tensor(file, name);
        loaded(tensor);
        gdnn_tensor_free(tensor);
    }
}

/* A refused load changes nothing. */
static void require_as_new(const full_run *run, gdnn_status refusal) {
    static char fresh[1 << 14];
    static int64_t fresh_size;
    REQUIRE(refusal == GDNN_BAD_FORMAT || refusal == GDNN_SHAPE_MISMATCH || refusal == GDNN_OUT_OF_MEMORY);
    if (!fresh_size) {
        const full_run other = full_run_create(ctx, 2);
        REQUIRE(!full_run_save(&other, NULL, other.y) && gdnn_tensor_count(other.y) <= (int64_t)sizeof fresh);
        memcpy(fresh, gdnn_tensor_data(other.y), fresh_size = gdnn_tensor_count(other.y));
        full_run_free(&other);
    }
    REQUIRE(!full_run_save(run, NULL, run->y));
    REQUIRE(gdnn_tensor_count(run->y) == fresh_size && !memcmp(gdnn_tensor_data(run->y), fresh, fresh_size));
}

/* What a checkpoint leaves can be saved and loaded again, and trained on, if only to an error. */
static void require_usable(const full_run *run) {
    REQUIRE(!full_run_save(run, NULL, run->y));
    gdnn_file *file = gdnn_file_wrap(ctx, gdnn_tensor_data(run->y), gdnn_tensor_count(run->y));
    REQUIRE(!full_run_load(run, file));
    gdnn_file_free(file);
    if (!full_run_continue(run)) full_run_continue(run);
}

static void resume(gdnn_file *file) {
    const full_run run = full_run_create(ctx, 2);
    const gdnn_status status = full_run_load(&run, file);
    if (status)
        require_as_new(&run, status);
    else
        require_usable(&run);
    const gdnn_status partial = gdnn_load_weights(file, run.model, "0, *.bias");
    REQUIRE(partial == (*gdnn_file_mismatches(file) ? GDNN_SHAPE_MISMATCH : GDNN_OK));
    full_run_free(&run);
}

void fuzz(const uint8_t *data, size_t size) {
    gdnn_file *file = gdnn_file_wrap(ctx, data, (int64_t)size);
    if (!loaded(file)) return;
    load_tensors(file);
    gdnn_layer *model = gdnn_load_model(file);
    const bool is_checkpoint = gdnn_file_metadata(file, "gdnn.training");
    if (loaded(model) && !is_checkpoint) require_round_trip(model);
    gdnn_layer_free(model);
    if (is_checkpoint) resume(file);
    gdnn_file_free(file);
}
