/* A source that is read from start to end, through gzip if it starts like that. */
#pragma once

#include "io/source.h"

#include <zlib.h>

typedef struct gdnn_stream {
    const gdnn_source *source;
    int64_t offset; /* in the source */
    uint8_t *piece; /* of gzipped bytes, or NULL if the source is plain */
    z_stream zlib;
    bool member_ended; /* gzip files may be joined end to end */
} gdnn_stream;

/* Close the stream even if this fails. */
gdnn_status gdnn_stream_open(gdnn_stream *stream, const gdnn_source *source);
void gdnn_stream_close(gdnn_stream *stream);

/* No more bytes than this can come of the whole source. */
size_t gdnn_stream_most_bytes(const gdnn_stream *stream);

/* Gives fewer than `bytes` only at the end, and then has verified gzip's checksum. */
gdnn_status gdnn_stream_read(gdnn_stream *stream, size_t bytes, void *to, size_t *got);
