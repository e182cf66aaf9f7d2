/* The order in which examples are drawn, and the copying of a batch's rows. */
#include "train/batches.h"

#include "core/convert.h"
#include "core/error.h"
#include "core/float_mode.h"
#include "core/keys.h"
#include "core/parallel.h"
#include "core/random.h"
#include "core/setting.h"
#include "kernels/array.h"
#include "optim/group.h"

#include <string.h>

#define LAST_POSITION ((int64_t)1 << 53) /* that a checkpoint can hold */

gdnn_batches *gdnn_batches_create(gdnn_context *ctx, int64_t example_count, int64_t batch_size) {
    if (!ctx) return NULL;
    if (example_count < 1 || example_count >= GDNN_MAX_ELEMENTS || batch_size < 1) {
        gdnn_record(ctx, GDNN_INVALID_ARGUMENT,
                    "batches: needs from 1 to 2^48 examples and a positive batch size, "
                    "got %" PRId64 " and %" PRId64,
                    example_count, batch_size);
        return gdnn_no_handle(ctx);
    }
    size_t bytes = gdnn_bytes_after(sizeof(gdnn_batches), gdnn_bytes(example_count, sizeof(int64_t)));
    gdnn_batches *batches = gdnn_new(ctx, bytes, "the order of the examples");
    if (!batches) return NULL;
    *batches = (gdnn_batches){
        .ctx = gdnn_context_retain(ctx),
        .example_count = example_count,
        .batch_size = gdnn_min(batch_size, example_count),
        .seed = (int64_t)ctx->seed,
        .shuffle = 1,
        .rank_count = 1,
        .ordered_epoch = -1,
    };
    return batches;
}

void gdnn_batches_free(gdnn_batches *batches) {
    if (!batches) return;
    gdnn_context *ctx = batches->ctx;
    gdnn_deallocate(ctx, batches);
    gdnn_context_free(ctx);
}

static int64_t batches_per_epoch(const gdnn_batches *b) {
    return b->drop_last ? b->example_count / b->batch_size : gdnn_divide_up(b->example_count, b->batch_size);
}

static gdnn_status store(gdnn_batches *b, int64_t *field, const char *name, int64_t least, int64_t most,
                         int64_t value) {
    if (value < least || value > most)
        return gdnn_invalid(b->ctx, "%s must be from %" PRId64 " to %" PRId64 ", got %" PRId64, name, least,
                            most, value);
    *field = value;
    b->current = (gdnn_range){0, 0};
    if (field != &b->position) b->ordered_epoch = -1;
    return GDNN_OK;
}

gdnn_status gdnn_batches_set(gdnn_batches *b, int32_t key, int64_t value) {
    if (!b) return GDNN_INVALID_ARGUMENT;
    switch (key) {
    case GDNN_POSITION: return store(b, &b->position, "GDNN_POSITION", 0, LAST_POSITION, value);
    case GDNN_SHUFFLE: return store(b, &b->shuffle, "GDNN_SHUFFLE", 0, 1, value);
    case GDNN_DROP_LAST: return store(b, &b->drop_last, "GDNN_DROP_LAST", 0, 1, value);
    case GDNN_SHUFFLE_SEED: return store(b, &b->seed, "GDNN_SHUFFLE_SEED", INT64_MIN, INT64_MAX, value);
    case GDNN_BATCHES_PER_EPOCH: return gdnn_invalid(b->ctx, "GDNN_BATCHES_PER_EPOCH is read-only");
    default: return gdnn_unknown_key(b->ctx, "batches", key);
    }
}

gdnn_status gdnn_batches_get(const gdnn_batches *b, int32_t key, int64_t *value) {
    if (!b) return GDNN_INVALID_ARGUMENT;
    if (!value) return gdnn_null_pointer(b->ctx, "value");
    switch (key) {
    case GDNN_POSITION: *value = b->position; return GDNN_OK;
    case GDNN_SHUFFLE: *value = b->shuffle; return GDNN_OK;
    case GDNN_DROP_LAST: *value = b->drop_last; return GDNN_OK;
    case GDNN_SHUFFLE_SEED: *value = b->seed; return GDNN_OK;
    case GDNN_BATCHES_PER_EPOCH: *value = batches_per_epoch(b); return GDNN_OK;
    default: return gdnn_unknown_key(b->ctx, "batches", key);
    }
}

gdnn_status gdnn_batches_shard(gdnn_batches *b, int64_t rank, int64_t rank_count) {
    if (!b) return GDNN_INVALID_ARGUMENT;
    GDNN_TRY(gdnn_check_rank(b->ctx, rank, rank_count));
    b->rank = (int32_t)rank;
    b->rank_count = (int32_t)rank_count;
    return GDNN_OK;
}

/* This rank's rows of the current batch, within `order`. Lower ranks take the odd ones. */
static gdnn_range current_shard(const gdnn_batches *b) {
    const int64_t each = gdnn_length(b->current) / b->rank_count,
                  odd = gdnn_length(b->current) % b->rank_count;
    const int64_t first = b->current.first + b->rank * each + gdnn_min(b->rank, odd);
    return (gdnn_range){first, first + each + (b->rank < odd)};
}

