#include "layers/passes.h"
#include "optim/optimizer.h"

#include <sys/mman.h>
#include <unistd.h>

static gdnn_layer *padded(gdnn_context *context, int64_t count, int64_t width, int64_t row) {
    return gdnn_embedding(context, count, width,
                          &(gdnn_embedding_options){sizeof(gdnn_embedding_options), 1, row});
}

static int32_t *integers(const gdnn_tensor *tensor) {
    return gdnn_tensor_data(tensor);
}

static gdnn_tensor *indices_as(int32_t dtype, const int64_t *values, int32_t rank, const int64_t *shape) {
    gdnn_tensor *tensor = KEEP(gdnn_tensor_create(ctx, dtype, rank, shape));
    int64_t count = 1;
    for (int32_t axis = 0; axis < rank; axis++)
        count *= shape[axis];
    for (int64_t i = 0; i < count; i++) {
        if (dtype == GDNN_I32) integers(tensor)[i] = (int32_t)values[i];
        if (dtype == GDNN_I64) ((int64_t *)gdnn_tensor_data(tensor))[i] = values[i];
        if (dtype == GDNN_U8) ((uint8_t *)gdnn_tensor_data(tensor))[i] = (uint8_t)values[i];
    }
    return tensor;
}

static const int32_t index_types[] = {GDNN_I32, GDNN_I64, GDNN_U8};

TEST_EACH(indices_of_each_type_and_rank_give_their_rows, COUNT(index_types)) {
    static const int64_t rows[] = {200, 0, 7, 7, 128, 1};
    gdnn_layer *layer = KEEP(gdnn_embedding(ctx, 201, 5, NULL));
    gdnn_net *net = KEEP(gdnn_net_create(ctx, layer));
    gdnn_tensor *table = flat_parameters(layer), *y = empty_tensor();
    for (int32_t rank = 0; rank <= 3; rank++) {
        int64_t shape[] = {2, 1, 3, 0};
        OK(gdnn_predict(net, indices_as(index_types[_i], rows, rank, shape), y));
        shape[rank] = 5;
        expect_shape(y, rank + 1, shape);
        for (int64_t i = 0; i < gdnn_tensor_count(y); i++)
            expect_near(floats(y)[i], floats(table)[rows[i / 5] * 5 + i % 5], 0, "y", i);
    }
}

static const struct bad_index {
    int32_t dtype;
    int64_t value;
    const char *words;
} bad_indices[] = {
    {GDNN_I32, 10, "got 10"},
    {GDNN_I32, -1, "got -1"},
    {GDNN_I32, INT32_MIN, "got -2147483648"},
    {GDNN_I64, 10, "got 10"},
    {GDNN_I64, -100, "got -100"},
    {GDNN_I64, ((int64_t)1 << 32) + 3, "got 4294967299"}, /* would be 3 in 32 bits */
    {GDNN_U8, 10, "got 10"},
    {GDNN_U8, 255, "got 255"},
};

TEST_EACH(a_bad_index_is_refused_before_anything_changes, COUNT(bad_indices)) {
    const struct bad_index *bad = &bad_indices[_i];
    gdnn_layer *layer = KEEP(gdnn_embedding(ctx, 10, 3, NULL));
    gdnn_net *net = KEEP(gdnn_net_create(ctx, layer));
    gdnn_tensor *x = indices_as(bad->dtype, (int64_t[]){0, 9, bad->value}, SHAPE(3));
    gdnn_tensor *before = flat_parameters(layer), *y = random_tensor(SHAPE(3, 3));
    const gdnn_tensor *old_y = tensor_of(floats(y), SHAPE(3, 3));
    FAILS(gdnn_predict(net, x, y), GDNN_INVALID_ARGUMENT, bad->words);
    FAILS(gdnn_forward(net, x, y), GDNN_INVALID_ARGUMENT, bad->words);
    FAILS(gdnn_train_step(net, KEEP(gdnn_mse(ctx)), KEEP(gdnn_sgd(ctx, layer, 1)), x, y, NULL),
          GDNN_INVALID_ARGUMENT, bad->words);
    expect_equal(y, old_y);
    expect_equal(flat_parameters(layer), before);
}

