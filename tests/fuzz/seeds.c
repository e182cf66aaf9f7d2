/* Writes each fuzzer's first inputs into its folder, under the working directory. */
#include "fuzz/fuzz.h"
#include "io/every_layer.h"
#include "io/full_run.h"
#include "io/gzip.h"

#include <stdio.h>
#include <stdlib.h>

gdnn_context *ctx;

typedef struct path {
    char text[64];
} path;

static path next_path(const char *folder) {
    static int count;
    path next;
    snprintf(next.text, sizeof next.text, "%s/%d", folder, count++);
    return next;
}

static FILE *create(const char *folder) {
    FILE *file = fopen(next_path(folder).text, "wb");
    if (!file) abort();
    return file;
}

static void write_seed(const char *folder, const void *data, size_t size) {
    FILE *file = create(folder);
    fwrite(data, 1, size, file);
    fclose(file);
}

static void write_layer(int row) {
    gdnn_layer *model = layer_of_row(ctx, row);
    const path saved = next_path("safetensors");
    gdnn_save(model, saved.text, NULL);
    gdnn_file *file = gdnn_file_open(ctx, saved.text);
    const row_inputs inputs = inputs_of_row(ctx, row);
    FILE *seed = create("architecture");
    fprintf(seed, "[%s", gdnn_file_metadata(file, "gdnn.architecture"));
    for (int32_t i = 0; i < inputs.count; i++) {
        const gdnn_tensor *x = inputs.tensors[i];
        fprintf(seed, ",{\"%s\":", gdnn_tensor_dtype(x) == GDNN_F32 ? "reals" : "indices");
        for (int32_t axis = 0; axis < gdnn_tensor_rank(x); axis++)
            fprintf(seed, "%c%d", axis ? ',' : '[', (int)gdnn_tensor_shape(x)[axis]);
        fputs("]}", seed);
    }
    fputs("]", seed);
    fclose(seed);
    free_inputs(&inputs);
    gdnn_file_free(file);
    gdnn_layer_free(model);
}

static void write_checkpoints(void) {
    const full_run run = full_run_create(ctx, 1);
    full_run_save(&run, next_path("safetensors").text, NULL);
    full_run_begin(&run);
    full_run_save(&run, next_path("safetensors").text, NULL);
    gdnn_read_state(run.net, "1.c", run.y);
    gdnn_write_state(run.net, "1.c", run.y);
    full_run_save(&run, next_path("safetensors").text, NULL);
    full_run_free(&run);
}

static void write_arrays(void) {
    for (int32_t dtype = GDNN_F32; dtype <= GDNN_U8; dtype++) {
        gdnn_tensor *tensor = gdnn_tensor_create(ctx, dtype, dtype - GDNN_F32, (int64_t[]){2, 3, 1, 2});
        gdnn_save_npy(tensor, next_path("npy").text);
        gdnn_tensor_free(tensor);
    }
    const char fortran[] =
        "\x93NUMPY\2\0\x32\0\0\0{'descr':'>i2','fortran_order':True,'shape':(2,2)}12345678";
    write_seed("npy", fortran, sizeof fortran - 1);
    const char idx[] = "\0\0\x0B\2\0\0\0\2\0\0\0\2numerals";
    char packed[GZIP_ROOM(sizeof idx)];
    write_seed("idx", idx, sizeof idx - 1);
    write_seed("idx", packed, gzip(idx, sizeof idx - 1, packed));
}

int main(void) {
    ctx = gdnn_context_create(NULL);
    for (int row = 0; row < LAYER_ROWS; row++)
        write_layer(row);
    write_checkpoints();
    write_arrays();
    const gdnn_status status = gdnn_error_status(ctx);
    if (status) fprintf(stderr, "%s\n", gdnn_error_message(ctx));
    gdnn_context_free(ctx);
    return status;
}
