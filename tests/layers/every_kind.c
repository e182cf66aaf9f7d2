/* What holds for a layer of any kind. */
#include "layers/passes.h"

#define MOST_INPUTS 2

/* Makes a layer for inputs of (batch, 4, 6). A `struct_size` other than 0 replaces that of its options. */
typedef gdnn_layer *layer_maker(gdnn_context *context, uint64_t struct_size);

#define MAKER(name, call)                                                  \
    static gdnn_layer *name(gdnn_context *context, uint64_t struct_size) { \
        return call;                                                       \
    }
#define OPTIONS(family, ...)                                                                                \
    (&(gdnn_##family##_options){.struct_size = struct_size ? struct_size : sizeof(gdnn_##family##_options), \
                                __VA_ARGS__})

MAKER(dense, gdnn_dense(context, 6, 20, OPTIONS(dense)))
MAKER(embedding, gdnn_embedding(context, 9, 3, OPTIONS(embedding)))
MAKER(conv, gdnn_conv1d(context, 4, 5, 3, OPTIONS(conv)))
MAKER(conv_transpose, gdnn_conv_transpose1d(context, 4, 5, 3, OPTIONS(conv)))
MAKER(batch_norm, gdnn_batch_norm(context, 4, OPTIONS(norm)))
MAKER(group_norm, gdnn_group_norm(context, 2, 4, OPTIONS(norm)))
MAKER(layer_norm, gdnn_layer_norm(context, 6, OPTIONS(norm)))
MAKER(rms_norm, gdnn_rms_norm(context, 6, OPTIONS(norm)))
MAKER(rnn, gdnn_rnn(context, 6, 3, OPTIONS(recurrent, .no_bias = 1)))
MAKER(lstm, gdnn_lstm(context, 6, 3, OPTIONS(recurrent, .layers = 2, .bidirectional = 1)))
MAKER(gru, gdnn_gru(context, 6, 3, OPTIONS(recurrent, .layers = 3)))
MAKER(attention, gdnn_attention(context, 6, 2, OPTIONS(attention, .causal = 1)))
MAKER(cross_attention, gdnn_attention(context, 6, 2, OPTIONS(attention, .cross = 1, .no_bias = 1)))
MAKER(max_pool, gdnn_max_pool1d(context, 2, OPTIONS(pool)))
MAKER(avg_pool, gdnn_avg_pool1d(context, 2, OPTIONS(pool)))
MAKER(adaptive_avg_pool, gdnn_adaptive_avg_pool1d(context, 4))
MAKER(upsample, gdnn_upsample(context, 2))
MAKER(learned_positions, gdnn_learned_positions(context, 5, 6))
MAKER(sinusoidal_positions, gdnn_sinusoidal_positions(context))
MAKER(last_step, gdnn_last_step(context))
MAKER(scale_shift, gdnn_scale_shift(context, 4))
MAKER(gelu, gdnn_gelu(context))
MAKER(softmax, gdnn_softmax(context))
MAKER(log_softmax, gdnn_log_softmax(context))
MAKER(dropout, gdnn_dropout(context, 0))
MAKER(add, gdnn_add(context))
MAKER(multiply, gdnn_multiply(context))
MAKER(concatenate, gdnn_concatenate(context, 1))
MAKER(slice, gdnn_slice(context, -1, 1, 2))
MAKER(permute, gdnn_permute(context, 3, (int32_t[]){0, 2, 1}))
MAKER(reshape, gdnn_reshape(context, SHAPE(-1, 2, 12)))
MAKER(flatten, gdnn_flatten(context, 1, -1))

static const struct {
    layer_maker *make;
    bool takes_options, takes_two, takes_indices;
} kinds[] = {
    {dense, .takes_options = true},
    {embedding, .takes_options = true, .takes_indices = true},
    {conv, .takes_options = true},
    {conv_transpose, .takes_options = true},
    {batch_norm, .takes_options = true},
    {group_norm, .takes_options = true},
    {layer_norm, .takes_options = true},
    {rms_norm, .takes_options = true},
    {rnn, .takes_options = true},
    {lstm, .takes_options = true},
    {gru, .takes_options = true},
    {attention, .takes_options = true},
    {cross_attention, .takes_options = true, .takes_two = true},
    {max_pool, .takes_options = true},
    {avg_pool, .takes_options = true},
    {.make = adaptive_avg_pool},
    {.make = upsample},
    {.make = learned_positions},
    {.make = sinusoidal_positions},
    {.make = last_step},
    {.make = scale_shift},
    {.make = gelu},
    {.make = softmax},
    {.make = log_softmax},
    {.make = dropout},
    {add, .takes_two = true},
    {multiply, .takes_two = true},
    {concatenate, .takes_two = true},
    {.make = slice},
    {.make = permute},
    {.make = reshape},
    {.make = flatten},
};

TEST_EACH(a_null_context_or_options_of_a_wrong_size_give_no_layer, COUNT(kinds)) {
    ck_assert_ptr_null(kinds[_i].make(NULL, 0));
    if (kinds[_i].takes_options) REFUSED(kinds[_i].make(ctx, 3), GDNN_INVALID_ARGUMENT, "struct_size");
}

