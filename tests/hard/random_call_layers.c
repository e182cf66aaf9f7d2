/* The rules of contexts, layers, containers and whole models. */
#include "hard/random_call.h"

#include "net/catalog.h"

/* Only the counting allocator refuses vast blocks, so no other context is kept. */
RULE(gdnn_context_create, NOTHING, CONTEXTS) {
    gdnn_context *made = gdnn_context_create(counting_allocator());
    if (made && has_counting_allocator(made)) {
        gdnn_context_set(made, GDNN_THREADS, one_in(16) ? 2 : 1);
        return (outcome){.made = made};
    }
    gdnn_context_free(made);
    return (outcome){0};
}

FREE(CONTEXTS, gdnn_context_free)
CALL(SETTINGS, gdnn_context_set, A_CONTEXT, an_int32(GDNN_SEED, GDNN_GEMM_BACKEND), an_integer(0, 3))
CALL(NOTHING, gdnn_context_get, A_CONTEXT, an_int32(GDNN_SEED, GDNN_GEMM_BACKEND), PLACE_FOR(int64_t))
ASK(gdnn_context_kernels, A_CONTEXT, *gdnn_context_kernels(first) || !first)
ASK(gdnn_version, GDNN_VERSION, !strcmp(gdnn_version(), first))
ASK(gdnn_error_message, A_CONTEXT, !*gdnn_error_message(first) == !!first)
ASK(gdnn_error_status, A_CONTEXT, !gdnn_error_status(first) == !!first)
ASK(gdnn_error_clear, A_CONTEXT, (gdnn_tensor_create(first, 0, 0, NULL), gdnn_error_clear(first), true))

/* The context for a layer that takes inputs of one rank, which the scene then has. */
static gdnn_context *at_rank(int32_t rank) {
    scene.rank = rank;
    return A_CONTEXT;
}

#define A_SIZE an_integer(1, 2)
#define AN_AXIS an_int32(-2, 1)
#define A_PAIR(least, most) \
    { an_integer(least, most), an_integer(least, most) }
#define NORM OPTIONS(gdnn_norm_options, A_FLAG, A_FLAG)
#define POOL OPTIONS(gdnn_pool_options, A_PAIR(0, 1), A_PAIR(0, 0))
#define CONV                                                                                             \
    OPTIONS(gdnn_conv_options, A_PAIR(0, 1 + one_in(4)), A_PAIR(0, one_in(4)), A_PAIR(0, 1 + one_in(4)), \
            A_PAIR(0, 0), one_in(4) ? A_WIDTH : A_FLAG, A_FLAG)
#define SELDOM an_integer(0, one_in(3))
#define RECURRENT \
    OPTIONS(gdnn_recurrent_options, an_integer(0, 2), SELDOM, SELDOM, A_FLAG, an_integer(0, one_in(8)))

MAKE(LEAVES, gdnn_dense, A_CONTEXT, A_WIDTH, A_WIDTH, OPTIONS(gdnn_dense_options, A_FLAG))
MAKE(LEAVES, gdnn_relu, A_CONTEXT)
MAKE(LEAVES, gdnn_sigmoid, A_CONTEXT)
MAKE(LEAVES, gdnn_tanh, A_CONTEXT)
MAKE(LEAVES, gdnn_softmax, A_CONTEXT)
MAKE(LEAVES, gdnn_log_softmax, A_CONTEXT)
MAKE(LEAVES, gdnn_leaky_relu, A_CONTEXT, a_real(0, 1))
MAKE(LEAVES, gdnn_elu, A_CONTEXT, a_real(0.5, 2))
MAKE(LEAVES, gdnn_gelu, A_CONTEXT)
MAKE(LEAVES, gdnn_gelu_tanh, A_CONTEXT)
MAKE(LEAVES, gdnn_silu, A_CONTEXT)
MAKE(LEAVES, gdnn_softplus, A_CONTEXT)
MAKE(LEAVES, gdnn_dropout, A_CONTEXT, a_real(0, 1))
MAKE(LEAVES, gdnn_batch_norm, A_CONTEXT, A_WIDTH, NORM)
MAKE(LEAVES, gdnn_layer_norm, A_CONTEXT, A_WIDTH, NORM)
MAKE(LEAVES, gdnn_rms_norm, A_CONTEXT, A_WIDTH, NORM)
MAKE(LEAVES, gdnn_group_norm, A_CONTEXT, A_SIZE, A_WIDTH, NORM)
MAKE(LEAVES, gdnn_scale_shift, A_CONTEXT, A_WIDTH)
MAKE(LEAVES, gdnn_embedding, A_CONTEXT, A_WIDTH, A_WIDTH,
     OPTIONS(gdnn_embedding_options, A_FLAG, an_integer(0, 0)))
