/* The rules of nets, losses, optimizers, batches and matrix products. */
#include "hard/random_call.h"

#include "losses/loss.h"

#define INPUTS(net) INPUT_COUNT(net), OR_NULL(inputs_for(net))
#define OUTPUT_COUNT(net) A_COUNT((net) ? (net)->plan.outputs.count : 1)
#define FLAGS(flag) exactly(one_in(4) ? (flag) : 0)

/* A tensor from `make` for each of the net's outputs. */
static gdnn_tensor **for_outputs(const gdnn_net *net, gdnn_tensor *(*make)(gdnn_shape)) {
    gdnn_tensor **list = tensor_list();
    for (int32_t port = 0; port < (net ? net->plan.outputs.count : 1); port++)
        list[port] = make(output_shape_of(net, port));
    return OR_NULL(list);
}

static gdnn_tensor **input_gradients(const gdnn_net *net) {
    gdnn_tensor **list = tensor_list();
    for (int32_t port = 0; net && port < net->plan.input_count; port++)
        if (!one_in(3) && (!net->plan.nodes[port]->holds_indices || slips())) list[port] = AN_OUTPUT;
    return OR_NULL(list);
}

#define Y_SHAPE output_shape_of(A_NET, 0)

MAKE(NETS, gdnn_net_create, slips() ? (gdnn_context *)any_handle(CONTEXTS) : A_CONTEXT, A_MODEL)
FREE(NETS, gdnn_net_free)
CALL(SETTINGS, gdnn_net_set, A_NET, an_int32(GDNN_PRECISION, GDNN_CARRY_STATE),
     one_in(3) ? GDNN_BFLOAT16 : A_FLAG)
CALL(NOTHING, gdnn_net_get, A_NET, an_int32(GDNN_PRECISION, GDNN_CARRY_STATE), PLACE_FOR(int64_t))
CALL(NOTHING, gdnn_net_reserve, A_NET, INPUTS(first), FLAGS(GDNN_PREDICT_ONLY))
CALL(OUTPUTS, gdnn_summary, A_NET, INPUTS(first), AN_OUTPUT)
CALL(OUTPUTS | STATES, gdnn_predict, A_NET, *inputs_for(first), an_output(Y_SHAPE))
CALL(OUTPUTS | STATES | BUFFERS, gdnn_forward, A_NET, *inputs_for(first), an_output(Y_SHAPE))
CALL(OUTPUTS | GRADIENTS | BUFFERS, gdnn_backward, A_NET, some_reals(Y_SHAPE), one_in(2) ? AN_OUTPUT : NULL)
CALL(OUTPUTS | STATES, gdnn_predict_many, A_NET, INPUTS(first), OUTPUT_COUNT(first),
     for_outputs(first, an_output))
CALL(OUTPUTS | STATES | BUFFERS, gdnn_forward_many, A_NET, INPUTS(first), OUTPUT_COUNT(first),
     for_outputs(first, an_output), FLAGS(GDNN_EVALUATION))
CALL(OUTPUTS | GRADIENTS | BUFFERS, gdnn_backward_many, A_NET, OUTPUT_COUNT(first),
     (const gdnn_tensor *const *)for_outputs(first, some_reals), one_in(3) ? 0 : INPUT_COUNT(first),
     input_gradients(first), FLAGS(GDNN_NO_PARAMETER_GRADIENTS))

static const char *state_name(const gdnn_net *net) {
    return a_text(net && net->states.count ? net->states.list[draw_below(net->states.count)].name : "h");
}

static gdnn_shape state_shape(const gdnn_net *net) {
    if (!net || !net->states.count) return scene_shape();
    return gdnn_state_shape(net->states.list->op->config, scene.batch);
}

CALL(STATES, gdnn_reset_state, A_NET)
CALL(OUTPUTS, gdnn_read_state, A_NET, state_name(first), an_output(state_shape(first)))
CALL(STATES, gdnn_write_state, A_NET, state_name(first), some_reals(state_shape(first)))

static gdnn_tensor *labels_for(gdnn_shape y, int32_t axis) {
    if (axis < 0 || axis >= y.rank) return NULL;
    const int64_t classes = y.size[axis];
    memmove(y.size + axis, y.size + axis + 1, (--y.rank - axis) * sizeof *y.size);
    return some_indices(y, classes);
}

static gdnn_tensor *target_for(const gdnn_loss *loss, gdnn_shape y) {
    const double axis = loss ? gdnn_loss_setting(loss, GDNN_CLASS_AXIS) : 0;
    return axis && !one_in(4) ? labels_for(y, (int32_t)(axis < 0 ? axis + y.rank : axis)) : some_reals(y);
}

