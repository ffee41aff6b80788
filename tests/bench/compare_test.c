/* bench/compare.py: its arithmetic on samples written here, and short real runs. */
#include "tests/support/support.h"

#include <jansson.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define COMPARE(...)                                                                               \
    RUN(.argv = LIST(BENCH_PYTHON, "-B", in_source("bench/compare.py"), "--build", BUILD_DIR,      \
                     __VA_ARGS__),                                                                 \
        .limit = 200)

TestSuite(compare, .timeout = 240);

/* Two equal samples, both taken between these pings. */
static const char *series(const char *program, const char *test, const char *method, int size,
                          int value, int ping_before, int ping_after)
{
    return text("{\"program\": \"%s\", \"setting\": \"one host\", \"test\": \"%s\", "
                "\"method\": \"%s\", \"size\": %d, \"unit\": \"%s\", \"values\": [%d, %d], "
                "\"pings\": [[%d, %d], [%d, %d]]}",
                program, test, method, size, strcmp(test, "latency") ? "M/s" : "ns", value, value,
                ping_before, ping_after, ping_before, ping_after);
}

static const char *latency(const char *program, const char *method, int value, int ping)
{
    return series(program, "latency", method, 8, value, ping, ping);
}

static const char *results_file(const char *const *all_series)
{
    const char *list = *all_series;
    while (*++all_series)
        list = text("%s, %s", list, *all_series);
    return write_temp(
        "results.json",
        text(
            "{\"format\": \"libam benchmark results\", \"format_version\": 1, \"date\": \"today\","
            "\"machine\": {\"Processor\": \"<script>|\"}, \"versions\": {}, \"missing\": [],"
            "\"commands\": [\"a <b> & c\"], \"failures\": [], \"measures\": [\"latency\", \"rate\","
            "\"cliff\", \"sweep-latency\", \"sweep-bandwidth-read\"], \"series\": [%s]}",
            list));
}

static json_t *field(struct outcome outcome, const char *measure, const char *key)
{
    assert_status(outcome, 0);
    json_t *value =
        json_object_get(json_object_get(json_loads(outcome.out, 0, NULL), measure), key);
    cr_assert_not_null(value, "no %s of %s in %s", key, measure, outcome.out);
    return value;
}

static void assert_score(struct outcome outcome, const char *measure, double expected)
{
    double score = json_number_value(field(outcome, measure, "score"));
    cr_assert(fabs(score - expected) < 1e-9, "%s is %g, not %g", measure, score, expected);
}

Test(compare, takes_the_best_peer_and_method)
{
    const char *file = results_file(LIST(
        latency("libam", "send", 100, 70), latency("libam", "registered", 10, 70),
        latency("MPICH", "blocking", 300, 70), latency("MPICH", "persistent", 120, 72),
        latency("Open MPI", "blocking", 200, 75), series("libam", "rate", "send", 8, 120, 70, 70),
        series("MPICH", "rate", "posted", 8, 10, 70, 70),
        series("Open MPI", "rate", "posted", 8, 5, 70, 70)));
    struct outcome outcome = COMPARE("--render", file, "--json", "latency,Rate");
    assert_score(outcome, "latency", 1.2);
    cr_assert(json_is_false(field(outcome, "latency", "met")));
    assert_score(outcome, "rate", 12);
    cr_assert(json_is_true(field(outcome, "rate", "met")));
    assert_contains(COMPARE("--render", file, "latency").out, "MISSED");
}

Test(compare, pairs_only_samples_of_one_ping_regime)
{
    const char *file = results_file(LIST(
        latency("libam", "send", 30, 25), latency("libam", "send", 31, 25),
        latency("libam", "send", 32, 25), latency("libam", "send", 100, 70),
        series("libam", "latency", "send", 8, 999, 70, 320), latency("MPICH", "blocking", 200, 75),
        latency("MPICH", "blocking", 900, 320), series("libam", "rate", "send", 8, 200, 25, 25),
        series("MPICH", "rate", "posted", 8, 2, 320, 320)));
    struct outcome outcome = COMPARE("--render", file, "--json", "latency", "rate");
    assert_score(outcome, "latency", 2);
    cr_assert(json_is_null(field(outcome, "rate", "score")));
    cr_assert(json_is_true(field(outcome, "rate", "unpaired")));
    outcome = COMPARE("--render", file, "--json", "--ping", "25", "latency");
    cr_assert(json_is_null(field(outcome, "latency", "score")));
}