MAKE(LEAVES, gdnn_add, A_CONTEXT)
MAKE(LEAVES, gdnn_multiply, A_CONTEXT)
MAKE(LEAVES, gdnn_concatenate, A_CONTEXT, AN_AXIS)
MAKE(LEAVES, gdnn_slice, A_CONTEXT, AN_AXIS, an_integer(-1, 0), A_SIZE)
MAKE(LEAVES, gdnn_reshape, A_CONTEXT, an_int32(1, 3), some_sizes((gdnn_shape){2, {-1, scene.width}}))
MAKE(LEAVES, gdnn_flatten, A_CONTEXT, an_int32(0, 1), exactly(-1))
MAKE(LEAVES, gdnn_permute, A_CONTEXT, exactly(scene.rank),
     OR_NULL(((int32_t[GDNN_MAX_RANK + 1]){exactly(1), exactly(0), exactly(2), 3, 4, 5, 6, 7, 8})))

MAKE(LEAVES, gdnn_conv1d, at_rank(3), A_WIDTH, A_WIDTH, A_SIZE, CONV)
MAKE(LEAVES, gdnn_conv2d, at_rank(4), A_WIDTH, A_WIDTH, an_integer(1, 3), an_integer(1, 3), CONV)
MAKE(LEAVES, gdnn_conv_transpose1d, at_rank(3), A_WIDTH, A_WIDTH, A_SIZE, CONV)
MAKE(LEAVES, gdnn_conv_transpose2d, at_rank(4), A_WIDTH, A_WIDTH, A_SIZE, A_SIZE, CONV)
MAKE(LEAVES, gdnn_max_pool1d, at_rank(3), A_SIZE, POOL)
MAKE(LEAVES, gdnn_max_pool2d, at_rank(4), A_SIZE, A_SIZE, POOL)
MAKE(LEAVES, gdnn_avg_pool1d, at_rank(3), A_SIZE, POOL)
MAKE(LEAVES, gdnn_avg_pool2d, at_rank(4), A_SIZE, A_SIZE, POOL)
MAKE(LEAVES, gdnn_adaptive_avg_pool1d, at_rank(3), A_WIDTH)
MAKE(LEAVES, gdnn_adaptive_avg_pool2d, at_rank(4), A_SIZE, A_WIDTH)
MAKE(LEAVES, gdnn_upsample, at_rank(3 + one_in(2)), A_SIZE)

MAKE(LEAVES, gdnn_rnn, at_rank(3), A_WIDTH, A_WIDTH, RECURRENT)
MAKE(LEAVES, gdnn_lstm, at_rank(3), A_WIDTH, A_WIDTH, RECURRENT)
MAKE(LEAVES, gdnn_gru, at_rank(3), A_WIDTH, A_WIDTH, RECURRENT)
MAKE(LEAVES, gdnn_last_step, at_rank(3))
MAKE(LEAVES, gdnn_attention, at_rank(3), A_WIDTH, A_SIZE,
     OPTIONS(gdnn_attention_options, A_FLAG, SELDOM, SELDOM, A_FLAG))
MAKE(LEAVES, gdnn_learned_positions, at_rank(3), A_WIDTH, A_WIDTH)
MAKE(LEAVES, gdnn_sinusoidal_positions, at_rank(3))

/* Its callbacks are written for one parameter, so any other count is out of range. */
RULE(gdnn_custom_layer, NOTHING, LEAVES) {
    const gdnn_custom_layer_options *options = layer_callbacks();
    const int32_t count = slips() ? ONE_OF(int32_t, INT32_MIN, -1, GDNN_MAX_PORTS + 1) : 1;
    const char *name = a_text("gain");
    const gdnn_tensor *values = some_reals((gdnn_shape){(int32_t)draw_below(3), {2, 3}});
    gdnn_layer *made = gdnn_custom_layer(A_CONTEXT, count, OR_NULL(&name), OR_NULL(&values), options);
    scene.releases_owed += made && options->struct_size >= sizeof *options;
    return (outcome){A_CONTEXT, .made = made};
}

#define A_LAYER_KEY exactly(ONE_OF(int32_t, GDNN_EPSILON, GDNN_MOMENTUM, GDNN_DROPOUT_RATE))
CALL(SETTINGS, gdnn_layer_set, A_LEAF, A_LAYER_KEY, a_real(0, 1))
CALL(NOTHING, gdnn_layer_get, A_LEAF, A_LAYER_KEY, PLACE_FOR(double))
MAKE(LEAVES, gdnn_layer_retain, (gdnn_layer *)OR_NULL(any_handle(LEAVES)))
FREE(one_in(2) ? LEAVES : CONTAINERS, gdnn_layer_free)

/* A graph's layers are named a, b, ... Each reads the one before, and the input z if it takes two. */
static const char *next_name(const gdnn_layer *container) {
    return a_text((const char *[]){"a", "b", "c", "d"}[container ? container->child_count % 4 : 0]);
}

