/* Tensors of more than 2^31 elements. Each input is a small tensor mapped over and over, which costs no
 * memory, and the result must repeat the small tensor's. The period is no power of two, so an index that
 * wraps shows. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): memfd_create */
#include "core/tensor.h"
#include "support/models.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PERIOD = 3 << 18, ROWS = PERIOD / 64, REPEATS = 2732, PAGE = 4096 };
_Static_assert((int64_t)(REPEATS - 1) * PERIOD > INT32_MAX, "a whole period lies past 2^31");

/* A net reserves room for arrays that it may never touch, so this promises more than the machine has. The
 * size is kept in a page before the block. */
static void *allocate(void *user, size_t size, size_t alignment) {
    size += PAGE;
    size_t *page =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (page == MAP_FAILED) return NULL;
    madvise(page, size, MADV_HUGEPAGE);
    *page = size;
    return (char *)page + PAGE;
}

static void deallocate(void *user, void *block) {
    size_t *page = (size_t *)((char *)block - PAGE);
    munmap(page, *page);
}

/* Ends the test before it can exhaust the machine. */
static void *watch_memory(void *unused) {
    for (;; usleep(20000)) {
        char text[128] = "", *rest;
        const int file = open("/proc/self/statm", O_RDONLY);
        if (read(file, text, sizeof text - 1) <= 0 || close(file)) abort();
        strtoll(text, &rest, 10);
        const int64_t resident = strtoll(rest, &rest, 10), shared = strtoll(rest, NULL, 10);
        if ((resident - shared) * sysconf(_SC_PAGESIZE) > (int64_t)17 << 30)
            ck_abort_msg("it took over 17 GiB");
    }
    return unused;
}

static void begin(void) {
    gdnn_context_free(ctx);
    ctx = gdnn_context_create(
        &(gdnn_context_options){sizeof(gdnn_context_options), allocate, deallocate, NULL});
    pthread_t watcher;
    ck_assert(!pthread_create(&watcher, NULL, watch_memory, NULL));
}

static size_t bytes_of(const gdnn_tensor *tensor) {
    return tensor->count * gdnn_dtype_size(tensor->dtype);
}

/* Repeats along `axis`, before which all sizes are 1. */
static gdnn_tensor *repeated(const gdnn_tensor *small, int32_t axis) {
    const size_t bytes = bytes_of(small);
    const int file = memfd_create("period", 0);
    ck_assert(write(file, small->memory.data, bytes) == (ssize_t)bytes);
    char *all = mmap(NULL, REPEATS * bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; i < REPEATS; i++)
        ck_assert(mmap(all + i * bytes, bytes, PROT_READ, MAP_SHARED | MAP_FIXED | MAP_POPULATE, file, 0) !=
                  MAP_FAILED);
    close(file);
    gdnn_shape shape = small->shape;
    shape.size[axis] *= REPEATS;
    return KEEP(gdnn_tensor_wrap_const(ctx, small->dtype, shape.rank, shape.size, all));
}

static void expect_repeats(const gdnn_tensor *huge, const gdnn_tensor *small, double tolerance) {
    ck_assert(huge->dtype == small->dtype && huge->count == small->count * REPEATS);
    const size_t bytes = bytes_of(small);
    for (int64_t turn = 0; turn < REPEATS; turn++) {
        const void *period = (const char *)huge->memory.data + turn * bytes;
        if (!memcmp(period, small->memory.data, bytes)) continue;
        ck_assert_msg(tolerance > 0, "period %lld differs", (long long)turn);
        for (int64_t i = 0; i < small->count; i++)
            expect_near(((const float *)period)[i], floats(small)[i], tolerance, "the result",
                        turn * small->count + i);
    }
}

#define MODEL(name, ...)                \
    static gdnn_layer *name(void) {     \
        return CHAIN(ctx, __VA_ARGS__); \
    }
MODEL(gelu, gdnn_gelu(ctx))
MODEL(softmax, gdnn_softmax(ctx))
MODEL(narrowing, gdnn_dense(ctx, 64, 2, NULL))
MODEL(widening, gdnn_dense(ctx, 2, 64, NULL))
MODEL(through, gdnn_dense(ctx, 2, 64, NULL), gdnn_tanh(ctx), gdnn_dense(ctx, 64, 2, NULL))
MODEL(layer_norm, gdnn_layer_norm(ctx, 64, NULL))
MODEL(batch_norm, gdnn_batch_norm(ctx, 64, NULL))
MODEL(convolution, gdnn_conv2d(ctx, 16, 16, 3, 3, NULL))
MODEL(gray_convolution,
      gdnn_conv2d(ctx, 1, 1, 1, 3, &(gdnn_conv_options){sizeof(gdnn_conv_options), .stride = {1, 4}}))
MODEL(max_pool, gdnn_max_pool2d(ctx, 2, 2, NULL))
MODEL(avg_pool, gdnn_avg_pool2d(ctx, 2, 2, NULL))

