#pragma once

#include <zlib.h>

#define GZIP_ROOM(size) (2 * (size) + 64)

/* Writes one gzip member to `to`, which has GZIP_ROOM(size) bytes, and gives its length. */
static inline size_t gzip(const void *data, size_t size, void *to) {
    z_stream zlib = {
        .next_in = (Bytef *)data, .avail_in = size, .next_out = to, .avail_out = GZIP_ROOM(size)};
    deflateInit2(&zlib, Z_BEST_SPEED, Z_DEFLATED, 16 + 9, 1, Z_DEFAULT_STRATEGY); /* the least memory */
    deflate(&zlib, Z_FINISH);
    deflateEnd(&zlib);
    return zlib.total_out;
}
