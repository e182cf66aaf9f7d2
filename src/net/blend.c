/* Moving one model's weights towards another's. The source is walked rather than catalogued, so that it is
 * only read and may belong to another context. */
#include "core/parallel.h"
#include "kernels/weights.h"
#include "net/catalog.h"
#include "net/walk.h"

#include <string.h>

/* A walk through the source, in step with the target's catalog. */
typedef struct pairing {
    gdnn_context *ctx;
    const gdnn_catalog *catalog;
    float share;
    int64_t next;
} pairing;

static bool is_named(const gdnn_entry *entry, const gdnn_path *path, const gdnn_parameter *parameter) {
    if (strncmp(entry->name, path->text, path->length) != 0) return false;
    const char *rest = entry->name + path->length;
    return (!path->length || *rest++ == '.') && !strcmp(rest, parameter->name);
}

static gdnn_status compare(void *user, const gdnn_path *path, gdnn_layer *layer) {
    pairing *p = user;
    for (int32_t i = 0; i < layer->parameter_count; i++, p->next++) {
        const gdnn_parameter *from = &layer->parameters[i];
        const gdnn_entry *entry = p->next < p->catalog->entry_count ? &p->catalog->entries[p->next] : NULL;
        if (!entry || !is_named(entry, path, from))
            return gdnn_mismatch(p->ctx, "blend: the source has %s%s%s where the target has %s", path->text,
                                 path->length ? "." : "", from->name, entry ? entry->name : "no more");
        const gdnn_parameter *to = entry->parameter;
        if (!gdnn_same_shape(&from->shape, &to->shape))
            return gdnn_mismatch(p->ctx, "blend: %s is %s in the source and %s in the target", entry->name,
                                 gdnn_shape_text(&from->shape).text, gdnn_shape_text(&to->shape).text);
        if (from->layout != to->layout || strcmp(layer->kind->name, entry->layer->kind->name) != 0)
            return gdnn_mismatch(p->ctx, "blend: %s belongs to %s in the source and to %s in the target",
                                 entry->name, layer->kind->name, entry->layer->kind->name);
    }
    return GDNN_OK;
}

typedef struct job {
    const pairing *pairing;
    const float *from;
    float *to;
} job;

static void blend_range(const void *argument, gdnn_range range, int32_t part) {
    const job *j = argument;
    gdnn_weights_kernels(j->pairing->ctx->isa)
        ->blend(gdnn_length(range), j->from + range.first, j->pairing->share, j->to + range.first);
}

static gdnn_status blend(void *user, const gdnn_path *path, gdnn_layer *layer) {
    pairing *p = user;
    for (int32_t i = 0; i < layer->parameter_count; i++) {
        const gdnn_entry *entry = &p->catalog->entries[p->next++];
        const gdnn_parameter *from = &layer->parameters[i];
        gdnn_parameter *to = entry->parameter;
        if (entry->repeated || from == to) continue;
        if (p->share == 1 || to->is_counter)
            gdnn_copy(p->ctx, to->stored, from->values, to->values);
        else
            gdnn_for(p->ctx, to->stored, GDNN_LINE, gdnn_pass_time(to->stored, 3), blend_range,
                     &(job){p, from->values, to->values});
        gdnn_parameter_changed(to);
    }
    return GDNN_OK;
}

gdnn_status gdnn_blend(gdnn_layer *target, gdnn_layer *source, double share) {
    GDNN_OWN_FLOAT_MODE;
    const gdnn_catalog *catalog;
    GDNN_TRY(gdnn_catalog_of(target, &catalog));
    gdnn_context *ctx = target->ctx;
    GDNN_TRY(gdnn_check_model(ctx, source));
    GDNN_TRY(gdnn_check_number(ctx, "blend: share", GDNN_UP_TO_ONE, share));
    pairing p = {ctx, catalog, (float)share, 0};
    GDNN_TRY(gdnn_walk(ctx, source, compare, &p));
    if (p.next < catalog->entry_count)
        return gdnn_mismatch(ctx, "blend: the source lacks %s", catalog->entries[p.next].name);
    p.next = 0;
    return gdnn_walk(ctx, source, blend, &p);
}
