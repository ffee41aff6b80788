/* Ranks for what only a network can do to a job. Rank 0 prints what it saw. */
#include <am/am.h>
#include <dlfcn.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { BLOCK = 1 << 20, CODE_BYTES = 16 };

#define CHECK(condition) ((condition) ? (void)0 : fail(#condition, __LINE__))

static _Noreturn void fail(const char *what, int line)
{
    fprintf(stderr, "line %d: %s (%s)\n", line, what, am_last_error());
    exit(1);
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void count(am_t *am, const am_msg_t *msg, void *arrived)
{
    (void)am, (void)msg;
    ++*(long *)arrived;
}

struct job {
    am_t *am;
    am_id_t id;
    long arrived;
    int last;
    char *block;
    am_remote_t **blocks;
};

static void join(struct job *job)
{
    am_mem_t *mem;
    CHECK(am_init(&job->am, NULL) == AM_OK);
    job->last = am_size(job->am) - 1;
    job->blocks = calloc((size_t)job->last + 1, sizeof(am_remote_t *));
    CHECK(job->blocks);
    CHECK(am_register(job->am, "count", count, &job->arrived, &job->id) == AM_OK);
    CHECK(am_mem_alloc(job->am, 2 * BLOCK, (void **)&job->block, &mem) == AM_OK);
    CHECK(am_mem_share(job->am, mem, job->blocks) == AM_OK);
    CHECK(am_quiesce(job->am) == AM_OK);
}

static int leave(struct job *job)
{
    free(job->blocks);
    return am_finalize(job->am);
}

/* One round of every kind of traffic, of a size that depends on the round. */
static int work(struct job *job, int rank, unsigned round)
{
    am_t *am = job->am;
    am_counter_t done = AM_COUNTER_INIT;
    size_t size = (size_t)BLOCK >> round % 18;
    uint64_t old;
    int status = am_send(am, rank, job->id, job->block, size, 0);
    if (status == AM_OK)
        status = am_put(am, job->blocks[rank], BLOCK, job->block, size, 0, &done);
    if (status == AM_OK)
        status = am_get(am, job->block + BLOCK, job->blocks[rank], 0, size, 0, &done);
    if (status == AM_OK)
        status = am_atomic(am, job->blocks[rank], 0, 8, AM_ATOMIC_ADD, 1, 0, &old, 0, &done);
    while (done.pending) {
        int waited = am_wait(am, -1);
        CHECK(waited >= 0 || waited == AM_ERR_PEER);
    }
    return status == AM_OK ? done.status : status;
}

static void run(char **command)
{
    pid_t child;
    int status;
    CHECK(posix_spawn(&child, command[0], NULL, NULL, command, environ) == 0);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

/* Two ranks. The command parts them, and each learns of it, whether it sends or only waits. */
static void be_cut_off(bool busy, char **command)
{
    struct job job = {0};
    join(&job);
    int other = job.last - am_rank(job.am), status = AM_OK;
    if (am_rank(job.am) == 0)
        run(command);
    double start = now();
    for (unsigned round = 0; status >= 0; round++)
        status = busy ? work(&job, other, round) : am_wait(job.am, -1);
    CHECK(status == AM_ERR_PEER && am_rank_status(job.am, other) == AM_ERR_PEER);
    CHECK(am_send(job.am, other, job.id, NULL, 0, 0) == AM_ERR_PEER);
    if (am_rank(job.am) == 0)
        printf("after %.1f s: %s\n", now() - start, am_last_error());
    CHECK(leave(&job) == AM_ERR_PEER);
}

/* The last rank is stopped while the others fill every buffer on the way to it. */
static void be_stopped(unsigned seconds)
{
    enum { MESSAGES = 2000, SIZE = 32 * 1024 };
    struct job job = {0};
    join(&job);
    bool last = am_rank(job.am) == job.last;
    if (last) {
        pid_t waker = fork();
        CHECK(waker >= 0);
        if (waker == 0) {
            sleep(seconds);
            while (kill(getppid(), SIGCONT) == 0)
                usleep(10000);
            _exit(1);
        }
        raise(SIGSTOP);
        CHECK(kill(waker, SIGKILL) == 0 && waitpid(waker, NULL, 0) == waker);
    }
    for (int i = 0; i < MESSAGES && !last; i++)
        CHECK(am_send(job.am, job.last, job.id, job.block, SIZE, 0) == AM_OK);
    CHECK(am_quiesce(job.am) == AM_OK);
    CHECK(job.arrived == (last ? MESSAGES * job.last : 0));
    CHECK(leave(&job) == AM_OK);
}

/* The last rank is killed amid traffic. It leaves a child behind, which holds all its sockets. */
static void be_killed(long microseconds)
{
    struct job job = {0};
    join(&job);
    int rank = am_rank(job.am), status = AM_OK;
    pid_t survivor = getpid();
    CHECK(am_broadcast(job.am, NULL, &survivor, sizeof survivor, 0, NULL) == AM_OK);
    CHECK(am_quiesce(job.am) == AM_OK);
    CHECK(am_flush(job.am) == AM_OK);
    if (rank == job.last) {
        pid_t victim = getpid();
        if (fork() == 0) {
            usleep((useconds_t)microseconds);
            kill(victim, SIGKILL);
            while (kill(survivor, 0) == 0)
                usleep(2000);
            _exit(0);
        }
    }
    for (unsigned round = 0; status >= 0; round++)
        status = work(&job, rank == job.last ? 0 : job.last, round);
    CHECK(status == AM_ERR_PEER && am_rank_status(job.am, job.last) == AM_ERR_PEER);
    CHECK(leave(&job) == AM_ERR_PEER);
    puts("survived");
}

struct habits {
    void (*handlers[SIGSYS + 1])(int);
    stack_t signal_stack;
    char **environment;
    size_t variables;
    char code[3][CODE_BYTES]; /* UCX hooks a function by overwriting its start */
};

static void observe(struct habits *habits)
{
    static const char *const hooked[] = {"mmap", "munmap", "brk"};
    for (int number = 1; number <= SIGSYS; number++) {
        struct sigaction action;
        CHECK(sigaction(number, NULL, &action) == 0);
        habits->handlers[number] = action.sa_handler;
    }
    CHECK(sigaltstack(NULL, &habits->signal_stack) == 0);
    habits->environment = environ;
    for (habits->variables = 0; environ[habits->variables];)
        habits->variables++;
    for (size_t i = 0; i < sizeof hooked / sizeof *hooked; i++)
        memcpy(habits->code[i], dlsym(RTLD_DEFAULT, hooked[i]), CODE_BYTES);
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

static void be_a_guest(void)
{
    struct habits before = {0}, after = {0};
    struct job job = {0};
    observe(&before);
    join(&job);
    CHECK(work(&job, job.last - am_rank(job.am), 0) == AM_OK);
    observe(&after);
    CHECK(memcmp(before.handlers, after.handlers, sizeof before.handlers) == 0);
    CHECK(before.signal_stack.ss_sp == after.signal_stack.ss_sp);
    CHECK(before.environment == after.environment && before.variables == after.variables);
    CHECK(memcmp(before.code, after.code, sizeof before.code) == 0);
    await_own_signal();
    if (am_rank(job.am) == 0)
        puts(dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD) ? "with UCX" : "without UCX");
    CHECK(leave(&job) == AM_OK);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    if (strcmp(mode, "guest") == 0)
        be_a_guest();
    else if (argc > 2 && (strcmp(mode, "cut-idle") == 0 || strcmp(mode, "cut-busy") == 0))
        be_cut_off(strcmp(mode, "cut-busy") == 0, argv + 2);
    else if (argc == 3 && strcmp(mode, "stop") == 0)
        be_stopped((unsigned)strtoul(argv[2], NULL, 10));
    else if (argc == 3 && strcmp(mode, "kill") == 0)
        be_killed(strtol(argv[2], NULL, 10));
    else
        fail("usage: ranks guest | cut-idle COMMAND... | cut-busy COMMAND... | stop S | kill US",
             0);
    return 0;
}
