/* Rank 0 stalls in the named way until the file exists, while rank 1 keeps out of the library. */
#include "tests/conformance/check.h"

#include <pthread.h>

static char payload[4 * MIB];

struct stuck {
    const char *until_file;
    bool with_a_sender, over;
    pthread_t sender;
};

static void *flood_self(void *am)
{
    am_id_t id;
    OK(am_lookup(am, "count", &id));
    for (int i = 0; i < 16; i++)
        OK(am_send(am, 0, id, payload, MIB, 0));
    return NULL;
}

static void stay_stuck(am_t *am, const am_msg_t *msg, void *user)
{
    (void)msg;
    struct stuck *stuck = user;
    if (stuck->with_a_sender)
        EQUAL(pthread_create(&stuck->sender, NULL, flood_self, am), 0);
    await_mark(stuck->until_file, NULL);
    stuck->over = true;
}

static void stall_in_a_handler(am_t *am, struct stuck stuck)
{
    OK(am_send(am, 0, serve(am, "stuck", stay_stuck, &stuck), NULL, 0, 0));
    WAIT_UNTIL(am, stuck.over);
    if (stuck.with_a_sender)
        EQUAL(pthread_join(stuck.sender, NULL), 0);
}

static void stall(am_t *am, const char *way, am_id_t id, const long *arrived, am_remote_t *remote)
{
    am_counter_t counter = AM_COUNTER_INIT;
    if (strcmp(way, "send") == 0) {
        for (int i = 0; i < 16; i++)
            OK(am_send(am, 1, id, payload, sizeof payload, 0));
    } else if (strcmp(way, "counter") == 0) {
        OK(am_atomic(am, remote, 0, 4, AM_ATOMIC_ADD, 1, 0, NULL, 0, &counter));
        OK(am_counter_wait(am, &counter));
    } else if (strcmp(way, "wait") == 0) {
        while (!*arrived)
            OK(am_wait(am, 50));
    } else if (strcmp(way, "poll") == 0) {
        while (!*arrived)
            OK(am_poll(am));
    } else if (strcmp(way, "work") == 0) { /* no stall: it computes, then keeps receiving */
        for (int i = 0; i < 100; i++)
            OK(am_wait(am, 0));
        pause_ms(1500);
        OK(am_wait(am, 0));
        for (double end = now() + 1.5; now() < end; pause_ms(1)) {
            OK(am_send(am, 0, id, NULL, 0, 0));
            OK(am_wait(am, -1));
        }
        printf("worked\n");
        fflush(stdout);
    }
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    am_t *am = join_job(NULL);
    long arrived = 0;
    am_id_t id = serve(am, "count", count_message, &arrived), unserved;
    struct segment segment;
    segment_open(am, &segment, 8, REGISTERED);
    struct board *board = board_open(am);
    OK(am_lookup(am, "not\nserved", &unserved));
    for (int i = 0; i < 2 && am_rank(am) == 1; i++)
        OK(am_send(am, 0, unserved, NULL, 0, 0));
    EQUAL(am_quiesce(am), am_rank(am) == 0 ? AM_ERR_HANDLER : AM_OK);
    if (am_rank(am) == 0) {
        board_await(board, 0, 1, am);
        if (strstr(argv[1], "handler"))
            stall_in_a_handler(am,
                               (struct stuck){argv[2], .with_a_sender = strstr(argv[1], "sender")});
        else
            stall(am, argv[1], id, &arrived, segment.of[1]);
    } else {
        board_add(board, 0);
        await_mark(argv[2], NULL);
        OK(am_send(am, 0, id, NULL, 0, 0));
    }
    OK(am_barrier(am));
    serve(am, "not\nserved", count_message, &arrived);
    board_close(board);
    segment_close(am, &segment);
    OK(am_finalize(am));
    return 0;
}
