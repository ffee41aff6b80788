/* am_stats and its kin, and AM_STATS. The rank program checks the counters' values. */
#include "tests/trace/names.h"
#include "tests/trace/traced.h"

#include <signal.h>

TestSuite(counters, .timeout = 120);

static void passes_in_silence(struct outcome outcome)
{
    assert_status(outcome, 0);
    cr_assert_str_empty(outcome.err);
}

Test(counters, are_off_unless_asked_for)
{
    passes_in_silence(RUN(.argv = LIST(OBSERVED, "uncounted")));
}

Test(counters, are_exact_for_every_kind_of_send)
{
    passes_in_silence(
        RUN(.argv = LIST(OBSERVED, "every_kind"), .ranks = 3, .env = LIST("AM_COUNTERS=1")));
}

Test(counters, give_time_to_the_activity_that_took_it)
{
    passes_in_silence(RUN(.argv = LIST(OBSERVED, "activities"), .env = LIST("AM_COUNTERS=1")));
}

Test(counters, are_exact_in_the_middle_of_runs)
{
    for (int seed = 1; seed <= 6; seed++)
        passes_in_silence(
            RUN(.argv = LIST(OBSERVED, "audited", text("%d", seed)), .ranks = 1 + seed % 3,
                .env = LIST("AM_COUNTERS=1", seed % 2 ? "AM_POLL_US=1" : "AM_THREADS=shared")));
}

Test(counters, are_exact_in_the_middle_of_runs_on_ucx)
{
    need_ucx_transport();
    passes_in_silence(RUN(.argv = LIST("env", "AM_COUNTERS=1", OBSERVED, "audited", "7"),
                          .ranks = 2, .env = LOOPBACK_TCP));
}

Test(counters, sampled_times_go_to_the_activity_that_took_them)
{
    passes_in_silence(RUN(.argv = LIST(OBSERVED, "sampled"), .env = LIST("AM_COUNTERS=1")));
}

Test(counters, follow_a_thread_that_sends_while_a_handler_runs)
{
    passes_in_silence(RUN(.argv = LIST(OBSERVED, "overlapping"),
                          .env = LIST("AM_COUNTERS=1", "AM_THREADS=progress")));
}

Test(counters, tell_stalls_from_refusals)
{
    passes_in_silence(RUN(.argv = LIST(OBSERVED, "stall", in_temp("flag")), .ranks = 2,
                          .env = LIST("AM_COUNTERS=1")));
}

Test(counters, the_summary_names_the_late_rank_and_the_busy_handler)
{
    struct outcome outcome =
        RUN(.argv = LIST(OBSERVED, "straggle", "2"), .ranks = 4, .env = LIST("AM_STATS=1"));
    assert_status(outcome, 0);
    cr_assert_str_empty(outcome.out);
    cr_assert(number_after(outcome.err, "ranks:") == 4);
    cr_assert(number_after(outcome.err, "last to arrive: rank") == 2, "%s", outcome.err);
    assert_contains(outcome.err, "(rank 2 computes most)");
    cr_assert(number_after(outcome.err, "imbalance:") > 100, "%s", outcome.err);
    cr_assert(number_after(outcome.err, "communication:") > 50, "%s", outcome.err);
    cr_assert(number_after(outcome.err, "busiest handlers\n") >= 0.029);
    assert_contains(outcome.err, " 0  slow\n");
    assert_contains(outcome.err, " 20             2000  quick\n");
    assert_contains(outcome.err, " 20  64 to 127 bytes\n");
}

Test(counters, the_summary_is_one_page_however_large_the_job)
{
    struct outcome outcome =
        RUN(.argv = LIST(OBSERVED, "every_kind"), .ranks = 33, .env = LIST("AM_STATS=1"));
    assert_status(outcome, 0);
    assert_contains(outcome.err, text(" %d %16d  runs\n", 33 * 100, 33 * 900));
    cr_assert(occurrences(outcome.err, "\n") <= 60, "%s", outcome.err);
}

Test(counters, the_summary_keeps_names_plain)
{
    struct outcome outcome = RUN(.argv = LIST(OBSERVED, "odd_names"), .env = LIST("AM_STATS=1"));
    assert_status(outcome, 0);
    for (size_t i = 0; i < ODD_NAME_COUNT; i++)
        assert_contains(outcome.err, text("  %s\n", odd_name_list[i].in_summary));
    assert_contains(outcome.err, "nnn...\n");
    for (const char *at = outcome.err; *at; at++)
        if (*at != '\n' && (*at < ' ' || *at > '~'))
            cr_assert_fail("byte %d in %s", *at, outcome.err);
}

Test(counters, all_ranks_must_ask_for_the_summary)
{
    struct outcome outcome =
        RUN(.argv = LIST("sh", "-c", "AM_STATS=$PMI_RANK exec \"$0\" flood", OBSERVED), .ranks = 2);
    assert_status(outcome, 1);
    assert_contains(outcome.err, "AM_STATS");
}

Test(counters, a_death_does_not_hang_the_summary)
{
    struct outcome outcome = RUN(.argv = LIST(OBSERVED, "crash", "10"), .ranks = 3,
                                 .keep_going = true, .env = LIST("AM_STATS=1"));
    assert_status(outcome, 128 + SIGKILL);
    assert_contains(outcome.err, "libam: no job summary");
}
