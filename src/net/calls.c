/* Predict, forward and backward, as the host calls them. */
#include "net/net.h"

#include "core/convert.h"
#include "core/float_mode.h"
#include "core/parallel.h"

/* The tensors that a call reads, or those that it writes. */
typedef struct side {
    const char *what, *role;
    int32_t count;
    const gdnn_tensor *const *tensors;
} side;

/* Checks the tensors that will take the results of `nodes`, and makes room in them. */
static gdnn_status reserve_results(gdnn_context *ctx, const side *read, const side *written,
                                   gdnn_node *const *nodes, bool optional) {
    for (int32_t i = 0; i < written->count; i++) {
        gdnn_tensor *result = (gdnn_tensor *)written->tensors[i];
        gdnn_status status = GDNN_OK;
        for (int32_t j = 0; !status && j < read->count; j++)
            status = gdnn_check_apart(ctx, result, written->role, read->tensors[j], read->role);
        for (int32_t j = 0; !status && j < i; j++)
            status = gdnn_check_apart(ctx, result, written->role, written->tensors[j], "another result");
        if (!status && result && nodes[i]->holds_indices)
            status = gdnn_invalid(ctx, "indices have no gradient");
        if (!status && (result || !optional))
            status = gdnn_output_reserve(ctx, result, written->role, GDNN_F32, &nodes[i]->op.output.shape);
        GDNN_TRY(gdnn_at_port(ctx, status, written->what, i, written->count));
    }
    for (int32_t i = 0; i < written->count; i++)
        if (written->tensors[i])
            gdnn_output_commit((gdnn_tensor *)written->tensors[i], GDNN_F32, &nodes[i]->op.output.shape);
    return GDNN_OK;
}

static gdnn_status run(gdnn_net *net, const gdnn_call *call, int32_t output_count) {
    GDNN_OWN_FLOAT_MODE_WITH_CALLBACKS(net->ctx);
    const side inputs = {"input", "x", call->input_count, call->inputs};
    const side outputs = {"output", "y", output_count, (const gdnn_tensor *const *)call->outputs};
    GDNN_TRY(gdnn_check_ports(net->ctx, "output", net->plan.outputs.count, output_count, call->outputs));
    GDNN_TRY(gdnn_net_accept(net, call));
    GDNN_TRY(reserve_results(net->ctx, &inputs, &outputs, net->plan.outputs.nodes, false));
    gdnn_status status = gdnn_net_run_forward(net, call);
    if (!status) gdnn_states_advance(net);
    gdnn_net_end_call(net);
    return status;
}

gdnn_status gdnn_predict_many(gdnn_net *net, int32_t input_count, const gdnn_tensor *const *inputs,
                              int32_t output_count, gdnn_tensor *const *outputs) {
    if (!net) return GDNN_INVALID_ARGUMENT;
    GDNN_TRY(run(net, &(gdnn_call){input_count, inputs, outputs, .mode = GDNN_PREDICTING}, output_count));
    net->latest.missing = "the net has predicted since, which keeps nothing";
    return GDNN_OK;
}

gdnn_status gdnn_forward_many(gdnn_net *net, int32_t input_count, const gdnn_tensor *const *inputs,
                              int32_t output_count, gdnn_tensor *const *outputs, int32_t flags) {
    if (!net) return GDNN_INVALID_ARGUMENT;
    GDNN_TRY(gdnn_check_flags(net->ctx, flags, GDNN_EVALUATION, "GDNN_EVALUATION"));
    GDNN_TRY(
        run(net, &(gdnn_call){input_count, inputs, outputs, GDNN_KEEPING, .training = !flags}, output_count));
    net->latest.missing = NULL;
    net->latest.weights_version = gdnn_net_weights_version(net);
    net->latest.arena_bytes = net->plan.arena_bytes;
    for (int32_t i = 0; i < input_count; i++)
        net->latest.input_shapes[i] = inputs[i]->shape;
    return GDNN_OK;
}

/* A call that failed since the forward may have left the plan laid out for its own inputs. */
static gdnn_status return_to_latest(gdnn_net *net) {
    const char *missing = net->latest.missing;
    if (!missing && net->latest.weights_version != gdnn_net_weights_version(net))
        missing = "the weights have changed since, or a buffer or a setting";
    if (missing)
        return gdnn_fail(net->ctx, GDNN_INVALID_STATE, "backward needs a forward first: %s", missing);
    for (int32_t i = 0; i < net->plan.input_count; i++)
        gdnn_plan_set_input(&net->plan, i, &net->latest.input_shapes[i]);
    return gdnn_plan_lay_out(&net->plan, GDNN_KEEPING);
}

