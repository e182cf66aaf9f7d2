/* Freezing only marks parameters. Each backward works out from the marks what it can skip. */
#include "net/catalog.h"

gdnn_status gdnn_freeze(gdnn_layer *layer, const char *pattern, int32_t frozen) {
    const gdnn_catalog *catalog;
    GDNN_TRY(gdnn_catalog_of(layer, &catalog));
    GDNN_TRY(gdnn_check_number(layer->ctx, "frozen", GDNN_ZERO_OR_ONE, frozen));
    GDNN_TRY(gdnn_check_pattern(layer->ctx, catalog, pattern));
    for (int64_t i = 0; i < catalog->entry_count; i++) {
        const gdnn_entry *entry = &catalog->entries[i];
        if (entry->parameter->frozen == frozen || !gdnn_name_matches(pattern, entry->name)) continue;
        entry->parameter->frozen = frozen;
        /* Frozen statistics change what a layer computes, so no backward may follow an earlier forward. */
        if (entry->parameter->is_buffer) entry->layer->settings_version++;
    }
    return GDNN_OK;
}
