/* The fused step. It saves the copies at the net's edges, and updates large weights straight from the tiles
 * of their gradient. That cannot be undone, so those gradients wait until the whole step is known to be
 * finite. */
#include "core/float_mode.h"
#include "losses/loss.h"
#include "net/net.h"
#include "optim/optimizer.h"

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

static gdnn_status run(gdnn_net *net, const gdnn_call *call, gdnn_comparison *comparison,
                       gdnn_optimizer *optimizer, double *value) {
    GDNN_TRY(gdnn_net_run_forward(net, call));
    net->latest.missing = "gdnn_train_step keeps nothing";
    gdnn_net_begin_backward(net, true);
    const gdnn_port *output = &net->plan.outputs.nodes[0]->op.output;
    comparison->y = output->data;
    comparison->dy = output->gradient;
    GDNN_TRY(gdnn_loss_run(comparison, value));
    if (gdnn_updates_piecewise(optimizer)) allow_waiting(net, optimizer);
    GDNN_TRY(gdnn_net_run_backward(net, true));
    return update(net, optimizer);
}

gdnn_status gdnn_train_step_many(gdnn_net *net, gdnn_loss *loss, gdnn_optimizer *optimizer,
                                 int32_t input_count, const gdnn_tensor *const *inputs,
                                 const gdnn_tensor *target, const gdnn_tensor *weights, double *value) {
    if (!net) return GDNN_INVALID_ARGUMENT;
    GDNN_OWN_FLOAT_MODE_WITH_CALLBACKS(net->ctx);
    if (!loss) return gdnn_null_handle(net->ctx, "the loss");
    if (!optimizer) return gdnn_null_handle(net->ctx, "the optimizer");
    if (net->plan.outputs.count != 1)
        return gdnn_invalid(net->ctx, "a loss takes one output, but the net has %" PRId32,
                            net->plan.outputs.count);
    const gdnn_call call = {input_count, inputs, .mode = GDNN_KEEPING, .training = true,
                            .lends_inputs = true};
    GDNN_TRY(gdnn_net_accept(net, &call));
    gdnn_comparison comparison = {net->ctx, loss, &net->plan.outputs.nodes[0]->op.output.shape,
                                  .target = target, .weights = weights};
    GDNN_TRY(gdnn_loss_check(&comparison));
    GDNN_TRY(gdnn_net_need_gradients(net));
    GDNN_TRY(gdnn_optimizer_reserve(net->ctx, optimizer));
    gdnn_status status = run(net, &call, &comparison, optimizer, value);
    if (!status) gdnn_states_advance(net);
    gdnn_net_end_call(net);
    return status;
}

gdnn_status gdnn_train_step(gdnn_net *net, gdnn_loss *loss, gdnn_optimizer *optimizer, const gdnn_tensor *x,
                            const gdnn_tensor *target, double *value) {
    return gdnn_train_step_many(net, loss, optimizer, 1, &x, target, NULL, value);
}
