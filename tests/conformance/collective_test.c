/* Collectives under mismatches, late ranks, other settings and uneven hosts. */
#include "tests/conformance/launch.h"
#include "tests/support/namespaces.h"

TestSuite(collective, .timeout = 600);

#define EVERY_KIND                                                                                 \
    "broadcast", "gather_and_scatter", "allgather_and_allgatherv", "alltoall_and_alltoallv",       \
        "every_length_on_all_ranks_and_on_teams", "the_callers_own_operation",                     \
        "sums_repeat_bit_for_bit_on_every_rank", "operands"

Test(collective, mismatches_fail_on_shm)
{
    CONFORMS(.ranks = 2, .arguments = LIST("--seed", "2", "mismatch"), .env = SHM);
    if (testing_all())
        CONFORMS(.ranks = 5, .arguments = LIST("--seed", "5", "mismatch"), .env = SHM);
}

Test(collective, mismatches_fail_on_ucx)
{
    need_ucx_transport();
    CONFORMS(.ranks = 3, .arguments = LIST("--seed", "3", "--scale", "3", "mismatch"),
             .env = LOOPBACK_TCP);
}

Test(collective, present_ranks_do_their_share)
{
    CONFORMS(.ranks = 8, .arguments = LIST("schedules"), .env = SHM);
    CONFORMS(.ranks = 5, .arguments = LIST("schedules", "-a_late_rank_finds_small_data_waiting"),
             .env = SHM);
}

Test(collective, present_ranks_do_their_share_on_ucx)
{
    need_ucx_transport();
    CONFORMS(.ranks = 4, .arguments = LIST("schedules"), .env = LOOPBACK_TCP);
}

Test(collective, small_ones_take_few_messages)
{
    CONFORMS(.ranks = 16, .arguments = LIST("a_late_rank_finds_small_data_waiting"), .env = SHM);
    CONFORMS(.ranks = 27, .arguments = LIST("small_collectives_send_logarithmically_many_messages"),
             .env = SHM);
}

Test(collective, every_algorithm_is_right_at_every_size)
{
    CONFORMS(.ranks = 11, .arguments = LIST("--scale", "8", EVERY_KIND),
             .env =
                 LIST("AM_COLL_EAGER_SIZE=1K", "AM_COLL_SPLIT_SIZE=1T", "AM_COLL_BRUCK_SIZE=1M"));
    CONFORMS(.ranks = 12, .arguments = LIST("--scale", "8", EVERY_KIND),
             .env = LIST("AM_COLL_EAGER_SIZE=1K", "AM_COLL_WHOLE_SIZE=1K", "AM_COLL_SPLIT_SIZE=64",
                         "AM_COLL_BRUCK_SIZE=0"));
}

static void conforms_on_hosts(const char *layout, const char *leaders)
{
    CONFORMS(.launcher = LIST(ON_LETTERED_HOSTS(layout)),
             .arguments = LIST("--scale", "4", EVERY_KIND),
             .env = LIST("AM_UCX_DEVICES=lo", "UCX_TLS=tcp,self", leaders));
}

Test(collective, ranks_may_be_spread_over_hosts_in_any_way)
{
    heavy();
    need_ucx_transport();
    need_containers();
    conforms_on_hosts("ababab", "AM_COLL_LEADERS=yes");
    conforms_on_hosts("abcabb", "AM_COLL_LEADERS=yes");
    conforms_on_hosts("aab", "AM_COLL_LEADERS=no");
}
