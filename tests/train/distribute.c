/* Threads stand for ranks. The oracle is one ordinary optimizer on whole batches. */
#include "support/tensors.h"

#include <math.h>
#include <pthread.h>

enum { MOST_RANKS = 4, EXAMPLES = 23, BATCH = 7, FEATURES = 5, CLASSES = 3, STEPS = 9 };

typedef struct rank {
    gdnn_context *ctx;
    gdnn_layer *model;
    gdnn_net *net;
    gdnn_loss *loss;
    gdnn_optimizer *optimizer;
    gdnn_batches *batches;
    gdnn_tensor *x, *labels, *y, *dy;
    gdnn_distribute_options options;
    gdnn_status status;
    double value;
    const float *offered;
    int reductions, releases;
} rank;

static rank ranks[MOST_RANKS];
static int rank_count;
static pthread_barrier_t barrier;
static gdnn_tensor *inputs, *labels;

static int32_t all_reduce(void *user, gdnn_tensor *values) {
    static _Thread_local float sums[4096];
    rank *r = user;
    r->offered = floats(values);
    r->reductions++;
    pthread_barrier_wait(&barrier);
    for (int64_t i = 0; i < gdnn_tensor_count(values); i++) {
        sums[i] = 0;
        for (int other = 0; other < rank_count; other++)
            sums[i] += ranks[other].offered[i];
    }
    pthread_barrier_wait(&barrier);
    memcpy(floats(values), sums, gdnn_tensor_count(values) * sizeof(float));
    return 0;
}

static void count_release(void *user) {
    ((rank *)user)->releases++;
}

typedef enum architecture { PLAIN, TABLE, SHARED, NORMALISED, DROPPING } architecture;

static gdnn_layer *middle_of(gdnn_context *c, architecture kind) {
    if (kind != SHARED)
        return kind == NORMALISED ? gdnn_batch_norm(c, 20, NULL)
                                  : gdnn_dropout(c, kind == DROPPING ? 0.5 : 0);
    gdnn_layer *twice = gdnn_dense(c, 20, 20, NULL);
    return CHAIN(c, twice, gdnn_layer_retain(twice));
}

/* Each has a seed of its own, and so other weights and another order. */
static void make_rank(rank *r, int number, architecture kind) {
    gdnn_context *c = KEEP(counted_context());
    OK(gdnn_context_set(c, GDNN_SEED, number));
    gdnn_layer *first = kind == TABLE ? gdnn_embedding(c, 40, 20, NULL) : gdnn_dense(c, FEATURES, 20, NULL);
    gdnn_layer *model =
        KEEP(CHAIN(c, first, middle_of(c, kind), gdnn_tanh(c), gdnn_dense(c, 20, CLASSES, NULL)));
    *r = (rank){c,
                model,
                KEEP(gdnn_net_create(c, model)),
                KEEP(gdnn_cross_entropy(c)),
                KEEP(gdnn_sgd(c, model, 0.1)),
                KEEP(gdnn_batches_create(c, EXAMPLES, BATCH)),
                empty_tensor(),
                empty_tensor(),
                empty_tensor(),
                empty_tensor(),
                .options = {sizeof r->options, number, rank_count, 0, r, all_reduce, count_release}};
}

static void make_ranks(int count, architecture kind) {
    rank_count = count;
    pthread_barrier_init(&barrier, NULL, count);
    inputs = kind == TABLE ? random_indices(40, SHAPE(EXAMPLES)) : random_tensor(SHAPE(EXAMPLES, FEATURES));
    labels = random_indices(CLASSES, SHAPE(EXAMPLES));
    for (int i = 0; i < count; i++)
        make_rank(&ranks[i], i, kind);
}

static gdnn_status (*task)(rank *);

static void *run_task(void *r) {
    ((rank *)r)->status = task(r);
    return NULL;
}

