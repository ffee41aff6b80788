/* Promise 5: memory is bounded, and nothing deadlocks. */
#include "tests/conformance/cases/cases.h"
#include "tests/conformance/stream.h"

/* Each flood is several times this, so a rank that queued it would be seen. */
#define MAX_GROWTH (24 * MIB)

/* A receiver that stops now and then, for longer than senders need to fill any queue. */
static void be_slow(struct stream *stream, int source)
{
    (void)source;
    if (stream->arrived % 2000 == 1)
        pause_ms(3);
}

static void flood_rank_zero(am_t *am, size_t size, long messages, unsigned flags)
{
    struct stream stream = {.size = size};
    stream.then = size >= KIB ? be_slow : NULL;
    stream_open(am, &stream);
    if (am_rank(am) == 0)
        pause_ms(50);
    if (am_rank(am) > 0 || am_size(am) == 1)
        stream_send_many(&stream, 0, scaled(messages / am_size(am)), flags);
    stream_close(&stream);
}

static void a_flood_leaves_memory_flat(am_t *am)
{
    reset_peak_memory();
    flood_rank_zero(am, 4 * KIB, 40000, 0);
    BELOW(memory_growth(), MAX_GROWTH);
}

static void forward_to_the_slow_end(struct stream *stream, int source)
{
    if (am_rank(stream->am) == last_rank(stream->am))
        be_slow(stream, source);
    else
        stream_send(stream, next_rank(stream->am), BY_SEND, 0);
}

static void a_slow_rank_slows_a_chain_of_forwarders(am_t *am)
{
    struct board *board = board_open(am);
    struct stream stream = {.size = 4 * KIB, .then = forward_to_the_slow_end};
    stream_open(am, &stream);
    OK(am_flush(am));
    reset_peak_memory();
    long messages = scaled(am_size(am) > 4 ? 12000 : 20000);
    for (long i = 0; i < messages && am_rank(am) == 0; i++) {
        stream_send(&stream, 1, BY_SEND, 0);
        board_add(board, 0);
    }
    /* The last rank takes nothing until the first has been stopped, or has sent it all. */
    for (long seen = 0; am_rank(am) == last_rank(am) && (!seen || seen < board->slot[0]);) {
        seen = board->slot[0];
        pause_ms(100);
    }
    stream_close(&stream);
    board_close(board);
    EQUAL(stream.arrived, am_rank(am) == 0 ? 0 : messages);
    BELOW(memory_growth(), MAX_GROWTH);
}

struct relay {
    am_id_t id;
    long arrived, ended;
    bool stopped;
};

struct baton {
    long hops_left; /* below 0: until the rank is told to stop */
    char load[2040];
};

static void pass_on(am_t *am, const am_msg_t *msg, void *user)
{
    struct relay *relay = user;
    struct baton baton = *(const struct baton *)msg->data;
    relay->arrived++;
    if (--baton.hops_left == 0 || relay->stopped)
        relay->ended++;
    else
        OK(am_send(am, next_rank(am), relay->id, &baton, sizeof baton, 0));
}

static void messages_that_circle_the_ranks_all_end(am_t *am)
{
    struct relay relay = {0};
    relay.id = serve(am, "relay", pass_on, &relay);
    reset_peak_memory();
    struct baton baton = {.hops_left = 5};
    long batons = scaled(24000 / am_size(am));
    for (long i = 0; i < batons; i++)
        OK(am_send(am, next_rank(am), relay.id, &baton, sizeof baton, 0));
    OK(am_quiesce(am));
    EQUAL(relay.ended, batons);
    EQUAL(relay.arrived, batons * baton.hops_left);
    BELOW(memory_growth(), MAX_GROWTH);
}

static void launch_batons(am_t *am, const am_msg_t *msg, void *user)
{
    (void)msg;
    struct baton baton = {.hops_left = -1};
    for (long i = scaled(1000); i > 0; i--)
        OK(am_send(am, next_rank(am), ((struct relay *)user)->id, &baton, sizeof baton, 0));
}

/* The backlogs never empty, and only an outside call that returns can end that. */
static void outside_sends_finish_while_messages_circulate(am_t *am)
{
    struct relay relay = {0};
    long arrived = 0;
    relay.id = serve(am, "relay", pass_on, &relay);
    am_id_t count = serve(am, "count", count_message, &arrived);
    OK(am_send(am, am_rank(am), serve(am, "launch", launch_batons, &relay), NULL, 0, 0));
    WAIT_UNTIL(am, relay.arrived > 0);
    for (int i = 0; i < 5; i++)
        OK(am_send(am, next_rank(am), count, NULL, 0, 0));
    OK(am_barrier(am));
    relay.stopped = true;
    OK(am_quiesce(am));
    EQUAL(arrived, 5);
}

static void reply_at_length(am_t *am, const am_msg_t *msg, void *user)
{
    static const char reply[8 * KIB];
    OK(am_send(am, msg->source, *(am_id_t *)user, reply, sizeof reply, 0));
}

