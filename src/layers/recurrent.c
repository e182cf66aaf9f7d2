/* RNN, LSTM and GRU: stacks of sweeps, one for each layer and direction, with dropout between the layers. */
#include "core/random.h"
#include "layers/dropout.h"
#include "layers/sequence.h"
#include "layers/sweep.h"
#include "net/state.h"

#include <math.h>
#include <stdio.h>

#define MOST_LAYERS 1024

extern const gdnn_layer_kind gdnn_rnn_kind, gdnn_lstm_kind, gdnn_gru_kind;

static gdnn_cell cell_of(const gdnn_layer *layer) {
    if (layer->kind != &gdnn_rnn_kind) return layer->kind == &gdnn_lstm_kind ? GDNN_LSTM_CELL : GDNN_GRU_CELL;
    return ((const gdnn_recurrence *)layer->config)->relu ? GDNN_RELU_CELL : GDNN_TANH_CELL;
}

static int64_t inputs_of(const gdnn_recurrence *r, int64_t level) {
    return level ? r->hidden << r->bidirectional : r->inputs;
}

static int32_t parameters_of_a_sweep(const gdnn_recurrence *r) {
    return r->no_bias ? 2 : 4;
}

static gdnn_status declare_sweep(gdnn_layer *layer, int level, bool reversed) {
    static const char *const names[] = {"weight_ih", "weight_hh", "bias_ih", "bias_hh"};
    const gdnn_recurrence *r = layer->config;
    for (int32_t which = 0; which < parameters_of_a_sweep(r); which++) {
        gdnn_parameter parameter = {.shape = {1, {gdnn_gate_count(cell_of(layer)) * r->hidden}},
                                    .initial_spread = (float)(1 / sqrt((double)r->hidden))};
        if (which < GDNN_BIAS_IH) {
            parameter.shape.size[parameter.shape.rank++] = which ? r->hidden : inputs_of(r, level);
            parameter.layout = GDNN_IN_PANELS;
        }
        snprintf(parameter.name, sizeof parameter.name, "%s_l%d%s", names[which], level,
                 reversed ? "_reverse" : "");
        GDNN_TRY(gdnn_declare_parameter(layer, parameter));
    }
    return GDNN_OK;
}

static gdnn_status declare(gdnn_layer *layer) {
    const gdnn_recurrence *r = layer->config;
    GDNN_TRY(gdnn_check_size(layer->ctx, "inputs", r->inputs));
    GDNN_TRY(gdnn_check_size(layer->ctx, "hidden", r->hidden));
    if (r->layers < 1 || r->layers > MOST_LAYERS)
        return gdnn_invalid(layer->ctx, "layers must be from 1 to %d, got %" PRId64, MOST_LAYERS, r->layers);
    if (r->relu && layer->kind != &gdnn_rnn_kind)
        return gdnn_invalid(layer->ctx, "relu is an option of gdnn_rnn only");
    layer->traits = (gdnn_traits){.least_inputs = r->takes_lengths ? 2 : 1,
                                  .index_inputs = r->takes_lengths ? 2 : 0,
                                  .keeps_inputs = true};
    for (int level = 0; level < r->layers; level++)
        for (int direction = 0; direction <= r->bidirectional; direction++)
            GDNN_TRY(declare_sweep(layer, level, direction));
    return GDNN_OK;
}

static gdnn_time_sweep sweep_sizes(const gdnn_op *op, int64_t inputs) {
    const gdnn_recurrence *r = op->config;
    const int64_t *size = op->inputs[0].shape.size;
    return (gdnn_time_sweep){cell_of(op->layer), size[0], size[1], inputs, .hidden = r->hidden};
}

/* Saved are each sweep's tape and then each inner layer's output. The work holds two arrays the size of the
 * output, which serve the inner layers in turn, and then in backward a sweep's own. */
typedef struct stack {
    const gdnn_pass *pass;
    const gdnn_op *op;
    gdnn_sweep_bytes sweep;
    size_t output_bytes, outputs_at, sweep_work_at;
} stack;

