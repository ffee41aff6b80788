/* Promises 3 and 4: when handlers and counters run, and what they may do. */
#include "tests/conformance/cases/cases.h"
#include "tests/conformance/stream.h"

#include <pthread.h>

struct caller {
    pthread_t thread;
    bool polling;
    long arrived;
};

static void check_caller(am_t *am, const am_msg_t *msg, void *user)
{
    struct caller *caller = user;
    CHECK(pthread_equal(caller->thread, pthread_self()));
    CHECK(caller->polling);
    CHECK(msg->placed == NULL && msg->placed_size == 0);
    count_message(am, msg, &caller->arrived);
}

static void handlers_run_only_in_calls_that_poll(am_t *am)
{
    struct board *board = board_open(am);
    struct caller caller = {.thread = pthread_self()};
    am_id_t id = serve(am, "check", check_caller, &caller);
    OK(am_send(am, am_rank(am), id, NULL, 0, 0));
    OK(am_send(am, next_rank(am), id, NULL, 0, AM_TRY));
    board_add(board, 0);
    board_await(board, 0, am_size(am), NULL);

    void *buffer;
    am_mem_t *mem;
    am_counter_t counter = AM_COUNTER_INIT;
    OK(am_lookup(am, "check", &id));
    OK(am_register(am, "other", count_message, NULL, NULL));
    OK(am_rank_status(am, next_rank(am)));
    OK(am_counter_add(am, &counter, 1));
    OK(am_counter_add(am, &counter, -1));
    OK(am_mem_alloc(am, 8, &buffer, &mem));
    OK(am_reserve(am, am_rank(am), id, 8, 0, &buffer));
    OK(am_commit(am, 0));

    caller.polling = true;
    OK(am_quiesce(am));
    EQUAL(caller.arrived, 3);
    board_close(board);
}

static void poll_and_wait_count_what_ran(am_t *am)
{
    long arrived = 0, reported = 0;
    am_id_t id = serve(am, "count", count_message, &arrived);
    for (int i = 0; i < 10; i++)
        OK(am_send(am, next_rank(am), id, NULL, 0, i % 2 ? AM_BATCH : 0));
    while (arrived < 10)
        reported += arrived % 2 ? OK(am_poll(am)) : OK(am_wait(am, -1));
    EQUAL(reported, 10);
    OK(am_quiesce(am));
}

static void wait_returns_zero_after_its_time(am_t *am)
{
    struct board *board = board_open(am);
    EQUAL(am_poll(am), 0);
    EQUAL(am_wait(am, 0), 0);
    double start = now();
    EQUAL(am_wait(am, 30), 0);
    CHECK(now() - start >= 0.029);
    board_add(board, 0);
    board_await(board, 0, am_size(am), NULL);
    board_close(board);
}

static void try_on_a_full_route_does_nothing(am_t *am)
{
    struct board *board = board_open(am);
    struct stream stream = {.size = 1000};
    stream_open(am, &stream);
    OK(am_flush(am));
    if (am_rank(am) == 0) {
        stream_send(&stream, 0, BY_SEND, 0); /* a handler that could run */
        for (enum call call = 0; call < CALLS; call++)
            for (long sent = 0; stream_send(&stream, last_rank(am), call, AM_TRY) == AM_OK; sent++)
                BELOW(sent * stream.size, 64 * MIB);
        board_add(board, 0);
        while (stream_send(&stream, last_rank(am), BY_SEND, AM_TRY) == AM_AGAIN)
            OK(am_wait(am, 1));
    }
    board_await(board, 0, 1, NULL);
    stream_close(&stream);
    board_close(board);
}

static void any_size_fits_an_idle_route(am_t *am)
{
    for (enum call call = 0; call < CALLS; call++) {
        struct stream stream = {.size = (size_t)scaled(3) * MIB};
        stream_open(am, &stream);
        OK(am_quiesce(am));
        if (am_rank(am) == 0)
            EQUAL(stream_send(&stream, last_rank(am), call, AM_TRY), AM_OK);
        stream_close(&stream);
    }
}

struct drops {
    bool allowed;
    long seen;
};

static void count_drop(am_t *am, am_counter_t *counter)
{
    struct drops *drops = counter->user;
    CHECK(drops->allowed);
    EQUAL(counter->pending, 0);
    FAILS(am_wait(am, 0), AM_ERR_STATE);
    drops->seen++;
}

static void await_drop(am_t *am, struct drops *drops)
{
    long before = drops->seen;
    drops->allowed = true;
    WAIT_UNTIL(am, drops->seen > before);
    OK(am_quiesce(am));
    EQUAL(drops->seen, before + 1);
    drops->allowed = false;
}

