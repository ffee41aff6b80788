/* Puts, gets and atomics by rank 0 on its partner's memory. The partner polls meanwhile. */
#include "bench/driver/workloads.h"
#include "bench/libam/channel.h"

static am_remote_t *target(const struct trial *trial)
{
    return trial->channel->remotes[trial->peer];
}

static void listen_for_notices(struct trial *trial)
{
    port_listen(trial, DATA, port_count, 0);
}

static void run_notified_puts(struct trial *trial, uint64_t iterations)
{
    struct channel *channel = trial->channel;
    for (uint64_t i = 1; trial->leads && i <= iterations; i++) {
        must(am_put_notify(channel->link.am, target(trial), 0, trial->out, trial->size,
                           channel->ports[DATA].id, NULL, 0, 0, &channel->pending));
        if (i % WINDOW == 0 || i == iterations)
            await_pending(channel);
    }
    if (!trial->leads)
        port_await(channel, DATA, iterations);
    signal_end(trial, !trial->leads);
}

static void run_transfers(struct trial *trial, uint64_t iterations)
{
    struct channel *channel = trial->channel;
    am_t *am = channel->link.am;
    am_remote_t *remote = target(trial);
    bool puts = trial->test->workload == &remote_put;
    for (uint64_t i = 1; trial->leads && i <= iterations; i++) {
        if (puts)
            must(am_put(am, remote, 0, trial->out, trial->size, 0, &channel->pending));
        else
            must(am_get(am, trial->in, remote, channel->out_offset, trial->size, 0,
                        &channel->pending));
        if (!trial->test->windowed || i % WINDOW == 0 || i == iterations)
            await_pending(channel);
    }
    signal_end(trial, trial->leads);
}

static void run_atomics(struct trial *trial, uint64_t iterations)
{
    struct channel *channel = trial->channel;
    am_t *am = channel->link.am;
    am_remote_t *remote = target(trial);
    bool adds = trial->test->workload == &fetch_add;
    for (uint64_t i = 0; trial->leads && i < iterations; i++) {
        uint64_t old;
        must(am_atomic(am, remote, 0, sizeof old, adds ? AM_ATOMIC_ADD : AM_ATOMIC_CAS,
                       adds ? 1 : i + 1, i, &old, 0, &channel->pending));
        await_pending(channel);
        trial->sum += old;
    }
    signal_end(trial, trial->leads);
}

static void run_strided_puts(struct trial *trial, uint64_t iterations)
{
    struct channel *channel = trial->channel;
    struct face face = face_of(trial);
    am_shape_t shape = {.block_size = sizeof(double),
                        .dims = 2,
                        .count = {FACE_EDGE, FACE_EDGE},
                        .local_stride = {face.cell_stride, face.line_stride}};
    if (trial->test->rows)
        shape = (am_shape_t){.block_size = FACE_EDGE * sizeof(double),
                             .dims = 1,
                             .count = {FACE_EDGE},
                             .local_stride = {face.line_stride}};
    memcpy(shape.remote_stride, shape.local_stride, sizeof shape.remote_stride);
    for (uint64_t i = 0; trial->leads && i < iterations; i++) {
        must(am_put_strided(channel->link.am, target(trial), face.offset, trial->out + face.offset,
                            &shape, 0, NULL, 0, 0, &channel->pending));
        await_pending(channel);
    }
    signal_end(trial, trial->leads);
}

const struct method one_sided_methods[] = {
    {&notified_put, "registered", run_notified_puts, listen_for_notices, REGISTERED},
    {&remote_put, "registered", run_transfers, NULL, REGISTERED},
    {&remote_get, "registered", run_transfers, NULL, REGISTERED},
    {&fetch_add, "registered", run_atomics, NULL, REGISTERED},
    {&compare_swap, "registered", run_atomics, NULL, REGISTERED},
    {&strided_put, "registered", run_strided_puts, NULL, REGISTERED},
    {0},
};
