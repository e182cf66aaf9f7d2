/* Random leaves. Each works out its output's shape by PyTorch's rule. */
#include "hard/random_model_pieces.h"
#include "support/gain.h"

#define MOST_WEIGHTS 300000

/* A leaf in the making. Its output starts out like its input. */
struct draft {
    const generator *g;
    gdnn_context *context;
    rights allowed;
    piece *piece;
    port x, *y;
};

int64_t draw_size(int64_t most) {
    const int64_t unit = one_in(2) ? 16 : 64, edge = unit * random_between(1, 3);
    const int64_t near = edge + random_between(-1, 1);
    return near <= most && one_in(2) ? near : random_between(1, most);
}

static int64_t draw_divisor(int64_t count) {
    int64_t divisor = random_between(1, one_in(2) && count > 4 ? 4 : count);
    while (count % divisor)
        divisor--;
    return divisor;
}

static int64_t last_size(port p) {
    return p.size[p.rank - 1];
}

static int32_t draw_axis(port p) {
    return (int32_t)random_between(1, p.rank - 1);
}

static int32_t from_either_end(port p, int32_t axis) {
    return one_in(3) ? axis - p.rank : axis;
}

static bool is_image(port p) {
    return p.rank == 3 || p.rank == 4;
}

static bool affords(const draft *d, int64_t weights, int64_t uses) {
    return weights <= MOST_WEIGHTS && weights * uses <= d->g->scale.multiplies;
}

static void take(const draft *d, port p) {
    d->piece->inputs[d->piece->input_count++] = p;
}

static gdnn_layer *dense(const draft *d) {
    const int64_t inputs = last_size(d->x), outputs = one_in(4) ? inputs : draw_size(d->g->scale.width);
    d->y->size[d->x.rank - 1] = outputs;
    if (!affords(d, inputs * outputs, count_of(d->x) / inputs)) return NULL;
    return gdnn_dense(d->context, inputs, outputs,
                      &(gdnn_dense_options){sizeof(gdnn_dense_options), one_in(4)});
}

static gdnn_layer *activation(const draft *d) {
    static gdnn_layer *(*const smooth[])(gdnn_context *) = {gdnn_sigmoid,   gdnn_tanh, gdnn_gelu,
                                                            gdnn_gelu_tanh, gdnn_silu, gdnn_softplus};
    if (d->g->recipe.smooth || one_in(2)) return smooth[random_below(COUNT(smooth))](d->context);
    if (one_in(2)) return gdnn_relu(d->context);
    return one_in(2) ? gdnn_leaky_relu(d->context, random_float() / 2)
                     : gdnn_elu(d->context, 1 + random_float());
}

static gdnn_layer *softmax(const draft *d) {
    return one_in(2) ? gdnn_softmax(d->context) : gdnn_log_softmax(d->context);
}

static gdnn_layer *dropout(const draft *d) {
    return gdnn_dropout(d->context, (double)random_below(4) / 8);
}

static gdnn_layer *custom(const draft *d) {
    static gain_probe probe;
    return gain_layer(d->context, &probe);
}

static gdnn_norm_options draw_norm_options(void) {
    const int64_t choice = random_below(6);
    return (gdnn_norm_options){sizeof(gdnn_norm_options), choice == 0, choice == 1};
}

static gdnn_layer *batch_norm(const draft *d) {
    const gdnn_norm_options options = draw_norm_options();
    gdnn_layer *layer = gdnn_batch_norm(d->context, d->x.size[1], &options);
    if (one_in(2)) gdnn_layer_set(layer, GDNN_MOMENTUM, 0.5);
    return layer;
}

static gdnn_layer *other_norm(const draft *d) {
    const gdnn_norm_options options = draw_norm_options();
    gdnn_layer *layer = one_in(3)
                            ? gdnn_group_norm(d->context, draw_divisor(d->x.size[1]), d->x.size[1], &options)
                        : one_in(2) ? gdnn_layer_norm(d->context, last_size(d->x), &options)
                                    : gdnn_rms_norm(d->context, last_size(d->x), &options);
    if (one_in(2)) gdnn_layer_set(layer, GDNN_EPSILON, 0.01);
    return layer;
}

