/* Calls that end although work keeps coming: polls on a budget, and waits with a deadline. */
#include "tests/conformance/cases/cases.h"

/* Each handler takes at least a fifth of the budget, however fast the machine is. */
enum { HANDLER_US = 200, MESSAGES = 300, MOST_IN_A_POLL = 150 };

struct flood {
    long from[MAX_RANKS], total;
};

static void work_slowly(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    struct flood *flood = user;
    EQUAL(*(const long *)msg->data, flood->from[msg->source]++);
    flood->total++;
    compute_us(HANDLER_US);
}

/* Rank 0 gets them from itself and the last rank; on shared memory, before it first polls. */
static void flood_rank_0(am_t *am, const char *name, unsigned flags)
{
    struct board *board = board_open(am);
    am_id_t id;
    OK(am_lookup(am, name, &id));
    for (long i = 0; i < MESSAGES && (am_rank(am) == 0 || am_rank(am) == last_rank(am)); i++)
        OK(am_send(am, 0, id, &i, sizeof i, flags));
    if (am_rank(am) != 0 && all_on_shared_memory(am))
        OK(am_flush(am));
    board_add(board, 0);
    if (all_on_shared_memory(am)) /* a network may not hold them all */
        board_await(board, 0, am_size(am), NULL);
    board_close(board);
}

static void poll_through(am_t *am, const struct flood *flood, bool fairly)
{
    long senders = am_size(am) > 1 ? 2 : 1;
    while (am_rank(am) == 0 && flood->total < senders * MESSAGES) {
        long before = flood->total;
        OK(before % 2 ? am_poll(am) : am_wait(am, -1));
        BELOW(flood->total - before, MOST_IN_A_POLL);
        if (fairly && (flood->from[0] == MESSAGES || flood->from[last_rank(am)] == MESSAGES))
            CHECK(flood->total > (senders - 1) * MESSAGES + MESSAGES / 20);
    }
    OK(am_quiesce(am));
}

static void a_poll_leaves_messages_for_the_next(am_t *am)
{
    struct flood flood;
    serve(am, "slow", work_slowly, &flood);
    for (unsigned flags = 0; flags <= AM_BATCH; flags++) {
        flood = (struct flood){0};
        OK(am_barrier(am));
        flood_rank_0(am, "slow", flags);
        poll_through(am, &flood, all_on_shared_memory(am));
    }
}

static void held_messages_run_on_the_budget_too(am_t *am)
{
    struct flood flood = {0};
    flood_rank_0(am, "late", 0);
    EQUAL(am_quiesce(am), am_rank(am) == 0 ? AM_ERR_HANDLER : AM_OK);
    serve(am, "late", work_slowly, &flood);
    poll_through(am, &flood, false);
}

static void without_a_budget_one_poll_runs_them_all(am_t *am)
{
    struct flood flood = {0};
    am_id_t id = serve(am, "slow", work_slowly, &flood);
    for (long i = 0; i < 20; i++)
        OK(am_send(am, am_rank(am), id, &i, sizeof i, 0));
    OK(am_poll(am));
    EQUAL(flood.total, 20);
}

static void end_work(am_t *am, const am_msg_t *msg, void *user)
{
    (void)msg;
    FAILS(am_counter_test(am, user), AM_AGAIN);
    OK(am_counter_add(am, user, -1));
    OK(am_counter_test(am, user));
}

static void a_counter_can_be_tested_and_given_a_deadline(am_t *am)
{
    am_counter_t work = AM_COUNTER_INIT;
    am_id_t id = serve(am, "end", end_work, &work);
    OK(am_counter_test(am, &work));
    OK(am_counter_wait_for(am, &work, 0));
    OK(am_counter_add(am, &work, 1));
    FAILS(am_counter_wait_for(am, &work, 0), AM_AGAIN);
    double start = now();
    FAILS(am_counter_wait_for(am, &work, 20), AM_AGAIN);
    CHECK(now() - start >= 0.02);
    ERROR_SAYS("20 ms");
    OK(am_barrier(am));
    OK(am_send(am, next_rank(am), id, NULL, 0, AM_BATCH));
    OK(am_counter_wait_for(am, &work, 3600 * 1000));
    work.status = AM_ERR_PEER;
    FAILS(am_counter_test(am, &work), AM_ERR_PEER);
    OK(am_quiesce(am));
}

/* With a cost that grew as the square, this would take ten minutes. */
static void many_names_with_held_messages_are_registered(am_t *am)
{
    enum { NAMES = 300000 };
    long arrived = 0;
    char name[32];
    for (int i = 0; i < NAMES; i++) {
        am_id_t id;
        snprintf(name, sizeof name, "name %d", i);
        OK(am_lookup(am, name, &id));
        OK(am_send(am, am_rank(am), id, NULL, 0, 0));
    }
    FAILS(am_quiesce(am), AM_ERR_HANDLER);
    for (int i = 0; i < NAMES; i++) {
        snprintf(name, sizeof name, "name %d", i);
        serve(am, name, count_message, &arrived);
        WAIT_UNTIL(am, arrived == i + 1);
    }
}

const struct test_case bounded_cases[] = {
    CASE(a_poll_leaves_messages_for_the_next, .settings = "threads=single"),
    CASE(held_messages_run_on_the_budget_too, .settings = "threads=single"),
    CASE(without_a_budget_one_poll_runs_them_all, .settings = "poll_us=0 threads=single"),
    CASE(a_counter_can_be_tested_and_given_a_deadline, .traits = CORE),
    END_OF_CASES,
};

const struct test_case many_name_cases[] = {
    CASE(many_names_with_held_messages_are_registered),
    END_OF_CASES,
};
