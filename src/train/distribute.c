/* Data-parallel training, as the host calls it. Once there is a way to reach the other ranks, a failure is
 * taken to them rather than returned at once, since they would wait for ever. */
#include "core/convert.h"
#include "core/random.h"
#include "losses/loss.h"
#include "net/net.h"
#include "optim/group.h"

#define DEFAULT_BUCKET_SIZE \
    (1 << 22) /* 16 MiB: a millisecond even at 100 Gbit/s, so latency does not matter */

/* What all ranks take from rank 0, beside the model. */
enum { DROPOUT_KEY, DROPOUT_POSITION, SHUFFLE_SEED, BATCH_POSITION };

static gdnn_status read_host(gdnn_context *ctx, const gdnn_distribute_options *options,
                             gdnn_distribute_options *host) {
    GDNN_TRY(gdnn_read_options(ctx, "distribute", options, host, sizeof *host));
    if (!host->all_reduce) return gdnn_null_pointer(ctx, "distribute: all_reduce");
    GDNN_TRY(gdnn_check_rank(ctx, host->rank, host->rank_count));
    if (host->bucket_size < 0)
        return gdnn_invalid(ctx, "distribute: bucket_size must not be negative, got %" PRId64,
                            host->bucket_size);
    if (!host->bucket_size) host->bucket_size = DEFAULT_BUCKET_SIZE;
    return GDNN_OK;
}

/* 0 if there are no batches. */
static uint64_t batches_value(const gdnn_batches *batches, int32_t key) {
    int64_t value = 0;
    gdnn_batches_get(batches, key, &value);
    return (uint64_t)value;
}

/* So that after gdnn_net_reserve() not even the first step allocates. */
static gdnn_status reserve_outputs(gdnn_context *ctx, const gdnn_net *net, gdnn_tensor *y, gdnn_tensor *dy) {
    if (!y || !dy) return GDNN_OUT_OF_MEMORY;
    if (!net || !net->arena.data) return GDNN_OK;
    const gdnn_shape *shape = &net->plan.outputs.nodes[0]->op.output.shape;
    GDNN_TRY(gdnn_output_reserve(ctx, y, "y", GDNN_F32, shape));
    return gdnn_output_reserve(ctx, dy, "dy", GDNN_F32, shape);
}

gdnn_status gdnn_distribute(gdnn_optimizer *optimizer, gdnn_net *net, gdnn_batches *batches,
                            const gdnn_distribute_options *options) {
    if (!optimizer) return GDNN_INVALID_ARGUMENT;
    gdnn_context *ctx = optimizer->ctx;
    GDNN_OWN_FLOAT_MODE_WITH_CALLBACKS(ctx);
    gdnn_distribute_options host = {0};
    GDNN_TRY(read_host(ctx, options, &host));
    uint64_t words[GDNN_GROUP_WORDS] = {
        [DROPOUT_KEY] = net ? net->random_key : 0,
        [DROPOUT_POSITION] = net ? net->random_position : 0,
        [SHUFFLE_SEED] = batches_value(batches, GDNN_SHUFFLE_SEED),
        [BATCH_POSITION] = batches_value(batches, GDNN_POSITION),
    };
    const uint64_t likeness = batches_value(batches, GDNN_BATCHES_PER_EPOCH) << 3 |
                              batches_value(batches, GDNN_DROP_LAST) << 2 |
                              batches_value(batches, GDNN_SHUFFLE) << 1 | (net != NULL);
    gdnn_tensor *y = gdnn_tensor_empty(ctx), *dy = gdnn_tensor_empty(ctx);
    const gdnn_status status =
        gdnn_group_join(optimizer, &host, reserve_outputs(ctx, net, y, dy), likeness, words);
    if (status) {
        gdnn_tensor_free(y);
        gdnn_tensor_free(dy);
        return status;
    }
    optimizer->group->y = y;
    optimizer->group->dy = dy;
    if (net) {
        /* Rank 0 keeps its key, so that its checkpoint gives every rank's stream back. */
        net->random_key = host.rank
                              ? gdnn_stream_key(words[DROPOUT_KEY], GDNN_STREAM_DROPOUT, (uint64_t)host.rank)
                              : words[DROPOUT_KEY];
        net->random_position = words[DROPOUT_POSITION];
    }
    if (!batches) return GDNN_OK;
    GDNN_TRY(gdnn_batches_set(batches, GDNN_SHUFFLE_SEED, (int64_t)words[SHUFFLE_SEED]));
    GDNN_TRY(gdnn_batches_set(batches, GDNN_POSITION, (int64_t)words[BATCH_POSITION]));
    return gdnn_batches_shard(batches, host.rank, host.rank_count);
}

