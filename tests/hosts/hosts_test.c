/* Jobs that span hosts, with UCX over TCP between network namespaces. */
#include "tests/hosts/hosts.h"

#include <signal.h>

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

/* Runs a job that loses a rank on two hosts, once for each $seed in the arguments. */
static void assert_survivors(int seeds, int ranks, const char *per_host, const char *program,
                             const char *arguments)
{
    const char *script = text("for seed in $(seq %d); do \"$@\" %s; [ $? = %d ] || exit 1; done",
                              seeds, arguments, 128 + SIGKILL);
    struct outcome outcome = RUN(.argv = LIST(HOSTS, "up", "2", "sh", "-c", script, "sh",
                                              AMRUN(text("%d", ranks), per_host), program),
                                 .limit = 500);
    assert_status(outcome, 0);
    cr_assert_eq(occurrences(outcome.out, "survived"), seeds * (ranks - 1), "%s", outcome.err);
}

/* One test, so that the minute is not spent idle. */
Test(hosts, a_hundred_kills_beside_a_minute_of_silence)
{
    need_hosts();
    struct process silent =
        START(.argv = LIST(THREE_BY_ONE, RANKS, "silence", testing_long() ? "60" : "8"),
              .env = LIST("AM_TIMEOUT=2"), .limit = 590);
    /* Ranks 0 and 1 share a host, and rank 2 dies on the other. */
    assert_survivors(testing_long() ? 100 : 24, 3, "2", CONFORMANCE_RANKS,
                     "--seed $seed death_at_a_random_moment");
    assert_survivors(10, 2, "1", RANKS, "killed_with_a_child $seed");
    assert_status(finish_command(&silent), 0);
}

static void assert_cut_is_noticed(const char *name)
{
    need_hosts();
    struct outcome outcome = RUN(.argv = LIST(THREE_BY_ONE, RANKS, name, HOSTS, "cut", "1"),
                                 .env = LIST("AM_TIMEOUT=3"));
    assert_status(outcome, 0);
    assert_contains(outcome.out, "AM_TIMEOUT");
}

Test(hosts, a_cut_is_noticed_on_an_idle_link)
{
    assert_cut_is_noticed("cut_while_idle");
}

Test(hosts, a_cut_is_noticed_with_data_in_flight)
{
    assert_cut_is_noticed("cut_while_busy");
}

/* UCX splits a packet over both links, so one that follows on the fast link overtakes it. */
Test(hosts, order_holds_on_two_links_of_unequal_speed)
{
    need_hosts();
    const char *second_link =
        "PATH=$PATH:/usr/sbin:/sbin\n"
        "ip link add eth1 netns host0 type veth peer name eth1 netns host1\n"
        "for host in 0 1; do\n"
        "    ip -n host$host address add 10.78.0.$((host + 1))/24 dev eth1\n"
        "    ip -n host$host link set eth1 up\n"
        "    tc -n host$host qdisc add dev eth$host root tbf rate 200mbit burst 16k limit 4m\n"
        "done\n"
        "for host in 0 1; do\n"
        "    until ip -n host$host link show eth1 | grep -q 'state UP'; do sleep 0.02; done\n"
        "done";
    CONFORMS(.launcher = LIST(TWO_BY_ONE_AFTER(second_link)),
             .arguments = LIST("--scale", "50", "small_never_overtakes_large", "random_traffic"),
             .env = LIST("AM_UCX_DEVICES=eth0,eth1", "UCX_MAX_EAGER_RAILS=2",
                         "UCX_TCP_TX_SEG_SIZE=8K", "UCX_ZCOPY_THRESH=inf"));
}

Test(hosts, a_job_ignores_packets_for_the_last_owner_of_its_port)
{
    need_hosts();
    /* Refusing the first job's keep-alive socket would warn it off before it has sent anything. */
    const char *hide_the_loss =
        text("%s on 2 nft 'add table ip quiet; add chain ip quiet out { type filter hook output "
             "priority 0; }; add rule ip quiet out tcp flags & rst == rst drop'",
             HOSTS);
    assert_status(RUN(.argv = LIST(HOSTS, "up", "4", in_source("tests/hosts/two-jobs.sh"),
                                   hide_the_loss, AMRUN("4", "1"), RANKS),
                      .env = LIST("UCX_TCP_PORT_RANGE=5000-5001"), .directory = in_temp("")),
                  0);
}

#define FEW_DESCRIPTORS "prlimit", "--nofile=1024"

Test(hosts, thirty_two_pass_the_core_cases)
{
    need_hosts();
    CONFORMS(.launcher = LIST(HOSTS, "up", "32", FEW_DESCRIPTORS, AMRUN("32", "1")),
             .arguments = LIST("--scale", "200", "core"), .limit = 580);
}

Test(hosts, a_silent_peer_costs_no_descriptor_and_under_a_kibibyte)
{
    need_hosts();
    struct outcome few = RUN(.argv = LIST(HOSTS, "up", "8", AMRUN("8", "1"), RANKS, "footprint"));
    struct outcome many =
        RUN(.argv = LIST(HOSTS, "up", "32", AMRUN("32", "1"), RANKS, "footprint"), .limit = 200);
    assert_status(few, 0);
    assert_status(many, 0);
    const char *const *labels =
        LIST("silent descriptors:", "silent bytes:", "linked descriptors:", "linked bytes:");
    const long most_for_a_peer[] = {0, 1023, 3, 64 << 10};
    for (int i = 0; labels[i]; i++) {
        long before = (long)number_after(few.out, labels[i]);
        long after = (long)number_after(many.out, labels[i]);
        cr_log_info("%s %ld on 8 hosts, %ld on 32", labels[i], before, after);
        cr_assert((after - before) / 24 <= most_for_a_peer[i], "%s\n%s", few.out, many.out);
    }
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
