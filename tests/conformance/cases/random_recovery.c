/*
 * The seed picks one to three ranks, and moments at which timers kill them: some amid the work, and
 * some amid the recovery from an earlier death. Every result of an agreement goes on the board,
 * where it must match the others', even if its rank dies right afterwards.
 */
#include "tests/conformance/cases/cases.h"

#include <signal.h>
#include <time.h>

enum { READY, RESULTS, RESULTS_KEPT = 4, WORKED = 63 /* a bit; the lower ones stand for ranks */ };
#define LARGE (96 * KIB)

struct run {
    am_t *am;
    struct board *board;
    am_team_t *team;
    uint64_t victims;
    int kills;
    bool dies_in_recovery;
    uint64_t state; /* the same on all ranks */
    long agreements, round;
    am_id_t id;
    long arrived;
    bool ran_early;
    char *out, *in;
    am_mem_t *mem;
};

static void die_in(double seconds)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    long delay = (long)(seconds * 1e9) + 1;
    struct itimerspec when = {.it_value = {delay / 1000000000, delay % 1000000000}};
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    CHECK(timer_settime(timer, 0, &when, NULL) == 0);
}

/* Spread over the orders of magnitude from a microsecond up. */
static double random_delay(const struct run *run, int doublings)
{
    uint64_t state = mix(options.seed) + (uint64_t)am_rank(run->am);
    return 1e-6 * (double)draw(&state, UINT64_C(2) << draw(&state, (uint64_t)doublings));
}

/* A third of them are the lowest rank that is left, which leads. */
static void choose_victims(struct run *run)
{
    int ranks = am_size(run->am);
    run->kills = 1 + (int)draw(&run->state, ranks > 3 ? 3 : (uint64_t)ranks - 1);
    for (int kill = 0; kill < run->kills; kill++) {
        int rank = draw(&run->state, 3) ? (int)draw(&run->state, (uint64_t)ranks) : 0;
        while (run->victims >> rank & 1)
            rank = (rank + 1) % ranks;
        run->victims |= UINT64_C(1) << rank;
        bool in_recovery = kill && draw(&run->state, 3);
        if (rank == am_rank(run->am) && in_recovery)
            run->dies_in_recovery = true;
        else if (rank == am_rank(run->am))
            die_in(random_delay(run, 3) + 1e-6 * (double)(mix(~options.seed) % 5000) +
                   kill * random_delay(run, 13));
    }
}

/* Nobody is more than one agreement behind, so a few slots do. */
static void publish(struct run *run, uint64_t result)
{
    long number = ++run->agreements, entry = number << 32 | (long)(mix(result) >> 32);
    atomic_long *slot = &run->board->slot[RESULTS + number % RESULTS_KEPT];
    long seen = *slot;
    while (seen >> 32 < number && !atomic_compare_exchange_weak(slot, &seen, entry))
        continue;
    if (seen >> 32 >= number)
        EQUAL(seen, entry);
}

static void take_message(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    struct run *run = user;
    long round = *(const long *)msg->data;
    run->ran_early |= round > run->round;
    run->arrived += round == run->round;
}

static int send_to_all(struct run *run, size_t size, unsigned flags)
{
    int members = am_team_size(run->am, run->team), status = AM_OK;
    memcpy(run->out, &run->round, sizeof run->round);
    for (int index = 0; index < members && status == AM_OK; index++)
        status = am_send(run->am, am_team_member(run->am, run->team, index), run->id, run->out,
                         size, flags);
    if (status == AM_OK && (status = am_team_quiesce(run->am, run->team, NULL)) == AM_OK)
        EQUAL(run->arrived, members);
    return status;
}

static int share_and_put(struct run *run)
{
    am_remote_t *remotes[MAX_RANKS];
    int members = am_team_size(run->am, run->team);
    int status = am_team_mem_share(run->am, run->team, run->mem, remotes);
    if (status < 0)
        return status;
    am_counter_t done = AM_COUNTER_INIT;
    status = am_put(run->am, remotes[(am_team_rank(run->am, run->team) + 1) % members], 0, run->out,
                    LARGE, 0, &done);
    if (status == AM_OK)
        status = am_counter_wait(run->am, &done);
    for (int index = 0; index < members; index++)
        OK(am_remote_release(run->am, remotes[index]));
    return status;
}

