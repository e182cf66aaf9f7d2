/* The keys of the `set` and `get` calls, as messages name them. */
#pragma once

#include "core/error.h"

typedef struct gdnn_key_words {
    char text[24];
} gdnn_key_words;

/* Its name in the header, or else its number. */
gdnn_key_words gdnn_key_text(int32_t key);

static inline gdnn_status gdnn_unknown_key(gdnn_context *ctx, const char *owner, int32_t key) {
    return gdnn_invalid(ctx, "%s is not a key of %s", gdnn_key_text(key).text, owner);
}
