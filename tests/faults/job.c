/* A rank program for the costs of a job's size and for its untidy ends: job CASE [ARGUMENT]... */
#include "tests/conformance/check.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

enum { READY, FINISHED };

static am_team_t *team_without(am_t *am, int rank)
{
    am_team_t *team;
    OK(am_team_split(am, NULL, am_rank(am) == rank ? AM_NO_TEAM : 0, 0, &team));
    return team;
}

static int add_up(am_t *am, am_team_t *team)
{
    int64_t count = 1;
    int status = am_allreduce(am, team, &count, &count, 1, AM_INT64, AM_SUM, NULL);
    CHECK(status < 0 || count == am_team_size(am, team));
    return status;
}

static void meet_past_the_news(am_t *am, struct board *board, int slot)
{
    board_add(board, slot);
    while (board->slot[slot] < am_size(am))
        wait_past_the_news(am, 10);
}

/* The arguments are a command that cuts the link between ranks 0 and 1, and no other. */
static void one_link_is_cut(am_t *am)
{
    am = join_job(NULL);
    int rank = am_rank(am), status;
    am_team_t *teams[] = {team_without(am, -1), team_without(am, 0), team_without(am, 1)};
    struct board *board = board_open(am);
    meet_past_the_news(am, board, READY);
    if (rank == 0) {
        pid_t child;
        char **command = options.arguments;
        CHECK(command[0] && posix_spawnp(&child, command[0], NULL, NULL, command, environ) == 0);
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
    while ((status = add_up(am, NULL)) == AM_OK)
        continue;
    FAILS(status, AM_ERR_PEER);
    CHECK(strstr(am_last_error(), "rank 0 on") || strstr(am_last_error(), "rank 1 on"));
    /* The two ends of the link never call this one. */
    if (rank > 1)
        FAILS(add_up(am, teams[0]), AM_ERR_PEER);
    for (size_t i = 1; i < LENGTH(teams); i++)
        if (teams[i])
            OK(add_up(am, teams[i]));
    FAILS(am_quiesce(am), AM_ERR_PEER);
    for (int other = 0; other < am_size(am) && rank > 1; other++)
        OK(am_rank_status(am, other));
    meet_past_the_news(am, board, FINISHED);
    FAILS(am_finalize(am), AM_ERR_PEER);
    board_close(board);
}

static void address_in_vain(am_t *am, int rank)
{
    am_id_t id;
    OK(am_lookup(am, "nobody", &id));
    int status;
    while ((status = am_send(am, rank, id, NULL, 0, 0)) == AM_OK)
        OK(am_wait(am, 10));
    FAILS(status, AM_ERR_PEER);
    ERROR_SAYS("rank %d has already called am_finalize", rank);
    OK(am_rank_status(am, rank));
}

/*
 * Rank 3 of 8 has no link to rank 0, and finalizes alone. The others have called am_quiesce in its
 * place, or with an argument one has called am_broadcast, so that it gives up on them.
 */
static void a_finalized_rank_is_not_dead(am_t *am)
{
    am = join_job("connect_limit=0 timeout=1");
    bool gives_up = options.arguments[0];
    if (am_rank(am) == 3) {
        EQUAL(am_finalize(am), gives_up ? AM_ERR_STATE : AM_OK);
        leave_mark("finalized");
        return;
    }
    if (!gives_up)
        OK(am_quiesce(am));
    else if (am_rank(am) == 2)
        CHECK(am_broadcast(am, NULL, &gives_up, sizeof gives_up, 0, NULL) < 0);
    await_mark("finalized", am);
    if (am_rank(am) == 0) {
        OK(am_wait(am, 100));
        address_in_vain(am, 3);
        leave_mark("addressed");
    }
    await_mark("addressed", am);
    CHECK(am_finalize(am) < 0);
    ERROR_SAYS("rank 3");
}

/* Two ranks on a network. Rank 1 polls, but makes its calls only once the root is held up. */
static void a_root_runs_ahead_by_its_credit(am_t *am)
{
    enum { CALLS = 12, CREDIT = 4 };
    size_t size = 64 * KIB; /* the window */
    char *data = allocate(CALLS * size);
    struct board *board = board_open(am);
    for (int round = 1; round <= 2; round++) {
        am_counter_t done = AM_COUNTER_INIT;
        if (am_rank(am) == 0)
            fill(data, CALLS * size, (uint64_t)round);
        else
            board_await(board, READY, round, am);
        for (size_t i = 0; i < CALLS; i++)
            OK(am_broadcast(am, NULL, data + i * size, size, 0, &done));
        if (am_rank(am) == 0) {
            WAIT_UNTIL(am, done.pending <= CALLS - CREDIT);
            OK(am_flush(am));
            EQUAL(done.pending, CALLS - CREDIT);
            board_add(board, READY);
        }
        OK(am_counter_wait(am, &done));
        CHECK(is_filled(data, CALLS * size, (uint64_t)round));
        OK(am_barrier(am));
    }
    board_close(board);
    free(data);
}

/* The test counts the instructions of the two functions below, which never wait. */
__attribute__((noinline)) static void counted_calls(am_t *am, am_team_t **teams, int64_t *values,
                                                    size_t count, am_counter_t *done)
{
    for (size_t i = 0; i < count; i++)
        OK(am_allreduce(am, teams[i], &values[i], &values[i], 1, AM_INT64, AM_SUM, done));
}

__attribute__((noinline)) static void counted_end(am_t *am, am_team_t **teams, size_t count,
                                                  const am_counter_t *done)
{
    while (OK(am_poll(am)) > 0 && done->pending)
        continue;
    for (size_t i = 0; i < count && teams[i] && !done->pending; i++)
        OK(am_team_release(am, teams[i]));
}

/* Two ranks. Half of rank 1's packets come before rank 0's calls, and half come after them. */
static void many_collectives(am_t *am)
{
    size_t count = (size_t)number_argument(), half = count / 2;
    am_team_t **teams = allocate(count * sizeof(am_team_t *));
    int64_t *values = allocate(count * sizeof *values);
    for (size_t i = 0; i < count; i++) {
        values[i] = (int64_t)i;
        if (options.arguments[1])
            teams[i] = team_without(am, -1);
    }
    struct board *board = board_open(am);
    am_counter_t done = AM_COUNTER_INIT;
    if (am_rank(am) == 1) {
        counted_calls(am, teams, values, half, &done);
        OK(am_flush(am));
        board_add(board, READY);
        board_await(board, READY, 2, am);
        counted_calls(am, teams + half, values + half, count - half, &done);
        OK(am_flush(am));
        board_add(board, READY);
    } else {
        board_await(board, READY, 1, NULL);
        counted_end(am, teams, 0, &done);
        counted_calls(am, teams, values, count, &done);
        board_add(board, READY);
        board_await(board, READY, 3, NULL);
        counted_end(am, teams, count, &done);
        EQUAL(done.pending, 0);
    }
    OK(am_counter_wait(am, &done));
    for (size_t i = 0; i < count; i++)
        EQUAL(values[i], 2 * i);
    board_close(board);
    free(values);
    free(teams);
}

int main(int argc, char **argv)
{
    (void)argc;
    static const struct test_case cases[] = {
        CASE(one_link_is_cut, .traits = OWN_INIT),
        CASE(a_finalized_rank_is_not_dead, .traits = OWN_INIT),
        CASE(a_root_runs_ahead_by_its_credit, .settings = "window=64K"),
        CASE(many_collectives, .settings = "ring_size=2M poll_us=0"),
        END_OF_CASES,
    };
    return run_named_case(cases, argv);
}
