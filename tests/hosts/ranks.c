/* A rank program for what only a network can do to a job, on any transport: ranks CASE. */
#include "tests/conformance/habits.h"
#include "tests/hosts/cases.h"

#include <dlfcn.h>
#include <malloc.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SLACK_SECONDS = 5 /* for a machine that is busy with other things */ };

struct job {
    am_t *am;
    am_id_t id;
    long arrived;
    struct segment segment;
};

static am_t *join(struct job *job)
{
    am_t *am = job->am = join_job(NULL);
    job->arrived = 0;
    job->id = serve(am, "count", count_message, &job->arrived);
    segment_open(am, &job->segment, 2 * MIB, ALLOCATED);
    OK(am_quiesce(am));
    OK(am_flush(am));
    return am;
}

/* One round of every kind of traffic, of a size that depends on the round. */
static int work(struct job *job, int rank, unsigned round)
{
    am_t *am = job->am;
    am_remote_t *remote = job->segment.of[rank];
    unsigned char *block = job->segment.base;
    am_counter_t done = AM_COUNTER_INIT;
    size_t size = MIB >> round % 18;
    uint64_t old;
    int status = am_send(am, rank, job->id, block, size, 0);
    if (status == AM_OK)
        status = am_put(am, remote, MIB, block, size, 0, &done);
    if (status == AM_OK)
        status = am_get(am, block + MIB, remote, 0, size, 0, &done);
    if (status == AM_OK)
        status = am_atomic(am, remote, 0, 8, AM_ATOMIC_ADD, 1, 0, &old, 0, &done);
    while (done.pending)
        wait_past_the_news(am, 10);
    return status == AM_OK ? done.status : status;
}

