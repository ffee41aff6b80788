/*
 * The tests that need Soft-RoCE. They change the network, so they run only in the guest:
 *     tests/rdma/guest.sh build/tests/rdma/guest_suite --jobs=1 --verbose --filter 'ports*'
 */
#include "tests/conformance/launch.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define VERBS "AM_TRANSPORT=verbs"
#define MIXED "AM_TRANSPORT=shm,verbs"
#define LAZY "AM_CONNECT_LIMIT=0"
/* Words that start ranks on hosts of per_host ranks each. */
#define PLACED(ranks, per_host) built("amrun"), ON_HOSTS(ranks, per_host)
#define ON_HOSTS(ranks, per_host) "-n", #ranks, in_source("tests/rdma/place.sh"), #per_host
/* Words that hold what follows to a memlock limit, which root would otherwise ignore. */
#define LIMITED(bytes) "prlimit", text("--memlock=%d", bytes), "setpriv", "--bounding-set=-ipc_lock"
#define USUAL_LIMIT (8 << 20)

static void shell(const char *line)
{
    assert_status(RUN(.shell = text("PATH=$PATH:/usr/sbin:/sbin; set -e; %s", line)), 0);
}

static void require_guest(void)
{
    cr_assert(access("/dev/.job", F_OK) == 0, "run this under tests/rdma/guest.sh");
}

static const char *device_counter(const char *name)
{
    return read_file(text("/sys/class/infiniband/rxe1/ports/1/hw_counters/%s", name));
}

static long packets_sent(void)
{
    return strtol(device_counter("sent_pkts"), NULL, 10);
}

static long packets_before;

static void note_packets(void)
{
    require_guest();
    packets_before = packets_sent();
}

static void assert_packets_crossed(long least)
{
    long sent = packets_sent() - packets_before;
    cr_assert(sent >= least, "the device sent only %ld packets", sent);
}

TestSuite(traffic, .init = note_packets, .timeout = 600);
TestSuite(faults, .init = note_packets, .timeout = 600);
TestSuite(keys, .init = require_guest, .timeout = 600);
TestSuite(ports, .init = require_guest, .timeout = 120);

Test(traffic, mismatched_collectives_fail)
{
    CONFORMS(.launcher = LIST(PLACED(2, 1)), .env = LIST(VERBS),
             .arguments = LIST("--scale", "30", "calls_that_send_each_other_nothing_fail",
                               "any_two_different_calls_fail"));
    assert_packets_crossed(100);
}

Test(traffic, conformance)
{
    CONFORMS(.launcher = LIST(LIMITED(1 << 30), PLACED(2, 1)), .env = LIST(VERBS), .limit = 580,
             .arguments = LIST("--scale", "20", "portable"));
    assert_packets_crossed(10000);
}

Test(traffic, conformance_on_mixed_routes)
{
    CONFORMS(.launcher = LIST(PLACED(4, 2)), .env = LIST(MIXED),
             .arguments = LIST("--scale", "50", "core", "atomics", "remote_info_tells_the_truth"));
    assert_packets_crossed(1000);
}

Test(traffic, atomics_on_mixed_routes_with_lazy_connection)
{
    CONFORMS(.launcher = LIST(PLACED(4, 2)), .env = LIST(MIXED, LAZY),
             .arguments = LIST("--scale", "50", "atomics", "remote_info_tells_the_truth"));
    assert_packets_crossed(100);
}

Test(traffic, conformance_with_lazy_connection)
{
    CONFORMS(.launcher = LIST(PLACED(4, 1)), .env = LIST(VERBS, LAZY),
             .arguments = LIST("--scale", "50", "core"));
    assert_packets_crossed(1000);
}

Test(traffic, conformance_of_ucx)
{
    need_ucx_transport();
    /* On Soft-RoCE, UCX 1.13 needs the last two: else it hangs, or may abort as a link closes. */
    CONFORMS(.launcher = LIST(built("amrun"), "-n", "2"),
             .env = LIST("AM_TRANSPORT=ucx", "AM_UCX_DEVICES=rxe1:1", "UCX_TLS=rc_verbs,ud_verbs",
                         "UCX_IB_GID_INDEX=1", "UCX_UD_VERBS_ETH_DGID_CHECK=n",
                         "UCX_IB_ASYNC_EVENTS=n"),
             .arguments = LIST("--scale", "50", "core"));
    assert_packets_crossed(1000);
}

