/* Puts, gets and atomics on an allocated window. The target waits in MPI, which gives progress. */
#include "bench/mpi/channel.h"

/* MPI has no notified put: the data is flushed, and an empty message follows it. */
static void run_notified_puts(struct trial *trial, uint64_t iterations)
{
    MPI_Win window = trial->channel->window;
    int size = (int)trial->size;
    for (; iterations; iterations--) {
        if (trial->leads) {
            MPI_Put(trial->out, size, MPI_BYTE, trial->peer, 0, size, MPI_BYTE, window);
            MPI_Win_flush(trial->peer, window);
        }
        signal_end(trial, trial->leads);
        if (!trial->leads)
            MPI_Win_sync(window);
    }
    signal_end(trial, !trial->leads);
}

static void run_transfers(struct trial *trial, uint64_t iterations)
{
    struct channel *channel = trial->channel;
    int size = (int)trial->size;
    bool puts = trial->test->workload == &remote_put;
    for (uint64_t i = 1; trial->leads && i <= iterations; i++) {
        if (puts)
            MPI_Put(trial->out, size, MPI_BYTE, trial->peer, 0, size, MPI_BYTE, channel->window);
        else
            MPI_Get(trial->in, size, MPI_BYTE, trial->peer, channel->out_offset, size, MPI_BYTE,
                    channel->window);
        if (!trial->test->windowed || i % WINDOW == 0 || i == iterations)
            MPI_Win_flush(trial->peer, channel->window);
    }
    signal_end(trial, trial->leads);
}

static void run_atomics(struct trial *trial, uint64_t iterations)
{
    MPI_Win window = trial->channel->window;
    bool adds = trial->test->workload == &fetch_add;
    for (uint64_t i = 0; trial->leads && i < iterations; i++) {
        uint64_t old;
        uint64_t expected = i;
        uint64_t operand = adds ? 1 : i + 1;
        if (adds)
            MPI_Fetch_and_op(&operand, &old, MPI_UINT64_T, trial->peer, 0, MPI_SUM, window);
        else
            MPI_Compare_and_swap(&operand, &expected, &old, MPI_UINT64_T, trial->peer, 0, window);
        MPI_Win_flush(trial->peer, window);
        trial->sum += old;
    }
    signal_end(trial, trial->leads);
}

static void create_face_type(struct trial *trial)
{
    struct face face = face_of(trial);
    MPI_Datatype line;
    if (trial->test->rows)
        MPI_Type_contiguous(FACE_EDGE, MPI_DOUBLE, &line);
    else
        MPI_Type_create_hvector(FACE_EDGE, 1, (MPI_Aint)face.cell_stride, MPI_DOUBLE, &line);
    MPI_Type_create_hvector(FACE_EDGE, 1, (MPI_Aint)face.line_stride, line, &trial->channel->face);
    MPI_Type_commit(&trial->channel->face);
    MPI_Type_free(&line);
}

static void run_face_puts(struct trial *trial, uint64_t iterations)
{
    struct channel *channel = trial->channel;
    size_t offset = face_of(trial).offset;
    for (; trial->leads && iterations; iterations--) {
        MPI_Put(trial->out + offset, 1, channel->face, trial->peer, (MPI_Aint)offset, 1,
                channel->face, channel->window);
        MPI_Win_flush(trial->peer, channel->window);
    }
    signal_end(trial, trial->leads);
}

/* Like a finished put, an iteration ends when the sender knows that the face has landed. */
static void run_face_sends(struct trial *trial, uint64_t iterations)
{
    MPI_Datatype type = trial->channel->face;
    size_t offset = face_of(trial).offset;
    for (; iterations; iterations--) {
        if (trial->leads)
            MPI_Send(trial->out + offset, 1, type, trial->peer, DATA_TAG, WORLD);
        else
            MPI_Recv(trial->in + offset, 1, type, 0, DATA_TAG, WORLD, MPI_STATUS_IGNORE);
        signal_end(trial, !trial->leads);
    }
}

const struct method one_sided_methods[] = {
    {&notified_put, "window", run_notified_puts, NULL, REGISTERED},
    {&remote_put, "window", run_transfers, NULL, REGISTERED},
    {&remote_get, "window", run_transfers, NULL, REGISTERED},
    {&fetch_add, "window", run_atomics, NULL, REGISTERED},
    {&compare_swap, "window", run_atomics, NULL, REGISTERED},
    {&strided_put, "window", run_face_puts, create_face_type, REGISTERED},
    {&strided_put, "blocking", run_face_sends, create_face_type, PRIVATE},
    {0},
};
