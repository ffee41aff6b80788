/* Starting and finishing the requests that the pair's methods keep in their channel. */
#include "bench/mpi/channel.h"

int window_of(const struct trial *trial)
{
    return trial->test->reads ? (int)stream_slots(trial) : WINDOW;
}

char *slot_of(const struct trial *trial, int index)
{
    return trial->in + (trial->test->reads ? (size_t)index * trial->size : 0);
}

void create_persistent(struct trial *trial)
{
    struct channel *channel = trial->channel;
    int size = (int)trial->size;
    for (int i = 0; trial->peer != NO_PEER && i < window_of(trial); i++) {
        MPI_Send_init(trial->out, size, MPI_BYTE, trial->peer, DATA_TAG, WORLD, &channel->sends[i]);
        MPI_Recv_init(slot_of(trial, i), size, MPI_BYTE, trial->peer, DATA_TAG, WORLD,
                      &channel->receives[i]);
    }
}

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): the callers wait */
void post_receives(const struct trial *trial, int count)
{
    MPI_Request *requests = trial->channel->receives;
    if (trial->method->prepare == create_persistent) {
        MPI_Startall(count, requests);
        return;
    }
    for (int i = 0; i < count; i++)
        MPI_Irecv(slot_of(trial, i), (int)trial->size, MPI_BYTE, trial->peer, DATA_TAG, WORLD,
                  &requests[i]);
}

void post_sends(const struct trial *trial, int count)
{
    MPI_Request *requests = trial->channel->sends;
    bool works = trial->test->works;
    if (trial->method->prepare == create_persistent) {
        for (int i = 0; works && i < count; i++)
            work_between_sends((uint64_t)i);
        MPI_Startall(count, requests);
        return;
    }
    for (int i = 0; i < count; i++) {
        if (works)
            work_between_sends((uint64_t)i);
        MPI_Isend(trial->out, (int)trial->size, MPI_BYTE, trial->peer, DATA_TAG, WORLD,
                  &requests[i]);
    }
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

void signal_end(const struct trial *trial, bool tells)
{
    if (tells)
        MPI_Send(NULL, 0, MPI_BYTE, trial->peer, SIGNAL_TAG, WORLD);
    else
        MPI_Recv(NULL, 0, MPI_BYTE, trial->peer, SIGNAL_TAG, WORLD, MPI_STATUS_IGNORE);
}

void wait_for_all(int count, MPI_Request *requests)
{
    /* Hidden from GCC, which takes MPICH's constant for an array that is too small. */
    MPI_Status *volatile ignored = MPI_STATUSES_IGNORE;
    MPI_Waitall(count, requests, ignored);
}
