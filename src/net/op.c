#include "net/op.h"

#include "core/error.h"
#include "core/parallel.h"
#include "kernels/array.h"

gdnn_status gdnn_shape_of_equals(gdnn_context *ctx, gdnn_op *op) {
    for (int32_t i = 1; i < op->input_count; i++)
        if (!gdnn_same_shape(&op->inputs[i].shape, &op->inputs[0].shape))
            return gdnn_mismatch(ctx, "takes equal shapes, got %s and %s",
                                 gdnn_shape_text(&op->inputs[0].shape).text,
                                 gdnn_shape_text(&op->inputs[i].shape).text);
    return GDNN_OK;
}

void gdnn_apply_activation(gdnn_isa isa, const gdnn_op *op, gdnn_range range) {
    if (!op->apply.activation.function) return;
    gdnn_activation_kernels(isa)->apply(op->apply.activation, &(gdnn_patch){1, gdnn_length(range), 0},
                                        op->output.data + range.first, op->apply.data + range.first);
}

typedef struct sum {
    gdnn_isa isa;
    const gdnn_op *op;
} sum;

static void add_range(const void *argument, gdnn_range range, int32_t part) {
    const sum *s = argument;
    const gdnn_port *x = s->op->inputs;
    float *y = s->op->output.data;
    for (int64_t at = range.first; at < range.end; at += GDNN_PIECE) {
        const int64_t count = gdnn_min(GDNN_PIECE, range.end - at);
        for (int32_t i = 1; i < s->op->input_count; i++)
            gdnn_array_kernels(s->isa)->add(count, (i == 1 ? x[0].data : y) + at, x[i].data + at, y + at);
        gdnn_apply_activation(s->isa, s->op, (gdnn_range){at, at + count});
    }
}

gdnn_status gdnn_add_inputs(const gdnn_pass *pass, const gdnn_op *op) {
    gdnn_for(pass->ctx, op->output.count, GDNN_LINE, gdnn_pass_time(op->output.count, op->input_count + 1),
             add_range, &(sum){pass->ctx->isa, op});
    return GDNN_OK;
}