static gdnn_layer *scale_shift(const draft *d) {
    return gdnn_scale_shift(d->context, d->x.size[1]);
}

static gdnn_layer *arithmetic(const draft *d) {
    if (!d->allowed.more_reals) return NULL;
    take(d, d->x);
    if (one_in(2)) return gdnn_multiply(d->context);
    if (one_in(3)) take(d, d->x);
    return gdnn_add(d->context);
}

static gdnn_layer *concatenate(const draft *d) {
    if (!d->allowed.more_reals) return NULL;
    const int32_t axis = draw_axis(d->x);
    for (int64_t more = random_between(1, 2); more; more--) {
        port other = d->x;
        if (one_in(2)) other.size[axis] = random_between(1, other.size[axis]);
        d->y->size[axis] += other.size[axis];
        take(d, other);
    }
    return gdnn_concatenate(d->context, from_either_end(d->x, axis));
}

static gdnn_layer *slice(const draft *d) {
    const int32_t axis = draw_axis(d->x), named = from_either_end(d->x, axis);
    const int64_t size = d->x.size[axis], length = random_between((size + 1) / 2, size);
    const int64_t start = random_between(0, size - length);
    d->y->size[axis] = length;
    return gdnn_slice(d->context, named, one_in(3) ? start - size : start, length);
}

static gdnn_layer *reshape(const draft *d) {
    int64_t left = count_of(d->x);
    d->y->rank = (int32_t)random_between(2, MOST_AXES);
    for (int32_t axis = d->y->rank - 1; axis; left /= d->y->size[axis--])
        d->y->size[axis] = axis == 1 ? left : draw_divisor(left);
    return gdnn_reshape(d->context, d->y->rank, d->y->size);
}

static gdnn_layer *flatten(const draft *d) {
    const int32_t first = draw_axis(d->x), last = (int32_t)random_between(first, d->x.rank - 1);
    d->y->rank = first + 1;
    for (int32_t axis = first + 1; axis < d->x.rank; axis++)
        if (axis <= last)
            d->y->size[first] *= d->x.size[axis];
        else
            d->y->size[d->y->rank++] = d->x.size[axis];
    return gdnn_flatten(d->context, first, from_either_end(d->x, last));
}

static gdnn_layer *permute(const draft *d) {
    int32_t axes[MOST_AXES] = {0};
    for (int32_t axis = 1; axis < d->x.rank; axis++) {
        const int64_t other = random_between(1, axis);
        axes[axis] = axes[other];
        axes[other] = axis;
    }
    for (int32_t axis = 0; axis < d->x.rank; axis++)
        d->y->size[axis] = d->x.size[axes[axis]];
    return gdnn_permute(d->context, d->x.rank, axes);
}

/* Not positive if no window fits. */
static int64_t windows_along(int64_t length, int64_t reach, int64_t stride, int64_t padding) {
    return (length + 2 * padding - reach + stride) / stride;
}

/* Draws the window along one axis, and returns its size. A plain one is 3 wide, with no stride. */
static int64_t draw_window(const draft *d, int axis, bool plain, bool transposed, gdnn_conv_options *o) {
    const int64_t size = plain ? 3 : random_between(1, 5), length = d->x.size[2 + axis];
    const int64_t stride = o->stride[axis] = plain || one_in(2) ? 1 : random_between(2, 3);
    o->dilation[axis] = plain || !one_in(4) ? 1 : random_between(2, 3);
    const int64_t reach = (size - 1) * o->dilation[axis] + 1;
    const int64_t padding = o->padding[axis] = one_in(2) ? reach / 2 : random_below(3);
    o->output_padding[axis] = transposed ? random_below(stride) : 0;
    d->y->size[2 + axis] = transposed ? (length - 1) * stride + reach + o->output_padding[axis] - 2 * padding
                                      : windows_along(length, reach, stride, padding);
    return size;
}

