/* Promise 9: failure is a status. In the fatal cases the last rank dies. */
#include "tests/conformance/cases/cases.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

enum { READY, DIED_AT_MS, SURVIVORS_DONE };

struct scene {
    am_t *am;
    struct board *board;
    struct segment segment;
    am_id_t id;
    long arrived;
    int victim;
    am_team_t *survivors;
    bool one_host;
    double queued;
};

/* Returns on the survivors. The victim dies a little after they have all got here. */
static am_t *set_scene(struct scene *scene, const char *settings, bool by_exit)
{
    am_t *am = join_job(settings);
    *scene = (struct scene){.am = am};
    scene->board = board_open(am);
    scene->id = serve(am, "count", count_message, &scene->arrived);
    scene->victim = last_rank(am);
    scene->one_host = all_on_shared_memory(am);
    OK(am_team_split(am, NULL, am_rank(am) == scene->victim, 0, &scene->survivors));
    segment_open(am, &scene->segment, MIB, REGISTERED);
    OK(am_quiesce(am));
    OK(am_flush(am));
    scene->queued = seconds_queued();
    board_add(scene->board, READY);
    if (am_rank(am) != scene->victim)
        return am;
    board_await(scene->board, READY, am_size(am), NULL);
    pause_ms((int)(mix(options.seed) % 50));
    scene->board->slot[DIED_AT_MS] = (long)(now() * 1e3);
    if (!by_exit)
        raise(SIGKILL);
    _exit(128 + SIGKILL);
}

static void check_news(const struct scene *scene, int status)
{
    FAILS(status, AM_ERR_PEER);
    ERROR_SAYS("rank %d", scene->victim);
    CHECK(scene->board->slot[DIED_AT_MS] > 0);
    if (scene->one_host)
        check_noticed_in_time((double)scene->board->slot[DIED_AT_MS] * 1e-3, scene->queued);
}

/* Every survivor has learnt of the death. They still talk, but can no longer meet. */
static void carry_on(struct scene *scene)
{
    am_t *am = scene->am;
    for (int rank = 0; rank < am_size(am); rank++)
        EQUAL(am_rank_status(am, rank), rank == scene->victim ? AM_ERR_PEER : AM_OK);
    FAILS(am_send(am, scene->victim, scene->id, NULL, 0, 0), AM_ERR_PEER);
    ERROR_SAYS("rank %d", scene->victim);
    for (int rank = 0; rank < scene->victim; rank++)
        OK(am_send(am, rank, scene->id, scene->segment.base, 100 * KIB, 0));
    while (scene->arrived < scene->victim)
        wait_past_the_news(am, -1);
    FAILS(am_barrier(am), AM_ERR_PEER);
    FAILS(am_quiesce(am), AM_ERR_PEER);
    board_add(scene->board, SURVIVORS_DONE);
    while (scene->board->slot[SURVIVORS_DONE] < scene->victim)
        wait_past_the_news(am, 1);
    FAILS(am_finalize(am), AM_ERR_PEER);
    free(scene->segment.base);
}

static void death_is_reported_once_to_a_waiting_rank(am_t *am)
{
    struct scene scene;
    am = set_scene(&scene, NULL, false);
    int status;
    while ((status = am_wait(am, -1)) > 0)
        continue;
    check_news(&scene, status);
    for (int i = 0; i < 10; i++)
        OK(i % 2 ? am_poll(am) : am_wait(am, 5));
    carry_on(&scene);
}

static void exit_without_finalize_is_reported_to_a_polling_rank(am_t *am)
{
    struct scene scene;
    am = set_scene(&scene, NULL, true);
    int status;
    while ((status = am_poll(am)) >= 0)
        usleep(1000);
    check_news(&scene, status);
    carry_on(&scene);
}

static void death_ends_a_send_that_waits_for_room(am_t *am)
{
    struct scene scene;
    am = set_scene(&scene, NULL, false);
    size_t size = am_rank(am) % 2 ? MIB : 8;
    int status;
    while ((status = am_send(am, scene.victim, scene.id, scene.segment.base, size, 0)) == AM_OK)
        continue;
    check_news(&scene, status);
    carry_on(&scene);
}

