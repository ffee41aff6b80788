/*
 * Small messages gathered into large ones, as MPI programs do for speed. Each end has several
 * buffers, so that one fills or is read while the others travel.
 */
#include "bench/mpi/channel.h"

enum { BUFFERS = 4 };
/* Just under the sizes at which Open MPI starts a rendezvous, on one host and over TCP. */
enum { SMALL_BATCH = 4000, LARGE_BATCH = 64000 };

struct batches {
    size_t size;   /* of a message */
    size_t stride; /* messages are padded to whole words, as libam's are */
    size_t each;   /* messages in a full batch */
    size_t held;   /* in the one being filled */
    int current;
    char *buffers[BUFFERS];
};

static void create_batches(struct trial *trial, size_t capacity)
{
    size_t stride = trial->size ? (trial->size + 7) & ~(size_t)7 : sizeof(uint64_t);
    size_t each = stride < capacity ? capacity / stride : 1;
    size_t header = whole_pages(sizeof(struct batches));
    size_t room = whole_pages(each * stride);
    char *memory = trial->channel->scratch = allocate(header + BUFFERS * room);
    struct batches *batches = trial->channel->scratch;
    *batches = (struct batches){.size = trial->size, .stride = stride, .each = each};
    for (size_t i = 0; i < BUFFERS; i++)
        batches->buffers[i] = memory + header + i * room;
}

static void create_small(struct trial *trial)
{
    create_batches(trial, SMALL_BATCH);
}

static void create_large(struct trial *trial)
{
    create_batches(trial, LARGE_BATCH);
}

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it cannot see into wait_for_all */
static void send_batch(struct trial *trial, struct batches *batches)
{
    MPI_Request *sends = trial->channel->sends;
    MPI_Isend(batches->buffers[batches->current], (int)(batches->held * batches->stride), MPI_BYTE,
              trial->peer, DATA_TAG, WORLD, &sends[batches->current]);
    batches->held = 0;
    batches->current = (batches->current + 1) % BUFFERS;
    wait_for_all(1, &sends[batches->current]);
}

/* A batching layer's send. It stays a call, as am_send is one. */
__attribute__((noinline)) static void push(struct trial *trial, struct batches *batches,
                                           const char *data)
{
    char *place = batches->buffers[batches->current] + batches->held * batches->stride;
    if (batches->size == sizeof(uint64_t))
        memcpy(place, data, sizeof(uint64_t));
    else
        memcpy(place, data, batches->size);
    if (++batches->held == batches->each)
        send_batch(trial, batches);
}

static void push_each(struct trial *trial, struct batches *batches, uint64_t count)
{
    for (; trial->test->works && count; count--) {
        work_between_sends(count);
        push(trial, batches, trial->out);
    }
    for (; count; count--)
        push(trial, batches, trial->out);
    if (batches->held)
        send_batch(trial, batches);
}

static void pack_in_place(struct trial *trial, struct batches *batches, uint64_t count)
{
    while ((batches->held = least(count, batches->each))) {
        count -= batches->held;
        pack_words((void *)batches->buffers[batches->current], batches->held, trial->out);
        send_batch(trial, batches);
    }
}

static void unpack(struct trial *trial, const struct batches *batches, const char *batch,
                   size_t count)
{
    if (trial->size == sizeof(uint64_t)) {
        trial->sum += unpack_words((const void *)batch, count, trial->in);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        memcpy(trial->in, batch + i * batches->stride, trial->size);
        trial->sum += read_every_byte(trial->in, trial->size);
    }
}

static void receive_batches(struct trial *trial, const struct batches *batches, uint64_t messages)
{
    MPI_Request *receives = trial->channel->receives;
    uint64_t total = (messages + batches->each - 1) / batches->each;
    for (uint64_t posted = 0, read = 0; read < total; read++) {
        for (; posted < least(total, read + BUFFERS); posted++)
            MPI_Irecv(batches->buffers[posted % BUFFERS], (int)(batches->each * batches->stride),
                      MPI_BYTE, trial->peer, DATA_TAG, WORLD, &receives[posted % BUFFERS]);
        wait_for_all(1, &receives[read % BUFFERS]);
        unpack(trial, batches, batches->buffers[read % BUFFERS],
               least(batches->each, messages - read * batches->each));
    }
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

static void run_batches(struct trial *trial, uint64_t iterations)
{
    struct batches *batches = trial->channel->scratch;
    if (!trial->leads)
        receive_batches(trial, batches, iterations);
    else if (trial->test->workload == &packed_stream)
        pack_in_place(trial, batches, iterations);
    else
        push_each(trial, batches, iterations);
    wait_for_all(BUFFERS, trial->channel->sends);
    signal_end(trial, !trial->leads);
}

const struct method batch_methods[] = {
    {&batched_stream, "small-batches", run_batches, create_small, PRIVATE},
    {&batched_stream, "large-batches", run_batches, create_large, PRIVATE},
    {&packed_stream, "small-batches", run_batches, create_small, PRIVATE},
    {&packed_stream, "large-batches", run_batches, create_large, PRIVATE},
    {0},
};
