/* The ofi transport on the providers that need no adapter. */
#include "tests/hosts/hosts.h"
#include "tests/support/namespaces.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

TestSuite(ofi, .timeout = 600);

#define TCP "AM_TRANSPORT=shm,ofi", "FI_PROVIDER=tcp"
#define LOOPBACK(provider) "AM_TRANSPORT=ofi", "AM_OFI_DEVICE=lo", ("FI_PROVIDER=" provider)
#define PES built("tests/shmem/pes")

static void run_programs(const char *const *env)
{
    assert_contains(
        RUN(.argv = LIST(TWO_BY_TWO, built("am-bfs"), "--scale", "12", "--roots", "4"), .env = env)
            .out,
        "validation: passed");
    assert_contains(
        RUN(.argv = LIST(TWO_BY_TWO, built("am-matmul"), "--size", "300"), .env = env).out,
        "check: passed");
    assert_contains(RUN(.argv = LIST(THREE_BY_ONE, PES), .env = env).out, "cases passed");
}

Test(ofi, everything_passes_on_tcp_between_hosts)
{
    need_hosts();
    CONFORMS(.launcher = LIST(TWO_BY_TWO), .env = LIST(TCP),
             .arguments = LIST("--scale", "20", "portable"));
    run_programs(LIST(TCP));
}

/* Installs conda-forge's in the build directory, once. Returns the setting that loads it. */
static const char *newer_libfabric(void)
{
    heavy();
    need_program("micromamba");
    const char *prefix = built("conda/libfabric");
    if (access(text("%s/lib/libfabric.so.1", prefix), F_OK) != 0)
        assert_status(RUN(.argv = LIST("micromamba", "create", "--yes", "--quiet", "--root-prefix",
                                       built("conda"), "--prefix", prefix, "--override-channels",
                                       "--channel", "conda-forge", "libfabric>=2.4"),
                          .limit = 300),
                      0);
    return text("LD_LIBRARY_PATH=%s:%s/lib", built(".libs"), prefix);
}

/* The sender repeats what is lost, so am_flush needs a receiver that polls, as these cases have. */
Test(ofi, the_core_cases_pass_on_datagrams_of_a_newer_libfabric)
{
    need_hosts();
    const char *library = newer_libfabric();
    const char *const *env = LIST("AM_TRANSPORT=shm,ofi", "FI_PROVIDER=udp", library);
    CONFORMS(.launcher = LIST(HOSTS, "up", "2", AMRUN("2", "1")), .env = env,
             .arguments = LIST("--scale", "50", "core"));
    run_programs(env);
    conformance_survives_case(&(struct launch){.ranks = 3, .env = LIST(LOOPBACK("udp"), library)},
                              "death_fails_unfinished_transfers");
}

/* Above a size, ofi_rxm's own protocol needs a handshake, so its messages are small. */
Test(ofi, core_cases_pass_on_small_messages_and_links_made_on_first_use)
{
    CONFORMS(.ranks = 4, .arguments = LIST("--scale", "50", "core"),
             .env = LIST(LOOPBACK("tcp;ofi_rxm"), "FI_OFI_RXM_ENABLE_PASSTHRU=0",
                         "AM_CONNECT_LIMIT=0"));
}

Test(ofi, the_providers_own_transfers_and_atomics_work)
{
    need_hosts();
    const char *const *env = LIST(TCP, "AM_OFI_ATOMICS=yes");
    assert_contains(RUN(.argv = LIST(built("am-info")), .env = env).out, "puts, gets and atomics");
    CONFORMS(.launcher = LIST(TWO_BY_TWO), .env = env,
             .arguments = LIST("--scale", "50", "core", "atomics", "fences"));
}

Test(ofi, a_stale_key_is_refused_and_touches_nothing)
{
    for (const char *const *rma = LIST("AM_OFI_RMA=no", "AM_OFI_RMA=yes"); *rma; rma++)
        assert_status(
            RUN(.argv = LIST(RANKS, "stale_keys"), .ranks = 2, .env = LIST(LOOPBACK("tcp"), *rma)),
            0);
}

Test(ofi, survivors_carry_on)
{
    heavy();
    conformance_survives(&(struct launch){
        .ranks = 3, .arguments = LIST("--scale", "20"), .env = LIST(LOOPBACK("tcp"))});
    conformance_survives_case(
        &(struct launch){.ranks = 3, .env = LIST(LOOPBACK("tcp"), "AM_OFI_RMA=yes")},
        "death_fails_unfinished_transfers");
}

