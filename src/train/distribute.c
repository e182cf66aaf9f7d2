/* Data-parallel training, as the host calls it. Once there is a way to reach the other ranks, a failure is
 * taken to them rather than returned at once, since they would wait for ever. */
#include "core/random.h"
#include "optim/group.h"
#include "train/batches.h"
#include "train/round_trip.h"

/* 16 MiB takes a millisecond even at 100 Gbit/s, so latency does not matter. */
#define DEFAULT_BUCKET_SIZE (1 << 22)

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

/* A hash of what must be the same on every rank, for their parts of an order to be disjoint. */
static uint64_t likeness_of_order(const gdnn_batches *b) {
    if (!b) return 0;
    const uint64_t sizes =
        gdnn_random_bits(gdnn_random_bits(0, (uint64_t)b->example_count), (uint64_t)b->batch_size);
    return gdnn_random_bits(sizes, (uint64_t)(2 * b->drop_last + b->shuffle));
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
        [SHUFFLE_SEED] = batches ? (uint64_t)batches->seed : 0,
        [BATCH_POSITION] = batches ? (uint64_t)batches->position : 0,
    };
    const uint64_t likeness = gdnn_random_bits(likeness_of_order(batches), net != NULL);
    GDNN_TRY(gdnn_group_join(optimizer, &host, likeness, words));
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

static gdnn_status step_together(const gdnn_round_trip *trip, gdnn_optimizer *optimizer, gdnn_offer *offer) {
    gdnn_net *net = trip->net;
    const gdnn_tensor *x = trip->input_count > 0 && trip->inputs ? trip->inputs[0] : NULL;
    const int64_t rows = x && x->shape.rank ? x->shape.size[0] : 1;
    if (!offer->status && rows) offer->status = gdnn_round_trip_accept(trip);
    if (offer->status || !rows) {
        net->random_position++; /* as on the ranks that run a forward */
        return gdnn_group_step(net->ctx, optimizer, offer);
    }
    offer->examples = (double)rows;
    gdnn_score score = {0};
    offer->status = gdnn_round_trip_score(trip, &score);
    if (!offer->status) offer->status = gdnn_net_run_backward(net, true);
    offer->loss = score.value;
    offer->terms = score.terms;
    const gdnn_status status = gdnn_group_step(net->ctx, optimizer, offer);
    gdnn_round_trip_end(trip, status);
    return status;
}

gdnn_status gdnn_distributed_train_step(gdnn_net *net, gdnn_loss *loss, gdnn_optimizer *optimizer,
                                        int32_t input_count, const gdnn_tensor *const *inputs,
                                        const gdnn_tensor *target, const gdnn_tensor *weights,
                                        double *value) {
    if (!net) return GDNN_INVALID_ARGUMENT;
    GDNN_OWN_FLOAT_MODE_WITH_CALLBACKS(net->ctx);
    GDNN_TRY(check_distributed(net->ctx, optimizer));
    gdnn_offer offer = {.status = loss ? GDNN_OK : gdnn_null_handle(net->ctx, "the loss"),
                        .summed = loss && gdnn_loss_setting(loss, GDNN_REDUCTION) == GDNN_SUM};
    const gdnn_round_trip trip = {net, loss, optimizer, input_count, inputs, target, weights};
    const gdnn_status status = step_together(&trip, optimizer, &offer);
    return gdnn_report_loss(status, offer.loss, value);
}
