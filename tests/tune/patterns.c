/* Programs whose traces have a known remedy. Ranks work in pairs. Usage: patterns NAME COUNT */
#include "cli/job.h"

#include <stdlib.h>
#include <string.h>

enum { BLOCK_SIZE = 128 << 10 };
#define COMPUTE_SECONDS 5e-3

static job_t job;
static am_id_t id;
static int partner;
static long arrived;
static char block[BLOCK_SIZE];

static void count_arrivals(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am, (void)user;
    arrived += (long)msg->count;
}

static void await(long count)
{
    while (arrived < count)
        must(am_wait(job.am, -1));
}

static void compute(void)
{
    for (double end = job_seconds() + COMPUTE_SECONDS; job_seconds() < end;)
        ;
}

static void send_words(long count, unsigned flags)
{
    for (long word = 0; word < count && job.rank % 2 == 0; word++)
        must(am_send(job.am, partner, id, &word, sizeof word, flags));
    await(job.rank % 2 ? count : 0);
}

static void flood(long count)
{
    send_words(count, 0);
}

static void batched(long count)
{
    send_words(count, AM_BATCH);
}

static void ping_pong(long count)
{
    for (long round = 0; round < count; round++) {
        await(round + job.rank % 2);
        must(am_send(job.am, partner, id, &round, sizeof round, 0));
    }
    await(count);
}

static void exchange(long count, bool overlapped)
{
    for (long round = 1; round <= count; round++) {
        must(am_send(job.am, partner, id, block, sizeof block, 0));
        if (!overlapped)
            await(round);
        compute();
        await(round);
    }
}

static void in_turn(long count)
{
    exchange(count, false);
}

static void overlapped(long count)
{
    exchange(count, true);
}

static void late(long count)
{
    for (long round = 0; round < count; round++) {
        if (job.rank == 0)
            compute();
        must(am_barrier(job.am));
    }
}

static void allreduce(long count)
{
    for (long round = 0; round < count; round++)
        must(am_allreduce(job.am, NULL, block, block, 2048, AM_UINT64, AM_SUM, NULL));
}

static void put_blocks(long count)
{
    void *base;
    am_mem_t *memory;
    am_remote_t **remotes = job_alloc((size_t)job.ranks, sizeof(am_remote_t *));
    must(am_mem_alloc(job.am, BLOCK_SIZE, &base, &memory));
    must(am_mem_share(job.am, memory, remotes));
    am_counter_t done = AM_COUNTER_INIT;
    for (long round = 0; round < count && job.rank % 2 == 0; round++)
        must(am_put(job.am, remotes[partner], 0, block, sizeof block, 0, &done));
    must(am_counter_wait(job.am, &done));
    free(remotes);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(long count);
    } patterns[] = {{"flood", flood},     {"batched", batched},       {"ping-pong", ping_pong},
                    {"in-turn", in_turn}, {"overlapped", overlapped}, {"late", late},
                    {"puts", put_blocks}, {"allreduce", allreduce}};
    job = job_start();
    partner = job.rank ^ 1;
    id = job_serve(&job, "count", count_arrivals, NULL);
    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++)
        if (argc == 3 && job.ranks % 2 == 0 && strcmp(argv[1], patterns[i].name) == 0) {
            must(am_barrier(job.am));
            patterns[i].run(strtol(argv[2], NULL, 10));
            job_exit(&job, 0);
        }
    job_fail(&job, EXIT_BAD_INPUT, "usage: patterns NAME COUNT, on an even number of ranks");
}
