/*
 * The ranks start up, work and finalize again and again. The seed picks one of those steps, and a
 * moment within it at which a timer kills the last rank.
 */
#include "tests/conformance/cases/cases.h"

#include <signal.h>
#include <time.h>

#define LARGE (256 * KIB)

/* Those between SHARE and FINALIZE are taken twice: with 8 bytes, and with LARGE. */
enum step {
    INIT,
    SHARE,
    SEND,
    SEND_BATCHED,
    SEND_ZC,
    PUT_NOTIFY,
    GET,
    PUT_STRIDED,
    ATOMIC,
    QUIESCE,
    BARRIER,
    BROADCAST,
    REDUCE,
    ALLREDUCE,
    ALLGATHER,
    ALLGATHERV,
    ALLTOALL,
    ALLTOALLV,
    TEAM_SPLIT,
    FINALIZE
};
enum { SIZED_STEPS = FINALIZE - SEND, LAP = 3 + 2 * SIZED_STEPS };
enum { DIES_AT_US };

struct lap {
    am_t *am;
    am_id_t id;
    am_remote_t *remotes[MAX_RANKS];
    char *out, *in, *exposed;
    long arrived;
};

static int share(struct lap *lap)
{
    am_t *am = lap->am;
    void *base;
    am_mem_t *mem;
    lap->id = serve(am, "count", count_message, &lap->arrived);
    OK(am_rank(am) % 2 ? am_mem_alloc(am, LARGE, &base, &mem)
                       : am_mem_register(am, lap->exposed, LARGE, &mem));
    return am_mem_share(am, mem, lap->remotes);
}

static int communicate(struct lap *lap, enum step step, size_t size)
{
    am_t *am = lap->am;
    int next = next_rank(am), status = AM_OK;
    am_remote_t *remote = lap->remotes[next];
    size_t part = size < LARGE ? size : size / (size_t)am_size(am), parts[MAX_RANKS];
    for (int rank = 0; rank < am_size(am); rank++)
        parts[rank] = part;
    am_team_t *team;
    switch (step) {
    case SEND:
        return am_send(am, next, lap->id, lap->out, size, 0);
    case SEND_BATCHED:
        for (size_t sent = 0; sent < size && status == AM_OK; sent += 64)
            status = am_send(am, next, lap->id, lap->out, 64, AM_BATCH);
        return status;
    case SEND_ZC:
        return am_send_zc(am, next, lap->id, lap->exposed, size, 0, NULL);
    case PUT_NOTIFY:
        return am_put_notify(am, remote, 0, lap->out, size, lap->id, NULL, 0, 0, NULL);
    case GET:
        return am_get(am, lap->in, remote, 0, size, 0, NULL);
    case PUT_STRIDED:
        return am_put_strided(am, remote, 0, lap->out, &(am_shape_t){4, 1, {size / 8}, {4}, {8}}, 0,
                              NULL, 0, 0, NULL);
    case ATOMIC:
        return am_atomic(am, remote, 0, 8, AM_ATOMIC_ADD, 1, 0, NULL, 0, NULL);
    case QUIESCE:
        return am_quiesce(am);
    case BARRIER:
        return am_barrier(am);
    case BROADCAST:
        return am_broadcast(am, NULL, lap->in, size, last_rank(am), NULL);
    case REDUCE:
        return am_reduce(am, NULL, lap->out, lap->in, size / 8, AM_UINT64, AM_SUM, 0, NULL);
    case ALLREDUCE:
        return am_allreduce(am, NULL, lap->out, lap->in, size / 8, AM_UINT64, AM_SUM, NULL);
    case ALLGATHER:
        return am_allgather(am, NULL, lap->out, lap->in, part, NULL);
    case ALLGATHERV:
        return am_allgatherv(am, NULL, lap->out, lap->in, parts, NULL);
    case ALLTOALL:
        return am_alltoall(am, NULL, lap->out, lap->in, part, NULL);
    case ALLTOALLV:
        return am_alltoallv(am, NULL, lap->out, parts, NULL, lap->in, parts, NULL, NULL);
    default:
        return am_team_split(am, NULL, 0, 0, &team);
    }
}

static int take_step(struct lap *lap, int at)
{
    if (at == INIT)
        return am_init(&lap->am, NULL);
    if (at == SHARE)
        return share(lap);
    if (at < LAP - 1)
        return communicate(lap, SEND + (at - SEND) % SIZED_STEPS, at < FINALIZE ? 8 : LARGE);
    am_t *am = lap->am;
    lap->am = NULL;
    return am_finalize(am);
}

static void die_in(double seconds, struct board *board)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    long delay = (long)(seconds * 1e9) + 1;
    struct itimerspec when = {.it_value = {delay / 1000000000, delay % 1000000000}};
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    board->slot[DIES_AT_US] = (long)((now() + seconds) * 1e6);
    CHECK(timer_settime(timer, 0, &when, NULL) == 0);
}

/* Start-up and shut-down are long, so each gets an eighth of the seeds. */
static int choose_step(void)
{
    uint64_t seed = options.seed;
    return seed % 8 == 0 ? INIT : seed % 8 == 1 ? LAP - 1 : SHARE + (int)(mix(seed) % (LAP - 2));
}

void death_at_a_random_moment(am_t *am)
{
    am = join_job(NULL);
    int victim = last_rank(am), fatal_step = choose_step(), status = AM_OK;
    bool is_victim = am_rank(am) == victim, one_host = all_on_shared_memory(am);
    struct board *board = board_open(am);
    OK(am_finalize(am));
    struct lap lap = {.out = allocate(LARGE), .in = allocate(LARGE), .exposed = allocate(LARGE)};
    double step_seconds = 0, queued = seconds_queued();
    for (int at = 0; status >= 0; at++) {
        if (is_victim && at == LAP + fatal_step) /* the first lap has timed it */
            die_in(step_seconds * (double)(mix(~options.seed) % 1000) / 1000, board);
        double start = now();
        note_place(HERE);
        status = take_step(&lap, at % LAP);
        step_seconds = at == fatal_step ? now() - start : step_seconds;
    }
    FAILS(status, AM_ERR_PEER);
    CHECK(board->slot[DIES_AT_US] > 0);
    /* Across hosts, the death may fail only some ranks' am_init, and that news can come first. */
    if (one_host || !strstr(am_last_error(), "am_init failed there"))
        ERROR_SAYS("rank %d", victim);
    if (one_host)
        check_noticed_in_time((double)board->slot[DIES_AT_US] * 1e-6, queued);
    if (lap.am) {
        while (am_rank_status(lap.am, victim) == AM_OK)
            am_wait(lap.am, 10);
        FAILS(am_finalize(lap.am), AM_ERR_PEER);
    }
    free(lap.out);
    free(lap.in);
    free(lap.exposed);
}