/* The bound is a window of requests times the reply, however many requests follow. */
static void small_requests_with_large_replies_stay_bounded(am_t *am)
{
    long replies = 0, requests = scaled(40000 / am_size(am));
    am_id_t reply = serve(am, "reply", count_message, &replies);
    am_id_t request = serve(am, "request", reply_at_length, &reply);
    reset_peak_memory();
    for (long i = 0; i < requests; i++)
        OK(am_send(am, (int)((i + am_rank(am)) % am_size(am)), request, &i, sizeof i, 0));
    OK(am_quiesce(am));
    EQUAL(replies, requests);
    BELOW(memory_growth(), 2 * MAX_GROWTH);
}

static void everyone_sends_large_messages_at_once(am_t *am)
{
    struct stream stream = {.size = MIB};
    stream_open(am, &stream);
    reset_peak_memory();
    for (long i = scaled(100 / am_size(am)); i > 0; i--)
        stream_send(&stream, (int)((i + am_rank(am)) % am_size(am)), BY_SEND, 0);
    stream_close(&stream);
    BELOW(memory_growth(), MAX_GROWTH + (size_t)am_size(am) * MIB);
}

static void uncounted_transfers_stay_bounded(am_t *am)
{
    struct segment segment;
    segment_open(am, &segment, 8, REGISTERED);
    reset_peak_memory();
    long count = scaled(all_on_shared_memory(am) ? 600000 : 60000);
    for (long i = 0; i < count && am_rank(am) == 0; i++)
        OK(am_atomic(am, segment.of[last_rank(am)], 0, 8, AM_ATOMIC_ADD, 1, 0, NULL, 0, NULL));
    if (am_rank(am) == last_rank(am))
        pause_ms(100);
    OK(am_quiesce(am));
    EQUAL(*(uint64_t *)segment.base, am_rank(am) == last_rank(am) ? count : 0);
    BELOW(memory_growth(), MAX_GROWTH);
    segment_close(am, &segment);
}

struct overflow {
    am_id_t id;
    long accepted, arrived;
};

static void send_until_refused(am_t *am, const am_msg_t *msg, void *user)
{
    (void)msg;
    static const char data[16 * KIB];
    struct overflow *overflow = user;
    int status;
    while ((status = am_send(am, last_rank(am), overflow->id, data, sizeof data, 0)) == AM_OK)
        BELOW(++overflow->accepted * sizeof data, 64 * MIB);
    FAILS(status, AM_ERR_LIMIT);
    ERROR_SAYS("AM_BACKLOG_LIMIT");
    CHECK(overflow->accepted * sizeof data >= 3 * MIB);
}

static void a_full_backlog_is_reported_twice(am_t *am)
{
    struct board *board = board_open(am);
    struct overflow overflow = {0};
    overflow.id = serve(am, "count", count_message, &overflow.arrived);
    if (am_rank(am) == 0) {
        OK(am_send(am, 0, serve(am, "overflow", send_until_refused, &overflow), NULL, 0, 0));
        WAIT_UNTIL(am, overflow.accepted > 0);
        board->slot[0] = overflow.accepted;
        FAILS(am_quiesce(am), AM_ERR_LIMIT);
    } else {
        board_await(board, 0, 1, NULL);
        OK(am_quiesce(am));
    }
    OK(am_quiesce(am));
    EQUAL(overflow.arrived, am_rank(am) == last_rank(am) ? board->slot[0] : 0);
    board_close(board);
}

const struct test_case pressure_cases[] = {
    CASE(a_flood_leaves_memory_flat, .traits = PROCESS | CORE),
    CASE(a_slow_rank_slows_a_chain_of_forwarders, .traits = PROCESS, .min_ranks = 3),
    CASE(messages_that_circle_the_ranks_all_end, .traits = PROCESS),
    CASE(outside_sends_finish_while_messages_circulate),
    CASE(small_requests_with_large_replies_stay_bounded, .traits = PROCESS,
         .settings = "ring_size=32K window=32K"),
    CASE(everyone_sends_large_messages_at_once, .traits = PROCESS),
    CASE(uncounted_transfers_stay_bounded, .traits = PROCESS),
    CASE(a_full_backlog_is_reported_twice, .settings = "backlog_limit=4M"),
    END_OF_CASES,
};

static void a_flooded_rank_stays_under_64_mib(am_t *am)
{
    flood_rank_zero(am, 8, 8000000, 0);
    flood_rank_zero(am, 8, 8000000, AM_BATCH);
    flood_rank_zero(am, 4 * KIB, 80000, 0);
    flood_rank_zero(am, MIB, 300, 0);
    BELOW(peak_memory(), 64 * MIB);
}

const struct test_case budget_cases[] = {CASE(a_flooded_rank_stays_under_64_mib), END_OF_CASES};