TEST_EACH(a_constructor_that_runs_out_of_memory_says_so, COUNT(kinds)) {
    gdnn_layer *layer = NULL;
    for (int turn = 0; !layer; turn++) {
        gdnn_error_clear(ctx);
        allocator.fail_at = allocator.calls + turn;
        layer = kinds[_i].make(ctx, 0);
        ck_assert_int_eq(gdnn_error_status(ctx), layer ? GDNN_OK : GDNN_OUT_OF_MEMORY);
    }
    gdnn_layer_free(layer);
}

/* A layer with random parameters, and a net that has run forward on it. */
typedef struct trial {
    gdnn_layer *layer;
    gdnn_net *net;
    int32_t input_count, real_inputs;
    const gdnn_tensor *x[MOST_INPUTS], *dy;
    gdnn_tensor *dx[MOST_INPUTS];
} trial;

static void run_forward(trial *t, int64_t batch, int32_t flags) {
    for (int32_t i = 0; i < t->input_count; i++)
        t->x[i] = t->real_inputs ? random_tensor(SHAPE(batch, 4, 6)) : random_indices(9, SHAPE(batch, 4, 6));
    gdnn_tensor *y = empty_tensor();
    OK(gdnn_forward_many(t->net, t->input_count, t->x, 1, &y, flags));
    t->dy = random_like(y);
}

static trial start(int row, int32_t flags) {
    trial t = {KEEP(kinds[row].make(ctx, 0)), .input_count = 1 + kinds[row].takes_two};
    t.real_inputs = kinds[row].takes_indices ? 0 : t.input_count;
    OK(gdnn_write_flat_parameters(t.layer, random_like(flat_parameters(t.layer))));
    t.net = KEEP(gdnn_net_create(ctx, t.layer));
    run_forward(&t, 3, flags);
    return t;
}

#define ALL_INPUTS (~0U)

/* Starts the parameters' gradients afresh. `wanted` has a bit for each input. */
static void run_backward(trial *t, unsigned wanted, int32_t flags) {
    for (int32_t i = 0; i < t->real_inputs; i++)
        t->dx[i] = wanted >> i & 1 ? empty_tensor() : NULL;
    OK(gdnn_discard_gradients(t->layer));
    OK(gdnn_backward_many(t->net, 1, &t->dy, t->input_count, t->dx, flags));
}

static int32_t flags_of_run(int run) {
    return run % 2 ? GDNN_EVALUATION : 0;
}

TEST_EACH(an_input_has_the_same_gradient_when_no_other_is_wanted, 2 * COUNT(kinds)) {
    trial t = start(_i / 2, flags_of_run(_i));
    run_backward(&t, ALL_INPUTS, 0);
    const trial whole = t;
    for (int32_t i = 0; i < t.real_inputs; i++) {
        run_backward(&t, 1U << i, GDNN_NO_PARAMETER_GRADIENTS);
        expect_equal(t.dx[i], whole.dx[i]);
        ck_assert(all_equal_to(flat_gradients(t.layer), 0));
    }
}

static double sum_of_magnitudes(const gdnn_tensor *tensor) {
    double sum = 0;
    for (int64_t i = 0; i < gdnn_tensor_count(tensor); i++)
        sum += fabsf(floats(tensor)[i]);
    return sum;
}

/* Leaves the buffers alone, whose freezing would change what batch norm computes. */
static void freeze_parameters(gdnn_layer *layer, int64_t count, int32_t frozen) {
    for (int64_t i = 0; i < count; i++) {
        const char *name;
        OK(gdnn_parameter_name(layer, i, &name) || gdnn_freeze(layer, name, frozen));
    }
}

TEST_EACH(a_parameter_has_the_same_gradient_when_the_rest_are_frozen, 2 * COUNT(kinds)) {
    trial t = start(_i / 2, flags_of_run(_i));
    int64_t count;
    OK(gdnn_parameter_count(t.layer, &count));
    for (int64_t i = 0; i < count; i++) {
        const char *name;
        OK(gdnn_parameter_name(t.layer, i, &name));
        freeze_parameters(t.layer, count, 0);
        run_backward(&t, ALL_INPUTS, 0);
        const gdnn_tensor *expected = gradient_of(t.layer, name);
        ck_assert_msg(!all_equal_to(expected, 0), "%s has no gradient", name);
        freeze_parameters(t.layer, count, 1);
        OK(gdnn_freeze(t.layer, name, 0));
        run_backward(&t, 0, 0);
        expect_equal(gradient_of(t.layer, name), expected);
        ck_assert(sum_of_magnitudes(flat_gradients(t.layer)) == sum_of_magnitudes(expected));
    }
}

TEST_EACH(an_empty_batch_gives_zeros_in_place_of_the_last_gradients, COUNT(kinds)) {
    trial t = start(_i, 0);
    run_backward(&t, ALL_INPUTS, 0);
    run_forward(&t, 0, GDNN_EVALUATION); /* batch norm cannot train on it */
    run_backward(&t, ALL_INPUTS, 0);
    ck_assert_int_eq(gdnn_tensor_shape(t.dy)[0], 0);
    for (int32_t i = 0; i < t.real_inputs; i++)
        expect_shape(t.dx[i], SHAPE(0, 4, 6));
    ck_assert(all_equal_to(flat_gradients(t.layer), 0));
}
