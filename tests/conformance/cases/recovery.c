/* A job outlives its dead. In each case one rank dies, and am_finalize succeeds on the others. */
#include "tests/conformance/cases/cases.h"

#include <dirent.h>
#include <malloc.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

/* The victim waits, so that its death fails nothing that came before. */
static void lose_rank(am_t *am, int victim)
{
    struct board *board = board_open(am);
    board_add(board, 0);
    if (am_rank(am) == victim) {
        board_await(board, 0, am_size(am), am);
        raise(SIGKILL);
    }
    board_close(board);
}

static void await_death(am_t *am, int victim)
{
    while (am_rank_status(am, victim) == AM_OK)
        wait_past_the_news(am, 10);
}

static am_team_t *shrink_without(am_t *am, int victim)
{
    am_team_t *team;
    OK(am_team_shrink(am, NULL, &team));
    EQUAL(am_team_size(am, team), am_size(am) - 1);
    for (int index = 0; index < am_size(am) - 1; index++)
        EQUAL(am_team_member(am, team, index), index + (index >= victim));
    FAILS(am_rank_status(am, victim), AM_ERR_PEER);
    return team;
}

/* Nobody has heard of the death before the call, and nobody hears of it afterwards. */
static void survivors_of_rank_0_work_as_a_job_does(am_t *am)
{
    lose_rank(am, 0);
    uint64_t bits = ~(UINT64_C(1) << am_rank(am) % 64), expected = UINT64_MAX;
    OK(am_team_agree(am, NULL, &bits));
    for (int rank = 1; rank < am_size(am); rank++)
        expected &= ~(UINT64_C(1) << rank % 64);
    CHECK(bits == expected);
    am_team_t *team = shrink_without(am, 0);
    OK(am_poll(am));
    exercise_team(am, team);
    FAILS(am_barrier(am), AM_ERR_PEER);
}

/* The ranks start different numbers of the job's collectives, so their counts of phases differ. */
static void an_older_team_keeps_its_phases(am_t *am)
{
    am_team_t *team;
    int victim = last_rank(am);
    OK(am_team_split(am, NULL, am_rank(am) == victim, 0, &team));
    lose_rank(am, victim);
    if (am_rank(am) % 2 == 0)
        FAILS(am_barrier(am), AM_ERR_PEER);
    while (am_wait(am, -1) != AM_ERR_PEER)
        continue;
    exercise_team(am, team);
    shrink_without(am, victim);
}

/* Rank 1 goes straight to the shrink. The others wait for it on a team that has no dead member. */
static void wait_on_another_team(am_t *am, bool rank_1_has_it)
{
    am_team_t *team;
    OK(am_team_split(am, NULL, am_rank(am) == 0, 0, &team));
    lose_rank(am, 0);
    if (am_rank(am) == 1) {
        if (!rank_1_has_it)
            OK(am_team_release(am, team));
        await_death(am, 0);
    } else {
        FAILS(am_team_barrier(am, team, NULL), AM_ERR_PEER);
        ERROR_SAYS("rank 1 has seen another team fail");
    }
    shrink_without(am, 0);
}

static void a_wait_on_another_team_ends_for_the_shrink(am_t *am)
{
    wait_on_another_team(am, true);
}

/* As when a death has failed the split on rank 1 alone. */
static void a_wait_on_a_team_that_one_lacks_ends_too(am_t *am)
{
    wait_on_another_team(am, false);
}

static void a_shrink_ends_the_teams_unfinished_calls(am_t *am)
{
    am_team_t *team, *survivors;
    OK(am_team_split(am, NULL, 0, 0, &team));
    struct board *board = board_open(am);
    double *data = allocate(MIB);
    am_counter_t done = AM_COUNTER_INIT;
    if (am_rank(am) != 1) {
        OK(am_team_quiesce(am, team, &done));
        OK(am_allreduce(am, team, data, data, MIB / sizeof *data, AM_DOUBLE, AM_SUM, &done));
    }
    board_add(board, 0);
    if (am_rank(am) == 1) {
        board_await(board, 0, am_size(am), am);
        raise(SIGKILL);
    }
    board_await(board, 0, am_size(am), NULL);
    board_close(board);
    await_death(am, 1);
    OK(am_team_shrink(am, team, &survivors));
    EQUAL(am_team_size(am, survivors), am_size(am) - 1);
    EQUAL(done.pending, 0);
    EQUAL(done.status, AM_ERR_PEER);
    free(data);
    OK(am_team_release(am, team));
}

static void a_later_mismatch_is_not_blamed_on_the_dead(am_t *am)
{
    struct board *board = board_open(am);
    lose_rank(am, 1);
    am_team_t *team = shrink_without(am, 1);
    int value = 0;
    FAILS(am_rank(am) ? am_team_barrier(am, team, NULL)
                      : am_allreduce(am, team, &value, &value, 1, AM_INT32, AM_SUM, NULL),
          AM_ERR_STATE);
    board_add(board, 0); /* lest a goodbye overtake the news */
    board_await(board, 0, am_size(am) - 1, am);
    board_close(board);
}

static void all_that_is_sent_after_recovery_runs_before_the_end(am_t *am)
{
    am = join_job(NULL);
    long arrived = 0;
    am_id_t id = serve(am, "count", count_message, &arrived);
    lose_rank(am, 0);
    am_team_t *team = shrink_without(am, 0);
    int64_t survivors = 1;
    am_counter_t done = AM_COUNTER_INIT;
    if (am_rank(am) == 1)
        pause_ms(50);
    OK(am_allreduce(am, team, &survivors, &survivors, 1, AM_INT64, AM_SUM, &done));
    for (int rank = 1; rank < am_size(am); rank++)
        OK(am_send(am, rank, id, NULL, 0, AM_BATCH));
    int expected = am_size(am) - 1;
    OK(am_finalize(am));
    CHECK(arrived == expected && survivors == expected && !done.pending && !done.status);
}

