/* y (rows, outputs) = x (rows, inputs) W + bias, where W is the public weight transposed. */
#include "core/parallel.h"
#include "net/layer.h"

#include <float.h>
#include <math.h>

typedef struct dense {
    int64_t inputs, outputs, no_bias;
} dense;

enum { WEIGHT, BIAS };

/* Too few outputs to fill a vector. Then the weight lies as in public, and vectors run along the inputs. */
static bool is_narrow(const dense *d) {
    return d->outputs < GDNN_LINE && d->inputs >= GDNN_LINE;
}

static gdnn_matrix matrix_of(const dense *d, const float *weights) {
    return is_narrow(d) ? gdnn_transposed(gdnn_in_rows(weights, d->inputs))
                        : gdnn_in_panels(weights, d->inputs, d->outputs);
}

static int64_t rows_of(const gdnn_op *op) {
    return gdnn_shape_span(&op->output.shape, 0, op->output.shape.rank - 1);
}

static gdnn_status declare(gdnn_layer *layer) {
    const dense *d = layer->config;
    GDNN_TRY(gdnn_check_size(layer->ctx, "inputs", d->inputs));
    GDNN_TRY(gdnn_check_size(layer->ctx, "outputs", d->outputs));
    const float spread = (float)(1 / sqrt((double)d->inputs));
    const gdnn_layout layout = is_narrow(d) ? GDNN_AS_PUBLIC : GDNN_IN_PANELS;
    GDNN_TRY(gdnn_declare_parameter(
        layer, (gdnn_parameter){"weight", {2, {d->outputs, d->inputs}}, layout, .initial_spread = spread}));
    if (d->no_bias) return GDNN_OK;
    return gdnn_declare_parameter(layer,
                                  (gdnn_parameter){"bias", {1, {d->outputs}}, .initial_spread = spread});
}

static gdnn_status shape(gdnn_context *ctx, gdnn_op *op) {
    const dense *d = op->config;
    const gdnn_shape *x = &op->inputs[0].shape;
    if (!x->rank || gdnn_last_size(x) != d->inputs)
        return gdnn_mismatch(ctx, "takes %" PRId64 " features, got %" PRId64 " in shape %s", d->inputs,
                             gdnn_last_size(x), gdnn_shape_text(x).text);
    op->output.shape.size[x->rank - 1] = d->outputs;
    const int64_t rows = rows_of(op), width = gdnn_max(d->inputs, d->outputs);
    op->scratch_bytes = gdnn_gemm_scratch(gdnn_max(rows, width), width, gdnn_max(rows, width));
    op->work_bytes = gdnn_gemm_forward_partials(rows, d->outputs, d->inputs);
    op->backward_work_bytes = is_narrow(d) ? gdnn_gemm_partials(d->outputs, d->inputs, rows)
                                           : gdnn_gemm_partials(d->inputs, d->outputs, rows);
    return GDNN_OK;
}

static gdnn_status forward(const gdnn_pass *pass, const gdnn_op *op) {
    const dense *d = op->config;
    gdnn_product product = {
        .m = rows_of(op),
        .n = d->outputs,
        .k = d->inputs,
        .a = gdnn_in_rows(op->inputs[0].data, d->inputs),
        .b = matrix_of(d, op->parameters[WEIGHT].values),
        .c = gdnn_in_rows(op->output.data, d->outputs),
        .bias = d->no_bias ? NULL : op->parameters[BIAS].values,
        .apply = op->apply,
        .partials = op->work_bytes ? pass->work : NULL,
        .may_skip_zeros = true,
        .bfloat16 = pass->bfloat16,
    };
    gdnn_gemm(pass->ctx, &product);
    return GDNN_OK;
}

/* The bias's gradient is dy's column sums, which a weight gradient cut into pieces finds in passing. */
static gdnn_sums claim_bias(const gdnn_pass *pass, const gdnn_op *op, bool by_product) {
    const dense *d = op->config;
    gdnn_parameter *bias = &op->parameters[BIAS];
    if (d->no_bias || !gdnn_wants_gradient(pass, bias)) return (gdnn_sums){0};
    const bool in_passing =
        op->backward_work_bytes && !is_narrow(d) && gdnn_wants_gradient(pass, &op->parameters[WEIGHT]);
    return in_passing == by_product ? (gdnn_sums){bias->gradient, gdnn_claim_gradient(bias)} : (gdnn_sums){0};
}

