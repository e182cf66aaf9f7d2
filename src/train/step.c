/* The fused step. It saves the copies at the net's edges, and updates large weights straight from the tiles
 * of their gradient. That cannot be undone, so those gradients wait until the whole step is known to be
 * finite. */
#include "train/round_trip.h"

static void allow_waiting(gdnn_net *net, const gdnn_optimizer *optimizer) {
    for (int32_t i = net->plan.input_count; i < net->plan.node_count; i++) {
        gdnn_node *node = net->plan.nodes[i];
        const gdnn_parameter *weight = node->op.parameters;
        node->may_wait =
            gdnn_holds_gradient(node) && !weight->pending && gdnn_optimizer_slot(optimizer, weight);
    }
}

static gdnn_status update(gdnn_net *net, gdnn_optimizer *optimizer) {
    bool any_waiting = false;
    for (int32_t i = net->plan.input_count; i < net->plan.node_count; i++)
        any_waiting |= net->plan.nodes[i]->waiting;
    GDNN_TRY(gdnn_optimizer_admit(net->ctx, optimizer, any_waiting));
    for (int32_t i = net->plan.node_count - 1; i >= net->plan.input_count; i--) {
        gdnn_node *node = net->plan.nodes[i];
        if (!node->waiting) continue;
        gdnn_slot *slot = gdnn_optimizer_slot(optimizer, node->op.parameters);
        gdnn_net_update_weights(net, node, gdnn_optimizer_advance(optimizer, slot));
    }
    gdnn_optimizer_finish(net->ctx, optimizer);
    return GDNN_OK;
}

static gdnn_status run(const gdnn_round_trip *trip, gdnn_optimizer *optimizer, gdnn_score *score) {
    GDNN_TRY(gdnn_round_trip_score(trip, score));
    if (gdnn_updates_piecewise(optimizer)) allow_waiting(trip->net, optimizer);
    GDNN_TRY(gdnn_net_run_backward(trip->net, true));
    return update(trip->net, optimizer);
}

gdnn_status gdnn_train_step_many(gdnn_net *net, gdnn_loss *loss, gdnn_optimizer *optimizer,
                                 int32_t input_count, const gdnn_tensor *const *inputs,
                                 const gdnn_tensor *target, const gdnn_tensor *weights, double *value) {
    if (!net) return GDNN_INVALID_ARGUMENT;
    GDNN_OWN_FLOAT_MODE_WITH_CALLBACKS(net->ctx);
    if (!loss) return gdnn_null_handle(net->ctx, "the loss");
    if (!optimizer) return gdnn_null_handle(net->ctx, "the optimizer");
    const gdnn_round_trip trip = {net, loss, optimizer, input_count, inputs, target, weights};
    GDNN_TRY(gdnn_round_trip_accept(&trip));
    GDNN_TRY(gdnn_optimizer_reserve(net->ctx, optimizer));
    gdnn_score score = {0};
    const gdnn_status status = run(&trip, optimizer, &score);
    gdnn_round_trip_end(&trip, status);
    return gdnn_report_loss(status, score.value, value);
}

gdnn_status gdnn_train_step(gdnn_net *net, gdnn_loss *loss, gdnn_optimizer *optimizer, const gdnn_tensor *x,
                            const gdnn_tensor *target, double *value) {
    return gdnn_train_step_many(net, loss, optimizer, 1, &x, target, NULL, value);
}
