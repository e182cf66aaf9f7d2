/* Layer norm and RMS norm, along the last axis. */
#include "kernels/row_norm.h"

#include "core/parallel.h"
#include "layers/norm.h"

#include <float.h>
#include <string.h>

typedef struct row_norm {
    int64_t features, no_affine, no_bias;
    double epsilon;
} row_norm;

extern const gdnn_layer_kind gdnn_layer_norm_kind;

typedef struct job {
    const struct gdnn_row_norm_kernels *kernels;
    const gdnn_op *op;
    gdnn_affine affine;
    gdnn_row_norm norm;
    int64_t rows;
    int32_t chunks;
    float *sums; /* (chunks, 2, padded features), or NULL if no parameter wants a gradient */
} job;

static bool is_centred(const gdnn_layer *layer) {
    return layer->kind == &gdnn_layer_norm_kind;
}

static int64_t padded(int64_t features) {
    return gdnn_round_up(features, GDNN_LINE);
}

static gdnn_status declare(gdnn_layer *layer) {
    row_norm *n = layer->config;
    if (!is_centred(layer)) n->no_bias = 1;
    GDNN_TRY(gdnn_check_size(layer->ctx, "features", n->features));
    return gdnn_declare_affine(layer, n->features, n->no_affine, n->no_bias);
}

static gdnn_status shape(gdnn_context *ctx, gdnn_op *op) {
    const row_norm *n = op->config;
    const gdnn_shape *x = &op->inputs[0].shape;
    if (!x->rank || gdnn_last_size(x) != n->features)
        return gdnn_mismatch(ctx, "takes (..., %" PRId64 "), got shape %s", n->features,
                             gdnn_shape_text(x).text);
    const int64_t rows = op->inputs[0].count / n->features;
    op->saved_bytes = gdnn_bytes(rows, sizeof(gdnn_row_statistics));
    op->backward_work_bytes =
        gdnn_bytes(gdnn_chunk_count(rows, n->features) * 2 * padded(n->features), sizeof(float));
    return GDNN_OK;
}

static job job_of(const gdnn_pass *pass, const gdnn_op *op) {
    const row_norm *n = op->config;
    const gdnn_affine affine = gdnn_affine_of(op, n->no_affine, n->no_bias);
    const gdnn_row_norm norm = {n->features, is_centred(op->layer), (float)n->epsilon,
                                gdnn_values_of(affine.weight), gdnn_values_of(affine.bias)};
    return (job){gdnn_row_norm_kernels(pass->ctx->isa), op, affine, norm,
                 .rows = op->output.count / n->features};
}

static int64_t time_of(const job *j) {
    return gdnn_pass_time(j->rows * (j->norm.width + 4 * GDNN_LINE), 4);
}

static void forward_rows(const void *argument, gdnn_range rows, int32_t part) {
    const job *j = argument;
    const int64_t at = rows.first * j->norm.width;
    gdnn_row_statistics *statistics = j->op->saved;
    j->kernels->forward(&j->norm, gdnn_length(rows), j->op->inputs[0].data + at, j->op->output.data + at,
                        statistics ? statistics + rows.first : NULL);
}

static gdnn_status forward(const gdnn_pass *pass, const gdnn_op *op) {
    const job j = job_of(pass, op);
    gdnn_for(pass->ctx, j.rows, 1, time_of(&j), forward_rows, &j);
    return GDNN_OK;
}

static void backward_chunks(const void *argument, gdnn_range chunks, int32_t part) {
    const job *j = argument;
    const gdnn_port *x = j->op->inputs;
    const gdnn_row_statistics *statistics = j->op->saved;
    const int64_t stride = 2 * padded(j->norm.width);
    for (int64_t chunk = chunks.first; chunk < chunks.end; chunk++) {
        const gdnn_range rows = gdnn_share(j->rows, 1, (int32_t)chunk, j->chunks);
        const int64_t at = rows.first * j->norm.width;
        float *sums = j->sums ? memset(j->sums + chunk * stride, 0, (size_t)stride * sizeof(float)) : NULL;
        j->kernels->backward(&j->norm, gdnn_length(rows), statistics + rows.first, x->data + at,
                             j->op->output.gradient + at, x->gradient ? x->gradient + at : NULL, sums);
    }
}

static gdnn_status backward(const gdnn_pass *pass, const gdnn_op *op) {
    job j = job_of(pass, op);
    j.chunks = gdnn_chunk_count(j.rows, j.norm.width);
    j.sums = gdnn_affine_wants_gradient(pass, j.affine) ? pass->work : NULL;
    gdnn_for(pass->ctx, j.chunks, 1, 2 * time_of(&j), backward_chunks, &j);
    const int64_t half = padded(j.norm.width);
    if (j.sums) gdnn_affine_take_gradients(pass, j.affine, j.chunks, 2 * half, j.sums, j.sums + half);
    return GDNN_OK;
}

static const gdnn_field fields[] = {
    GDNN_FIELD(row_norm, features, INTEGER),
    GDNN_FIELD(row_norm, no_affine, FLAG),
    GDNN_FIELD(row_norm, no_bias, FLAG),
    GDNN_REAL_FIELD(row_norm, epsilon, GDNN_NOT_NEGATIVE, GDNN_EPSILON),
    {0},
};

#define KIND(text)                                                                                  \
    .name = (text), .config_size = sizeof(row_norm), .fields = fields, .traits.keeps_inputs = true, \
    .declare = declare, .shape = shape, .forward = forward, .backward = backward

const gdnn_layer_kind gdnn_layer_norm_kind = {KIND("layer_norm")};
const gdnn_layer_kind gdnn_rms_norm_kind = {KIND("rms_norm")};

static gdnn_layer *create(gdnn_context *ctx, const gdnn_layer_kind *kind, int64_t features,
                          const gdnn_norm_options *options, double epsilon) {
    if (!ctx) return NULL;
    gdnn_norm_options chosen = {0};
    if (gdnn_read_options(ctx, kind->name, options, &chosen, sizeof chosen)) return gdnn_no_handle(ctx);
    return gdnn_layer_create(ctx, kind, &(row_norm){features, chosen.no_affine, chosen.no_bias, epsilon});
}

gdnn_layer *gdnn_layer_norm(gdnn_context *ctx, int64_t features, const gdnn_norm_options *options) {
    return create(ctx, &gdnn_layer_norm_kind, features, options, 1e-5);
}

gdnn_layer *gdnn_rms_norm(gdnn_context *ctx, int64_t features, const gdnn_norm_options *options) {
    return create(ctx, &gdnn_rms_norm_kind, features, options, FLT_EPSILON);
}