static gdnn_status check_output_gradients(gdnn_net *net, const side *given) {
    bool any = false;
    for (int32_t i = 0; i < given->count; i++) {
        if (!given->tensors[i]) continue;
        const gdnn_shape *shape = &net->plan.outputs.nodes[i]->op.output.shape;
        gdnn_status status = gdnn_check_shaped(net->ctx, given->tensors[i], "dy", shape);
        GDNN_TRY(gdnn_at_port(net->ctx, status, "output", i, given->count));
        any = true;
    }
    return any ? GDNN_OK : gdnn_null_handle(net->ctx, "dy");
}

static gdnn_status differentiate(gdnn_net *net, const side *given, int32_t input_count,
                                 gdnn_tensor *const *wanted, bool parameter_gradients) {
    gdnn_node *const *inputs = net->plan.nodes, *const *outputs = net->plan.outputs.nodes;
    for (int32_t i = 0; i < given->count; i++)
        if (given->tensors[i]) outputs[i]->gradient.host = gdnn_floats_of(given->tensors[i]);
    for (int32_t i = 0; i < input_count; i++) {
        inputs[i]->needs_gradient = wanted[i] && inputs[i]->reader_count;
        gdnn_storage *home = inputs[i]->gradient.home;
        if (inputs[i]->needs_gradient && !home->host) home->host = gdnn_floats_of(wanted[i]);
    }
    gdnn_net_begin_backward(net, parameter_gradients);
    for (int32_t i = 0; i < given->count; i++) {
        const gdnn_port *port = &outputs[i]->op.output;
        if (given->tensors[i])
            gdnn_import(net->ctx, given->tensors[i], port->gradient);
        else
            gdnn_fill(net->ctx, port->count, 0, port->gradient);
    }
    GDNN_TRY(gdnn_net_run_backward(net, parameter_gradients));
    for (int32_t i = 0; i < input_count; i++) {
        if (inputs[i]->needs_gradient)
            gdnn_export(net->ctx, inputs[i]->op.output.gradient, wanted[i]);
        else if (wanted[i])
            gdnn_tensor_zero(wanted[i]);
    }
    return GDNN_OK;
}

gdnn_status gdnn_backward_many(gdnn_net *net, int32_t output_count,
                               const gdnn_tensor *const *output_gradients, int32_t input_count,
                               gdnn_tensor *const *input_gradients, int32_t flags) {
    if (!net) return GDNN_INVALID_ARGUMENT;
    GDNN_OWN_FLOAT_MODE_WITH_CALLBACKS(net->ctx);
    gdnn_context *ctx = net->ctx;
    const side given = {"output", "dy", output_count, output_gradients};
    const side wanted = {"input", "dx", input_count, (const gdnn_tensor *const *)input_gradients};
    GDNN_TRY(gdnn_check_flags(ctx, flags, GDNN_NO_PARAMETER_GRADIENTS, "GDNN_NO_PARAMETER_GRADIENTS"));
    GDNN_TRY(gdnn_check_ports(ctx, "output", net->plan.outputs.count, output_count, output_gradients));
    if (input_count)
        GDNN_TRY(gdnn_check_ports(ctx, "input", net->plan.input_count, input_count, input_gradients));
    GDNN_TRY(return_to_latest(net));
    GDNN_TRY(check_output_gradients(net, &given));
    if (!flags) GDNN_TRY(gdnn_net_need_gradients(net));
    GDNN_TRY(reserve_results(ctx, &given, &wanted, net->plan.nodes, true));
    gdnn_status status = differentiate(net, &given, input_count, input_gradients, !flags);
    gdnn_net_end_call(net);
    return status;
}

gdnn_status gdnn_predict(gdnn_net *net, const gdnn_tensor *x, gdnn_tensor *y) {
    return gdnn_predict_many(net, 1, &x, 1, &y);
}

gdnn_status gdnn_forward(gdnn_net *net, const gdnn_tensor *x, gdnn_tensor *y) {
    return gdnn_forward_many(net, 1, &x, 1, &y, 0);
}

gdnn_status gdnn_backward(gdnn_net *net, const gdnn_tensor *dy, gdnn_tensor *dx) {
    return gdnn_backward_many(net, 1, &dy, dx != NULL, &dx, 0);
}
