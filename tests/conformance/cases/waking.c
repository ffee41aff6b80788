/* Nothing is left asleep, paused or unpolled while there is work for it. */
#include "tests/conformance/cases/cases.h"

#include <poll.h>
#include <pthread.h>

enum { PATIENCE_MS = 20000, LARGE = 256 * 1024 };
enum deed { POLL_THEN_SEND, SEND_BATCHED, SEND_TO_SELF, SEND_LARGE, DEEDS };

struct loop {
    am_t *am;
    am_id_t ping, pong;
    atomic_long pongs;
    atomic_bool asleep;
    long wanted;
};

static void answer(am_t *am, const am_msg_t *msg, void *user)
{
    OK(am_send(am, msg->source, ((struct loop *)user)->pong, NULL, 0, 0));
}

static void count_answer(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am, (void)msg;
    ((struct loop *)user)->pongs++;
}

static void *run_loop(void *argument)
{
    struct loop *loop = argument;
    while (loop->pongs < loop->wanted) {
        int fd, status = am_arm(loop->am, &fd);
        if (status != AM_AGAIN) {
            OK(status);
            loop->asleep = true;
            EQUAL(poll(&(struct pollfd){fd, POLLIN, 0}, 1, PATIENCE_MS), 1);
        }
        OK(am_poll(loop->am));
    }
    return NULL;
}

static void other_threads_calls_wake_an_event_loop(am_t *am)
{
    struct loop loop = {.am = am};
    loop.pong = serve(am, "pong", count_answer, &loop);
    loop.ping = serve(am, "ping", answer, &loop);
    char *large = allocate(LARGE);
    OK(am_quiesce(am));
    for (int deed = 0; deed < DEEDS && am_rank(am) == 0; deed++) {
        pthread_t thread;
        loop.asleep = false;
        loop.wanted++;
        EQUAL(pthread_create(&thread, NULL, run_loop, &loop), 0);
        while (!loop.asleep)
            pause_ms(1);
        if (deed == POLL_THEN_SEND)
            OK(am_poll(am));
        if (deed == SEND_LARGE)
            OK(am_send_zc(am, next_rank(am), loop.ping, large, LARGE, AM_TRY, NULL));
        else
            OK(am_send(am, deed == SEND_TO_SELF ? 0 : next_rank(am), loop.ping, NULL, 0,
                       deed == SEND_BATCHED ? AM_BATCH : 0));
        EQUAL(pthread_join(thread, NULL), 0);
    }
    /* Not in a collective, whose reminders would wake rank 0. */
    long finished = 0;
    am_id_t finish = serve(am, "finish", count_message, &finished);
    for (int rank = 0; rank < am_size(am) && am_rank(am) == 0; rank++)
        OK(am_send(am, rank, finish, NULL, 0, 0));
    WAIT_UNTIL(am, finished);
    OK(am_quiesce(am));
    free(large);
}

/* Messages to itself come through a ring, which is what makes a rank poll its network less. */
static void one_poll_finds_a_message_that_has_long_arrived(am_t *am)
{
    enum { BUSY, SENT, STEPS = 3 };
    struct board *board = board_open(am);
    long own = 0, others = 0;
    am_id_t own_id = serve(am, "own", count_message, &own);
    am_id_t other_id = serve(am, "other", count_message, &others);
    OK(am_send(am, am_rank(am) == 0 ? last_rank(am) : 0, own_id, NULL, 0, 0));
    OK(am_quiesce(am));
    for (long step = 1; step <= STEPS && am_rank(am) == 0; step++) {
        for (int i = 0; i < 5000; i++) {
            OK(am_send(am, 0, own_id, NULL, 0, 0));
            OK(am_poll(am));
        }
        board_add(board, BUSY);
        board_await(board, SENT, step, NULL);
        pause_ms(50);
        /* The transport may first have a packet of its own to take. */
        for (int polls = 0; polls < 2 && others < step; polls++)
            OK(am_poll(am));
        EQUAL(others, step);
    }
    for (long step = 1; step <= STEPS && am_rank(am) == last_rank(am); step++) {
        board_await(board, BUSY, step, am);
        OK(am_send(am, 0, other_id, NULL, 0, 0));
        OK(am_flush(am));
        board_add(board, SENT);
    }
    board_add(board, 2);
    board_await(board, 2, am_size(am), am);
    OK(am_quiesce(am));
    board_close(board);
}

