/* Collectives that move data, on all ranks and on teams, waiting and through counters. */
#include "tests/conformance/cases/cases.h"

enum { GUARD = 0x5a };

struct trial {
    am_t *am;
    am_team_t *team;
    int me, members;
    size_t size;
    am_counter_t *done;
    bool alternative; /* in place, or with offsets of the caller's own */
    uint64_t number;
};

static void finish(const struct trial *trial)
{
    if (trial->done)
        OK(am_counter_wait(trial->am, trial->done));
}

static unsigned char *guarded(size_t size)
{
    return memset(allocate(size + 1), GUARD, size + 1);
}

static void release_guarded(unsigned char *buffer, size_t size)
{
    EQUAL(buffer[size], GUARD);
    free(buffer);
}

static uint64_t key_of(const struct trial *trial, int from, int to)
{
    return (trial->number * MAX_RANKS + (uint64_t)from) * MAX_RANKS + (uint64_t)to;
}

/* A quarter of them are empty. */
static size_t uneven_size(const struct trial *trial, int from, int to)
{
    uint64_t random = mix(key_of(trial, from, to));
    return random % 4 ? (random >> 8) % (trial->size + 1) : 0;
}

static void run_trials(am_t *am, void (*run)(const struct trial *trial), size_t largest)
{
    const size_t sizes[] = {0, 1, 8, 1001, 20 * KIB, (size_t)scaled((long)largest) + 3};
    am_team_t *teams[2] = {NULL};
    OK(am_team_split(am, NULL, am_rank(am) % 3 == 1, -am_rank(am), &teams[1]));
    for (uint64_t number = 0; number < 4 * LENGTH(sizes); number++) {
        am_counter_t done = AM_COUNTER_INIT;
        am_team_t *team = teams[number / 2 % 2];
        run(&(struct trial){am, team, am_team_rank(am, team), am_team_size(am, team),
                            sizes[number / 4], (number + number / 2) % 2 ? &done : NULL, number % 2,
                            number});
    }
}

static void try_broadcast(const struct trial *trial)
{
    int root = (int)(mix(trial->number) % (uint64_t)trial->members);
    unsigned char *data = guarded(trial->size);
    if (trial->me == root)
        fill(data, trial->size, trial->number);
    OK(am_broadcast(trial->am, trial->team, data, trial->size, root, trial->done));
    finish(trial);
    CHECK(is_filled(data, trial->size, trial->number));
    memset(data, 0, trial->size);
    release_guarded(data, trial->size);
}

static void broadcast(am_t *am)
{
    run_trials(am, try_broadcast, 3 * MIB);
}

static void try_gather_and_scatter(const struct trial *trial)
{
    int root = (int)(mix(trial->number) % (uint64_t)trial->members);
    size_t size = trial->size, total = size * (size_t)trial->members;
    unsigned char *own = guarded(size), *all = trial->me == root ? guarded(total) : NULL;
    fill(own, size, key_of(trial, trial->me, root));
    OK(am_gather(trial->am, trial->team, own, all, size, root, trial->done));
    finish(trial);
    for (int i = 0; all && i < trial->members; i++) {
        CHECK(is_filled(all + (size_t)i * size, size, key_of(trial, i, root)));
        fill(all + (size_t)i * size, size, ~key_of(trial, root, i));
    }
    OK(am_scatter(trial->am, trial->team, all, own, size, root, trial->done));
    finish(trial);
    CHECK(is_filled(own, size, ~key_of(trial, root, trial->me)));
    release_guarded(own, size);
    if (all)
        release_guarded(all, total);
}

static void gather_and_scatter(am_t *am)
{
    run_trials(am, try_gather_and_scatter, 2 * MIB / (size_t)am_size(am));
}

