take examples/mpi examples/mnist_data.h tests/hosts/ranks.c
mpicc -O2 mpi/mnist_mpi.c $(pkg-config --cflags --libs gdnn) -o mnist_mpi
mpicc -Impi ranks.c $(pkg-config --cflags --libs gdnn) -o ranks

# On this machine alone, through shared memory. A rank that hangs fails the test.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
run_ranks() {
    mpirun --host "localhost:$1" --oversubscribe --mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo \
        --mca btl_vader_single_copy_mechanism none --mca mpi_yield_when_idle 1 --timeout 120 -np "$@"
}
run_ranks 2 ./ranks
run_ranks 3 ./ranks
run_ranks 2 ./mnist_mpi "$DATA" 1 | expect_accuracy
