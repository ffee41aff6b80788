/* AM_RELAY between network namespaces. AM_CONNECT_LIMIT=0 makes even a small job relay. */
#include "tests/hosts/hosts.h"

TestSuite(relay, .timeout = 600);

#define RELAYING "AM_CONNECT_LIMIT=0"

Test(relay, the_cases_pass_on_even_and_uneven_hosts)
{
    need_hosts();
    CONFORMS(.launcher = LIST(TWO_BY_TWO), .env = LIST(RELAYING), .arguments = LIST("relay"));
    CONFORMS(.launcher = LIST(HOSTS, "up", "3", AMRUN("7", "1")), .env = LIST(RELAYING),
             .arguments = LIST("--scale", "5", "--seed", "2", "relay"));
    CONFORMS(.launcher = LIST(HOSTS, "up", "3", AMRUN("5", "2")),
             .env = LIST(RELAYING, "AM_TRANSPORT=ucx", "UCX_TLS=tcp,self", "AM_COUNTERS=1"),
             .arguments = LIST("--scale", "10", "--seed", "3", "relay"));
#ifdef HAVE_OFI
    CONFORMS(.launcher = LIST(TWO_BY_TWO), .arguments = LIST("--scale", "5", "relay"),
             .env = LIST(RELAYING, "AM_TRANSPORT=shm,ofi", "FI_PROVIDER=tcp", "AM_THREADS=shared"));
#endif
}

Test(relay, the_applications_build_and_search_through_relays)
{
    need_hosts();
    struct outcome outcome =
        RUN(.argv = LIST(HOSTS, "up", "2", AMRUN("6", "3"), built("am-bfs"), "--sssp", "--layout",
                         "2d", "--scale", "12", "--roots", "2"),
            .env = LIST(RELAYING));
    assert_status(outcome, 0);
    assert_contains(outcome.out, "validation: passed");
}

static void assert_three_survive(const char *name, const char *argument)
{
    struct outcome outcome =
        RUN(.argv = LIST(TWO_BY_TWO, built("tests/hosts/relay_ranks"), name, argument));
    cr_assert_eq(occurrences(outcome.out, "survived"), 3, "%s: %s", name, outcome.err);
    cr_assert_eq(occurrences(outcome.err, "FAILED"), 0, "%s: %s", name, outcome.err);
}

Test(relay, a_death_is_an_error_and_never_a_silent_loss)
{
    need_hosts();
    assert_three_survive("both_ends_hear_of_a_loss_and_go_on", NULL);
    assert_three_survive("finalize_reports_a_loss_that_nothing_else_did", NULL);
    assert_three_survive("a_failed_quiescence_is_report_enough", NULL);
    assert_three_survive("an_idle_relay_is_replaced", NULL);
    assert_three_survive("a_dead_receiver_is_an_error", NULL);
    assert_three_survive("nothing_runs_from_a_rank_that_was_left_out", NULL);
    assert_three_survive("survivors_finish_relaying_before_they_leave", NULL);
    for (int seed = 1; seed <= repeats(3, 3, 100); seed++)
        assert_three_survive("a_relay_dies_at_a_random_moment", text("%d", seed));
}

Test(relay, a_rank_has_one_link_for_each_other_host)
{
    need_hosts();
    struct outcome outcome = RUN(.argv = LIST(HOSTS, "up", "8", AMRUN("64", "8"),
                                              built("bench/relay"), "--updates", "200000"));
    assert_status(outcome, 0);
    cr_assert_eq(number_after(outcome.out, "network_links: "), 7, "%s", outcome.out);
}
