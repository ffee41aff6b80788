/* A rank on a host that it shares with other jobs and users. usage: tenant CASE [ARGUMENT]... */
#include "tests/conformance/check.h"

#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Runs as the argument's user, with memory allocated, until the file "done" appears. */
static void serve_as(am_t *am)
{
    uid_t user = (uid_t)number_argument();
    CHECK(setgid(user) == 0 && setuid(user) == 0);
    CHECK(prctl(PR_SET_DUMPABLE, 1) == 0); /* as if that user had started it */
    am = join_job("transport=shm");
    void *base;
    am_mem_t *mem;
    OK(am_mem_alloc(am, MIB, &base, &mem));
    OK(am_barrier(am));
    if (am_rank(am) == 0)
        dprintf(STDOUT_FILENO, "serving %d\n", getpid());
    await_mark("done", am);
    OK(am_finalize(am));
}

static void publish(const char *job, const char *kind, const void *bytes, size_t size)
{
    char draft[64], name[64];
    snprintf(draft, sizeof draft, "%s.draft", job);
    snprintf(name, sizeof name, "%s.%s", job, kind);
    FILE *file = fopen(draft, "w");
    CHECK(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
    CHECK(rename(draft, name) == 0);
}

struct inbox {
    const char *job;
    long arrived;
};

static void check_job(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    struct inbox *inbox = user;
    CHECK(strcmp(msg->data, inbox->job) == 0);
    inbox->arrived++;
}

/* Both jobs have the same ranks and names, and each is alive all through the other's traffic. */
static void run_beside(am_t *am)
{
    enum { MESSAGES = 20000 };
    CHECK(options.arguments[0] && options.arguments[1]);
    const char *job = options.arguments[0], *other = options.arguments[1];
    am = join_job(NULL);
    struct inbox inbox = {job, 0};
    am_id_t id = serve(am, "job", check_job, &inbox);
    void *base;
    am_mem_t *mem;
    const void *key;
    size_t size;
    OK(am_mem_alloc(am, KIB, &base, &mem));
    OK(am_mem_export(mem, &key, &size));
    if (am_rank(am) == 0)
        publish(job, "key", key, size);

    char name[64], foreign[4096];
    snprintf(name, sizeof name, "%s.key", other);
    await_mark(name, am);
    FILE *file = fopen(name, "r");
    CHECK(file);
    size = fread(foreign, 1, sizeof foreign, file);
    fclose(file);
    am_remote_t *remote;
    FAILS(am_mem_import(am, foreign, size, &remote), AM_ERR_ARG);
    ERROR_SAYS("job");

    for (int i = 0; i < MESSAGES; i++)
        OK(am_send(am, next_rank(am), id, job, strlen(job) + 1, 0));
    OK(am_quiesce(am));
    if (am_rank(am) == 0)
        publish(job, "end", "", 0);
    snprintf(name, sizeof name, "%s.end", other);
    await_mark(name, am);
    OK(am_finalize(am));
    EQUAL(inbox.arrived, MESSAGES);
}

static int count_poll(am_t *am, void *polls)
{
    (void)am;
    ++*(long *)polls;
    return 0;
}

/* A rank that kept the core while it waited would poll thousands of times in each barrier. */
static void share_one_core(am_t *am)
{
    enum { BARRIERS = 300 };
    cpu_set_t cpus;
    CHECK(sched_getaffinity(0, sizeof cpus, &cpus) == 0);
    for (int cpu = CPU_SETSIZE - 1; CPU_COUNT(&cpus) > 1; cpu--)
        CPU_CLR(cpu, &cpus);
    CHECK(sched_setaffinity(0, sizeof cpus, &cpus) == 0);
    am = join_job("spin_us=1000000");
    long polls = 0;
    OK(am_set_wait_hook(am, count_poll, &polls));
    for (int i = 0; i < BARRIERS; i++)
        OK(am_barrier(am));
    CHECK(polls > 0);
    BELOW(polls, 500 * BARRIERS);
    OK(am_finalize(am));
}

/* As a program does that confines itself once it has started. */
static void forbid_membarrier_late(am_t *am)
{
    forbid_system_call(SYS_membarrier);
    long arrived = 0;
    char name[16];
    for (int i = 0; i < 200; i++) { /* the table of names grows, and the ranks sleep */
        snprintf(name, sizeof name, "%d", i);
        OK(am_send(am, next_rank(am), serve(am, name, count_message, &arrived), NULL, 0, 0));
        WAIT_UNTIL(am, arrived > i);
    }
    FAILS(am_register(am, name, NULL, NULL, NULL), AM_ERR_SYSTEM);
    ERROR_SAYS("membarrier");
}

static void *work_on(void *am)
{
    pause_ms(400); /* the others look for the dead meanwhile */
    OK(am_finalize(am));
    exit(0);
}

static void outlive_main_thread(am_t *am)
{
    am = join_job(NULL);
    pthread_t thread;
    OK(am_barrier(am));
    if (am_rank(am) != 1) {
        OK(am_finalize(am));
        return;
    }
    EQUAL(pthread_create(&thread, NULL, work_on, am), 0);
    pthread_exit(NULL);
}

int main(int argc, char **argv)
{
    (void)argc;
    static const struct test_case cases[] = {
        CASE(serve_as, .traits = OWN_INIT),
        CASE(run_beside, .traits = OWN_INIT),
        CASE(share_one_core, .traits = OWN_INIT),
        CASE(forbid_membarrier_late, .settings = "spin_us=0"),
        CASE(outlive_main_thread, .traits = OWN_INIT),
        END_OF_CASES,
    };
    return run_named_case(cases, argv);
}