RULE(gdnn_connect, STEP, NO_HANDLE) {
    static const char *const sources[][2] = {{"x", "x, z"}, {"a", "a, z"}, {"b", "b, a"}};
    gdnn_layer *graph = A_CONTAINER, *layer = slips() ? any_handle(CONTAINERS) : A_LEAF;
    const char *list = sources[graph ? graph->child_count % 3 : 0][layer && layer->traits.least_inputs > 1];
    return (outcome){graph,
                     .status = gdnn_connect(graph, next_name(graph), gdnn_layer_retain(layer), a_text(list))};
}

#define A_CHILD gdnn_layer_retain(slips() ? any_handle(CONTAINERS) : A_LEAF)
MAKE(CONTAINERS, gdnn_sequential, A_CONTEXT)
MAKE(CONTAINERS, gdnn_residual, A_CONTEXT)
MAKE(CONTAINERS, gdnn_graph, A_CONTEXT, a_text("x, z"), a_text(one_in(3) ? "a, b" : "b"))
CALL(STEP, gdnn_append, A_CONTAINER, A_CHILD)
CALL(STEP, gdnn_append_named, A_CONTAINER, next_name(first), A_CHILD)

#define A_PATTERN a_text(ONE_OF(const char *, "*", "0", "*weight", "?.bias, a"))
MAKE(CONTAINERS, gdnn_clone, A_CONTEXT, A_MODEL)
CALL(WEIGHTS | BUFFERS, gdnn_blend, A_MODEL, any_handle(CONTAINERS), one_in(3) ? 1 : a_real(0, 1))
CALL(SETTINGS | GRADIENTS, gdnn_freeze, A_MODEL, A_PATTERN, an_int32(0, 1))
CALL(WEIGHTS, gdnn_initialize, A_MODEL, A_PATTERN, an_int32(GDNN_INIT_DEFAULT, GDNN_INIT_NORMAL),
     a_real(0, 2))

/* A parameter or buffer of the model, and the shape of them all. */
typedef struct part {
    const char *name;
    gdnn_shape shape, flat;
} part;

static part a_part_of(gdnn_layer *model) {
    gdnn_catalog *catalog = model ? gdnn_catalog_create(ctx, model) : NULL;
    part p = {"weight", scene_shape(), {1, {catalog ? catalog->weight_count : 0}}};
    if (catalog && catalog->entry_count) {
        const gdnn_entry *entry = &catalog->entries[draw_below(catalog->entry_count)];
        p.name = host_copy(entry->name, strlen(entry->name) + 1);
        p.shape = entry->parameter->shape;
    }
    gdnn_catalog_free(ctx, catalog);
    return p;
}

#define BY_NAME(effects, function, tensor)                                                   \
    RULE(function, effects, NO_HANDLE) {                                                     \
        gdnn_layer *model = A_MODEL;                                                         \
        const part p = a_part_of(model);                                                     \
        return (outcome){model, .status = function(model, a_text(p.name), tensor(p.shape))}; \
    }

CALL(NOTHING, gdnn_parameter_count, A_MODEL, PLACE_FOR(int64_t))
CALL(NOTHING, gdnn_parameter_name, A_MODEL, an_integer(0, 2), PLACE_FOR(const char *))
CALL(NOTHING, gdnn_weight_count, A_MODEL, PLACE_FOR(int64_t))
BY_NAME(OUTPUTS, gdnn_read_parameter, an_output)
BY_NAME(WEIGHTS | BUFFERS, gdnn_write_parameter, some_reals)
BY_NAME(OUTPUTS, gdnn_read_gradient, an_output)
BY_NAME(GRADIENTS, gdnn_write_gradient, some_reals)
CALL(OUTPUTS, gdnn_read_flat_parameters, A_MODEL, an_output(a_part_of(first).flat))
CALL(WEIGHTS, gdnn_write_flat_parameters, A_MODEL, some_reals(a_part_of(first).flat))
CALL(OUTPUTS, gdnn_read_flat_gradients, A_MODEL, an_output(a_part_of(first).flat))
CALL(GRADIENTS, gdnn_write_flat_gradients, A_MODEL, some_reals(a_part_of(first).flat))
CALL(GRADIENTS | BUFFERS, gdnn_discard_gradients, A_MODEL)
CALL(GRADIENTS, gdnn_clip_gradient_norm, A_MODEL, a_real(0, 2), PLACE_FOR(double))
CALL(GRADIENTS, gdnn_clip_gradient_value, A_MODEL, a_real(0, 2))

/* It takes thousands of forwards, so a large model gets a tolerance that is refused. */
RULE(gdnn_check_gradients, NOTHING, NO_HANDLE) {
    gdnn_layer *model = A_MODEL;
    gdnn_loss *loss = one_in(2) ? A_LOSS : NULL;
    const double tolerance = scene.width > 4 || a_part_of(model).flat.size[0] > 300 ? -1 : a_real(0, 1);
    const gdnn_tensor *target = loss || slips() ? some_reals(output_shape_of(A_NET, 0)) : NULL;
    return (outcome){model, .status = gdnn_check_gradients(model, loss, INPUT_COUNT(A_NET),
                                                           OR_NULL(inputs_for(A_NET)), target, tolerance,
                                                           PLACE_FOR(double))};
}
