/* Data-parallel gdnn over MPI. Copy this file into a host: libgdnn itself knows nothing of MPI. */
#pragma once

#include <gdnn.h>
#include <mpi.h>

static inline int32_t gdnn_mpi_all_reduce(void *user, gdnn_tensor *values) {
    return MPI_Allreduce(MPI_IN_PLACE, gdnn_tensor_data(values), (int)gdnn_tensor_count(values), MPI_FLOAT,
                         MPI_SUM, MPI_Comm_f2c((MPI_Fint)(intptr_t)user));
}

/* gdnn_distribute() among the ranks of `communicator`, which must last as long as the optimizer steps. */
static inline gdnn_status gdnn_mpi_distribute(gdnn_optimizer *optimizer, gdnn_net *net, gdnn_batches *batches,
                                              MPI_Comm communicator) {
    int rank = 0, rank_count = 0; /* which gdnn refuses, should these fail */
    MPI_Comm_rank(communicator, &rank);
    MPI_Comm_size(communicator, &rank_count);
    /* A communicator's Fortran handle is an integer in every MPI, so it fits in the pointer. */
    void *user = (void *)(intptr_t)MPI_Comm_c2f(communicator);
    const gdnn_distribute_options options = {
        sizeof options, rank, rank_count, /* bucket_size */ 0, user, gdnn_mpi_all_reduce, /* release */ NULL};
    return gdnn_distribute(optimizer, net, batches, &options);
}
