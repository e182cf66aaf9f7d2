/* A net's keyed settings. */
#include "net/net.h"

gdnn_status gdnn_net_set(gdnn_net *net, int32_t key, int64_t value) {
    if (!net) return GDNN_INVALID_ARGUMENT;
    if (key != GDNN_PRECISION) return gdnn_unknown_key(net->ctx, "a net", key);
    if (value != GDNN_FLOAT32 && value != GDNN_BFLOAT16)
        return gdnn_invalid(net->ctx, "GDNN_PRECISION: %" PRId64 " names no precision", value);
    if (value == GDNN_BFLOAT16 && !gdnn_context_has_bfloat16(net->ctx))
        return gdnn_fail(net->ctx, GDNN_UNSUPPORTED,
                         "bfloat16 needs a CPU with AVX-512 BF16, and the built-in AVX-512 kernels");
    net->precision = (enum gdnn_precision)value;
    return GDNN_OK;
}

gdnn_status gdnn_net_get(const gdnn_net *net, int32_t key, int64_t *value) {
    if (!net) return GDNN_INVALID_ARGUMENT;
    if (key != GDNN_PRECISION) return gdnn_unknown_key(net->ctx, "a net", key);
    if (!value) return gdnn_null_pointer(net->ctx, "value");
    *value = net->precision;
    return GDNN_OK;
}