/* What the host's rings take, or 0 if there are none. */
static long ring_blocks(void)
{
    long blocks = 0;
    DIR *descriptors = opendir("/proc/self/fd");
    CHECK(descriptors);
    for (struct dirent *entry; (entry = readdir(descriptors));) {
        char target[64] = "";
        struct stat about;
        if (readlinkat(dirfd(descriptors), entry->d_name, target, sizeof target - 1) > 0 &&
            strstr(target, "libam-rings") &&
            fstatat(dirfd(descriptors), entry->d_name, &about, 0) == 0)
            blocks = about.st_blocks;
    }
    closedir(descriptors);
    return blocks;
}

static long heap_in_use(void)
{
    struct mallinfo2 heap = mallinfo2();
    return (long)(heap.uordblks + heap.hblkhd);
}

enum { HELD = 200, HELD_SIZE = 4096, LENT_MIB = 32 };

static void leave_things_behind(am_t *am, am_id_t id)
{
    char *lent;
    am_mem_t *mem;
    am_id_t unknown;
    OK(am_lookup(am, "unknown", &unknown));
    OK(am_mem_alloc(am, LENT_MIB * MIB, (void **)&lent, &mem));
    am_counter_t done = AM_COUNTER_INIT;
    for (int rank = 0; rank < last_rank(am); rank++) {
        for (int i = 0; i < HELD; i++)
            OK(am_send(am, rank, unknown, lent, HELD_SIZE, 0));
        OK(am_send_zc(am, rank, id, lent, MIB / 4, 0, &done));
    }
    OK(am_counter_wait(am, &done));
    OK(am_flush(am));
}

static void what_was_kept_for_the_dead_is_freed(am_t *am)
{
    long arrived = 0;
    am_id_t id = serve(am, "count", count_message, &arrived);
    struct board *board = board_open(am);
    int victim = last_rank(am);
    for (int rank = 0; rank < am_size(am); rank++) /* so that no ring is made later */
        OK(am_send(am, rank, id, NULL, 0, 0));
    if (am_rank(am) == victim)
        leave_things_behind(am, id);
    WAIT_UNTIL(am, arrived == am_size(am) + (am_rank(am) != victim));
    long blocks = ring_blocks();
    board_add(board, 0);
    if (am_rank(am) == victim) {
        board_await(board, 0, am_size(am), am);
        raise(SIGKILL);
    }
    await_death(am, victim);
    long heap = heap_in_use(), mapped_kib = process_status("VmSize");
    am_team_t *team = shrink_without(am, victim);
    if (heap) /* a sanitizer has a heap of its own */
        BELOW(heap_in_use(), heap - 0.5 * HELD * HELD_SIZE);
    if (all_on_shared_memory(am)) {
        BELOW(process_status("VmSize"), mapped_kib - 0.5 * LENT_MIB * 1024);
        BELOW(ring_blocks(), blocks);
    }
    arrived = 0;
    serve(am, "unknown", count_message, &arrived);
    OK(am_team_quiesce(am, team, NULL));
    EQUAL(arrived, 0);
    board_close(board);
}

/* Rank 1 never joins the shrink. The others neither wait for it nor take it for dead. */
static void a_member_that_finalizes_is_left_out(am_t *am)
{
    am = join_job(NULL);
    lose_rank(am, 0);
    if (am_rank(am) == 1) {
        await_death(am, 0);
        FAILS(am_finalize(am), AM_ERR_PEER);
        return;
    }
    am_team_t *team;
    OK(am_team_shrink(am, NULL, &team));
    EQUAL(am_team_size(am, team), am_size(am) - 2);
    OK(am_rank_status(am, 1));
    OK(am_finalize(am));
}

#define RECOVERS(function, ...) CASE(function, .min_ranks = 3, __VA_ARGS__)

const struct test_case recovery_cases[] = {
    RECOVERS(survivors_of_rank_0_work_as_a_job_does, .traits = PROCESS),
    RECOVERS(an_older_team_keeps_its_phases, .traits = PROCESS),
    RECOVERS(a_wait_on_another_team_ends_for_the_shrink, .traits = PROCESS),
    RECOVERS(a_wait_on_a_team_that_one_lacks_ends_too, .traits = PROCESS),
    RECOVERS(a_shrink_ends_the_teams_unfinished_calls, .traits = PROCESS),
    RECOVERS(a_later_mismatch_is_not_blamed_on_the_dead, .traits = PROCESS),
    RECOVERS(all_that_is_sent_after_recovery_runs_before_the_end, .traits = OWN_INIT),
    RECOVERS(what_was_kept_for_the_dead_is_freed, .traits = PROCESS),
    RECOVERS(a_member_that_finalizes_is_left_out, .traits = OWN_INIT),
    END_OF_CASES,
};

/* A death after the last shrink is one that nobody has recovered from. */
static void a_death_after_the_shrink_fails_finalize(am_t *am)
{
    am = join_job(NULL);
    lose_rank(am, 0);
    shrink_without(am, 0);
    if (am_rank(am) == 1)
        raise(SIGKILL);
    FAILS(am_finalize(am), AM_ERR_PEER);
    ERROR_SAYS("rank 1");
}

const struct test_case many_death_cases[] = {
    RECOVERS(a_death_after_the_shrink_fails_finalize, .traits = OWN_INIT),
    CASE(recovery_from_random_deaths, .min_ranks = 2, .traits = PROCESS),
    END_OF_CASES,
};
