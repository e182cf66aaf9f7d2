/* Multi-head attention: projects the inputs to q, k and v, lets the heads mix them, and projects that. */
#include "core/parallel.h"
#include "kernels/array.h"
#include "layers/heads.h"
#include "net/layer.h"

#include <math.h>

typedef struct attention {
    int64_t width, heads, causal, cross, takes_mask, no_bias;
    double dropout;
} attention;

/* y (rows, outputs) = x (rows, width) W + bias, by the rows of a public weight from `first` on. */
typedef struct projection {
    gdnn_parameter *weight;
    bool has_bias; /* which is the next parameter */
    int64_t first, outputs, rows;
    gdnn_place x, y, dx, dy;
} projection;

static gdnn_parameter *bias_of(const projection *p) {
    return p->weight + 1;
}

typedef struct stages {
    int32_t input_count; /* of real numbers, each with a projection */
    projection in[2], out;
    gdnn_heads heads;
    float *partials; /* of a weight's gradient */
} stages;

static gdnn_status declare_projection(gdnn_layer *layer, gdnn_parameter weight, gdnn_parameter bias) {
    GDNN_TRY(gdnn_declare_parameter(layer, weight));
    return ((const attention *)layer->config)->no_bias ? GDNN_OK : gdnn_declare_parameter(layer, bias);
}

static gdnn_status declare(gdnn_layer *layer) {
    const attention *a = layer->config;
    const int64_t width = a->width;
    GDNN_TRY(gdnn_check_size(layer->ctx, "width", width));
    GDNN_TRY(gdnn_check_size(layer->ctx, "heads", a->heads));
    if (width % a->heads)
        return gdnn_invalid(layer->ctx, "%" PRId64 " heads do not divide a width of %" PRId64, a->heads,
                            width);
    layer->traits.least_inputs = layer->traits.most_inputs = (int32_t)(1 + a->cross + a->takes_mask);
    layer->traits.index_inputs = (uint64_t)a->takes_mask << (1 + a->cross);
    /* Cross-attention cuts the weight in two, which panels allow only at their edges. */
    const gdnn_layout layout = a->cross && width % GDNN_PANEL ? GDNN_AS_PUBLIC : GDNN_IN_PANELS;
    const float xavier = (float)sqrt(6 / (4 * (double)width)), spread = (float)(1 / sqrt((double)width));
    GDNN_TRY(declare_projection(
        layer, (gdnn_parameter){"in_proj_weight", {2, {3 * width, width}}, layout, .initial_spread = xavier},
        (gdnn_parameter){"in_proj_bias", .shape = {1, {3 * width}}}));
    return declare_projection(
        layer,
        (gdnn_parameter){"out_proj.weight", {2, {width, width}}, GDNN_IN_PANELS, .initial_spread = spread},
        (gdnn_parameter){"out_proj.bias", .shape = {1, {width}}});
}

static gdnn_heads sizes_of(const gdnn_op *op) {
    const attention *a = op->config;
    const int64_t *x = op->inputs[0].shape.size;
    return (gdnn_heads){
        x[0], a->heads, a->width / a->heads, x[1], op->inputs[a->cross].shape.size[1], .causal = a->causal};
}

/* Lays out q, k, v and mixed from `base`, unless that is NULL. Returns the floats that they take. */
static int64_t lay_out(const gdnn_op *op, float *base, gdnn_head_arrays *arrays) {
    const attention *a = op->config;
    const int64_t width = a->width, rows = op->inputs[0].count / width;
    const int64_t narrow = gdnn_odd_lines(width), wide = gdnn_odd_lines((3 - a->cross) * width);
    const int64_t q_at = rows * narrow, wide_at = q_at + a->cross * rows * narrow;
    if (base) {
        arrays->mixed = (gdnn_place){base, narrow};
        arrays->q = (gdnn_place){base + q_at, a->cross ? narrow : wide};
        arrays->k = (gdnn_place){base + wide_at + (a->cross ? 0 : width), wide};
        arrays->v = (gdnn_place){arrays->k.data + width, wide};
    }
    return wide_at + op->inputs[a->cross].count / width * wide;
}

static gdnn_status check_inputs(gdnn_context *ctx, const gdnn_op *op) {
    const attention *a = op->config;
    const gdnn_shape *x = &op->inputs[0].shape, *source = &op->inputs[a->cross].shape;
    if (x->rank != 3 || x->size[2] != a->width)
        return gdnn_mismatch(ctx, "takes (batch, time, %" PRId64 "), got shape %s", a->width,
                             gdnn_shape_text(x).text);
    if (source->rank != 3 || source->size[0] != x->size[0] || source->size[2] != a->width)
        return gdnn_mismatch(ctx, "takes keys from (%" PRId64 ", keys, %" PRId64 "), got shape %s",
                             x->size[0], a->width, gdnn_shape_text(source).text);
    const gdnn_shape *mask = &op->inputs[op->input_count - 1].shape,
                     wanted = {2, {x->size[0], source->size[1]}};
    if (a->takes_mask && !gdnn_same_shape(mask, &wanted))
        return gdnn_mismatch(ctx, "takes a mask of shape %s, got %s", gdnn_shape_text(&wanted).text,
                             gdnn_shape_text(mask).text);
    return GDNN_OK;
}