TEST(an_input_is_checked_against_each_table_that_reads_it) {
    gdnn_layer *graph = KEEP(gdnn_graph(ctx, "x", "sum"));
    gdnn_connect(graph, "large", gdnn_embedding(ctx, 9, 2, NULL), "x");
    gdnn_connect(graph, "small", gdnn_embedding(ctx, 4, 2, NULL), "x");
    gdnn_connect(graph, "sum", gdnn_add(ctx), "large, small");
    FAILS(gdnn_predict(KEEP(gdnn_net_create(ctx, graph)), indices_as(GDNN_I32, (int64_t[]){4}, SHAPE(1)),
                       empty_tensor()),
          GDNN_INVALID_ARGUMENT, "small");
}

TEST(bad_arguments_are_refused) {
    REFUSED(gdnn_embedding(ctx, 0, 3, NULL), GDNN_INVALID_ARGUMENT, "count");
    REFUSED(gdnn_embedding(ctx, 3, -1, NULL), GDNN_INVALID_ARGUMENT, "width");
    REFUSED(gdnn_embedding(ctx, (int64_t)1 << 32, 1, NULL), GDNN_INVALID_ARGUMENT, "count");
    REFUSED(padded(ctx, 3, 2, 3), GDNN_INVALID_ARGUMENT, "padding_index");
    REFUSED(padded(ctx, 3, 2, -1), GDNN_INVALID_ARGUMENT, "padding_index");
    REFUSED(gdnn_embedding(ctx, 3, 2, &(gdnn_embedding_options){sizeof(gdnn_embedding_options), 0, 1}),
            GDNN_INVALID_ARGUMENT, "has_padding");

    gdnn_net *net = KEEP(gdnn_net_create(ctx, KEEP(gdnn_embedding(ctx, 3, 2, NULL))));
    gdnn_tensor *y = empty_tensor();
    FAILS(gdnn_predict(net, random_tensor(SHAPE(2)), y), GDNN_INVALID_ARGUMENT, "must hold indices");
    FAILS(gdnn_predict(net, random_indices(3, SHAPE(1, 1, 1, 1, 1, 1, 1, 1)), y), GDNN_SHAPE_MISMATCH,
          "rank 7");
    OK(gdnn_forward(net, random_indices(3, SHAPE(2)), y));
    FAILS(gdnn_backward(net, y, empty_tensor()), GDNN_INVALID_ARGUMENT, "indices have no gradient");
}

typedef struct table {
    int64_t count, width, padding; /* or -1 */
    gdnn_layer *layer;
    gdnn_net *net;
} table;

static table make_table(int64_t count, int64_t width, int64_t padding) {
    OK(gdnn_context_set(ctx, GDNN_SEED, 1));
    gdnn_layer *layer =
        KEEP(padding < 0 ? gdnn_embedding(ctx, count, width, NULL) : padded(ctx, count, width, padding));
    return (table){count, width, padding, layer, KEEP(gdnn_net_create(ctx, layer))};
}

static gdnn_tensor *zero_gradient(const table *t) {
    return zeros(SHAPE(t->count * t->width));
}

/* Runs backward on a random batch, and adds to `expected` what that should. */
static void backward_at_random(const table *t, int64_t batch, gdnn_tensor *expected) {
    gdnn_tensor *x = random_indices(t->count, SHAPE(batch)), *dy = random_tensor(SHAPE(batch, t->width));
    OK(gdnn_forward(t->net, x, empty_tensor()));
    OK(gdnn_backward(t->net, dy, NULL));
    for (int64_t i = 0; i < batch; i++)
        for (int64_t j = 0; integers(x)[i] != t->padding && j < t->width; j++)
            floats(expected)[integers(x)[i] * t->width + j] += floats(dy)[i * t->width + j];
}

/* count, width, padding, batch */
static const int64_t sizes[][4] = {
    {1, 1, -1, 5}, {3, 17, 0, 40}, {50, 3, 49, 200}, {300, 64, -1, 9}, {700, 33, 16, 3000},
};

