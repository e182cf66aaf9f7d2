/* Random sequences of calls. Each function of the API has one rule, which says how to draw its arguments
 * and what it may change. Most arguments fit the scene, so that deep calls succeed; any may slip. */
#pragma once

#include "core/tensor.h"
#include "net/net.h"
#include "support/harness.h"

typedef enum handle_kind {
    NO_HANDLE,
    CONTEXTS,
    TENSORS,
    LEAVES,
    CONTAINERS,
    NETS,
    LOSSES,
    OPTIMIZERS,
    ORDERS,
    FILES,
    HANDLE_KINDS
} handle_kind;

/* What a call may change when it succeeds. */
enum effect {
    NOTHING = 0,
    WEIGHTS = 1,
    BUFFERS = 2,
    GRADIENTS = 4,
    SETTINGS = 8, /* keys, structure, what is frozen and the position of an order */
    STATES = 16,  /* of nets and optimizers */
    OUTPUTS = 32, /* tensors */
    STEP = WEIGHTS | BUFFERS | GRADIENTS | SETTINGS | STATES,

    NEVER_FAILS = 64,
    FAILURE_DISCARDS = 128 /* gradients and changes to buffers, whatever its cause */
};
enum { ASPECTS = 6 }; /* the bits up to OUTPUTS */

/* Rules */

typedef struct outcome {
    const void *first; /* argument */
    gdnn_status status;
    void *made;
} outcome;

typedef struct call_rule {
    const char *name;
    outcome (*attempt)(void);
    int effects;
    handle_kind makes;
    int64_t successes, failures;
} call_rule;

void register_rule(call_rule rule);