static void run_case(const char *const *words, const char *const *env)
{
    assert_status(RUN(.argv = words, .env = env, .limit = 240), 0);
}

#define RANKS built("tests/rdma/ranks")
#define NETWORK_RANKS built("tests/hosts/ranks")

Test(traffic, a_small_send_is_one_work_request)
{
    /* The settings keep probes and sleeps out of the count. */
    run_case(LIST(PLACED(2, 1), RANKS, "small_sends"),
             LIST(VERBS, "AM_TIMEOUT=1000", "AM_SPIN_US=100000000"));
}

Test(traffic, puts_share_a_read)
{
    run_case(LIST(PLACED(2, 1), RANKS, "puts_share_a_read"), LIST(VERBS));
}

Test(traffic, one_sided_calls_need_nothing_from_the_target)
{
    run_case(LIST(PLACED(4, 2), RANKS, "one_sided_calls_need_nothing_from_the_target"),
             LIST(MIXED));
}

Test(traffic, registered_buffers_are_not_copied_or_registered)
{
    struct outcome outcome =
        RUN(.argv = LIST(PLACED(2, 1), RANKS, "registered_buffers_are_not_copied_or_registered",
                         "put", "get", "put_notify", "send_zc"),
            .env = LIST(VERBS, "AM_SPIN_US=100000000"),
            /* a sleep is a request too */ .limit = 240);
    assert_status(outcome, 0);
    cr_log_info("%s", outcome.out);
}

Test(keys, a_notice_needs_no_round_trip_and_may_release_its_region)
{
    run_case(LIST(PLACED(2, 1), RANKS, "a_notice_may_release_its_region"), LIST(VERBS));
}

Test(keys, a_stale_one_is_refused_and_touches_nothing)
{
    run_case(LIST(PLACED(2, 1), NETWORK_RANKS, "stale_keys"), LIST(VERBS));
}

Test(keys, refused_ones_spoil_nothing_else)
{
    run_case(LIST(PLACED(2, 1), RANKS, "refused_keys_spoil_nothing_else"), LIST(VERBS));
}

Test(keys, a_refusal_needs_no_call_from_the_owner)
{
    run_case(LIST(PLACED(2, 1), RANKS, "a_refusal_needs_no_call_from_the_owner"),
             LIST(VERBS, "AM_TIMEOUT=3"));
}

Test(keys, an_owner_that_dies_after_a_refusal_is_missed)
{
    struct outcome outcome = RUN(.argv = LIST(built("amrun"), "--keep-going", ON_HOSTS(2, 1), RANKS,
                                              "an_owner_that_dies_after_a_refusal_is_missed"),
                                 .env = LIST(VERBS, "AM_TIMEOUT=3"), .limit = 240);
    assert_contains(outcome.out, "survived");
}

Test(keys, partly_read_only_memory_is_served)
{
    run_case(LIST(PLACED(2, 1), RANKS, "partly_read_only_memory_is_served"), LIST(VERBS));
}

Test(traffic, every_kind_of_send_is_counted_and_traced)
{
    run_case(LIST(PLACED(2, 1), built("tests/trace/ranks"), "every_kind"),
             LIST(VERBS, "AM_STATS=1", text("AM_TRACE=%s", in_temp("traces"))));
    assert_contains(RUN(.argv = LIST(built("am-trace"), in_temp("traces"))).out,
                    "messages: 432\nmessage_bytes: 1417294\nunmatched_messages: 0\n");
    assert_packets_crossed(100);
}

Test(traffic, breadth_first_search)
{
    run_case(
        LIST(LIMITED(USUAL_LIMIT), PLACED(4, 2), built("am-bfs"), "--scale", "10", "--roots", "4"),
        LIST(MIXED));
    assert_packets_crossed(100);
}

Test(traffic, matrix_multiply)
{
    run_case(LIST(LIMITED(USUAL_LIMIT), PLACED(4, 2), built("am-matmul"), "--size", "200"),
             LIST(MIXED));
    assert_packets_crossed(50);
}

