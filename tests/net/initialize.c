#include "core/random.h"
#include "net/draw.h"
#include "support/gain.h"
#include "support/machine.h"
#include "support/models.h"

#include <math.h>

enum { INITIALIZERS = GDNN_INIT_NORMAL + 1 };

/* Its fan-in is 40 * 15 = 600, and its fan-out 120 * 15 = 1800. */
static gdnn_layer *convolution(void) {
    return KEEP(gdnn_conv2d(ctx, 40, 120, 3, 5, NULL));
}

static double moment(const gdnn_tensor *tensor, int power) {
    double sum = 0;
    for (int64_t i = 0; i < gdnn_tensor_count(tensor); i++)
        sum += pow(floats(tensor)[i], power);
    return sum / (double)gdnn_tensor_count(tensor);
}

#define UNIFORM 1.8 /* the kurtosis */
#define NORMAL 3

static const struct {
    int32_t initializer;
    double variance, kurtosis;
} distributions[] = {
    {GDNN_INIT_DEFAULT, 1.0 / 3 / 600, UNIFORM},
    {GDNN_INIT_XAVIER_UNIFORM, 2.0 / 2400, UNIFORM},
    {GDNN_INIT_XAVIER_NORMAL, 2.0 / 2400, NORMAL},
    {GDNN_INIT_HE_UNIFORM, 2.0 / 600, UNIFORM},
    {GDNN_INIT_HE_NORMAL, 2.0 / 600, NORMAL},
    {GDNN_INIT_ORTHOGONAL, 1.0 / 600, NORMAL},
    {GDNN_INIT_NORMAL, 1, NORMAL},
};

/* With 72,000 draws, each bound is about four standard errors. */
TEST_EACH(moments_follow_the_fans_and_the_gain, 2 * COUNT(distributions)) {
    const double gain = _i % 2 ? 0.3 : 1, variance = distributions[_i / 2].variance * gain * gain;
    gdnn_layer *layer = convolution();
    OK(gdnn_initialize(layer, "weight", distributions[_i / 2].initializer, gain));
    const gdnn_tensor *weight = parameter_of(layer, "weight");
    ck_assert_double_eq_tol(moment(weight, 1) / sqrt(variance), 0, 0.015);
    ck_assert_double_eq_tol(moment(weight, 2) / variance, 1, 0.022);
    ck_assert_double_eq_tol(moment(weight, 4) / pow(moment(weight, 2), 2), distributions[_i / 2].kurtosis,
                            0.08);
}

TEST(normal_numbers_are_those_of_box_and_muller_at_any_step) {
    const gdnn_positions positions = {5, 3, 1001};
    float *normals = fenced_floats(0, positions.count);
    FOR_EACH_ISA(isa) {
        gdnn_draw_normals(isa, 9, positions, normals);
        for (int64_t i = 0; i < positions.count; i++) {
            const uint64_t bits = gdnn_random_bits(9, positions.first + i * positions.step);
            const double u = ((double)(bits >> 32) + 0.5) * 0x1p-32, v = (uint32_t)bits * 0x1p-32;
            expect_near(normals[i], sqrt(-2 * log(u)) * cos(M_PI * v), 6e-8, "normals", i);
        }
    }
}

static const int64_t matrices[][2] = {{1, 1}, {1, 9}, {9, 1}, {16, 16}, {20, 50}, {50, 20}, {131, 131}};

TEST_EACH(the_fewer_of_rows_and_columns_are_orthogonal, COUNT(matrices)) {
    const int64_t rows = matrices[_i][0], columns = matrices[_i][1];
    gdnn_layer *layer = KEEP(gdnn_dense(ctx, columns, rows, NULL));
    OK(gdnn_initialize(layer, "*", GDNN_INIT_ORTHOGONAL, 2));
    const float *w = floats(parameter_of(layer, "weight"));
    const bool in_rows = rows <= columns;
    const int64_t count = in_rows ? rows : columns, length = in_rows ? columns : rows;
    const int64_t between = in_rows ? columns : 1, along = in_rows ? 1 : columns;
    for (int64_t i = 0; i < count; i++)
        for (int64_t j = 0; j <= i; j++) {
            double dot = 0;
            for (int64_t k = 0; k < length; k++)
                dot += (double)w[i * between + k * along] * w[j * between + k * along];
            expect_near(dot, i == j ? 4 : 0, 3e-6, "a product", i * count + j);
        }
}