static void death_fails_unfinished_transfers(am_t *am)
{
    struct scene scene;
    am = set_scene(&scene, "cma=no", false);
    am_remote_t *lost = scene.segment.of[scene.victim];
    unsigned char *data = scene.segment.base;
    am_counter_t done = AM_COUNTER_INIT;
    uint64_t old;
    int status = am_send_zc(am, scene.victim, scene.id, data, MIB / 2, 0, &done);
    while (status == AM_OK) {
        status = am_put(am, lost, 0, data, 1000, 0, &done);
        if (status == AM_OK)
            status = am_get(am, data + MIB / 2, lost, 0, MIB / 2, 0, &done);
        if (status == AM_OK)
            status = am_atomic(am, lost, 0, 8, AM_ATOMIC_ADD, 1, 0, &old, 0, &done);
        if (status == AM_OK)
            status = am_counter_wait(am, &done);
    }
    check_news(&scene, status);
    while (done.pending)
        wait_past_the_news(am, -1);
    carry_on(&scene);
}

static void death_ends_a_wait_for_the_callers_own_work(am_t *am)
{
    struct scene scene;
    am = set_scene(&scene, NULL, false);
    am_counter_t reply = AM_COUNTER_INIT;
    OK(am_counter_add(am, &reply, 1));
    check_news(&scene, am_counter_wait(am, &reply));
    carry_on(&scene);
}

static void death_fails_a_barrier(am_t *am)
{
    struct scene scene;
    am = set_scene(&scene, NULL, false);
    check_news(&scene, am_barrier(am));
    carry_on(&scene);
}

static void death_fails_a_quiesce(am_t *am)
{
    struct scene scene;
    am = set_scene(&scene, NULL, false);
    check_news(&scene, am_quiesce(am));
    carry_on(&scene);
}

static void death_fails_collectives_in_flight(am_t *am)
{
    struct scene scene;
    am = set_scene(&scene, NULL, false);
    double *large = allocate(MIB), small = 1;
    am_counter_t done = AM_COUNTER_INIT;
    int status = am_allreduce(am, NULL, large, large, MIB / 8, AM_DOUBLE, AM_SUM, &done);
    check_news(&scene, am_allreduce(am, NULL, &small, &small, 1, AM_DOUBLE, AM_SUM, NULL));
    FAILS(status == AM_OK ? am_counter_wait(am, &done) : status, AM_ERR_PEER);
    EQUAL(done.pending, 0);
    free(large);
    carry_on(&scene);
}

/* Rank 0 has heard of the death and changed course. The others have made no call since. */
static void a_mismatch_does_not_hide_the_death_that_caused_it(am_t *am)
{
    enum { CHANGED_COURSE = SURVIVORS_DONE + 1 };
    struct scene scene;
    am = set_scene(&scene, NULL, false);
    int value = 0;
    if (am_rank(am) == 0) {
        check_news(&scene, am_wait(am, -1));
        board_add(scene.board, CHANGED_COURSE);
    }
    board_await(scene.board, CHANGED_COURSE, 1, NULL);
    if (scene.victim > 1) {
        FAILS(am_rank(am) == 0
                  ? am_team_barrier(am, scene.survivors, NULL)
                  : am_allreduce(am, scene.survivors, &value, &value, 1, AM_INT32, AM_SUM, NULL),
              AM_ERR_PEER);
        ERROR_SAYS("rank %d", scene.victim);
        ERROR_SAYS("rank 0 called am_barrier");
    }
    while (am_rank_status(am, scene.victim) == AM_OK)
        wait_past_the_news(am, 10);
    carry_on(&scene);
}

static void finalize_delivers_what_it_can_after_a_death(am_t *am)
{
    struct scene scene;
    am = set_scene(&scene, NULL, false);
    for (int rank = 0; rank < scene.victim; rank++)
        for (int i = 0; i < 100; i++)
            OK(am_send(am, rank, scene.id, scene.segment.base, KIB, AM_BATCH));
    FAILS(am_finalize(am), AM_ERR_PEER);
    ERROR_SAYS("rank %d", scene.victim);
    EQUAL(scene.arrived, 100 * scene.victim);
    free(scene.segment.base);
}