static stack stack_of(const gdnn_pass *pass, const gdnn_op *op) {
    const gdnn_recurrence *r = op->config;
    const gdnn_time_sweep widest = sweep_sizes(op, gdnn_max(r->inputs, inputs_of(r, r->layers - 1)));
    stack s = {pass, op, .sweep = gdnn_sweep_measure(&widest)};
    s.output_bytes = gdnn_bytes_after(0, gdnn_bytes(gdnn_shape_count(&op->output.shape), sizeof(float)));
    s.outputs_at = gdnn_bytes(r->layers << r->bidirectional, s.sweep.tape);
    s.sweep_work_at = gdnn_bytes(gdnn_min(r->layers - 1, 2), s.output_bytes);
    return s;
}

static gdnn_status shape(gdnn_context *ctx, gdnn_op *op) {
    const gdnn_recurrence *r = op->config;
    const gdnn_shape *x = &op->inputs[0].shape;
    GDNN_TRY(gdnn_check_sequences(ctx, op));
    if (x->size[2] != r->inputs)
        return gdnn_mismatch(ctx, "takes %" PRId64 " features, got %" PRId64 " in shape %s", r->inputs,
                             x->size[2], gdnn_shape_text(x).text);
    op->output.shape.size[2] = r->hidden << r->bidirectional;
    GDNN_TRY(gdnn_shape_check(ctx, &op->output.shape));
    const stack s = stack_of(NULL, op);
    op->saved_bytes = gdnn_bytes_after(s.outputs_at, gdnn_bytes(r->layers - 1, s.output_bytes));
    op->work_bytes = s.sweep_work_at;
    op->backward_work_bytes = gdnn_bytes_after(s.sweep_work_at, s.sweep.work);
    op->scratch_bytes = s.sweep.scratch;
    return GDNN_OK;
}

static float *at(void *base, size_t bytes) {
    return (float *)((char *)base + bytes);
}

static float *spare_of(const stack *s, int64_t level) {
    return at(s->pass->work, (size_t)(level % 2) * s->output_bytes);
}

static bool is_last(const stack *s, int64_t level) {
    return level == ((const gdnn_recurrence *)s->op->config)->layers - 1;
}

/* Level -1 is the input. */
static float *output_of(const stack *s, int64_t level) {
    if (level < 0) return s->op->inputs[0].data;
    if (is_last(s, level)) return s->op->output.data;
    return s->op->saved ? at(s->op->saved, s->outputs_at + (size_t)level * s->output_bytes)
                        : spare_of(s, level);
}

static float *gradient_of(const stack *s, int64_t level) {
    if (level < 0) return s->op->inputs[0].gradient;
    return is_last(s, level) ? s->op->output.gradient : spare_of(s, level);
}

/* `y` is the layer's output or its gradient. */
static gdnn_time_sweep sweep_of(const stack *s, int64_t level, int64_t direction, float *y) {
    const gdnn_recurrence *r = s->op->config;
    const int64_t index = (level << r->bidirectional) + direction;
    gdnn_time_sweep sweep = sweep_sizes(s->op, inputs_of(r, level));
    sweep.reversed = direction;
    sweep.lengths = gdnn_lengths_of(s->op);
    sweep.parameter_count = parameters_of_a_sweep(r);
    sweep.parameters = s->op->parameters + index * sweep.parameter_count;
    sweep.x = output_of(s, level - 1);
    sweep.y = y + direction * r->hidden;
    sweep.y_stride = r->hidden << r->bidirectional;
    sweep.tape = s->op->saved ? at(s->op->saved, (size_t)index * s->sweep.tape) : NULL;
    for (int i = 0; i < 2 && s->op->layer->kind->state_names[i]; i++) {
        const gdnn_state *state = &s->op->state[i];
        const size_t bytes = (size_t)(index * sweep.batch * r->hidden) * sizeof(float);
        sweep.start[i] = state->starts ? at(state->values.data, bytes) : NULL;
        sweep.end[i] = at(state->next.data, bytes);
    }
    return sweep;
}

/* Drops, in place, from an inner layer's output or its gradient. */
static void drop(const stack *s, int64_t level, float *array) {
    if (is_last(s, level)) return;
    gdnn_pass pass = *s->pass;
    pass.random_key = gdnn_random_bits(pass.random_key, (uint64_t)level);
    gdnn_drop_elements(&pass, ((const gdnn_recurrence *)s->op->config)->dropout, s->op->output.count, array,
                       array);
}