static gdnn_layer *convolution(const draft *d) {
    if (!is_image(d->x)) return NULL;
    const bool transposed = one_in(4), plain = one_in(2);
    const int64_t inputs = d->x.size[1];
    gdnn_conv_options o = {sizeof o, .no_bias = one_in(4)};
    o.groups = !one_in(4) ? 1 : one_in(2) ? inputs : draw_divisor(inputs);
    const int64_t outputs = d->y->size[1] =
        one_in(3) ? inputs : (draw_size(d->g->scale.channels) + o.groups - 1) / o.groups * o.groups;
    const int64_t height = draw_window(d, 0, plain, transposed, &o);
    const int64_t width = d->x.rank == 4 ? draw_window(d, 1, plain, transposed, &o) : 1;
    const int64_t pixels = transposed ? count_of(d->x) / inputs : count_of(*d->y) / outputs;
    if (!affords(d, inputs * outputs / o.groups * height * width, pixels)) return NULL;
    if (d->x.rank == 3)
        return (transposed ? gdnn_conv_transpose1d : gdnn_conv1d)(d->context, inputs, outputs, height, &o);
    return (transposed ? gdnn_conv_transpose2d : gdnn_conv2d)(d->context, inputs, outputs, height, width, &o);
}

static gdnn_layer *pooling(const draft *d) {
    if (!is_image(d->x)) return NULL;
    const bool largest = !d->g->recipe.smooth && !one_in(4), side_by_side = !one_in(3);
    gdnn_pool_options o = {.struct_size = sizeof o};
    int64_t size[2] = {0};
    for (int axis = 0; axis < d->x.rank - 2; axis++) {
        size[axis] = random_between(1, 3);
        o.stride[axis] = side_by_side ? size[axis] : random_between(1, 3);
        o.padding[axis] = side_by_side ? 0 : random_between(0, size[axis] / 2);
        d->y->size[2 + axis] =
            windows_along(d->x.size[2 + axis], size[axis], o.stride[axis], o.padding[axis]);
    }
    if (d->x.rank == 3) return (largest ? gdnn_max_pool1d : gdnn_avg_pool1d)(d->context, size[0], &o);
    return (largest ? gdnn_max_pool2d : gdnn_avg_pool2d)(d->context, size[0], size[1], &o);
}

static gdnn_layer *resize(const draft *d) {
    if (!is_image(d->x)) return NULL;
    const int64_t factor = one_in(2) ? random_between(1, 3) : 0, *size = d->y->size;
    for (int32_t axis = 2; axis < d->x.rank; axis++)
        d->y->size[axis] = factor ? size[axis] * factor : random_between(1, size[axis] + 2);
    if (factor) return gdnn_upsample(d->context, factor);
    return d->x.rank == 3 ? gdnn_adaptive_avg_pool1d(d->context, size[2])
                          : gdnn_adaptive_avg_pool2d(d->context, size[2], size[3]);
}

static bool takes_lengths(const draft *d) {
    if (!d->allowed.indices || one_in(2)) return false;
    take(d, (port){1, {-1}, d->x.size[1] + 1});
    return true;
}

static gdnn_layer *recurrent(const draft *d) {
    if (d->x.rank != 3) return NULL;
    static gdnn_layer *(*const cells[])(gdnn_context *, int64_t, int64_t,
                                        const gdnn_recurrent_options *) = {gdnn_rnn, gdnn_lstm, gdnn_gru};
    const int64_t cell = random_below(COUNT(cells)), inputs = d->x.size[2],
                  hidden = draw_size(d->g->scale.width);
    gdnn_recurrent_options o = {sizeof o, .layers = one_in(3) ? random_between(2, 3) : 1};
    o.bidirectional = one_in(3);
    o.takes_lengths = takes_lengths(d);
    o.no_bias = one_in(4);
    o.relu = !cell && !d->g->recipe.smooth && one_in(2);
    d->y->size[2] = hidden << o.bidirectional;
    if (!affords(d, (cell ? 4 : 1) * o.layers * d->y->size[2] * (inputs + hidden), d->x.size[1])) return NULL;
    gdnn_layer *layer = cells[cell](d->context, inputs, hidden, &o);
    if (one_in(2)) gdnn_layer_set(layer, GDNN_DROPOUT_RATE, 0.25);
    return layer;
}