/* A QR that ignores the signs on its diagonal gives means of about a half. */
TEST(orthogonal_matrices_favour_no_direction) {
    gdnn_layer *layer = KEEP(gdnn_dense(ctx, 3, 3, NULL));
    gdnn_tensor *weight = empty_tensor();
    double means[9] = {0}, squares[9] = {0};
    const int draws = 2000;
    for (int draw = 0; draw < draws; draw++) {
        if (gdnn_initialize(layer, "weight", GDNN_INIT_ORTHOGONAL, 1) ||
            gdnn_read_parameter(layer, "weight", weight))
            ck_abort_msg("%s", gdnn_error_message(ctx));
        for (int i = 0; i < 9; i++) {
            means[i] += floats(weight)[i] / draws;
            squares[i] += floats(weight)[i] * floats(weight)[i] / draws;
        }
    }
    for (int i = 0; i < 9; i++) {
        ck_assert_double_eq_tol(means[i], 0, 0.05);
        ck_assert_double_eq_tol(squares[i], 1.0 / 3, 0.03);
    }
}

static gdnn_tensor *drawn(gdnn_layer *layer, int64_t seed, int32_t initializer) {
    OK(gdnn_context_set(ctx, GDNN_SEED, seed));
    OK(gdnn_initialize(layer, "*", initializer, 1));
    return flat_parameters(layer);
}

TEST_EACH(the_seed_alone_decides_the_bits, INITIALIZERS) {
    gdnn_layer *layer = convolution();
    const gdnn_tensor *first = drawn(layer, 7, _i);
    prediction_of(layer, random_tensor(SHAPE(1, 40, 3, 5))); /* which makes room for threads */
    ck_assert_int_eq(same_floats(drawn(layer, 8, _i), first), _i == GDNN_INIT_CONSTANT);
    FOR_EACH_ISA(isa) {
        OK(gdnn_context_set(ctx, GDNN_THREADS, isa));
        expect_equal(drawn(layer, 7, _i), first);
    }
}

TEST(each_call_and_each_parameter_draws_its_own_numbers) {
    gdnn_layer *model = KEEP(CHAIN(ctx, gdnn_dense(ctx, 4, 4, NULL), gdnn_dense(ctx, 4, 4, NULL)));
    const gdnn_tensor *first = drawn(model, 1, GDNN_INIT_NORMAL);
    ck_assert(!same_floats(parameter_of(model, "0.weight"), parameter_of(model, "1.weight")));
    OK(gdnn_initialize(model, "*", GDNN_INIT_NORMAL, 1));
    ck_assert(!same_floats(flat_parameters(model), first));
}

static const char *const names[] = {"0.weight", "0.bias", "1.weight", "1.running_var", "2.gain", "3.weight"};

/* A letter for each of `names`: d if it is drawn. */
static const struct {
    const char *pattern;
    int32_t initializer;
    const char *drawn;
} selections[] = {
    {"*", GDNN_INIT_NORMAL, "ddd-dd"},         {"*", GDNN_INIT_CONSTANT, "ddd-dd"},
    {"*", GDNN_INIT_DEFAULT, "ddd--d"},        {"*", GDNN_INIT_HE_NORMAL, "d----d"},
    {"*", GDNN_INIT_ORTHOGONAL, "d----d"},     {"*.bias, 1", GDNN_INIT_CONSTANT, "-dd---"},
    {"4", GDNN_INIT_XAVIER_UNIFORM, "d-----"}, /* the second use of layer 0 */
};

