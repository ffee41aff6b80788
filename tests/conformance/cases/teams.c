/* Teams: who is in them, and in which order. */
#include "tests/conformance/cases/cases.h"

static void check_members(am_t *am, am_team_t *team, const int *members, int count)
{
    EQUAL(am_team_size(am, team), count);
    EQUAL(members[OK(am_team_rank(am, team))], am_rank(am));
    int me = am_rank(am), gathered[MAX_RANKS];
    OK(am_allgather(am, team, &me, gathered, sizeof me, NULL));
    for (int i = 0; i < count; i++) {
        EQUAL(am_team_member(am, team, i), members[i]);
        EQUAL(gathered[i], members[i]);
    }
    EQUAL(am_team_member(am, team, count), AM_ERR_ARG);
    EQUAL(am_team_member(am, team, -1), AM_ERR_ARG);
}

enum { KEYS = 3 };

static int colour_of(uint64_t round, int rank)
{
    static const int colours[] = {AM_NO_TEAM, 0, 0, 0, 1000000, 1000000};
    return colours[mix(round + (uint64_t)rank) % LENGTH(colours)];
}

static int key_of(uint64_t round, int rank)
{
    return (int)(mix(~round + (uint64_t)rank) % KEYS) - 1;
}

static void split_at_random(am_t *am, am_team_t *parent, uint64_t round, int depth)
{
    int colour = colour_of(round, am_rank(am)), members[MAX_RANKS] = {0}, count = 0;
    am_team_t *team = (am_team_t *)members;
    OK(am_team_split(am, parent, colour, key_of(round, am_rank(am)), &team));
    EQUAL(team == NULL, colour == AM_NO_TEAM);
    if (!team)
        return;
    for (int key = -1; key < KEYS - 1; key++) {
        for (int i = 0; i < am_team_size(am, parent); i++) {
            int rank = am_team_member(am, parent, i);
            if (colour_of(round, rank) == colour && key_of(round, rank) == key)
                members[count++] = rank;
        }
    }
    check_members(am, team, members, count);
    if (depth > 0)
        split_at_random(am, team, mix(round), depth - 1);
    OK(am_team_release(am, team));
}

/* Ranks end up having made different numbers of teams, which must not confuse later ones. */
static void teams_are_ordered_by_key_then_parent_rank(am_t *am)
{
    for (long round = 0; round < scaled(30); round++)
        split_at_random(am, NULL, mix(options.seed + (uint64_t)round), 2);
}

static void a_team_for_each_host(am_t *am)
{
    am_team_t *team;
    OK(am_team_split(am, NULL, AM_BY_HOST, 0, &team));
    am_rank_info_t mine, theirs;
    OK(am_rank_info(am, am_rank(am), &mine));
    CHECK(strcmp(mine.route, "self") == 0);
    int members[MAX_RANKS] = {0}, count = 0;
    for (int rank = 0; rank < am_size(am); rank++) {
        OK(am_rank_info(am, rank, &theirs));
        EQUAL(theirs.host_index == mine.host_index, strcmp(theirs.host, mine.host) == 0);
        if (theirs.host_index == mine.host_index)
            members[count++] = rank;
    }
    check_members(am, team, members, count);
    EQUAL(am_team_size(am, NULL), am_size(am));
    EQUAL(am_team_rank(am, NULL), am_rank(am));
}

static void overlapping_teams_work_at_once_in_any_order(am_t *am)
{
    am_team_t *teams[3] = {NULL};
    OK(am_team_split(am, NULL, am_rank(am) / 2, 0, &teams[1]));
    OK(am_team_split(am, NULL, am_rank(am) % 2, 0, &teams[2]));
    for (long round = 0; round < scaled(50); round++) {
        int64_t sums[3];
        am_counter_t done = AM_COUNTER_INIT;
        for (int i = 0; i < 3; i++) {
            int which = (i + am_rank(am)) % 3;
            sums[which] = round + am_rank(am);
            OK(am_allreduce(am, teams[which], &sums[which], &sums[which], 1, AM_INT64, AM_SUM,
                            &done));
        }
        OK(am_counter_wait(am, &done));
        for (int which = 0; which < 3; which++) {
            for (int i = 0; i < am_team_size(am, teams[which]); i++)
                sums[which] -= round + am_team_member(am, teams[which], i);
            EQUAL(sums[which], 0);
        }
    }
}

static void a_team_needs_nothing_from_outsiders(am_t *am)
{
    struct board *board = board_open(am);
    am_team_t *team;
    OK(am_team_split(am, NULL, am_rank(am) == 0 ? AM_NO_TEAM : 0, 0, &team));
    if (team) {
        for (int i = 0; i < 10; i++)
            OK(am_team_barrier(am, team, NULL));
        board_add(board, 0);
    } else {
        OK(am_flush(am));
        board_await(board, 0, am_size(am) - 1, NULL);
    }
    OK(am_quiesce(am));
    board_close(board);
}

const struct test_case team_cases[] = {
    CASE(teams_are_ordered_by_key_then_parent_rank),
    CASE(a_team_for_each_host, .traits = CORE),
    CASE(overlapping_teams_work_at_once_in_any_order),
    CASE(a_team_needs_nothing_from_outsiders),
    END_OF_CASES,
};