static const struct model {
    gdnn_layer *(*make)(void);
    gdnn_shape input;
    int32_t axis;
} predicted[] =
    {
        {gelu, {1, {PERIOD}}, 0},
        {softmax, {2, {ROWS, 64}}, 0},
        {narrowing, {2, {ROWS, 64}}, 0},
        {widening, {2, {ROWS, 2}}, 0},
        {layer_norm, {2, {ROWS, 64}}, 0},
        {batch_norm, {2, {ROWS, 64}}, 0},
        {convolution, {4, {PERIOD / 256, 16, 4, 4}}, 0},
        {gray_convolution, {4, {1, 1, PERIOD / 1024, 1024}}, 2},
        {max_pool, {4, {PERIOD / 256, 16, 4, 4}}, 0},
        {max_pool, {4, {1, 1, PERIOD / 1024, 1024}}, 2},
        {avg_pool, {4, {1, 1, PERIOD / 1024, 1024}}, 2},
},
  trained[] = {
      {narrowing, {2, {ROWS, 64}}, 0},
      {through, {2, {ROWS, 2}}, 0},
      {layer_norm, {2, {ROWS, 64}}, 0},
      {convolution, {4, {PERIOD / 256, 16, 4, 4}}, 0},
};

TEST_EACH(a_layer_predicts, COUNT(predicted)) {
    begin();
    const struct model *m = &predicted[_i];
    gdnn_layer *model = KEEP(m->make());
    const gdnn_tensor *x = random_tensor(m->input.rank, m->input.size);
    expect_repeats(prediction_of(model, repeated(x, m->axis)), prediction_of(model, x), 1e-5);
}

static void step(gdnn_layer *model, const gdnn_tensor *x, const gdnn_tensor *target,
                 const gdnn_tensor *weights) {
    gdnn_loss *loss = KEEP(gdnn_mse(ctx));
    OK(gdnn_loss_set(loss, GDNN_REDUCTION, GDNN_SUM));
    OK(gdnn_train_step_many(KEEP(gdnn_net_create(ctx, model)), loss, KEEP(gdnn_sgd(ctx, model, 1e-4)), 1, &x,
                            target, weights, NULL));
}

/* Only the last period has any weight in the loss. */
TEST_EACH(a_model_learns_from_the_examples_past_2_to_the_31, COUNT(trained)) {
    begin();
    gdnn_layer *model = KEEP(trained[_i].make()), *twin = KEEP(gdnn_clone(ctx, model));
    const gdnn_tensor *x = random_tensor(trained[_i].input.rank, trained[_i].input.size),
                      *y = prediction_of(model, x);
    const gdnn_tensor *target = random_tensor(y->shape.rank, y->shape.size);
    const int64_t rows = x->shape.size[0];
    gdnn_tensor *weights = KEEP(gdnn_tensor_create(ctx, GDNN_F32, SHAPE(rows * REPEATS)));
    for (int64_t i = 1; i <= rows; i++)
        floats(weights)[weights->count - i] = 1;
    step(twin, x, target, NULL);
    step(model, repeated(x, 0), repeated(target, 0), weights);
    expect_close(flat_parameters(model), flat_parameters(twin), 1e-4);
}

TEST_EACH(a_loss_is_evaluated, 2) {
    begin();
    gdnn_loss *loss = KEEP(_i ? gdnn_cross_entropy(ctx) : gdnn_mse(ctx));
    OK(gdnn_loss_set(loss, GDNN_REDUCTION, GDNN_SUM));
    const gdnn_tensor *y = random_tensor(SHAPE(ROWS, 64));
    const gdnn_tensor *target = _i ? random_indices(64, SHAPE(ROWS)) : random_tensor(SHAPE(ROWS, 64));
    gdnn_tensor *small = empty_tensor(), *huge = empty_tensor();
    double one, all;
    OK(gdnn_loss_eval(loss, y, target, &one, small));
    OK(gdnn_loss_eval(loss, repeated(y, 0), repeated(target, 0), &all, huge));
    expect_near(all, one * REPEATS, 1e-5, "the loss", 0);
    expect_repeats(huge, small, 0);
    OK(gdnn_argmax(y, small));
    OK(gdnn_argmax(repeated(y, 0), huge));
    expect_repeats(huge, small, 0);
}

TEST(batches_are_drawn_from_more_than_2_to_the_31_examples) {
    begin();
    const gdnn_tensor *period = random_tensor(SHAPE(PERIOD)), *examples = repeated(period, 0);
    gdnn_tensor *batch = empty_tensor();
    gdnn_batches *small = KEEP(gdnn_batches_create(ctx, examples->count, PERIOD));
    OK(gdnn_batches_set(small, GDNN_SHUFFLE, 0));
    OK(gdnn_batches_set(small, GDNN_POSITION, REPEATS - 1));
    OK(gdnn_batches_next(small));
    OK(gdnn_batches_gather(small, examples, batch));
    expect_equal(batch, period);
}

TEST(a_batch_of_more_than_2_to_the_31_elements_is_gathered) {
    begin();
    gdnn_tensor *batch = empty_tensor();
    const gdnn_tensor *rows = repeated(random_tensor(SHAPE(1, PERIOD)), 0);
    gdnn_batches *full = KEEP(gdnn_batches_create(ctx, REPEATS, REPEATS));
    OK(gdnn_batches_next(full));
    OK(gdnn_batches_gather_scaled(full, rows, 1, 0, batch));
    expect_repeats(batch, tensor_of(floats(rows), SHAPE(PERIOD)), 0);
}

TEST(an_npy_file_is_written_and_read) {
    begin();
    const gdnn_tensor *small = random_tensor(SHAPE(PERIOD));
    char path[] = "/var/tmp/gdnn-huge.XXXXXX";
    ck_assert(!close(mkstemp(path)));
    gdnn_tensor *loaded = gdnn_save_npy(repeated(small, 0), path) ? NULL : gdnn_load_npy(ctx, path);
    unlink(path);
    expect_repeats(KEEP(loaded), small, 0);
}
