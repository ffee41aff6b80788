/*
 * How collectives are scheduled on one host: what gets done while a rank is late, and how many
 * messages it takes. The late rank calls only once the others have done their share, so a schedule
 * that waits for it runs out of time.
 */
#include "tests/conformance/cases/cases.h"

enum { COMBINED, PRESENT, FINISHED };

static int rounds_for(int ranks)
{
    int rounds = 0;
    while (1 << rounds < ranks)
        rounds++;
    return rounds;
}

static void add_and_count(void *out, const void *a, const void *b, size_t count, void *user)
{
    for (size_t i = 0; i < count; i++)
        ((double *)out)[i] = ((const double *)a)[i] + ((const double *)b)[i];
    atomic_fetch_add(&(*(struct board **)user)->slot[COMBINED], (long)count);
}

/*
 * The additions that do not need the late rank, for each element. In a balanced tree, they are all
 * but those on the way from its leaf. With a prime number of ranks they form a chain, and half are.
 */
static double share_of_the_present(int ranks, bool split)
{
    if (ranks & (ranks - 1))
        return split ? (ranks - 1) * (ranks - 2) / (2.0 * ranks) : 1;
    return ranks - 1 - rounds_for(ranks);
}

struct sum {
    am_op_t op;
    struct board *board;
    double *in;
    size_t count;
    bool to_all;
};

static void sum_without(am_t *am, struct sum *sum, int late, double *out)
{
    sum->board = board_open(am);
    double share = share_of_the_present(am_size(am), sum->count * sizeof(double) >= 128 * KIB);
    if (am_rank(am) == late)
        board_await(sum->board, COMBINED, (long)(share * (double)sum->count - 0.5), NULL);
    OK(sum->to_all ? am_allreduce(am, NULL, sum->in, out, sum->count, AM_DOUBLE, sum->op, NULL)
                   : am_reduce(am, NULL, sum->in, out, sum->count, AM_DOUBLE, sum->op, 0, NULL));
    OK(am_barrier(am));
    board_close(sum->board);
}

/* The terms differ so much in size that any other order of addition gives other bits. */
static void reductions_go_on_without_a_late_rank_and_repeat(am_t *am)
{
    struct sum sum;
    uint64_t state = options.seed + (uint64_t)am_rank(am);
    OK(am_op_define(am, add_and_count, sizeof(double), &sum.board, &sum.op));
    const size_t per_rank[] = {1, 4096, 20000};
    for (size_t trial = 0; trial < 2 * LENGTH(per_rank); trial++) {
        sum.count = per_rank[trial / 2] * (size_t)am_size(am);
        sum.to_all = trial % 2;
        size_t size = sum.count * sizeof(double);
        void *on_time = allocate(size), *out = allocate(size);
        sum.in = allocate(size);
        for (size_t i = 0; i < sum.count; i++)
            sum.in[i] = ((double)draw(&state, 1000) - 499.9) / (double)(1UL << draw(&state, 40));
        sum_without(am, &sum, -1, on_time);
        for (int late = 0; late < am_size(am); late++) {
            sum_without(am, &sum, late, memset(out, 0, size));
            CHECK(memcmp(on_time, out, size) == 0);
        }
        free(sum.in);
        free(on_time);
        free(out);
    }
}

enum exchange { ALLTOALL, ALLTOALLV, ALLGATHER };

static uint64_t key_of(int from, int to)
{
    return (uint64_t)from * MAX_RANKS + (uint64_t)to;
}

static void exchange_without(am_t *am, enum exchange kind, size_t size, int late)
{
    int me = am_rank(am), ranks = am_size(am), block = kind == ALLGATHER ? 0 : me;
    struct board *board = board_open(am);
    char *in = allocate(size * (size_t)ranks), *out = allocate(size * (size_t)ranks);
    size_t sizes[MAX_RANKS];
    for (int rank = 0; rank < ranks; rank++)
        fill(in + size * (size_t)rank, sizes[rank] = size, key_of(me, rank));
    am_counter_t done = AM_COUNTER_INIT;
    if (me == late)
        board_await(board, PRESENT, ranks - 1, NULL);
    OK(kind == ALLTOALL    ? am_alltoall(am, NULL, in, out, size, &done)
       : kind == ALLTOALLV ? am_alltoallv(am, NULL, in, sizes, NULL, out, sizes, NULL, &done)
                           : am_allgather(am, NULL, in, out, size, &done));
    for (int rank = 0; rank < ranks; rank++)
        while (rank != late && !is_filled(out + size * (size_t)rank, size, key_of(rank, block)))
            OK(am_wait(am, 1));
    board_add(board, PRESENT);
    OK(am_counter_wait(am, &done));
    CHECK(is_filled(out + size * (size_t)late, size, key_of(late, block)));
    board_close(board);
    free(in);
    free(out);
}

