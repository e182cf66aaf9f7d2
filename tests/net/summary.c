#include "support/tensors.h"

#include <stdlib.h>

static const char *summary_of(gdnn_net *net, const gdnn_tensor *x) {
    gdnn_tensor *text = empty_tensor();
    OK(gdnn_summary(net, 1, &x, text));
    ck_assert_int_eq(gdnn_tensor_dtype(text), GDNN_U8);
    expect_shape(text, SHAPE(strlen(gdnn_tensor_data(text)) + 1));
    return gdnn_tensor_data(text);
}

static double kibibytes(const char *summary, const char *purpose) {
    const char *line = strstr(summary, purpose);
    ck_assert_msg(line, "no %s in:\n%s", purpose, summary);
    char *unit;
    const double size = strtod(line + strlen(purpose), &unit);
    return unit[1] == 'M' ? size * 1024 : size;
}

/* The planner moves the channels, and fuses the activation and the pooling, but none of that shows. */
TEST(the_table_lists_the_layers_as_the_host_wrote_them) {
    gdnn_layer *model = KEEP(gdnn_sequential(ctx)), *block = gdnn_residual(ctx),
               *twice = gdnn_dense(ctx, 10, 10, NULL);
    gdnn_append_named(block, "norm", gdnn_batch_norm(ctx, 8, NULL));
    gdnn_append_named(model, "stem", gdnn_conv2d(ctx, 3, 8, 3, 3, NULL));
    gdnn_append(model, gdnn_relu(ctx));
    gdnn_append(model, gdnn_max_pool2d(ctx, 2, 2, NULL));
    gdnn_append_named(model, "block", block);
    gdnn_append(model, gdnn_flatten(ctx, 1, -1));
    gdnn_append_named(model, "head",
                      CHAIN(ctx, gdnn_dense(ctx, 128, 10, NULL), twice, gdnn_layer_retain(twice)));
    OK(gdnn_freeze(model, "stem", 1));
    const char *summary = summary_of(KEEP(gdnn_net_create(ctx, model)), random_tensor(SHAPE(2, 3, 10, 10)));
    const char *expected = "Layer       Kind        Output             Weights\n"
                           "-           input       (2, 3, 10, 10)           0\n"
                           "stem        conv        (2, 8, 8, 8)           224\n"
                           "1           relu        (2, 8, 8, 8)             0\n"
                           "2           max_pool    (2, 8, 4, 4)             0\n"
                           "block.norm  batch_norm  (2, 8, 4, 4)            16\n"
                           "block       residual    (2, 8, 4, 4)             0\n"
                           "4           flatten     (2, 128)                 0\n"
                           "head.0      dense       (2, 10)               1290\n"
                           "head.1      dense       (2, 10)         shared 110\n"
                           "head.2      dense       (2, 10)         shared 110\n"
                           "\n"
                           "Weights: 1640, of which 1416 are trained\n";
    ck_assert_msg(!strncmp(summary, expected, strlen(expected)), "got:\n%s", summary);
}

TEST(memory_follows_the_weights_the_frozen_marks_and_the_batch) {
    gdnn_layer *model =
        KEEP(CHAIN(ctx, gdnn_dense(ctx, 1023, 256, NULL), gdnn_tanh(ctx), gdnn_dense(ctx, 256, 16, NULL)));
    gdnn_net *net = KEEP(gdnn_net_create(ctx, model));
    OK(gdnn_freeze(model, "0", 1));
    const char *small = summary_of(net, random_tensor(SHAPE(4, 1023)));
    const char *large = summary_of(net, random_tensor(SHAPE(64, 1023)));
    ck_assert_msg(strstr(small, "parameters and buffers      1.0 MiB\n"), "got:\n%s", small);
    ck_assert_double_eq_tol(kibibytes(small, "gradients"), 257 * 16 * 4 / 1024.0, 0.05);
    ck_assert(kibibytes(large, "predicting") >= 64 * 256 * 4 / 1024.0);
    ck_assert(kibibytes(small, "predicting") < kibibytes(large, "predicting"));
    ck_assert(kibibytes(large, "predicting") < kibibytes(large, "training"));
}

TEST(a_summary_for_another_batch_leaves_the_latest_forward_alone) {
    gdnn_net *net = KEEP(gdnn_net_create(ctx, KEEP(CHAIN(ctx, gdnn_dense(ctx, 3, 3, NULL), gdnn_tanh(ctx)))));
    gdnn_tensor *x = random_tensor(SHAPE(2, 3)), *before = empty_tensor(), *after = empty_tensor();
    OK(gdnn_forward(net, x, empty_tensor()) || gdnn_backward(net, x, before));
    summary_of(net, random_tensor(SHAPE(50, 3)));
    OK(gdnn_backward(net, x, after));
    expect_equal(after, before);
}

TEST(a_name_is_printed_as_it_is) {
    gdnn_layer *model = KEEP(gdnn_sequential(ctx));
    gdnn_append_named(model, "%s%n", gdnn_relu(ctx));
    ck_assert(
        strstr(summary_of(KEEP(gdnn_net_create(ctx, model)), random_tensor(SHAPE(1))), "\n%s%n   relu"));
}

TEST(bad_arguments_are_refused) {
    gdnn_net *net = KEEP(gdnn_net_create(ctx, KEEP(gdnn_dense(ctx, 3, 3, NULL))));
    const gdnn_tensor *x = random_tensor(SHAPE(2, 3)), *wide = random_tensor(SHAPE(2, 4));
    gdnn_tensor *text = empty_tensor();
    FAILS(gdnn_summary(net, 1, &wide, text), GDNN_SHAPE_MISMATCH, "takes 3 features");
    FAILS(gdnn_summary(net, 2, &x, text), GDNN_INVALID_ARGUMENT, "1 input, got 2");
    FAILS(gdnn_summary(net, 1, &x, NULL), GDNN_INVALID_ARGUMENT, "text is NULL");
    FAILS(gdnn_summary(net, 1, &x, (gdnn_tensor *)x), GDNN_INVALID_ARGUMENT, "overlaps");
    ck_assert_int_eq(gdnn_summary(NULL, 1, &x, text), GDNN_INVALID_ARGUMENT);
    expect_shape(text, SHAPE(0));
}
