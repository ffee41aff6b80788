/* The ucx transport on Soft-RoCE. Like the rest of guest_suite, these run only in the guest. */
#include "tests/conformance/launch.h"

#include <unistd.h>

#define RANKS built("tests/hosts/ranks")
/* These start quickly under emulation, and soon run out. */
#define SMALL_POOLS "UCX_IB_RX_QUEUE_LEN=256", "UCX_IB_RX_BUFS_GROW=256", "UCX_IB_TX_BUFS_GROW=64"
/* On Soft-RoCE, UCX 1.13 needs both checks off: else it hangs, or may abort as a link closes. */
#define ON_ADAPTER                                                                                 \
    "AM_TRANSPORT=ucx", "AM_UCX_DEVICES=rxe1:1", "UCX_TLS=rc_verbs,ud_verbs",                      \
        "UCX_IB_GID_INDEX=1", "UCX_UD_VERBS_ETH_DGID_CHECK=n", "UCX_IB_ASYNC_EVENTS=n",            \
        SMALL_POOLS
#define NFT "PATH=$PATH:/usr/sbin:/sbin; nft "

static void require_guest_and_ucx(void)
{
    cr_assert(access("/dev/.job", F_OK) == 0, "run this under tests/rdma/guest.sh");
    need_ucx_transport();
}

TestSuite(ucx, .init = require_guest_and_ucx, .timeout = 600);

static struct outcome run_on_adapter(int ranks, const char *const *words)
{
    struct outcome outcome =
        RUN(.argv = words, .ranks = ranks, .env = LIST(ON_ADAPTER, "AM_TIMEOUT=8"), .limit = 240);
    assert_status(outcome, 0);
    return outcome;
}

Test(ucx, an_adapter_that_is_not_used_is_not_named_or_trusted)
{
    const char *const *env = LIST("AM_TRANSPORT=ucx", "UCX_TLS=tcp,self");
    assert_contains(RUN(.argv = LIST(built("am-info")), .env = env).out, " on rdma");
    assert_status(RUN(.argv = LIST(RANKS, "stale_keys"), .ranks = 2, .env = env), 0);
}

Test(ucx, a_stale_key_ends_the_link_and_touches_nothing)
{
    run_on_adapter(2, LIST(RANKS, "stale_keys", "by-adapter"));
}

Test(ucx, read_only_memory_takes_gets_and_refuses_writes)
{
    run_on_adapter(2, LIST(CONFORMANCE_RANKS, "read_only_memory_takes_gets_and_refuses_writes",
                           "only_the_read_only_part_of_a_region_refuses_writes"));
}

Test(ucx, one_sided_calls_need_nothing_from_the_target)
{
    run_on_adapter(2, LIST(RANKS, "puts_and_gets_need_nothing_from_the_target"));
}

Test(ucx, a_notice_adds_no_round_trip)
{
    run_on_adapter(2, LIST(RANKS, "a_notice_follows_its_put_at_once"));
}

Test(ucx, registered_buffers_are_not_copied_or_registered)
{
    run_on_adapter(2, LIST(RANKS, "registered_buffers_are_touched_only_by_the_adapter"));
}

Test(ucx, no_registration_goes_stale)
{
    run_on_adapter(2, LIST(RANKS, "memory_that_is_mapped_anew_gives_its_new_bytes"));
}

static const char *dropping(const char *which)
{
    return text(NFT "'add table ip wire; add chain ip wire in { type filter hook input priority 0; "
                    "}; add rule ip wire in %s drop'",
                which);
}

static void mend_wire(void)
{
    assert_status(RUN(.shell = NFT "'add table ip wire; delete table ip wire'"), 0);
}

Test(ucx, a_job_outlives_its_ip_interface, .fini = mend_wire)
{
    run_on_adapter(2, LIST(RANKS, "outlives", "sh", "-c", dropping("meta l4proto tcp")));
}

/* Left to itself, UCX gives up on a stopped rank after 30 s. */
Test(ucx, a_stopped_rank_is_not_dead)
{
    run_on_adapter(3, LIST(RANKS, "silence", testing_long() ? "45" : "12"));
}

Test(ucx, a_killed_rank_is_reported_while_its_keys_are_in_use)
{
    conformance_survives_case(&(struct launch){.ranks = 2, .env = LIST(ON_ADAPTER, "AM_TIMEOUT=8")},
                              "death_fails_unfinished_transfers");
}

/* What one device sends to itself passes no filter, so here each rank has its own. */
Test(ucx, a_cut_is_noticed, .fini = mend_wire)
{
    struct outcome outcome =
        run_on_adapter(2, LIST("sh", "-c", "AM_UCX_DEVICES=rxe$PMI_RANK exec \"$@\"", "sh", RANKS,
                               "cut_in_two", "sh", "-c", dropping("udp dport 4791")));
    assert_contains(outcome.out, "AM_TIMEOUT");
}
