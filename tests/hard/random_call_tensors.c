/* Tensors as arguments, right and wrong, and the rules of the calls on tensors. */
#include "hard/random_call.h"

#include <math.h>

#define MOST_ELEMENTS 300000

gdnn_shape scene_shape(void) {
    const int64_t batch = slips() ? draw_below(8) : scene.batch, width = scene.width;
    return (gdnn_shape){scene.rank, {batch, width, scene.rank == 4 ? 3 : width, width}};
}

const int64_t *some_sizes(gdnn_shape shape) {
    int64_t *sizes = host_block((GDNN_MAX_RANK + 1) * sizeof *sizes);
    for (int32_t axis = 0; axis <= GDNN_MAX_RANK; axis++)
        sizes[axis] = axis < shape.rank ? an_integer(shape.size[axis], shape.size[axis]) : 1;
    return OR_NULL(sizes);
}

/* Returns -1 for a shape that is invalid or too large to fill. */
static int64_t modest_count(int32_t rank, const int64_t *sizes) {
    if (rank < 0 || rank > GDNN_MAX_RANK || (rank && !sizes)) return -1;
    double count = 1;
    for (int32_t axis = 0; axis < rank; axis++)
        count *= sizes[axis] < 0 ? NAN : (double)sizes[axis];
    return count <= MOST_ELEMENTS ? (int64_t)count : -1;
}

static gdnn_shape misshapen(gdnn_shape shape) {
    const int64_t axis = draw_below(shape.rank ? shape.rank : 1);
    switch (draw_below(6)) {
    case 0: shape.rank = (int32_t)draw_below(shape.rank + 1); break;
    case 1:
        while (shape.rank < GDNN_MAX_RANK && !one_in(3))
            shape.size[shape.rank++] = 1;
        break;
    case 2: shape.size[axis]++; break;
    case 3: shape.size[axis] = 1; break;
    case 4: /* vast, yet with no elements */
        shape.size[draw_below(shape.rank ? shape.rank : 1)] =
            ONE_OF(int64_t, INT32_MAX, 1LL << 31, 1LL << 40);
        shape.size[axis] = 0;
        break;
    default: shape.size[axis] = 0;
    }
    return shape;
}

static void set_element(gdnn_tensor *tensor, int64_t i, double real, int64_t index) {
    void *data = tensor->memory.data;
    if (tensor->dtype == GDNN_F32) ((float *)data)[i] = fabs(real) > 3e38 ? real * INFINITY : real;
    if (tensor->dtype == GDNN_F64) ((double *)data)[i] = real;
    if (tensor->dtype == GDNN_I32) ((int32_t *)data)[i] = (int32_t)index;
    if (tensor->dtype == GDNN_I64) ((int64_t *)data)[i] = index;
    if (tensor->dtype == GDNN_U8) ((uint8_t *)data)[i] = (uint8_t)index;
}

/* Reals from 0 to 1 serve as probabilities and weights too. */
static void fill(gdnn_tensor *tensor, int64_t limit) {
    uint64_t bits = (uint64_t)draw_below(INT64_MAX);
    for (int64_t i = 0; i < tensor->count; i++, bits = bits * 6364136223846793005U + 1)
        set_element(tensor, i, (double)(bits >> 54) / 1024, (int64_t)(bits >> 33) % limit);
    if (tensor->count && slips())
        set_element(tensor, draw_below(tensor->count),
                    ONE_OF(double, NAN, INFINITY, -INFINITY, 3e38, -1, 1e300),
                    ONE_OF(int64_t, -1, -100, limit, INT32_MIN, INT32_MAX, 1LL << 32, INT64_MIN));
}

/* Now and then, the memory of a wrapped tensor, for another to overlap. Owned memory could move. */
static void *borrowed_memory(size_t bytes) {
    const gdnn_tensor *other = slips() ? any_handle(TENSORS) : NULL;
    return other && !other->owned && other->memory.capacity >= bytes ? other->memory.data : NULL;
}

static gdnn_tensor *some_tensor(int32_t dtype, gdnn_shape shape, int64_t limit, bool wrapped) {
    if (slips()) {
        if (one_in(2))
            shape = misshapen(shape);
        else if (one_in(3))
            dtype = GDNN_F32 + (int32_t)draw_below(5);
        else
            return one_in(3) ? NULL : any_handle(TENSORS);
    }
    const int64_t count = modest_count(shape.rank, shape.size);
    if (count < 0) return NULL;
    gdnn_context *owner = any_handle(CONTEXTS);
    const size_t bytes = count * gdnn_dtype_size(dtype);
    void *borrowed = wrapped ? borrowed_memory(bytes) : NULL;
    void *data = wrapped && !borrowed ? host_block(bytes) : borrowed;
    gdnn_tensor *tensor = !wrapped  ? gdnn_tensor_create(owner, dtype, shape.rank, shape.size)
                          : slips() ? gdnn_tensor_wrap_const(owner, dtype, shape.rank, shape.size, data)
                                    : gdnn_tensor_wrap(owner, dtype, shape.rank, shape.size, data);
    if (!tensor) gdnn_error_clear(owner);
    if (tensor && !borrowed) fill(tensor, limit);
    adopt_handle(TENSORS, tensor, owner);
    return tensor;
}

