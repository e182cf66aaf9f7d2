/* No mutation gets past gzip's checksum, so a plain input is also gzipped here, and must read the same. */
#include "fuzz/fuzz.h"
#include "io/gzip.h"

#include <stdlib.h>

static void require_same_when_gzipped(const uint8_t *data, size_t size, const gdnn_tensor *plain) {
    const size_t cut = data[size - 1] % size; /* between two members */
    uint8_t *packed = malloc(GZIP_ROOM(cut) + GZIP_ROOM(size - cut));
    size_t length = cut ? gzip(data, cut, packed) : 0;
    length += gzip(data + cut, size - cut, packed + length);
    gdnn_tensor *tensor = gdnn_load_idx_bytes(ctx, packed, (int64_t)length);
    REQUIRE(loaded(tensor) ? plain && identical(tensor, plain) : !plain);
    gdnn_tensor_free(tensor);
    free(packed);
}

void fuzz(const uint8_t *data, size_t size) {
    gdnn_tensor *tensor = gdnn_load_idx_bytes(ctx, data, (int64_t)size);
    loaded(tensor);
    if (size && data[0] != 0x1F) require_same_when_gzipped(data, size, tensor);
    gdnn_tensor_free(tensor);
}
