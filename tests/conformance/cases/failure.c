/* Promise 9: failure is a status. In the fatal cases the last rank dies. */
#include "tests/conformance/cases/cases.h"

#include <signal.h>
#include <time.h>
#include <unistd.h>

enum { READY, DIED_AT_MS, SURVIVORS_DONE };
/* The promise is one second. The rest is for a machine that is busy with other things. */
enum { NOTICE_SECONDS = 4 };

struct scene {
    am_t *am;
    struct board *board;
    struct segment segment;
    am_id_t id;
    long arrived;
    int victim;
    bool one_host;
};

/* Returns on the survivors. The victim dies a little after they have all got here. */
static void set_scene(struct scene *scene, const char *settings, bool by_exit)
{
    am_t *am = scene->am = join_job(settings);
    scene->board = board_open(am);
    scene->id = serve(am, "count", count_message, &scene->arrived);
    scene->victim = last_rank(am);
    scene->one_host = all_on_shared_memory(am);
    segment_open(am, &scene->segment, MIB, REGISTERED);
    OK(am_quiesce(am));
    OK(am_flush(am));
    board_add(scene->board, READY);
    if (am_rank(am) != scene->victim)
        return;
    board_await(scene->board, READY, am_size(am), NULL);
    pause_ms((int)(mix(options.seed) % 50));
    scene->board->slot[DIED_AT_MS] = (long)(now() * 1e3);
    if (by_exit)
        _exit(128 + SIGKILL);
    raise(SIGKILL);
}

static void check_news(const struct scene *scene, int status)
{
    FAILS(status, AM_ERR_PEER);
    ERROR_SAYS("rank %d", scene->victim);
    CHECK(scene->board->slot[DIED_AT_MS] > 0);
    if (scene->one_host)
        BELOW(now() - (double)scene->board->slot[DIED_AT_MS] * 1e-3, NOTICE_SECONDS);
}

static void wait_past_the_news(am_t *am, int timeout_ms)
{
    int status = am_wait(am, timeout_ms);
    if (status != AM_ERR_PEER)
        OK(status);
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
    struct scene scene = {0};
    set_scene(&scene, NULL, false);
    am = scene.am;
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
    struct scene scene = {0};
    set_scene(&scene, NULL, true);
    am = scene.am;
    int status;
    while ((status = am_poll(am)) >= 0)
        usleep(1000);
    check_news(&scene, status);
    carry_on(&scene);
}

static void death_ends_a_send_that_waits_for_room(am_t *am)
{
    struct scene scene = {0};
    set_scene(&scene, NULL, false);
    am = scene.am;
    size_t size = am_rank(am) % 2 ? MIB : 8;
    int status;
    while ((status = am_send(am, scene.victim, scene.id, scene.segment.base, size, 0)) == AM_OK)
        continue;
    check_news(&scene, status);
    carry_on(&scene);
}

static void death_fails_unfinished_transfers(am_t *am)
{
    struct scene scene = {0};
    set_scene(&scene, "cma=no", false);
    am = scene.am;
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
    struct scene scene = {0};
    set_scene(&scene, NULL, false);
    am = scene.am;
    am_counter_t reply = AM_COUNTER_INIT;
    OK(am_counter_add(am, &reply, 1));
    check_news(&scene, am_counter_wait(am, &reply));
    carry_on(&scene);
}

static void death_fails_a_barrier(am_t *am)
{
    struct scene scene = {0};
    set_scene(&scene, NULL, false);
    am = scene.am;
    check_news(&scene, am_barrier(am));
    carry_on(&scene);
}

static void death_fails_a_quiesce(am_t *am)
{
    struct scene scene = {0};
    set_scene(&scene, NULL, false);
    am = scene.am;
    check_news(&scene, am_quiesce(am));
    carry_on(&scene);
}

static void death_fails_collectives_in_flight(am_t *am)
{
    struct scene scene = {0};
    set_scene(&scene, NULL, false);
    am = scene.am;
    double *large = allocate(MIB), small = 1;
    am_counter_t done = AM_COUNTER_INIT;
    int status = am_allreduce(am, NULL, large, large, MIB / 8, AM_DOUBLE, AM_SUM, &done);
    check_news(&scene, am_allreduce(am, NULL, &small, &small, 1, AM_DOUBLE, AM_SUM, NULL));
    FAILS(status == AM_OK ? am_counter_wait(am, &done) : status, AM_ERR_PEER);
    EQUAL(done.pending, 0);
    free(large);
    carry_on(&scene);
}

