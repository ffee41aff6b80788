/* Large jobs on one host. Costs are counted in bytes, instructions and requests, not timed. */
#include "tests/conformance/launch.h"
#include "tests/launch/launch.h"
#include "tests/support/namespaces.h"

#include <stdlib.h>
#include <string.h>

TestSuite(scale, .timeout = 900);

#define FEW_DESCRIPTORS "prlimit", "--nofile=1024", built("amrun"), "-n"

Test(scale, the_core_cases_pass_on_256_ranks_with_1024_descriptors)
{
    lengthy();
    CONFORMS(.launcher = LIST(FEW_DESCRIPTORS, "256"), .arguments = LIST("--scale", "64", "core"),
             .env = SHM, .limit = 800);
}

struct costs {
    double bytes, instructions;
};

static struct costs measure(int ranks)
{
    const char *counts = in_temp("callgrind");
    const char *script =
        "test $PMI_RANK = 0 && exec valgrind -q --tool=callgrind "
        "--toggle-collect='poll_idly*' --callgrind-out-file=\"$1\" \"$0\"; exec \"$0\"";
    struct outcome outcome = RUN(.argv = LIST(FEW_DESCRIPTORS, text("%d", ranks), "sh", "-c",
                                              script, built("bench/scale"), counts),
                                 .limit = 400);
    assert_status(outcome, 0);
    return (struct costs){number_after(outcome.out, "heap_bytes:") +
                              number_after(outcome.out, "shared_bytes:"),
                          number_after(read_file(counts), "totals:")};
}

Test(scale, a_silent_peer_costs_under_a_kib_and_does_not_slow_an_idle_poll)
{
    heavy();
    need_program("valgrind");
    struct costs few = measure(16), many = measure(256);
    double per_peer = (many.bytes - few.bytes) / (256 - 16);
    cr_assert(per_peer > 0 && per_peer < 1024, "a peer costs %.0f bytes", per_peer);
    cr_assert(few.instructions > 1e6 && many.instructions <= 2 * few.instructions,
              "%.0f instructions, against %.0f", many.instructions, few.instructions);
}

static int requests_to_hydra(int ranks)
{
    struct outcome outcome =
        RUN(.argv = LIST(HYDRA, "-verbose", "-n", text("%d", ranks), joiner()));
    assert_status(outcome, 0);
    return occurrences(outcome.out, "got pmi command (from");
}

Test(scale, requests_to_the_launcher_grow_only_as_the_job_does)
{
    need_program(HYDRA);
    int few = requests_to_hydra(4), many = requests_to_hydra(32);
    cr_assert(few > 4 && many < 10 * few, "%d requests from 4 ranks, %d from 32", few, many);
}

/* Hosts are numbered in the order of their first ranks. */
static void check_placement(const char *hosts)
{
    int ranks = (int)strlen(hosts), count = 0, numbers[128] = {0};
    struct outcome outcome =
        RUN(.argv = LIST(ON_LETTERED_HOSTS(hosts), joiner(), "list-hosts"), .env = LOOPBACK_TCP);
    assert_joined(outcome, ranks, 1);
    const char *expected = "hosts:";
    for (const char *host = hosts; *host; host++) {
        int *number = &numbers[(int)*host];
        *number = *number ? *number : ++count;
        expected = text("%s %c=%d", expected, *host, *number - 1);
    }
    cr_assert_eq(occurrences(outcome.out, text("%s\n", expected)), ranks, "%s", outcome.out);
}

Test(scale, any_placement_survives_being_summarised)
{
    need_ucx_transport();
    need_containers();
    check_placement("aabbbc");
    check_placement("abcabcba");
    unsigned seed = 1;
    for (int round = 0; round < (testing_all() ? 4 : 1); round++) {
        char hosts[8] = "";
        for (size_t rank = 0; rank + 1 < sizeof hosts; rank++)
            hosts[rank] = (char)('a' + rand_r(&seed) % 4);
        check_placement(hosts);
    }
}
