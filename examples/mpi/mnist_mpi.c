/* mpirun -np 2 mnist_mpi [FOLDER [EPOCHS [BATCH]]]: trains a 784-512-384-10 network on several ranks. */
#include "../mnist_data.h"
#include "gdnn_mpi.h"

#include <inttypes.h>
#include <stdlib.h>

#define RATE 1e-3

typedef struct job {
    int rank;
    int64_t epochs, batch_size;
    gdnn_context *ctx;
    mnist_set train, test;
    gdnn_layer *model;
    gdnn_net *net;
    gdnn_loss *loss;
    gdnn_optimizer *adam;
    gdnn_batches *batches;
    gdnn_tensor *x, *labels, *y;
} job;

/* The functions that call gdnn return true on success, and leave the reason for a failure in the context. */

static bool build(job *j) {
    gdnn_context *ctx = j->ctx;
    j->model = gdnn_sequential(ctx);
    gdnn_append(j->model, gdnn_dense(ctx, MNIST_PIXELS, 512, NULL));
    gdnn_append(j->model, gdnn_relu(ctx));
    gdnn_append(j->model, gdnn_dense(ctx, 512, 384, NULL));
    gdnn_append(j->model, gdnn_relu(ctx));
    gdnn_append(j->model, gdnn_dense(ctx, 384, MNIST_CLASSES, NULL));
    j->net = gdnn_net_create(ctx, j->model);
    j->loss = gdnn_cross_entropy(ctx);
    j->adam = gdnn_adam(ctx, j->model, RATE);
    j->batches = gdnn_batches_create(ctx, j->train.count, j->batch_size);
    j->x = gdnn_tensor_empty(ctx);
    j->labels = gdnn_tensor_empty(ctx);
    j->y = gdnn_tensor_empty(ctx);
    return !gdnn_error_status(ctx) && !gdnn_mpi_distribute(j->adam, j->net, j->batches, MPI_COMM_WORLD);
}

static bool draw_batch(job *j, gdnn_batches *batches, const mnist_set *set) {
    return !gdnn_batches_next(batches) &&
           !gdnn_batches_gather_scaled(batches, set->images, 1.0 / 255, 0, j->x) &&
           !gdnn_batches_gather(batches, set->labels, j->labels);
}

static bool train(job *j) {
    int64_t steps;
    if (gdnn_batches_get(j->batches, GDNN_BATCHES_PER_EPOCH, &steps)) return false;
    for (int64_t epoch = 0; epoch < j->epochs; epoch++) {
        double start = MPI_Wtime(), total = 0, loss;
        for (int64_t step = 0; step < steps; step++) {
            if (!draw_batch(j, j->batches, &j->train) ||
                gdnn_schedule_cosine(j->adam, epoch * steps + step, RATE, j->epochs * steps, 0, 0) ||
                gdnn_distributed_train_step(j->net, j->loss, j->adam, 1, (const gdnn_tensor *[]){j->x},
                                            j->labels, NULL, &loss))
                return false;
            total += loss;
        }
        if (!j->rank)
            printf("epoch %2" PRId64 "  loss %.4f  %.0f us a step\n", epoch + 1, total / (double)steps,
                   (MPI_Wtime() - start) / (double)steps * 1e6);
    }
    return true;
}

static bool test(job *j) {
    gdnn_batches *all = gdnn_batches_create(j->ctx, j->test.count, j->test.count);
    double accuracy;
    const bool done = draw_batch(j, all, &j->test) && !gdnn_predict(j->net, j->x, j->y) &&
                      !gdnn_accuracy(j->y, j->labels, &accuracy);
    gdnn_batches_free(all);
    if (done) printf("test accuracy: %.2f%%\n", 100 * accuracy);
    return done;
}

/* 0 unless the text is a count. */
static int64_t count_in(const char *text) {
    char *end;
    const int64_t value = strtoll(text, &end, 10);
    return *end || value < 1 || value > INT32_MAX ? 0 : value;
}

/* Takes the other ranks down too, or they would wait for this one. */
static void stop(const job *j, const char *message) {
    fprintf(stderr, "mnist_mpi, rank %d: %s\n", j->rank, message);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

int main(int argc, char **argv) {
    int threading; /* gdnn has threads, but calls back on this one */
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &threading);
    const char *folder = argc > 1 ? argv[1] : MNIST_DEFAULT_FOLDER;
    job j = {.epochs = argc > 2 ? count_in(argv[2]) : 5,
             .batch_size = argc > 3 ? count_in(argv[3]) : 256,
             .ctx = gdnn_context_create(NULL)};
    MPI_Comm_rank(MPI_COMM_WORLD, &j.rank);
    if (!j.epochs || !j.batch_size || argc > 4 || *folder == '-')
        stop(&j, "usage: mpirun -np RANKS mnist_mpi [FOLDER [EPOCHS [BATCH]]]");
    if (!mnist_load(j.ctx, folder, "train", &j.train) || !mnist_load(j.ctx, folder, "t10k", &j.test))
        stop(&j, "there is no data");
    if (!build(&j) || !train(&j) || (!j.rank && !test(&j))) stop(&j, gdnn_error_message(j.ctx));

    mnist_free(&j.train);
    mnist_free(&j.test);
    gdnn_tensor_free(j.x);
    gdnn_tensor_free(j.labels);
    gdnn_tensor_free(j.y);
    gdnn_batches_free(j.batches);
    gdnn_optimizer_free(j.adam);
    gdnn_loss_free(j.loss);
    gdnn_net_free(j.net);
    gdnn_layer_free(j.model);
    gdnn_context_free(j.ctx);
    return MPI_Finalize();
}
