/* The host's side: an allocator, a layer, a loss and an all-reduce. Each touches all that it is lent, and
 * now and then fails. */
#include "hard/random_call.h"

#include "core/convert.h"

#include <stdlib.h>

#define LARGEST_BLOCK (2 << 20) /* which also bounds the time that an extreme size can take */

static void *allocate(void *user, size_t size, size_t alignment) {
    if (size > LARGEST_BLOCK || !scene.allocations_left--) return NULL;
    REQUIRE(size % alignment == 0, "%zu bytes were asked for, at a multiple of %zu", size, alignment);
    scene.live_blocks++;
    return memset(aligned_alloc(alignment, size), 0xFF, size); /* NaN, for whoever reads before writing */
}

static void deallocate(void *user, void *block) {
    scene.live_blocks--;
    free(block);
}

const gdnn_context_options *counting_allocator(void) {
    return OPTIONS(gdnn_context_options, OR_NULL(allocate), OR_NULL(deallocate), NULL);
}

bool has_counting_allocator(const gdnn_context *context) {
    return context->allocator.allocate == allocate;
}

/* Callbacks run far more often than arguments are drawn. */
static int32_t a_result(void) {
    return slips() && one_in(2) ? ONE_OF(int32_t, 1, -1, INT32_MIN) : 0;
}

static void release(void *user) {
    scene.releases_owed--;
}

static float sum_of(const gdnn_tensor *tensor) {
    float sum = 0, element;
    for (int64_t i = 0; i < gdnn_tensor_count(tensor); i++) {
        gdnn_load_floats(tensor, i, 1, &element);
        sum += element;
    }
    return sum;
}

/* As far as `from` reaches, and zeros beyond. */
static void copy(const gdnn_tensor *from, gdnn_tensor *to) {
    for (int64_t i = 0; i < gdnn_tensor_count(to); i++)
        gdnn_floats_of(to)[i] = i < gdnn_tensor_count(from) ? gdnn_floats_of(from)[i] : 0;
}

typedef struct layer_plan {
    int64_t input_count;
    int32_t rank;  /* of the output, unless it is 0: then the input's */
    int64_t first; /* likewise, its first size */
} layer_plan;

static int32_t shape(void *user, const gdnn_tensor *const *inputs, int32_t *rank, int64_t *sizes) {
    const layer_plan *plan = user;
    *rank = plan->rank ? plan->rank : gdnn_tensor_rank(inputs[0]);
    for (int32_t axis = 0; axis < GDNN_MAX_RANK; axis++)
        sizes[axis] = axis < gdnn_tensor_rank(inputs[0]) ? gdnn_tensor_shape(inputs[0])[axis] : 1;
    if (plan->first) sizes[0] = plan->first;
    return a_result();
}

/* The layer passes its first input on. */
static int32_t forward(void *user, const gdnn_tensor *const *inputs, const gdnn_tensor *const *parameters,
                       gdnn_tensor *output, int32_t training) {
    copy(inputs[0], output);
    return a_result();
}

static int32_t backward(void *user, const gdnn_tensor *const *inputs, const gdnn_tensor *const *parameters,
                        const gdnn_tensor *output, const gdnn_tensor *output_gradient,
                        gdnn_tensor *const *input_gradients, gdnn_tensor *const *parameter_gradients) {
    for (int64_t i = 0; i < gdnn_max(1, ((const layer_plan *)user)->input_count); i++)
        copy(i ? NULL : output_gradient, input_gradients[i]);
    copy(NULL, parameter_gradients[0]);
    return a_result();
}

const gdnn_custom_layer_options *layer_callbacks(void) {
    const layer_plan plan = {an_integer(0, 1), exactly(0), an_integer(0, 0)};
    return OPTIONS(gdnn_custom_layer_options, plan.input_count, a_text("own"), host_copy(&plan, sizeof plan),
                   one_in(2) ? shape : NULL, OR_NULL(forward), OR_NULL(backward), release);
}

/* The loss is the sum of all that it is given. */
static int32_t evaluate(void *user, const gdnn_tensor *y, const gdnn_tensor *target,
                        const gdnn_tensor *weights, double *value, gdnn_tensor *dy) {
    *value = sum_of(y) + sum_of(target) + sum_of(weights) + a_real(0, 0);
    for (int64_t i = 0; i < gdnn_tensor_count(dy); i++)
        gdnn_floats_of(dy)[i] = 1;
    return a_result();
}

const gdnn_custom_loss_options *loss_callbacks(void) {
    return OPTIONS(gdnn_custom_loss_options, NULL, OR_NULL(evaluate), release);
}

static int32_t all_reduce(void *user, gdnn_tensor *values) {
    copy(values, values);
    return a_result();
}

const gdnn_distribute_options *lone_rank(void) {
    return OPTIONS(gdnn_distribute_options, an_integer(0, 0), an_integer(1, 1),
                   one_in(4) ? an_integer(50, 500) : 0, NULL, OR_NULL(all_reduce), release);
}
