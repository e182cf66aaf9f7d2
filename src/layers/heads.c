/* A band of BLOCK queries meets BLOCK keys at a time, under a running softmax; backward makes the scores
 * again. What belongs to the band is held transposed, (size, queries), so keys and values are read in place.
 *
 *            queries
 *         +----+----+      Under a causal mask the blocks below the diagonal are skipped, and so are the
 *   keys  | \##|####|      squares of GDNN_LINE below it within a block.
 *         +----+----+
 *         |    | \##|
 *         +----+----+
 */
#include "layers/heads.h"

#include "core/memory.h"
#include "core/parallel.h"
#include "core/random.h"
#include "kernels/array.h"
#include "kernels/elementwise.h"
#include "kernels/scores.h"
#include "kernels/tile.h"

#include <float.h>
#include <string.h>

#define BLOCK GDNN_PANEL /* a block of scores is 16 KiB, and stays in L1 */
#define ENOUGH_TASKS 8
#define LEAST_GROUP 4 /* blocks, to repay loading a band again in each round */

typedef struct job {
    const gdnn_context *ctx;
    const gdnn_heads *all;
    int64_t groups, round; /* see gdnn_heads_backward() */
} job;

/* Up to BLOCK queries of one head of one example. */
typedef struct band {
    gdnn_isa isa;
    const gdnn_heads *all;
    int64_t example, head, first, count;
    int64_t keys;                /* no query of the band sees any past these */
    int64_t first_key, key_step; /* of the blocks that it meets in this round */
    bool first_round;
    const struct band *next; /* that this thread will take, or NULL */
    gdnn_softmax_state state;
    float *scores, *score_gradients;    /* (BLOCK, BLOCK) */
    float *mean;                        /* (BLOCK) */
    float *q, *result, *mixed_gradient; /* (size, BLOCK) */
} band;

/* With no queries, one empty band still gives the keys their zero gradient. */
static int64_t bands_of(const gdnn_heads *all) {
    return gdnn_max(1, gdnn_divide_up(all->queries, BLOCK));
}

int64_t gdnn_heads_softmax_floats(const gdnn_heads *heads) {
    return heads->batch * heads->heads * 2 * gdnn_round_up(heads->queries, GDNN_LINE);
}

size_t gdnn_heads_scratch(const gdnn_heads *heads) {
    return gdnn_bytes((2 * BLOCK + 3 + 3 * heads->size) * BLOCK, sizeof(float));
}

static float scale_of(const gdnn_heads *all) {
    return (float)(1 / sqrt((double)all->size));
}

/* `unit` counts the heads of all examples. */
static band band_of(const job *j, int64_t unit, int64_t first, int32_t part) {
    const gdnn_heads *all = j->all;
    band b = {j->ctx->isa, all, unit / all->heads, unit % all->heads, first, .keys = all->keys};
    b.count = gdnn_max(0, gdnn_min(BLOCK, all->queries - first));
    b.first_key = (first / BLOCK + j->round) % j->groups * BLOCK;
    b.key_step = j->groups * BLOCK;
    b.first_round = j->round == 0;
    while (all->padding && b.keys && all->padding[b.example * all->keys + b.keys - 1])
        b.keys--;
    if (all->causal) b.keys = gdnn_min(b.keys, first + b.count);
    if (!b.count) b.keys = 0;
    b.scores = gdnn_scratch(j->ctx, part);
    b.q = b.scores + BLOCK * BLOCK;
    b.result = b.q + all->size * BLOCK;
    b.mixed_gradient = b.result + all->size * BLOCK;
    b.score_gradients = b.mixed_gradient + all->size * BLOCK;
    b.mean = b.score_gradients + BLOCK * BLOCK;
    const int64_t padded = gdnn_round_up(all->queries, GDNN_LINE);
    b.state.largest = all->softmax ? all->softmax + unit * 2 * padded + first : b.mean + BLOCK;
    b.state.sum = b.state.largest + (all->softmax ? padded : BLOCK);
    return b;
}

static gdnn_place at_row(const band *b, gdnn_place array, int64_t row) {
    return (gdnn_place){array.data + row * array.stride + b->head * b->all->size, array.stride};
}

