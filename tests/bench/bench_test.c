/* am-bench and its twins: what they run, check and refuse. Nothing here depends on speed. */
#include "tests/support/support.h"

#include <jansson.h>
#include <string.h>

#define BRIEFLY "--json", "--samples", "2", "--iterations", "3"
#define COLLECTIVES                                                                                \
    "barrier", "broadcast", "reduce", "allreduce", "allgather", "alltoall", "ring-latency",        \
        "random-ring-bandwidth", "random-access", "ptrans"
#define PAIRS                                                                                      \
    "latency", "latency-echo", "rate", "rate-two-way", "bandwidth-read", "put-notify", "put",      \
        "get-bandwidth", "fetch-add", "compare-swap", "face-cells", "face-rows", "overlap",        \
        "bare-latency", "bare-rate", "memcpy", "rate-working", "rate-batched",                     \
        "rate-batched-working", "rate-packed", "wire-sends", "wire-notify"

TestSuite(bench, .timeout = 240);

static json_t *results_of(struct outcome outcome)
{
    assert_status(outcome, 0);
    json_t *report = json_loads(outcome.out, 0, NULL);
    cr_assert_eq(json_integer_value(json_object_get(report, "format_version")), 1, "%s",
                 outcome.out);
    return json_object_get(report, "results");
}

/* Every named test has a result, and each sample has its two pings if there is a pair. */
static void assert_sampled(struct outcome outcome, const char *const *names, size_t pings)
{
    size_t index;
    json_t *result;
    json_t *results = results_of(outcome);
    json_array_foreach (results, index, result) {
        json_t *samples = json_object_get(result, "samples");
        cr_assert_eq(json_array_size(samples), 2);
        cr_assert_eq(json_array_size(json_object_get(json_array_get(samples, 1), "ping_ns")),
                     pings);
    }
    for (; *names; names++)
        assert_contains(outcome.out, text("\"test\": \"%s\"", *names));
}

Test(bench, moves_and_checks_awkward_sizes_on_two_and_three_ranks)
{
    for (int ranks = 2; ranks <= 3; ranks++)
        assert_sampled(RUN(.argv = LIST(built("am-bench"), BRIEFLY, "--sizes", "0,8,13,70001",
                                        PAIRS, COLLECTIVES),
                           .ranks = ranks),
                       LIST(PAIRS, COLLECTIVES), 2);
}

Test(bench, runs_collectives_alone)
{
    assert_sampled(RUN(.argv = LIST(built("am-bench"), BRIEFLY, "--sizes", "4K", COLLECTIVES)),
                   LIST(COLLECTIVES), 0);
}

Test(bench, runs_threads_as_ranks)
{
    assert_sampled(
        RUN(.argv = LIST(built("am-bench"), BRIEFLY, "--threads", "2", "rate", "allreduce")),
        LIST("rate", "allreduce"), 2);
}

Test(bench, measures_tails_memory_and_sleep)
{
    assert_sampled(
        RUN(.argv = LIST(built("am-bench"), BRIEFLY, "latency-p50", "flood-growth:64K", "idle-cpu"),
            .ranks = 2),
        LIST("latency-p50", "flood-growth", "idle-cpu"), 2);
}

Test(bench, measures_threads_and_slow_handlers)
{
    for (const char *const *name = LIST("calls-16", "longest-poll", "longest-try"); *name; name++)
        assert_sampled(RUN(.argv = LIST(built("am-bench"), BRIEFLY, *name), .ranks = 2),
                       LIST(*name), 2);
    struct outcome mixed = RUN(.argv = LIST(built("am-bench"), "rate", "calls-2"), .ranks = 2);
    assert_status(mixed, 2);
    assert_contains(mixed.err, "calls-2 uses threads differently");
}

static void assert_twin_runs(const char *launcher, const char *twin)
{
    need(*launcher, twin);
    const char *const *env =
        LIST("OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
             "OMPI_MCA_rmaps_base_oversubscribe=1", "UCX_TLS=sm,self", "UCX_LOG_FILE=stderr");
    assert_sampled(RUN(.argv = LIST(launcher, "-n", "2", built(twin), BRIEFLY, "--sizes",
                                    "0,13,70001", PAIRS, COLLECTIVES),
                       .env = env, .limit = 200),
                   LIST(PAIRS, COLLECTIVES), 2);
    assert_sampled(
        RUN(.argv = LIST(launcher, "-n", "2", built(twin), BRIEFLY, "calls-4"), .env = env),
        LIST("calls-4"), 2);
}

Test(bench, twin_does_the_same_work_in_open_mpi)
{
    assert_twin_runs(OPENMPI_LAUNCHER, "am-bench-openmpi");
}

Test(bench, twin_does_the_same_work_in_mpich)
{
    assert_twin_runs(MPICH_LAUNCHER, "am-bench-mpich");
}

Test(bench, fails_when_the_data_is_wrong)
{
    const char *const *trials = LIST("latency/send:13", "bandwidth/send:70001", "rate-batched/runs",
                                     "ring-latency/send", "put:64", "face-rows", "fetch-add",
                                     "allreduce", "random-access/batched:4K", "longest-poll");
    for (; *trials; trials++) {
        /* The one damaged batched message is neither the first nor the last of its sample. */
        struct outcome outcome = RUN(.argv = LIST(built("tests/bench/faulty-bench"), "--samples",
                                                  "1", "--iterations", "150", *trials),
                                     .ranks = 2);
        assert_status(outcome, 1);
        assert_contains(outcome.err, "received wrong data");
        cr_assert_str_empty(outcome.out);
    }
}

static const char *sizes_run(const char *typed)
{
    size_t index;
    json_t *result;
    json_t *results =
        results_of(RUN(.argv = LIST(built("am-bench"), BRIEFLY, text("MemCpy:%s", typed))));
    const char *sizes = "";
    json_array_foreach (results, index, result)
        sizes = text("%s%lld ", sizes, json_integer_value(json_object_get(result, "size")));
    return sizes;
}

Test(bench, reads_sizes_as_people_type_them)
{
    cr_assert_str_eq(sizes_run("0-16"), "0 1 2 3 4 6 8 12 16 ");
    cr_assert_str_eq(sizes_run("5-13"), "5 6 8 12 13 ");
    cr_assert_str_eq(sizes_run("8B, 4k,2 KiB,1MB"), "8 4096 2048 1048576 ");
}

Test(bench, refuses_bad_usage_once_and_says_why)
{
    static const char *const cases[][2] = {
        {"latncy", "no test is named 'latncy'"},
        {"latency/fast", "latency has no method 'fast'"},
        {"latency:8X", "bad sizes '8X'"},
        {"latency:2G", "up to 1G"},
        {"latency:64-8", "bad sizes"},
        {"barrier:8", "one size only"},
        {"--samples=0", "--samples takes a whole number"},
        {"--partner=2", "below the number of ranks"},
        {"--sizes", "--sizes needs a value"},
        {"--fast", "unknown option '--fast'"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct outcome outcome = RUN(.argv = LIST(built("am-bench"), cases[i][0]), .ranks = 2);
        assert_status(outcome, 2);
        assert_contains(outcome.err, cases[i][1]);
        cr_assert_null(strstr(strstr(outcome.err, cases[i][1]) + 1, cases[i][1]));
    }
    struct outcome alone = RUN(.argv = LIST(built("am-bench"), "latency"));
    assert_status(alone, 2);
    assert_contains(alone.err, "amrun -n 2");
}