static const char *dropping(const char *which)
{
    return text("PATH=$PATH:/usr/sbin:/sbin; nft 'add table ip wire; add chain ip wire in { type "
                "filter hook input priority 0; }; add rule ip wire in udp dport 4791 %s drop'",
                which);
}

static void mend_wire(void)
{
    shell("nft 'add table ip wire; delete table ip wire'");
}

Test(faults, killed_ranks_are_reported)
{
    conformance_survives(
        &(struct launch){.ranks = 3,
                         .launcher = LIST(built("amrun"), "--keep-going", ON_HOSTS(3, 1)),
                         .env = LIST(VERBS, "AM_TIMEOUT=3"),
                         .arguments = LIST("--scale", "100")});
}

Test(faults, survivors_recover)
{
    lengthy();
    conformance_recovers(
        &(struct launch){.ranks = 4,
                         .launcher = LIST(built("amrun"), "--keep-going", ON_HOSTS(4, 1)),
                         .env = LIST(VERBS, "AM_TIMEOUT=3"),
                         .arguments = LIST("--scale", "100")});
}

/* One test, so that the minute is not spent idle. */
Test(faults, twenty_kills_beside_a_minute_of_silence)
{
    enum { KILLS = 20, AT_ONCE = 4 };
    int kills = testing_long() ? KILLS : 8;
    struct process silent =
        START(.argv = LIST(PLACED(3, 1), NETWORK_RANKS, "silence", testing_long() ? "60" : "20"),
              .env = LIST(VERBS, "AM_TIMEOUT=10"), .limit = 590);
    struct process jobs[KILLS];
    for (int i = 0; i < kills + AT_ONCE; i++) {
        if (i >= AT_ONCE) {
            struct outcome outcome = finish_command(&jobs[i - AT_ONCE]);
            assert_status(outcome, 128 + SIGKILL);
            assert_contains(outcome.out, "survived ");
        }
        if (i < kills)
            jobs[i] = START(.argv = LIST(built("amrun"), "--keep-going", ON_HOSTS(2, 1),
                                         CONFORMANCE_RANKS, "--scale", "5", "--seed",
                                         text("%d", i + 1), "death_at_a_random_moment"),
                            .env = LIST(VERBS, "AM_TIMEOUT=6"), .limit = 400);
    }
    assert_status(finish_command(&silent), 0);
}

/* Rank 1 is alone on its end of the wire. */
static void assert_cut_is_noticed(const char *name)
{
    const char *cut =
        dropping("ip saddr . ip daddr { 192.0.2.1 . 192.0.2.2, 192.0.2.2 . 192.0.2.1 }");
    struct outcome outcome = RUN(.argv = LIST(PLACED(3, 1), NETWORK_RANKS, name, "sh", "-c", cut),
                                 .env = LIST(VERBS, "AM_TIMEOUT=4"), .limit = 240);
    assert_status(outcome, 0);
    assert_contains(outcome.out, "AM_TIMEOUT");
    cr_log_info("%s", outcome.out);
}

Test(faults, a_cut_is_noticed_on_an_idle_link, .fini = mend_wire)
{
    assert_cut_is_noticed("cut_while_idle");
}

Test(faults, a_cut_is_noticed_with_data_in_flight, .fini = mend_wire)
{
    assert_cut_is_noticed("cut_while_busy");
}

Test(faults, a_child_does_not_keep_its_dead_parent_alive)
{
    struct outcome outcome = RUN(.argv = LIST(built("amrun"), "--keep-going", ON_HOSTS(2, 1),
                                              NETWORK_RANKS, "killed_with_a_child", "1"),
                                 .env = LIST(VERBS, "AM_TIMEOUT=3"), .limit = 60);
    assert_contains(outcome.out, "survived");
}

/* A new device numbers its queue pairs from the start again. */
Test(faults, a_job_ignores_handshakes_for_the_last_owner_of_its_queue_pair)
{
    const char *renew = "PATH=$PATH:/usr/sbin:/sbin; rdma link delete rxe1; "
                        "rdma link add rxe1 type rxe netdev rdma1";
    const char *place = "AM_VERBS_DEVICE=rxe$((PMI_RANK == 2)) exec \"$@\"";
    shell(renew);
    assert_status(
        RUN(.argv = LIST(in_source("tests/hosts/two-jobs.sh"), renew, built("amrun"),
                         "--keep-going", "-n", "4", "sh", "-c", place, "sh", NETWORK_RANKS),
            .env = LIST(VERBS), .directory = in_temp(""), .limit = 240),
        0);
}