static gdnn_tensor *weights_for(gdnn_shape y) {
    return one_in(2) ? some_reals((gdnn_shape){1, {y.size[0]}}) : NULL;
}

RULE(gdnn_custom_loss, NOTHING, LOSSES) {
    const gdnn_custom_loss_options *options = loss_callbacks();
    gdnn_loss *made = gdnn_custom_loss(A_CONTEXT, options);
    scene.releases_owed += made && options->struct_size >= sizeof *options;
    return (outcome){A_CONTEXT, .made = made};
}

#define A_LOSS_KEY an_int32(GDNN_REDUCTION, GDNN_CLASS_AXIS)
#define A_SETTING (one_in(2) ? a_real(0, 1) : (double)an_integer(-1, 1))
#define DY (one_in(4) ? NULL : an_output(Y_SHAPE))
#define SOME_CONTEXT ((gdnn_context *)(one_in(4) ? any_handle(CONTEXTS) : A_CONTEXT))

MAKE(LOSSES, gdnn_mse, SOME_CONTEXT)
MAKE(LOSSES, gdnn_l1, SOME_CONTEXT)
MAKE(LOSSES, gdnn_huber, SOME_CONTEXT)
MAKE(LOSSES, gdnn_binary_cross_entropy, SOME_CONTEXT)
MAKE(LOSSES, gdnn_cross_entropy, SOME_CONTEXT)
FREE(LOSSES, gdnn_loss_free)
CALL(SETTINGS, gdnn_write_class_weights, A_LOSS, some_reals((gdnn_shape){1, {scene.width}}))
CALL(SETTINGS, gdnn_loss_set, A_LOSS, A_LOSS_KEY, A_SETTING)
CALL(NOTHING, gdnn_loss_get, A_LOSS, A_LOSS_KEY, PLACE_FOR(double))
CALL(OUTPUTS, gdnn_loss_eval, A_LOSS, some_reals(Y_SHAPE), target_for(first, Y_SHAPE), PLACE_FOR(double), DY)
CALL(OUTPUTS, gdnn_loss_eval_weighted, A_LOSS, some_reals(Y_SHAPE), target_for(first, Y_SHAPE),
     weights_for(Y_SHAPE), PLACE_FOR(double), DY)
CALL(OUTPUTS, gdnn_argmax, some_reals(Y_SHAPE), AN_OUTPUT)
CALL(NOTHING, gdnn_accuracy, some_reals(scene_shape()), labels_for(scene_shape(), scene.rank - 1),
     PLACE_FOR(double))

#define TRAINED (A_NET && !one_in(4) ? A_NET->layer : A_MODEL)
#define A_RATE a_real(0, 0.1)
#define A_STEP an_integer(0, 20)
#define AN_OPTIMIZER_KEY an_int32(GDNN_LEARNING_RATE, GDNN_RATE_SCALE)

MAKE(OPTIMIZERS, gdnn_sgd, SOME_CONTEXT, TRAINED, A_RATE)
MAKE(OPTIMIZERS, gdnn_adagrad, SOME_CONTEXT, TRAINED, A_RATE)
MAKE(OPTIMIZERS, gdnn_rmsprop, SOME_CONTEXT, TRAINED, A_RATE)
MAKE(OPTIMIZERS, gdnn_adadelta, SOME_CONTEXT, TRAINED, A_RATE)
MAKE(OPTIMIZERS, gdnn_adam, SOME_CONTEXT, TRAINED, A_RATE)
MAKE(OPTIMIZERS, gdnn_adamw, SOME_CONTEXT, TRAINED, A_RATE)
MAKE(OPTIMIZERS, gdnn_lion, SOME_CONTEXT, TRAINED, A_RATE)
MAKE(OPTIMIZERS, gdnn_muon, SOME_CONTEXT, TRAINED, A_RATE)
FREE(OPTIMIZERS, gdnn_optimizer_free)
CALL(SETTINGS, gdnn_optimizer_set, AN_OPTIMIZER, AN_OPTIMIZER_KEY, A_SETTING)
CALL(NOTHING, gdnn_optimizer_get, AN_OPTIMIZER, AN_OPTIMIZER_KEY, PLACE_FOR(double))
CALL(SETTINGS, gdnn_optimizer_set_for, AN_OPTIMIZER, a_text("*weight"),
     exactly(one_in(2) ? GDNN_RATE_SCALE : GDNN_WEIGHT_DECAY), a_real(0, 2))
