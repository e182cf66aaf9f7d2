/* A net's keyed settings. */
#include "core/keys.h"
#include "net/net.h"

static gdnn_status set_precision(gdnn_net *net, int64_t value) {
    if (value != GDNN_FLOAT32 && value != GDNN_BFLOAT16)
        return gdnn_invalid(net->ctx, "GDNN_PRECISION: %" PRId64 " names no precision", value);
    if (value == GDNN_BFLOAT16 && !gdnn_context_has_bfloat16(net->ctx))
        return gdnn_fail(net->ctx, GDNN_UNSUPPORTED,
                         "bfloat16 needs a CPU with AVX-512 BF16, and the built-in AVX-512 kernels");
    net->precision = (enum gdnn_precision)value;
    return GDNN_OK;
}

static gdnn_status set_carry_state(gdnn_net *net, int64_t value) {
    if (value != 0 && value != 1)
        return gdnn_invalid(net->ctx, "GDNN_CARRY_STATE must be 0 or 1, got %" PRId64, value);
    gdnn_states_carry(net, value);
    return GDNN_OK;
}

gdnn_status gdnn_net_set(gdnn_net *net, int32_t key, int64_t value) {
    if (!net) return GDNN_INVALID_ARGUMENT;
    switch (key) {
    case GDNN_PRECISION: return set_precision(net, value);
    case GDNN_CARRY_STATE: return set_carry_state(net, value);
    default: return gdnn_unknown_key(net->ctx, "a net", key);
    }
}

gdnn_status gdnn_net_get(const gdnn_net *net, int32_t key, int64_t *value) {
    if (!net) return GDNN_INVALID_ARGUMENT;
    if (!value) return gdnn_null_pointer(net->ctx, "value");
    switch (key) {
    case GDNN_PRECISION: *value = net->precision; return GDNN_OK;
    case GDNN_CARRY_STATE: *value = net->states.carried; return GDNN_OK;
    default: return gdnn_unknown_key(net->ctx, "a net", key);
    }
}
