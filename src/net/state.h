/* What a net carries from call to call for its recurrent layers. A call reads one copy and writes another,
 * which takes over only if the call succeeds. */
#pragma once

#include "net/layer.h"

/* The configuration of each kind that has `state_names`. */
typedef struct gdnn_recurrence {
    int64_t inputs, hidden, layers, bidirectional, takes_lengths, no_bias, relu;
    double dropout;
} gdnn_recurrence;

/* One named array. Those of an operation lie side by side. */
typedef struct gdnn_state {
    const char *name;
    const gdnn_op *op;
    gdnn_buffer values, next;
    int64_t batch;          /* of the values, or -1 if there are none */
    bool written;           /* by the host, since the latest call */
    bool starts;            /* the next call starts from the values, rather than from zeros */
    gdnn_parameter in_file; /* how a checkpoint that is being saved or loaded sees the array */
} gdnn_state;

typedef struct gdnn_states {
    gdnn_state *list;
    gdnn_state **by_name; /* an open hash table, with two buckets for each */
    int32_t count;
    bool carried;
} gdnn_states;

static inline gdnn_shape gdnn_state_shape(const gdnn_recurrence *r, int64_t batch) {
    return (gdnn_shape){3, {r->layers << r->bidirectional, batch, r->hidden}};
}

/* Gives each recurrent operation of a new net its states. */
gdnn_status gdnn_states_create(gdnn_net *net);
void gdnn_states_free(gdnn_net *net);

/* Makes room for the plan's present shapes. */
gdnn_status gdnn_states_reserve(gdnn_net *net);

/* Refuses a batch other than that of a state which the call would start from. */
gdnn_status gdnn_states_check(gdnn_net *net);

/* Moves on to the states that the call ended in, unless any of them is not finite. */
void gdnn_states_advance(gdnn_net *net);

/* The steps of gdnn_write_state(), for a loader. The first checks a shape and makes room in `next`, which the
 * host cannot see. Once that is filled in, the second makes it the values; a batch of -1 resets. */
gdnn_status gdnn_state_accept(gdnn_context *ctx, const gdnn_net *net, gdnn_state *state,
                              const gdnn_shape *shape);
void gdnn_state_take_next(gdnn_net *net, gdnn_state *state, int64_t batch, bool written);

/* Sets GDNN_CARRY_STATE. */
void gdnn_states_carry(gdnn_net *net, bool carry);