static gdnn_status check_distributed(gdnn_context *ctx, const gdnn_optimizer *optimizer) {
    if (!optimizer) return gdnn_null_handle(ctx, "the optimizer");
    if (optimizer->group) return GDNN_OK;
    return gdnn_fail(ctx, GDNN_INVALID_STATE, "the optimizer has no ranks: call gdnn_distribute first");
}

gdnn_status gdnn_distributed_step(gdnn_optimizer *optimizer, double examples) {
    if (!optimizer) return GDNN_INVALID_ARGUMENT;
    gdnn_context *ctx = optimizer->ctx;
    GDNN_OWN_FLOAT_MODE_WITH_CALLBACKS(ctx);
    GDNN_TRY(check_distributed(ctx, optimizer));
    gdnn_offer offer = {.status = gdnn_check_number(ctx, "examples", GDNN_NOT_NEGATIVE, examples)};
    if (!offer.status) offer.examples = offer.terms = examples;
    return gdnn_group_step(ctx, optimizer, &offer);
}

/* What the loss's mean divides by, up to a factor that is the same on every rank. */
static double count_terms(const gdnn_loss *loss, const gdnn_tensor *y, const gdnn_tensor *target) {
    if (loss->host.evaluate || gdnn_is_real(target->dtype)) return (double)y->count;
    const int64_t ignored = (int64_t)gdnn_loss_setting(loss, GDNN_IGNORE_INDEX);
    double terms = 0;
    for (int64_t i = 0; i < target->count; i++) {
        const int64_t label = gdnn_index_at(target, i);
        if (label != ignored) terms += loss->class_weights ? loss->class_weights[label] : 1;
    }
    return terms;
}

typedef struct shard {
    int32_t input_count;
    const gdnn_tensor *const *inputs, *target, *weights;
} shard;

static gdnn_status differentiate(gdnn_net *net, gdnn_loss *loss, gdnn_group *group, const shard *s,
                                 gdnn_offer *offer) {
    if (!loss) return gdnn_null_handle(net->ctx, "the loss");
    offer->summed = gdnn_loss_setting(loss, GDNN_REDUCTION) == GDNN_SUM;
    const gdnn_tensor *x = s->input_count > 0 && s->inputs ? s->inputs[0] : NULL;
    if (x && x->shape.rank && !x->shape.size[0]) {
        net->random_position++; /* as on the other ranks */
        return GDNN_OK;
    }
    GDNN_TRY(gdnn_forward_many(net, s->input_count, s->inputs, 1, &group->y, 0));
    const gdnn_status status =
        gdnn_loss_eval_weighted(loss, group->y, s->target, s->weights, &offer->loss, group->dy);
    if (status && loss->ctx != net->ctx) gdnn_record(net->ctx, status, "%s", gdnn_error_message(loss->ctx));
    if (status) return status;
    offer->examples = x && x->shape.rank ? (double)x->shape.size[0] : 1;
    return gdnn_backward(net, group->dy, NULL);
}

gdnn_status gdnn_distributed_train_step(gdnn_net *net, gdnn_loss *loss, gdnn_optimizer *optimizer,
                                        int32_t input_count, const gdnn_tensor *const *inputs,
                                        const gdnn_tensor *target, const gdnn_tensor *weights,
                                        double *value) {
    if (!net) return GDNN_INVALID_ARGUMENT;
    GDNN_TRY(check_distributed(net->ctx, optimizer));
    gdnn_offer offer = {0};
    /* This makes public calls, which must see the host's floating-point mode. */
    offer.status =
        differentiate(net, loss, optimizer->group, &(shard){input_count, inputs, target, weights}, &offer);
    GDNN_OWN_FLOAT_MODE_WITH_CALLBACKS(net->ctx);
    if (!offer.status && offer.examples > 0) offer.terms = count_terms(loss, optimizer->group->y, target);
    const gdnn_status status = gdnn_group_step(net->ctx, optimizer, &offer);
    if (value && (!status || status == GDNN_NOT_FINITE)) *value = offer.loss;
    return status;
}
