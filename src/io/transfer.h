/* Moving arrays that are laid out like parameters to and from a file. They are listed first, which may fail,
 * and then moved through one small buffer, which only the disk can make fail. */
#pragma once

#include "io/file.h"
#include "io/sink.h"
#include "net/parameter.h"

typedef struct gdnn_transfer {
    gdnn_context *ctx;
    gdnn_buffer arrays, chunk;
    size_t count;

    /* When saving. */
    gdnn_text header; /* the entries so far */
    int64_t data_bytes;
} gdnn_transfer;

void gdnn_transfer_release(gdnn_transfer *transfer);

/* Lists `array`, which is the parameter's values or laid out like them, to be saved or loaded. */
gdnn_status gdnn_plan_save(gdnn_transfer *transfer, const char *name, const gdnn_parameter *parameter,
                           const float *array);
gdnn_status gdnn_plan_load(gdnn_transfer *transfer, const gdnn_stored *stored,
                           const gdnn_parameter *parameter, float *array);

/* The same for a list of I32, which goes as it is. */
gdnn_status gdnn_plan_save_indices(gdnn_transfer *transfer, const char *name, int64_t count,
                                   const int32_t *indices);
gdnn_status gdnn_plan_load_indices(gdnn_transfer *transfer, const gdnn_stored *stored, int32_t *indices);

gdnn_status gdnn_transfer_save(gdnn_transfer *transfer, json_t *metadata, gdnn_destination to);
gdnn_status gdnn_transfer_load(const gdnn_transfer *transfer, const gdnn_file *file);
