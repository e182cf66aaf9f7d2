#include "net/op.h"

#include "core/error.h"
#include "core/parallel.h"

gdnn_status gdnn_shape_of_equals(gdnn_context *ctx, gdnn_op *op) {
    for (int32_t i = 1; i < op->input_count; i++)
        if (!gdnn_same_shape(&op->inputs[i].shape, &op->inputs[0].shape))
            return gdnn_mismatch(ctx, "takes equal shapes, got %s and %s",
                                 gdnn_shape_text(&op->inputs[0].shape).text,
                                 gdnn_shape_text(&op->inputs[i].shape).text);
    return GDNN_OK;
}

gdnn_status gdnn_add_inputs(const gdnn_pass *pass, const gdnn_op *op) {
    for (int32_t i = 1; i < op->input_count; i++)
        gdnn_add_arrays(pass->ctx, op->output.count, i == 1 ? op->inputs[0].data : op->output.data,
                        op->inputs[i].data, op->output.data);
    return GDNN_OK;
}
