/* The interface that each kind of layer implements. A layer is its kind, a plain struct of configuration, the
 * parameters that follow from that, and, for a container, its children. */
#pragma once

#include "core/error.h"
#include "core/memory.h"
#include "core/setting.h"
#include "net/op.h"

typedef enum gdnn_field_type {
    GDNN_FIELD_INTEGER, /* int64_t */
    GDNN_FIELD_FLAG,    /* int64_t, 0 or 1 */
    GDNN_FIELD_REAL,    /* double */
    GDNN_FIELD_LIST,    /* gdnn_shape, used as a list of any integers */
    GDNN_FIELD_TEXT,    /* char[size] */
} gdnn_field_type;

/* A member of a configuration, so that files and summaries need not know the kinds. */
typedef struct gdnn_field {
    const char *name; /* NULL ends a list */
    gdnn_field_type type;
    size_t offset, size;
    gdnn_domain domain; /* of a real */
    int32_t key;        /* of a real that gdnn_layer_set() may change, or 0 */
} gdnn_field;

#define GDNN_FIELD(config, member, type)                                                     \
    {                                                                                        \
#member, GDNN_FIELD_##type, offsetof(config, member), sizeof(((config *)0)->member), \
            GDNN_ANY_FINITE, 0                                                               \
    }
#define GDNN_REAL_FIELD(config, member, domain, key) \
    { #member, GDNN_FIELD_REAL, offsetof(config, member), sizeof(double), domain, key }

/* Where a layer takes the channels of (batch, channels, ...) to lie. Its output lies like its inputs. */
typedef enum gdnn_order {
    GDNN_PUBLIC_ORDER,
    GDNN_CHANNELS_LAST,
    GDNN_EITHER_ORDER, /* the same for all inputs; gdnn_port.channels_last says which */
} gdnn_order;

/* All that the planner knows of a layer. */
typedef struct gdnn_traits {
    int32_t least_inputs, most_inputs;  /* left 0: one for a leaf, its first child's for a container */
    uint64_t index_inputs;              /* a bit for each input that takes indices */
    bool keeps_inputs, keeps_output;    /* backward reads their data */
    bool is_view;                       /* the output is input 0's data, in another shape */
    bool passes_gradient;               /* each input's gradient is the output's */
    bool takes_epilogues;               /* it runs gdnn_op.apply and gdnn_op.gate */
    gdnn_activation activation;         /* it is this and nothing more, so it can be an epilogue */
    bool takes_activation;              /* it runs gdnn_op.apply only */
    bool is_max_pooling, takes_pooling; /* see gdnn_op.pooling */
    bool takes_scaling; /* it runs gdnn_op.scaling, and its forward leaves gdnn_pass.work alone */
    gdnn_order order;
} gdnn_traits;

typedef struct gdnn_plan gdnn_plan;
typedef struct gdnn_flow gdnn_flow;

/* Hooks that fail record what is wrong; their caller adds which layer it was. */
typedef struct gdnn_layer_kind {
    const char *name;
    size_t config_size;
    const gdnn_field *fields; /* all of the configuration, or NULL if there is none */
    gdnn_traits traits;
    /* For a kind whose configuration points at the host's code, which no file can hold. Each layer made from
     * a configuration takes its hold in `declare`, even if that fails, and this lets go. */
    void (*release)(gdnn_layer *layer);

    /* Optional. Checks the configuration, which may come from a file, declares the parameters, and adjusts
     * the layer's traits. */
    gdnn_status (*declare)(gdnn_layer *layer);

    const char *state_names[2]; /* of what a recurrent leaf carries from call to call */

    /* Leaves. Sets the output's shape, which is otherwise that of input 0, and the memory needed. */
    gdnn_status (*shape)(gdnn_context *ctx, gdnn_op *op);
    /* Optional. Refuses a pass before any operation has run. */
    gdnn_status (*check)(const gdnn_pass *pass, const gdnn_op *op);
    /* These fail only if a host's callback does. Views have neither; what passes its gradient has no
     * backward. */
    gdnn_status (*forward)(const gdnn_pass *pass, const gdnn_op *op);
    gdnn_status (*backward)(const gdnn_pass *pass, const gdnn_op *op);
    /* Optional. When predicting, all that forward would do, for the layer before to do in its place. */
    gdnn_scaling (*scaling)(const gdnn_pass *pass, const gdnn_op *op);
    /* Optional. The gradient of parameter 0, which backward then leaves out. With an `update`, it goes
     * straight into that. The fused step may put this off until all other gradients are known, if `can_wait`
     * says that this pays and that the result is sure to be finite. */
    void (*weight_gradient)(const gdnn_pass *pass, const gdnn_op *op, const gdnn_update *update);
    bool (*can_wait)(const gdnn_pass *pass, const gdnn_op *op);

    /* Containers. Turns the flow of inputs into that of the outputs, by planning the children. */
    gdnn_status (*expand)(gdnn_plan *plan, gdnn_layer *layer, gdnn_flow *flow);
    /* For containers whose children name their inputs. Checks those of a child that is about to be added. */
    gdnn_status (*check_sources)(const gdnn_layer *layer, const char *name, const char *sources);
} gdnn_layer_kind;

typedef struct gdnn_child {
    gdnn_layer *layer;
    char *name;
    const char *sources; /* or NULL; shares the name's block */
} gdnn_child;

struct gdnn_layer {
    gdnn_context *ctx;
    gdnn_references references;
    const gdnn_layer_kind *kind;
    gdnn_traits traits;
    void *config;
    uint64_t settings_version;

    gdnn_parameter *parameters;
    int32_t parameter_count;
    size_t parameter_capacity;

    gdnn_child *children;
    int32_t child_count;
    int32_t layers_added; /* the children, and all that they held at the time */
    size_t child_capacity;
    atomic_bool sealed;
    gdnn_failure *failure; /* of a container: its first failure to add a child */

    struct gdnn_catalog *catalog; /* made when the host first asks for a parameter */
    gdnn_layer *next_to_free;
};

/* What a public constructor calls: declares, allocates and draws the parameters. `ctx` may be NULL. */
gdnn_layer *gdnn_layer_create(gdnn_context *ctx, const gdnn_layer_kind *kind, const void *config);

/* Its first two steps, for loaders, which check the declared shapes before allocating and draw nothing. */
gdnn_layer *gdnn_layer_declare(gdnn_context *ctx, const gdnn_layer_kind *kind, const void *config);
gdnn_status gdnn_layer_allocate(gdnn_layer *layer);

/* For a kind's `declare`. */
gdnn_status gdnn_declare_parameter(gdnn_layer *layer, gdnn_parameter declaration);
gdnn_status gdnn_check_size(gdnn_context *ctx, const char *name, int64_t size); /* from 1 to INT32_MAX */

/* Adds a child, named by its position if `name` is NULL. Takes over the reference even on failure. */
gdnn_status gdnn_add_child(gdnn_layer *container, const char *name, gdnn_layer *child, const char *sources);

/* Refuses a name that could not be told apart within a path, a list of sources or a pattern. */
gdnn_status gdnn_check_name(gdnn_context *ctx, const char *name, size_t length);

/* Puts "layer 2 (dense)" in front of the latest message, and returns `status`. */
gdnn_status gdnn_blame(gdnn_context *ctx, gdnn_status status, const char *path, const gdnn_layer *layer);
