/* Promise 10: a good guest. That nothing is printed is checked on every launch. */
#include "tests/conformance/cases/cases.h"
#include "tests/conformance/habits.h"
#include "tests/conformance/stream.h"

#include <signal.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void use_the_library(am_t *am)
{
    struct stream stream = {.size = 70 * KIB};
    stream_open(am, &stream);
    for (enum call call = 0; call < CALLS; call++)
        stream_send(&stream, next_rank(am), call, 0);
    stream_close(&stream);
}

static void the_first_init_leaves_signals_binding_and_threads_alone(am_t *am)
{
    struct habits before = observe_habits();
    long threads = process_status("Threads");
    am = join_job(NULL);
    use_the_library(am);
    check_habits_kept(&before);
    if (all_on_shared_memory(am)) /* UCX has a thread of its own */
        EQUAL(process_status("Threads"), threads);
    OK(am_finalize(am));
}

static void the_job_survives_a_fork(am_t *am)
{
    struct stream stream = {.size = 100 * KIB};
    stream_open(am, &stream);
    stream_send(&stream, next_rank(am), BY_REGISTERED_ZC, 0);
    for (int round = 0; round < 2; round++) {
        pid_t child = fork();
        CHECK(child >= 0);
        if (child == 0) {
            if (round == 1)
                FAILS(am_finalize(am), AM_ERR_STATE);
            exit(0); /* runs whatever the library has asked to run at exit */
        }
        int status;
        CHECK(waitpid(child, &status, 0) == child);
        EQUAL(status, 0);
        for (enum call call = 0; call < CALLS; call++)
            stream_send(&stream, next_rank(am), call, 0);
    }
    stream_close(&stream);
}

static atomic_long signals;

static void count_signal(int number)
{
    (void)number;
    signals++;
}

static void the_callers_signals_do_not_break_a_wait(am_t *am)
{
    struct sigaction before;
    CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count_signal}, &before) == 0);
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1};
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    struct timespec period = {.tv_nsec = options.scale > 1 ? 10000000 : 1000000};
    CHECK(timer_settime(timer, 0, &(struct itimerspec){period, period}, NULL) == 0);
    double start = now();
    EQUAL(am_wait(am, 30), 0);
    CHECK(now() - start >= 0.029);
    CHECK(signals > 0);
    if (am_rank(am) == 0)
        pause_ms(20);
    use_the_library(am);
    timer_delete(timer);
    sigaction(SIGUSR1, &before, NULL);
}

/* Leaves memory and remotes for am_finalize to release. */
static bool join_and_leave(void)
{
    am_t *am = join_job(NULL);
    bool cheap = all_on_shared_memory(am);
    struct segment segment;
    int fd;
    segment_open(am, &segment, MIB, ALLOCATED);
    memset(segment.base, 1, MIB);
    CHECK(am_arm(am, &fd) >= AM_AGAIN);
    OK(am_finalize(am));
    return cheap;
}

static void init_again_leaks_nothing(am_t *am)
{
    (void)am;
    bool cheap = join_and_leave();
    long descriptors = count_descriptors(), threads = process_status("Threads");
    reset_peak_memory();
    for (long i = scaled(cheap ? 30 : 3); i > 0; i--)
        join_and_leave();
    EQUAL(count_descriptors(), descriptors);
    EQUAL(process_status("Threads"), threads);
    if (cheap)
        BELOW(memory_growth(), 8 * MIB);
}

/* As when two libraries in one program each use libam. */
static void two_contexts_do_not_mix(am_t *am)
{
    am_t *other = join_job(NULL);
    long mine = 0, others = 0;
    am_id_t id = serve(am, "count", count_message, &mine);
    serve(other, "count", count_message, &others);
    OK(am_send(am, next_rank(am), id, NULL, 0, 0));
    for (int i = 0; i < 2; i++)
        OK(am_send(other, next_rank(am), id, NULL, 0, 0));
    OK(am_finalize(other));
    CHECK(mine == 0 && others == 2);
    OK(am_quiesce(am));
    EQUAL(mine, 1);
}

const struct test_case guest_cases[] = {
    CASE(the_job_survives_a_fork, .traits = PROCESS),
    CASE(the_callers_signals_do_not_break_a_wait, .traits = PROCESS),
    CASE(init_again_leaks_nothing, .traits = OWN_INIT),
    CASE(two_contexts_do_not_mix, .traits = PROCESS),
    END_OF_CASES,
};

static void work_until_killed(am_t *am)
{
    am = join_job(NULL);
    use_the_library(am);
    pid_t mine = getpid(), all[MAX_RANKS];
    OK(am_allgather(am, NULL, &mine, all, sizeof mine, NULL));
    if (am_rank(am) == 0)
        dprintf(STDOUT_FILENO, "working %d %d\n", all[0], all[last_rank(am)]);
    for (;;)
        use_the_library(am);
}

/* Started as root on two ranks, with only shared memory allowed. */
static void another_user_cannot_join(am_t *am)
{
    enum { NOBODY = 65534 };
    const char *rank = getenv("PMI_RANK");
    CHECK(rank);
    if (strcmp(rank, "1") == 0)
        CHECK(setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
    CHECK(am_init(&am, NULL) < 0);
    fprintf(stderr, "refused: %s\n", am_last_error());
}

const struct test_case staged_cases[] = {
    CASE(the_first_init_leaves_signals_binding_and_threads_alone, .traits = OWN_INIT),
    CASE(work_until_killed, .traits = OWN_INIT),
    CASE(another_user_cannot_join, .traits = OWN_INIT),
    END_OF_CASES,
};
