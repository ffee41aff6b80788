/* am_quiesce_start, with work that the caller declares. */
#include "tests/conformance/cases/cases.h"

static void the_start_does_not_wait_and_the_end_does(am_t *am)
{
    struct board *board = board_open(am);
    long arrived = 0;
    am_id_t id = serve(am, "count", count_message, &arrived);
    am_counter_t done = AM_COUNTER_INIT;
    if (am_rank(am) == last_rank(am))
        board_await(board, 0, am_size(am) - 1, am);
    OK(am_send(am, next_rank(am), id, NULL, 0, AM_BATCH));
    OK(am_quiesce_start(am, NULL, &done));
    if (am_rank(am) != last_rank(am)) {
        OK(am_wait(am, 10));
        EQUAL(done.pending, 1);
        board_add(board, 0);
    }
    OK(am_counter_wait(am, &done));
    EQUAL(arrived, 1);
    board_close(board);
}

static void declared_work_holds_every_rank(am_t *am)
{
    struct board *board = board_open(am);
    am_counter_t work = AM_COUNTER_INIT, done = AM_COUNTER_INIT;
    OK(am_counter_add(am, &work, am_rank(am) == last_rank(am)));
    OK(am_quiesce_start(am, &work, &done));
    if (work.pending) {
        for (int i = 0; i < 30; i++)
            OK(am_wait(am, 1));
        EQUAL(done.pending, 1);
        board_add(board, 0);
        OK(am_counter_add(am, &work, -1));
    }
    WAIT_UNTIL(am, done.pending == 0);
    EQUAL(done.status, AM_OK);
    EQUAL(board->slot[0], 1);
    board_close(board);
}

enum { TREE_DEPTH = 6 };

struct pool {
    am_counter_t work;
    int depths[2 << TREE_DEPTH];
};

static void queue_task(am_t *am, const am_msg_t *msg, void *user)
{
    struct pool *pool = user;
    pool->depths[pool->work.pending] = *(const int *)msg->data;
    OK(am_counter_add(am, &pool->work, 1));
}

/* Tasks run outside handlers, so ranks go from idle to busy and back many times. */
static void tasks_that_spawn_tasks_all_finish(am_t *am)
{
    struct board *board = board_open(am);
    struct pool pool = {.work = AM_COUNTER_INIT};
    am_id_t id = serve(am, "task", queue_task, &pool);
    uint64_t state = options.seed + (uint64_t)am_rank(am);
    long tasks = 0;
    for (int round = 0; round < scaled(70); round++) {
        int depth = TREE_DEPTH - round % (TREE_DEPTH + 1);
        tasks += (2L << depth) - 1;
        if (am_rank(am) == round % am_size(am))
            OK(am_send(am, next_rank(am), id, &depth, sizeof depth, 0));
        am_counter_t done = AM_COUNTER_INIT;
        OK(am_quiesce_start(am, &pool.work, &done));
        while (done.pending) {
            if (pool.work.pending == 0) {
                OK(am_wait(am, -1));
                continue;
            }
            depth = pool.depths[0] - 1;
            for (int child = 0; child < 2 && depth >= 0; child++) {
                OK(am_poll(am));
                int rank = (int)draw(&state, (uint64_t)am_size(am));
                OK(am_send(am, rank, id, &depth, sizeof depth, AM_BATCH));
            }
            pool.depths[0] = pool.depths[pool.work.pending - 1];
            board_add(board, 0);
            OK(am_counter_add(am, &pool.work, -1));
        }
        EQUAL(done.status, AM_OK);
        EQUAL(board->slot[0], tasks);
        OK(am_barrier(am));
    }
    board_close(board);
}

static void a_held_name_is_reported_through_the_counter(am_t *am)
{
    am_id_t id;
    OK(am_lookup(am, "late", &id));
    OK(am_send(am, next_rank(am), id, NULL, 0, 0));
    am_counter_t done = AM_COUNTER_INIT;
    OK(am_quiesce_start(am, NULL, &done));
    FAILS(am_counter_wait(am, &done), AM_ERR_HANDLER);
    long arrived = 0;
    serve(am, "late", count_message, &arrived);
    OK(am_quiesce(am));
    EQUAL(arrived, 1);
}

const struct test_case termination_cases[] = {
    CASE(the_start_does_not_wait_and_the_end_does),
    CASE(declared_work_holds_every_rank),
    CASE(tasks_that_spawn_tasks_all_finish, .traits = CORE),
    CASE(a_held_name_is_reported_through_the_counter),
    END_OF_CASES,
};
