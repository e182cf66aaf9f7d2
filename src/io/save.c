/* Saving models and checkpoints. */
#include "io/architecture.h"
#include "io/training.h"
#include "net/walk.h"

#define MAX_METADATA 65536

static gdnn_status add_host_entry(gdnn_context *ctx, json_t *metadata, const char *key, const char *value) {
    if (!key || !value) return gdnn_null_pointer(ctx, "a key or a value of the metadata");
    if (gdnn_starts_with(key, GDNN_KEY_PREFIX))
        return gdnn_invalid(
            ctx, "the metadata key \"%.200s\" starts with " GDNN_KEY_PREFIX ", as only gdnn's may", key);
    if (json_object_get(metadata, key))
        return gdnn_invalid(ctx, "the metadata key \"%.200s\" is given twice", key);
    json_error_t error;
    json_auto_t *entry = json_pack_ex(&error, 0, "{s:s}", key, value);
    if (!entry && json_error_code(&error) == json_error_invalid_utf8)
        return gdnn_invalid(ctx, "the metadata under \"%.200s\" is not UTF-8", key);
    return gdnn_json_add(ctx, metadata, key, json_incref(json_object_get(entry, key)));
}

static gdnn_status add_host_metadata(gdnn_context *ctx, json_t *metadata, const gdnn_save_options *options) {
    if (options->metadata_count < 0 || options->metadata_count > MAX_METADATA)
        return gdnn_invalid(ctx, "metadata_count must be from 0 to %d, got %" PRId64, MAX_METADATA,
                            options->metadata_count);
    if (options->metadata_count && (!options->metadata_keys || !options->metadata_values))
        return gdnn_null_pointer(ctx, "metadata_keys or metadata_values");
    for (int64_t i = 0; i < options->metadata_count; i++)
        GDNN_TRY(add_host_entry(ctx, metadata, options->metadata_keys[i], options->metadata_values[i]));
    return GDNN_OK;
}

/* Metadata is strings, so gdnn's own JSON goes in as its text. Takes over that, and passes `status` on. */
static gdnn_status add_section(json_t *metadata, const char *key, gdnn_text *text, gdnn_status status) {
    gdnn_context *ctx = text->ctx;
    if (!status) status = gdnn_check_readable(ctx, key, text);
    if (!status) status = gdnn_json_add(ctx, metadata, key, json_stringn(text->buffer.data, text->length));
    gdnn_deallocate(ctx, text->buffer.data);
    return status;
}

static gdnn_status add_architecture(gdnn_layer *model, json_t *metadata) {
    gdnn_text text = {model->ctx, .length = 0};
    return add_section(metadata, GDNN_ARCHITECTURE_KEY, &text, gdnn_architecture_print(model, &text));
}

static gdnn_status add_training(gdnn_training *training, const gdnn_training_state *state, json_t *metadata) {
    gdnn_text text = {training->transfer->ctx, .length = 0};
    json_auto_t *record = json_object();
    GDNN_TRY(gdnn_training_accept(training, state));
    GDNN_TRY(gdnn_training_describe(training, record));
    return add_section(metadata, GDNN_TRAINING_KEY, &text, gdnn_json_print(&text, "", json_incref(record)));
}

/* A shared tensor goes in under each of its names, as a strict load in PyTorch needs. */
static gdnn_status add_tensors(gdnn_transfer *transfer, const gdnn_catalog *catalog, bool counters) {
    for (const gdnn_entry *e = catalog->entries; e != catalog->entries + catalog->entry_count; e++)
        if (e->parameter->is_counter == counters)
            GDNN_TRY(gdnn_plan_save(transfer, e->name, e->parameter, e->parameter->values));
    return GDNN_OK;
}

static gdnn_status write_file(gdnn_transfer *transfer, gdnn_layer *model, const gdnn_save_options *given,
                              gdnn_destination to) {
    gdnn_context *ctx = model->ctx;
    gdnn_save_options options = {0};
    const gdnn_catalog *catalog;
    GDNN_TRY(gdnn_read_options(ctx, "save", given, &options, sizeof options));
    GDNN_TRY(gdnn_check_model(ctx, model));
    GDNN_TRY(gdnn_catalog_of(model, &catalog));
    json_auto_t *metadata = json_object();
    GDNN_TRY(gdnn_json_add(ctx, metadata, GDNN_KEY_PREFIX "version", json_string(GDNN_FORMAT_VERSION)));
    GDNN_TRY(add_host_metadata(ctx, metadata, &options));
    GDNN_TRY(add_architecture(model, metadata));
    GDNN_TRY(add_tensors(transfer, catalog, true)); /* the wider type first, so that all are aligned */
    GDNN_TRY(add_tensors(transfer, catalog, false));
    if (options.training)
        GDNN_TRY(add_training(&(gdnn_training){transfer, catalog, .file = NULL}, options.training, metadata));
    return gdnn_transfer_save(transfer, metadata, to);
}

static gdnn_status save(gdnn_layer *model, gdnn_destination to, const gdnn_save_options *options) {
    GDNN_OWN_FLOAT_MODE;
    gdnn_transfer transfer = {model->ctx, .header = {.ctx = model->ctx}};
    const gdnn_status status = write_file(&transfer, model, options, to);
    gdnn_transfer_release(&transfer);
    return status;
}

gdnn_status gdnn_save(gdnn_layer *model, const char *path, const gdnn_save_options *options) {
    if (!model) return GDNN_INVALID_ARGUMENT;
    return path ? save(model, (gdnn_destination){.path = path}, options)
                : gdnn_null_pointer(model->ctx, "path");
}

gdnn_status gdnn_save_bytes(gdnn_layer *model, gdnn_tensor *bytes, const gdnn_save_options *options) {
    return model ? save(model, (gdnn_destination){.bytes = bytes}, options) : GDNN_INVALID_ARGUMENT;
}