/* Fisher and Yates's shuffle, inside out, so that an epoch's order owes nothing to the one before. */
static void order_epoch(gdnn_batches *b, int64_t epoch) {
    const uint64_t key = gdnn_stream_key((uint64_t)b->seed, GDNN_STREAM_SHUFFLE, (uint64_t)epoch);
    for (int64_t i = 0; i < b->example_count; i++) {
        int64_t j = b->shuffle ? (int64_t)(gdnn_random_bits(key, (uint64_t)i) % (uint64_t)(i + 1)) : i;
        b->order[i] = b->order[j];
        b->order[j] = i;
    }
    b->ordered_epoch = epoch;
}

gdnn_status gdnn_batches_next(gdnn_batches *b) {
    if (!b) return GDNN_INVALID_ARGUMENT;
    const int64_t epoch = b->position / batches_per_epoch(b),
                  first = b->position % batches_per_epoch(b) * b->batch_size;
    if (epoch != b->ordered_epoch) order_epoch(b, epoch);
    b->current = (gdnn_range){first, gdnn_min(first + b->batch_size, b->example_count)};
    b->position = b->position < LAST_POSITION ? b->position + 1 : 0;
    return GDNN_OK;
}

typedef struct gathering {
    const gdnn_batches *batches;
    const gdnn_tensor *examples;
    gdnn_tensor *batch;
    bool scaled;
    float scale, shift;
    int64_t width; /* elements in an example */
} gathering;

static void gather_row(const gathering *g, int64_t from, int64_t to) {
    const struct gdnn_array_kernels *kernels = gdnn_array_kernels(g->batches->ctx->isa);
    const size_t size = gdnn_dtype_size(g->examples->dtype);
    const uint8_t *source = (const uint8_t *)g->examples->memory.data + (size_t)from * size;
    if (!g->scaled) {
        memcpy((char *)g->batch->memory.data + (size_t)to * size, source, (size_t)g->width * size);
        return;
    }
    float *row = gdnn_floats_of(g->batch) + to;
    if (g->examples->dtype == GDNN_U8)
        kernels->scale_bytes(g->width, source, g->scale, g->shift, row);
    else
        kernels->scale(g->width, gdnn_view_floats(g->examples, from, g->width, row), g->scale, g->shift, row);
}

static void gather_rows(const void *job, gdnn_range rows, int32_t part) {
    const gathering *g = job;
    const int64_t *order = g->batches->order + current_shard(g->batches).first;
    for (int64_t i = rows.first; i < rows.end; i++)
        gather_row(g, order[i] * g->width, i * g->width);
}

static gdnn_status gather(gathering *g) {
    const gdnn_batches *b = g->batches;
    gdnn_context *ctx = b->ctx;
    if (!g->examples) return gdnn_null_handle(ctx, "examples");
    if (!g->batch) return gdnn_null_handle(ctx, "batch");
    gdnn_shape shape = g->examples->shape;
    if (!shape.rank || shape.size[0] != b->example_count)
        return gdnn_mismatch(ctx, "examples must have %" PRId64 " rows, got shape %s", b->example_count,
                             gdnn_shape_text(&shape).text);
    const int64_t rows = shape.size[0] = gdnn_length(current_shard(b));
    if (!gdnn_length(b->current))
        return gdnn_fail(ctx, GDNN_INVALID_STATE, "there is no current batch: call gdnn_batches_next first");
    const int32_t dtype = g->scaled ? GDNN_F32 : g->examples->dtype;
    if (!g->batch->owned && g->batch->dtype != dtype)
        return gdnn_invalid(ctx, "batch must be %s, got %s", gdnn_dtype_name(dtype),
                            gdnn_dtype_name(g->batch->dtype));
    GDNN_TRY(gdnn_check_apart(ctx, g->batch, "batch", g->examples, "examples"));
    GDNN_TRY(gdnn_output_prepare(ctx, g->batch, "batch", dtype, &shape));
    g->width = rows ? g->batch->count / rows : 0;
    if (g->width) gdnn_for(ctx, rows, 1, gdnn_pass_time(g->batch->count, 6), gather_rows, g);
    return GDNN_OK;
}

gdnn_status gdnn_batches_gather(gdnn_batches *batches, const gdnn_tensor *examples, gdnn_tensor *batch) {
    return batches ? gather(&(gathering){batches, examples, batch, .scaled = false}) : GDNN_INVALID_ARGUMENT;
}

gdnn_status gdnn_batches_gather_scaled(gdnn_batches *batches, const gdnn_tensor *examples, double scale,
                                       double shift, gdnn_tensor *batch) {
    if (!batches) return GDNN_INVALID_ARGUMENT;
    GDNN_OWN_FLOAT_MODE;
    GDNN_TRY(gdnn_check_number(batches->ctx, "scale", GDNN_ANY_FINITE, scale));
    GDNN_TRY(gdnn_check_number(batches->ctx, "shift", GDNN_ANY_FINITE, shift));
    return gather(&(gathering){batches, examples, batch, true, (float)scale, (float)shift, .width = 0});
}