static void run(char **command)
{
    pid_t child;
    int status;
    CHECK(command[0] && posix_spawnp(&child, command[0], NULL, NULL, command, environ) == 0);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static double timeout_seconds(void)
{
    const char *timeout = getenv("AM_TIMEOUT");
    CHECK(timeout);
    return strtod(timeout, NULL);
}

/* Three ranks. The arguments are a command that cuts rank 1 off from the other two. */
static void be_cut_off(bool busy)
{
    enum { READY, CUT_AT_MS };
    struct job job;
    am_t *am = join(&job);
    long greetings = 0;
    am_id_t greeting = serve(am, "greeting", count_message, &greetings);
    struct board *board = board_open(am);
    int rank = am_rank(am), lost = rank == 1 ? 0 : 1, status = AM_OK;
    board_add(board, READY);
    board_await(board, READY, 3, am);
    if (rank == 0) {
        run(options.arguments);
        board->slot[CUT_AT_MS] = (long)(now() * 1e3);
    }
    for (unsigned round = 0; am_rank_status(am, lost) == AM_OK; round++) {
        status = busy ? work(&job, lost, round) : am_wait(am, -1);
        CHECK(status >= 0 || status == AM_ERR_PEER);
    }
    ERROR_SAYS("rank %d", lost);
    printf("%s\n", am_last_error());
    board_await(board, CUT_AT_MS, 1, NULL);
    double seconds = now() - (double)board->slot[CUT_AT_MS] * 1e-3;
    printf("rank %d learnt after %.1f s\n", rank, seconds);
    BELOW(seconds, timeout_seconds() + SLACK_SECONDS);
    FAILS(am_send(am, lost, job.id, NULL, 0, 0), AM_ERR_PEER);
    if (rank != 1)
        OK(am_send(am, 2 - rank, greeting, NULL, 0, 0));
    while (rank != 1 && !greetings)
        wait_past_the_news(am, 10);
    FAILS(am_finalize(am), AM_ERR_PEER);
}

static void cut_while_idle(am_t *am)
{
    (void)am;
    be_cut_off(false);
}

static void cut_while_busy(am_t *am)
{
    (void)am;
    be_cut_off(true);
}

/* Rank 0 runs the arguments as a command, and both ranks wait. Returns whether they are linked. */
static bool wait_after_command(struct job *job, double seconds)
{
    am_t *am = join(job);
    struct board *board = board_open(am);
    board_add(board, 0);
    board_await(board, 0, 2, am);
    if (am_rank(am) == 0) {
        run(options.arguments);
        board_add(board, 1);
    }
    board_await(board, 1, 1, NULL);
    for (double end = now() + seconds; now() < end && am_rank_status(am, next_rank(am)) == AM_OK;)
        wait_past_the_news(am, 100);
    return am_rank_status(am, next_rank(am)) == AM_OK;
}

/* The command breaks something that the link does not need. */
static void outlives(am_t *am)
{
    (void)am;
    struct job job;
    CHECK(wait_after_command(&job, 1.5 * timeout_seconds()));
    OK(work(&job, next_rank(job.am), 4));
    OK(am_finalize(job.am));
}

static void cut_in_two(am_t *am)
{
    (void)am;
    struct job job;
    CHECK(!wait_after_command(&job, timeout_seconds() + SLACK_SECONDS));
    puts(am_last_error());
    FAILS(am_finalize(job.am), AM_ERR_PEER);
}

static void stop_for(int seconds)
{
    pid_t waker = fork();
    CHECK(waker >= 0);
    if (waker == 0) {
        sleep((unsigned)seconds);
        while (kill(getppid(), SIGCONT) == 0)
            usleep(10000);
        _exit(1);
    }
    raise(SIGSTOP);
    CHECK(kill(waker, SIGKILL) == 0 && waitpid(waker, NULL, 0) == waker);
}

/* For the argument's seconds, rank 1 makes no call and rank 2 is stopped. Rank 0 floods both. */
static void silence(am_t *am)
{
    struct job job;
    am = join(&job);
    int seconds = (int)number_argument();
    int64_t sent[3] = {0};
    if (am_rank(am) == 1)
        pause_ms(seconds * 1000); /* to the library this is computing */
    if (am_rank(am) == 2)
        stop_for(seconds);
    for (int rank = 1; rank < 3 && am_rank(am) == 0; rank++) {
        int status;
        while ((status = am_send(am, rank, job.id, job.segment.base, 4 * KIB, AM_TRY)) == AM_OK)
            sent[rank]++;
        EQUAL(status, AM_AGAIN);
    }
    OK(am_quiesce(am));
    OK(am_broadcast(am, NULL, sent, sizeof sent, 0, NULL));
    EQUAL(job.arrived, sent[am_rank(am)]);
    OK(am_finalize(am));
}

/* Rank 1 is killed amid traffic. It leaves a child behind, which has all its sockets. */
static void killed_with_a_child(am_t *am)
{
    struct job job;
    am = join(&job);
    pid_t survivor = getpid(), victim = getpid();
    OK(am_broadcast(am, NULL, &survivor, sizeof survivor, 0, NULL));
    OK(am_quiesce(am));
    OK(am_flush(am));
    if (am_rank(am) == 1 && fork() == 0) {
        usleep((useconds_t)(mix((uint64_t)number_argument()) % 20000));
        kill(victim, SIGKILL);
        while (kill(survivor, 0) == 0)
            usleep(2000);
        _exit(0);
    }
    int status = AM_OK;
    for (unsigned round = 0; status >= 0; round++)
        status = work(&job, next_rank(am), round);
    FAILS(status, AM_ERR_PEER);
    FAILS(am_rank_status(am, 1), AM_ERR_PEER);
    FAILS(am_finalize(am), AM_ERR_PEER);
    puts("survived");
}

/* Rank 1 releases its memory and registers it anew, and rank 0 goes on with the old key. */
static void use_a_stale_key(bool put, size_t size)
{
    am_t *am = join_job(NULL);
    bool by_adapter = options.arguments[0];
    struct segment segment;
    segment_open(am, &segment, MIB, REGISTERED);
    struct board *board = board_open(am);
    if (am_rank(am) == 1) {
        OK(am_mem_release(am, segment.mem));
        OK(am_mem_register(am, segment.base, MIB, &segment.mem));
        board_add(board, 0);
        while (board->slot[0] < 2)
            wait_past_the_news(am, 10);
        CHECK(all_bytes_are(segment.base, MIB, 0));
    } else {
        board_await(board, 0, 1, am);
        memset(segment.base, 1, MIB);
        am_counter_t done = AM_COUNTER_INIT;
        OK(put ? am_put(am, segment.of[1], 0, segment.base, size, 0, &done)
               : am_get(am, segment.base, segment.of[1], 0, size, 0, &done));
        FAILS(am_counter_wait(am, &done), by_adapter ? AM_ERR_PEER : AM_ERR_ARG);
        ERROR_SAYS("released");
        CHECK(all_bytes_are(segment.base, MIB, 1));
        board_add(board, 0);
    }
    EQUAL(am_finalize(am), by_adapter ? AM_ERR_PEER : AM_OK);
    board_close(board);
    free(segment.base);
}

/* With an argument, an RDMA adapter checks the key, and a refusal costs the link. */
static void stale_keys(am_t *am)
{
    (void)am;
    use_a_stale_key(true, MIB);
    use_a_stale_key(false, 8);
    if (options.arguments[0])
        return;
    use_a_stale_key(false, MIB);
    use_a_stale_key(true, 8);
}

/* Ranks 0 and 2 of four have not met. They connect in turns, and 0 dies after the given number. */
static void killed_while_connecting(am_t *am)
{
    am = join_job("connect_limit=0");
    long arrived = 0;
    am_id_t id = serve(am, "count", count_message, &arrived);
    int turns = (int)number_argument();
    for (int turn = 0; turn <= turns && am_rank(am) % 2 == 0; turn++) {
        char mark[32];
        snprintf(mark, sizeof mark, "turn-%d-of-%d", turn, turns);
        if (am_rank(am) != (turn % 2 ? 0 : 2)) {
            await_mark(mark, NULL);
            continue;
        }
        if (turn == 1)
            OK(am_send(am, 2, id, NULL, 0, 0));
        for (double end = now() + 0.02; now() < end;)
            OK(am_poll(am));
        leave_mark(mark);
    }
    if (am_rank(am) == 0)
        raise(SIGKILL);
    while (am_rank_status(am, 0) == AM_OK)
        wait_past_the_news(am, 10);
    FAILS(am_finalize(am), AM_ERR_PEER);
    puts("survived");
}

static void forward_once(am_t *am, const am_msg_t *msg, void *user)
{
    const am_id_t *id = user;
    for (int rank = 0; rank < am_size(am) && *(const int64_t *)msg->data; rank++) {
        int status = am_send(am, rank, *id, &(int64_t){0}, sizeof(int64_t), 0);
        CHECK(status == AM_OK || status == AM_ERR_PEER);
    }
}

/* All send to all, and so do the handlers. The argument seeds the moment of the last rank's death.
 */
static void killed_while_handlers_send(am_t *am)
{
    am = join_job(NULL);
    am_id_t id;
    OK(am_register(am, "forward", forward_once, &id, &id));
    OK(am_quiesce(am));
    OK(am_flush(am));
    uint64_t last_round = 5 + mix((uint64_t)number_argument()) % 20;
    for (uint64_t round = 0; am_rank_status(am, last_rank(am)) == AM_OK; round++) {
        for (int rank = 0; rank < am_size(am); rank++) {
            int status = am_send(am, rank, id, &(int64_t){1}, sizeof(int64_t), 0);
            CHECK(status == AM_OK || status == AM_ERR_PEER);
        }
        if (am_rank(am) == last_rank(am) && round == last_round)
            raise(SIGKILL);
        wait_past_the_news(am, 10);
    }
    FAILS(am_finalize(am), AM_ERR_PEER);
    puts("survived");
}

/* Rank 1 makes no call until rank 0's messages have left, so they cannot have needed a handshake.
 */
static void streams_without_a_handshake(am_t *am)
{
    struct job job;
    am = join(&job);
    struct board *board = board_open(am);
    OK(am_flush(am));
    board_add(board, 0);
    board_await(board, 0, 2, NULL);
    if (am_rank(am) == 0) {
        am_counter_t done = AM_COUNTER_INIT;
        OK(am_send_zc(am, 1, job.id, job.segment.base, 40 * KIB, 0, &done));
        OK(am_counter_wait(am, &done));
        board_add(board, 1);
    }
    set_time_limit(10);
    board_await(board, 1, 1, NULL);
    OK(am_quiesce(am));
    EQUAL(job.arrived, am_rank(am));
    OK(am_finalize(am));
}

/*
 * The two jobs of two-jobs.sh, of four ranks each, in which 0 and 2 have not met. The first loses
 * its rank 2. The second's rank 2 gets the same address, and then the first sends to it.
 */
static void lose_an_address(am_t *am)
{
    am_id_t id;
    OK(am_lookup(am, "count", &id));
    if (am_rank(am) == 2) {
        await_mark("started", NULL);
        char pid[16];
        snprintf(pid, sizeof pid, "%d", getpid());
        CHECK(symlink(pid, "lost") == 0);
        raise(SIGKILL);
    }
    if (am_rank(am) == 0) {
        leave_mark("started");
        await_mark("taken", NULL);
        for (double end = now() + 1.5; now() < end;) {
            int status = am_send(am, 2, id, NULL, 0, AM_TRY);
            CHECK(status == AM_OK || status == AM_AGAIN || status == AM_ERR_PEER);
            wait_past_the_news(am, 10);
        }
        leave_mark("sent");
    }
    await_mark("sent", NULL);
    raise(SIGKILL);
}

static void take_over_an_address(am_t *am)
{
    long arrived = 0;
    am_id_t id = serve(am, "count", count_message, &arrived);
    if (am_rank(am) == 2)
        leave_mark("taken");
    await_mark("sent", am);
    if (am_rank(am) == 0)
        OK(am_send(am, 2, id, NULL, 0, 0));
    OK(am_quiesce(am));
    EQUAL(arrived, am_rank(am) == 2);
}

static void report_footprint(am_t *am, const char *when)
{
    struct mallinfo2 heap = mallinfo2();
    int64_t used[] = {count_descriptors(), (int64_t)(heap.uordblks + heap.hblkhd)};
    /* The least, since a rank that is ahead may already have linked to another. */
    OK(am_allreduce(am, NULL, used, used, 2, AM_INT64, AM_MIN, NULL));
    if (am_rank(am) == 0)
        printf("%s descriptors: %ld\n%s bytes: %ld\n", when, (long)used[0], when, (long)used[1]);
}

/* What a rank holds when only its two neighbours are linked, and when all are. */
static void footprint(am_t *am)
{
    report_footprint(am, "silent");
    long arrived = 0;
    am_id_t id = serve(am, "count", count_message, &arrived);
    for (int rank = 0; rank < am_size(am); rank++)
        OK(am_send(am, rank, id, NULL, 0, 0));
    OK(am_quiesce(am));
    EQUAL(arrived, am_size(am));
    report_footprint(am, "linked");
}

/* A signal that the caller blocks to wait for would kill it, if another thread could take it. */
static void await_own_signal(void)
{
    sigset_t wanted;
    int got;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGUSR1);
    CHECK(sigprocmask(SIG_BLOCK, &wanted, NULL) == 0 && kill(getpid(), SIGUSR1) == 0);
    CHECK(sigwait(&wanted, &got) == 0);
}