static gdnn_place at_queries(const band *b, gdnn_place array) {
    return at_row(b, array, b->example * b->all->queries + b->first);
}

static gdnn_place at_key(const band *b, gdnn_place array, int64_t key) {
    return at_row(b, array, b->example * b->all->keys + key);
}

/* A head's rows are short and far apart, which the hardware does not fetch ahead. */
static void fetch(const band *b, gdnn_place rows, int64_t count) {
    const int64_t size = b->all->size;
    for (int64_t j = 0; j < size; j += GDNN_LINE)
        for (int64_t i = 0; i < count; i++)
            __builtin_prefetch(rows.data + i * rows.stride + j, 0, 2);
    __asm__ volatile(""); /* or GCC sees no effect, and drops the call */
}

/* These two find the rows at hand, and ask for those that come next. */
static gdnn_place take_queries(const band *b, gdnn_place array) {
    if (b->next) fetch(b, at_queries(b->next, array), b->next->count);
    return at_queries(b, array);
}

static gdnn_place take_keys(const band *b, gdnn_place array, int64_t key) {
    const band *next = key + b->key_step < b->keys ? b : b->next;
    if (!next) return at_key(b, array, key);
    const int64_t next_key = next == b ? key + b->key_step : next->first_key;
    fetch(b, at_key(next, array, next_key), gdnn_min(BLOCK, next->keys - next_key));
    return at_key(b, array, key);
}

static void clear(const band *b, float *transposed) {
    memset(transposed, 0, (size_t)b->all->size * BLOCK * sizeof(float));
}

static void load_transposed(const band *b, gdnn_place array, float *to) {
    if (b->count % GDNN_LINE) clear(b, to);
    const gdnn_place from = take_queries(b, array);
    gdnn_array_kernels(b->isa)->transpose(b->count, b->all->size, from.data, from.stride, to, BLOCK);
}

static void load_queries(const band *b) {
    load_transposed(b, b->all->values.q, b->q);
    const float to_base_two = 1.44269504F;
    gdnn_array_kernels(b->isa)->scale(b->all->size * BLOCK, b->q, scale_of(b->all) * to_base_two, 0, b->q);
}

static void store_result(const band *b, gdnn_place array) {
    const gdnn_place to = take_queries(b, array);
    gdnn_array_kernels(b->isa)->transpose(b->all->size, b->count, b->result, BLOCK, to.data, to.stride);
}

static gdnn_scores block_at(const band *b, int64_t key, float *data) {
    const gdnn_heads *all = b->all;
    return (gdnn_scores){data, gdnn_min(BLOCK, b->keys - key), gdnn_round_up(b->count, GDNN_LINE),
                         all->causal && key == b->first,
                         all->padding ? all->padding + b->example * all->keys + key : NULL};
}

/* The products below cut a block on the diagonal into strips, and take any other whole. */
static int64_t strip_of(const gdnn_scores *s) {
    return s->diagonal ? GDNN_LINE : BLOCK;
}

/* s (keys, queries) = rows (keys, size) transposed (size, queries) */
static void score(const band *b, gdnn_place rows, const float *transposed, const gdnn_scores *s) {
    for (int64_t i = 0; i < s->keys; i += strip_of(s))
        gdnn_tile_kernels(b->isa)->multiply(&(gdnn_block){
            .rows = gdnn_min(strip_of(s), s->keys - i),
            .columns = s->queries - i,
            .depth = b->all->size,
            .a = rows.data + i * rows.stride,
            .a_row_stride = rows.stride,
            .a_depth_stride = 1,
            .b = transposed + i,
            .b_stride = BLOCK,
            .c = s->data + i * BLOCK + i,
            .c_stride = BLOCK,
        });
}

/* result (size, queries) = rows^T (size, keys) s (keys, queries), plus what it was if `add` is set */
static void mix_into_queries(const band *b, gdnn_place rows, const gdnn_scores *s, bool add) {
    for (int64_t i = 0; i < s->keys; i += strip_of(s))
        gdnn_tile_kernels(b->isa)->multiply(&(gdnn_block){
            .rows = b->all->size,
            .columns = s->queries - i,
            .depth = gdnn_min(strip_of(s), s->keys - i),
            .a = rows.data + i * rows.stride,
            .a_row_stride = 1,
            .a_depth_stride = rows.stride,
            .b = s->data + i * BLOCK + i,
            .b_stride = BLOCK,
            .start = add || i ? b->result + i : NULL,
            .start_stride = BLOCK,
            .c = b->result + i,
            .c_stride = BLOCK,
        });
}