Test(faults, sigkill_leaves_no_queue_pair_and_dev_shm_is_not_needed)
{
    const char *script =
        "mount -t tmpfs -o ro,size=4k none /dev/shm; PATH=$PATH:/usr/sbin:/sbin\n"
        "pairs() { rdma resource show qp | grep -c 'type RC'; }\n"
        "\"$@\" | { read -r _ ranks; echo with $(pairs); kill -KILL $ranks; cat; }\n"
        "echo left $(pairs)";
    struct outcome outcome = RUN(.argv = LIST("unshare", "--mount", "sh", "-c", script, "sh",
                                              PLACED(2, 1), CONFORMANCE_RANKS, "work_until_killed"),
                                 .env = LIST(VERBS), .limit = 240);
    assert_contains(outcome.out, "with 6\nleft 0\n");
}

Test(faults, an_unreachable_rank_fails_start_up, .fini = mend_wire)
{
    shell(dropping(""));
    struct outcome outcome =
        RUN(.argv = LIST(PLACED(2, 1), RANKS, "small_sends"), .env = LIST(VERBS, "AM_TIMEOUT=2"));
    assert_status(outcome, 1);
    assert_contains(outcome.err, "did not answer");
    assert_contains(outcome.err, "AM_VERBS_GID");
}

Test(faults, lost_handshakes_are_repeated, .fini = mend_wire)
{
    /* Two in five of the packets whose opcode is that of a datagram. */
    shell(dropping("@th,64,8 0x64 numgen inc mod 5 < 2"));
    CONFORMS(.launcher = LIST(PLACED(4, 1)), .env = LIST(VERBS),
             .arguments = LIST("--scale", "200", "every_pair_and_self"));
}

static void answer_arp(void)
{
    shell("nft 'add table arp slow; delete table arp slow'; ip neigh flush all");
}

/* Only rank 1 has to ask for its peer's MAC address, and its first five requests are lost. */
Test(faults, a_slow_address_resolution_is_no_death, .fini = answer_arp)
{
    shell("ip neigh flush all; ip neigh replace 192.0.2.2 dev rdma0 nud permanent lladdr "
          "$(cat /sys/class/net/rdma1/address); nft 'add table arp slow; add chain arp slow in { "
          "type filter hook input priority 0; }; add rule arp slow in numgen inc mod 1000 < 5 "
          "counter drop'");
    CONFORMS(.launcher = LIST(PLACED(2, 1)), .env = LIST(VERBS),
             .arguments = LIST("--scale", "200", "every_pair_and_self"));
    shell("ip neigh delete 192.0.2.2 dev rdma0; nft list table arp slow | grep -q 'packets 5 '");
}

Test(faults, a_crowd_leaves_a_busy_rank_its_buffers)
{
    const char *refusals = text("%ld", strtol(device_counter("rcvd_rnr_err"), NULL, 10));
    run_case(LIST(LIMITED(USUAL_LIMIT), PLACED(11, 1), RANKS,
                  "a_crowd_leaves_a_busy_rank_its_buffers", refusals),
             LIST(VERBS, "AM_TIMEOUT=6"));
}

Test(faults, strangers_wait_for_a_busy_rank)
{
    run_case(LIST(PLACED(4, 1), RANKS, "strangers_wait_for_a_busy_rank"),
             LIST(VERBS, LAZY, "AM_TIMEOUT=3"));
}

Test(faults, memory_beyond_the_memlock_limit)
{
    run_case(LIST(LIMITED(USUAL_LIMIT), PLACED(2, 1), RANKS, "memory_beyond_the_limit"),
             LIST(VERBS));
}

