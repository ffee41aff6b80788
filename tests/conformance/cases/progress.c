/* Promise 7: what leaves without a further call. The sender stops calling until it has arrived. */
#include "tests/conformance/cases/cases.h"
#include "tests/conformance/stream.h"

enum { ARRIVED };

static void post_arrival(struct stream *stream, int source)
{
    (void)source;
    board_add(stream->user, ARRIVED);
}

/* Rank 0 runs send, which returns how many messages must then reach the last rank unaided. */
static void arrives_unaided(am_t *am, size_t size, long (*send)(struct stream *stream, int rank))
{
    struct board *board = board_open(am);
    struct stream stream = {.size = size, .then = post_arrival, .user = board};
    stream_open(am, &stream);
    OK(am_quiesce(am));
    if (am_rank(am) == 0)
        board_await(board, ARRIVED, send(&stream, last_rank(am)), NULL);
    stream_close(&stream);
    board_close(board);
}

static long send_plain(struct stream *stream, int rank)
{
    stream_send_many(stream, rank, 3, AM_BATCH);
    stream_send(stream, rank, BY_SEND, 0);
    return 4;
}

static void a_plain_send_takes_the_batch_with_it(am_t *am)
{
    arrives_unaided(am, 8, send_plain);
}

static long overfill_batch(struct stream *stream, int rank)
{
    stream_send_many(stream, rank, 200, AM_BATCH);
    return 1;
}

static void a_batch_leaves_when_full(am_t *am)
{
    arrives_unaided(am, 64, overfill_batch);
}

static long batch_and_poll_twice(struct stream *stream, int rank)
{
    stream_send_many(stream, rank, 3, AM_BATCH);
    OK(am_poll(stream->am));
    OK(am_poll(stream->am));
    return 3;
}

static void a_batch_leaves_after_two_polls(am_t *am)
{
    arrives_unaided(am, 8, batch_and_poll_twice);
}

static long batch_and_wait(struct stream *stream, int rank)
{
    stream_send_many(stream, rank, 3, AM_BATCH);
    OK(am_wait(stream->am, 1));
    return 3;
}

static void a_batch_leaves_before_a_wait(am_t *am)
{
    arrives_unaided(am, 8, batch_and_wait);
}

struct order {
    struct stream *stream;
    long count;
    bool obeyed;
};

static void obey(am_t *am, const am_msg_t *msg, void *user)
{
    (void)msg;
    struct order *order = user;
    stream_send_many(order->stream, last_rank(am), order->count, AM_BATCH);
    order->obeyed = true;
}

static long send_from_a_handler(struct stream *stream, long count)
{
    struct order order = {stream, count, false};
    OK(am_send(stream->am, 0, serve(stream->am, "obey", obey, &order), NULL, 0, 0));
    WAIT_UNTIL(stream->am, order.obeyed);
    return count;
}

static long batch_inside_a_wait(struct stream *stream, int rank)
{
    (void)rank;
    return send_from_a_handler(stream, 3);
}

static void a_handlers_batch_leaves_before_the_wait_returns(am_t *am)
{
    arrives_unaided(am, 8, batch_inside_a_wait);
}

static long send_every_way_and_flush(struct stream *stream, int rank)
{
    for (int i = 0; i < 2 * CALLS; i++)
        stream_send(stream, rank, i / 2, i % 2 ? AM_BATCH : 0);
    OK(am_flush(stream->am));
    return 2L * CALLS;
}

static void after_flush_the_sender_may_block_elsewhere(am_t *am)
{
    arrives_unaided(am, 8, send_every_way_and_flush);
    arrives_unaided(am, 700 * KIB, send_every_way_and_flush);
}

static long build_a_backlog_and_flush(struct stream *stream, int rank)
{
    (void)rank;
    long count = send_from_a_handler(stream, scaled(2000));
    OK(am_flush(stream->am));
    return count;
}

static void flush_empties_the_backlog(am_t *am)
{
    arrives_unaided(am, 4 * KIB, build_a_backlog_and_flush);
}