static void done_runs_later_at_each_drop(am_t *am)
{
    long arrived = 0;
    am_id_t id = serve(am, "count", count_message, &arrived);
    struct drops drops = {0};
    am_counter_t done = {.done = count_drop, .user = &drops};
    uint64_t word = 0;
    for (enum memory_kind kind = ALLOCATED; kind <= REGISTERED; kind++) {
        struct segment segment;
        segment_open(am, &segment, 64, kind);
        am_remote_t *next = segment.of[next_rank(am)];
        for (size_t size = 0; size <= sizeof word; size += sizeof word) {
            OK(am_put(am, next, 0, &word, size, 0, &done));
            await_drop(am, &drops);
            OK(am_get(am, &word, next, 0, size, 0, &done));
            await_drop(am, &drops);
            OK(am_put_notify(am, next, 0, &word, size, id, NULL, 0, 0, &done));
            await_drop(am, &drops);
            OK(am_send_zc(am, next_rank(am), id, &word, size, 0, &done));
            await_drop(am, &drops);
        }
        OK(am_atomic(am, next, 0, 8, AM_ATOMIC_ADD, 1, 0, &word, 0, &done));
        await_drop(am, &drops);
        segment_close(am, &segment);
    }
    OK(am_counter_add(am, &done, 2));
    OK(am_counter_add(am, &done, -1));
    EQUAL(done.pending, 1);
    OK(am_poll(am));
    OK(am_counter_add(am, &done, -1));
    await_drop(am, &drops);
}

struct chain {
    am_remote_t *remote;
    uint64_t word;
    long left;
};

static void start_link(am_t *am, struct chain *chain);

static void free_and_go_on(am_t *am, am_counter_t *counter)
{
    struct chain *chain = counter->user;
    fill(counter, sizeof *counter, 1);
    free(counter);
    if (--chain->left > 0)
        start_link(am, chain);
}

static void start_link(am_t *am, struct chain *chain)
{
    am_counter_t *counter = allocate(sizeof *counter);
    *counter = (am_counter_t){.done = free_and_go_on, .user = chain};
    OK(am_get(am, &chain->word, chain->remote, 0, sizeof chain->word, 0, counter));
}

static void done_may_free_its_counter_and_start_more(am_t *am)
{
    struct segment segment;
    segment_open(am, &segment, 8, MIXED);
    struct chain chain = {segment.of[next_rank(am)], 0, scaled(300)};
    start_link(am, &chain);
    OK(am_quiesce(am));
    EQUAL(chain.left, 0);
    segment_close(am, &segment);
}

static void a_failed_call_leaves_its_counter_alone(am_t *am)
{
    struct drops drops = {0};
    am_counter_t done = {.done = count_drop, .user = &drops}, before = done;
    struct segment segment;
    segment_open(am, &segment, 8, MIXED);
    am_remote_t *next = segment.of[next_rank(am)];
    uint64_t word = 0;
    FAILS(am_put(am, next, 1, &word, 8, 0, &done), AM_ERR_ARG);
    FAILS(am_get(am, &word, next, 1, 8, 0, &done), AM_ERR_ARG);
    FAILS(am_put_notify(am, next, 0, &word, 8, 0, NULL, 0, 0, &done), AM_ERR_ARG);
    FAILS(am_send_zc(am, am_size(am), 1, &word, 8, 0, &done), AM_ERR_ARG);
    FAILS(am_atomic(am, next, 8, 8, AM_ATOMIC_ADD, 1, 0, NULL, 0, &done), AM_ERR_ARG);
    FAILS(am_broadcast(am, NULL, &word, 8, am_size(am), &done), AM_ERR_ARG);
    segment_close(am, &segment);
    CHECK(done.pending == 0 && done.status == AM_OK);
    CHECK(memcmp(done.reserved, before.reserved, sizeof done.reserved) == 0);
}

static void finish_one(am_t *am, const am_msg_t *msg, void *user)
{
    (void)msg;
    OK(am_counter_add(am, user, -1));
}

static void a_counter_counts_the_callers_own_work(am_t *am)
{
    am_counter_t work = AM_COUNTER_INIT;
    OK(am_counter_wait(am, &work));
    OK(am_counter_add(am, &work, am_size(am)));
    am_id_t id = serve(am, "finish", finish_one, &work);
    for (int rank = 0; rank < am_size(am); rank++)
        OK(am_send(am, rank, id, NULL, 0, AM_BATCH));
    OK(am_counter_wait(am, &work));
    EQUAL(work.pending, 0);
    work.status = AM_ERR_LIMIT;
    EQUAL(am_counter_wait(am, &work), AM_ERR_LIMIT);
    OK(am_quiesce(am));
}

static void send_a_burst(am_t *am, const am_msg_t *msg, void *user)
{
    (void)msg;
    struct stream *stream = user;
    for (long i = 0; i < scaled(1000); i++)
        stream_send(stream, i % 4 ? last_rank(am) : (int)(i / 4 % am_size(am)), i % CALLS, 0);
    EQUAL(stream->arrived, 0);
    ++*(long *)stream->user;
}

