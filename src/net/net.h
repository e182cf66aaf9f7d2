/* The stages of a call on a net, which the public calls and the fused step are made of. */
#pragma once

#include "net/plan.h"
#include "net/state.h"

struct gdnn_net {
    gdnn_context *ctx;
    gdnn_layer *layer;
    gdnn_plan plan;
    gdnn_buffer arena;
    gdnn_states states;
    enum gdnn_precision precision;

    /* The dropout stream. Each forward in training takes the next key from it. */
    uint64_t random_key, random_position;

    /* The latest forward, while backward may follow it. */
    struct {
        const char *missing; /* why there is none, or NULL */
        bool training;
        uint64_t random_key, weights_version;
        gdnn_shape *input_shapes;
        size_t arena_bytes;
    } latest;
};

/* A forward call. */
typedef struct gdnn_call {
    int32_t input_count;
    const gdnn_tensor *const *inputs;
    gdnn_tensor *const *outputs; /* or NULL to leave them in the arena */
    gdnn_mode mode;
    bool training;
    bool lends_inputs; /* they outlive whatever backward follows, so need no copy */
} gdnn_call;

/* Checks the inputs and settles shapes and memory, changing nothing that the host can see. */
gdnn_status gdnn_net_accept(gdnn_net *net, const gdnn_call *call);

/* Allocates the gradients that backward will write. */
gdnn_status gdnn_net_need_gradients(gdnn_net *net);

/* Runs an accepted call, whose outputs have their shapes. */
gdnn_status gdnn_net_run_forward(gdnn_net *net, const gdnn_call *call);

/* Readies the latest forward's backward, given the inputs' `needs_gradient` and any gradient's `host`. After
 * this, the outputs' gradients are to be filled in. */
void gdnn_net_begin_backward(gdnn_net *net, bool parameter_gradients);
gdnn_status gdnn_net_run_backward(gdnn_net *net, bool parameter_gradients);

/* Finishes the backward of a node that is `waiting`. */
void gdnn_net_update_weights(gdnn_net *net, gdnn_node *node, const gdnn_update *update);

/* Forgets the host's arrays, and what the fused step allowed. */
void gdnn_net_end_call(gdnn_net *net);

/* The sum of the versions of the weights, the buffers and the layers' settings. */
uint64_t gdnn_net_weights_version(const gdnn_net *net);

/* Checks the inputs' types, and lays the plan out for their shapes. */
gdnn_status gdnn_net_take_shapes(gdnn_net *net, int32_t count, const gdnn_tensor *const *inputs,
                                 gdnn_mode mode);

/* Checks of the public calls' arguments. `what` is "input" or "output". */
gdnn_status gdnn_check_ports(gdnn_context *ctx, const char *what, int32_t expected, int32_t count,
                             const void *tensors);
gdnn_status gdnn_check_flags(gdnn_context *ctx, int32_t flags, int32_t allowed, const char *allowed_name);

/* Passes `status` on, after saying which of several ports failed. */
gdnn_status gdnn_at_port(gdnn_context *ctx, gdnn_status status, const char *what, int32_t index,
                         int32_t count);