/* sums (keys, size) = s (keys, queries) rows (queries, size), likewise */
static void mix_into_keys(const band *b, const gdnn_scores *s, gdnn_place rows, gdnn_place sums, bool add) {
    for (int64_t j = 0; j < b->all->size; j += GDNN_PANEL)
        for (int64_t i = 0; i < s->keys; i += strip_of(s))
            gdnn_tile_kernels(b->isa)->multiply(&(gdnn_block){
                .rows = gdnn_min(strip_of(s), s->keys - i),
                .columns = gdnn_min(GDNN_PANEL, b->all->size - j),
                .depth = b->count - i,
                .a = s->data + i * BLOCK + i,
                .a_row_stride = BLOCK,
                .a_depth_stride = 1,
                .b = rows.data + i * rows.stride + j,
                .b_stride = rows.stride,
                .start = add ? sums.data + i * sums.stride + j : NULL,
                .start_stride = sums.stride,
                .c = sums.data + i * sums.stride + j,
                .c_stride = sums.stride,
                .ragged_b = true, /* another thread may be writing what lies beyond */
            });
}

/* Each block has a mask of its own, which backward makes again. */
static void drop(const band *b, int64_t key, const gdnn_scores *s) {
    const gdnn_heads *all = b->all;
    if (all->dropout == 0) return;
    uint64_t random_key = gdnn_random_bits(all->random_key, (uint64_t)(b->example * all->heads + b->head));
    random_key = gdnn_random_bits(gdnn_random_bits(random_key, (uint64_t)b->first), (uint64_t)key);
    gdnn_elementwise_kernels(b->isa)->drop(random_key, all->dropout, 0, s->keys * BLOCK, s->data, s->data);
}

static void forward_band(const band *b) {
    const gdnn_head_arrays *values = &b->all->values;
    const struct gdnn_score_kernels *kernels = gdnn_score_kernels(b->isa);
    const int64_t lanes = gdnn_round_up(b->count, GDNN_LINE);
    /* Not minus infinity, which a hidden score less the largest would turn into NaN. */
    gdnn_array_kernels(b->isa)->fill(lanes, -FLT_MAX, b->state.largest);
    gdnn_array_kernels(b->isa)->fill(lanes, 0, b->state.sum);
    load_queries(b);
    if (!b->keys) clear(b, b->result);
    for (int64_t key = 0; key < b->keys; key += BLOCK) {
        const gdnn_scores s = block_at(b, key, b->scores);
        score(b, take_keys(b, values->k, key), b->q, &s);
        kernels->absorb(&s, b->state, key ? b->all->size : 0, b->result);
        drop(b, key, &s);
        mix_into_queries(b, take_keys(b, values->v, key), &s, key > 0);
    }
    kernels->normalise(b->all->size, lanes, b->state.sum, b->result);
    store_result(b, values->mixed);
}

/* Takes a head's bands first, last, second, ...: under a causal mask, all runs of these cost alike. */
static band from_both_ends(const job *j, int64_t item, int32_t part) {
    const int64_t bands = bands_of(j->all), i = item % bands;
    return band_of(j, item / bands, (i % 2 ? bands - 1 - i / 2 : i / 2) * BLOCK, part);
}

static int64_t bands_in_group(const job *j) {
    return gdnn_divide_up(bands_of(j->all), j->groups);
}

/* Takes a head's groups in turn. A group may end in an empty band. */
static band by_group(const job *j, int64_t item, int32_t part) {
    const int64_t group = item / bands_in_group(j), i = item % bands_in_group(j);
    return band_of(j, group / j->groups, (group % j->groups + i * j->groups) * BLOCK, part);
}

static void visit_bands(const job *j, gdnn_range items, int32_t part,
                        band (*find)(const job *, int64_t, int32_t), void (*visit)(const band *)) {
    band next = find(j, items.first, part);
    for (int64_t item = items.first + 1; item <= items.end; item++) {
        band b = next;
        if (item < items.end) {
            next = find(j, item, part);
            b.next = &next;
        }
        visit(&b);
    }
}