/* The other ranks make no call until the handler has returned. */
static void a_handlers_sends_never_wait(am_t *am)
{
    struct board *board = board_open(am);
    long bursts = 0;
    struct stream stream = {.size = 12 * KIB, .user = &bursts};
    stream_open(am, &stream);
    OK(am_flush(am));
    if (am_rank(am) == 0) {
        OK(am_send(am, 0, serve(am, "burst", send_a_burst, &stream), NULL, 0, 0));
        WAIT_UNTIL(am, bursts == 1);
        board_add(board, 0);
    }
    board_await(board, 0, 1, NULL);
    stream_close(&stream);
    board_close(board);
}

struct visit {
    uint64_t outgoing, fetched;
    long late;
};

static void use_key(am_t *am, const am_msg_t *msg, void *user)
{
    struct visit *visit = user;
    am_remote_t *remote;
    OK(am_mem_import(am, msg->data, msg->size, &remote));
    am_id_t late = serve(am, "late", count_message, &visit->late);
    OK(am_get(am, &visit->fetched, remote, 0, 8, 0, NULL));
    OK(am_put(am, remote, 8, &visit->outgoing, 8, 0, NULL));
    OK(am_put_notify(am, remote, 16, &visit->outgoing, 8, late, NULL, 0, 0, NULL));
    OK(am_atomic(am, remote, 24, 8, AM_ATOMIC_ADD, 5, 0, NULL, 0, NULL));
}

static void a_handler_imports_registers_and_transfers(am_t *am)
{
    struct visit visit = {.outgoing = 200 + (uint64_t)am_rank(am)};
    am_id_t id = serve(am, "key", use_key, &visit);
    struct segment segment;
    segment_open(am, &segment, 32, MIXED);
    uint64_t *words = (uint64_t *)segment.base;
    words[0] = 100 + (uint64_t)am_rank(am);
    const void *key;
    size_t key_size;
    OK(am_mem_export(segment.mem, &key, &key_size));
    OK(am_send(am, next_rank(am), id, key, key_size, 0));
    OK(am_quiesce(am));
    EQUAL(visit.fetched, 100 + previous_rank(am));
    EQUAL(words[1], 200 + next_rank(am));
    EQUAL(words[2], 200 + next_rank(am));
    EQUAL(words[3], 5);
    EQUAL(visit.late, 1);
    segment_close(am, &segment);
}

static void try_to_wait(am_t *am, const am_msg_t *msg, void *user)
{
    am_counter_t counter = {.pending = 1};
    am_remote_t *remotes[MAX_RANKS];
    am_team_t *team;
    int64_t value = 0;
    FAILS(am_wait(am, -1), AM_ERR_STATE);
    ERROR_SAYS("handler");
    FAILS(am_flush(am), AM_ERR_STATE);
    FAILS(am_counter_wait(am, &counter), AM_ERR_STATE);
    FAILS(am_barrier(am), AM_ERR_STATE);
    FAILS(am_quiesce(am), AM_ERR_STATE);
    FAILS(am_mem_share(am, NULL, remotes), AM_ERR_STATE);
    FAILS(am_team_split(am, NULL, 0, 0, &team), AM_ERR_STATE);
    FAILS(am_allreduce(am, NULL, &value, &value, 1, AM_INT64, AM_SUM, NULL), AM_ERR_STATE);
    FAILS(am_finalize(am), AM_ERR_STATE);
    long before = *(long *)user;
    FAILS(am_poll(am), AM_ERR_STATE);
    EQUAL(*(long *)user, before);
    count_message(am, msg, user);
}

static void waiting_in_a_handler_is_refused(am_t *am)
{
    long arrived = 0;
    am_id_t id = serve(am, "wait", try_to_wait, &arrived);
    OK(am_send(am, next_rank(am), id, NULL, 0, 0));
    OK(am_send(am, am_rank(am), id, NULL, 0, 0));
    OK(am_quiesce(am));
    EQUAL(arrived, 2);
}

const struct test_case handler_cases[] = {
    CASE(handlers_run_only_in_calls_that_poll),
    CASE(poll_and_wait_count_what_ran),
    CASE(wait_returns_zero_after_its_time),
    CASE(try_on_a_full_route_does_nothing),
    CASE(any_size_fits_an_idle_route),
    CASE(done_runs_later_at_each_drop, .traits = CORE),
    CASE(done_may_free_its_counter_and_start_more),
    CASE(a_failed_call_leaves_its_counter_alone),
    CASE(a_counter_counts_the_callers_own_work),
    CASE(a_handlers_sends_never_wait),
    CASE(a_handler_imports_registers_and_transfers, .traits = CORE),
    CASE(waiting_in_a_handler_is_refused),
    END_OF_CASES,
};
