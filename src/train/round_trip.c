#include "train/round_trip.h"

#include "optim/gradients.h"

static gdnn_call call_of(const gdnn_round_trip *trip) {
    return (gdnn_call){trip->input_count, trip->inputs, .mode = GDNN_KEEPING, .training = true,
                       .lends_inputs = true};
}

/* Its y and dy are there only after the forward. */
static gdnn_comparison comparison_of(const gdnn_round_trip *trip) {
    const gdnn_port *output = &trip->net->plan.outputs.nodes[0]->op.output;
    return (gdnn_comparison){trip->net->ctx, trip->loss,   &output->shape,  trip->target,
                             trip->weights,  output->data, output->gradient};
}

static bool will_have_gradient(const gdnn_plan *plan, const gdnn_optimizer *optimizer) {
    for (int32_t i = plan->input_count; i < plan->node_count; i++) {
        const gdnn_layer *layer = plan->nodes[i]->layer;
        for (int32_t p = 0; layer && p < layer->parameter_count; p++) {
            const gdnn_parameter *parameter = &layer->parameters[p];
            if (parameter->count && !parameter->frozen && gdnn_optimizer_slot(optimizer, parameter))
                return true;
        }
    }
    for (int64_t i = 0; i < optimizer->catalog->parameter_count; i++)
        if (optimizer->slots[i].parameter->count && gdnn_is_due(optimizer->slots[i].parameter)) return true;
    return false;
}

gdnn_status gdnn_round_trip_accept(const gdnn_round_trip *trip) {
    gdnn_net *net = trip->net;
    if (net->plan.outputs.count != 1)
        return gdnn_invalid(net->ctx, "a loss takes one output, but the net has %" PRId32,
                            net->plan.outputs.count);
    const gdnn_call call = call_of(trip);
    GDNN_TRY(gdnn_net_accept(net, &call));
    const gdnn_comparison comparison = comparison_of(trip);
    GDNN_TRY(gdnn_loss_check(&comparison));
    if (!will_have_gradient(&net->plan, trip->optimizer))
        return gdnn_fail(net->ctx, GDNN_INVALID_STATE,
                         "%s: no parameter has a gradient or would get one: each is frozen or not in the net",
                         trip->optimizer->kind->name);
    return gdnn_net_need_gradients(net);
}

gdnn_status gdnn_round_trip_score(const gdnn_round_trip *trip, gdnn_score *score) {
    const gdnn_call call = call_of(trip);
    GDNN_TRY(gdnn_net_run_forward(trip->net, &call));
    trip->net->latest.missing = "gdnn_train_step keeps nothing";
    gdnn_net_begin_backward(trip->net, true);
    const gdnn_comparison comparison = comparison_of(trip);
    return gdnn_loss_run(&comparison, score);
}

void gdnn_round_trip_end(const gdnn_round_trip *trip, gdnn_status status) {
    if (!status) gdnn_states_advance(trip->net);
    gdnn_net_end_call(trip->net);
}
