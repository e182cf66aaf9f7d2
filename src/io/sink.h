/* Where bytes are written: a file that is replaced in one step, or a tensor. */
#pragma once

#include "core/error.h"
#include "core/tensor.h"

typedef struct gdnn_destination {
    const char *path; /* or NULL for `bytes` */
    gdnn_tensor *bytes;
} gdnn_destination;

typedef struct gdnn_sink gdnn_sink;

/* Writes exactly the size that was promised. A failure to write is reported afterwards. */
typedef void gdnn_producer(gdnn_sink *sink, const void *job);

/* Runs `produce`, unless the destination is refused. On any failure the destination stays as it was. */
gdnn_status gdnn_deliver(gdnn_context *ctx, gdnn_destination to, int64_t size, gdnn_producer *produce,
                         const void *job);

/* Returns false once a write has failed, after which there is no point in going on. */
bool gdnn_sink_write(gdnn_sink *sink, const void *data, size_t bytes);
