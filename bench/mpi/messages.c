/* Latency, rate, bandwidth, overlap and rings with MPI's two-sided calls. */
#include "bench/mpi/channel.h"

static void send_data(const struct trial *trial, const char *data)
{
    MPI_Send(data, (int)trial->size, MPI_BYTE, trial->peer, DATA_TAG, WORLD);
}

static void receive_data(const struct trial *trial)
{
    MPI_Recv(trial->in, (int)trial->size, MPI_BYTE, trial->peer, DATA_TAG, WORLD,
             MPI_STATUS_IGNORE);
}

static void read_slot(struct trial *trial, const char *slot)
{
    if (trial->test->reads)
        trial->sum += read_every_byte(slot, trial->size);
}

static void run_blocking_ping_pong(struct trial *trial, uint64_t iterations)
{
    const char *reply = reply_buffer(trial);
    for (uint64_t i = 0; i < iterations; i++) {
        if (trial->leads)
            send_data(trial, i ? reply : trial->out);
        receive_data(trial);
        if (!trial->leads)
            send_data(trial, reply);
    }
}

/* Each receive is started while the message before it travels, off the critical path. */
static void run_persistent_ping_pong(struct trial *trial, uint64_t iterations)
{
    MPI_Request *receive = trial->channel->receives;
    const char *reply = reply_buffer(trial);
    for (uint64_t i = 0; i < iterations; i++) {
        if (trial->leads)
            send_data(trial, i ? reply : trial->out);
        MPI_Start(receive);
        wait_for_all(1, receive);
        if (!trial->leads)
            send_data(trial, reply);
    }
}

static void run_blocking_stream(struct trial *trial, uint64_t iterations)
{
    int size = (int)trial->size;
    for (; iterations; iterations--) {
        if (trial->test->two_way) {
            MPI_Sendrecv(trial->out, size, MPI_BYTE, trial->peer, DATA_TAG, trial->in, size,
                         MPI_BYTE, trial->peer, DATA_TAG, WORLD, MPI_STATUS_IGNORE);
        } else if (trial->leads) {
            if (trial->test->works)
                work_between_sends(iterations);
            send_data(trial, trial->out);
        } else {
            receive_data(trial);
            read_slot(trial, trial->in);
        }
    }
    signal_end(trial, !trial->leads);
}

static void finish_receives(struct trial *trial, int count)
{
    if (!trial->test->reads) {
        wait_for_all(count, trial->channel->receives);
        return;
    }
    for (int i = 0; i < count; i++) {
        wait_for_all(1, &trial->channel->receives[i]);
        read_slot(trial, slot_of(trial, i));
    }
}

/* The receiver posts a window's receives before it asks for it, so no message is unexpected. */
static void run_windowed_stream(struct trial *trial, uint64_t iterations)
{
    bool two_way = trial->test->two_way;
    uint64_t window = (uint64_t)window_of(trial);
    for (int count; (count = (int)least(iterations, window)); iterations -= (uint64_t)count) {
        if (!trial->leads || two_way)
            post_receives(trial, count);
        if (!two_way)
            signal_end(trial, !trial->leads);
        if (trial->leads || two_way) {
            post_sends(trial, count);
            wait_for_all(count, trial->channel->sends);
        }
        if (!trial->leads || two_way)
            finish_receives(trial, count);
    }
    signal_end(trial, !trial->leads);
}

static void run_overlapped(struct trial *trial, uint64_t iterations)
{
    for (; iterations; iterations--) {
        if (trial->leads) {
            post_sends(trial, 1);
            for (uint64_t slice = 0; slice < trial->slices; slice++) {
                int finished;
                compute_slice();
                MPI_Test(trial->channel->sends, &finished, MPI_STATUS_IGNORE);
            }
            wait_for_all(1, trial->channel->sends);
        } else {
            receive_data(trial);
        }
        signal_end(trial, !trial->leads);
    }
}

static void run_blocking_ring(struct trial *trial, uint64_t iterations)
{
    int size = (int)trial->size;
    for (; iterations; iterations--) {
        MPI_Sendrecv(trial->out, size, MPI_BYTE, trial->right, DATA_TAG, trial->in, size, MPI_BYTE,
                     trial->left, DATA_TAG, WORLD, MPI_STATUS_IGNORE);
        MPI_Sendrecv(trial->out + size, size, MPI_BYTE, trial->left, REVERSE_TAG, trial->in + size,
                     size, MPI_BYTE, trial->right, REVERSE_TAG, WORLD, MPI_STATUS_IGNORE);
    }
}

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it cannot see into wait_for_all */
static void run_posted_ring(struct trial *trial, uint64_t iterations)
{
    int size = (int)trial->size;
    MPI_Request *requests = trial->channel->receives;
    for (; iterations; iterations--) {
        MPI_Irecv(trial->in, size, MPI_BYTE, trial->left, DATA_TAG, WORLD, &requests[0]);
        MPI_Irecv(trial->in + size, size, MPI_BYTE, trial->right, REVERSE_TAG, WORLD, &requests[1]);
        MPI_Isend(trial->out, size, MPI_BYTE, trial->right, DATA_TAG, WORLD, &requests[2]);
        MPI_Isend(trial->out + size, size, MPI_BYTE, trial->left, REVERSE_TAG, WORLD, &requests[3]);
        wait_for_all(4, requests);
    }
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

const struct method message_methods[] = {
    {&ping_pong, "blocking", run_blocking_ping_pong, NULL, PRIVATE},
    {&ping_pong, "persistent", run_persistent_ping_pong, create_persistent, PRIVATE},
    {&stream, "blocking", run_blocking_stream, NULL, PRIVATE},
    {&stream, "posted", run_windowed_stream, NULL, PRIVATE},
    {&stream, "persistent", run_windowed_stream, create_persistent, PRIVATE},
    {&overlapped_send, "posted", run_overlapped, NULL, PRIVATE},
    {&ring_exchange, "blocking", run_blocking_ring, NULL, PRIVATE},
    {&ring_exchange, "posted", run_posted_ring, NULL, PRIVATE},
    {0},
};
