/* The properties mean little unless their models hold every kind of layer, and meet all that the planner and
 * the products can do. */
#include "gemm/conv_paths.h"
#include "hard/random_graph.h"
#include "layers/kinds.h"
#include "layers/window.h"
#include "net/net.h"

typedef struct sights {
    const char *names[128];
    int count;
} sights;

static bool has_seen(const sights *seen, const char *name) {
    for (int i = 0; i < seen->count; i++)
        if (!strcmp(seen->names[i], name)) return true;
    return false;
}

static void see(sights *seen, const char *name, bool present) {
    if (present && !has_seen(seen, name)) seen->names[seen->count++] = name;
}

static gdnn_status see_layer(void *seen, const gdnn_path *path, gdnn_layer *layer) {
    see(seen, layer->kind->name, true);
    see(seen, "three levels of containers", path->depth >= 3);
    see(seen, "a shared container", path->depth && layer->child_count && layer->references > 1);
    for (int32_t i = 0; i < layer->parameter_count; i++)
        see(seen, layer->parameters[i].is_buffer ? "a frozen buffer" : "a frozen parameter",
            layer->parameters[i].frozen);
    return GDNN_OK;
}

static void see_convolution(sights *seen, const gdnn_op *op) {
    const gdnn_shape *x = &op->inputs[0].shape, *y = &op->output.shape;
    const gdnn_convolution conv = {gdnn_sweeps_of(op->config, x, y), x->size[1], y->size[1],
                                   .groups = x->size[1] / op->parameters[0].shape.size[1]};
    see(seen, "Winograd's way", gdnn_winograd_path.suits(&conv, conv.outputs));
    see(seen, "the depthwise way", gdnn_depthwise_path.suits(&conv, conv.outputs));
    see(seen, "the narrow way", gdnn_narrow_path.suits(&conv, conv.outputs));
    see(seen, "a convolution worth sharing", gdnn_conv_time(&conv) > 4 * GDNN_WORTH_SHARING);
}

static void see_dense(sights *seen, const gdnn_op *op) {
    const int64_t *size = op->parameters[0].shape.size, rows = op->output.count / size[0];
    see(seen, "a product worth sharing", gdnn_gemm_time(rows, size[0], size[1]) > 4 * GDNN_WORTH_SHARING);
    see(seen, "a gradient in pieces", gdnn_gemm_partials(size[1], size[0], rows));
}

static void see_node(sights *seen, const gdnn_node *node) {
    see(seen, "indices", node->holds_indices);
    if (!node->layer) return;
    see(seen, node->layer->kind->name, true);
    see(seen, "shared weights", node->shares_weights && node->layer->parameter_count);
    see(seen, "a gradient from several readers", node->edges[0].adds);
    see(seen, "a fused activation", node->applied);
    see(seen, "a fused derivative", node->gated);
    see(seen, "a fused pooling", node->op.is_taken_over);
    see(seen, "a folded scaling", node->folded);
    see(seen, "a gradient that may wait", gdnn_holds_gradient(node));
    if (node->layer->kind == gdnn_find_kind("conv")) see_convolution(seen, &node->op);
    if (node->layer->kind == gdnn_find_kind("dense")) see_dense(seen, &node->op);
}

static const char *const features[] = {
    "amplifier",
    "reorder",
    "several inputs",
    "several outputs",
    "indices",
    "three levels of containers",
    "a shared container",
    "shared weights",
    "a frozen buffer",
    "a frozen parameter",
    "a gradient from several readers",
    "a fused activation",
    "a fused derivative",
    "a fused pooling",
    "a folded scaling",
    "a gradient that may wait",
    "Winograd's way",
    "the depthwise way",
    "the narrow way",
    "a convolution worth sharing",
    "a product worth sharing",
    "a gradient in pieces",
};

TEST(the_first_seeds_reach_every_kind_and_every_way) {
    sights seen = {0};
    for (uint64_t seed = 0; seed < USUAL_SEEDS; seed++) {
        const subject s = make_subject((recipe){.seed = seed}, (setup){0});
        const gdnn_plan *plan = &s.net->plan;
        const batch b = draw_batch(s.model, s.model->batch);
        MUST(&s, gdnn_walk(s.context, s.layer, see_layer, &seen) ||
                     gdnn_net_take_shapes(s.net, plan->input_count, READ_ONLY(b.x), GDNN_KEEPING));
        see(&seen, "several inputs", plan->input_count > 1);
        see(&seen, "several outputs", plan->outputs.count > 1);
        for (int32_t i = 0; i < plan->node_count; i++)
            see_node(&seen, plan->nodes[i]);
    }
    for (const gdnn_layer_kind *const *kind = gdnn_kinds; *kind; kind++)
        ck_assert_msg(has_seen(&seen, (*kind)->name), "no model has a layer of kind %s", (*kind)->name);
    for (int i = 0; i < COUNT(features); i++)
        ck_assert_msg(has_seen(&seen, features[i]), "no model has %s", features[i]);
}