TEST_EACH(gradients_add_up_in_the_order_of_the_batches_until_discarded, COUNT(sizes)) {
    OK(gdnn_context_set(ctx, GDNN_THREADS, 3));
    const table t = make_table(sizes[_i][0], sizes[_i][1], sizes[_i][2]);
    for (int round = 0; round < 3; round++) {
        gdnn_tensor *expected = zero_gradient(&t);
        expect_equal(flat_gradients(t.layer), expected);
        for (int batch = 0; batch < 3 - round; batch++)
            backward_at_random(&t, sizes[_i][3] - batch, expected);
        expect_equal(flat_gradients(t.layer), expected);
        OK(gdnn_discard_gradients(t.layer));
    }
}

TEST(the_padding_row_alone_starts_at_zero_and_stays_there) {
    const table t = make_table(6, 7, 4);
    gdnn_optimizer *adamw = KEEP(gdnn_adamw(ctx, t.layer, 0.1));
    for (int step = 0; step < 3; step++) {
        const gdnn_tensor *weights = flat_parameters(t.layer);
        for (int64_t i = 0; i < 42; i++)
            expect_near(floats(weights)[i] == 0, i / 7 == 4, 0, "being zero", i);
        backward_at_random(&t, 50, zero_gradient(&t));
        OK(gdnn_optimizer_step(adamw));
    }
}

TEST(a_gradient_from_the_host_counts_in_every_row_and_leaves_no_trace) {
    const table t = make_table(90, 5, -1);
    gdnn_optimizer *sgd = KEEP(gdnn_sgd(ctx, t.layer, 1));
    for (int step = 0; step < 6; step++) {
        gdnn_tensor *weights = flat_parameters(t.layer), *gradient = zero_gradient(&t);
        backward_at_random(&t, 20, gradient);
        if (step % 3 == 0) OK(gdnn_write_flat_gradients(t.layer, gradient = random_tensor(SHAPE(450))));
        if (step == 3) backward_at_random(&t, 20, gradient);
        OK(gdnn_optimizer_step(sgd));
        for (int64_t i = 0; i < 450; i++)
            floats(weights)[i] -= floats(gradient)[i];
        expect_equal(flat_parameters(t.layer), weights);
    }
}

TEST(a_refused_step_leaves_no_nan_in_the_rows_that_it_touched) {
    const table t = make_table(90, 1, -1);
    gdnn_optimizer *sgd = KEEP(gdnn_sgd(ctx, t.layer, 1));
    const gdnn_tensor *before = flat_parameters(t.layer);
    OK(gdnn_forward(t.net, random_indices(90, SHAPE(2)), empty_tensor()));
    OK(gdnn_backward(t.net, tensor_of((float[]){1, NAN}, SHAPE(2, 1)), NULL));
    FAILS(gdnn_optimizer_step(sgd), GDNN_NOT_FINITE, "weight");
    expect_equal(flat_parameters(t.layer), before);
    gdnn_tensor *expected = zero_gradient(&t);
    backward_at_random(&t, 3, expected);
    expect_equal(flat_gradients(t.layer), expected);
}

/* One table, read for two inputs. */
static gdnn_layer *shared_table(gdnn_context *context, int width) {
    gdnn_layer *graph = gdnn_graph(context, "a, b", "y"), *words = gdnn_embedding(context, 40, width, NULL);
    gdnn_connect(graph, "left", gdnn_layer_retain(words), "a");
    gdnn_connect(graph, "right", words, "b");
    gdnn_connect(graph, "product", gdnn_multiply(context), "left, right");
    gdnn_connect(graph, "y", gdnn_dense(context, width, 3, NULL), "product");
    return graph;
}

TEST(a_shared_table_has_the_gradient_of_both_uses) {
    expect_right_gradients(
        KEEP(shared_table(ctx, 3)), 2,
        (gdnn_tensor *[]){random_indices(40, SHAPE(9, 7)), random_indices(40, SHAPE(9, 7))});
}

TEST(training_gives_the_same_bits_everywhere) {
    expect_same_bits(shared_table, 37, 2,
                     (gdnn_tensor *[]){random_indices(40, SHAPE(50, 30)), random_indices(30, SHAPE(50, 30))});
}