/* The busier regime has enough samples for a figure, but the other has enough of both sides. */
Test(compare, prefers_a_regime_without_gaps)
{
    const char *near = latency("libam", "send", 100, 70), *far = latency("libam", "send", 400, 320);
    const char *peer_far = latency("MPICH", "blocking", 600, 320);
    const char *file = results_file(LIST(near, near, near, near, far, far, peer_far, peer_far,
                                         latency("MPICH", "blocking", 200, 70)));
    assert_score(COMPARE("--render", file, "--json", "latency"), "latency", 1.5);
}

static double placed_score(struct outcome outcome, const char *measure, const char *placement)
{
    return json_number_value(json_object_get(field(outcome, measure, placement), "score"));
}

Test(compare, reports_each_placement_and_names_one_that_did_not_occur)
{
    const char *ours = latency("libam", "send", 100, 70);
    const char *theirs = latency("MPICH", "blocking", 200, 75);
    const char *file = results_file(LIST(ours, theirs, latency("libam", "send", 400, 320),
                                         latency("MPICH", "blocking", 500, 300)));
    struct outcome outcome = COMPARE("--render", file, "--json", "latency");
    cr_assert_float_eq(placed_score(outcome, "latency", "near"), 2, 1e-9);
    cr_assert_float_eq(placed_score(outcome, "latency", "distant"), 1.25, 1e-9);
    outcome = COMPARE("--render", file, "latency");
    assert_contains(outcome.out, "met     near");
    assert_contains(outcome.out, "MISSED  distant");
    assert_contains(COMPARE("--render", results_file(LIST(ours, theirs)), "latency").out,
                    "Nothing was compared on distant cores");
}

Test(compare, finds_the_worst_size_and_the_cliff)
{
    const char *file = results_file(LIST(
        latency("libam", "send", 100, 70), series("libam", "latency", "send", 12, 250, 70, 70),
        series("libam", "latency", "send", 16, 260, 70, 70), latency("MPICH", "blocking", 200, 70),
        series("MPICH", "latency", "blocking", 12, 200, 70, 70),
        series("MPICH", "latency", "blocking", 16, 400, 70, 70)));
    struct outcome outcome = COMPARE("--render", file, "--json", "sweeps");
    assert_score(outcome, "sweep-latency", 0.8);
    assert_score(outcome, "cliff", 2.5);
}

/* What tracing adds is a difference of two times, which noise can take below zero. */
Test(compare, renders_saved_samples_that_are_negative)
{
    const char *file =
        results_file(LIST(latency("libam", "send", 100, 70), latency("MPICH", "blocking", 200, 70),
                          series("libam", "traced-event", "burst", 8, -3, 70, 70)));
    assert_score(COMPARE("--render", file, "--json", "latency"), "latency", 2);
}

Test(compare, writes_a_self_contained_page_and_the_manual)
{
    need(RUN(.argv = LIST(BENCH_PYTHON, "-c", "import matplotlib")).status == 0, "matplotlib");
    const char *file =
        results_file(LIST(latency("libam", "send", 100, 70), latency("MPICH", "blocking", 200, 70),
                          series("libam", "rate", "send", 8, 20, 70, 70),
                          series("MPICH", "rate", "posted", 8, 10, 70, 70)));
    cr_assert_eq(mkdir(in_temp("docs"), 0700), 0);
    const char *manual =
        write_temp("docs/performance.md", read_file(in_source("docs/performance.md")));
    const char *readme = write_temp("README.md", read_file(in_source("README.md")));
    assert_status(COMPARE("--render", file, "--docs", in_temp("docs")), 0);
    const char *page = read_file(in_temp("results.html"));
    assert_contains(page, "<svg");
    assert_contains(page, "2.00x");
    assert_contains(page, "a &lt;b&gt; &amp; c");
    cr_assert(!strstr(page, "<script") && !strstr(page, "src=") && !strstr(page, "href=\"http"));
    const char *row = "| 8-byte latency | MPICH | **2.00x** (100 ns / 200 ns) | not sampled |";
    assert_contains(read_file(manual), text("%s ≥ 1.3x |", row));
    assert_contains(read_file(manual), "## Method");
    assert_contains(read_file(manual), "(20.0 M/s / 10.0 M/s) | not sampled | ≥ 10x, missed |");
    assert_contains(read_file(readme), row);
    assert_contains(read_file(readme), "Nothing was compared on distant cores");
    assert_contains(read_file(in_temp("docs/performance.svg")), "</svg>");

    write_temp("README.md", "# libam\n");
    struct outcome outcome = COMPARE("--docs", in_temp("docs"));
    assert_status(outcome, 2);
    assert_contains(outcome.err, "README.md has lost the comments");
}