/* Enough for any one projection's gradient. A product and its transpose are cut alike, but not padded. */
static size_t partial_bytes(const gdnn_op *op) {
    const attention *a = op->config;
    const int64_t width = a->width, wide = (3 - a->cross) * width,
                  key_rows = op->inputs[a->cross].count / width;
    const size_t narrow = gdnn_gemm_partials(width, width, op->inputs[0].count / width);
    return gdnn_larger(narrow, gdnn_larger(gdnn_gemm_partials(width, wide, key_rows),
                                           gdnn_gemm_partials(wide, width, key_rows)));
}

static gdnn_status shape(gdnn_context *ctx, gdnn_op *op) {
    const attention *a = op->config;
    GDNN_TRY(check_inputs(ctx, op));
    if (a->takes_mask) op->inputs[op->input_count - 1].index_limit = 2;
    const gdnn_heads heads = sizes_of(op);
    const int64_t floats = lay_out(op, NULL, NULL);
    op->work_bytes = gdnn_bytes(floats, sizeof(float));
    op->backward_work_bytes = gdnn_bytes_after(op->work_bytes, partial_bytes(op));
    op->saved_bytes = gdnn_bytes(floats + gdnn_heads_softmax_floats(&heads), sizeof(float));
    const int64_t most = gdnn_max(heads.batch * gdnn_max(heads.queries, heads.keys), 3 * a->width);
    op->scratch_bytes = gdnn_larger(gdnn_gemm_scratch(most, 3 * a->width, most), gdnn_heads_scratch(&heads));
    return GDNN_OK;
}

/* The work memory holds the values when predicting, and their gradients in backward. */
static stages stages_of(const gdnn_pass *pass, const gdnn_op *op) {
    const attention *a = op->config;
    const int64_t width = a->width;
    stages s = {(int32_t)(1 + a->cross), .heads = sizes_of(op)};
    gdnn_head_arrays *values = &s.heads.values, *gradients = &s.heads.gradients;
    lay_out(op, op->saved ? op->saved : pass->work, values);
    const int64_t floats = lay_out(op, pass->work, gradients);
    s.partials = (float *)pass->work + floats;
    s.heads.softmax = op->saved ? (float *)op->saved + floats : NULL;
    s.heads.padding = a->takes_mask ? (const void *)op->inputs[s.input_count].data : NULL;
    s.heads.dropout = pass->training ? a->dropout : 0;
    s.heads.random_key = pass->random_key;

    const int64_t rows = op->inputs[0].count / width;
    const gdnn_port *x = op->inputs, *source = x + a->cross, *y = &op->output;
    gdnn_parameter *in = op->parameters, *out = in + (a->no_bias ? 1 : 2);
    s.in[0] = (projection){in,
                           .has_bias = !a->no_bias,
                           .outputs = a->cross ? width : 3 * width,
                           .rows = rows,
                           .x = {x->data, width},
                           .y = values->q,
                           .dx = {x->gradient, width},
                           .dy = gradients->q};
    s.in[1] = (projection){in,
                           .has_bias = !a->no_bias,
                           .first = width,
                           .outputs = 2 * width,
                           .rows = source->count / width,
                           .x = {source->data, width},
                           .y = values->k,
                           .dx = {source->gradient, width},
                           .dy = gradients->k};
    s.out = (projection){out,
                         .has_bias = !a->no_bias,
                         .outputs = width,
                         .rows = rows,
                         .x = values->mixed,
                         .y = {y->data, width},
                         .dx = gradients->mixed,
                         .dy = {y->gradient, width}};
    return s;
}

static int64_t inputs_of(const projection *p) {
    return p->weight->shape.size[1];
}

static gdnn_matrix rows_at(gdnn_place place) {
    return gdnn_in_rows(place.data, place.stride);
}

/* W, or its gradient, within an array that is laid out like the weight. */
static gdnn_matrix matrix_of(const projection *p, const float *array) {
    array += p->first * inputs_of(p);
    return p->weight->layout == GDNN_IN_PANELS ? gdnn_in_panels(array, inputs_of(p), p->outputs)
                                               : gdnn_transposed(gdnn_in_rows(array, inputs_of(p)));
}

static void project(const gdnn_pass *pass, const projection *p) {
    gdnn_gemm(pass->ctx, &(gdnn_product){p->rows, p->outputs, inputs_of(p), rows_at(p->x),
                                         matrix_of(p, p->weight->values), rows_at(p->y),
                                         .bias = p->has_bias ? bias_of(p)->values + p->first : NULL,
                                         .bfloat16 = pass->bfloat16});
}

static gdnn_status forward(const gdnn_pass *pass, const gdnn_op *op) {
    const stages s = stages_of(pass, op);
    for (int32_t i = 0; i < s.input_count; i++)
        project(pass, &s.in[i]);
    gdnn_heads_forward(pass->ctx, &s.heads);
    project(pass, &s.out);
    return GDNN_OK;
}

