/* Quiescence, phases, shared memory and agreement on a team. recovery.c repeats them after deaths.
 */
#include "tests/conformance/cases/cases.h"

struct crew {
    am_t *am;
    am_team_t *team;
    int index, size;
    am_id_t id;
    int64_t count, round;
    am_remote_t *remotes[MAX_RANKS];
};

static struct crew crew_of(am_t *am, am_team_t *team)
{
    return (struct crew){am, team, am_team_rank(am, team), .size = am_team_size(am, team)};
}

static int member(const struct crew *crew, uint64_t index)
{
    return am_team_member(crew->am, crew->team, (int)(index % (uint64_t)crew->size));
}

static int next_member(const struct crew *crew)
{
    return member(crew, (uint64_t)crew->index + 1);
}

/* The sum of the members' counts as they were at the call. */
static int64_t total_count(const struct crew *crew)
{
    int64_t total = crew->count;
    OK(am_allreduce(crew->am, crew->team, &total, &total, 1, AM_INT64, AM_SUM, NULL));
    return total;
}

static void retire(const struct crew *crew, const char *name)
{
    OK(am_team_quiesce(crew->am, crew->team, NULL));
    OK(am_register(crew->am, name, NULL, NULL, NULL));
    OK(am_team_barrier(crew->am, crew->team, NULL));
}

static void hop(am_t *am, const am_msg_t *msg, void *user)
{
    static const char bulk[40 * KIB];
    struct crew *crew = user;
    uint64_t hops = *(const uint64_t *)msg->data;
    if (hops-- == 0) {
        crew->count++;
        return;
    }
    uint64_t how = mix(hops + (uint64_t)crew->round), to = (how >> 8) % (uint64_t)crew->size;
    if (how % 4 == 0)
        OK(am_put_notify(am, crew->remotes[to], 0, bulk, how % 8 ? 8 : sizeof bulk, crew->id, &hops,
                         sizeof hops, 0, NULL));
    else
        OK(am_send(am, member(crew, to), crew->id, &hops, sizeof hops,
                   how % 4 == 1 ? AM_BATCH : 0));
}

static void quiesce_somehow(const struct crew *crew, bool waits)
{
    am_counter_t done = AM_COUNTER_INIT;
    OK(am_team_quiesce(crew->am, crew->team, waits ? NULL : &done));
    OK(am_counter_wait(crew->am, &done));
}

/* With one message in flight, every member looks idle nearly all the time. */
static void chase_a_lone_message(am_t *am, am_team_t *team)
{
    struct crew crew = crew_of(am, team);
    size_t size = 300 * KIB;
    unsigned char *base = allocate(2 * size), *copy = allocate(size);
    am_mem_t *mem;
    fill(base + size, size, (uint64_t)crew.index);
    OK(am_mem_register(am, base, 2 * size, &mem));
    crew.id = serve(am, "hop", hop, &crew);
    OK(am_team_mem_share(am, team, mem, crew.remotes));
    for (crew.round = 1; crew.round <= 4 + scaled(120 / crew.size); crew.round++) {
        uint64_t hops = mix(options.seed + (uint64_t)crew.round) % 30;
        if (crew.index == crew.round % crew.size)
            OK(am_send(am, next_member(&crew), crew.id, &hops, sizeof hops, 0));
        quiesce_somehow(&crew, (crew.round + crew.index) % 3);
        EQUAL(total_count(&crew), crew.round);
    }
    int next = (crew.index + 1) % crew.size;
    OK(am_get(am, copy, crew.remotes[next], size, size, 0, NULL));
    OK(am_team_quiesce(am, team, NULL));
    CHECK(is_filled(copy, size, (uint64_t)next));
    retire(&crew, "hop");
    for (int index = 0; index < crew.size; index++)
        OK(am_remote_release(am, crew.remotes[index]));
    OK(am_mem_release(am, mem));
    free(base);
    free(copy);
}

static void check_round(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    struct crew *crew = user;
    BELOW(*(const int64_t *)msg->data, crew->round + 1);
    crew->count++;
}

static void meet(const struct crew *crew)
{
    uint64_t bits = 0;
    am_team_t *same;
    switch (crew->round % 5) {
    case 0:
        OK(am_team_barrier(crew->am, crew->team, NULL));
        break;
    case 1:
        OK(am_team_quiesce(crew->am, crew->team, NULL));
        break;
    case 2:
        OK(am_team_agree(crew->am, crew->team, &bits));
        break;
    case 3:
        OK(am_team_shrink(crew->am, crew->team, &same));
        OK(am_team_release(crew->am, same));
        break;
    default:
        total_count(crew);
    }
}