/* dx = dy W^T */
static gdnn_status backward(const gdnn_pass *pass, const gdnn_op *op) {
    const dense *d = op->config;
    if (op->inputs[0].gradient) {
        gdnn_product product = {
            .m = rows_of(op),
            .n = d->inputs,
            .k = d->outputs,
            .a = gdnn_in_rows(op->output.gradient, d->outputs),
            .b = gdnn_transposed(matrix_of(d, op->parameters[WEIGHT].values)),
            .c = gdnn_in_rows(op->inputs[0].gradient, d->inputs),
            .gate = op->gate,
            .may_skip_zeros = true,
            .bfloat16 = pass->bfloat16,
        };
        gdnn_gemm(pass->ctx, &product);
    }
    const gdnn_sums bias = claim_bias(pass, op, false);
    if (bias.data)
        gdnn_column_sums(pass->ctx, rows_of(op), d->outputs, op->output.gradient, bias.add, bias.data);
    return GDNN_OK;
}

/* Bounds dW from x and dy, provided that reading them takes `saving` times less than a pass over it. */
static bool is_surely_finite(const gdnn_pass *pass, const gdnn_op *op, int64_t saving) {
    const gdnn_port *x = &op->inputs[0], *y = &op->output;
    if ((x->count + y->count) * saving > op->parameters[WEIGHT].count) return false;
    const double largest_term =
        gdnn_bound(pass->ctx, x->count, x->data) * gdnn_bound(pass->ctx, y->count, y->gradient);
    return largest_term * (double)rows_of(op) < FLT_MAX / 2;
}

/* dW = x^T dy, or for a narrow layer its transpose, dy^T x. */
static void weight_gradient(const gdnn_pass *pass, const gdnn_op *op, const gdnn_update *update) {
    const dense *d = op->config;
    gdnn_parameter *weight = &op->parameters[WEIGHT];
    const gdnn_matrix x = gdnn_in_rows(op->inputs[0].data, d->inputs);
    const gdnn_matrix dy = gdnn_in_rows(op->output.gradient, d->outputs);
    const gdnn_matrix dw = matrix_of(d, weight->gradient);
    const gdnn_matrix left = dw.transposed ? dy : x, right = dw.transposed ? x : dy;
    gdnn_product product = {
        .m = left.stride,
        .n = right.stride,
        .k = rows_of(op),
        .a = gdnn_transposed(left),
        .b = right,
        .c = dw.transposed ? gdnn_transposed(dw) : dw,
        .beta = !update && gdnn_claim_gradient(weight),
        .update = update,
        .may_skip_zeros = true,
        .bfloat16 = pass->bfloat16,
        .sums = claim_bias(pass, op, true),
        .partials = op->backward_work_bytes && !update ? pass->work : NULL,
    };
    gdnn_gemm(pass->ctx, &product);
    if (!update && product.beta == 0) weight->surely_finite = is_surely_finite(pass, op, 4);
}

static bool can_wait(const gdnn_pass *pass, const gdnn_op *op) {
    return !is_narrow(op->config) && !op->backward_work_bytes && is_surely_finite(pass, op, 1);
}

const gdnn_layer_kind gdnn_dense_kind = {
    .name = "dense",
    .config_size = sizeof(dense),
    .fields = (const gdnn_field[]){GDNN_FIELD(dense, inputs, INTEGER),
                                   GDNN_FIELD(dense, outputs, INTEGER),
                                   GDNN_FIELD(dense, no_bias, FLAG),
                                   {0}},
    .traits = {.keeps_inputs = true, .takes_epilogues = true},
    .declare = declare,
    .shape = shape,
    .forward = forward,
    .backward = backward,
    .weight_gradient = weight_gradient,
    .can_wait = can_wait,
};

gdnn_layer *gdnn_dense(gdnn_context *ctx, int64_t inputs, int64_t outputs,
                       const gdnn_dense_options *options) {
    if (!ctx) return NULL;
    gdnn_dense_options chosen = {0};
    if (gdnn_read_options(ctx, "dense", options, &chosen, sizeof chosen)) return gdnn_no_handle(ctx);
    return gdnn_layer_create(ctx, &gdnn_dense_kind, &(dense){inputs, outputs, chosen.no_bias});
}
