/* AM_WATCHDOG: a stall explains itself, and the job goes on once its cause has gone. */
#include "tests/conformance/launch.h"

#include <string.h>

TestSuite(watchdog, .timeout = 300);

static const char *const ways[][3] = {
    {"send", "in am_send for room to send to rank 1\n", "  backlog for rank 1: "},
    {"counter", "in am_counter_wait for the counter's operations\n",
     "  operations on rank 1: 1 unfinished\n"},
    {"wait", "in am_wait for a message\n", "  backlog in all: 0 bytes\n"},
    {"poll", "in am_poll for a message\n", "  backlog in all: 0 bytes\n"},
    {"barrier", "in am_barrier for other ranks\n",
     "  am_barrier in a team of 2 waits for rank 1\n"},
};
enum { WAYS = sizeof ways / sizeof *ways };

static struct process start_stall(const char *way, const char *settings)
{
    return START(.shell =
                     text("exec env AM_WATCHDOG=1 %s '%s' -n 2 '%s' %s '%s' 2>&1", settings,
                          built("amrun"), built("tests/conformance/stalls"), way, in_temp(way)));
}

static const char *end_stall(const struct process *job, const char *way)
{
    write_temp(way, "");
    struct outcome outcome = finish_command(job);
    assert_status(outcome, 0);
    return outcome.out;
}

static void every_stall_explains_itself(const char *settings)
{
    struct process jobs[WAYS];
    for (int i = 0; i < WAYS; i++)
        jobs[i] = start_stall(ways[i][0], settings);
    for (int i = 0; i < WAYS; i++) {
        const char *first_line = text(" has waited 1 s %s", ways[i][1]);
        await_output(&jobs[i], first_line);
        const char *report = end_stall(&jobs[i], ways[i][0]);
        assert_contains(report, "libam: rank 0 on ");
        assert_contains(report, first_line);
        assert_contains(report, ways[i][2]);
        assert_contains(report, "  held for 'not?served', which is not registered: "
                                "2 messages, the first from rank 1\n");
    }
}

Test(watchdog, explains_stalls_on_shm)
{
    every_stall_explains_itself("AM_TRANSPORT=shm");
}

Test(watchdog, explains_stalls_on_ucx)
{
    need_ucx_transport();
    every_stall_explains_itself("AM_TRANSPORT=ucx AM_UCX_DEVICES=lo UCX_TLS=tcp,self");
}

Test(watchdog, explains_stalls_with_threads)
{
    every_stall_explains_itself("AM_THREADS=shared");
}

Test(watchdog, names_a_handler_that_does_not_return)
{
    const char *handler = "the handler of 'stuck', for a message from rank 0\n";
    struct process alone = start_stall("handler", "");
    struct process with_sender = start_stall("handler-and-sender", "AM_THREADS=shared");
    cr_assert(await_output(&alone, text("has spent 1 s in %s", handler)));
    cr_assert(await_output(&with_sender, text("in am_send for room to send to rank 0\n"
                                              "  another thread keeps this one from polling, in %s",
                                              handler)));
    end_stall(&alone, "handler");
    end_stall(&with_sender, "handler-and-sender");
}

Test(watchdog, repeats_ever_more_rarely)
{
    struct process job = start_stall("wait", "");
    cr_assert(await_output(&job, "has waited 4 s in am_wait"));
    const char *report = end_stall(&job, "wait");
    assert_contains(report, "has waited 2 s in am_wait");
    cr_assert(!strstr(report, "has waited 3 s"), "%s", report);
}

Test(watchdog, a_rank_that_works_is_not_reported)
{
    struct process job = start_stall("work", "");
    cr_assert(await_output(&job, "worked\n"));
    const char *report = end_stall(&job, "work");
    cr_assert(!strstr(report, "in am_wait"), "%s", report);
}