static int split_and_meet(const struct run *run)
{
    am_team_t *half;
    int status = am_team_split(run->am, run->team, am_rank(run->am) % 2, 0, &half);
    if (status < 0)
        return status;
    status = am_team_barrier(run->am, half, NULL);
    OK(am_team_release(run->am, half));
    return status;
}

static int work(struct run *run)
{
    int64_t members = 1;
    int status;
    switch (mix(options.seed + (uint64_t)run->round) % 10) {
    case 0:
        return send_to_all(run, 8, 0);
    case 1:
        return send_to_all(run, 16, AM_BATCH);
    case 2:
        return send_to_all(run, LARGE, 0);
    case 3:
        return am_allreduce(run->am, run->team, run->out, run->in, LARGE / 8, AM_UINT64, AM_SUM,
                            NULL);
    case 4:
        return share_and_put(run);
    case 5:
        return split_and_meet(run);
    case 6:
        status = am_allreduce(run->am, run->team, &members, &members, 1, AM_INT64, AM_SUM, NULL);
        CHECK(status < 0 || members == am_team_size(run->am, run->team));
        return status;
    default:
        return AM_OK; /* so that many kills fall in agreements */
    }
}

static uint64_t members_of(const struct run *run)
{
    uint64_t members = 0;
    for (int index = 0, last = -1; index < am_team_size(run->am, run->team); index++) {
        int rank = am_team_member(run->am, run->team, index);
        CHECK(rank > last);
        members |= UINT64_C(1) << (last = rank);
    }
    return members;
}

static void check_left_out(const struct run *run, uint64_t left_out)
{
    EQUAL(left_out & ~run->victims, 0);
    for (int rank = 0; rank < am_size(run->am); rank++)
        if (left_out >> rank & 1)
            FAILS(am_rank_status(run->am, rank), AM_ERR_PEER);
}

/* Each member clears its own bit, which shows whose votes count. Returns whether all worked. */
static bool agree(struct run *run, bool worked)
{
    uint64_t bits = ~(UINT64_C(1) << am_rank(run->am) | (uint64_t)!worked << WORKED);
    OK(am_team_agree(run->am, run->team, &bits));
    publish(run, bits);
    CHECK(!(bits >> am_rank(run->am) & 1) && (worked || !(bits >> WORKED)));
    check_left_out(run, bits & members_of(run));
    return bits >> WORKED && !(bits & members_of(run));
}

static void shrink(struct run *run)
{
    uint64_t before = members_of(run), known_dead = 0;
    for (int rank = 0; rank < am_size(run->am); rank++)
        known_dead |= (uint64_t)(am_rank_status(run->am, rank) < 0) << rank;
    am_team_t *old = run->team;
    OK(am_team_shrink(run->am, old, &run->team));
    publish(run, members_of(run));
    EQUAL(members_of(run) & (known_dead | ~before), 0);
    check_left_out(run, before & ~members_of(run));
    if (old)
        OK(am_team_release(run->am, old));
}

static void arm_for_recovery(struct run *run)
{
    if (run->dies_in_recovery)
        die_in(random_delay(run, 12));
    run->dies_in_recovery = false;
}

void recovery_from_random_deaths(am_t *am)
{
    CHECK(am_size(am) < WORKED);
    struct run run = {am, board_open(am), .state = options.seed};
    run.id = serve(am, "message", take_message, &run);
    run.out = allocate(LARGE);
    run.in = allocate(2 * LARGE);
    OK(am_mem_register(am, run.in + LARGE, LARGE, &run.mem));
    board_add(run.board, READY);
    board_await(run.board, READY, am_size(am), NULL);
    choose_victims(&run);
    for (int clean_rounds = 0; clean_rounds < 5; run.round++) {
        run.arrived = 0;
        int status = work(&run);
        if (status < 0) {
            FAILS(status, AM_ERR_PEER);
            arm_for_recovery(&run);
        }
        if (agree(&run, status == AM_OK)) {
            clean_rounds += !(members_of(&run) & run.victims);
        } else {
            EQUAL(clean_rounds, 0);
            arm_for_recovery(&run);
            shrink(&run);
        }
        CHECK(!run.ran_early);
    }
    EQUAL(am_team_size(am, run.team), am_size(am) - run.kills);
    OK(am_team_quiesce(am, run.team, NULL));
    OK(am_mem_release(am, run.mem));
    free(run.out);
    free(run.in);
    board_close(run.board);
}
