#include "net/catalog.h"

#include "core/random.h"
#include "net/walk.h"

#include <string.h>

static gdnn_entry **name_bucket(const gdnn_catalog *catalog, const char *name) {
    uint64_t hash = gdnn_hash_name(catalog, name, strlen(name));
    while (catalog->by_name[hash &= catalog->mask] && strcmp(catalog->by_name[hash]->name, name) != 0)
        hash++;
    return &catalog->by_name[hash];
}

static gdnn_entry **address_bucket(const gdnn_catalog *catalog, const gdnn_parameter *parameter) {
    uint64_t hash = gdnn_random_bits((uintptr_t)parameter, 0);
    while (catalog->by_address[hash &= catalog->mask] && catalog->by_address[hash]->parameter != parameter)
        hash++;
    return &catalog->by_address[hash];
}

gdnn_entry *gdnn_catalog_find(const gdnn_catalog *catalog, const char *name) {
    return *name_bucket(catalog, name);
}

gdnn_entry *gdnn_catalog_find_parameter(const gdnn_catalog *catalog, const gdnn_parameter *parameter) {
    return *address_bucket(catalog, parameter);
}

/* The first walk has no catalog yet, and only measures. */
typedef struct builder {
    gdnn_context *ctx;
    gdnn_catalog *catalog;
    char *text;
    size_t entry_count, text_bytes;
} builder;

static void enter(gdnn_catalog *catalog, const char *name, gdnn_layer *layer, gdnn_parameter *parameter) {
    gdnn_entry *entry = &catalog->entries[catalog->entry_count++],
               **first = address_bucket(catalog, parameter);
    *entry = (gdnn_entry){name, parameter, layer, catalog->parameter_count, *first != NULL};
    *name_bucket(catalog, name) = entry;
    if (entry->repeated) return;
    *first = entry;
    if (parameter->is_buffer) return;
    catalog->parameters[catalog->parameter_count++] = entry;
    catalog->weight_count += parameter->count;
}

static gdnn_status list_parameters(void *user, const gdnn_path *path, gdnn_layer *layer) {
    builder *b = user;
    for (int32_t i = 0; i < layer->parameter_count; i++) {
        gdnn_parameter *parameter = &layer->parameters[i];
        size_t size = path->length + (path->length > 0) + strlen(parameter->name) + 1;
        if (size > GDNN_MAX_NAME + 1)
            return gdnn_invalid(b->ctx, "a name is longer than the limit of %d bytes: %s.%s", GDNN_MAX_NAME,
                                path->text, parameter->name);
        if (b->catalog) {
            stpcpy(stpcpy(stpcpy(b->text, path->text), path->length ? "." : ""), parameter->name);
            enter(b->catalog, b->text, layer, parameter);
            b->text += size;
        }
        b->entry_count++;
        b->text_bytes += size;
    }
    return GDNN_OK;
}

gdnn_catalog *gdnn_catalog_create(gdnn_context *ctx, gdnn_layer *layer) {
    builder b = {.ctx = ctx};
    if (gdnn_check_model(ctx, layer) || gdnn_walk(ctx, layer, list_parameters, &b))
        return gdnn_no_handle(ctx);
    size_t count = b.entry_count, buckets = 1;
    while (buckets < 2 * count)
        buckets *= 2;
    size_t lists = count * sizeof(gdnn_entry) + (count + 2 * buckets) * sizeof(void *);
    gdnn_catalog *catalog = gdnn_new(ctx, sizeof *catalog + lists + b.text_bytes, "the parameters' names");
    if (!catalog) return NULL;
    catalog->entries = (gdnn_entry *)(catalog + 1);
    catalog->parameters = (gdnn_entry **)(catalog->entries + count);
    catalog->by_name = catalog->parameters + count;
    catalog->by_address = catalog->by_name + buckets;
    catalog->mask = buckets - 1;
    gdnn_walk(ctx, layer, list_parameters, &(builder){ctx, catalog, .text = (char *)(catalog + 1) + lists});
    return catalog;
}

void gdnn_catalog_free(const gdnn_context *ctx, gdnn_catalog *catalog) {
    gdnn_deallocate(ctx, catalog);
}

gdnn_status gdnn_catalog_of(gdnn_layer *layer, const gdnn_catalog **catalog) {
    if (!layer) return GDNN_INVALID_ARGUMENT;
    gdnn_context *ctx = layer->ctx;
    if (!layer->catalog || layer->catalog->structure_version < ctx->structure_version) {
        gdnn_catalog *fresh = gdnn_catalog_create(ctx, layer);
        if (!fresh) return gdnn_null_handle(ctx, "the catalog");
        /* Models only grow. If this one has not, the host may still hold names from the old catalog. */
        const bool is_same = layer->catalog && layer->catalog->entry_count == fresh->entry_count;
        gdnn_catalog_free(ctx, is_same ? fresh : layer->catalog);
        if (!is_same) layer->catalog = fresh;
    }
    /* A sealed model cannot change, whatever else its context builds. */
    layer->catalog->structure_version = atomic_load(&layer->sealed) ? UINT64_MAX : ctx->structure_version;
    *catalog = layer->catalog;
    return GDNN_OK;
}

/* Matches one item of a pattern, which ends at a comma or a space, against a name or its leading layers. */
static bool item_matches(const char *item, const char *name) {
    const char *after_star = NULL, *star_took = NULL;
    for (;;) {
        bool at_end = !*item || *item == ',' || *item == ' ';
        if (at_end && (!*name || *name == '.')) return true;
        if (*item == '*') {
            after_star = ++item;
            star_took = name;
        } else if (!at_end && *name && (*item == '?' || *item == *name)) {
            item++;
            name++;
        } else if (after_star && *star_took) {
            item = after_star;
            name = ++star_took;
        } else {
            return false;
        }
    }
}

bool gdnn_name_matches(const char *pattern, const char *name) {
    for (; *(pattern += strspn(pattern, ", ")); pattern += strcspn(pattern, ", "))
        if (item_matches(pattern, name)) return true;
    return false;
}

gdnn_status gdnn_check_pattern(gdnn_context *ctx, const gdnn_catalog *catalog, const char *pattern) {
    if (!pattern) return gdnn_null_pointer(ctx, "pattern");
    for (int64_t i = 0; i < catalog->entry_count; i++)
        if (gdnn_name_matches(pattern, catalog->entries[i].name)) return GDNN_OK;
    return gdnn_invalid(ctx, "the pattern \"%s\" selects no parameter", pattern);
}
