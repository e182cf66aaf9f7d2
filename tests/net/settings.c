/* The keys of layers and of nets. */
#include "support/tensors.h"

TEST(a_layer_refuses_a_key_that_it_lacks) {
    gdnn_layer *norm = KEEP(gdnn_layer_norm(ctx, 3, NULL));
    double value;
    FAILS(gdnn_layer_set(norm, GDNN_MOMENTUM, 0.5), GDNN_INVALID_ARGUMENT,
          "GDNN_MOMENTUM is not a key of layer_norm");
    FAILS(gdnn_layer_get(norm, 0, &value), GDNN_INVALID_ARGUMENT, "0 is not a key of layer_norm");
    FAILS(gdnn_layer_get(KEEP(gdnn_relu(ctx)), GDNN_EPSILON, &value), GDNN_INVALID_ARGUMENT,
          "not a key of relu");
    FAILS(gdnn_layer_get(norm, GDNN_EPSILON, NULL), GDNN_INVALID_ARGUMENT, "value is NULL");
    ck_assert_int_eq(gdnn_layer_set(NULL, GDNN_EPSILON, 1), GDNN_INVALID_ARGUMENT);
}

TEST(a_net_reads_back_its_keys_and_refuses_others) {
    gdnn_net *net = KEEP(gdnn_net_create(ctx, KEEP(gdnn_relu(ctx))));
    int64_t value;
    for (int64_t carried = 0; carried < 2; carried++) {
        OK(gdnn_net_get(net, GDNN_CARRY_STATE, &value) || gdnn_net_set(net, GDNN_CARRY_STATE, 1));
        ck_assert_int_eq(value, carried);
    }
    FAILS(gdnn_net_get(net, GDNN_SEED, &value), GDNN_INVALID_ARGUMENT, "not a key of a net");
    FAILS(gdnn_net_get(net, GDNN_CARRY_STATE, NULL), GDNN_INVALID_ARGUMENT, "value is NULL");
    ck_assert_int_eq(gdnn_net_set(NULL, GDNN_CARRY_STATE, 1), GDNN_INVALID_ARGUMENT);
    ck_assert_int_eq(gdnn_net_get(NULL, GDNN_CARRY_STATE, &value), GDNN_INVALID_ARGUMENT);
}
