/* The kinds of layer that a file may name. Each is defined beside its constructor, as gdnn_NAME_kind. */
#include "layers/kinds.h"

#include <string.h>

/* clang-format off */
#define EACH_KIND(X) \
    X(sequential) X(residual) X(graph) \
    X(dense) X(embedding) X(conv) X(conv_transpose) X(max_pool) \
    X(relu) X(sigmoid) X(tanh) X(leaky_relu) X(elu) X(gelu) X(gelu_tanh) X(silu) X(softplus) \
    X(dropout) X(batch_norm) X(layer_norm) X(rms_norm) X(scale_shift) \
    X(avg_pool) X(adaptive_avg_pool) X(upsample) X(group_norm) \
    X(add) X(multiply) X(concatenate) X(slice) X(reshape) X(flatten) X(permute) \
    X(rnn) X(lstm) X(gru) X(last_step) \
    X(attention) X(learned_positions) X(sinusoidal_positions) \
    X(softmax) X(log_softmax)
/* clang-format on */

#define DECLARE(name) extern const gdnn_layer_kind gdnn_##name##_kind;
#define LIST(name) &gdnn_##name##_kind,

EACH_KIND(DECLARE)

const gdnn_layer_kind *const gdnn_kinds[] = {EACH_KIND(LIST) NULL};

const gdnn_layer_kind *gdnn_find_kind(const char *name) {
    const gdnn_layer_kind *const *kind = gdnn_kinds;
    while (*kind && strcmp((*kind)->name, name) != 0)
        kind++;
    return *kind;
}