static void gather(const struct trial *trial, bool uneven)
{
    size_t sizes[MAX_RANKS] = {0}, offsets[MAX_RANKS + 1] = {0};
    for (int i = 0; i < trial->members; i++) {
        sizes[i] = uneven ? uneven_size(trial, i, 0) : trial->size;
        offsets[i + 1] = offsets[i] + sizes[i];
    }
    unsigned char *out = guarded(offsets[trial->members]), *apart = allocate(sizes[trial->me]);
    unsigned char *in = trial->alternative ? out + offsets[trial->me] : apart;
    fill(in, sizes[trial->me], key_of(trial, trial->me, 0));
    if (uneven)
        OK(am_allgatherv(trial->am, trial->team, in, out, sizes, trial->done));
    else
        OK(am_allgather(trial->am, trial->team, in, out, trial->size, trial->done));
    finish(trial);
    memset(apart, 0, sizes[trial->me]);
    for (int i = 0; i < trial->members; i++)
        CHECK(is_filled(out + offsets[i], sizes[i], key_of(trial, i, 0)));
    memset(out, 0, offsets[trial->members]);
    release_guarded(out, offsets[trial->members]);
    free(apart);
}

static void try_allgathers(const struct trial *trial)
{
    gather(trial, false);
    gather(trial, true);
}

static void allgather_and_allgatherv(am_t *am)
{
    run_trials(am, try_allgathers, 2 * MIB / (size_t)am_size(am));
}

/* Back to back, or else in reverse with gaps. Returns the room needed. */
static size_t lay_out(const size_t *sizes, size_t *offsets, int count, bool scattered)
{
    size_t total = 0;
    for (int i = 0; i < count; i++) {
        int which = scattered ? count - 1 - i : i;
        offsets[which] = total;
        total += sizes[which] + (scattered ? 3 : 0);
    }
    return total;
}

static void exchange(const struct trial *trial, bool uneven)
{
    size_t in_sizes[MAX_RANKS] = {0}, out_sizes[MAX_RANKS] = {0};
    size_t in_at[MAX_RANKS], out_at[MAX_RANKS];
    int members = trial->members;
    for (int i = 0; i < members; i++) {
        in_sizes[i] = uneven ? uneven_size(trial, trial->me, i) : trial->size;
        out_sizes[i] = uneven ? uneven_size(trial, i, trial->me) : trial->size;
    }
    bool scattered = uneven && trial->alternative;
    size_t in_total = lay_out(in_sizes, in_at, members, scattered);
    size_t out_total = lay_out(out_sizes, out_at, members, scattered);
    unsigned char *in = allocate(in_total), *out = guarded(out_total);
    for (int i = 0; i < members; i++)
        fill(in + in_at[i], in_sizes[i], key_of(trial, trial->me, i));
    if (uneven)
        OK(am_alltoallv(trial->am, trial->team, in, in_sizes, scattered ? in_at : NULL, out,
                        out_sizes, scattered ? out_at : NULL, trial->done));
    else
        OK(am_alltoall(trial->am, trial->team, in, out, trial->size, trial->done));
    finish(trial);
    memset(in, 0, in_total);
    for (int i = 0; i < members; i++) {
        CHECK(is_filled(out + out_at[i], out_sizes[i], key_of(trial, i, trial->me)));
        CHECK(!scattered || all_bytes_are(out + out_at[i] + out_sizes[i], 3, GUARD));
    }
    release_guarded(out, out_total);
    free(in);
}

static void try_alltoalls(const struct trial *trial)
{
    exchange(trial, false);
    exchange(trial, true);
}

static void alltoall_and_alltoallv(am_t *am)
{
    run_trials(am, try_alltoalls, 2 * MIB / (size_t)am_size(am));
}

static void a_counted_barrier_drops_only_when_all_have_come(am_t *am)
{
    struct board *board = board_open(am);
    am_counter_t done = AM_COUNTER_INIT;
    if (am_rank(am) == last_rank(am))
        board_await(board, 0, am_size(am) - 1, am);
    OK(am_team_barrier(am, NULL, &done));
    if (am_rank(am) != last_rank(am)) {
        OK(am_wait(am, 10));
        EQUAL(done.pending, 1);
        board_add(board, 0);
    }
    OK(am_counter_wait(am, &done));
    board_close(board);
}

