/* A model flattened into a list of operations, and where their data lies in one arena.
 *
 * The list, its fusions and who shares memory follow from the structure alone, and are settled once. Shapes
 * and offsets are worked out again whenever the inputs' shapes change, which allocates nothing. */
#pragma once

#include "net/walk.h"

typedef enum gdnn_mode { GDNN_PREDICTING, GDNN_KEEPING, GDNN_MODES } gdnn_mode;

/* Where an array lies. Arrays that are one and the same share a home; homes whose lives do not overlap share
 * a slot of the arena. */
typedef struct gdnn_storage {
    struct gdnn_storage *home;
    int32_t slot;
    int32_t uses_left; /* while slots are being assigned */
    bool kept;         /* backward reads it */
    void *host;        /* for one call, the host's own array in place of the slot */
} gdnn_storage;

typedef struct gdnn_node gdnn_node;

/* An input of an operation. */
typedef struct gdnn_edge {
    gdnn_node *source;
    bool adds;            /* another reader has written the source's gradient first */
    gdnn_storage partial; /* then, this reader's share on its way to being added */
} gdnn_edge;

struct gdnn_node {
    gdnn_op op;
    gdnn_layer *layer; /* NULL for an input of the net, and for a view that the planner put in */
    gdnn_traits traits;
    const char *path;
    gdnn_edge *edges;
    int32_t reader_count; /* edges from here, and the host if this is an output */
    gdnn_node *reordered; /* its output in the other order, once a reader has needed that */
    bool holds_indices;
    bool shares_weights; /* with another node */

    gdnn_node *applied, *gated; /* the activations that this runs as epilogues */
    bool is_applied;            /* by its source, so it has no forward of its own */
    gdnn_node *folded;          /* the scaling that this runs when predicting */
    bool is_folded;

    gdnn_storage data[GDNN_MODES], gradient;
    size_t saved_at;

    bool needs_gradient; /* in this backward */
    bool may_wait;       /* the fused step allows its weight gradient to be put off */
    bool waiting;        /* and it has been */
};

/* The arrays on their way between layers, while planning. */
struct gdnn_flow {
    int32_t count;
    gdnn_node *nodes[GDNN_MAX_PORTS];
};

struct gdnn_plan {
    gdnn_context *ctx;
    gdnn_node **nodes; /* the inputs first */
    int32_t node_count, input_count;
    size_t node_capacity;
    gdnn_flow outputs;  /* each has the host as its only reader */
    gdnn_path path;     /* while planning */
    gdnn_layer reorder; /* the layer of the nodes that only move the channels */

    int32_t slot_count[GDNN_MODES];
    size_t *slot_at;

    /* For the inputs' present shapes. */
    bool shaped;
    gdnn_mode mode; /* that the arena is laid out for */
    size_t arena_bytes, work_at, scratch_bytes;
};

/* Flattens and fuses a checked model. The plan starts zeroed, and is to be freed even on failure. */
gdnn_status gdnn_plan_build(gdnn_context *ctx, gdnn_plan *plan, gdnn_layer *root);
void gdnn_plan_free(gdnn_plan *plan);

/* For containers. Plans a child, turning the flow of its inputs into that of its outputs. */
gdnn_status gdnn_plan_child(gdnn_plan *plan, const gdnn_child *child, gdnn_flow *flow);
/* The same with `layer` as one operation, under the present path. */
gdnn_status gdnn_plan_operation(gdnn_plan *plan, gdnn_layer *layer, gdnn_flow *flow);

/* Decides which arrays share memory. */
gdnn_status gdnn_plan_assign_slots(gdnn_plan *plan);

/* Sets an input's shape, to take effect at the next gdnn_plan_lay_out(). */
void gdnn_plan_set_input(gdnn_plan *plan, int32_t input, const gdnn_shape *shape);

/* Works out every shape, and the arena's size and offsets in `mode`, unless they are known. */
gdnn_status gdnn_plan_lay_out(gdnn_plan *plan, gdnn_mode mode);

/* Whether the output's gradient is held to the end of backward, so that the weight gradient can wait. */
static inline bool gdnn_holds_gradient(const gdnn_node *node) {
    const int64_t worthwhile = 16384; /* smaller gradients stay in cache anyway */
    return node->layer && node->layer->kind->can_wait && !node->shares_weights &&
           node->op.parameters[0].stored >= worthwhile;
}
