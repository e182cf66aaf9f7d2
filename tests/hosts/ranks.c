/* Under mpirun: the ranks keep the same bits, follow one process on whole batches, and fail together. */
#include <gdnn_mpi.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>

/* An epoch's last batch has one example, so all ranks but one have none. */
enum {
    EXAMPLES = 33,
    BATCH = 8,
    FEATURES = 3,
    HIDDEN = 16,
    WEIGHTS = (FEATURES + 2) * HIDDEN + 1,
    STEPS = 15
};

static gdnn_context *ctx;

static void expect(bool holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "ranks: expected %s. %s\n", what, gdnn_error_message(ctx));
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static gdnn_tensor *waves(int64_t width) {
    gdnn_tensor *tensor = gdnn_tensor_create(ctx, GDNN_F32, 2, (int64_t[]){EXAMPLES, width});
    for (int64_t i = 0; i < EXAMPLES * width; i++)
        ((float *)gdnn_tensor_data(tensor))[i] = sinf((float)i);
    return tensor;
}

/* As `rank`, or alone if that is -1. The handles last until the program ends. */
static void train(int rank, float *weights) {
    gdnn_context_set(ctx, GDNN_SEED, rank > 0 ? rank : 0);
    gdnn_layer *model = gdnn_sequential(ctx);
    gdnn_append(model, gdnn_dense(ctx, FEATURES, HIDDEN, NULL));
    gdnn_append(model, gdnn_tanh(ctx));
    gdnn_append(model, gdnn_dense(ctx, HIDDEN, 1, NULL));
    gdnn_net *net = gdnn_net_create(ctx, model);
    gdnn_loss *loss = gdnn_mse(ctx);
    gdnn_optimizer *sgd = gdnn_sgd(ctx, model, 0.05);
    gdnn_batches *batches = gdnn_batches_create(ctx, EXAMPLES, BATCH);
    gdnn_tensor *inputs = waves(FEATURES), *targets = waves(1);
    gdnn_tensor *x = gdnn_tensor_empty(ctx), *target = gdnn_tensor_empty(ctx);
    if (rank >= 0) expect(!gdnn_mpi_distribute(sgd, net, batches, MPI_COMM_WORLD), "to join");
    for (int step = 0; step < STEPS; step++) {
        expect(!gdnn_batches_next(batches) && !gdnn_batches_gather(batches, inputs, x) &&
                   !gdnn_batches_gather(batches, targets, target),
               "a batch");
        const bool poisoned = step == 2, lost = step == 6, is_culprit = rank == 1 || rank < 0;
        if (poisoned && is_culprit) *(float *)gdnn_tensor_data(x) = NAN;
        const gdnn_status status = (rank < 0 ? gdnn_train_step_many : gdnn_distributed_train_step)(
            net, loss, sgd, 1, (const gdnn_tensor *[]){x}, lost && is_culprit ? NULL : target, NULL, NULL);
        const gdnn_status when_lost = is_culprit ? GDNN_INVALID_ARGUMENT : GDNN_RANK_FAILED;
        expect(status == (poisoned ? GDNN_NOT_FINITE : lost ? when_lost : GDNN_OK), "another status");
    }
    gdnn_tensor *flat = gdnn_tensor_wrap(ctx, GDNN_F32, 1, (int64_t[]){WEIGHTS}, weights);
    expect(!gdnn_read_flat_parameters(model, flat), "the weights");
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    ctx = gdnn_context_create(NULL);
    float alone[WEIGHTS], own[WEIGHTS], largest[WEIGHTS];
    train(-1, alone);
    train(rank, own);
    MPI_Allreduce(own, largest, WEIGHTS, MPI_FLOAT, MPI_MAX, MPI_COMM_WORLD);
    for (int i = 0; i < WEIGHTS; i++) {
        expect(own[i] == largest[i], "equal weights on all ranks");
        expect(fabsf(own[i] - alone[i]) < 1e-6F, "the weights of one process");
    }
    return MPI_Finalize();
}