static void many_collectives_are_in_flight_at_once(am_t *am)
{
    enum { ROUNDS = 12, LARGE = 150000 };
    struct {
        char large[LARGE];
        int64_t sum;
        int gathered[MAX_RANKS];
    } *rounds = allocate(ROUNDS * sizeof *rounds);
    int me = am_rank(am), ranks = am_size(am);
    am_counter_t done = AM_COUNTER_INIT;
    if (me == last_rank(am))
        OK(am_wait(am, 10));
    for (int i = 0; i < ROUNDS; i++) {
        fill(rounds[i].large, LARGE, (uint64_t)i + (uint64_t)me * ROUNDS);
        rounds[i].sum = i;
        OK(am_broadcast(am, NULL, rounds[i].large, LARGE, i % ranks, &done));
        OK(am_allreduce(am, NULL, &rounds[i].sum, &rounds[i].sum, 1, AM_INT64, AM_SUM, &done));
        OK(am_allgather(am, NULL, &me, rounds[i].gathered, sizeof me, &done));
        OK(am_team_barrier(am, NULL, i % 5 == 4 ? NULL : &done));
    }
    OK(am_quiesce(am));
    CHECK(done.pending == 0 && done.status == AM_OK);
    for (int i = 0; i < ROUNDS; i++) {
        CHECK(is_filled(rounds[i].large, LARGE, (uint64_t)i + (uint64_t)(i % ranks) * ROUNDS));
        EQUAL(rounds[i].sum, i * ranks);
        for (int rank = 0; rank < ranks; rank++)
            EQUAL(rounds[i].gathered[rank], rank);
    }
    free(rounds);
}

/* A root need not wait for the others, so it could run any distance ahead of a slow one. */
static void a_stream_of_broadcasts_stays_in_step_and_bounded(am_t *am)
{
    char data[4 * KIB];
    reset_peak_memory();
    for (long i = 0; i < scaled(30000 / am_size(am)); i++) {
        if (am_rank(am) == 0)
            fill(data, sizeof data, (uint64_t)i);
        else if (i % 4000 == 0)
            OK(am_wait(am, 100));
        OK(am_broadcast(am, NULL, data, sizeof data, 0, NULL));
        CHECK(is_filled(data, sizeof data, (uint64_t)i));
    }
    BELOW(memory_growth(), 24 * MIB);
}

/* Only the ranks that wait hold messages back, but all must count the same phases. */
static void some_ranks_wait_and_some_use_a_counter(am_t *am)
{
    long arrived = 0;
    am_id_t id = serve(am, "count", count_message, &arrived);
    for (int round = 0; round < 4; round++) {
        am_counter_t done = AM_COUNTER_INIT;
        bool waits = am_rank(am) == round % am_size(am);
        if (round % 2)
            OK(am_team_barrier(am, NULL, waits ? NULL : &done));
        else
            OK(waits ? am_quiesce(am) : am_quiesce_start(am, NULL, &done));
        OK(am_counter_wait(am, &done));
        if (waits)
            pause_ms(5); /* so that the others are in the next call when its message comes */
        OK(am_send(am, next_rank(am), id, NULL, 0, 0));
        OK(am_quiesce(am));
        EQUAL(arrived, round + 1);
    }
}

const struct test_case collective_cases[] = {
    CASE(broadcast, .traits = CORE),
    CASE(gather_and_scatter),
    CASE(allgather_and_allgatherv),
    CASE(alltoall_and_alltoallv, .traits = CORE),
    CASE(a_counted_barrier_drops_only_when_all_have_come),
    CASE(some_ranks_wait_and_some_use_a_counter),
    CASE(many_collectives_are_in_flight_at_once),
    CASE(a_stream_of_broadcasts_stays_in_step_and_bounded, .traits = PROCESS, .min_ranks = 2),
    END_OF_CASES,
};
