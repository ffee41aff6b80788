/* Collectives over the whole job, on the program's own memory and on the library's. */
#include "bench/driver/workloads.h"
#include "bench/libam/channel.h"

static void run_barriers(struct trial *trial, uint64_t iterations)
{
    for (am_t *am = trial->channel->link.am; iterations; iterations--)
        must(am_barrier(am));
}

static void run_broadcasts(struct trial *trial, uint64_t iterations)
{
    for (am_t *am = trial->channel->link.am; iterations; iterations--)
        for (int root = 0; root < trial->job->ranks; root++)
            must(am_broadcast(am, NULL, broadcast_buffer(trial, root), trial->size, root, NULL));
}

static void run_reduces(struct trial *trial, uint64_t iterations)
{
    size_t count = trial->size / sizeof(double);
    for (am_t *am = trial->channel->link.am; iterations; iterations--)
        for (int root = 0; root < trial->job->ranks; root++)
            must(am_reduce(am, NULL, trial->out, trial->in, count, AM_DOUBLE, AM_SUM, root, NULL));
}

static void run_allreduces(struct trial *trial, uint64_t iterations)
{
    size_t count = trial->size / sizeof(double);
    for (am_t *am = trial->channel->link.am; iterations; iterations--)
        must(am_allreduce(am, NULL, trial->out, trial->in, count, AM_DOUBLE, AM_SUM, NULL));
}

static void run_allgathers(struct trial *trial, uint64_t iterations)
{
    for (am_t *am = trial->channel->link.am; iterations; iterations--)
        must(am_allgather(am, NULL, trial->out, trial->in, trial->size, NULL));
}

static void run_alltoalls(struct trial *trial, uint64_t iterations)
{
    for (am_t *am = trial->channel->link.am; iterations; iterations--)
        must(am_alltoall(am, NULL, trial->out, trial->in, trial->size, NULL));
}

const struct method collective_methods[] = {
    {&barrier, "plain", run_barriers, NULL, PRIVATE},
    {&broadcast, "plain", run_broadcasts, NULL, PRIVATE},
    {&broadcast, "registered", run_broadcasts, NULL, REGISTERED},
    {&reduce, "plain", run_reduces, NULL, PRIVATE},
    {&reduce, "registered", run_reduces, NULL, REGISTERED},
    {&allreduce, "plain", run_allreduces, NULL, PRIVATE},
    {&allreduce, "registered", run_allreduces, NULL, REGISTERED},
    {&allgather, "plain", run_allgathers, NULL, PRIVATE},
    {&allgather, "registered", run_allgathers, NULL, REGISTERED},
    {&alltoall, "plain", run_alltoalls, NULL, PRIVATE},
    {&alltoall, "registered", run_alltoalls, NULL, REGISTERED},
    {0},
};