static void keep_phases(am_t *am, am_team_t *team)
{
    struct crew crew = crew_of(am, team);
    crew.id = serve(am, "round", check_round, &crew);
    int64_t rounds = 10 + scaled(400 / crew.size);
    for (; crew.round < rounds; crew.round++) {
        for (int index = 0; index < crew.size; index++)
            OK(am_send(am, member(&crew, (uint64_t)index), crew.id, &crew.round, sizeof crew.round,
                       crew.round % 3 ? 0 : AM_BATCH));
        meet(&crew);
    }
    retire(&crew, "round");
    EQUAL(crew.count, rounds * crew.size);
}

static void agree_and_split(am_t *am, am_team_t *team)
{
    struct crew crew = crew_of(am, team);
    for (uint64_t round = 0; round < 10; round++) {
        uint64_t expected = UINT64_MAX, bits = 0;
        for (int index = 0; index < crew.size; index++) {
            uint64_t vote = ~(UINT64_C(1) << mix(round << 16 | (uint64_t)index) % 64);
            expected &= vote;
            bits = index == crew.index ? vote : bits;
        }
        OK(am_team_agree(am, team, &bits));
        CHECK(bits == expected);
    }
    am_team_t *same, *half;
    OK(am_team_shrink(am, team, &same));
    EQUAL(am_team_size(am, same), crew.size);
    for (int index = 0; index < crew.size; index++)
        EQUAL(am_team_member(am, same, index), member(&crew, (uint64_t)index));
    OK(am_team_split(am, same, crew.index % 2, 0, &half));
    struct crew of_half = crew_of(am, half);
    of_half.count = 1;
    EQUAL(total_count(&of_half), (crew.size + 1 - crew.index % 2) / 2);
    OK(am_team_release(am, half));
    OK(am_team_release(am, same));
}

void exercise_team(am_t *am, am_team_t *team)
{
    keep_phases(am, team);
    chase_a_lone_message(am, team);
    agree_and_split(am, team);
}

static void the_job_works_as_a_team(am_t *am)
{
    exercise_team(am, NULL);
}

static void two_teams_work_side_by_side(am_t *am)
{
    am_team_t *team;
    OK(am_team_split(am, NULL, am_rank(am) % 2, -am_rank(am), &team));
    exercise_team(am, team);
}

struct rally {
    am_id_t id;
    struct board *board;
};

static void return_ball(am_t *am, const am_msg_t *msg, void *user)
{
    struct rally *rally = user;
    if (!rally->board->slot[0])
        OK(am_send(am, msg->source, rally->id, NULL, 0, 0));
}

/* Rank 0 is the other team. Its rallies with the members end only once they have quiesced. */
static void traffic_with_other_ranks_does_not_hold_a_team(am_t *am)
{
    struct rally rally = {.board = board_open(am)};
    rally.id = serve(am, "ball", return_ball, &rally);
    am_id_t late;
    OK(am_lookup(am, "late", &late));
    am_team_t *team;
    OK(am_team_split(am, NULL, am_rank(am) == 0, 0, &team));
    for (int rank = 1; rank < am_size(am) && am_rank(am) == 0; rank++) {
        OK(am_send(am, rank, late, NULL, 0, 0));
        OK(am_send(am, rank, rally.id, NULL, 0, 0));
    }
    if (am_rank(am) > 0)
        OK(am_wait(am, -1));
    for (int round = 0; round < 5; round++)
        OK(am_team_quiesce(am, team, NULL));
    OK(am_barrier(am));
    board_add(rally.board, 0);
    long arrived = 0;
    serve(am, "late", count_message, &arrived);
    OK(am_quiesce(am));
    EQUAL(arrived, am_rank(am) > 0);
    board_close(rally.board);
}

