/* Reorders axes, as a series of matrices that are each transposed or copied row by row. */
#include "core/parallel.h"
#include "kernels/array.h"
#include "kernels/elementwise.h"
#include "layers/axis.h"

/* The output rows that are written together. */
#define BAND 32

typedef struct permute {
    gdnn_shape axes;
} permute;

typedef struct dimension {
    int64_t size, from_stride, to_stride;
} dimension;

/* In the output's order. `columns` is its last axis, and `rows` the input's last if that is another. */
typedef struct job {
    gdnn_isa isa;
    dimension rows, columns, others[GDNN_MAX_RANK];
    int32_t other_count;
    const float *from;
    float *to;
} job;

/* Lists the output's axes from the last, leaving out those of size 1 and merging those that stay together. */
static int32_t simplify(const gdnn_shape *from, const int32_t *axes, dimension *list) {
    int32_t count = 0;
    int64_t to_stride = 1;
    for (int32_t i = from->rank - 1; i >= 0; i--) {
        const dimension next = {from->size[axes[i]], gdnn_shape_span(from, axes[i] + 1, from->rank),
                                to_stride};
        if (next.size == 1) continue;
        if (count && next.from_stride == list[count - 1].from_stride * list[count - 1].size)
            list[count - 1].size *= next.size;
        else
            list[count++] = next;
        to_stride *= next.size;
    }
    return count;
}

static void move_bands(const void *argument, gdnn_range range, int32_t part) {
    const job *j = argument;
    const int64_t bands = gdnn_divide_up(j->rows.size, BAND);
    for (int64_t item = range.first; item < range.end; item++) {
        const int64_t first = item % bands * BAND, rows = gdnn_min(BAND, j->rows.size - first);
        const float *from = j->from + first * j->rows.from_stride;
        float *to = j->to + first * j->rows.to_stride;
        int64_t rest = item / bands;
        for (const dimension *d = j->others; d < j->others + j->other_count; rest /= d->size, d++) {
            from += rest % d->size * d->from_stride;
            to += rest % d->size * d->to_stride;
        }
        if (j->columns.from_stride == 1)
            gdnn_elementwise_kernels(j->isa)->copy_runs(
                &(gdnn_runs){rows, j->columns.size, j->rows.from_stride, j->rows.to_stride}, from, to);
        else
            gdnn_array_kernels(j->isa)->transpose(j->columns.size, rows, from, j->columns.from_stride, to,
                                                  j->rows.to_stride);
    }
}

static void move(gdnn_context *ctx, const gdnn_port *source, const int32_t *axes, const float *from,
                 float *to) {
    dimension list[GDNN_MAX_RANK];
    const int32_t count = source->count ? simplify(&source->shape, axes, list) : 0;
    if (count < 2) {
        gdnn_copy(ctx, source->count, from, to);
        return;
    }
    int32_t rows = count - 1;
    while (rows > 1 && list[rows].from_stride != 1)
        rows--;
    job j = {ctx->isa, list[rows], list[0], .from = from, .to = to};
    int64_t items = gdnn_divide_up(j.rows.size, BAND);
    for (int32_t i = 1; i < count; i++) {
        if (i == rows) continue;
        j.others[j.other_count++] = list[i];
        items *= list[i].size;
    }
    gdnn_for(ctx, items, 1, gdnn_pass_time(source->count, 4), move_bands, &j);
}

static gdnn_status declare(gdnn_layer *layer) {
    const gdnn_shape *axes = &((const permute *)layer->config)->axes;
    if (axes->rank < 1 || axes->rank > GDNN_MAX_RANK)
        return gdnn_invalid(layer->ctx, "rank must be from 1 to %d, got %" PRId32, GDNN_MAX_RANK, axes->rank);
    bool seen[GDNN_MAX_RANK] = {0};
    for (int32_t i = 0; i < axes->rank; i++) {
        GDNN_TRY(gdnn_check_axis(layer->ctx, axes->size[i], axes->rank));
        const int32_t axis = gdnn_axis_in(axes, axes->size[i]);
        if (seen[axis])
            return gdnn_invalid(layer->ctx, "axis %" PRId32 " is twice in %s", axis,
                                gdnn_shape_text(axes).text);
        seen[axis] = true;
    }
    return GDNN_OK;
}

static gdnn_status shape(gdnn_context *ctx, gdnn_op *op) {
    const gdnn_shape *axes = &((const permute *)op->config)->axes, *x = &op->inputs[0].shape;
    if (x->rank != axes->rank)
        return gdnn_mismatch(ctx, "takes rank %" PRId32 ", got shape %s", axes->rank,
                             gdnn_shape_text(x).text);
    for (int32_t i = 0; i < x->rank; i++)
        op->output.shape.size[i] = x->size[gdnn_axis_in(x, axes->size[i])];
    return GDNN_OK;
}

static gdnn_status forward(const gdnn_pass *pass, const gdnn_op *op) {
    const permute *p = op->config;
    int32_t axes[GDNN_MAX_RANK] = {0};
    for (int32_t i = 0; i < p->axes.rank; i++)
        axes[i] = gdnn_axis_in(&p->axes, p->axes.size[i]);
    move(pass->ctx, op->inputs, axes, op->inputs[0].data, op->output.data);
    return GDNN_OK;
}

static gdnn_status backward(const gdnn_pass *pass, const gdnn_op *op) {
    const permute *p = op->config;
    int32_t inverse[GDNN_MAX_RANK] = {0};
    for (int32_t i = 0; i < p->axes.rank; i++)
        inverse[gdnn_axis_in(&p->axes, p->axes.size[i])] = i;
    move(pass->ctx, &op->output, inverse, op->output.gradient, op->inputs[0].gradient);
    return GDNN_OK;
}

const gdnn_layer_kind gdnn_permute_kind = {
    .name = "permute",
    .config_size = sizeof(permute),
    .fields = (const gdnn_field[]){GDNN_FIELD(permute, axes, LIST), {0}},
    .declare = declare,
    .shape = shape,
    .forward = forward,
    .backward = backward,
};

gdnn_layer *gdnn_permute(gdnn_context *ctx, int32_t rank, const int32_t *axes) {
    if (!ctx) return NULL;
    if (!axes) {
        gdnn_null_pointer(ctx, "permute: axes");
        return gdnn_no_handle(ctx);
    }
    permute config = {.axes.rank = rank};
    for (int32_t i = 0; rank <= GDNN_MAX_RANK && i < rank; i++)
        config.axes.size[i] = axes[i];
    return gdnn_layer_create(ctx, &gdnn_permute_kind, &config);
}