/* For up to 8 ranks. Larger teams forward small blocks, and allgather in more than one round. */
static void blocks_arrive_without_a_late_rank(am_t *am)
{
    const size_t sizes[] = {8, 20 * KIB, 300 * KIB};
    for (int i = 0; i < 3 * (int)LENGTH(sizes); i++)
        if (i != ALLGATHER)
            exchange_without(am, (enum exchange)(i % 3), sizes[i / 3], i % am_size(am));
}

enum { SMALL_KINDS = 6 };

static void call_small(am_t *am, int kind, am_counter_t *done)
{
    static int64_t in[MAX_RANKS], out[MAX_RANKS];
    OK(kind == 0   ? am_team_barrier(am, NULL, done)
       : kind == 1 ? am_allreduce(am, NULL, in, out, 1, AM_INT64, AM_SUM, done)
       : kind == 2 ? am_allgather(am, NULL, in, out, sizeof *in, done)
       : kind == 3 ? am_alltoall(am, NULL, in, out, sizeof *in, done)
       : kind == 4 ? am_reduce(am, NULL, in, out, 1, AM_INT64, AM_SUM, 1, done)
                   : am_broadcast(am, NULL, out, sizeof *out, 1, done));
}

static uint64_t messages_sent(am_t *am, int rank)
{
    am_peer_stats_t stats;
    EQUAL(am_peer_stats(am, rank, &stats), 1);
    return stats.collective.count;
}

/* For a power of two: the others do all their forwarding, and then stay out of the library. */
static void a_late_rank_finds_small_data_waiting(am_t *am)
{
    int me = am_rank(am), ranks = am_size(am), late = 1;
    for (int kind = 0; kind < SMALL_KINDS - 1; kind++) {
        struct board *board = board_open(am);
        am_counter_t done = AM_COUNTER_INIT;
        int senders = kind == 3 && ranks <= 8 ? ranks - 1 : rounds_for(ranks);
        uint64_t before = messages_sent(am, late);
        if (me == late)
            board_await(board, PRESENT, ranks - 1, NULL);
        call_small(am, kind, &done);
        if (me != late) {
            for (bool counted = false; board->slot[COMBINED] < senders; OK(am_wait(am, 1))) {
                if (!counted && messages_sent(am, late) > before) {
                    board_add(board, COMBINED);
                    counted = true;
                }
            }
            OK(am_flush(am));
            board_add(board, PRESENT);
            board_await(board, FINISHED, 1, NULL);
        }
        OK(am_counter_wait(am, &done));
        board_add(board, FINISHED);
        board_close(board);
    }
}

static void small_collectives_send_logarithmically_many_messages(am_t *am)
{
    for (int kind = 0; kind < SMALL_KINDS; kind++) {
        am_stats_t before, after;
        OK(am_stats(am, &before));
        call_small(am, kind, NULL);
        OK(am_stats(am, &after));
        uint64_t sent = after.all_peers.collective.count - before.all_peers.collective.count;
        CHECK(sent > 0 || kind > 3);
        /* An allgather's blocks may run round the end of its buffer, and then go in two. */
        BELOW(sent, (kind == 2 ? 2 : 1) * rounds_for(am_size(am)) + 1);
    }
}

const struct test_case schedule_cases[] = {
    CASE(reductions_go_on_without_a_late_rank_and_repeat, .traits = PROCESS, .min_ranks = 3),
    CASE(blocks_arrive_without_a_late_rank, .traits = PROCESS, .min_ranks = 3),
    CASE(a_late_rank_finds_small_data_waiting, .traits = PROCESS, .min_ranks = 4,
         .settings = "counters=yes"),
    CASE(small_collectives_send_logarithmically_many_messages, .traits = PROCESS, .min_ranks = 9,
         .settings = "counters=yes"),
    END_OF_CASES,
};