static void forward_bands(const void *argument, gdnn_range items, int32_t part) {
    visit_bands(argument, items, part, from_both_ends, forward_band);
}

static int64_t time_of(const gdnn_heads *all, int64_t products) {
    const double scores = (double)(all->batch * all->heads * gdnn_round_up(all->queries, GDNN_LINE)) *
                          (double)(all->keys + GDNN_LINE);
    return (int64_t)fmin(scores * (double)(products * (all->size + 8)) / 128, 1e12);
}

void gdnn_heads_forward(gdnn_context *ctx, const gdnn_heads *heads) {
    gdnn_for(ctx, heads->batch * heads->heads * bands_of(heads), 1, time_of(heads, 2), forward_bands,
             &(job){ctx, heads, .groups = 1});
}

/* Zeroes the rows past the band's keys. */
static void clear_unseen(const band *b, gdnn_place array) {
    const gdnn_place to = at_key(b, array, b->keys);
    const gdnn_runs runs = {.rows = b->all->keys - b->keys, .width = b->all->size, .to_stride = to.stride};
    gdnn_elementwise_kernels(b->isa)->copy_runs(&runs, NULL, to.data);
}

/* With weights p and their gradient g = v dmixed^T, the scores' is p (g - mean). The mean of g under p is
 * mixed . dmixed, so it is known before any block is. */
static void backward_band(const band *b) {
    const gdnn_head_arrays *values = &b->all->values, *gradients = &b->all->gradients;
    const struct gdnn_score_kernels *kernels = gdnn_score_kernels(b->isa);
    load_queries(b);
    load_transposed(b, gradients->mixed, b->mixed_gradient);
    load_transposed(b, values->mixed, b->result);
    kernels->column_dots(b->all->size, gdnn_round_up(b->count, GDNN_LINE), b->result, b->mixed_gradient,
                         b->mean);
    if (b->first_round)
        clear(b, b->result);
    else
        load_transposed(b, gradients->q, b->result);
    for (int64_t key = b->first_key; key < b->keys; key += b->key_step) {
        const gdnn_scores p = block_at(b, key, b->scores), g = block_at(b, key, b->score_gradients);
        score(b, take_keys(b, values->k, key), b->q, &p);
        kernels->weigh(&p, b->state);
        score(b, take_keys(b, values->v, key), b->mixed_gradient, &g);
        drop(b, key, &g);
        kernels->derive(&p, b->mean, scale_of(b->all), g.data);
        drop(b, key, &p);
        const bool seen_before = !b->first_round || (b->first >= b->key_step && !p.diagonal);
        mix_into_keys(b, &p, at_queries(b, gradients->mixed), take_keys(b, gradients->v, key), seen_before);
        mix_into_keys(b, &g, at_queries(b, values->q), take_keys(b, gradients->k, key), seen_before);
        mix_into_queries(b, at_key(b, values->k, key), &g, true);
    }
    store_result(b, gradients->q);
    if (!b->first_round || b->first / BLOCK != bands_of(b->all) - 1) return;
    clear_unseen(b, gradients->k);
    clear_unseen(b, gradients->v);
}

static void backward_bands(const void *argument, gdnn_range items, int32_t part) {
    visit_bands(argument, items, part, by_group, backward_band);
}

/* Every band adds to the gradients of its head's keys and values, so threads cannot simply share a head. When
 * heads are few and long, both bands and blocks are dealt into groups, and in each round every group of bands
 * meets another group of blocks. The groups fix the order of the sums, so they rest on the sizes alone. */
void gdnn_heads_backward(gdnn_context *ctx, const gdnn_heads *heads) {
    const int64_t units = heads->batch * heads->heads, blocks = gdnn_min(heads->queries, heads->keys) / BLOCK;
    job j = {ctx, heads, .groups = 1};
    while (units * j.groups < ENOUGH_TASKS && 2 * j.groups * LEAST_GROUP <= blocks)
        j.groups *= 2;
    for (; j.round < j.groups; j.round++)
        gdnn_for(ctx, units * j.groups * bands_in_group(&j), bands_in_group(&j), time_of(heads, 5) / j.groups,
                 backward_bands, &j);
}
