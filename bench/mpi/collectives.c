/* MPI's collectives over the whole job. */
#include "bench/mpi/channel.h"

static void run_barriers(struct trial *trial, uint64_t iterations)
{
    (void)trial;
    for (; iterations; iterations--)
        MPI_Barrier(WORLD);
}

static void run_broadcasts(struct trial *trial, uint64_t iterations)
{
    for (; iterations; iterations--)
        for (int root = 0; root < trial->job->ranks; root++)
            MPI_Bcast(broadcast_buffer(trial, root), (int)trial->size, MPI_BYTE, root, WORLD);
}

static void run_reduces(struct trial *trial, uint64_t iterations)
{
    for (int count = (int)(trial->size / sizeof(double)); iterations; iterations--)
        for (int root = 0; root < trial->job->ranks; root++)
            MPI_Reduce(trial->out, trial->in, count, MPI_DOUBLE, MPI_SUM, root, WORLD);
}

static void run_allreduces(struct trial *trial, uint64_t iterations)
{
    for (int count = (int)(trial->size / sizeof(double)); iterations; iterations--)
        MPI_Allreduce(trial->out, trial->in, count, MPI_DOUBLE, MPI_SUM, WORLD);
}

static void run_allgathers(struct trial *trial, uint64_t iterations)
{
    for (int size = (int)trial->size; iterations; iterations--)
        MPI_Allgather(trial->out, size, MPI_BYTE, trial->in, size, MPI_BYTE, WORLD);
}

static void run_alltoalls(struct trial *trial, uint64_t iterations)
{
    for (int size = (int)trial->size; iterations; iterations--)
        MPI_Alltoall(trial->out, size, MPI_BYTE, trial->in, size, MPI_BYTE, WORLD);
}

const struct method collective_methods[] = {
    {&barrier, "blocking", run_barriers, NULL, PRIVATE},
    {&broadcast, "blocking", run_broadcasts, NULL, PRIVATE},
    {&reduce, "blocking", run_reduces, NULL, PRIVATE},
    {&allreduce, "blocking", run_allreduces, NULL, PRIVATE},
    {&allgather, "blocking", run_allgathers, NULL, PRIVATE},
    {&alltoall, "blocking", run_alltoalls, NULL, PRIVATE},
    {0},
};