Test(faults, a_tiny_memlock_limit_is_named)
{
    struct outcome outcome =
        RUN(.argv = LIST(LIMITED(64 << 10), PLACED(2, 1), RANKS, "small_sends"),
            .env = LIST(VERBS));
    assert_status(outcome, 1);
    assert_contains(outcome.err, "limited to 64 KiB");
    assert_contains(outcome.err, "ulimit -l");
}

static void assert_port(const char *const *env, const char *description)
{
    assert_contains(RUN(.argv = LIST(RANKS, "describe"), .env = env).out, description);
}

Test(ports, the_ipv4_gid_is_chosen_unless_a_setting_says_otherwise)
{
    assert_port(LIST("AM_VERBS_DEVICE=rxe1"), "rxe1:1, RoCE v2, GID 1 (::ffff:192.0.2.2)");
    assert_port(LIST("AM_VERBS_DEVICE=rxe0:1", "AM_VERBS_GID=0"), "rxe0:1, RoCE v2, GID 0 (fe80:");
    assert_port(LIST("AM_VERBS_GID=9"), "rxe0:1 has no GID 9");
    assert_port(LIST("AM_VERBS_DEVICE=rxe0:2"), "rxe0 has no port 2");
    assert_port(LIST("AM_VERBS_DEVICE=mlx5_0"), "rxe0 is not mlx5_0");
}

Test(ports, the_nearest_is_chosen)
{
    /* Soft-RoCE is near no core, so libibverbs is shown a copy of sysfs that says otherwise. */
    shell(text("mkdir -p %s; cd %s; ln -s /sys/class/infiniband_verbs .; for n in 0 1; do "
               "mkdir -p infiniband/rxe$n/device; echo $((1 << n)) > "
               "infiniband/rxe$n/device/local_cpus; done",
               in_temp("class"), in_temp("class")));
    for (int cpu = 0; cpu < 2; cpu++)
        assert_contains(RUN(.argv = LIST("taskset", "-c", text("%d", cpu), RANKS, "describe"),
                            .env = LIST(text("SYSFS_PATH=%s", in_temp("."))))
                            .out,
                        text("rxe%d:1, RoCE", cpu));
}

Test(ports, a_hosts_ranks_spread_over_its_adapters)
{
    struct outcome outcome = RUN(.argv = LIST(RANKS, "name_the_device"), .ranks = 4,
                                 .env = LIST(VERBS, "AM_VERBS_DEVICE=rxe0,rxe1:1"));
    assert_status(outcome, 0);
    /* Neighbours differ, and so do the ranks that alternate sockets would put together. */
    const char *first = strstr(outcome.out, "rank 0 has /dev/infiniband/uverbs0") ? "0110" : "1001";
    for (int rank = 0; rank < 4; rank++)
        assert_contains(outcome.out,
                        text("rank %d has /dev/infiniband/uverbs%c", rank, first[rank]));
}

Test(ports, one_outside_the_partition_is_passed_over)
{
    assert_port(LIST("AM_VERBS_PKEY=0x7fff"), ":1, RoCE v2");
    assert_port(LIST("AM_VERBS_PKEY=0x8001"), "rxe0:1 is not in partition 0x8001");
}

Test(ports, every_packet_has_the_traffic_class, .fini = mend_wire)
{
    shell(dropping("ip dscp != 26 counter"));
    CONFORMS(.launcher = LIST(PLACED(2, 1)),
             .env =
                 LIST(VERBS, "AM_VERBS_TRAFFIC_CLASS=106", "AM_VERBS_SL=3", "AM_VERBS_PKEY=0xffff"),
             .arguments = LIST("--scale", "200", "every_pair_and_self"));
    shell("nft list table ip wire | grep -q 'packets 0 '");
}

static void raise_wire(void)
{
    shell("ip link set rdma0 up; until rdma link | grep -c ACTIVE | grep -qx 2; do sleep .1; done");
}

Test(ports, none_is_active, .fini = raise_wire)
{
    shell("ip link set rdma0 down; while rdma link | grep -q ACTIVE; do sleep .1; done");
    struct outcome outcome =
        RUN(.argv = LIST(RANKS, "small_sends"), .ranks = 2, .env = LIST(VERBS));
    assert_status(outcome, 1);
    assert_contains(outcome.err, "no active port");
    assert_contains(outcome.err, "rxe0:1 is down");
}
