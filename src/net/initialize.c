/* Drawing a model's parameters afresh. */
#include "core/random.h"
#include "net/catalog.h"
#include "net/draw.h"
#include "net/orthogonal.h"

static bool needs_matrix(int32_t initializer) {
    return initializer >= GDNN_INIT_XAVIER_UNIFORM && initializer <= GDNN_INIT_ORTHOGONAL;
}

static bool is_selected(const gdnn_entry *entry, const char *pattern, int32_t initializer) {
    const gdnn_parameter *parameter = entry->parameter;
    if (parameter->is_buffer || !parameter->count) return false;
    if (needs_matrix(initializer) && parameter->shape.rank < 2) return false;
    /* The host's own layers start from given values, and have no distribution to return to. */
    if (initializer == GDNN_INIT_DEFAULT && entry->layer->kind->release) return false;
    return gdnn_name_matches(pattern, entry->name);
}

/* At a gain of 1. */
static double variance_of(const gdnn_shape *shape, int32_t initializer) {
    if (initializer == GDNN_INIT_NORMAL) return 1;
    const bool he = initializer == GDNN_INIT_HE_UNIFORM || initializer == GDNN_INIT_HE_NORMAL;
    const int64_t fans =
        (shape->size[1] + (he ? 0 : shape->size[0])) * gdnn_shape_span(shape, 2, shape->rank);
    return 2 / (double)fans;
}

/* Draws through a copy of the declaration that has the initializer's distribution. */
static void draw(gdnn_context *ctx, gdnn_parameter *parameter, int32_t initializer, uint64_t random_key,
                 float gain) {
    gdnn_parameter wanted = *parameter;
    if (initializer == GDNN_INIT_CONSTANT) {
        wanted.initial_value = gain;
        wanted.initial_spread = 0;
        wanted.zeroed = (gdnn_range){0, 0};
    } else if (initializer != GDNN_INIT_DEFAULT) {
        wanted.normal = initializer != GDNN_INIT_XAVIER_UNIFORM && initializer != GDNN_INIT_HE_UNIFORM;
        wanted.initial_value = 0;
        wanted.initial_spread =
            (float)sqrt(variance_of(&parameter->shape, initializer) * (wanted.normal ? 1 : 3));
    }
    gdnn_parameter_draw(ctx, &wanted, random_key, gain);
    gdnn_parameter_changed(parameter);
}

/* Refuses an empty selection, and finds the work that the largest orthogonal matrix needs. */
static gdnn_status survey(gdnn_context *ctx, const gdnn_catalog *catalog, const char *pattern,
                          int32_t initializer, size_t *work_bytes) {
    GDNN_TRY(gdnn_check_pattern(ctx, catalog, pattern));
    bool any = false;
    for (int64_t i = 0; i < catalog->entry_count; i++) {
        if (!is_selected(&catalog->entries[i], pattern, initializer)) continue;
        any = true;
        if (initializer != GDNN_INIT_ORTHOGONAL) continue;
        const size_t bytes = gdnn_orthogonal_work(catalog->entries[i].parameter);
        if (*work_bytes < bytes) *work_bytes = bytes;
    }
    if (any) return GDNN_OK;
    return gdnn_invalid(ctx, "the pattern \"%s\" selects no parameter %s", pattern,
                        needs_matrix(initializer) ? "of rank 2 or more" : "that this initializer can draw");
}

/* A parameter's numbers follow from its place in the model, whatever else is selected. */
static void draw_selected(gdnn_context *ctx, const gdnn_catalog *catalog, const char *pattern,
                          int32_t initializer, float gain, void *work) {
    const uint64_t stream = gdnn_stream_key(ctx->seed, GDNN_STREAM_WEIGHTS, ctx->draws_made++);
    for (int64_t i = 0; i < catalog->entry_count; i++) {
        const gdnn_entry *entry = &catalog->entries[i];
        if (!is_selected(entry, pattern, initializer)) continue;
        const gdnn_entry *first = gdnn_catalog_find_parameter(catalog, entry->parameter);
        if (entry->repeated && is_selected(first, pattern, initializer)) continue;
        const uint64_t key = gdnn_random_bits(stream, (uint64_t)first->index);
        if (initializer == GDNN_INIT_ORTHOGONAL)
            gdnn_draw_orthogonal(ctx, entry->parameter, key, gain, work);
        else
            draw(ctx, entry->parameter, initializer, key, gain);
    }
}

gdnn_status gdnn_initialize(gdnn_layer *layer, const char *pattern, int32_t initializer, double gain) {
    GDNN_OWN_FLOAT_MODE;
    const gdnn_catalog *catalog;
    GDNN_TRY(gdnn_catalog_of(layer, &catalog));
    gdnn_context *ctx = layer->ctx;
    if (initializer < GDNN_INIT_DEFAULT || initializer > GDNN_INIT_NORMAL)
        return gdnn_invalid(ctx, "%" PRId32 " names no initializer", initializer);
    const gdnn_domain gains = initializer == GDNN_INIT_CONSTANT ? GDNN_ANY_FINITE : GDNN_NOT_NEGATIVE;
    GDNN_TRY(gdnn_check_number(ctx, "gain", gains, gain));
    size_t work_bytes = 0;
    GDNN_TRY(survey(ctx, catalog, pattern, initializer, &work_bytes));
    void *work = work_bytes ? gdnn_allocate(ctx, work_bytes) : NULL;
    if (work_bytes && !work) return gdnn_out_of_memory(ctx, "an orthogonal matrix", work_bytes);
    draw_selected(ctx, catalog, pattern, initializer, (float)gain, work);
    gdnn_deallocate(ctx, work);
    return GDNN_OK;
}