enum { BLOCKS = 8, BLOCK_SIZE = 64 * 1024, HOPS = 40 };

struct relay {
    am_id_t hop;
    int survivors;
    long blocks, hops;
};

static void check_block(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    struct relay *relay = user;
    CHECK(msg->size == BLOCK_SIZE && is_filled(msg->data, msg->size, (uint64_t)relay->blocks++));
}

/* Steps of two, so that in a large job it needs links that do not exist yet. */
static void hop_on(am_t *am, const am_msg_t *msg, void *user)
{
    struct relay *relay = user;
    long left = *(const long *)msg->data - 1;
    relay->hops++;
    if (left)
        OK(am_send(am, (am_rank(am) + 2) % relay->survivors, relay->hop, &left, sizeof left, 0));
}

/* Each survivor starts a chain of handlers, and sends the next one large messages. */
static void finalize_amid_traffic(int first_computes_ms)
{
    struct scene scene;
    am_t *am = set_scene(&scene, NULL, false);
    struct relay relay = {.survivors = scene.victim};
    am_id_t block = serve(am, "block", check_block, &relay);
    relay.hop = serve(am, "hop", hop_on, &relay);
    char *blocks;
    am_mem_t *mem;
    OK(am_mem_alloc(am, (size_t)BLOCKS * BLOCK_SIZE, (void **)&blocks, &mem));
    while (am_rank_status(am, scene.victim) == AM_OK)
        wait_past_the_news(am, 10);
    if (am_rank(am) == 0)
        pause_ms(first_computes_ms);
    int next = (am_rank(am) + 1) % relay.survivors;
    for (size_t i = 0; i < BLOCKS; i++) {
        fill(blocks + i * BLOCK_SIZE, BLOCK_SIZE, i);
        OK(am_send_zc(am, next, block, blocks + i * BLOCK_SIZE, BLOCK_SIZE, 0, NULL));
    }
    OK(am_send(am, next, relay.hop, &(long){HOPS}, sizeof(long), 0));
    FAILS(am_finalize(am), AM_ERR_PEER);
    EQUAL(relay.blocks, BLOCKS);
    EQUAL(relay.hops, HOPS);
    free(scene.segment.base);
}

static void all_that_survivors_send_runs_before_they_finalize(am_t *am)
{
    (void)am;
    finalize_amid_traffic(0);
}

static void finalize_waits_for_a_survivor_that_computes(am_t *am)
{
    (void)am;
    finalize_amid_traffic(2300);
}

struct caller {
    pthread_t thread;
    const struct scene *scene;
    am_counter_t reply;
    int late_ms;
};

static void *await_reply(void *argument)
{
    struct caller *caller = argument;
    pause_ms(caller->late_ms);
    FAILS(am_counter_wait(caller->scene->am, &caller->reply), AM_ERR_PEER);
    ERROR_SAYS("rank %d", caller->scene->victim);
    return NULL;
}

static void death_ends_the_wait_of_every_thread(am_t *am)
{
    struct scene scene;
    am = set_scene(&scene, "threads=shared", false);
    struct caller callers[4] = {[3].late_ms = 200};
    for (struct caller *caller = callers; caller < callers + LENGTH(callers); caller++) {
        caller->scene = &scene;
        OK(am_counter_add(am, &caller->reply, 1));
    }
    for (struct caller *caller = callers; caller < callers + LENGTH(callers); caller++)
        EQUAL(pthread_create(&caller->thread, NULL, await_reply, caller), 0);
    for (struct caller *caller = callers; caller < callers + LENGTH(callers); caller++)
        EQUAL(pthread_join(caller->thread, NULL), 0);
    carry_on(&scene);
}

