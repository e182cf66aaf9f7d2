/* Prints a hash of the trained weights of each model in zoo.h. CPUs that promise the same bits print the same
 * lines. */
#include "cross/zoo.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* FNV-1a over whole floats, with zeros of either sign alike. */
static uint64_t hash_of(const gdnn_tensor *tensor) {
    const float *values = gdnn_tensor_data(tensor);
    uint64_t hash = 0xCBF29CE484222325U;
    for (int64_t i = 0; i < gdnn_tensor_count(tensor); i++) {
        uint32_t bits = 0;
        if (values[i] != 0) memcpy(&bits, &values[i], sizeof bits);
        hash = (hash ^ bits) * 0x100000001B3U;
    }
    return hash;
}

static gdnn_status train(gdnn_context *ctx, const struct model *m) {
    const specimen s = make_specimen(ctx, m);
    gdnn_tensor *weights = gdnn_tensor_empty(ctx);
    double value = 0;
    gdnn_status status = GDNN_OK;
    for (int step = 0; step < 5 && !status; step++)
        status = gdnn_train_step(s.net, s.loss, s.optimizer, s.x, s.target, &value);
    if (!status) status = gdnn_read_flat_parameters(s.model, weights);
    if (!status) printf("%-12s %016" PRIx64 " %a\n", m->name, hash_of(weights), value);
    gdnn_tensor_free(weights);
    free_specimen(&s);
    return status;
}

int main(int argc, char **argv) {
    gdnn_context *ctx = gdnn_context_create(NULL);
    int failed = argc != 2 || strcmp(argv[1], gdnn_context_kernels(ctx)) != 0;
    if (failed)
        fprintf(stderr, "bits: give the kernels that this CPU should choose; it chose %s\n",
                gdnn_context_kernels(ctx));
    gdnn_context_set(ctx, GDNN_GEMM_BACKEND, GDNN_BACKEND_BUILTIN);
    for (size_t i = 0; !failed && i < sizeof models / sizeof *models; i++) {
        failed = train(ctx, &models[i]);
        if (failed) fprintf(stderr, "bits: %s: %s\n", models[i].name, gdnn_error_message(ctx));
    }
    gdnn_context_free(ctx);
    return failed;
}