TEST_EACH(only_the_selected_parameters_are_drawn, COUNT(selections)) {
    static gain_probe probe;
    gdnn_layer *shared = gdnn_dense(ctx, 3, 3, NULL);
    gdnn_layer *model = KEEP(CHAIN(ctx, shared, gdnn_batch_norm(ctx, 3, NULL), gain_layer(ctx, &probe),
                                   gdnn_dense(ctx, 3, 3, NULL), gdnn_layer_retain(shared)));
    OK(gdnn_write_parameter(model, "1.weight", random_tensor(SHAPE(3))));
    OK(gdnn_write_parameter(model, "1.running_var", random_tensor(SHAPE(3))));
    gdnn_layer *before = KEEP(gdnn_clone(ctx, model));
    OK(gdnn_initialize(model, selections[_i].pattern, selections[_i].initializer, 0.5));
    for (int i = 0; i < COUNT(names); i++)
        ck_assert_msg(same_floats(parameter_of(model, names[i]), parameter_of(before, names[i])) ==
                          (selections[_i].drawn[i] == '-'),
                      "%s", names[i]);
}

TEST(a_constant_may_be_negative_and_outdates_a_forward) {
    gdnn_layer *layer = KEEP(gdnn_dense(ctx, 3, 5, NULL));
    gdnn_net *net = KEEP(gdnn_net_create(ctx, layer));
    gdnn_tensor *x = tensor_of((float[]){1, 2, 3}, SHAPE(1, 3)), *y = empty_tensor();
    OK(gdnn_forward(net, x, y));
    OK(gdnn_initialize(layer, "*", GDNN_INIT_CONSTANT, -0.5));
    FAILS(gdnn_backward(net, y, NULL), GDNN_INVALID_STATE, "weights have changed");
    ck_assert(all_equal_to(prediction_of(layer, x), -3.5F));
}

TEST_EACH(a_padding_row_stays_zero_where_elements_are_drawn_one_by_one, INITIALIZERS) {
    gdnn_layer *table =
        KEEP(gdnn_embedding(ctx, 4, 1, &(gdnn_embedding_options){sizeof(gdnn_embedding_options), 1, 2}));
    const float *rows = floats(drawn(table, 1, _i));
    ck_assert(rows[1] != 0 && rows[3] != 0);
    ck_assert_int_eq(rows[2] == 0, _i != GDNN_INIT_CONSTANT && _i != GDNN_INIT_ORTHOGONAL);
}

TEST(bad_arguments_are_refused_before_anything_changes) {
    gdnn_layer *norm = KEEP(gdnn_batch_norm(ctx, 3, NULL));
    FAILS(gdnn_initialize(norm, "*", INITIALIZERS, 1), GDNN_INVALID_ARGUMENT, "8 names no initializer");
    FAILS(gdnn_initialize(norm, "*", -1, 1), GDNN_INVALID_ARGUMENT, "-1 names no initializer");
    FAILS(gdnn_initialize(norm, "*", GDNN_INIT_NORMAL, -1), GDNN_INVALID_ARGUMENT, "gain");
    FAILS(gdnn_initialize(norm, "*", GDNN_INIT_CONSTANT, NAN), GDNN_INVALID_ARGUMENT, "gain");
    FAILS(gdnn_initialize(norm, "head", GDNN_INIT_NORMAL, 1), GDNN_INVALID_ARGUMENT, "\"head\" selects no");
    FAILS(gdnn_initialize(norm, NULL, GDNN_INIT_NORMAL, 1), GDNN_INVALID_ARGUMENT, "pattern is NULL");
    FAILS(gdnn_initialize(norm, "*", GDNN_INIT_HE_NORMAL, 1), GDNN_INVALID_ARGUMENT, "of rank 2 or more");
    FAILS(gdnn_initialize(norm, "running_*", GDNN_INIT_NORMAL, 1), GDNN_INVALID_ARGUMENT, "can draw");
    ck_assert_int_eq(gdnn_initialize(NULL, "*", GDNN_INIT_NORMAL, 1), GDNN_INVALID_ARGUMENT);
    ck_assert(all_equal_to(parameter_of(norm, "weight"), 1));
}
