/* Ownership, and an allocator that refuses. */
#include "core/memory.h"

#include "support/training.h"

#include <pthread.h>

typedef struct handles {
    gdnn_context *context;
    gdnn_layer *model, *shared;
    gdnn_net *net;
    gdnn_loss *loss;
    gdnn_optimizer *adam;
    gdnn_batches *batches;
    gdnn_tensor *x, *batch, *y;
} handles;
enum { HANDLES = 10 };

/* Checks nothing, as a host may. */
static handles build(gdnn_context *context) {
    handles h = {context, gdnn_graph(context, "x", "last"), .shared = gdnn_dense(context, 20, 20, NULL)};
    gdnn_layer *block = gdnn_residual(context);
    gdnn_append(block, gdnn_layer_retain(h.shared));
    gdnn_append_named(block, "squash", gdnn_tanh(context));
    gdnn_connect(h.model, "block", block, "x");
    gdnn_connect(h.model, "last", gdnn_layer_retain(h.shared), "block");
    h.net = gdnn_net_create(context, h.model);
    h.loss = gdnn_mse(context);
    h.adam = gdnn_adam(context, h.model, 0.1);
    h.batches = gdnn_batches_create(context, 6, 4);
    h.x = gdnn_tensor_create(context, GDNN_F64, SHAPE(6, 20));
    h.batch = gdnn_tensor_empty(context);
    h.y = gdnn_tensor_empty(context);
    return h;
}

static void release(const handles *h, int which) {
    switch (which) {
    case 0: gdnn_context_free(h->context); break;
    case 1: gdnn_layer_free(h->model); break;
    case 2: gdnn_layer_free(h->shared); break;
    case 3: gdnn_net_free(h->net); break;
    case 4: gdnn_loss_free(h->loss); break;
    case 5: gdnn_optimizer_free(h->adam); break;
    case 6: gdnn_batches_free(h->batches); break;
    default: gdnn_tensor_free(which == 7 ? h->x : which == 8 ? h->batch : h->y);
    }
}

static bool fails_to_train(const handles *h) {
    return gdnn_batches_next(h->batches) || gdnn_batches_gather_scaled(h->batches, h->x, 1, 1, h->batch) ||
           gdnn_train_step(h->net, h->loss, h->adam, h->batch, h->batch, NULL) ||
           gdnn_predict(h->net, h->x, h->y) || gdnn_read_flat_parameters(h->model, h->y);
}

TEST_EACH(each_allocation_may_fail_and_the_message_says_so, 2) {
    allocator.keep_failing = _i;
    const int64_t live = allocator.live_blocks;
    bool failed = true;
    int turn = 0;
    for (; failed; turn++) {
        allocator.fail_at = allocator.calls + turn;
        const handles h = build(counted_context());
        failed = fails_to_train(&h);
        ck_assert_int_eq(failed, allocator.calls > allocator.fail_at);
        if (failed && h.context)
            ck_assert_msg(gdnn_error_status(h.context) == GDNN_OUT_OF_MEMORY &&
                              strstr(gdnn_error_message(h.context), "out of memory"),
                          "allocation %d: %s", turn, gdnn_error_message(h.context));
        for (int i = 0; i < HANDLES; i++)
            release(&h, i);
        ck_assert_int_eq(allocator.live_blocks, live);
    }
    ck_assert_int_gt(turn, 30);
}

TEST_EACH(a_step_that_ran_out_of_memory_can_be_repeated, 2) {
    const trainer reference = make_trainer(ctx, 4, 130);
    OK(trainer_step(&reference, _i));
    gdnn_status status = GDNN_OUT_OF_MEMORY;
    for (int turn = 0; status; turn++) {
        const trainer t = make_trainer(KEEP(counted_context()), 4, 130);
        allocator.fail_at = allocator.calls + turn;
        status = trainer_step(&t, _i);
        allocator.fail_at = -1;
        ck_assert(status == GDNN_OUT_OF_MEMORY || (turn && !status));
        if (status) OK(trainer_step(&t, _i));
        expect_equal(flat_parameters(t.model), flat_parameters(reference.model));
    }
}

TEST(a_setting_whose_state_cannot_be_allocated_is_not_taken) {
    trainer t = make_trainer(ctx, 4, 5);
    t.adam = KEEP(gdnn_sgd(ctx, t.model, 0.1));
    allocator.fail_at = allocator.calls + 1;
    FAILS(gdnn_optimizer_set(t.adam, GDNN_MOMENTUM, 0.9), GDNN_OUT_OF_MEMORY, "out of memory");
    double momentum;
    OK(gdnn_optimizer_get(t.adam, GDNN_MOMENTUM, &momentum));
    ck_assert(momentum == 0);
    OK(trainer_step(&t, true));
}

TEST_EACH(a_thread_count_whose_pool_cannot_be_allocated_is_not_taken, 2) {
    const trainer t = make_trainer(ctx, 4, 5);
    OK(gdnn_context_set(ctx, GDNN_THREADS, 2));
    OK(trainer_step(&t, true));
    allocator.fail_at = allocator.calls + _i;
    OK(gdnn_context_set(ctx, GDNN_THREADS, 2));
    FAILS(gdnn_context_set(ctx, GDNN_THREADS, 3), GDNN_OUT_OF_MEMORY, "thread");
    int64_t threads;
    OK(gdnn_context_get(ctx, GDNN_THREADS, &threads));
    ck_assert_int_eq(threads, 2);
    OK(trainer_step(&t, true));
}

TEST(sizes_saturate_and_the_allocator_is_never_asked_for_that) {
    const size_t too_many = GDNN_TOO_MANY_BYTES;
    ck_assert(gdnn_bytes(INT64_MAX, 8) == too_many && gdnn_bytes(too_many / 2 + 1, 2) == too_many);
    ck_assert(gdnn_bytes_after(too_many - 100, 40) == too_many && gdnn_bytes_after(0, SIZE_MAX) == too_many);
    const int64_t calls = allocator.calls;
    ck_assert(!gdnn_allocate(ctx, too_many) && allocator.calls == calls);
}

TEST(a_net_and_an_optimizer_outlive_their_context_and_layer) {
    const handles h = build(counted_context());
    for (int i = 0; i < 3; i++)
        release(&h, i);
    OK(gdnn_train_step(h.net, h.loss, h.adam, h.x, h.x, NULL));
    for (int i = 3; i < HANDLES; i++)
        release(&h, i);
}

typedef struct share {
    const handles *handles;
    const int *order;
} share;

static void *release_half(void *argument) {
    const share *s = argument;
    for (int i = 0; i < HANDLES / 2; i++)
        release(s->handles, s->order[i]);
    return NULL;
}

TEST(handles_are_freed_in_any_order_from_any_thread) {
    const int64_t live = allocator.live_blocks;
    for (int trial = 0; trial < 40; trial++) {
        const handles h = build(counted_context());
        ck_assert(!fails_to_train(&h));
        int order[HANDLES] = {0};
        for (int i = 0; i < HANDLES; i++) {
            const int64_t j = random_below(i + 1);
            order[i] = order[j];
            order[j] = i;
        }
        pthread_t thread;
        share other = {&h, order};
        ck_assert(!pthread_create(&thread, NULL, release_half, &other));
        release_half(&(share){&h, order + HANDLES / 2});
        pthread_join(thread, NULL);
        ck_assert_int_eq(allocator.live_blocks, live);
    }
}
