/* Remote calls from many threads, under MPI_THREAD_MULTIPLE. A thread's tag finds its reply. */
#include "bench/mpi/channel.h"

static uint64_t make_calls(struct trial *trial, int thread, uint64_t calls)
{
    uint64_t sum = 0;
    for (uint64_t word; calls; calls--) {
        MPI_Send(trial->out, 1, MPI_UINT64_T, trial->peer, thread, WORLD);
        MPI_Recv(&word, 1, MPI_UINT64_T, trial->peer, thread, WORLD, MPI_STATUS_IGNORE);
        sum += word;
    }
    return sum;
}

static void run_calls(struct trial *trial, uint64_t iterations)
{
    if (trial->leads) {
        run_callers(trial, make_calls, iterations);
        return;
    }
    for (uint64_t left = iterations * (uint64_t)trial->test->threads; left; left--) {
        uint64_t word;
        MPI_Status status;
        MPI_Recv(&word, 1, MPI_UINT64_T, trial->peer, MPI_ANY_TAG, WORLD, &status);
        MPI_Send(&word, 1, MPI_UINT64_T, trial->peer, status.MPI_TAG, WORLD);
    }
}

const struct method thread_methods[] = {
    {&remote_calls, "blocking", run_calls, NULL, PRIVATE},
    {0},
};