Test(ofi, a_cut_is_noticed_and_silence_is_not_a_death)
{
    need_hosts();
    struct process silent =
        START(.argv = LIST(THREE_BY_ONE, RANKS, "silence", "5"), .env = LIST(TCP, "AM_TIMEOUT=2"));
    for (const char *const *name = LIST("cut_while_idle", "cut_while_busy"); *name; name++) {
        struct outcome outcome = RUN(.argv = LIST(THREE_BY_ONE, RANKS, *name, HOSTS, "cut", "1"),
                                     .env = LIST(TCP, "AM_TIMEOUT=3"));
        assert_status(outcome, 0);
        assert_contains(outcome.out, "AM_OFI_DEVICE");
    }
    assert_status(finish_command(&silent), 0);
}

Test(ofi, takes_no_signal_starts_no_thread_and_prints_nothing)
{
    CONFORMS(.ranks = 2, .env = LIST(LOOPBACK("tcp")),
             .arguments = LIST("the_first_init_leaves_signals_binding_and_threads_alone"));
    struct outcome outcome =
        RUN(.argv = LIST(RANKS, "guest"), .ranks = 2, .env = LIST(LOOPBACK("tcp")));
    assert_status(outcome, 0);
    cr_assert_str_eq(outcome.out, "without UCX\n");
    cr_assert_str_empty(outcome.err);
}

static void assert_refused(const char *setting, const char *words)
{
    struct outcome outcome =
        RUN(.argv = LIST("sh", "-c", text("%s exec \"$0\" guest", setting), RANKS), .ranks = 2,
            .env = LIST(LOOPBACK("tcp")));
    assert_status(outcome, 1);
    assert_contains(outcome.err, words);
}

Test(ofi, a_provider_that_cannot_serve_is_told_what_it_lacks)
{
    assert_refused("FI_PROVIDER=shm", "FI_PROVIDER=shm lacks messages between hosts");
    assert_refused("FI_PROVIDER=absent", "FI_PROVIDER=absent lacks reliable datagram endpoints");
    assert_refused("AM_OFI_DEVICE=absent0", "absent0 names no domain; this host has: ");
    assert_refused("AM_OFI_RMA=no AM_OFI_ATOMICS=yes", "AM_OFI_ATOMICS=yes, but");
}

Test(ofi, ranks_on_different_providers_are_refused)
{
    assert_refused(text("export '%s'; test $PMI_RANK = 0 || FI_PROVIDER=udp;", newer_libfabric()),
                   "set FI_PROVIDER to one that all");
}

Test(ofi, udp_is_refused_where_it_corrupts_messages)
{
    const char *out = RUN(.argv = LIST(built("am-info")), .env = LIST(LOOPBACK("tcp"))).out;
    assert_contains(out, "libfabric ");
    char *dot;
    long major = strtol(strstr(out, "libfabric ") + strlen("libfabric "), &dot, 10);
    if (major * 100 + strtol(dot + 1, NULL, 10) < 204)
        assert_refused("FI_PROVIDER=udp", "use libfabric 2.4 or newer");
    else
        assert_status(RUN(.argv = LIST(RANKS, "guest"), .ranks = 2, .env = LIST(LOOPBACK("udp"))),
                      0);
}

/* Runs am-info on two hosts, of which so many show a Slingshot adapter in sysfs. */
static const char *with_slingshot_on(int hosts, const char *provider)
{
    const char *script =
        text("if [ $PMI_RANK -lt %d ]; then mount -t tmpfs none /mnt; mkdir -p /mnt/cxi/cxi0; "
             "cp -a /sys/class/net /mnt; mount --bind /mnt /sys/class; fi; exec \"$0\"",
             hosts);
    struct outcome outcome = RUN(.argv = LIST(HOSTS, "up", "2", AMRUN("2", "1"), "unshare",
                                              "--mount", "sh", "-ec", script, built("am-info")),
                                 .env = LIST(provider));
    assert_status(outcome, 0);
    return outcome.out;
}

Test(ofi, comes_first_where_every_host_has_a_network_that_only_it_drives)
{
    need_hosts();
    need_ucx_transport();
    assert_contains(with_slingshot_on(2, "FI_PROVIDER=tcp"), "routes self=0 ofi=1");
    assert_contains(with_slingshot_on(1, "FI_PROVIDER=tcp"), "routes self=0 ucx=1");
    const char *out = with_slingshot_on(2, "FI_PROVIDER");
    assert_contains(out, "this host has Slingshot, but libfabric offers no cxi provider");
    assert_contains(out, "routes self=0 ucx=1");
}