static gdnn_status forward(const gdnn_pass *pass, const gdnn_op *op) {
    const gdnn_recurrence *r = op->config;
    const stack s = stack_of(pass, op);
    for (int64_t level = 0; level < r->layers; level++) {
        for (int64_t direction = 0; direction <= r->bidirectional; direction++) {
            const gdnn_time_sweep sweep = sweep_of(&s, level, direction, output_of(&s, level));
            gdnn_sweep_forward(pass, &sweep);
        }
        drop(&s, level, output_of(&s, level));
    }
    return GDNN_OK;
}

/* The lowest level that wants a gradient. Backward runs only if one does. */
static int64_t lowest_level(const gdnn_pass *pass, const gdnn_op *op) {
    const gdnn_recurrence *r = op->config;
    if (op->inputs[0].gradient) return -1;
    int32_t i = 0;
    while (!gdnn_wants_gradient(pass, &op->parameters[i]))
        i++;
    return i / parameters_of_a_sweep(r) >> r->bidirectional;
}

static gdnn_status backward(const gdnn_pass *pass, const gdnn_op *op) {
    const gdnn_recurrence *r = op->config;
    const stack s = stack_of(pass, op);
    const int64_t lowest = lowest_level(pass, op);
    for (int64_t level = r->layers - 1; level >= gdnn_max(lowest, 0); level--) {
        drop(&s, level, gradient_of(&s, level));
        for (int64_t direction = 0; direction <= r->bidirectional; direction++) {
            gdnn_time_sweep sweep = sweep_of(&s, level, direction, gradient_of(&s, level));
            sweep.work = at(pass->work, s.sweep_work_at);
            sweep.dx = level > lowest ? gradient_of(&s, level - 1) : NULL;
            gdnn_sweep_backward(pass, &sweep);
        }
    }
    return GDNN_OK;
}

static const gdnn_field fields[] = {
    GDNN_FIELD(gdnn_recurrence, inputs, INTEGER),
    GDNN_FIELD(gdnn_recurrence, hidden, INTEGER),
    GDNN_FIELD(gdnn_recurrence, layers, INTEGER),
    GDNN_FIELD(gdnn_recurrence, bidirectional, FLAG),
    GDNN_FIELD(gdnn_recurrence, takes_lengths, FLAG),
    GDNN_FIELD(gdnn_recurrence, no_bias, FLAG),
    GDNN_FIELD(gdnn_recurrence, relu, FLAG),
    GDNN_REAL_FIELD(gdnn_recurrence, dropout, GDNN_UP_TO_ONE, GDNN_DROPOUT_RATE),
    {0},
};

#define RECURRENT_KIND                                                                            \
    .config_size = sizeof(gdnn_recurrence), .fields = fields, .declare = declare, .shape = shape, \
    .forward = forward, .backward = backward

const gdnn_layer_kind gdnn_rnn_kind = {.name = "rnn", .state_names = {"h"}, RECURRENT_KIND};
const gdnn_layer_kind gdnn_lstm_kind = {.name = "lstm", .state_names = {"h", "c"}, RECURRENT_KIND};
const gdnn_layer_kind gdnn_gru_kind = {.name = "gru", .state_names = {"h"}, RECURRENT_KIND};

static gdnn_layer *create(gdnn_context *ctx, const gdnn_layer_kind *kind, int64_t inputs, int64_t hidden,
                          const gdnn_recurrent_options *options) {
    if (!ctx) return NULL;
    gdnn_recurrent_options chosen = {0};
    if (gdnn_read_options(ctx, kind->name, options, &chosen, sizeof chosen)) return gdnn_no_handle(ctx);
    return gdnn_layer_create(ctx, kind,
                             &(gdnn_recurrence){inputs, hidden, chosen.layers ? chosen.layers : 1,
                                                chosen.bidirectional, chosen.takes_lengths, chosen.no_bias,
                                                chosen.relu, .dropout = 0});
}

gdnn_layer *gdnn_rnn(gdnn_context *ctx, int64_t inputs, int64_t hidden,
                     const gdnn_recurrent_options *options) {
    return create(ctx, &gdnn_rnn_kind, inputs, hidden, options);
}

gdnn_layer *gdnn_lstm(gdnn_context *ctx, int64_t inputs, int64_t hidden,
                      const gdnn_recurrent_options *options) {
    return create(ctx, &gdnn_lstm_kind, inputs, hidden, options);
}

gdnn_layer *gdnn_gru(gdnn_context *ctx, int64_t inputs, int64_t hidden,
                     const gdnn_recurrent_options *options) {
    return create(ctx, &gdnn_gru_kind, inputs, hidden, options);
}
