/* Which arrays share memory. This plays a forward, and a backward if there is one, handing out slots and
 * taking them back after their last use. It never looks at a size, so the arena can only grow with the
 * inputs. */
#include "net/plan.h"

typedef struct slots {
    int32_t *free, free_count, count;
} slots;

static void make_home(slots *s, gdnn_storage *storage, int32_t uses, bool lasting) {
    storage->home = storage;
    storage->slot = s->free_count && !lasting ? s->free[--s->free_count] : s->count++;
    storage->uses_left = uses + lasting;
}

static void share(gdnn_storage *storage, const gdnn_storage *with, int32_t uses) {
    storage->home = with->home;
    storage->home->uses_left += uses;
}

static void use(slots *s, const gdnn_storage *storage) {
    if (--storage->home->uses_left == 0) s->free[s->free_count++] = storage->home->slot;
}

static bool shares_input(const gdnn_node *node, gdnn_mode mode) {
    return node->traits.is_view || (node->is_folded && mode == GDNN_PREDICTING) ||
           (node->is_applied && (mode == GDNN_PREDICTING || !node->traits.keeps_inputs));
}

static void mark_kept(gdnn_plan *plan) {
    for (int32_t i = plan->node_count - 1; i >= 0; i--) {
        gdnn_node *node = plan->nodes[i];
        bool kept = node->data[GDNN_KEEPING].kept |= node->traits.keeps_output;
        for (int32_t e = 0; e < node->op.input_count; e++)
            if (node->traits.keeps_inputs || (kept && e == 0 && shares_input(node, GDNN_KEEPING)))
                node->edges[e].source->data[GDNN_KEEPING].kept = true;
    }
}

static void place_output(slots *s, gdnn_node *node, gdnn_mode mode) {
    gdnn_storage *data = &node->data[mode];
    if (shares_input(node, mode))
        share(data, &node->edges[0].source->data[mode], node->reader_count);
    else
        make_home(s, data, node->reader_count, data->kept);
}

static void play_forward(slots *s, gdnn_plan *plan, gdnn_mode mode) {
    for (int32_t i = 0; i < plan->node_count; i++) {
        gdnn_node *node = plan->nodes[i];
        if (!node->is_applied) place_output(s, node, mode);
        if (node->applied) place_output(s, node->applied, mode);
        for (int32_t e = 0; e < node->op.input_count; e++)
            use(s, &node->edges[e].source->data[mode]);
    }
}

static void place_input_gradient(slots *s, const gdnn_node *node, gdnn_edge *edge) {
    gdnn_node *source = edge->source;
    edge->adds = source->gradient.home != NULL;
    if (node->traits.passes_gradient && source->reader_count == 1)
        share(&source->gradient, &node->gradient, 1);
    else if (!edge->adds)
        make_home(s, &source->gradient, 1, gdnn_holds_gradient(source));
    else if (!node->traits.passes_gradient)
        make_home(s, &edge->partial, 1, false);
}

static void play_backward(slots *s, gdnn_plan *plan) {
    for (int32_t i = 0; i < plan->outputs.count; i++)
        make_home(s, &plan->outputs.nodes[i]->gradient, 1, true);
    for (int32_t i = plan->node_count - 1; i >= plan->input_count; i--) {
        gdnn_node *node = plan->nodes[i];
        for (int32_t e = 0; e < node->op.input_count; e++)
            if (!node->edges[e].source->holds_indices) place_input_gradient(s, node, &node->edges[e]);
        for (int32_t e = 0; e < node->op.input_count; e++)
            if (node->edges[e].partial.home) use(s, &node->edges[e].partial);
        if (!gdnn_holds_gradient(node)) use(s, &node->gradient);
    }
}

gdnn_status gdnn_plan_assign_slots(gdnn_plan *plan) {
    size_t most = 2 * (size_t)plan->node_count + GDNN_MAX_PORTS;
    int32_t *free = gdnn_new(plan->ctx, most * sizeof *free, "a plan");
    if (!free) return GDNN_OUT_OF_MEMORY;
    mark_kept(plan);
    for (gdnn_mode mode = GDNN_PREDICTING; mode < GDNN_MODES; mode++) {
        slots s = {.free = free};
        play_forward(&s, plan, mode);
        if (mode == GDNN_KEEPING) play_backward(&s, plan);
        plan->slot_count[mode] = s.count;
    }
    gdnn_deallocate(plan->ctx, free);
    most = (size_t)gdnn_max(plan->slot_count[GDNN_PREDICTING], plan->slot_count[GDNN_KEEPING]);
    plan->slot_at = gdnn_new(plan->ctx, most * sizeof *plan->slot_at, "a plan");
    return plan->slot_at ? GDNN_OK : GDNN_OUT_OF_MEMORY;
}