CALL(SETTINGS, gdnn_schedule_step, AN_OPTIMIZER, A_STEP, A_RATE, an_integer(1, 5), a_real(0, 1))
CALL(SETTINGS, gdnn_schedule_exponential, AN_OPTIMIZER, A_STEP, A_RATE, a_real(0, 1))
CALL(SETTINGS, gdnn_schedule_cosine, AN_OPTIMIZER, A_STEP, A_RATE, A_STEP, an_integer(0, 3), A_RATE)
CALL(SETTINGS, gdnn_schedule_one_cycle, AN_OPTIMIZER, A_STEP, A_RATE, A_STEP)
CALL(SETTINGS, gdnn_schedule_plateau, AN_OPTIMIZER, a_real(-1, 1), a_real(0, 1), an_integer(0, 1))

#define TARGET target_for(A_LOSS, Y_SHAPE)

CALL(STEP, gdnn_optimizer_step, AN_OPTIMIZER)
CALL(STEP, gdnn_train_step, A_NET, A_LOSS, AN_OPTIMIZER, *inputs_for(first), TARGET, PLACE_FOR(double))
CALL(STEP, gdnn_train_step_many, A_NET, A_LOSS, AN_OPTIMIZER, INPUTS(first), TARGET, weights_for(Y_SHAPE),
     PLACE_FOR(double))
CALL(STEP | FAILURE_DISCARDS, gdnn_distributed_train_step, A_NET, A_LOSS, AN_OPTIMIZER, INPUTS(first), TARGET,
     weights_for(Y_SHAPE), PLACE_FOR(double))
CALL(STEP | FAILURE_DISCARDS, gdnn_distributed_step, AN_OPTIMIZER, a_real(1, 9))

RULE(gdnn_distribute, STEP, NO_HANDLE) {
    const gdnn_distribute_options *options = lone_rank();
    const gdnn_status status = gdnn_distribute(AN_OPTIMIZER, A_NET, AN_ORDER, options);
    scene.releases_owed += !status && options->struct_size >= sizeof *options;
    return (outcome){AN_OPTIMIZER, .status = status};
}

#define EXAMPLES 7
#define AN_ORDER_KEY an_int32(GDNN_POSITION, GDNN_SHUFFLE_SEED)

static gdnn_tensor *some_examples(void) {
    const gdnn_shape shape = {1 + (int32_t)draw_below(2), {EXAMPLES, scene.width}};
    return one_in(2) ? some_reals(shape) : some_indices(shape, 256);
}

MAKE(ORDERS, gdnn_batches_create, SOME_CONTEXT, an_integer(EXAMPLES, EXAMPLES), an_integer(1, 9))
FREE(ORDERS, gdnn_batches_free)
CALL(SETTINGS, gdnn_batches_set, AN_ORDER, AN_ORDER_KEY, A_FLAG)
CALL(NOTHING, gdnn_batches_get, AN_ORDER, AN_ORDER_KEY, PLACE_FOR(int64_t))
CALL(SETTINGS, gdnn_batches_shard, AN_ORDER, an_integer(0, 2), an_integer(2, 9))
CALL(SETTINGS, gdnn_batches_next, AN_ORDER)
CALL(OUTPUTS, gdnn_batches_gather, AN_ORDER, some_examples(), AN_OUTPUT)
CALL(OUTPUTS, gdnn_batches_gather_scaled, AN_ORDER, some_examples(), a_real(0, 1), a_real(-1, 1), AN_OUTPUT)

/* Memory that holds the matrix, or NULL if it is vast. */
static float *a_matrix(int64_t rows, int64_t columns, int64_t leading) {
    const double count = rows > 0 && columns > 0 ? (double)(rows - 1) * (double)leading + (double)columns : 0;
    return count >= 0 && count < 1e5 ? OR_NULL(host_block((size_t)count * sizeof(float))) : NULL;
}

RULE(gdnn_sgemm, NOTHING, NO_HANDLE) {
    const int32_t trans_a = an_int32(0, 1), trans_b = an_int32(0, 1);
    const int64_t m = an_integer(0, 20), n = an_integer(0, 20), k = an_integer(0, 20);
    const int64_t lda = an_integer(20, 22), ldb = an_integer(20, 22), ldc = an_integer(20, 22);
    float *a = a_matrix(trans_a ? k : m, trans_a ? m : k, lda), *c = a_matrix(m, n, ldc);
    float *b = a_matrix(trans_b ? n : k, trans_b ? k : n, ldb);
    const float alpha = ONE_OF(float, 0, 1, -2, __builtin_nanf("")), beta = ONE_OF(float, 0, 1, 0.5F);
    return (outcome){A_CONTEXT, .status = gdnn_sgemm(A_CONTEXT, trans_a, trans_b, m, n, k, alpha, a, lda, b,
                                                     ldb, beta, c, ldc)};
}