/* The message after the get shows that the owner has seen the get, and so owes its reply. */
static void flush_pays_what_a_rank_owes(am_t *am)
{
    struct board *board = board_open(am);
    size_t size = (size_t)scaled(4) * MIB;
    long asked = 0;
    am_id_t id = serve(am, "asked", count_message, &asked);
    struct segment segment;
    segment_open(am, &segment, size, REGISTERED);
    fill(segment.base, size, (uint64_t)am_rank(am));
    OK(am_quiesce(am));
    if (am_rank(am) == last_rank(am)) {
        void *copy = allocate(size);
        am_counter_t done = AM_COUNTER_INIT;
        OK(am_get(am, copy, segment.of[0], 0, size, 0, &done));
        OK(am_send(am, 0, id, NULL, 0, 0));
        OK(am_counter_wait(am, &done));
        CHECK(is_filled(copy, size, 0));
        free(copy);
        board_add(board, ARRIVED);
    } else if (am_rank(am) == 0) {
        WAIT_UNTIL(am, asked == 1);
        OK(am_flush(am));
        board_await(board, ARRIVED, 1, NULL);
    }
    segment_close(am, &segment);
    board_close(board);
}

/* Pauses of every length meet the peer as it goes to sleep. One lost wake-up stops the ball. */
static void a_sleeping_rank_always_wakes(am_t *am)
{
    long arrived = 0;
    am_id_t id = serve(am, "ball", count_message, &arrived);
    uint64_t state = options.seed + (uint64_t)am_rank(am);
    for (long lap = 1; lap <= scaled(3000 / am_size(am)); lap++) {
        WAIT_UNTIL(am, arrived == lap - (am_rank(am) == 0));
        compute_us((int)draw(&state, 20));
        OK(am_send(am, next_rank(am), id, NULL, 0, 0));
    }
    OK(am_quiesce(am));
}

/* Half a ring of batches: room enough, but the peer's ring must not be left to fill meanwhile. */
static void send_many_batches_after_a_sleep(am_t *am, int sleep_ms)
{
    struct board *board = board_open(am);
    long arrived = 0;
    am_id_t id = serve(am, "count", count_message, &arrived);
    OK(am_send(am, next_rank(am), id, NULL, 0, 0));
    OK(am_quiesce(am));
    board_add(board, 0);
    board_await(board, 0, am_size(am), am);
    OK(am_wait(am, sleep_ms));
    board_add(board, 1);
    board_await(board, 1, am_size(am), NULL);
    if (am_rank(am) == last_rank(am) && all_on_shared_memory(am))
        OK(am_send(am, 0, id, NULL, 0, 0));
    board_add(board, 2);
    board_await(board, 2, am_size(am), NULL);
    for (uint64_t word = 0; am_rank(am) == 0 && all_on_shared_memory(am) && word < 16 * KIB;
         word++) {
        OK(am_send(am, 1, id, &word, sizeof word, AM_BATCH));
        if (word == 0 || word == 16 * KIB - 1)
            EQUAL(arrived, word ? 2 : 1);
    }
    OK(am_quiesce(am));
    board_close(board);
}

static void a_rank_that_sends_many_batches_serves_its_rings(am_t *am)
{
    send_many_batches_after_a_sleep(am, 0);
    OK(am_register(am, "count", NULL, NULL, NULL));
    OK(am_barrier(am));
    send_many_batches_after_a_sleep(am, 30); /* which parks the rings */
}

const struct test_case progress_cases[] = {
    CASE(a_plain_send_takes_the_batch_with_it, .min_ranks = 2),
    CASE(a_batch_leaves_when_full, .min_ranks = 2, .settings = "batch_size=4K"),
    CASE(a_rank_that_sends_many_batches_serves_its_rings, .min_ranks = 2),
    CASE(a_batch_leaves_after_two_polls, .min_ranks = 2),
    CASE(a_batch_leaves_before_a_wait, .min_ranks = 2),
    CASE(a_handlers_batch_leaves_before_the_wait_returns, .min_ranks = 2),
    CASE(after_flush_the_sender_may_block_elsewhere, .traits = CORE, .min_ranks = 2),
    CASE(flush_empties_the_backlog, .min_ranks = 2),
    CASE(flush_pays_what_a_rank_owes, .min_ranks = 2, .settings = "cma=no"),
    CASE(a_sleeping_rank_always_wakes, .traits = CORE, .min_ranks = 2, .settings = "spin_us=0"),
    END_OF_CASES,
};
