/* Memory grows in proportion to a model and its input, and not at all with the steps taken. */
#include "support/tensors.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct extent {
    int64_t depth, width, batch, length;
} extent;

static gdnn_layer *dense_block(int64_t width) {
    return CHAIN(ctx, gdnn_dense(ctx, width, width, NULL), gdnn_relu(ctx), gdnn_dropout(ctx, 0.1));
}

static gdnn_layer *convolution_block(int64_t width) {
    const gdnn_conv_options same = {sizeof same, .padding = {1, 1}};
    return CHAIN(ctx, gdnn_conv2d(ctx, width, width, 3, 3, &same), gdnn_batch_norm(ctx, width, NULL),
                 gdnn_relu(ctx));
}

static gdnn_layer *recurrent_block(int64_t width) {
    return gdnn_lstm(ctx, width, width, NULL);
}

static gdnn_layer *attention_block(int64_t width) {
    gdnn_layer *graph = gdnn_graph(ctx, "x", "sum");
    gdnn_connect(graph, "norm", gdnn_layer_norm(ctx, width, NULL), "x");
    gdnn_connect(graph, "attention", gdnn_attention(ctx, width, 2, NULL), "norm");
    gdnn_connect(graph, "sum", gdnn_add(ctx), "x, attention");
    return graph;
}

static const struct family {
    gdnn_layer *(*block)(int64_t width);
    extent usual;
} families[] = {
    {dense_block, {3, 128, 64, 1}},    {dense_block, {300, 4, 2, 1}},     {convolution_block, {3, 16, 8, 14}},
    {recurrent_block, {2, 32, 8, 32}}, {attention_block, {2, 32, 8, 64}},
};

/* All that was allocated, from building the model to the end of a step, and what the step must hold in any
 * case: the weights, and an array for each block. */
typedef struct cost {
    double bytes, floats;
} cost;

static cost cost_of(const struct family *family, extent e) {
    gdnn_tensor *x = family->block == convolution_block ? random_tensor(SHAPE(e.batch, e.width, e.length, 14))
                                                        : random_tensor(SHAPE(e.batch, e.length, e.width));
    const int64_t before = allocator.bytes;
    gdnn_layer *model = KEEP(gdnn_sequential(ctx));
    for (int64_t i = 0; i < e.depth; i++)
        gdnn_append(model, family->block(e.width));
    OK(gdnn_train_step(KEEP(gdnn_net_create(ctx, model)), KEEP(gdnn_mse(ctx)),
                       KEEP(gdnn_adam(ctx, model, 1e-3)), x, x, NULL));
    int64_t weights;
    OK(gdnn_weight_count(model, &weights));
    return (cost){(double)(allocator.bytes - before), (double)(weights + e.depth * gdnn_tensor_count(x))};
}

TEST_EACH(ten_times_the_depth_width_batch_or_length_takes_memory_in_proportion, 4 * COUNT(families)) {
    const struct family *family = &families[_i / 4];
    extent larger = family->usual;
    *(int64_t *[]){&larger.depth, &larger.width, &larger.batch, &larger.length}[_i % 4] *= 10;
    OK(gdnn_context_set(ctx, GDNN_THREADS, 2));
    const cost small = cost_of(family, family->usual), large = cost_of(family, larger);
    ck_assert_double_le(large.bytes / small.bytes, 1.25 * large.floats / small.floats);
}

static int64_t resident_pages(void) {
    char text[128] = "", *rest;
    const int file = open("/proc/self/statm", O_RDONLY);
    ck_assert(read(file, text, sizeof text - 1) > 0 && !close(file));
    strtoll(text, &rest, 10);
    return strtoll(rest, NULL, 10);
}

#ifdef SANITIZED
#define STEPS 50000
#else
#define STEPS 1000000
#endif

/* The batches are of two sizes, and training, fused or not, alternates with predicting and with a refusal. */
TEST(a_million_steps_allocate_nothing_and_touch_no_new_page) {
    gdnn_layer *model = KEEP(CHAIN(ctx, gdnn_dense(ctx, 2, 4, NULL), gdnn_batch_norm(ctx, 4, NULL),
                                   gdnn_relu(ctx), gdnn_dropout(ctx, 0.1), gdnn_dense(ctx, 4, 2, NULL)));
    gdnn_net *net = KEEP(gdnn_net_create(ctx, model));
    gdnn_loss *loss = KEEP(gdnn_mse(ctx));
    gdnn_optimizer *adam = KEEP(gdnn_adam(ctx, model, 0));
    gdnn_batches *batches = KEEP(gdnn_batches_create(ctx, 5, 3));
    gdnn_tensor *examples = random_tensor(SHAPE(5, 2)), *x = empty_tensor(), *y = empty_tensor(),
                *dy = empty_tensor();
    int64_t calls = 0, pages = 0;
    for (int64_t step = 0; step < STEPS; step++) {
        if (step == 1000) calls = allocator.calls, pages = resident_pages();
        bool failed = gdnn_schedule_cosine(adam, step, 1e-3, STEPS, 10, 0) || gdnn_batches_next(batches) ||
                      gdnn_batches_gather(batches, examples, x);
        if (step % 101)
            failed |= gdnn_train_step(net, loss, adam, x, x, NULL);
        else
            failed |= gdnn_forward(net, x, y) || gdnn_loss_eval(loss, y, x, NULL, dy) ||
                      gdnn_backward(net, dy, NULL) || gdnn_optimizer_step(adam) || gdnn_predict(net, x, y) ||
                      !gdnn_backward(net, dy, NULL);
        if (failed) ck_abort_msg("step %lld: %s", (long long)step, gdnn_error_message(ctx));
    }
    const int64_t new_pages = resident_pages() - pages;
    ck_assert_int_eq(allocator.calls, calls);
    ck_assert_int_lt(new_pages, 128); /* the kernel counts in batches; a byte a step would be 244 */
}
