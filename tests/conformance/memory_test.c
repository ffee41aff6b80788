/* Regions and remotes against the system's limits. memory.c has the ranks' checks. */
#include "tests/conformance/launch.h"
#include "tests/support/namespaces.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

TestSuite(memory, .timeout = 300);

#define RANKS built("tests/conformance/memory")

Test(memory, a_hundred_thousand_allocations_are_shared_by_4_ranks)
{
    /* The smaller number is over the kernel's default for mappings too. */
    const char *count = testing_all() ? "100000" : "20000";
    assert_status(RUN(.argv = LIST(RANKS, "many_live_allocations", count), .ranks = 4, .env = SHM),
                  0);
}

Test(memory, released_memory_does_not_count_against_the_file_size_limit)
{
    assert_status(RUN(.argv = LIST("prlimit", "--fsize=16777216", RANKS, "only_live_memory_counts"),
                      .ranks = 2, .env = SHM),
                  0);
}

Test(memory, the_limit_on_mappings_is_named)
{
    long most = strtol(RUN(.argv = LIST("cat", "/proc/sys/vm/max_map_count")).out, NULL, 10);
    need(most <= 1 << 20, "a vm.max_map_count that can be reached");
    assert_status(RUN(.argv = LIST(RANKS, "the_limit_on_mappings_is_named", text("%ld", most))), 0);
}

static double instructions_for(int regions)
{
    const char *script = "test $PMI_RANK = 0 && exec valgrind -q --tool=callgrind "
                         "--toggle-collect='am_mem_release' --toggle-collect='am_remote_release' "
                         "--callgrind-out-file=counts \"$@\"; exec \"$@\"";
    assert_status(RUN(.argv = LIST("sh", "-c", script, "sh", RANKS, "regions_come_and_go",
                                   text("%d", regions)),
                      .ranks = 2, .env = SHM, .directory = in_temp("")),
                  0);
    cr_assert(unlink(in_temp("idle")) == 0 && unlink(in_temp("counted")) == 0);
    return number_after(read_file(in_temp("counts")), "totals:");
}

Test(memory, a_release_costs_the_same_among_many_regions_and_operations)
{
    need_program("valgrind");
    double few = instructions_for(100) / 100, many = instructions_for(1600) / 1600;
    cr_assert(few > 100 && many < 2 * few, "%.0f instructions each, against %.0f", many, few);
}

Test(memory, sharing_opens_no_link)
{
    need_ucx_transport();
    assert_status(
        RUN(.argv = LIST("prlimit", "--nofile=64", RANKS, "share_with_all_and_use_neighbours"),
            .ranks = 32, .env = LIST(LOOPBACK_TCP_SETTINGS, "AM_CONNECT_LIMIT=4")),
        0);
}

Test(memory, large_allocations_and_rings_use_huge_pages)
{
    for (int ranks = 1; ranks <= 2; ranks++) {
        struct outcome outcome =
            RUN(.argv = LIST(RANKS, "large_memory_is_in_huge_pages"), .ranks = ranks, .env = SHM);
        assert_status(outcome, 0);
        need(!strstr(outcome.out, "no huge pages"), "transparent huge pages");
    }
}

Test(memory, a_tracer_is_named_only_if_the_kernel_refuses_to_copy)
{
    assert_status(RUN(.argv = LIST(RANKS, "count_tracers_named", "0"), .ranks = 3, .env = SHM), 0);
    assert_status(RUN(.argv = LIST(RANKS, "count_tracers_named", "1"), .ranks = 3, .env = SHM), 0);
}

/* The kernel lets none of them open, map or copy another's memory. */
Test(memory, ranks_in_user_namespaces_of_their_own_share_rings)
{
    need_containers();
    CONFORMS(.ranks = 3, .env = SHM,
             .launcher = LIST(built("amrun"), "-n", "3", "unshare", "--map-root-user"),
             .arguments = LIST("--scale", "10", "put_and_get_between_all_kinds_of_memory",
                               "notification_follows_its_bytes",
                               "random_shapes_move_their_blocks_and_nothing_else",
                               "a_peers_stale_key_is_refused", "atomics"));
}

static void flushes_beside(const char *script, const char *undumpable_rank)
{
    assert_status(
        RUN(.argv = LIST("unshare", "--map-user=1", "--map-group=1", built("amrun"), "-n", "2",
                         "sh", "-c", script, "sh", RANKS, "flush_and_stay_away", undumpable_rank),
            .env = SHM, .directory = in_temp("")),
        0);
    cr_assert(unlink(in_temp("arrived")) == 0);
}

Test(memory, what_is_flushed_arrives_though_one_rank_hides_its_memory)
{
    need_containers();
    flushes_beside("test $PMI_RANK = 0 && exec unshare --map-root-user \"$@\"; exec \"$@\"", "-1");
    flushes_beside("test $PMI_RANK = 1 && exec unshare --map-root-user \"$@\"; exec \"$@\"", "-1");
    flushes_beside("exec \"$@\"", "0");
    flushes_beside("exec \"$@\"", "1");
}

Test(memory, permissions_are_found_without_the_query_of_newer_kernels)
{
    CONFORMS(.ranks = 2, .env = SHM, .arguments = LIST("--forbid", "ioctl", "regions"));
}