static void finalize_delivers_what_it_can_after_a_death(am_t *am)
{
    struct scene scene = {0};
    set_scene(&scene, NULL, false);
    am = scene.am;
    for (int rank = 0; rank < scene.victim; rank++)
        for (int i = 0; i < 100; i++)
            OK(am_send(am, rank, scene.id, scene.segment.base, KIB, AM_BATCH));
    FAILS(am_finalize(am), AM_ERR_PEER);
    ERROR_SAYS("rank %d", scene.victim);
    EQUAL(scene.arrived, 100 * scene.victim);
    free(scene.segment.base);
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

/* Returns the first failure. */
static int do_everything(am_t *am, char *scratch, size_t size)
{
    size_t share = size / (size_t)am_size(am);
    void *base;
    am_mem_t *mem;
    am_remote_t *remotes[MAX_RANKS];
    am_team_t *team;
    static long arrived;
    am_id_t id = serve(am, "count", count_message, &arrived);
    OK(am_rank(am) % 2 ? am_mem_alloc(am, size, &base, &mem)
                       : am_mem_register(am, scratch + 2 * size, size, &mem));
    int status = am_mem_share(am, mem, remotes);
    for (int step = 0; step < 22 && status >= 0; step++) {
        am_remote_t *next = remotes[next_rank(am)];
        size_t length = step < 11 ? 8 : size;
        switch (step % 11) {
        case 0:
            status = am_send(am, next_rank(am), id, scratch, length, 0);
            break;
        case 1:
            status = am_send_zc(am, next_rank(am), id, scratch + 2 * size, length, 0, NULL);
            break;
        case 2:
            status = am_put_notify(am, next, 0, scratch, length, id, NULL, 0, 0, NULL);
            break;
        case 3:
            status = am_get(am, scratch + size, next, 0, length, 0, NULL);
            break;
        case 4:
            status = am_atomic(am, next, 0, 8, AM_ATOMIC_ADD, 1, 0, NULL, 0, NULL);
            break;
        case 5:
            status = am_quiesce(am);
            break;
        case 6:
            status = am_broadcast(am, NULL, scratch, length, last_rank(am), NULL);
            break;
        case 7:
            status = am_allreduce(am, NULL, scratch, scratch, length / 8, AM_UINT64, AM_SUM, NULL);
            break;
        case 8:
            status = am_alltoall(am, NULL, scratch, scratch + size, step < 11 ? 8 : share, NULL);
            break;
        case 9:
            status = am_team_split(am, NULL, 0, 0, &team);
            break;
        default:
            status = am_barrier(am);
        }
    }
    return status;
}

/* The ranks start up, work and finalize again and again, until a timer kills the last one. */
static void death_at_a_random_moment(am_t *am)
{
    am = join_job(NULL);
    int victim = last_rank(am);
    size_t size = 256 * KIB;
    char *scratch = allocate(3 * size);
    double start = now();
    OK(do_everything(am, scratch, size));
    OK(am_finalize(am));
    OK(am_init(&am, NULL));
    long lap_ns = (long)((now() - start) * 1e9);
    if (am_rank(am) == victim) {
        long delay = lap_ns / 2 + (long)(mix(options.seed) % (uint64_t)lap_ns);
        timer_t timer;
        struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
        struct itimerspec when = {.it_value = {delay / 1000000000, delay % 1000000000}};
        CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
        CHECK(timer_settime(timer, 0, &when, NULL) == 0);
    }
    int status = AM_OK;
    while (status == AM_OK) {
        status = do_everything(am, scratch, size);
        if (status < 0) {
            FAILS(status, AM_ERR_PEER);
            while (am_rank_status(am, victim) == AM_OK)
                wait_past_the_news(am, 10);
            FAILS(am_finalize(am), AM_ERR_PEER);
        } else if ((status = am_finalize(am)) == AM_OK) {
            status = am_init(&am, NULL);
        }
    }
    FAILS(status, AM_ERR_PEER);
    free(scratch);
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
    FATAL(finalize_delivers_what_it_can_after_a_death),
    FATAL(death_before_start_up_fails_init),
    FATAL(death_at_a_random_moment),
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

const struct test_case patience_cases[] = {
    CASE(a_stopped_rank_is_not_dead, .traits = PROCESS, .min_ranks = 2, .settings = "timeout=1"),
    END_OF_CASES,
};
