/* Jobs that span hosts, with UCX over TCP between network namespaces. */
#include "tests/conformance/launch.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define HOSTS in_source("tests/hosts/hosts.sh")
#define RANKS built("tests/hosts/ranks")
#define AMRUN(ranks, per_host) built("amrun"), "--keep-going", "-n", ranks, HOSTS, "place", per_host
#define TWO_BY_TWO HOSTS, "up", "2", AMRUN("4", "2")
#define TWO_BY_ONE HOSTS, "up", "2", AMRUN("2", "1")
/* The script finds hosts.sh in $0. */
#define TWO_BY_ONE_AFTER(script)                                                                   \
    HOSTS, "up", "2", "sh", "-ec", text("%s\nexec \"$@\"", script), HOSTS, AMRUN("2", "1")

/* Room for a machine that is busy with other things. */
enum { SLACK_SECONDS = 5 };

static void need_hosts(void)
{
    heavy();
    need(RUN(.argv = LIST(HOSTS, "up", "1", HOSTS, "cut", "0")).status == 0,
         "network namespaces, iproute2 and nftables");
}

TestSuite(hosts, .timeout = 600);

Test(hosts, routes_mix)
{
    need_hosts();
    struct outcome outcome = RUN(.argv = LIST(TWO_BY_TWO, built("am-info")));
    assert_status(outcome, 0);
    assert_contains(outcome.out, "rank 1: host host0");
    assert_contains(outcome.out, "routes shm=0 self=1 ucx=2-3");
    assert_contains(outcome.out, "rank 2: host host1");
    assert_contains(outcome.out, "routes ucx=0-1 self=2 shm=3");
}

Test(hosts, the_suite_passes_on_mixed_routes)
{
    need_hosts();
    CONFORMS(.launcher = LIST(TWO_BY_TWO), .arguments = LIST("--scale", "20", "portable"));
}

Test(hosts, links_connect_on_first_use)
{
    need_hosts();
    CONFORMS(.launcher = LIST(HOSTS, "up", "5", AMRUN("5", "1")),
             .arguments = LIST("--scale", "50", "core"), .env = LIST("AM_CONNECT_LIMIT=0"));
}

Test(hosts, survivors_carry_on)
{
    need_hosts();
    conformance_survives(&(struct launch){.ranks = 4, .launcher = LIST(TWO_BY_TWO)});
}

Test(hosts, bfs_validates)
{
    need_hosts();
    assert_status(RUN(.argv = LIST(TWO_BY_TWO, built("am-bfs"), "--scale", "14", "--roots", "8")),
                  0);
}

Test(hosts, matmul_checks_out)
{
    need_hosts();
    assert_status(RUN(.argv = LIST(TWO_BY_TWO, built("am-matmul"), "--size", "700")), 0);
}

Test(hosts, a_rank_is_killed_at_a_hundred_moments)
{
    need_hosts();
    for (unsigned seed = 0; seed < 100; seed++) {
        const char *microseconds = text("%u", seed * 2654435761U % 20000);
        struct outcome outcome = RUN(.argv = LIST(TWO_BY_ONE, RANKS, "kill", microseconds));
        assert_status(outcome, 128 + SIGKILL);
        cr_assert_str_eq(outcome.out, "survived\n", "%s\n%s", outcome.line, outcome.err);
    }
}

static void assert_cut_is_noticed(const char *mode)
{
    need_hosts();
    struct outcome outcome =
        RUN(.argv = LIST(TWO_BY_ONE, RANKS, mode, HOSTS, "cut", "1"), .env = LIST("AM_TIMEOUT=3"));
    assert_status(outcome, 0);
    assert_contains(outcome.out, "rank 1");
    assert_contains(outcome.out, "AM_TIMEOUT");
    cr_assert(strtod(outcome.out + strlen("after "), NULL) < 3 + SLACK_SECONDS, "%s", outcome.out);
}

Test(hosts, a_cut_is_noticed_on_an_idle_link)
{
    assert_cut_is_noticed("cut-idle");
}

Test(hosts, a_cut_is_noticed_with_data_in_flight)
{
    assert_cut_is_noticed("cut-busy");
}

Test(hosts, a_stopped_rank_with_full_buffers_is_not_dead)
{
    need_hosts();
    assert_status(RUN(.argv = LIST(TWO_BY_ONE, RANKS, "stop", "6"), .env = LIST("AM_TIMEOUT=2")),
                  0);
}

Test(hosts, an_unreachable_rank_fails_init_and_names_the_setting)
{
    need_hosts();
    struct outcome outcome = RUN(.argv = LIST(TWO_BY_ONE_AFTER("\"$0\" cut 1"), RANKS, "guest"),
                                 .env = LIST("AM_TIMEOUT=2"), .limit = 20);
    assert_status(outcome, 1);
    assert_contains(outcome.err, "am_init");
    assert_contains(outcome.err, "10.77.0.2");
    assert_contains(outcome.err, "AM_UCX_DEVICES");
}

/* As a container engine leaves it, with a port as fast as the real interface. */
static const char SAME_BRIDGE_EVERYWHERE[] =
    "for host in 0 1; do \"$0\" on $host sh -ec '\n"
    "    ip link add docker0 up type bridge\n"
    "    ip address add 172.17.0.1/16 dev docker0\n"
    "    ip link add inner master docker0 up type veth peer name outer\n"
    "    ip link set outer up\n"
    "    until ip link show docker0 | grep -q \"state UP\"; do sleep 0.02; done'\n"
    "done";

Test(hosts, a_bridge_with_the_same_address_everywhere_is_passed_over)
{
    need_hosts();
    assert_status(RUN(.argv = LIST(TWO_BY_ONE_AFTER(SAME_BRIDGE_EVERYWHERE), RANKS, "guest")), 0);
}

Test(hosts, choosing_such_a_bridge_fails_at_once_and_names_the_setting)
{
    need_hosts();
    struct outcome outcome =
        RUN(.argv = LIST(TWO_BY_ONE_AFTER(SAME_BRIDGE_EVERYWHERE), RANKS, "guest"),
            .env = LIST("AM_UCX_DEVICES=docker0", "AM_TIMEOUT=600"));
    assert_status(outcome, 1);
    assert_contains(outcome.err, "172.17.0.1 (this host has that address too)");
    assert_contains(outcome.err, "AM_UCX_DEVICES");
}
