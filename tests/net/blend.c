#include "support/machine.h"
#include "support/models.h"

static const char *const names[] = {"0.weight", "0.bias",         "1.weight",
                                    "1.bias",   "1.running_mean", "1.running_var"};

/* A dense layer that is used twice, and a batch norm, with random values in all of `names`. */
static gdnn_layer *random_model(gdnn_context *context, int64_t width) {
    gdnn_layer *dense = gdnn_dense(context, width, width, NULL);
    gdnn_layer *model =
        KEEP(CHAIN(context, dense, gdnn_batch_norm(context, width, NULL), gdnn_layer_retain(dense)));
    OK(gdnn_write_parameter(model, names[0], random_tensor(SHAPE(width, width))));
    for (int i = 1; i < COUNT(names); i++)
        OK(gdnn_write_parameter(model, names[i], random_tensor(SHAPE(width))));
    return model;
}

static const double shares[] = {0, 0.005, 0.25, 1};

TEST_EACH(each_parameter_and_buffer_moves_once_by_its_share, 2 * COUNT(shares)) {
    const double share = shares[_i / 2];
    gdnn_layer *target = random_model(ctx, 19), *before = KEEP(gdnn_clone(ctx, target));
    gdnn_layer *source = random_model(_i % 2 ? KEEP(counted_context()) : ctx, 19);
    OK(gdnn_freeze(target, "*", 1)); /* as a target network is */
    OK(gdnn_blend(target, source, share));
    for (int i = 0; i < COUNT(names); i++) {
        const gdnn_tensor *actual = parameter_of(target, names[i]);
        const float *old = floats(parameter_of(before, names[i])),
                    *new = floats(parameter_of(source, names[i]));
        for (int64_t k = 0; k < gdnn_tensor_count(actual); k++)
            expect_near(floats(actual)[k], (1 - share) * old[k] + share * new[k],
                        share == 0 || share == 1 ? 0 : 2e-7, names[i], k);
    }
}

TEST(a_count_of_batches_is_copied_whole) {
    gdnn_layer *target = KEEP(gdnn_batch_norm(ctx, 2, NULL)), *source = KEEP(gdnn_clone(ctx, target));
    OK(gdnn_forward(KEEP(gdnn_net_create(ctx, source)), random_tensor(SHAPE(3, 2)), empty_tensor()));
    OK(gdnn_blend(target, source, 0));
    ck_assert(all_equal_to(parameter_of(target, "num_batches_tracked"), 0));
    OK(gdnn_blend(target, source, 0.1));
    ck_assert(all_equal_to(parameter_of(target, "num_batches_tracked"), 1));
}

TEST(the_bits_depend_on_neither_kernels_nor_threads) {
    gdnn_layer *start = random_model(ctx, 500), *source = random_model(ctx, 500);
    const gdnn_tensor *first = NULL;
    FOR_EACH_ISA(isa) {
        OK(gdnn_context_set(ctx, GDNN_THREADS, isa));
        gdnn_layer *target = KEEP(gdnn_clone(ctx, start));
        OK(gdnn_blend(target, source, 0.3));
        if (!first) first = flat_parameters(target);
        expect_equal(flat_parameters(target), first);
    }
}

TEST(a_net_sees_the_blend_and_only_the_first_allocates) {
    gdnn_layer *target = KEEP(gdnn_conv2d(ctx, 16, 16, 3, 3, NULL)),
               *source = KEEP(gdnn_conv2d(ctx, 16, 16, 3, 3, NULL));
    gdnn_net *net = KEEP(gdnn_net_create(ctx, target));
    gdnn_tensor *x = random_tensor(SHAPE(2, 16, 12, 12)), *y = empty_tensor();
    OK(gdnn_blend(target, source, 0.5));
    OK(gdnn_forward(net, x, y));
    const int64_t allocations = allocator.calls;
    OK(gdnn_blend(target, source, 1));
    ck_assert_int_eq(allocator.calls, allocations);
    FAILS(gdnn_backward(net, y, NULL), GDNN_INVALID_STATE, "weights have changed");
    OK(gdnn_predict(net, x, y));
    expect_equal(y, prediction_of(source, x));
}

/* A layer for each letter: d is dense, w a wider one, n a layer norm, b a batch norm, t a tanh, and a digit
 * repeats that layer. */
static gdnn_layer *spelled(const char *letters) {
    gdnn_layer *layers[4];
    int count = 0;
    for (; letters[count]; count++)
        switch (letters[count]) {
        case 'd': layers[count] = gdnn_dense(ctx, 3, 3, NULL); break;
        case 'w': layers[count] = gdnn_dense(ctx, 3, 4, NULL); break;
        case 'n': layers[count] = gdnn_layer_norm(ctx, 3, NULL); break;
        case 'b': layers[count] = gdnn_batch_norm(ctx, 3, NULL); break;
        case 't': layers[count] = gdnn_tanh(ctx); break;
        default: layers[count] = gdnn_layer_retain(layers[letters[count] - '0']);
        }
    return KEEP(chain(ctx, count, layers));
}

static const struct {
    const char *target, *source, *message;
} mismatches[] = {
    {"dd", "d", "the source lacks 1.weight"},
    {"d", "dd", "the target lacks 1.weight"},
    {"dd", "dtd", "the source has 2.weight where the target has 1.weight"},
    {"dd", "dw", "1.weight is (4, 3) in the source and (3, 3) in the target"},
    {"dn", "db", "1.weight belongs to batch_norm in the source and to layer_norm in the target"},
    {"d0", "dd", "1.weight is shared with 0.weight only in the target"},
    {"dd", "d0", "1.weight is shared with 0.weight only in the source"},
    {"dd0", "dd1", "2.weight is shared with 0.weight only in the target"},
};

TEST_EACH(another_structure_is_refused_before_anything_changes, COUNT(mismatches)) {
    gdnn_layer *target = spelled(mismatches[_i].target);
    const gdnn_tensor *before = flat_parameters(target);
    FAILS(gdnn_blend(target, spelled(mismatches[_i].source), 0.5), GDNN_SHAPE_MISMATCH,
          mismatches[_i].message);
    expect_equal(flat_parameters(target), before);
}

/* Their weights have one shape, but lie differently. */
TEST(self_attention_and_cross_attention_do_not_blend) {
    const gdnn_attention_options cross = {sizeof cross, .cross = 1};
    FAILS(gdnn_blend(KEEP(gdnn_attention(ctx, 4, 1, NULL)), KEEP(gdnn_attention(ctx, 4, 1, &cross)), 1),
          GDNN_SHAPE_MISMATCH, "the layers that hold in_proj_weight have different options");
}

TEST(bad_arguments_are_refused) {
    gdnn_layer *model = spelled("d");
    FAILS(gdnn_blend(model, model, 1.5), GDNN_INVALID_ARGUMENT, "share must be from 0 to 1, got 1.5");
    FAILS(gdnn_blend(model, NULL, 1), GDNN_INVALID_ARGUMENT, "the source is NULL");
    ck_assert_int_eq(gdnn_blend(NULL, model, 1), GDNN_INVALID_ARGUMENT);
}