static void hold_by_own_work(am_t *am, am_team_t *team)
{
    struct board *board = board_open(am);
    am_counter_t done = AM_COUNTER_INIT;
    bool works = am_rank(am) == last_rank(am);
    OK(am_counter_add(am, &done, works));
    OK(am_team_quiesce(am, team, &done));
    FAILS(am_team_quiesce(am, team, &done), AM_ERR_STATE);
    if (team)
        FAILS(am_team_release(am, team), AM_ERR_STATE);
    OK(am_team_barrier(am, team, NULL)); /* the team's collectives go on meanwhile */
    if (works) {
        FAILS(am_counter_wait_for(am, &done, 30), AM_AGAIN);
        EQUAL(done.pending, 2);
        board_add(board, 0);
        OK(am_counter_add(am, &done, -1));
    }
    OK(am_counter_wait(am, &done));
    EQUAL(board->slot[0], 1);
    OK(am_barrier(am));
    board_close(board);
}

static void own_work_on_the_counter_holds_every_member(am_t *am)
{
    am_team_t *team;
    OK(am_team_split(am, NULL, 0, 0, &team));
    hold_by_own_work(am, team);
    hold_by_own_work(am, NULL);
}

static void a_team_reports_what_is_held_from_its_members(am_t *am)
{
    am_team_t *team;
    am_id_t id;
    OK(am_team_split(am, NULL, 0, 0, &team));
    OK(am_lookup(am, "late", &id));
    OK(am_send(am, next_rank(am), id, NULL, 0, 0));
    FAILS(am_team_quiesce(am, team, NULL), AM_ERR_HANDLER);
    long arrived = 0;
    serve(am, "late", count_message, &arrived);
    OK(am_team_quiesce(am, team, NULL));
    EQUAL(arrived, 1);
}

static void agreeing_where_others_shrink_fails_on_all(am_t *am)
{
    am_team_t *team = NULL;
    uint64_t bits = 5;
    FAILS(am_rank(am) ? am_team_agree(am, NULL, &bits) : am_team_shrink(am, NULL, &team),
          AM_ERR_STATE);
    ERROR_SAYS("am_team_agree where others called am_team_shrink");
    CHECK(bits == 5 && !team);
}

/* The mismatch fails the team with nobody dead. */
static void a_shrink_mends_a_team_whose_members_disagreed(am_t *am)
{
    am_team_t *team, *mended;
    OK(am_team_split(am, NULL, 0, 0, &team));
    if (am_rank(am) != last_rank(am))
        CHECK(am_team_barrier(am, team, NULL) < 0);
    OK(am_team_shrink(am, team, &mended));
    OK(am_team_release(am, team));
    EQUAL(am_team_size(am, mended), am_size(am));
    keep_phases(am, mended);
    keep_phases(am, NULL);
}

static void refuse_to_wait(am_t *am, const am_msg_t *msg, void *user)
{
    (void)msg;
    am_team_t *team;
    am_remote_t *remotes[MAX_RANKS];
    FAILS(am_team_agree(am, NULL, &(uint64_t){0}), AM_ERR_STATE);
    FAILS(am_team_shrink(am, NULL, &team), AM_ERR_STATE);
    FAILS(am_team_quiesce(am, user, NULL), AM_ERR_STATE);
    FAILS(am_team_mem_share(am, user, NULL, remotes), AM_ERR_STATE);
    ERROR_SAYS("handler");
}

static void misplaced_team_calls_are_refused(am_t *am)
{
    am_team_t *team;
    OK(am_team_split(am, NULL, 0, 0, &team));
    FAILS(am_team_agree(NULL, team, &(uint64_t){0}), AM_ERR_ARG);
    FAILS(am_team_quiesce(NULL, team, NULL), AM_ERR_ARG);
    FAILS(am_team_agree(am, team, NULL), AM_ERR_ARG);
    FAILS(am_team_shrink(am, team, NULL), AM_ERR_ARG);
    FAILS(am_team_mem_share(am, team, NULL, NULL), AM_ERR_ARG);
    OK(am_send(am, am_rank(am), serve(am, "refuse", refuse_to_wait, team), NULL, 0, 0));
    OK(am_team_quiesce(am, team, NULL));
}

const struct test_case team_phase_cases[] = {
    CASE(the_job_works_as_a_team),
    CASE(two_teams_work_side_by_side, .traits = CORE),
    CASE(traffic_with_other_ranks_does_not_hold_a_team, .min_ranks = 2),
    CASE(own_work_on_the_counter_holds_every_member),
    CASE(a_team_reports_what_is_held_from_its_members),
    CASE(agreeing_where_others_shrink_fails_on_all, .min_ranks = 2),
    CASE(a_shrink_mends_a_team_whose_members_disagreed, .min_ranks = 2),
    CASE(misplaced_team_calls_are_refused),
    END_OF_CASES,
};