gdnn_tensor *some_reals(gdnn_shape shape) {
    return some_tensor(one_in(4) ? GDNN_F64 : GDNN_F32, shape, 1, one_in(2));
}

gdnn_tensor *some_indices(gdnn_shape shape, int64_t limit) {
    return some_tensor(ONE_OF(int32_t, GDNN_I32, GDNN_I32, GDNN_I64, GDNN_U8), shape, gdnn_max(1, limit),
                       one_in(2));
}

gdnn_tensor *an_output(gdnn_shape shape) {
    if (one_in(6)) return some_tensor(one_in(2) ? GDNN_F64 : GDNN_F32, shape, 1, true);
    return some_tensor(GDNN_F32 + (int32_t)draw_below(5), (gdnn_shape){1, {draw_below(2) * 7}}, 1, false);
}

gdnn_tensor **tensor_list(void) {
    return host_block((GDNN_MAX_PORTS + 1) * sizeof(gdnn_tensor *));
}

/* A first input of indices is an embedding's. A later one is a mask, or lengths. */
static gdnn_tensor *input_for(const gdnn_net *net, int32_t port) {
    const bool indices = net && net->plan.nodes[port]->holds_indices;
    gdnn_shape shape = scene_shape();
    if (indices) shape.rank = port ? 1 + (int32_t)draw_below(2) : shape.rank - 1;
    if (net && net->plan.shaped && !one_in(8)) shape = net->plan.nodes[port]->op.output.shape; /* it fitted */
    return indices ? some_indices(shape, shape.rank == 2 && port ? 2 : scene.width) : some_reals(shape);
}

const gdnn_tensor *const *inputs_for(const gdnn_net *net) {
    gdnn_tensor **inputs = tensor_list();
    for (int32_t port = 0; port < (net ? net->plan.input_count : 1); port++)
        inputs[port] = input_for(net, port);
    return (const gdnn_tensor *const *)inputs;
}

gdnn_shape output_shape_of(const gdnn_net *net, int32_t port) {
    return net && net->plan.shaped ? net->plan.outputs.nodes[port]->op.output.shape : scene_shape();
}

#define A_DTYPE an_int32(GDNN_F32, GDNN_U8)

/* A shape and memory enough for it in any type. Where no memory would be enough, there is none. */
typedef struct view {
    int32_t rank;
    const int64_t *sizes;
    char *data;
} view;

static view a_view(void) {
    const gdnn_shape shape = scene_shape();
    view v = {exactly(shape.rank), some_sizes(shape), NULL};
    const int64_t count = modest_count(v.rank, v.sizes);
    if (count >= 0) v.data = OR_NULL((char *)host_block(count * sizeof(double) + 1) + slips());
    return v;
}

RULE(gdnn_tensor_wrap, NOTHING, TENSORS) {
    const view v = a_view();
    return (outcome){A_CONTEXT, .made = gdnn_tensor_wrap(A_CONTEXT, A_DTYPE, v.rank, v.sizes, v.data)};
}

RULE(gdnn_tensor_wrap_const, NOTHING, TENSORS) {
    const view v = a_view();
    return (outcome){A_CONTEXT, .made = gdnn_tensor_wrap_const(A_CONTEXT, A_DTYPE, v.rank, v.sizes, v.data)};
}

RULE(gdnn_tensor_rebind, OUTPUTS, NO_HANDLE) {
    const view v = a_view();
    return (outcome){A_TENSOR, .status = gdnn_tensor_rebind(A_TENSOR, v.rank, v.sizes, v.data)};
}

MAKE(TENSORS, gdnn_tensor_create, A_CONTEXT, A_DTYPE, an_int32(0, 4), some_sizes(scene_shape()))
MAKE(TENSORS, gdnn_tensor_empty, A_CONTEXT)
CALL(OUTPUTS, gdnn_tensor_reshape, A_TENSOR, an_int32(1, 3), some_sizes((gdnn_shape){1, {-1}}))
FREE(TENSORS, gdnn_tensor_free)
ASK(gdnn_tensor_data, A_TENSOR, gdnn_tensor_data(first) || !gdnn_tensor_count(first))
ASK(gdnn_tensor_dtype, A_TENSOR, gdnn_tensor_dtype(first) == (first ? first->dtype : 0))
ASK(gdnn_tensor_rank, A_TENSOR, gdnn_tensor_rank(first) == (first ? first->shape.rank : 0))
ASK(gdnn_tensor_shape, A_TENSOR, !gdnn_tensor_shape(first) == !first)
ASK(gdnn_tensor_count, A_TENSOR, gdnn_tensor_count(first) == (first ? gdnn_shape_count(&first->shape) : 0))
