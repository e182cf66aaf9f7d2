/* Moving one model's weights towards another's. */
#include "core/parallel.h"
#include "kernels/weights.h"
#include "net/catalog.h"

#include <string.h>

/* The name under which an entry's parameter first appears: its own, unless it is shared. */
static const char *first_name(const gdnn_catalog *catalog, const gdnn_entry *entry) {
    return entry->repeated ? gdnn_catalog_find_parameter(catalog, entry->parameter)->name : entry->name;
}

static gdnn_status compare_entries(gdnn_context *ctx, const gdnn_entry *to, const gdnn_entry *from) {
    const gdnn_shape *to_shape = &to->parameter->shape, *from_shape = &from->parameter->shape;
    const char *to_kind = to->layer->kind->name, *from_kind = from->layer->kind->name;
    if (strcmp(from->name, to->name) != 0)
        return gdnn_mismatch(ctx, "blend: the source has %s where the target has %s", from->name, to->name);
    if (!gdnn_same_shape(from_shape, to_shape))
        return gdnn_mismatch(ctx, "blend: %s is %s in the source and %s in the target", to->name,
                             gdnn_shape_text(from_shape).text, gdnn_shape_text(to_shape).text);
    if (strcmp(from_kind, to_kind) != 0)
        return gdnn_mismatch(ctx, "blend: %s belongs to %s in the source and to %s in the target", to->name,
                             from_kind, to_kind);
    if (from->parameter->layout != to->parameter->layout)
        return gdnn_mismatch(ctx, "blend: the layers that hold %s have different options", to->name);
    return GDNN_OK;
}

static gdnn_status compare_structure(gdnn_context *ctx, const gdnn_catalog *target,
                                     const gdnn_catalog *source) {
    const int64_t common = gdnn_min(target->entry_count, source->entry_count);
    for (int64_t i = 0; i < common; i++) {
        const gdnn_entry *to = &target->entries[i], *from = &source->entries[i];
        GDNN_TRY(compare_entries(ctx, to, from));
        const char *in_target = first_name(target, to), *in_source = first_name(source, from);
        if (strcmp(in_target, in_source) != 0)
            return gdnn_mismatch(ctx, "blend: %s is shared with %s only in the %s", to->name,
                                 to->repeated ? in_target : in_source, to->repeated ? "target" : "source");
    }
    if (common < target->entry_count)
        return gdnn_mismatch(ctx, "blend: the source lacks %s", target->entries[common].name);
    if (common < source->entry_count)
        return gdnn_mismatch(ctx, "blend: the target lacks %s", source->entries[common].name);
    return GDNN_OK;
}

typedef struct job {
    gdnn_isa isa;
    const float *from;
    float share;
    float *to;
} job;

static void blend_range(const void *argument, gdnn_range range, int32_t part) {
    const job *j = argument;
    gdnn_weights_kernels(j->isa)->blend(gdnn_length(range), j->from + range.first, j->share,
                                        j->to + range.first);
}

static void blend_parameter(gdnn_context *ctx, gdnn_parameter *to, const gdnn_parameter *from, float share) {
    if (share == 1 || to->is_counter) /* a count stays a whole number */
        gdnn_copy(ctx, to->stored, from->values, to->values);
    else
        gdnn_for(ctx, to->stored, GDNN_LINE, gdnn_pass_time(to->stored, 3), blend_range,
                 &(job){ctx->isa, from->values, share, to->values});
    gdnn_parameter_changed(to);
}

static gdnn_status blend(gdnn_context *ctx, const gdnn_catalog *target, const gdnn_catalog *source,
                         float share) {
    GDNN_TRY(compare_structure(ctx, target, source));
    for (int64_t i = 0; share > 0 && i < target->entry_count; i++) {
        const gdnn_entry *to = &target->entries[i], *from = &source->entries[i];
        if (!to->repeated && to->parameter != from->parameter)
            blend_parameter(ctx, to->parameter, from->parameter, share);
    }
    return GDNN_OK;
}

gdnn_status gdnn_blend(gdnn_layer *target, gdnn_layer *source, double share) {
    GDNN_OWN_FLOAT_MODE;
    const gdnn_catalog *to, *from;
    GDNN_TRY(gdnn_catalog_of(target, &to));
    gdnn_context *ctx = target->ctx;
    if (!source) return gdnn_null_handle(ctx, "blend: the source");
    GDNN_TRY(gdnn_check_number(ctx, "blend: share", GDNN_UP_TO_ONE, share));
    if (source->ctx == ctx) {
        GDNN_TRY(gdnn_catalog_of(source, &from));
        return blend(ctx, to, from, (float)share);
    }
    /* Another context's model may be in use on another thread, so it is only read. */
    gdnn_catalog *foreign = gdnn_catalog_create(ctx, source);
    if (!foreign) return gdnn_null_handle(ctx, "the catalog");
    const gdnn_status status = blend(ctx, to, foreign, (float)share);
    gdnn_catalog_free(ctx, foreign);
    return status;
}