/* Is followed by a body that calls the function once. */
#define RULE(function, effects, makes)                                                   \
    static outcome attempt_##function(void);                                             \
    __attribute__((constructor)) static void register_##function(void) {                 \
        register_rule((call_rule){#function, attempt_##function, effects, makes, 0, 0}); \
    }                                                                                    \
    static outcome attempt_##function(void)

/* The usual bodies. The other arguments may speak of the first as `first`. Compilers differ in the order in
 * which they draw the others, so a seed repeats a sequence only within one build. */
#define CALL(effects, function, subject, ...)                              \
    RULE(function, effects, NO_HANDLE) {                                   \
        __auto_type first = subject;                                       \
        return (outcome){first, .status = function(first, ##__VA_ARGS__)}; \
    }
#define MAKE(kind, function, subject, ...)                               \
    RULE(function, NOTHING, kind) {                                      \
        __auto_type first = subject;                                     \
        return (outcome){first, .made = function(first, ##__VA_ARGS__)}; \
    }
#define FREE(kind, function)                 \
    RULE(function, NEVER_FAILS, NO_HANDLE) { \
        function(take_handle(kind));         \
        return (outcome){0};                 \
    }
/* For a function with no status. `truth` calls it, and must hold. */
#define ASK(function, subject, truth)          \
    RULE(function, NEVER_FAILS, NO_HANDLE) {   \
        __auto_type first = subject;           \
        REQUIRE(truth, "expected %s", #truth); \
        return (outcome){0};                   \
    }

/* Check writes to a file on every assertion that passes. */
#define REQUIRE(condition, ...) ((condition) ? (void)0 : fail_sequence(__VA_ARGS__))
__attribute__((format(printf, 1, 2))) void fail_sequence(const char *format, ...);

/* What one sequence shares. */
extern struct scene {
    uint64_t random_state;
    int64_t slip_odds;         /* one argument in so many is wrong, or none if 0 */
    int64_t batch, width;      /* layers take and give `width` features and channels */
    int32_t rank;              /* of the inputs */
    int64_t live_blocks;       /* from the contexts' allocator */
    int64_t allocations_left;  /* before it refuses one, or negative */
    int64_t releases_owed;     /* to the host's callbacks */
    const void *saved, *array; /* the bytes of the latest model, and of the latest .npy */
    int64_t saved_size, array_size;
} scene;

/* Handles: random_call_handles.c */

/* Usually the newest of its kind, and the same throughout a call. It may be NULL. */
void *the_handle(handle_kind kind);
void *any_handle(handle_kind kind);
void *take_handle(handle_kind kind); /* out of its pool, for the caller to free */
void adopt_handle(handle_kind kind, void *handle, gdnn_context *owner);
gdnn_context *owner_of(const void *handle);

/* Returns the effects seen since it was last called. */
int observe_handles(void);
/* The context other than `expected` that holds a failure, or NULL. */
const gdnn_context *stray_failure(const gdnn_context *expected);
void clear_failures(void);
void trim_pools(void); /* ends a call, freeing the handles that overflow */
void free_handles(void);

#define A_CONTEXT ((gdnn_context *)the_handle(CONTEXTS))
#define A_TENSOR ((gdnn_tensor *)the_handle(TENSORS))
#define A_LEAF ((gdnn_layer *)the_handle(LEAVES))
#define A_CONTAINER ((gdnn_layer *)the_handle(slips() ? LEAVES : CONTAINERS))
#define A_MODEL ((gdnn_layer *)the_handle(one_in(8) ? LEAVES : CONTAINERS))
#define A_NET ((gdnn_net *)the_handle(NETS))
#define A_LOSS ((gdnn_loss *)the_handle(LOSSES))
#define AN_OPTIMIZER ((gdnn_optimizer *)the_handle(OPTIMIZERS))
#define AN_ORDER ((gdnn_batches *)the_handle(ORDERS))
#define A_FILE ((gdnn_file *)the_handle(FILES))

/* Numbers, text and options: random_call_values.c */

int64_t draw_below(int64_t limit);
bool one_in(int64_t odds);
bool slips(void);
#define ONE_OF(type, ...) (((type[]){__VA_ARGS__})[draw_below(COUNT(((type[]){__VA_ARGS__})))])

/* Each gives what it is asked for, unless it slips. */
int64_t an_integer(int64_t least, int64_t most);
int32_t an_int32(int32_t least, int32_t most);
int32_t exactly(int32_t value);
double a_real(double least, double most);
const char *a_text(const char *text);
#define A_FLAG an_integer(0, 1)
#define A_WIDTH an_integer(scene.width, scene.width)
#define OR_NULL(pointer) (slips() ? NULL : (pointer))
#define PLACE_FOR(type) OR_NULL(&(type){0})

/* Zeroed, and of exactly this size for a sanitizer to guard. It lasts until the sequence ends. */
void *host_block(size_t bytes);
void *host_copy(const void *data, size_t bytes);
void free_host_blocks(void);

/* A copy with its struct_size, or else that of an older or newer header, a wrong one, or NULL. */
const void *some_options(const void *options, size_t size);
#define OPTIONS(type, ...) ((const type *)some_options(&(type){sizeof(type), __VA_ARGS__}, sizeof(type)))

/* Tensors: random_call_tensors.c */

gdnn_shape scene_shape(void);
const int64_t *some_sizes(gdnn_shape shape); /* with room for any rank that may slip in */

gdnn_tensor *some_reals(gdnn_shape shape);
gdnn_tensor *some_indices(gdnn_shape shape, int64_t limit);
gdnn_tensor *an_output(gdnn_shape shape); /* empty, used before, or wrapped in this shape */
#define AN_OUTPUT an_output(scene_shape())

/* Lists for a net, which may be NULL. They are longer than any count that A_COUNT gives. */
const gdnn_tensor *const *inputs_for(const gdnn_net *net);
gdnn_tensor **tensor_list(void);
#define A_COUNT(count) (slips() ? ONE_OF(int32_t, INT32_MIN, -1, 0, 1, 2, GDNN_MAX_PORTS + 1) : (count))
#define INPUT_COUNT(net) A_COUNT((net) ? (net)->plan.input_count : 1)

/* As the net's latest call left it. */
gdnn_shape output_shape_of(const gdnn_net *net, int32_t port);

/* The host's callbacks: random_call_callbacks.c */

const gdnn_context_options *counting_allocator(void);
const gdnn_custom_layer_options *layer_callbacks(void);
const gdnn_custom_loss_options *loss_callbacks(void);
const gdnn_distribute_options *lone_rank(void);
bool has_counting_allocator(const gdnn_context *context);

/* Files: random_call_files.c */

void make_scratch_folder(void);
void empty_scratch_folder(void);
void remove_scratch_folder(void);
