/* What many teams and peers cost, and who is blamed when a job ends untidily. See job.c. */
#include "tests/conformance/launch.h"

TestSuite(job, .timeout = 300);

#define RANKS built("tests/faults/job")
#define HOSTS in_source("tests/hosts/hosts.sh")

static void survive_a_cut_link(const char *hosts, const char *connect_limit)
{
    assert_status(RUN(.argv = LIST(HOSTS, "up", hosts, built("amrun"), "-n", hosts, HOSTS, "place",
                                   "1", RANKS, "one_link_is_cut", HOSTS, "sever", "0", "1"),
                      .env = LIST("AM_TIMEOUT=2", connect_limit)),
                  0);
}

Test(job, one_cut_link_fails_only_the_teams_that_span_it)
{
    heavy();
    need_ucx_transport();
    need(RUN(.argv = LIST(HOSTS, "up", "2", HOSTS, "sever", "0", "1")).status == 0,
         "network namespaces, iproute2 and nftables");
    survive_a_cut_link("3", "AM_CONNECT_LIMIT=64");
    survive_a_cut_link("6", "AM_CONNECT_LIMIT=0");
}

static void finalize_alone(const char *argument)
{
    need_ucx_transport();
    struct outcome outcome = RUN(.argv = LIST(RANKS, "a_finalized_rank_is_not_dead", argument),
                                 .ranks = 8, .env = LOOPBACK_TCP, .directory = in_temp(""));
    assert_status(outcome, 0);
}

Test(job, a_finalized_rank_is_not_dead_to_one_that_has_no_link_to_it)
{
    finalize_alone(NULL);
}

Test(job, nor_is_one_whose_finalize_gave_up_on_the_others)
{
    finalize_alone("gives up");
}

Test(job, large_collectives_need_no_handshake_on_tcp_and_stay_bounded)
{
    need_ucx_transport();
    assert_status(RUN(.argv = LIST(RANKS, "a_root_runs_ahead_by_its_credit"), .ranks = 2,
                      .env = LOOPBACK_TCP),
                  0);
}

static double instructions_for(int count, const char *on_teams)
{
    const char *script = "test $PMI_RANK = 0 && exec valgrind -q --tool=callgrind "
                         "--toggle-collect='counted_*' --callgrind-out-file=counts \"$@\"; "
                         "exec \"$@\"";
    assert_status(RUN(.argv = LIST("sh", "-c", script, "sh", RANKS, "many_collectives",
                                   text("%d", count), on_teams),
                      .ranks = 2, .env = SHM, .directory = in_temp("")),
                  0);
    return number_after(read_file(in_temp("counts")), "totals:") / count;
}

Test(job, a_collective_costs_the_same_among_many_teams_and_collectives)
{
    need_program("valgrind");
    double few = instructions_for(400, "on teams");
    double teams = instructions_for(4000, "on teams"), outstanding = instructions_for(48000, NULL);
    cr_assert(few > 100 && teams < 2 * few && outstanding < few,
              "%.0f instructions each, against %.0f and %.0f", few, teams, outstanding);
}