static const struct rule {
    gdnn_optimizer *(*make)(gdnn_context *, gdnn_layer *, double);
    bool by_rows;
    int32_t key; /* or 0 */
    double value;
} rules[] = {
    {gdnn_sgd, .by_rows = true},
    {gdnn_sgd, true, GDNN_CLIP_VALUE, 0.3},
    {gdnn_sgd, true, GDNN_CLIP_NORM, 0.3},
    {gdnn_adagrad, .by_rows = true},
    {gdnn_sgd, false, GDNN_WEIGHT_DECAY, 0.1},
    {gdnn_sgd, false, GDNN_MOMENTUM, 0.9},
    {gdnn_adagrad, false, GDNN_WEIGHT_DECAY, 0.1},
    {gdnn_rmsprop, false, GDNN_MOMENTUM, 0.5},
    {gdnn_rmsprop, .by_rows = false},
    {gdnn_adadelta, .by_rows = false},
    {gdnn_adam, .by_rows = false},
    {gdnn_adamw, .by_rows = false},
    {gdnn_lion, .by_rows = false},
    {gdnn_muon, .by_rows = false},
};

static gdnn_optimizer *optimizer_by(const struct rule *rule, gdnn_layer *layer) {
    gdnn_optimizer *optimizer = KEEP(rule->make(ctx, layer, 0.1));
    if (rule->key) OK(gdnn_optimizer_set(optimizer, rule->key, rule->value));
    return optimizer;
}

/* A gradient that the host writes has no list of rows, so the whole table is updated. */
TEST_EACH(a_step_by_touched_rows_equals_one_over_the_whole_table, COUNT(rules)) {
    OK(gdnn_context_set(ctx, GDNN_THREADS, 3));
    const table listed = make_table(900, 21, 5), whole = make_table(900, 21, 5);
    gdnn_optimizer *first = optimizer_by(&rules[_i], listed.layer),
                   *second = optimizer_by(&rules[_i], whole.layer);
    for (int step = 0; step < 6; step++) {
        gdnn_tensor *gradient = zero_gradient(&whole);
        backward_at_random(&listed, step % 2 ? 7 : 700, gradient);
        OK(gdnn_write_flat_gradients(whole.layer, gradient));
        OK(gdnn_optimizer_step(first) || gdnn_optimizer_step(second));
    }
    /* A norm sums the listed rows in another order. */
    expect_close(flat_parameters(listed.layer), flat_parameters(whole.layer),
                 rules[_i].key == GDNN_CLIP_NORM ? 2e-7 : 0);
}

/* Sets the access to the whole pages in the second half of an array. */
static void protect_far_half(void *array, size_t bytes, int access) {
    const uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    const uintptr_t first = ((uintptr_t)array + bytes / 2 + page) & -page,
                    end = ((uintptr_t)array + bytes) & -page;
    ck_assert(!array || (first < end && !mprotect((void *)first, end - first, access)));
}

static void protect_far_rows(const gdnn_slot *slot, int access) {
    const gdnn_parameter *p = slot->parameter;
    protect_far_half(p->values, p->stored * sizeof(float), access);
    protect_far_half(p->gradient, p->stored * sizeof(float), access);
    protect_far_half(slot->update.state[0], p->stored * sizeof(float), access);
    protect_far_half(p->is_touched, p->shape.size[0] * sizeof(bool), access);
}

TEST(a_step_by_rows_never_reads_the_others) {
    const table t = make_table(400000, 2, -1);
    gdnn_loss *loss = KEEP(gdnn_mse(ctx));
    gdnn_tensor *x = random_indices(1000, SHAPE(64)), *target = random_tensor(SHAPE(64, 2));
    OK(gdnn_net_reserve(t.net, 1, (const gdnn_tensor *[]){x}, 0));
    for (const struct rule *rule = rules; rule->by_rows; rule++) {
        gdnn_optimizer *optimizer = optimizer_by(rule, t.layer);
        double values[3];
        protect_far_rows(optimizer->slots, PROT_NONE);
        for (int step = 0; step < 3; step++)
            OK(gdnn_train_step(t.net, loss, optimizer, x, target, &values[step]));
        protect_far_rows(optimizer->slots, PROT_READ | PROT_WRITE);
        ck_assert(values[2] < values[0]);
    }
}
