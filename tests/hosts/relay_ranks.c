/* Deaths around relayed messages, on two hosts with two ranks each. A third relays for the sender.
 */
#include "tests/conformance/check.h"

#include <signal.h>

enum { SENDER, BYSTANDER, RELAY, RECEIVER };

static struct stream {
    am_t *am;
    am_team_t *pair;
    am_id_t id;
    struct board *board;
    long next; /* to send, or to arrive */
    bool may_skip;
} stream;

static void check_number(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am, (void)user;
    long number = *(const long *)msg->data;
    EQUAL(msg->source, SENDER);
    CHECK(number == stream.next || (stream.may_skip && number > stream.next));
    stream.next = number + 1;
}

static int send_next(void)
{
    int status = am_send(stream.am, RECEIVER, stream.id, &stream.next, sizeof(long), AM_RELAY);
    stream.next += status == AM_OK;
    return status;
}

static void send_some(void)
{
    for (int i = 0; i < 100 && am_rank(stream.am) == SENDER; i++)
        OK(send_next());
}

/* Returns once 100 messages have run. */
static int begin(void)
{
    am_t *am = stream.am = join_job("connect_limit=0");
    stream.id = serve(am, "number", check_number, NULL);
    bool in_pair = am_rank(am) == SENDER || am_rank(am) == RECEIVER;
    OK(am_team_split(am, NULL, in_pair ? 0 : AM_NO_TEAM, 0, &stream.pair));
    stream.board = board_open(am);
    send_some();
    OK(am_quiesce(am));
    OK(am_flush(am));
    board_add(stream.board, 0);
    board_await(stream.board, 0, am_size(am), NULL);
    return am_rank(am);
}

static void await_death(int victim)
{
    if (am_rank(stream.am) == victim)
        raise(SIGKILL);
    while (am_rank_status(stream.am, victim) == AM_OK)
        wait_past_the_news(stream.am, 10);
}

static void lose_the_relay_with_messages(int rank)
{
    send_some();
    OK(am_flush(stream.am));
    board_add(stream.board, 1);
    if (rank == RELAY)
        board_await(stream.board, 1, am_size(stream.am), NULL);
    await_death(RELAY);
}

static void recover_and_finalize(int status)
{
    am_team_t *survivors;
    OK(am_team_shrink(stream.am, NULL, &survivors));
    if (status == AM_OK)
        OK(am_finalize(stream.am));
    else
        FAILS(am_finalize(stream.am), status);
    puts("survived");
}

static void both_ends_hear_of_a_loss_and_go_on(am_t *unused)
{
    (void)unused;
    int rank = begin();
    lose_the_relay_with_messages(rank);
    if (rank == SENDER) {
        FAILS(send_next(), AM_ERR_PEER);
        ERROR_SAYS("to rank 3 may be lost, as rank 2 was their relay");
    }
    if (stream.pair) {
        FAILS(am_team_quiesce(stream.am, stream.pair, NULL), AM_ERR_PEER);
        ERROR_SAYS("may be lost");
        EQUAL(stream.next, rank == SENDER ? 200 : 100);
        stream.may_skip = true;
        send_some();
        OK(am_team_quiesce(stream.am, stream.pair, NULL));
        EQUAL(stream.next, 300);
    }
    recover_and_finalize(AM_OK);
}

static void finalize_reports_a_loss_that_nothing_else_did(am_t *unused)
{
    (void)unused;
    int rank = begin();
    lose_the_relay_with_messages(rank);
    recover_and_finalize(rank == SENDER ? AM_ERR_PEER : AM_OK);
    if (rank == SENDER)
        ERROR_SAYS("may be lost");
}

static void a_failed_quiescence_is_report_enough(am_t *unused)
{
    (void)unused;
    lose_the_relay_with_messages(begin());
    FAILS(am_quiesce(stream.am), AM_ERR_PEER);
    recover_and_finalize(AM_OK);
}

static void an_idle_relay_is_replaced(am_t *unused)
{
    (void)unused;
    begin();
    await_death(RELAY);
    send_some();
    if (stream.pair) {
        OK(am_team_quiesce(stream.am, stream.pair, NULL));
        EQUAL(stream.next, 200);
    }
    recover_and_finalize(AM_OK);
}

static void a_dead_receiver_is_an_error(am_t *unused)
{
    (void)unused;
    int rank = begin();
    send_some();
    await_death(RECEIVER);
    if (rank == SENDER) {
        FAILS(send_next(), AM_ERR_PEER);
        ERROR_SAYS("rank 3 on host1 is dead");
    }
    recover_and_finalize(AM_OK);
}

static void nothing_runs_from_a_rank_that_was_left_out(am_t *unused)
{
    (void)unused;
    enum { SHRUNK = 1 };
    int rank = begin();
    send_some();
    if (rank == SENDER)
        OK(am_flush(stream.am));
    if (rank == RELAY)
        board_await(stream.board, SHRUNK, 1, NULL);
    await_death(SENDER);
    am_team_t *alone;
    if (rank == RECEIVER) {
        OK(am_team_shrink(stream.am, stream.pair, &alone));
        board_add(stream.board, SHRUNK);
    }
    recover_and_finalize(AM_OK);
    EQUAL(stream.next, rank == RECEIVER ? 100 : 0);
}

static void survivors_finish_relaying_before_they_leave(am_t *unused)
{
    (void)unused;
    int rank = begin();
    await_death(BYSTANDER);
    if (rank == SENDER)
        pause_ms(20);
    send_some();
    FAILS(am_finalize(stream.am), AM_ERR_PEER);
    EQUAL(stream.next, rank == RELAY ? 0 : 200);
    puts("survived");
}

/* What runs is a prefix of what was sent, and only an error lets it be shorter. */
static void a_relay_dies_at_a_random_moment(am_t *unused)
{
    (void)unused;
    uint64_t state = (uint64_t)number_argument();
    int rank = begin(), status = AM_OK;
    for (double end = now() + 1e-6 * (double)draw(&state, 20000); rank == RELAY && now() < end;)
        OK(am_poll(stream.am));
    for (long left = 1000000; rank == SENDER && left && status == AM_OK; left--)
        status = send_next();
    CHECK(status == AM_OK || status == AM_ERR_PEER);
    await_death(RELAY);
    if (stream.pair) {
        long counts[2];
        status = am_team_quiesce(stream.am, stream.pair, NULL);
        OK(am_allgather(stream.am, stream.pair, &stream.next, counts, sizeof *counts, NULL));
        CHECK(status == AM_ERR_PEER || (status == AM_OK && counts[0] == counts[1]));
    }
    recover_and_finalize(AM_OK);
}

int main(int argc, char **argv)
{
    (void)argc;
    static const struct test_case cases[] = {
        CASE(both_ends_hear_of_a_loss_and_go_on, .traits = OWN_INIT),
        CASE(finalize_reports_a_loss_that_nothing_else_did, .traits = OWN_INIT),
        CASE(a_failed_quiescence_is_report_enough, .traits = OWN_INIT),
        CASE(an_idle_relay_is_replaced, .traits = OWN_INIT),
        CASE(a_dead_receiver_is_an_error, .traits = OWN_INIT),
        CASE(nothing_runs_from_a_rank_that_was_left_out, .traits = OWN_INIT),
        CASE(survivors_finish_relaying_before_they_leave, .traits = OWN_INIT),
        CASE(a_relay_dies_at_a_random_moment, .traits = OWN_INIT),
        END_OF_CASES,
    };
    return run_named_case(cases, argv);
}
