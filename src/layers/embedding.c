/* y[i] = weight[index[i]]. Backward lists the rows that it touches, so that neither it nor the step has to
 * pass over the whole table. */
#include "core/parallel.h"
#include "kernels/array.h"
#include "net/layer.h"

#include <string.h>

#define LOOK_AHEAD 8 /* rows lie anywhere, so they are asked for early */

typedef struct embedding {
    int64_t count, width, has_padding, padding_index;
} embedding;

static gdnn_status declare(gdnn_layer *layer) {
    const embedding *e = layer->config;
    GDNN_TRY(gdnn_check_size(layer->ctx, "count", e->count));
    GDNN_TRY(gdnn_check_size(layer->ctx, "width", e->width));
    if (e->padding_index < 0 || e->padding_index >= (e->has_padding ? e->count : 1))
        return gdnn_invalid(layer->ctx,
                            "padding_index needs has_padding and one of the %" PRId64 " rows, got %" PRId64,
                            e->count, e->padding_index);
    const gdnn_range padding = {e->padding_index * e->width, (e->padding_index + e->has_padding) * e->width};
    return gdnn_declare_parameter(layer, (gdnn_parameter){"weight",
                                                          {2, {e->count, e->width}},
                                                          .is_table = true,
                                                          .initial_spread = 1,
                                                          .normal = true,
                                                          .zeroed = padding});
}

static gdnn_status shape(gdnn_context *ctx, gdnn_op *op) {
    const embedding *e = op->config;
    gdnn_shape *y = &op->output.shape;
    if (y->rank == GDNN_MAX_RANK)
        return gdnn_mismatch(ctx, "takes indices of rank %d at most", GDNN_MAX_RANK - 1);
    y->size[y->rank++] = e->width;
    op->inputs[0].index_limit = e->count;
    return GDNN_OK;
}

typedef struct job {
    const struct gdnn_array_kernels *kernels;
    const gdnn_op *op;
} job;

static const int32_t *indices_of(const gdnn_op *op) {
    return (const void *)op->inputs[0].data;
}

static int64_t time_of(const gdnn_op *op) {
    return gdnn_pass_time(op->output.count + 8 * GDNN_LINE * op->inputs[0].count, 3);
}

static void look_up(const void *argument, gdnn_range range, int32_t part) {
    const gdnn_op *op = argument;
    const int64_t width = ((const embedding *)op->config)->width;
    const int32_t *indices = indices_of(op);
    const float *table = op->parameters->values;
    for (int64_t i = range.first; i < range.end; i++) {
        __builtin_prefetch(table + indices[gdnn_min(i + LOOK_AHEAD, range.end - 1)] * width);
        memcpy(op->output.data + i * width, table + indices[i] * width, (size_t)width * sizeof(float));
    }
}

static gdnn_status forward(const gdnn_pass *pass, const gdnn_op *op) {
    gdnn_for(pass->ctx, op->inputs[0].count, 1, time_of(op), look_up, op);
    return GDNN_OK;
}

static void clear_rows(const void *argument, gdnn_range range, int32_t part) {
    gdnn_parameter *table = ((const gdnn_op *)argument)->parameters;
    for (int64_t i = range.first; i < range.end; i++) {
        const gdnn_range row = gdnn_touched_row(table, i);
        memset(table->gradient + row.first, 0, (size_t)gdnn_length(row) * sizeof(float));
    }
}

/* Clears what the last step consumed. */
static void clear_gradient(gdnn_context *ctx, const gdnn_op *op) {
    gdnn_parameter *table = op->parameters;
    if (gdnn_has_few_rows(table)) {
        gdnn_for(ctx, table->touched_count, 1, gdnn_pass_time(table->touched_count * table->shape.size[1], 2),
                 clear_rows, op);
        for (int64_t i = 0; i < table->touched_count; i++)
            table->is_touched[table->touched[i]] = false;
    } else {
        gdnn_fill(ctx, table->stored, 0, table->gradient);
        memset(table->is_touched, 0, (size_t)table->shape.size[0] * sizeof(bool));
    }
    table->touched_count = 0;
}

static bool is_padding(const embedding *e, int64_t row) {
    return e->has_padding && row == e->padding_index;
}

/* Each thread takes some rows of the table, and adds to them in the order of the batch. */
static void add_rows(const void *argument, int32_t part, int32_t parts) {
    const job *j = argument;
    const embedding *e = j->op->config;
    const int32_t *indices = indices_of(j->op);
    for (int64_t i = 0; i < j->op->inputs[0].count; i++) {
        if (indices[i] / GDNN_LINE % parts != part || is_padding(e, indices[i])) continue;
        float *row = j->op->parameters->gradient + indices[i] * e->width;
        j->kernels->add(e->width, row, j->op->output.gradient + i * e->width, row);
    }
}

static gdnn_status backward(const gdnn_pass *pass, const gdnn_op *op) {
    gdnn_parameter *table = op->parameters;
    if (!gdnn_claim_gradient(table)) clear_gradient(pass->ctx, op);
    for (int64_t i = 0; gdnn_has_few_rows(table) && i < op->inputs[0].count; i++) {
        const int32_t row = indices_of(op)[i];
        if (!table->is_touched[row]) table->touched[table->touched_count++] = row;
        table->is_touched[row] = true;
    }
    gdnn_run_parts(pass->ctx, time_of(op), gdnn_divide_up(table->shape.size[0], GDNN_LINE), add_rows,
                   &(job){gdnn_array_kernels(pass->ctx->isa), op});
    return GDNN_OK;
}

const gdnn_layer_kind gdnn_embedding_kind = {
    .name = "embedding",
    .config_size = sizeof(embedding),
    .fields = (const gdnn_field[]){GDNN_FIELD(embedding, count, INTEGER),
                                   GDNN_FIELD(embedding, width, INTEGER),
                                   GDNN_FIELD(embedding, has_padding, FLAG),
                                   GDNN_FIELD(embedding, padding_index, INTEGER),
                                   {0}},
    .traits = {.index_inputs = 1, .keeps_inputs = true},
    .declare = declare,
    .shape = shape,
    .forward = forward,
    .backward = backward,
};

gdnn_layer *gdnn_embedding(gdnn_context *ctx, int64_t count, int64_t width,
                           const gdnn_embedding_options *options) {
    if (!ctx) return NULL;
    gdnn_embedding_options chosen = {0};
    if (gdnn_read_options(ctx, "embedding", options, &chosen, sizeof chosen)) return gdnn_no_handle(ctx);
    return gdnn_layer_create(ctx, &gdnn_embedding_kind,
                             &(embedding){count, width, chosen.has_padding, chosen.padding_index});
}
