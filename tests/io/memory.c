/* Each allocation fails in turn. The harness notices what leaks. */
#include "io/run.h"

#include <jansson.h>
#include <stdlib.h>

static run source, target;
static gdnn_tensor *checkpoint, *array, *output;
static const char *path;

static gdnn_status save_to_memory(void) {
    return save_run(&source, NULL, output);
}

static gdnn_status save_to_disk(void) {
    return save_run(&source, path, NULL);
}

static gdnn_status with_file(gdnn_status (*use)(gdnn_file *file)) {
    gdnn_file *file = gdnn_file_wrap(ctx, gdnn_tensor_data(checkpoint), gdnn_tensor_count(checkpoint));
    const gdnn_status status = file ? use(file) : gdnn_error_status(ctx);
    gdnn_file_free(file);
    return status;
}

static gdnn_status load_checkpoint(gdnn_file *file) {
    return load_run(&target, file);
}

static gdnn_status load_weights(gdnn_file *file) {
    return gdnn_load_weights(file, target.model, NULL);
}

static gdnn_status load_model(gdnn_file *file) {
    gdnn_layer *model = gdnn_load_model(file);
    gdnn_layer_free(model);
    return model ? GDNN_OK : gdnn_error_status(ctx);
}

static gdnn_status made(gdnn_tensor *tensor) {
    gdnn_tensor_free(tensor);
    return tensor ? GDNN_OK : gdnn_error_status(ctx);
}

static gdnn_status load_tensor(gdnn_file *file) {
    return made(gdnn_load_tensor(file, "0.weight"));
}

static gdnn_status pass_npy(void) {
    const gdnn_status status = gdnn_save_npy(array, path);
    return status ? status : made(gdnn_load_npy(ctx, path));
}

static const struct {
    gdnn_status (*alone)(void), (*on_file)(gdnn_file *file);
} calls[] = {{save_to_memory, NULL}, {save_to_disk, NULL}, {pass_npy, NULL},   {NULL, load_checkpoint},
             {NULL, load_weights},   {NULL, load_model},   {NULL, load_tensor}};

/* The target has no room yet for the momentum and the gradients. */
static void set_up(void) {
    source = make_run(1, gdnn_sgd, gdnn_adam);
    target = make_run(2, gdnn_sgd, gdnn_adam);
    OK(gdnn_optimizer_set(source.optimizers[0], GDNN_MOMENTUM, 0.9));
    OK(gdnn_freeze(source.model, "1.bias", 1));
    run_steps(&source, 1);
    run_backward(&source);
    checkpoint = checkpoint_of(&source);
    array = random_tensor(SHAPE(3));
    output = empty_tensor();
    path = scratch_path();
}

TEST_EACH(a_call_that_runs_out_of_memory_says_so_and_changes_nothing, COUNT(calls)) {
    set_up();
    const gdnn_tensor *before = checkpoint_of(&target);
    for (int64_t granted = 0;; granted++) {
        allocator.fail_at = allocator.calls + granted;
        const gdnn_status status = calls[_i].alone ? calls[_i].alone() : with_file(calls[_i].on_file);
        const bool refused = allocator.calls > allocator.fail_at;
        allocator.fail_at = -1;
        if (!refused) {
            ck_assert(!status && granted);
            return;
        }
        FAILS(status, GDNN_OUT_OF_MEMORY, "out of memory");
        expect_same_bytes(checkpoint_of(&target), before);
    }
}

static int64_t json_grants;

static void *allocate_json(size_t size) {
    return json_grants-- ? malloc(size) : NULL;
}

TEST(a_save_is_whole_or_refused_when_jansson_runs_out_of_memory) {
    set_up();
    json_set_alloc_funcs(allocate_json, free);
    for (int64_t granted = 0; json_grants <= 0; granted++) {
        json_grants = granted;
        const gdnn_status status = save_to_memory();
        if (status)
            FAILS(status, GDNN_OUT_OF_MEMORY, "out of memory");
        else
            expect_same_bytes(output, checkpoint);
    }
    json_set_alloc_funcs(malloc, free);
}