static gdnn_layer *last_step(const draft *d) {
    if (d->x.rank != 3) return NULL;
    takes_lengths(d);
    *d->y = (port){2, .size = {-1, d->x.size[2]}};
    return gdnn_last_step(d->context);
}

static gdnn_layer *attention(const draft *d) {
    const int64_t time = d->x.size[1], width = d->x.size[2];
    if (d->x.rank != 3 || !affords(d, 4 * width * width + 2 * time * width, time)) return NULL;
    gdnn_attention_options o = {sizeof o, .causal = one_in(2)};
    o.cross = d->allowed.more_reals && one_in(2);
    o.takes_mask = d->allowed.indices && one_in(2);
    o.no_bias = one_in(4);
    port keys = d->x;
    if (o.cross && one_in(2)) keys.size[1] = random_between(1, time + 3);
    if (o.cross) take(d, keys);
    if (o.takes_mask) take(d, (port){2, {-1, keys.size[1]}, 2});
    return gdnn_attention(d->context, width, draw_divisor(width), &o);
}

static gdnn_layer *positions(const draft *d) {
    if (d->x.rank != 3) return NULL;
    if (one_in(2)) return gdnn_sinusoidal_positions(d->context);
    return gdnn_learned_positions(d->context, d->x.size[1] + random_below(3), d->x.size[2]);
}

/* Those that the planner fuses stand here several times, so that they often meet. */
static leaf_maker *const makers[] = {
    dense,       dense,      dense,      dense,       dense,       activation,  activation,  activation,
    activation,  activation, activation, convolution, convolution, convolution, convolution, convolution,
    convolution, pooling,    pooling,    pooling,     batch_norm,  batch_norm,  other_norm,  other_norm,
    recurrent,   recurrent,  recurrent,  attention,   attention,   arithmetic,  arithmetic,  concatenate,
    resize,      softmax,    dropout,    scale_shift, slice,       reshape,     flatten,     permute,
    last_step,   positions,  positions,  custom,
};

static bool fits(const generator *g, port x, port y) {
    for (int32_t axis = 1; axis < y.rank; axis++)
        if (y.size[axis] < 1) return false;
    return count_of(y) <= g->scale.elements || count_of(y) <= count_of(x);
}

static bool try_leaf(generator *g, leaf_maker *make, port x, rights allowed, piece *p) {
    *p = (piece){NULL, 1, 1, {x}, {x}};
    p->layer = make(&(draft){g, g->context, allowed, p, x, p->outputs});
    g->latest = make;
    if (p->layer && fits(g, x, p->outputs[0])) return true;
    gdnn_layer_free(p->layer);
    return false;
}

void draw_leaf(generator *g, port x, rights allowed, piece *p) {
    leaf_maker *favourite = g->scale.favours == CONVOLUTIONS ? convolution : dense;
    bool made = g->scale.favours && one_in(2) && try_leaf(g, favourite, x, allowed, p);
    while (!made)
        made = try_leaf(g, makers[random_below(COUNT(makers))], x, allowed, p);
    g->leaves_left--;
}

bool draw_follower(generator *g, port x, piece *p) {
    static leaf_maker *const block[] = {convolution, batch_norm, activation, pooling};
    int at = 0;
    while (at < COUNT(block) && block[at] != (g->latest == dense ? batch_norm : g->latest))
        at++;
    while (++at < COUNT(block))
        if (block[at] == batch_norm ? one_in(3) : !one_in(3))
            return try_leaf(g, block[at], x, (rights){0}, p);
    return false;
}

void draw_embedding(generator *g, port y, piece *p) {
    port indices = y;
    indices.rank--;
    indices.limit = draw_size(last_size(y) > 1000 ? 20 : 3 * g->scale.width);
    gdnn_embedding_options o = {sizeof o, .has_padding = !g->recipe.differentiable && one_in(3)};
    o.padding_index = o.has_padding ? random_below(indices.limit) : 0;
    *p = (piece){gdnn_embedding(g->context, indices.limit, last_size(y), &o), 1, 1, {indices}, {y}};
    g->leaves_left--;
}