/* Rank 0 runs no handlers in am_send with AM_TRY, so what it takes in there pauses rank 1. */
static void flush_leaves_no_rank_paused(am_t *am)
{
    enum { FLOODED, PAUSED, FLUSHED, WENT_ON, FLOOD = 12 };
    struct board *board = board_open(am);
    long arrived = 0;
    am_id_t id = serve(am, "count", count_message, &arrived);
    char data[KIB] = {0};
    OK(am_send(am, am_rank(am) < 2 ? !am_rank(am) : 0, id, NULL, 0, 0));
    OK(am_quiesce(am));
    if (am_rank(am) == 0) {
        board_await(board, FLOODED, 1, NULL);
        int fd;
        while (board->slot[PAUSED] == 0) /* this polls without handlers too */
            EQUAL(am_arm(am, &fd) < AM_AGAIN, false);
        OK(am_flush(am));
        board_add(board, FLUSHED);
        board_await(board, WENT_ON, 1, NULL);
    } else if (am_rank(am) == 1) {
        board_add(board, FLOODED);
        for (int i = 0; i < FLOOD; i++)
            OK(am_send(am, 0, id, data, sizeof data, 0));
        for (; am_send(am, 1, id, NULL, 0, AM_TRY) == AM_OK; pause_ms(1))
            OK(am_poll(am));
        board_add(board, PAUSED);
        board_await(board, FLUSHED, 1, am);
        OK(am_send(am, 1, id, NULL, 0, 0));
        board_add(board, WENT_ON);
    }
    OK(am_quiesce(am));
    board_close(board);
}

enum { TURNS = 6, TURN_LENGTH = 3000 };

struct sender {
    am_t *am;
    am_id_t id;
    long next[2];
    atomic_int started;
};

static void check_order(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    const long *sent = msg->data;
    EQUAL(sent[1], ((struct sender *)user)->next[sent[0]]++);
}

/* Long turns, so that each thread comes to have the lock to itself, and is then cut in on. */
static void *send_in_turns(void *argument)
{
    struct sender *sender = argument;
    long message[2] = {sender->started++, 0};
    for (; message[1] < (long)TURNS * TURN_LENGTH; message[1]++) {
        unsigned flags = message[1] / TURN_LENGTH % 2 ? AM_BATCH : 0;
        OK(am_send(sender->am, next_rank(sender->am), sender->id, message, sizeof message, flags));
        if (message[1] % TURN_LENGTH == 0)
            pause_ms(1);
    }
    return NULL;
}

static void threads_that_take_long_turns_lose_nothing(am_t *am)
{
    struct sender sender = {.am = am};
    sender.id = serve(am, "ordered", check_order, &sender);
    pthread_t thread;
    EQUAL(pthread_create(&thread, NULL, send_in_turns, &sender), 0);
    send_in_turns(&sender);
    EQUAL(pthread_join(thread, NULL), 0);
    OK(am_quiesce(am));
    EQUAL(sender.next[0] + sender.next[1], 2 * TURNS * TURN_LENGTH);
}

const struct test_case waking_cases[] = {
    CASE(other_threads_calls_wake_an_event_loop, .settings = "threads=shared"),
    CASE(one_poll_finds_a_message_that_has_long_arrived, .min_ranks = 2),
    CASE(flush_leaves_no_rank_paused, .min_ranks = 2, .settings = "window=4K"),
    CASE(threads_that_take_long_turns_lose_nothing, .settings = "threads=shared"),
    END_OF_CASES,
};
