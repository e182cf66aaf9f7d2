/* Layers that add row t of a table to step t of each sequence. */
#include "core/parallel.h"
#include "core/scalar.h"
#include "kernels/array.h"
#include "layers/sequence.h"

typedef struct learned {
    int64_t longest, width;
} learned;

typedef struct job {
    const struct gdnn_array_kernels *kernels;
    const gdnn_op *op;
    const float *table;
} job;

static int64_t sequence_floats(const gdnn_op *op) {
    return gdnn_shape_span(&op->output.shape, 1, 3);
}

static void add_range(const void *argument, gdnn_range range, int32_t part) {
    const job *j = argument;
    const int64_t period = sequence_floats(j->op);
    for (int64_t at = range.first, count; at < range.end; at += count) {
        count = gdnn_min(range.end - at, period - at % period);
        j->kernels->add(count, j->op->inputs[0].data + at, j->table + at % period, j->op->output.data + at);
    }
}

static gdnn_status add_table(const gdnn_pass *pass, const gdnn_op *op, const float *table) {
    gdnn_for(pass->ctx, op->output.count, GDNN_LINE, gdnn_pass_time(op->output.count, 3), add_range,
             &(job){gdnn_array_kernels(pass->ctx->isa), op, table});
    return GDNN_OK;
}

static gdnn_status declare_learned(gdnn_layer *layer) {
    const learned *l = layer->config;
    GDNN_TRY(gdnn_check_size(layer->ctx, "longest", l->longest));
    GDNN_TRY(gdnn_check_size(layer->ctx, "width", l->width));
    return gdnn_declare_parameter(
        layer, (gdnn_parameter){"weight", {2, {l->longest, l->width}}, .initial_spread = 1, .normal = true});
}

static gdnn_status shape_learned(gdnn_context *ctx, gdnn_op *op) {
    const learned *l = op->config;
    const gdnn_shape *x = &op->inputs[0].shape;
    if (x->rank != 3 || x->size[1] > l->longest || x->size[2] != l->width)
        return gdnn_mismatch(ctx, "takes (batch, up to %" PRId64 " steps, %" PRId64 "), got shape %s",
                             l->longest, l->width, gdnn_shape_text(x).text);
    return GDNN_OK;
}

static gdnn_status forward_learned(const gdnn_pass *pass, const gdnn_op *op) {
    return add_table(pass, op, op->parameters->values);
}

static gdnn_status backward_learned(const gdnn_pass *pass, const gdnn_op *op) {
    const float *dy = op->output.gradient;
    if (op->inputs[0].gradient) gdnn_copy(pass->ctx, op->output.count, dy, op->inputs[0].gradient);
    gdnn_parameter *weight = op->parameters;
    if (!gdnn_wants_gradient(pass, weight)) return GDNN_OK;
    const int64_t used = sequence_floats(op);
    const bool add = gdnn_claim_gradient(weight);
    gdnn_column_sums(pass->ctx, op->output.shape.size[0], used, dy, add, weight->gradient);
    if (!add) gdnn_fill(pass->ctx, weight->count - used, 0, weight->gradient + used);
    return GDNN_OK;
}

const gdnn_layer_kind gdnn_learned_positions_kind = {
    .name = "learned_positions",
    .config_size = sizeof(learned),
    .fields =
        (const gdnn_field[]){GDNN_FIELD(learned, longest, INTEGER), GDNN_FIELD(learned, width, INTEGER), {0}},
    .declare = declare_learned,
    .shape = shape_learned,
    .forward = forward_learned,
    .backward = backward_learned,
};

gdnn_layer *gdnn_learned_positions(gdnn_context *ctx, int64_t longest, int64_t width) {
    return gdnn_layer_create(ctx, &gdnn_learned_positions_kind, &(learned){longest, width});
}

static gdnn_status shape_sinusoidal(gdnn_context *ctx, gdnn_op *op) {
    GDNN_TRY(gdnn_check_sequences(ctx, op));
    op->work_bytes = op->inputs[0].count ? gdnn_bytes(sequence_floats(op), sizeof(float)) : 0;
    return GDNN_OK;
}

/* 10000^-x for x in [0, 1], as the 32nd power of a short series. */
static double frequency(double x) {
    const double exponent = -9.210340371976184 * x / 32;
    double sum = 1;
    for (int n = 12; n > 0; n--)
        sum = 1 + sum * exponent / n;
    return gdnn_power(sum, 32);
}

/* Each pair of features is a point on the circle that turns by its frequency at every step. In doubles, it
 * drifts by less than a float's rounding in a million steps. */
static void write_waves(const void *argument, gdnn_range features, int32_t part) {
    const job *j = argument;
    const int64_t time = j->op->output.shape.size[1], width = j->op->output.shape.size[2];
    for (int64_t first = features.first; first < features.end; first += GDNN_LINE) {
        const int64_t count = gdnn_min(GDNN_LINE, features.end - first);
        double point[GDNN_LINE], turn[GDNN_LINE]; /* a sine, then a cosine */
        for (int64_t i = 0; i < count; i += 2) {
            const double half_turns = frequency((double)(first + i) / (double)width) / 3.141592653589793;
            turn[i] = gdnn_cos_pi(0.5 - half_turns);
            turn[i + 1] = gdnn_cos_pi(half_turns);
            point[i] = 0;
            point[i + 1] = 1;
        }
        float *row = (float *)j->table + first;
        for (int64_t t = 0; t < time; t++, row += width)
            for (int64_t i = 0; i < count; i += 2) {
                const double sine = point[i], cosine = point[i + 1];
                row[i] = (float)sine;
                if (i + 1 < count) row[i + 1] = (float)cosine;
                point[i] = sine * turn[i + 1] + cosine * turn[i];
                point[i + 1] = cosine * turn[i + 1] - sine * turn[i];
            }
    }
}

static gdnn_status forward_sinusoidal(const gdnn_pass *pass, const gdnn_op *op) {
    if (!op->output.count) return GDNN_OK;
    gdnn_for(pass->ctx, op->output.shape.size[2], GDNN_LINE, sequence_floats(op) / 2, write_waves,
             &(job){.op = op, .table = pass->work});
    return add_table(pass, op, pass->work);
}

const gdnn_layer_kind gdnn_sinusoidal_positions_kind = {
    .name = "sinusoidal_positions",
    .traits.passes_gradient = true,
    .shape = shape_sinusoidal,
    .forward = forward_sinusoidal,
};

gdnn_layer *gdnn_sinusoidal_positions(gdnn_context *ctx) {
    return gdnn_layer_create(ctx, &gdnn_sinusoidal_positions_kind, NULL);
}
