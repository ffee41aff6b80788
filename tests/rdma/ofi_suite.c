/*
 * The ofi transport on Soft-RoCE, whose provider demands addresses, its own keys and registered
 * local buffers. Like the rest of guest_suite, these run only in the guest.
 */
#include "tests/conformance/launch.h"

#include <unistd.h>

#define RANKS built("tests/hosts/ranks")
/* Small queues start quickly under emulation. */
#define ON_ADAPTER                                                                                 \
    "AM_TRANSPORT=ofi", "FI_PROVIDER=verbs", "AM_OFI_DEVICE=rxe0,rxe1",                            \
        "FI_OFI_RXM_MSG_RX_SIZE=32", "FI_OFI_RXM_MSG_TX_SIZE=32"

static void require_guest(void)
{
    cr_assert(access("/dev/.job", F_OK) == 0, "run this under tests/rdma/guest.sh");
}

TestSuite(ofi, .init = require_guest, .timeout = 900);

static struct outcome run_on_adapter(const char *const *words)
{
    struct outcome outcome = RUN(.argv = words, .ranks = 2, .env = LIST(ON_ADAPTER), .limit = 120);
    assert_status(outcome, 0);
    return outcome;
}

/* Each case starts libfabric anew, which takes seconds under emulation. */
Test(ofi, messages_and_transfers_conform)
{
    CONFORMS(.ranks = 2, .env = LIST(ON_ADAPTER),
             .arguments = LIST("--scale", "100", "random_traffic",
                               "put_and_get_between_all_kinds_of_memory"));
}

Test(ofi, the_whole_suite_passes)
{
    lengthy();
    CONFORMS(.ranks = 2, .env = LIST(ON_ADAPTER), .limit = 880,
             .arguments = LIST("--scale", "100", "portable"));
}

Test(ofi, one_sided_calls_need_nothing_from_the_target)
{
    run_on_adapter(LIST(RANKS, "puts_and_gets_need_nothing_from_the_target"));
}

Test(ofi, a_stale_key_is_refused_and_touches_nothing)
{
    run_on_adapter(LIST(RANKS, "stale_keys"));
}

Test(ofi, programs_run)
{
    lengthy();
    run_on_adapter(LIST(built("am-bfs"), "--scale", "10", "--roots", "4"));
    run_on_adapter(LIST(built("am-matmul"), "--size", "200"));
    run_on_adapter(LIST(built("tests/shmem/pes")));
}