static void guest(am_t *am)
{
    struct habits before = observe_habits();
    struct job job;
    am = join(&job);
    OK(work(&job, next_rank(am), 0));
    check_habits_kept(&before);
    await_own_signal();
    if (am_rank(am) == 0)
        puts(dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD) ? "with UCX" : "without UCX");
    OK(am_finalize(am));
}

int main(int argc, char **argv)
{
    (void)argc;
    static const struct test_case cases[] = {
        CASE(cut_while_idle, .traits = OWN_INIT),
        CASE(cut_while_busy, .traits = OWN_INIT),
        CASE(cut_in_two, .traits = OWN_INIT),
        CASE(outlives, .traits = OWN_INIT),
        CASE(puts_and_gets_need_nothing_from_the_target),
        CASE(a_notice_follows_its_put_at_once),
        CASE(registered_buffers_are_touched_only_by_the_adapter),
        CASE(memory_that_is_mapped_anew_gives_its_new_bytes),
        CASE(silence, .traits = OWN_INIT),
        CASE(killed_with_a_child, .traits = OWN_INIT),
        CASE(killed_while_connecting, .traits = OWN_INIT),
        CASE(killed_while_handlers_send, .traits = OWN_INIT),
        CASE(streams_without_a_handshake, .traits = OWN_INIT),
        CASE(stale_keys, .traits = OWN_INIT),
        CASE(lose_an_address, .settings = "connect_limit=0"),
        CASE(take_over_an_address, .settings = "connect_limit=0"),
        CASE(footprint, .settings = "connect_limit=0"),
        CASE(guest, .traits = OWN_INIT),
        END_OF_CASES,
    };
    return run_named_case(cases, argv);
}
