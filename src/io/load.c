/* Loading weights, models and checkpoints. Each is checked and planned in full before anything changes. */
#include "io/architecture.h"
#include "io/training.h"
#include "net/walk.h"

#include <stdio.h>

#define LISTED_BYTES 600 /* of a message, leaving room for the file's name */

typedef struct loading {
    gdnn_file *file;
    gdnn_transfer transfer;
    gdnn_catalog *catalog;
    const char *pattern;
    bool *found; /* for each entry that is a parameter's first: whether the file has any of its names */
    int64_t mismatch_count;
} loading;

static bool selects(const loading *l, const char *name) {
    return !l->pattern || gdnn_name_matches(l->pattern, name);
}

static bool *found_flag(const loading *l, const gdnn_entry *entry) {
    return &l->found[gdnn_catalog_find_parameter(l->catalog, entry->parameter) - l->catalog->entries];
}

static gdnn_status note(loading *l, const char *name, const char *fault) {
    gdnn_text *text = &l->file->mismatches;
    const size_t start = text->length;
    l->mismatch_count++;
    GDNN_TRY(gdnn_text_append(text, name, strlen(name)));
    gdnn_blank_control_characters((char *)text->buffer.data + start);
    return gdnn_text_append(text, fault, strlen(fault));
}

static gdnn_status check_stored(loading *l, const gdnn_stored *stored) {
    const gdnn_entry *entry = gdnn_catalog_find(l->catalog, stored->name);
    if (!entry) return note(l, stored->name, " is unexpected\n");
    *found_flag(l, entry) = true;
    const gdnn_parameter *parameter = entry->parameter;
    char fault[2 * sizeof(gdnn_shape_words) + 64];
    if (!gdnn_same_shape(&stored->shape, &parameter->shape))
        snprintf(fault, sizeof fault, " has shape %s, not %s\n", gdnn_shape_text(&stored->shape).text,
                 gdnn_shape_text(&parameter->shape).text);
    else if (!gdnn_is_real(stored->type->dtype) && !(parameter->is_counter && stored->type->dtype))
        snprintf(fault, sizeof fault, " is %s, not F32, F64, F16 or BF16\n", stored->type->name);
    else
        return GDNN_OK;
    return note(l, stored->name, fault);
}

static gdnn_status refuse_mismatches(const loading *l) {
    const char *line = gdnn_file_mismatches(l->file);
    char list[LISTED_BYTES] = "";
    for (size_t used = 0, length; *line && used + (length = strcspn(line, "\n")) + 2 < sizeof list;
         line += length + 1)
        used += (size_t)snprintf(list + used, sizeof list - used, "%.*s%s", (int)length, line,
                                 line[length + 1] ? "; " : "");
    return gdnn_mismatch(l->file->ctx, "%" PRId64 " tensor%s not fit the model: %s%s", l->mismatch_count,
                         l->mismatch_count == 1 ? " does" : "s do", list,
                         *line ? "gdnn_file_mismatches lists the rest" : "");
}

/* One name of a shared tensor is enough, since safetensors' save_model() writes no more. */
static gdnn_status check_fit(loading *l, gdnn_layer *model) {
    gdnn_context *ctx = l->file->ctx;
    const gdnn_catalog *catalog = l->catalog = gdnn_catalog_create(ctx, model);
    if (!catalog) return gdnn_null_handle(ctx, "the catalog");
    if (l->pattern) GDNN_TRY(gdnn_check_pattern(ctx, catalog, l->pattern));
    l->found = gdnn_new(ctx, (size_t)catalog->entry_count + 1, "a list of tensors");
    if (!l->found) return GDNN_OUT_OF_MEMORY;
    for (const gdnn_stored *s = l->file->tensors; s != l->file->tensors + l->file->tensor_count; s++)
        if (!gdnn_starts_with(s->name, GDNN_TENSOR_PREFIX) && selects(l, s->name))
            GDNN_TRY(check_stored(l, s));
    for (const gdnn_entry *e = catalog->entries; e != catalog->entries + catalog->entry_count; e++)
        if (selects(l, e->name) && !*found_flag(l, e)) GDNN_TRY(note(l, e->name, " is missing\n"));
    return l->mismatch_count ? refuse_mismatches(l) : GDNN_OK;
}

