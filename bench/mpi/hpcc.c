/* RandomAccess and PTRANS in MPI, with the same sorting and arithmetic as libam's versions. */
#include "bench/mpi/channel.h"

#include <stdlib.h>

#define BUCKET_SIZE (LOOK_AHEAD * sizeof(uint64_t))

/* One exchange of a message with every other rank. Requests are indexed by rank. */
struct exchange {
    MPI_Request *sends;
    MPI_Request *receives;
};

static struct exchange exchange_create(int ranks)
{
    MPI_Request *requests = allocate(2 * (size_t)ranks * sizeof(MPI_Request));
    for (int i = 0; i < 2 * ranks; i++)
        requests[i] = MPI_REQUEST_NULL;
    return (struct exchange){requests, requests + ranks};
}

static void allocate_buckets(struct trial *trial)
{
    trial->channel->scratch = allocate(2 * (size_t)trial->job->ranks * BUCKET_SIZE);
}

static void apply_arrivals(struct trial *trial, struct exchange exchange, const uint64_t *arrived)
{
    for (int others = trial->job->ranks - 1; others; others--) {
        int rank;
        int count;
        MPI_Status status;
        MPI_Waitany(trial->job->ranks, exchange.receives, &rank, &status);
        MPI_Get_count(&status, MPI_UINT64_T, &count);
        updates_apply(trial, arrived + rank * LOOK_AHEAD, (size_t)count);
    }
}

/* Every rank sends every other one bucket a round, and applies its own while they travel. */
static void run_update_rounds(struct trial *trial, uint64_t iterations)
{
    (void)iterations;
    int ranks = trial->job->ranks;
    int me = trial->job->rank;
    uint64_t *buckets = trial->channel->scratch;
    uint64_t *arrived = buckets + ranks * LOOK_AHEAD;
    struct exchange exchange = exchange_create(ranks);
    int counts[ranks];
    for (struct updates next = updates_begin(trial); next.left;) {
        for (int rank = 0; rank < ranks; rank++)
            if (rank != me)
                MPI_Irecv(arrived + rank * LOOK_AHEAD, LOOK_AHEAD, MPI_UINT64_T, rank, DATA_TAG,
                          WORLD, &exchange.receives[rank]);
        updates_sort(&next, buckets, counts);
        for (int rank = 0; rank < ranks; rank++)
            if (rank != me)
                MPI_Isend(buckets + rank * LOOK_AHEAD, counts[rank], MPI_UINT64_T, rank, DATA_TAG,
                          WORLD, &exchange.sends[rank]);
        updates_apply(trial, buckets + me * LOOK_AHEAD, (size_t)counts[me]);
        apply_arrivals(trial, exchange, arrived);
        wait_for_all(ranks, exchange.sends);
    }
    free(exchange.sends);
}

/* A receive from anyone that is always posted. An empty message says that its sender is done. */
struct inbox {
    MPI_Request *request;
    const uint64_t *values;
    int senders_left;
};

static void drain(struct trial *trial, struct inbox *inbox)
{
    while (inbox->senders_left) {
        int arrived;
        int count;
        MPI_Status status;
        MPI_Test(inbox->request, &arrived, &status);
        if (!arrived)
            return;
        MPI_Get_count(&status, MPI_UINT64_T, &count);
        updates_apply(trial, inbox->values, (size_t)count);
        inbox->senders_left -= count == 0;
        if (inbox->senders_left)
            MPI_Start(inbox->request);
    }
}

static void finish_sends(struct trial *trial, struct inbox *inbox, MPI_Request *sends)
{
    drain(trial, inbox);
    for (int rank = 0, finished = 0; rank < trial->job->ranks; rank += finished) {
        MPI_Test(&sends[rank], &finished, MPI_STATUS_IGNORE);
        if (!finished)
            drain(trial, inbox);
    }
}

static void create_inbox(struct trial *trial)
{
    allocate_buckets(trial);
    uint64_t *buckets = trial->channel->scratch;
    MPI_Recv_init(buckets + trial->job->ranks * LOOK_AHEAD, LOOK_AHEAD, MPI_UINT64_T,
                  MPI_ANY_SOURCE, DATA_TAG, WORLD, trial->channel->receives);
}

/* No rounds: a rank waits only for its own sends, as libam's version does. */
static void run_update_stream(struct trial *trial, uint64_t iterations)
{
    (void)iterations;
    int ranks = trial->job->ranks;
    int me = trial->job->rank;
    uint64_t *buckets = trial->channel->scratch;
    struct exchange exchange = exchange_create(ranks);
    struct inbox inbox = {trial->channel->receives, buckets + ranks * LOOK_AHEAD, ranks - 1};
    int counts[ranks];
    if (inbox.senders_left)
        MPI_Start(inbox.request);
    struct updates next = updates_begin(trial);
    for (bool done = false; !done;) {
        done = !next.left;
        updates_sort(&next, buckets, counts);
        for (int rank = 0; rank < ranks; rank++)
            if (rank != me && (counts[rank] || done))
                MPI_Isend(buckets + rank * LOOK_AHEAD, counts[rank], MPI_UINT64_T, rank, DATA_TAG,
                          WORLD, &exchange.sends[rank]);
        updates_apply(trial, buckets + me * LOOK_AHEAD, (size_t)counts[me]);
        finish_sends(trial, &inbox, exchange.sends);
    }
    while (inbox.senders_left)
        drain(trial, &inbox);
    free(exchange.sends);
}

static void allocate_blocks(struct trial *trial)
{
    trial->channel->scratch = allocate(trial->in_size);
}

static void run_transposes(struct trial *trial, uint64_t iterations)
{
    size_t size = transpose_block_size(trial);
    int ranks = trial->job->ranks;
    int me = trial->job->rank;
    char *arrived = trial->channel->scratch;
    struct exchange exchange = exchange_create(ranks);
    for (; iterations; iterations--) {
        for (int step = 1; step < ranks; step++) {
            int rank = (me + step) % ranks;
            size_t offset = (size_t)rank * size;
            MPI_Irecv(arrived + offset, (int)size, MPI_BYTE, rank, DATA_TAG, WORLD,
                      &exchange.receives[rank]);
            MPI_Isend(trial->out + offset, (int)size, MPI_BYTE, rank, DATA_TAG, WORLD,
                      &exchange.sends[rank]);
        }
        transpose_add(trial, me, trial->out + (size_t)me * size);
        for (int step = 1, rank; step < ranks; step++) {
            MPI_Waitany(ranks, exchange.receives, &rank, MPI_STATUS_IGNORE);
            transpose_add(trial, rank, arrived + (size_t)rank * size);
        }
        wait_for_all(ranks, exchange.sends);
    }
    free(exchange.sends);
}

const struct method hpcc_methods[] = {
    {&random_access, "rounds", run_update_rounds, allocate_buckets, PRIVATE},
    {&random_access, "stream", run_update_stream, create_inbox, PRIVATE},
    {&transpose, "posted", run_transposes, allocate_blocks, PRIVATE},
    {0},
};
