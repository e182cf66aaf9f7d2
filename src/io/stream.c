#include "io/stream.h"

#define PIECE_BYTES 32768
#define GZIP_ONLY 16 /* added to the bits of zlib's window */
#define DEFLATE_BEST_RATIO 1032

static void *allocate(void *ctx, unsigned count, unsigned size) {
    return gdnn_allocate(ctx, gdnn_bytes(count, size));
}

static void deallocate(void *ctx, void *block) {
    gdnn_deallocate(ctx, block);
}

static gdnn_status explain(gdnn_context *ctx, int code) {
    switch (code) {
    case Z_OK:
    case Z_STREAM_END: return GDNN_OK;
    case Z_MEM_ERROR: return gdnn_fail(ctx, GDNN_OUT_OF_MEMORY, "out of memory for zlib");
    case Z_BUF_ERROR: return gdnn_malformed(ctx, "is truncated: its gzip stream ends early");
    default: return gdnn_malformed(ctx, "is damaged: its gzip stream does not decode");
    }
}

gdnn_status gdnn_stream_open(gdnn_stream *stream, const gdnn_source *source) {
    gdnn_context *ctx = source->ctx;
    *stream = (gdnn_stream){source, .zlib = {.zalloc = allocate, .zfree = deallocate, .opaque = ctx}};
    uint8_t start[2];
    GDNN_TRY(gdnn_source_read(source, 0, sizeof start, "header", start));
    if (start[0] != 0x1F || start[1] != 0x8B) return GDNN_OK;
    stream->piece = gdnn_new(ctx, PIECE_BYTES, "reading a gzipped file");
    return stream->piece ? explain(ctx, inflateInit2(&stream->zlib, MAX_WBITS + GZIP_ONLY))
                         : GDNN_OUT_OF_MEMORY;
}

void gdnn_stream_close(gdnn_stream *stream) {
    inflateEnd(&stream->zlib);
    gdnn_deallocate(stream->source->ctx, stream->piece);
}

size_t gdnn_stream_most_bytes(const gdnn_stream *stream) {
    return gdnn_bytes(stream->source->size, stream->piece ? DEFLATE_BEST_RATIO : 1);
}

static gdnn_status read_plain(gdnn_stream *stream, size_t bytes, void *to, size_t *got) {
    const int64_t first = stream->offset;
    *got = (size_t)gdnn_min((int64_t)bytes, stream->source->size - first);
    stream->offset += (int64_t)*got;
    return gdnn_source_read(stream->source, first, *got, "data", to);
}

static gdnn_status refill(gdnn_stream *stream) {
    size_t got;
    GDNN_TRY(read_plain(stream, PIECE_BYTES, stream->piece, &got));
    stream->zlib.next_in = stream->piece;
    stream->zlib.avail_in = (unsigned)got;
    return GDNN_OK;
}

gdnn_status gdnn_stream_read(gdnn_stream *stream, size_t bytes, void *to, size_t *got) {
    if (!stream->piece) return read_plain(stream, bytes, to, got);
    z_stream *zlib = &stream->zlib;
    zlib->next_out = to;
    for (*got = 0; *got < bytes; *got = (size_t)(zlib->next_out - (uint8_t *)to)) {
        if (!zlib->avail_in) GDNN_TRY(refill(stream));
        if (stream->member_ended && !zlib->avail_in) break;
        if (stream->member_ended) inflateReset(zlib);
        zlib->avail_out = (unsigned)gdnn_min((int64_t)(bytes - *got), INT32_MAX);
        const int code = inflate(zlib, Z_NO_FLUSH);
        GDNN_TRY(explain(stream->source->ctx, code));
        stream->member_ended = code == Z_STREAM_END;
    }
    return GDNN_OK;
}