/* So many rounds would outlast this test. */
Test(compare, stops_repeating_when_the_time_is_up)
{
    assert_status(COMPARE("--rounds", "10000", "--seconds", "1", "--output", in_temp("run.json"),
                          "latency-ring"),
                  0);
    assert_contains(read_file(in_temp("run.json")), "the time allowed fewer rounds of core");
}

Test(compare, refuses_bad_input_and_says_why)
{
    static const char *const files[][2] = {
        {"{\"format\": \"libam bench", "cut short"},
        {"[1, 2]", "not a results file"},
        {"{\"format\": \"libam benchmark results\", \"format_version\": 2}", "format version 2"},
        {"{\"format\": \"libam benchmark results\", \"format_version\": 1}", "lacks 'date'"},
    };
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        struct outcome outcome = COMPARE("--render", write_temp("bad.json", files[i][0]));
        assert_status(outcome, 2);
        assert_contains(outcome.err, files[i][1]);
    }
    struct outcome outcome = COMPARE("latncy");
    assert_status(outcome, 2);
    assert_contains(outcome.err, "did you mean latency?");
    outcome = COMPARE("--gap", in_temp("absent"), "bfs-gap");
    assert_status(outcome, 2);
    assert_contains(outcome.err, "is not a program");
}

Test(compare, reports_a_failing_peer_and_keeps_the_rest)
{
    need(*MPICH_LAUNCHER, "MPICH");
    struct outcome outcome =
        COMPARE("--rounds", "1", "--openmpi", "", "--mpich", "false", "barrier");
    assert_status(outcome, 1);
    assert_contains(outcome.err, "ended with status 1");
    assert_contains(outcome.out, "no peer");
    assert_contains(outcome.out, "Left out: Open MPI");
}

/* The launcher's rank is in a session of its own and holds the output open, as Hydra's would. */
Test(compare, ends_a_hung_peer_and_its_ranks)
{
    need(*MPICH_LAUNCHER, "MPICH");
    const char *launcher = write_temp(
        "hangs", text("#!/bin/sh\nsetsid sleep 100 &\necho $! >'%s'\nwait\n", in_temp("rank")));
    cr_assert_eq(chmod(launcher, 0700), 0);
    struct outcome outcome = COMPARE("--rounds", "1", "--patience", "2", "--openmpi", "", "--mpich",
                                     launcher, "barrier");
    assert_status(outcome, 1);
    assert_contains(outcome.err, "took more than 2 s");
    cr_assert_eq(kill((pid_t)strtol(read_file(in_temp("rank")), NULL, 10), 0), -1);
}

/* A busy machine can only add to the count, and no operation is answered in less than two. */
Test(compare, counts_crossings_of_a_long_wire)
{
    struct outcome outcome = COMPARE("--openmpi", "", "--mpich", "", "--json", "wire-get");
    need(!json_is_null(field(outcome, "wire-get", "score")), "ucx, namespaces and /dev/net/tun");
    cr_assert_geq(json_number_value(field(outcome, "wire-get", "score")), 2);
}

/* Callgrind counts rather than times, so load cannot fail this. */
Test(compare, counts_no_system_call_or_allocation_for_each_send)
{
    need_program("valgrind");
    struct outcome outcome = COMPARE("--json", "instructions", "system-calls", "allocations");
    cr_assert_gt(json_number_value(field(outcome, "instructions", "score")), 10);
    /* Only the periodic check for dead ranks makes any. */
    cr_assert_lt(json_number_value(field(outcome, "system-calls", "score")), 0.5);
    cr_assert_lt(json_number_value(field(outcome, "allocations", "score")), 0.5);
}
