/* RandomAccess and PTRANS. Their handlers work on the message where it lies. */
#include "bench/driver/workloads.h"
#include "bench/libam/channel.h"

#include <stdlib.h>

#define CACHE_LINE 64

static void apply_updates(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    struct port *port = user;
    size_t size = msg->count * msg->size;
    /* The message is still in its sender's cache, and the table's addresses depend on it. */
    for (size_t at = 0; at < size; at += CACHE_LINE)
        __builtin_prefetch((const char *)msg->data + at);
    updates_apply(port->trial, msg->data, size / sizeof(uint64_t));
}

static void listen_for_updates(struct trial *trial)
{
    port_listen(trial, DATA, apply_updates, AM_RUNS);
}

/* A message for each update, batched by the library. The flush keeps to the look-ahead limit. */
static void run_batched_updates(struct trial *trial, uint64_t iterations)
{
    (void)iterations;
    am_t *am = trial->channel->link.am;
    am_id_t id = trial->channel->ports[DATA].id;
    for (struct updates next = updates_begin(trial); next.left;) {
        for (uint64_t count = least(next.left, LOOK_AHEAD); count; count--, next.left--) {
            uint64_t value = next.value = update_after(next.value);
            must(am_send(am, update_owner(&next, value), id, &value, sizeof value, AM_BATCH));
        }
        must(am_flush(am));
        must(am_poll(am));
    }
    must(am_quiesce(am));
}

static void run_bucketed_updates(struct trial *trial, uint64_t iterations)
{
    (void)iterations;
    am_t *am = trial->channel->link.am;
    int ranks = trial->job->ranks;
    int me = trial->job->rank;
    uint64_t *buckets = allocate((size_t)ranks * LOOK_AHEAD * sizeof *buckets);
    int counts[ranks];
    for (struct updates next = updates_begin(trial); next.left;) {
        updates_sort(&next, buckets, counts);
        for (int rank = 0; rank < ranks; rank++)
            if (rank != me && counts[rank])
                must(am_send(am, rank, trial->channel->ports[DATA].id, buckets + rank * LOOK_AHEAD,
                             (size_t)counts[rank] * sizeof *buckets, 0));
        updates_apply(trial, buckets + me * LOOK_AHEAD, (size_t)counts[me]);
        must(am_poll(am));
    }
    must(am_quiesce(am));
    free(buckets);
}

static void add_block(am_t *am, const am_msg_t *msg, void *user)
{
    struct port *port = user;
    transpose_add(port->trial, msg->source, msg->data);
    port_count(am, msg, user);
}

static void listen_for_blocks(struct trial *trial)
{
    port_listen(trial, DATA, add_block, 0);
}

static void run_transposes(struct trial *trial, uint64_t iterations)
{
    struct channel *channel = trial->channel;
    size_t size = transpose_block_size(trial);
    int ranks = trial->job->ranks;
    int me = trial->job->rank;
    for (; iterations; iterations--) {
        for (int step = 1; step < ranks; step++) {
            int rank = (me + step) % ranks;
            must(am_send_zc(channel->link.am, rank, channel->ports[DATA].id,
                            trial->out + (size_t)rank * size, size, 0, &channel->pending));
        }
        transpose_add(trial, me, trial->out + (size_t)me * size);
        port_await(channel, DATA, (uint64_t)ranks - 1);
        await_pending(channel);
    }
}

const struct method hpcc_methods[] = {
    {&random_access, "batched", run_batched_updates, listen_for_updates, PRIVATE},
    {&random_access, "buckets", run_bucketed_updates, listen_for_updates, PRIVATE},
    {&transpose, "registered", run_transposes, listen_for_blocks, REGISTERED},
    {0},
};
