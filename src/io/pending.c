/* A checkpoint may fall between backward and a step. Then it holds the gradients; the rows that a table's
 * gradient touches, whose order is that of the sums in its norm; and the values that buffers go back to if
 * the step is refused. */
#include "io/training.h"

#include <stdio.h>

static gdnn_array_name name_in(const char *group, const gdnn_entry *entry) {
    gdnn_array_name name;
    snprintf(name.text, sizeof name.text, GDNN_TENSOR_PREFIX "%s.%s", group, entry->name);
    return name;
}

static gdnn_array_name pending_name(const gdnn_entry *entry) {
    return name_in(entry->parameter->is_buffer ? "previous" : "gradient", entry);
}

gdnn_status gdnn_pending_save(const gdnn_training *t) {
    for (const gdnn_entry *e = t->catalog->entries; e != t->catalog->entries + t->catalog->entry_count; e++) {
        const gdnn_parameter *p = e->parameter;
        if (e->repeated || !gdnn_awaits_step(p)) continue;
        GDNN_TRY(gdnn_plan_save(t->transfer, pending_name(e).text, p, p->gradient));
        if (gdnn_has_few_rows(p))
            GDNN_TRY(
                gdnn_plan_save_indices(t->transfer, name_in("rows", e).text, p->touched_count, p->touched));
    }
    return GDNN_OK;
}

static const gdnn_stored *stored_rows(const gdnn_training *t, const gdnn_entry *entry) {
    return entry->parameter->is_table ? gdnn_file_find(t->file, name_in("rows", entry).text) : NULL;
}

static gdnn_status plan_pending(const gdnn_training *t, const gdnn_entry *entry) {
    gdnn_context *ctx = t->transfer->ctx;
    gdnn_parameter *p = entry->parameter;
    GDNN_TRY(gdnn_parameter_need_gradient(ctx, p));
    GDNN_TRY(gdnn_plan_array(t, pending_name(entry).text, p->owner, p, &p->gradient));
    const gdnn_stored *rows = stored_rows(t, entry);
    if (!rows) return GDNN_OK;
    if (rows->type != gdnn_element_named("I32") || rows->shape.rank != 1 ||
        rows->shape.size[0] > p->shape.size[0])
        return gdnn_malformed(ctx, "%s must be a list of at most %" PRId64 " I32", rows->name,
                              p->shape.size[0]);
    return gdnn_plan_load_indices(t->transfer, rows, p->touched);
}

/* Marks the rows that were loaded. Unless they are distinct rows of the table, all rows count as touched. */
static void mark_rows(gdnn_parameter *table, int64_t count) {
    memset(table->is_touched, 0, (size_t)table->shape.size[0] * sizeof(bool));
    for (int64_t i = 0; i < count; i++) {
        const int32_t row = table->touched[i];
        if (row < 0 || row >= table->shape.size[0] || table->is_touched[row]) return;
        table->is_touched[row] = true;
    }
    table->touched_count = count;
}

gdnn_status gdnn_pending_restore(const gdnn_training *t, bool apply) {
    for (const gdnn_entry *e = t->catalog->entries; e != t->catalog->entries + t->catalog->entry_count; e++) {
        if (e->repeated) continue;
        const bool saved = gdnn_file_find(t->file, pending_name(e).text);
        if (!apply) {
            if (saved) GDNN_TRY(plan_pending(t, e));
            continue;
        }
        e->parameter->pending = saved;
        e->parameter->staged_at = e->parameter->owner->steps_taken;
        const gdnn_stored *rows = saved ? stored_rows(t, e) : NULL;
        if (rows) mark_rows(e->parameter, rows->shape.size[0]);
    }
    return GDNN_OK;
}