static void on_all_ranks(gdnn_status (*work)(rank *)) {
    pthread_t threads[MOST_RANKS];
    const int count = rank_count;
    task = work;
    for (int i = 0; i < count; i++)
        ck_assert(!pthread_create(&threads[i], NULL, run_task, &ranks[i]));
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static void expect_status(const rank *r, gdnn_status status, const char *words) {
    const char *message = gdnn_error_message(r->ctx);
    ck_assert_msg(r->status == status && strstr(message, words), "rank %d gave %d: %s", (int)r->options.rank,
                  r->status, message);
}

static void all_give(gdnn_status (*work)(rank *), gdnn_status status, const char *words) {
    on_all_ranks(work);
    for (int i = 0; i < rank_count; i++)
        expect_status(&ranks[i], status, words);
}

static void all_do(gdnn_status (*work)(rank *)) {
    all_give(work, GDNN_OK, "");
}

static gdnn_status join(rank *r) {
    return gdnn_distribute(r->optimizer, r->net, r->batches, &r->options);
}

static gdnn_status draw(rank *r) {
    return gdnn_batches_next(r->batches) || gdnn_batches_gather(r->batches, inputs, r->x) ||
           gdnn_batches_gather(r->batches, labels, r->labels);
}

static gdnn_status step(rank *r) {
    return gdnn_distributed_train_step(r->net, r->loss, r->optimizer, 1, (const gdnn_tensor *[]){r->x},
                                       r->labels, NULL, &r->value);
}

static gdnn_status forward(rank *r) {
    return gdnn_forward(r->net, r->x, r->y);
}

static gdnn_status step_by_parts(rank *r) {
    const int64_t rows = gdnn_tensor_count(r->labels);
    const bool failed = rows && (forward(r) || gdnn_loss_eval(r->loss, r->y, r->labels, NULL, r->dy) ||
                                 gdnn_backward(r->net, r->dy, NULL));
    return gdnn_distributed_step(r->optimizer, failed ? -1 : (double)rows);
}

static gdnn_tensor *parameter(const rank *r, const char *name) {
    gdnn_tensor *values = empty_tensor();
    OK(gdnn_read_parameter(r->model, name, values));
    return values;
}

static void expect_ranks_equal(const gdnn_tensor *weights) {
    for (int i = 0; i < rank_count; i++)
        expect_equal(flat_parameters(ranks[i].model), weights);
}

/* Batches of 7, 7, 7 and 2 never divide evenly among 3 or 4 ranks, and the last leaves some with none. */
static const struct scenario {
    int ranks;
    architecture kind;
    int64_t bucket_size;
    int32_t loss_key, optimizer_key;
    double value;
    bool weighs_classes, by_parts;
    const char *frozen;
} scenarios[] = {
    {1, .kind = PLAIN},
    {2, .kind = PLAIN},
    {4, PLAIN, .bucket_size = 37},
    {3, PLAIN, .by_parts = true},
    {3, .kind = TABLE},
    {3, SHARED, .optimizer_key = GDNN_MOMENTUM, .value = 0.9},
    {3, PLAIN, .optimizer_key = GDNN_CLIP_NORM, .value = 0.05},
    {3, PLAIN, .optimizer_key = GDNN_CLIP_VALUE, .value = 0.01},
    {3, PLAIN, .loss_key = GDNN_REDUCTION, .value = GDNN_SUM},
    {4, PLAIN, .loss_key = GDNN_IGNORE_INDEX, .value = 1},
    {3, PLAIN, .weighs_classes = true},
    {2, PLAIN, .frozen = "0"},
};

static void configure(rank *r, const struct scenario *s) {
    r->options.bucket_size = s->bucket_size;
    if (s->loss_key) OK(gdnn_loss_set(r->loss, s->loss_key, s->value));
    if (s->optimizer_key) OK(gdnn_optimizer_set(r->optimizer, s->optimizer_key, s->value));
    if (s->weighs_classes) OK(gdnn_write_class_weights(r->loss, tensor_of((float[]){1, 5, 0.2F}, SHAPE(3))));
    if (s->frozen) OK(gdnn_freeze(r->model, s->frozen, 1));
}

TEST_EACH(ranks_follow_one_optimizer_on_whole_batches, COUNT(scenarios)) {
    const struct scenario *s = &scenarios[_i];
    rank alone;
    make_ranks(s->ranks, s->kind);
    make_rank(&alone, 0, s->kind);
    configure(&alone, s);
    for (int i = 0; i < s->ranks; i++)
        configure(&ranks[i], s);
    all_do(join);
    expect_ranks_equal(flat_parameters(alone.model));
    for (int n = 0; n < STEPS; n++) {
        OK(draw(&alone) ||
           gdnn_train_step(alone.net, alone.loss, alone.optimizer, alone.x, alone.labels, &alone.value));
        all_do(draw);
        all_do(s->by_parts ? step_by_parts : step);
        if (!s->by_parts) expect_near(ranks[s->ranks - 1].value, alone.value, 1e-5, "the loss", n);
    }
    expect_close(flat_parameters(ranks[0].model), flat_parameters(alone.model), 1e-5);
    expect_ranks_equal(flat_parameters(ranks[0].model));
}

TEST(each_rank_drops_other_elements) {
    make_ranks(3, DROPPING);
    all_do(join);
    for (int i = 0; i < rank_count; i++) {
        OK(gdnn_forward(ranks[i].net, inputs, ranks[i].y));
        for (int j = 0; j < i; j++)
            ck_assert_mem_ne(floats(ranks[i].y), floats(ranks[j].y), sizeof(float) * EXAMPLES * CLASSES);
    }
}

TEST(running_statistics_are_those_of_the_whole_batch_on_every_rank) {
    rank alone;
    make_ranks(3, NORMALISED);
    make_rank(&alone, 0, NORMALISED);
    all_do(join);
    all_do(draw);
    ranks[2].x = random_tensor(SHAPE(0, FEATURES)); /* leaving 3 and 2 rows */
    all_do(step);
    OK(draw(&alone) || gdnn_forward(alone.net, tensor_of(floats(alone.x), SHAPE(5, FEATURES)), alone.y));
    for (int i = 0; i < rank_count; i++) {
        expect_close(parameter(&ranks[i], "1.running_mean"), parameter(&alone, "1.running_mean"), 1e-6);
        expect_equal(parameter(&ranks[i], "1.running_var"), parameter(&ranks[0], "1.running_var"));
        ck_assert(*floats(parameter(&ranks[i], "1.num_batches_tracked")) == 1);
    }
}

typedef enum fault { NOT_A_NUMBER, BAD_LABEL, BAD_LABEL_BY_PARTS, OTHER_RATE, OTHER_FROZEN } fault;
static const struct {
    gdnn_status own, others;
    const char *own_words, *others_words;
} faults[] = {
    [NOT_A_NUMBER] = {GDNN_NOT_FINITE, GDNN_NOT_FINITE, "not finite", "not finite"},
    [BAD_LABEL] = {GDNN_INVALID_ARGUMENT, GDNN_RANK_FAILED, "label 9", "rank 1 failed"},
    [BAD_LABEL_BY_PARTS] = {GDNN_INVALID_ARGUMENT, GDNN_RANK_FAILED, "examples", "rank 1 failed"},
    [OTHER_RATE] = {GDNN_INVALID_STATE, GDNN_INVALID_STATE, "differ", "differ"},
    [OTHER_FROZEN] = {GDNN_INVALID_STATE, GDNN_INVALID_STATE, "differ", "differ"},
};

TEST_EACH(a_fault_on_one_rank_refuses_the_step_on_all, COUNT(faults)) {
    make_ranks(3, NORMALISED);
    all_do(join);
    all_do(draw);
    const gdnn_tensor *weights = flat_parameters(ranks[0].model), *mean = parameter(ranks, "1.running_mean");
    rank *culprit = &ranks[1];
    if (_i == NOT_A_NUMBER) *floats(culprit->x) = NAN;
    if (_i == BAD_LABEL || _i == BAD_LABEL_BY_PARTS) *(int32_t *)gdnn_tensor_data(culprit->labels) = 9;
    OK(gdnn_optimizer_set(culprit->optimizer, GDNN_LEARNING_RATE, _i == OTHER_RATE ? 0.2 : 0.1));
    OK(gdnn_freeze(culprit->model, "0.bias", _i == OTHER_FROZEN));
    on_all_ranks(_i == BAD_LABEL_BY_PARTS ? step_by_parts : step);
    expect_status(culprit, faults[_i].own, faults[_i].own_words);
    expect_status(&ranks[2], faults[_i].others, faults[_i].others_words);
    expect_ranks_equal(weights);
    for (int i = 0; i < rank_count; i++) {
        expect_equal(parameter(&ranks[i], "1.running_mean"), mean);
        const gdnn_tensor *left = flat_gradients(ranks[i].model);
        expect_equal(left, KEEP(gdnn_tensor_create(ctx, GDNN_F32, 1, gdnn_tensor_shape(left))));
    }

    OK(gdnn_optimizer_set(culprit->optimizer, GDNN_LEARNING_RATE, 0.1) ||
       gdnn_freeze(culprit->model, "0", 0));
    all_do(draw);
    all_do(step);
    expect_ranks_equal(flat_parameters(ranks[0].model));
}

TEST(several_ranks_that_fail_are_counted) {
    make_ranks(3, PLAIN);
    all_do(join);
    all_do(draw);
    ranks[0].loss = ranks[2].loss = NULL;
    on_all_ranks(step);
    expect_status(&ranks[0], GDNN_INVALID_ARGUMENT, "the loss is NULL");
    expect_status(&ranks[1], GDNN_RANK_FAILED, "2 ranks failed");
}

TEST(a_batch_whose_labels_are_all_ignored_moves_nothing) {
    make_ranks(2, PLAIN);
    for (int i = 0; i < EXAMPLES; i++)
        ((int32_t *)gdnn_tensor_data(labels))[i] = -100;
    all_do(join);
    all_do(draw);
    const gdnn_tensor *weights = flat_parameters(ranks[0].model);
    all_do(step);
    ck_assert(ranks[1].value == 0);
    expect_ranks_equal(weights);
}

TEST(a_step_with_no_examples_anywhere_is_refused) {
    make_ranks(2, PLAIN);
    all_do(join);
    all_give(step_by_parts, GDNN_INVALID_ARGUMENT, "add up to a positive number");
}

TEST(a_reserved_step_allocates_nothing_and_sums_one_bucket) {
    make_ranks(2, SHARED);
    for (int i = 0; i < rank_count; i++)
        OK(gdnn_net_reserve(ranks[i].net, 1, (const gdnn_tensor *[]){inputs}, 0));
    all_do(join);
    all_do(draw);
    const int64_t calls = allocator.calls;
    ranks[0].reductions = 0;
    all_do(step);
    ck_assert_int_eq(allocator.calls, calls);
    ck_assert_int_eq(ranks[0].reductions, 2); /* the ballot is the other */
}

TEST(ranks_that_differ_are_refused_and_keep_their_weights) {
    make_ranks(2, PLAIN);
    ranks[1].options.rank = 0;
    all_give(join, GDNN_INVALID_ARGUMENT, "ranks 0 to 1, once each");
    make_rank(&ranks[1], 1, NORMALISED);
    const gdnn_tensor *weights = flat_parameters(ranks[1].model);
    all_give(join, GDNN_INVALID_STATE, "differ");
    expect_equal(flat_parameters(ranks[1].model), weights);
    make_rank(&ranks[1], 1, PLAIN);
    ranks[1].options.bucket_size = 16;
    all_give(join, GDNN_INVALID_STATE, "differ");
    for (int fewer = 0; fewer < 2; fewer++) { /* examples, or rows: there are as many batches either way */
        make_rank(&ranks[1], 1, PLAIN);
        ranks[1].batches = KEEP(gdnn_batches_create(ranks[1].ctx, EXAMPLES - !fewer, BATCH - fewer));
        all_give(join, GDNN_INVALID_STATE, "differ");
    }
    ck_assert_int_eq(ranks[0].releases, 0);
}

TEST(a_rank_short_of_memory_tells_the_others) {
    make_ranks(2, PLAIN);
    int refusals = 0;
    for (;; refusals++) {
        allocator.fail_at = allocator.calls + refusals;
        on_all_ranks(join);
        if (!ranks[0].status && !ranks[1].status) break;
        ck_assert_int_eq(ranks[0].status + ranks[1].status, GDNN_OUT_OF_MEMORY + GDNN_RANK_FAILED);
    }
    allocator.fail_at = -1;
    ck_assert_int_ge(refusals, 8); /* four blocks for each group */
    all_do(join);
    ck_assert_int_eq(ranks[0].releases, 1);
}

#ifdef GDNN_WITH_IO
static void advance(int steps) {
    for (; steps > 0; steps--) {
        all_do(draw);
        all_do(step);
    }
}

static gdnn_training_state state_of(rank *r) {
    return (gdnn_training_state){sizeof(gdnn_training_state), 1, 1, 1, &r->optimizer, &r->net, &r->batches};
}

TEST(rank_zeros_checkpoint_resumes_every_rank_to_the_same_bits) {
    make_ranks(3, DROPPING);
    all_do(join);
    advance(5);
    gdnn_tensor *bytes = empty_tensor();
    gdnn_training_state state = state_of(ranks);
    OK(gdnn_save_bytes(ranks[0].model, bytes,
                       &(gdnn_save_options){sizeof(gdnn_save_options), .training = &state}));
    advance(3);
    const gdnn_tensor *weights = flat_parameters(ranks[0].model);
    gdnn_file *file = gdnn_file_wrap(ctx, gdnn_tensor_data(bytes), gdnn_tensor_count(bytes));
    for (int i = 0; i < rank_count; i++) {
        make_rank(&ranks[i], i, DROPPING);
        state = state_of(&ranks[i]);
        OK(gdnn_load_checkpoint(file, ranks[i].model, &state));
    }
    gdnn_file_free(file);
    all_do(join);
    advance(3);
    expect_ranks_equal(weights);
}
#endif
