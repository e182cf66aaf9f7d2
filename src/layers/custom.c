/* A layer that the host computes. */
#include "core/convert.h"
#include "core/lent.h"
#include "core/parallel.h"
#include "net/layer.h"

#include <string.h>

/* What a layer and its clones share. It has a kind of its own, to carry the host's name into messages. */
typedef struct definition {
    gdnn_layer_kind kind;
    char name[GDNN_MAX_NAME + 1];
    gdnn_context *ctx;
    gdnn_references references;
    gdnn_custom_layer_options host;
    int32_t parameter_count;
    gdnn_parameter parameters[];
} definition;

/* An array of tensors for a callback. Those of the inputs come first, and then those of the parameters. */
typedef struct loan {
    gdnn_tensor tensors[2 * GDNN_MAX_PORTS];
    gdnn_tensor *list[2 * GDNN_MAX_PORTS];
} loan;

/* Backward's work, since the loans are too large for the stack. Forward's is the first of them. */
typedef struct arguments {
    loan values, gradients;
    _Alignas(GDNN_ALIGNMENT) float spare[]; /* a second gradient for each parameter */
} arguments;

static definition *definition_of(const gdnn_layer *layer) {
    return *(definition **)layer->config;
}

static void drop(definition *d) {
    if (!gdnn_drop(&d->references)) return;
    gdnn_context *ctx = d->ctx;
    if (d->host.release) d->host.release(d->host.user);
    gdnn_deallocate(ctx, d);
    gdnn_context_free(ctx);
}

static void release(gdnn_layer *layer) {
    drop(definition_of(layer));
}

static gdnn_status declare(gdnn_layer *layer) {
    definition *d = definition_of(layer);
    gdnn_hold(&d->references);
    for (int32_t i = 0; i < d->parameter_count; i++)
        GDNN_TRY(gdnn_declare_parameter(layer, d->parameters[i]));
    return GDNN_OK;
}

static gdnn_status end_callback(gdnn_context *ctx, gdnn_float_mode mode, const char *name, int32_t result) {
    gdnn_after_callback(ctx, mode);
    return result ? gdnn_fail(ctx, GDNN_CALLBACK_FAILED, "%s returned %" PRId32, name, result) : GDNN_OK;
}

static gdnn_status shape(gdnn_context *ctx, gdnn_op *op) {
    const gdnn_custom_layer_options *host = &definition_of(op->layer)->host;
    op->work_bytes = sizeof(loan);
    op->backward_work_bytes = sizeof(arguments);
    for (int32_t i = 0; i < op->layer->parameter_count; i++)
        op->backward_work_bytes =
            gdnn_bytes_after(op->backward_work_bytes, gdnn_bytes(op->parameters[i].stored, sizeof(float)));
    if (!host->shape) return GDNN_OK;

    gdnn_tensor tensors[GDNN_MAX_PORTS];
    const gdnn_tensor *inputs[GDNN_MAX_PORTS];
    for (int32_t i = 0; i < op->input_count; i++) {
        tensors[i] = gdnn_lent_tensor(ctx, &op->inputs[i].shape, NULL, true);
        inputs[i] = &tensors[i];
    }
    gdnn_shape result = op->inputs[0].shape;
    const gdnn_float_mode mode = gdnn_before_callback(ctx);
    GDNN_TRY(end_callback(ctx, mode, "shape", host->shape(host->user, inputs, &result.rank, result.size)));
    return gdnn_shape_from(ctx, result.rank, result.size, &op->output.shape);
}

static void lend(gdnn_context *ctx, loan *to, int32_t i, const gdnn_shape *shape, const float *data,
                 bool read_only) {
    to->tensors[i] = gdnn_lent_tensor(ctx, shape, data, read_only);
    to->list[i] = &to->tensors[i];
}

static const gdnn_tensor *const *lend_values(const gdnn_pass *pass, const gdnn_op *op) {
    loan *values = pass->work;
    for (int32_t i = 0; i < op->input_count; i++)
        lend(pass->ctx, values, i, &op->inputs[i].shape, op->inputs[i].data, true);
    for (int32_t i = 0; i < op->layer->parameter_count; i++)
        lend(pass->ctx, values, op->input_count + i, &op->parameters[i].shape, op->parameters[i].values,
             true);
    return (const gdnn_tensor *const *)values->list;
}

/* The host overwrites, so a gradient that is to be added to another goes to a spare array first. */
static gdnn_tensor *const *lend_gradients(const gdnn_pass *pass, const gdnn_op *op) {
    arguments *a = pass->work;
    memset(a->gradients.list, 0, sizeof a->gradients.list);
    for (int32_t i = 0; i < op->input_count; i++) {
        const gdnn_port *x = &op->inputs[i];
        if (x->gradient) lend(pass->ctx, &a->gradients, i, &x->shape, x->gradient, false);
    }
    float *spare = a->spare;
    for (int32_t i = 0; i < op->layer->parameter_count; i++) {
        const gdnn_parameter *p = &op->parameters[i];
        if (gdnn_wants_gradient(pass, p))
            lend(pass->ctx, &a->gradients, op->input_count + i, &p->shape, p->pending ? spare : p->gradient,
                 false);
        spare += p->stored;
    }
    return a->gradients.list;
}

static gdnn_status forward(const gdnn_pass *pass, const gdnn_op *op) {
    const gdnn_custom_layer_options *host = &definition_of(op->layer)->host;
    const gdnn_tensor *const *values = lend_values(pass, op);
    gdnn_tensor y = gdnn_lent_tensor(pass->ctx, &op->output.shape, op->output.data, false);
    const gdnn_float_mode mode = gdnn_before_callback(pass->ctx);
    const int32_t result = host->forward(host->user, values, values + op->input_count, &y, pass->training);
    return end_callback(pass->ctx, mode, "forward", result);
}