static void death_before_start_up_fails_init(am_t *am)
{
    am = join_job(NULL);
    bool victim = am_rank(am) == last_rank(am);
    struct board *board = board_open(am);
    int ranks = am_size(am);
    OK(am_finalize(am));
    board_add(board, READY);
    board_await(board, READY, ranks, NULL);
    if (victim)
        raise(SIGKILL);
    FAILS(am_init(&am, NULL), AM_ERR_PEER);
    ERROR_SAYS("rank %d", ranks - 1);
}

#define FATAL(function) CASE(function, .traits = OWN_INIT, .min_ranks = 2)

const struct test_case fatal_cases[] = {
    FATAL(death_is_reported_once_to_a_waiting_rank),
    FATAL(exit_without_finalize_is_reported_to_a_polling_rank),
    FATAL(death_ends_a_send_that_waits_for_room),
    FATAL(death_fails_unfinished_transfers),
    FATAL(death_ends_a_wait_for_the_callers_own_work),
    FATAL(death_fails_a_barrier),
    FATAL(death_fails_a_quiesce),
    FATAL(death_fails_collectives_in_flight),
    FATAL(a_mismatch_does_not_hide_the_death_that_caused_it),
    FATAL(finalize_delivers_what_it_can_after_a_death),
    FATAL(all_that_survivors_send_runs_before_they_finalize),
    FATAL(death_ends_the_wait_of_every_thread),
    FATAL(death_before_start_up_fails_init),
    FATAL(death_at_a_random_moment),
    FATAL(nothing_runs_after_a_message_that_died_with_its_sender),
    END_OF_CASES,
};

const struct test_case slow_fatal_cases[] = {
    FATAL(finalize_waits_for_a_survivor_that_computes),
    END_OF_CASES,
};

enum { SILENT_MS = 2500 };

/* The last rank makes no call for longer than the time-out, while a message waits for it. */
static void a_stopped_rank_is_not_dead(am_t *am)
{
    struct board *board = board_open(am);
    long arrived = 0;
    am_id_t id = serve(am, "count", count_message, &arrived);
    if (am_rank(am) == last_rank(am)) {
        board->slot[0] = getpid();
        raise(SIGSTOP);
        board_add(board, 1);
    } else {
        board_await(board, 0, 1, am);
        OK(am_send(am, last_rank(am), id, NULL, 0, 0));
        for (double end = now() + SILENT_MS * 1e-3; now() < end;)
            OK(am_wait(am, 100));
        while (board->slot[1] == 0) {
            kill((pid_t)board->slot[0], SIGCONT);
            OK(am_wait(am, 10));
        }
    }
    OK(am_quiesce(am));
    EQUAL(arrived, am_rank(am) == last_rank(am) ? am_size(am) - 1 : 0);
    board_close(board);
}

static void a_rank_that_computes_for_a_minute_is_not_dead(am_t *am)
{
    long arrived = 0;
    am_id_t id = serve(am, "count", count_message, &arrived);
    set_time_limit(180);
    OK(am_barrier(am));
    if (am_rank(am) == last_rank(am))
        pause_ms(61000); /* to the library this is computing, and it leaves the core to others */
    OK(am_send(am, last_rank(am), id, NULL, 0, 0));
    OK(am_barrier(am));
    OK(am_quiesce(am));
    EQUAL(arrived, am_rank(am) == last_rank(am) ? am_size(am) : 0);
}

const struct test_case minute_cases[] = {
    CASE(a_rank_that_computes_for_a_minute_is_not_dead, .min_ranks = 2, .settings = "timeout=1"),
    END_OF_CASES,
};

static int is_past(void *deadline)
{
    return now() >= *(const double *)deadline;
}

/* A condition may come true with no packet, so waiting for it is never a deadlock. */
static void a_wait_on_a_condition_may_outlast_the_others_patience(am_t *am)
{
    if (am_rank(am) == 1)
        OK(am_wait_until(am, is_past, &(double){now() + 2}, -1));
    OK(am_barrier(am));
}

const struct test_case patience_cases[] = {
    CASE(a_wait_on_a_condition_may_outlast_the_others_patience, .min_ranks = 2),
    CASE(a_stopped_rank_is_not_dead, .traits = PROCESS, .min_ranks = 2, .settings = "timeout=1"),
    END_OF_CASES,
};