/* dx = dy W^T */
static void project_back(const gdnn_pass *pass, const projection *p) {
    if (!p->dx.data) return;
    gdnn_gemm(pass->ctx, &(gdnn_product){p->rows, inputs_of(p), p->outputs, rows_at(p->dy),
                                         gdnn_transposed(matrix_of(p, p->weight->values)),
                                         .c = rows_at(p->dx), .bfloat16 = pass->bfloat16});
}

/* dW = x^T dy, or its transpose where that is what is stored. */
static gdnn_product weight_gradient(const projection *p) {
    const gdnn_matrix dw = matrix_of(p, p->weight->gradient), x = rows_at(p->x), dy = rows_at(p->dy);
    if (dw.transposed)
        return (gdnn_product){
            p->outputs, inputs_of(p), p->rows, gdnn_transposed(dy), x, .c = gdnn_transposed(dw)};
    return (gdnn_product){inputs_of(p), p->outputs, p->rows, gdnn_transposed(x), dy, .c = dw};
}

typedef struct bias_job {
    gdnn_isa isa;
    const projection *p;
    bool add;
} bias_job;

static void bias_gradient(const void *argument, gdnn_range columns, int32_t part) {
    const bias_job *j = argument;
    const projection *p = j->p;
    gdnn_array_kernels(j->isa)->column_sums(p->rows, gdnn_length(columns), p->dy.data + columns.first,
                                            p->dy.stride, j->add,
                                            bias_of(p)->gradient + p->first + columns.first);
}

/* Takes `count` projections that share a weight and a bias. The bias's gradient is dy's column sums, which
 * the weight's finds in passing if dy is its B. */
static void parameter_gradients(const gdnn_pass *pass, const projection *first, int32_t count,
                                float *partials) {
    const bool of_weight = gdnn_wants_gradient(pass, first->weight),
               of_bias = first->has_bias && gdnn_wants_gradient(pass, bias_of(first));
    const bool add_weight = of_weight && gdnn_claim_gradient(first->weight),
               add_bias = of_bias && gdnn_claim_gradient(bias_of(first));
    const bool in_passing = of_weight && of_bias && first->weight->layout == GDNN_IN_PANELS;
    for (const projection *p = first; p < first + count; p++) {
        if (of_weight) {
            gdnn_product product = weight_gradient(p);
            product.beta = add_weight;
            product.partials = partials;
            product.bfloat16 = pass->bfloat16;
            if (in_passing) product.sums = (gdnn_sums){bias_of(p)->gradient + p->first, add_bias};
            gdnn_gemm(pass->ctx, &product);
        }
        if (of_bias && !in_passing)
            gdnn_for(pass->ctx, p->outputs, GDNN_PANEL, gdnn_pass_time(p->rows * p->outputs, 1),
                     bias_gradient, &(bias_job){pass->ctx->isa, p, add_bias});
    }
}

static bool needs_gradient(const gdnn_pass *pass, const projection *p) {
    return p->dx.data || gdnn_wants_gradient(pass, p->weight) ||
           (p->has_bias && gdnn_wants_gradient(pass, bias_of(p)));
}

static gdnn_status backward(const gdnn_pass *pass, const gdnn_op *op) {
    const stages s = stages_of(pass, op);
    parameter_gradients(pass, &s.out, 1, s.partials);
    if (!needs_gradient(pass, &s.in[0]) && !needs_gradient(pass, &s.in[s.input_count - 1])) return GDNN_OK;
    project_back(pass, &s.out);
    gdnn_heads_backward(pass->ctx, &s.heads);
    for (int32_t i = 0; i < s.input_count; i++)
        project_back(pass, &s.in[i]);
    parameter_gradients(pass, s.in, s.input_count, s.partials);
    return GDNN_OK;
}

const gdnn_layer_kind gdnn_attention_kind = {
    .name = "attention",
    .config_size = sizeof(attention),
    .fields = (const gdnn_field[]){GDNN_FIELD(attention, width, INTEGER),
                                   GDNN_FIELD(attention, heads, INTEGER),
                                   GDNN_FIELD(attention, causal, FLAG),
                                   GDNN_FIELD(attention, cross, FLAG),
                                   GDNN_FIELD(attention, takes_mask, FLAG),
                                   GDNN_FIELD(attention, no_bias, FLAG),
                                   GDNN_REAL_FIELD(attention, dropout, GDNN_UP_TO_ONE, GDNN_DROPOUT_RATE),
                                   {0}},
    .traits.keeps_inputs = true,
    .declare = declare,
    .shape = shape,
    .forward = forward,
    .backward = backward,
};

gdnn_layer *gdnn_attention(gdnn_context *ctx, int64_t width, int64_t heads,
                           const gdnn_attention_options *options) {
    if (!ctx) return NULL;
    gdnn_attention_options chosen = {0};
    if (gdnn_read_options(ctx, "attention", options, &chosen, sizeof chosen)) return gdnn_no_handle(ctx);
    const attention config = {width,          heads,       chosen.causal, chosen.cross, chosen.takes_mask,
                              chosen.no_bias, .dropout = 0};
    return gdnn_layer_create(ctx, &gdnn_attention_kind, &config);
}