static gdnn_status backward(const gdnn_pass *pass, const gdnn_op *op) {
    gdnn_context *ctx = pass->ctx;
    const gdnn_custom_layer_options *host = &definition_of(op->layer)->host;
    const gdnn_tensor *const *values = lend_values(pass, op);
    gdnn_tensor *const *gradients = lend_gradients(pass, op);
    gdnn_tensor *const *of_parameters = gradients + op->input_count;
    const gdnn_tensor y = gdnn_lent_tensor(ctx, &op->output.shape, op->output.data, true);
    const gdnn_tensor dy = gdnn_lent_tensor(ctx, &op->output.shape, op->output.gradient, true);
    const gdnn_float_mode mode = gdnn_before_callback(ctx);
    const int32_t result =
        host->backward(host->user, values, values + op->input_count, &y, &dy, gradients, of_parameters);
    GDNN_TRY(end_callback(ctx, mode, "backward", result));
    for (int32_t i = 0; i < op->layer->parameter_count; i++) {
        gdnn_parameter *p = &op->parameters[i];
        if (of_parameters[i] && gdnn_claim_gradient(p))
            gdnn_add_arrays(ctx, p->count, p->gradient, gdnn_floats_of(of_parameters[i]), p->gradient);
    }
    return GDNN_OK;
}

static gdnn_status check_options(gdnn_context *ctx, const gdnn_custom_layer_options *host) {
    if (!host->forward || !host->backward)
        return gdnn_null_pointer(ctx, host->forward ? "backward" : "forward");
    if (host->input_count < 0 || host->input_count > GDNN_MAX_PORTS)
        return gdnn_invalid(ctx, "input_count must be from 0 to %d, got %" PRId64, GDNN_MAX_PORTS,
                            host->input_count);
    for (int i = 0; host->name && host->name[i]; i++)
        if (i == GDNN_MAX_NAME || (unsigned char)host->name[i] < ' ' || host->name[i] == 0x7F)
            return gdnn_invalid(ctx, "the name must have at most %d bytes, and no control characters",
                                GDNN_MAX_NAME);
    return GDNN_OK;
}

static gdnn_status check_parameters(gdnn_context *ctx, int32_t count, const char *const *names,
                                    const gdnn_tensor *const *values) {
    const size_t room = sizeof((gdnn_parameter *)0)->name;
    if (count < 0 || count > GDNN_MAX_PORTS)
        return gdnn_invalid(ctx, "parameter_count must be from 0 to %d, got %" PRId32, GDNN_MAX_PORTS, count);
    if (count && (!names || !values)) return gdnn_null_pointer(ctx, names ? "values" : "names");
    for (int32_t i = 0; i < count; i++) {
        if (!names[i]) return gdnn_invalid(ctx, "the name of parameter %" PRId32 " is NULL", i);
        if (strnlen(names[i], room) == room)
            return gdnn_invalid(ctx, "the name of parameter %" PRId32 " is longer than %zu bytes", i,
                                room - 1);
        GDNN_TRY(gdnn_check_name(ctx, names[i], strlen(names[i])));
        for (int32_t earlier = 0; earlier < i; earlier++)
            if (!strcmp(names[earlier], names[i]))
                return gdnn_invalid(ctx, "two parameters are named \"%s\"", names[i]);
        GDNN_TRY(gdnn_check_reals(ctx, values[i], names[i]));
    }
    return GDNN_OK;
}

/* Leaves out the host's `release`, which must not run unless the layer is made. */
static definition *define(gdnn_context *ctx, const gdnn_custom_layer_options *host, int32_t count,
                          const char *const *names, const gdnn_tensor *const *values) {
    definition *d = gdnn_new(ctx, sizeof *d + (size_t)count * sizeof *d->parameters, "a layer");
    if (!d) return NULL;
    stpcpy(d->name, host->name && *host->name ? host->name : "custom");
    d->kind = (gdnn_layer_kind){
        .name = d->name,
        .config_size = sizeof d,
        .traits = {.least_inputs = (int32_t)host->input_count, .keeps_inputs = true, .keeps_output = true},
        .release = release,
        .declare = declare,
        .shape = shape,
        .forward = forward,
        .backward = backward,
    };
    d->ctx = gdnn_context_retain(ctx);
    atomic_init(&d->references, 1);
    d->host = *host;
    d->host.release = NULL;
    d->parameter_count = count;
    for (int32_t i = 0; i < count; i++) {
        stpcpy(d->parameters[i].name, names[i]);
        d->parameters[i].shape = values[i]->shape;
    }
    return d;
}

gdnn_layer *gdnn_custom_layer(gdnn_context *ctx, int32_t parameter_count, const char *const *names,
                              const gdnn_tensor *const *values, const gdnn_custom_layer_options *options) {
    if (!ctx) return NULL;
    GDNN_OWN_FLOAT_MODE;
    gdnn_custom_layer_options host = {0};
    if (gdnn_read_options(ctx, "custom", options, &host, sizeof host) || check_options(ctx, &host) ||
        check_parameters(ctx, parameter_count, names, values))
        return gdnn_no_handle(ctx);
    definition *d = define(ctx, &host, parameter_count, names, values);
    if (!d) return NULL;
    gdnn_layer *layer = gdnn_layer_create(ctx, &d->kind, &d);
    for (int32_t i = 0; layer && i < parameter_count; i++)
        gdnn_import(ctx, values[i], layer->parameters[i].values);
    if (layer) d->host.release = host.release;
    drop(d);
    return layer;
}
