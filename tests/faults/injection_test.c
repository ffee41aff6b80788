/* Every allocation and system call fails in turn. tour.c has the checks that each rank makes. */
#include "tests/conformance/launch.h"
#include "tests/faults/injector.h"
#include "tests/faults/side_by_side.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

TestSuite(injection, .timeout = 1800);

enum { SITES_MAX = 4096 };

struct campaign {
    bool collectives; /* runs that program in place of the tour */
    int ranks, victim;
    const char *const *env;
    int stride;                   /* tries one site in so many; 0: by the depth of testing */
    const char *sites[SITES_MAX]; /* "NUMBER FUNCTION OFFSET..." */
    int site_count, struck, reported;
};

static struct process start_tour(const struct campaign *campaign, const char *how, const char *what)
{
    const char *program = campaign->collectives ? "tests/faults/collectives" : "tests/faults/tour";
    return START(.argv = LIST(built(program), text("%d", campaign->victim), how, what),
                 .ranks = campaign->ranks, .keep_going = true, .env = campaign->env, .limit = 400);
}

static struct outcome run_whole_tour(const struct campaign *campaign, const char *how,
                                     const char *what)
{
    struct process tour = start_tour(campaign, how, what);
    struct outcome outcome = finish_command(&tour);
    need(outcome.status != CANNOT_INJECT, "libam as a shared library");
    assert_status(outcome, 0);
    cr_assert_eq(occurrences(outcome.out, "whole\n"), campaign->ranks, "%s", outcome.out);
    return outcome;
}

static void list_sites(struct campaign *campaign)
{
    int seen = 0, stride = campaign->stride ? campaign->stride : repeats(10, 2, 1);
    const char *at = run_whole_tour(campaign, "list", "0").out;
    for (; (at = strstr(at, "site ")); seen++) {
        at += strlen("site ");
        if (seen % stride == 0)
            campaign->sites[campaign->site_count++] = text("%.*s", (int)strcspn(at, "\n"), at);
    }
    cr_assert(seen > (campaign->collectives ? 10 : 100), "only %d sites", seen);
}

static struct process start_trial(int index, void *user)
{
    const struct campaign *campaign = user;
    const char *site = campaign->sites[index / 2];
    return start_tour(campaign, index % 2 ? "onward" : "once",
                      text("%.*s", (int)strcspn(site, " "), site));
}

static const char *check_trial(int index, struct outcome outcome, void *user)
{
    struct campaign *campaign = user;
    int failed = occurrences(outcome.out, "failed -");
    campaign->struck += occurrences(outcome.out, "struck\n");
    campaign->reported += failed > 0;
    const char *fault = outcome.status != 0 ? "a rank hung, crashed or leaked"
                        : !failed && occurrences(outcome.out, "whole\n") != campaign->ranks
                            ? "data was lost, and no call said so"
                            : NULL;
    return fault ? text("%s at site %s", fault, campaign->sites[index / 2]) : NULL;
}

#define CAMPAIGN(...) run_campaign(&(struct campaign){__VA_ARGS__})
static void run_campaign(struct campaign *campaign)
{
    list_sites(campaign);
    int trials = 2 * campaign->site_count;
    run_side_by_side(trials, start_trial, check_trial, campaign);
    cr_log_info("%d trials: %d struck, %d ended in a status", trials, campaign->struck,
                campaign->reported);
    /* Whether a site is reached can depend on timing, and some failures have a way round. */
    if (campaign->collectives)
        cr_assert_gt(campaign->reported, 10);
    else
        cr_assert(campaign->struck > trials / 2 && campaign->reported > trials / 4);
}

Test(injection, into_the_first_rank_on_shm)
{
    CAMPAIGN(.ranks = 2, .victim = 0, .env = SHM);
}

Test(injection, into_another_rank_on_shm)
{
    CAMPAIGN(.ranks = 3, .victim = 1, .env = LIST(SHM_SETTINGS, "AM_CMA=no", "AM_RING_SIZE=32K"));
}

Test(injection, with_an_allgather_and_a_progress_thread)
{
    CAMPAIGN(.ranks = 2, .victim = 1,
             .env = LIST(SHM_SETTINGS, "TOUR_ALLGATHER=1", "AM_THREADS=progress"));
}

Test(injection, a_collective_that_fails_on_one_rank_ends_on_all)
{
    CAMPAIGN(.collectives = true, .ranks = 3, .victim = 1, .stride = 1, .env = SHM);
}

/* UCX's own calls are left alone. Each job is slow to start, so it tries fewer sites. */
Test(injection, into_ucx)
{
    heavy();
    need_ucx_transport();
    CAMPAIGN(.ranks = 2, .victim = 1, .stride = testing_long() ? 1 : 10,
             .env = LIST(LOOPBACK_TCP_SETTINGS, "AM_TIMEOUT=5"));
}

Test(injection, a_thousand_cycles_leave_memory_and_descriptors_flat)
{
    run_whole_tour(&(struct campaign){.ranks = 2}, "cycles", testing_long() ? "1000" : "100");
}

/* Or a call that someone adds would never be tried. */
Test(injection, every_system_call_of_the_library_is_covered)
{
    need_program("nm");
    const char *script =
        "calls() { nm -D \"$@\" | sed 's/.* //; s/@.*//' | sort -u; }\n"
        "calls --undefined-only \"$1\" >used; calls --defined-only \"$2\" >covered\n"
        "echo '#include <sys/syscall.h>' | cc -dM -E - | sed -n 's/.* SYS_\\([^ ]*\\) .*/\\1/p' |\n"
        "    sort | comm -12 - used >system\n"
        "grep -q memfd_create system && comm -23 system covered | grep -vxE \"$3\"\n"
        "echo end $?";
    const char *cannot_fail = "clock_gettime|close|getpid|getppid|gettid|getuid|geteuid|shutdown|"
                              "sigaction|time|unlink";
    need(access(built(".libs/libam.so"), F_OK) == 0, "libam as a shared library");
    struct outcome outcome = RUN(.argv = LIST("sh", "-c", script, "sh", built(".libs/libam.so"),
                                              built("tests/faults/tour"), cannot_fail),
                                 .directory = in_temp(""));
    cr_assert_str_eq(outcome.out, "end 1\n", "add to injector.c: %s%s", outcome.out, outcome.err);
    assert_contains(read_file(in_temp("system")), "memfd_create");
}