/* If the names of a shared tensor disagree, the last one stands, as in PyTorch. */
static gdnn_status plan_weights(loading *l) {
    for (const gdnn_entry *e = l->catalog->entries; e != l->catalog->entries + l->catalog->entry_count; e++) {
        const gdnn_stored *stored = selects(l, e->name) ? gdnn_file_find(l->file, e->name) : NULL;
        if (!stored) continue;
        gdnn_parameter *parameter = e->parameter;
        if (!parameter->values) GDNN_TRY(gdnn_layer_allocate(e->layer));
        GDNN_TRY(gdnn_plan_load(&l->transfer, stored, parameter, parameter->values));
    }
    return GDNN_OK;
}

static gdnn_status load_weights(loading *l, gdnn_layer *model) {
    GDNN_TRY(check_fit(l, model));
    GDNN_TRY(plan_weights(l));
    return gdnn_transfer_load(&l->transfer, l->file);
}

static loading begin(gdnn_file *file, const char *pattern) {
    file->mismatches.length = 0;
    return (loading){file, {.ctx = file->ctx}, .pattern = pattern};
}

static gdnn_status end(loading *l, gdnn_status status) {
    gdnn_transfer_release(&l->transfer);
    gdnn_catalog_free(l->file->ctx, l->catalog);
    gdnn_deallocate(l->file->ctx, l->found);
    return gdnn_in_file(l->file, status);
}

static gdnn_status no_file(gdnn_layer *model) {
    return model ? gdnn_null_handle(model->ctx, "the file") : GDNN_INVALID_ARGUMENT;
}

gdnn_status gdnn_load_weights(gdnn_file *file, gdnn_layer *model, const char *pattern) {
    if (!file) return no_file(model);
    GDNN_OWN_FLOAT_MODE;
    GDNN_TRY(gdnn_check_model(file->ctx, model));
    loading l = begin(file, pattern);
    return end(&l, load_weights(&l, model));
}

static gdnn_status declare_model(const gdnn_file *file, gdnn_layer **model) {
    json_auto_t *records = NULL;
    GDNN_TRY(gdnn_architecture_read(file, &records));
    return gdnn_architecture_declare(file, records, model);
}

gdnn_layer *gdnn_load_model(gdnn_file *file) {
    if (!file) return NULL;
    GDNN_OWN_FLOAT_MODE;
    gdnn_layer *model = NULL;
    loading l = begin(file, NULL);
    gdnn_status status = declare_model(file, &model);
    if (!status) status = load_weights(&l, model);
    if (!end(&l, gdnn_blame_file(file->ctx, status))) return model;
    gdnn_layer_free(model);
    return gdnn_no_handle(file->ctx);
}

static gdnn_status load_checkpoint(loading *l, gdnn_layer *model, const gdnn_layer_list *own,
                                   const gdnn_training_state *state) {
    json_auto_t *record = NULL, *records = NULL;
    GDNN_TRY(gdnn_file_section(l->file, GDNN_TRAINING_KEY,
                               "is not a checkpoint: it holds no training state, so call gdnn_load_weights",
                               &record));
    GDNN_TRY(gdnn_architecture_read(l->file, &records));
    GDNN_TRY(check_fit(l, model));
    gdnn_training training = {&l->transfer, l->catalog, .file = l->file};
    GDNN_TRY(gdnn_training_accept(&training, state));
    GDNN_TRY(gdnn_architecture_restore(own, records, false));
    GDNN_TRY(plan_weights(l));
    GDNN_TRY(gdnn_training_restore(&training, record, false));

    GDNN_TRY(gdnn_transfer_load(&l->transfer, l->file));
    GDNN_TRY(gdnn_architecture_restore(own, records, true));
    return gdnn_training_restore(&training, record, true);
}

gdnn_status gdnn_load_checkpoint(gdnn_file *file, gdnn_layer *model, const gdnn_training_state *training) {
    if (!file) return no_file(model);
    GDNN_OWN_FLOAT_MODE;
    GDNN_TRY(gdnn_check_model(file->ctx, model));
    loading l = begin(file, NULL);
    gdnn_layer_list own;
    gdnn_status status = gdnn_list_layers(file->ctx, model, &own);
    if (!status) status = load_checkpoint(&l, model, &own, training);
    gdnn_layer_list_release(&own);
    return end(&l, status);
}
