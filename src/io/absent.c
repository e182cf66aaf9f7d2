/* Stands in for the rest of this folder in a build made with IO=0, so that every build has the same symbols.
 */
#include "core/error.h"

static gdnn_status absent(gdnn_context *ctx) {
    if (!ctx) return GDNN_INVALID_ARGUMENT;
    return gdnn_fail(ctx, GDNN_UNSUPPORTED, "this build reads and writes no files: it was made with IO=0");
}

static void *no_handle(gdnn_context *ctx) {
    return absent(ctx) == GDNN_UNSUPPORTED ? gdnn_no_handle(ctx) : NULL;
}

gdnn_tensor *gdnn_read_idx(gdnn_context *ctx, const char *path) {
    return no_handle(ctx);
}
