/* am-trace on traces that are old, damaged, large, or from hosts with bad clocks. */
#include "am/trace/format.h"
#include "tests/support/namespaces.h"
#include "tests/trace/forged.h"
#include "tests/trace/traced.h"

#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define VERSION_1 in_source("tests/trace/version-1")

TestSuite(reading, .timeout = 120);

static void record_two_blocks(void)
{
    assert_status(RUN(.argv = LIST(OBSERVED, "flood", "20000"), .ranks = 2, .env = LIST(TRACING)),
                  0);
}

/* Never record these files again: they stand for what users have kept. */
Test(reading, a_trace_of_version_1_opens)
{
    struct timeline timeline = checked_timeline(VERSION_1);
    cr_assert(timeline.processes == 2 && timeline.arrows == 234);
    cr_assert(handler_calls(&timeline, "plain", 1) == 112);
    cr_assert(number_after(timeline.outcome.out, "complete_ranks:") == 2);
    cr_assert(number_after(timeline.outcome.out, "message_bytes:") == 1417294);
    cr_assert(number_after(timeline.outcome.out, "\ncollectives:") > 0);
}

Test(reading, a_newer_version_is_named)
{
    record_two_blocks();
    flip(trace_file(1), offsetof(struct trace_header, version),
         TRACE_VERSION ^ (TRACE_VERSION + 1));
    is_refused(trace_file(1), text("version %d, from a newer libam", TRACE_VERSION + 1));
}

Test(reading, a_cut_file_is_not_taken_for_a_crash)
{
    record_two_blocks();
    const char *path = trace_file(1);
    const off_t sizes[] = {size_of(path) - 1, TRACE_BLOCK_SIZE + 8, TRACE_BLOCK_SIZE, 5001, 100, 3};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        cr_assert(truncate(path, sizes[i]) == 0);
        is_refused(path, "cut short");
    }
    cr_assert(truncate(path, 0) == 0);
    is_refused(path, "empty");
}

Test(reading, a_flipped_bit_is_noticed_anywhere)
{
    record_two_blocks();
    const char *path = trace_file(1);
    unsigned seed = 1;
    for (int i = 0; i < 60; i++) {
        off_t size = size_of(path), near = rand_r(&seed) % 160;
        off_t offset = i % 3 == 0 ? near : i % 3 == 1 ? size - 1 - near : rand_r(&seed) % size;
        unsigned char bit = (unsigned char)(1U << rand_r(&seed) % 8);
        flip(path, offset, bit);
        is_refused(path, "");
        flip(path, offset, bit);
    }
    assert_status(AM_TRACE(TRACE_DIR), 0);
}

Test(reading, strange_files_are_named)
{
    record_two_blocks();
    const char *path = trace_file(1);
    flip(path, size_of(path) + 7, 1);
    is_refused(path, "data after the last record");
    assert_status(RUN(.argv = LIST("cp", trace_file(0), path)), 0);
    is_refused(path, "it holds rank 0, and so does");
    assert_status(RUN(.argv = LIST("cp", in_source("README.md"), path)), 0);
    is_refused(path, "not a libam trace");
    cr_assert(unlink(path) == 0 && mkdir(path, 0777) == 0);
    is_refused(path, "Is a directory");
}

Test(reading, a_missing_rank_is_named_and_the_rest_is_read)
{
    forge_trace(TRACE_DIR, (struct forgery){4, 1, .laps = 3});
    const char *path = trace_file(2);
    cr_assert(unlink(path) == 0);
    struct timeline timeline = checked_timeline(TRACE_DIR);
    assert_contains(timeline.outcome.err, text("%s is missing", strrchr(path, '/') + 1));
    cr_assert(timeline.arrows == 12 &&
              number_after(timeline.outcome.out, "unmatched_messages:") == 6);
    assert_status(AM_TRACE(TRACE_DIR, "--report", in_temp("page.html")), 0);
    assert_contains(read_file(in_temp("page.html")), "is missing");
}

/* All ranks truly send at one instant. Uncorrected, the drift would come to 40 µs and more. */
Test(reading, clocks_that_are_out_and_drift_are_aligned)
{
    enum { RANKS = 6, LAPS = 200 };
    for (uint64_t seed = 1; seed <= 5; seed++) {
        forge_trace(TRACE_DIR, (struct forgery){RANKS, 2, LAPS, seed});
        struct timeline timeline = checked_timeline(TRACE_DIR);
        cr_assert(timeline.arrows == 2 * RANKS * LAPS);
        double on_rank_0[2 * LAPS], worst_us = 0;
        size_t i, sends = 0;
        json_t *event;
        json_array_foreach (timeline.events, i, event) {
            if (strcmp(text_in(event, "ph"), "s") != 0)
                continue;
            if (sends < 2 * LAPS)
                on_rank_0[sends] = number_in(event, "ts");
            worst_us =
                fmax(worst_us, fabs(number_in(event, "ts") - on_rank_0[sends++ % (2 * LAPS)]));
        }
        cr_assert(worst_us < 4 * FORGED_LATENCY_NS / 1e3, "seed %d: %f us", (int)seed, worst_us);
    }
}

Test(reading, the_report_stays_small_at_1024_ranks)
{
    forge_trace(TRACE_DIR, (struct forgery){1024, 16, .laps = 20});
    struct outcome outcome = AM_TRACE(TRACE_DIR, "--report", in_temp("page.html"), "--json");
    assert_status(outcome, 0);
    json_t *results = json_loads(outcome.out, 0, NULL);
    cr_assert(number_in(results, "messages") == 1024 * 40 && number_in(results, "ranks") == 1024);
    const char *page = read_file(in_temp("page.html"));
    assert_contains(page, "ranks 1008–1023 to ranks 0–15: 10.0 KiB");
    assert_contains(page, "% waiting");
    cr_assert(strlen(page) < 2 << 20 && !strstr(page, "src=") && !strstr(page, "href="));
}

Test(reading, the_timeline_can_be_cut)
{
    forge_trace(TRACE_DIR, (struct forgery){3, 3, .laps = 10});
    const char *path = in_temp("cut.json");
    assert_status(AM_TRACE(TRACE_DIR, "--output", path, "--from", "0.0025", "--to", "0.0045"), 0);
    struct timeline cut = {.events = json_object_get(json_load_file(path, 0, NULL), "traceEvents")};
    cr_assert(handler_calls(&cut, "halo", 1) == 4);
}

static void fails(struct outcome outcome, int status, const char *message)
{
    assert_status(outcome, status);
    assert_contains(outcome.err, message);
}

Test(reading, bad_usage_is_explained)
{
    const char *out = in_temp("out");
    fails(RUN(.argv = LIST(built("am-trace"))), 2, "give one directory");
    fails(AM_TRACE(in_temp("absent")), 2, "absent: No such file");
    fails(AM_TRACE(in_source("README.md")), 2, "give the directory");
    fails(AM_TRACE(in_source("docs")), 2, "run a job with AM_TRACE");
    fails(AM_TRACE(VERSION_1, "--job", "12"), 2, "no job has the id '12'");
    fails(AM_TRACE(VERSION_1, "--output", out, "--from", "1,5"), 2, "'1,5' is not a number");
    fails(AM_TRACE(VERSION_1, "--output", out, "--from", "2", "--to", "1"), 2, "later than");
    fails(AM_TRACE(VERSION_1, "--list", "--report", out), 2, "--list reads no job");
    fails(AM_TRACE(in_source("docs"), "--list"), 2, "run a job with AM_TRACE");
    fails(AM_TRACE(VERSION_1, "--to", "1"), 2, "need --output");
    fails(AM_TRACE(VERSION_1, "--output", out, "--report", out), 2, "both name");
    fails(AM_TRACE(VERSION_1, "--output", in_temp("both"), "--report", in_temp("./both")), 2,
          "both name");
    assert_contains(read_file(in_temp("both")), "traceEvents");
    fails(AM_TRACE(VERSION_1, "--output", in_temp("a.amtrace")), 2, "names a trace");
    fails(AM_TRACE(VERSION_1, "--output", "/dev/full"), 1, "/dev/full: No space left");
    fails(AM_TRACE(VERSION_1, "--report", in_temp("no/page.html")), 1, "cannot write");
}

Test(reading, a_failed_write_leaves_the_older_file)
{
    need_program("prlimit");
    const char *old = write_temp("result", "older");
    for (const char *const *option = LIST("--output", "--report"); *option; option++) {
        /* Standard error is a file too, so the limit leaves room for the message. */
        fails(RUN(.argv =
                      LIST("prlimit", "--fsize=1000", built("am-trace"), VERSION_1, *option, old)),
              1, "File too large");
        cr_assert_str_eq(read_file(old), "older");
    }
    cr_assert_str_eq(RUN(.argv = LIST("ls", in_temp(""))).out, "result\n");
}

Test(reading, outputs_heed_links_and_permissions)
{
    const char *link = in_temp("link"), *page = in_temp("page");
    cr_assert(symlink(page, link) == 0);
    assert_status(AM_TRACE(VERSION_1, "--output", link), 0);
    assert_contains(read_file(page), "traceEvents");
    assert_status(AM_TRACE(VERSION_1, "--report", link), 0);
    assert_contains(read_file(page), "<html");

    /* In a user namespace that maps nobody, root too is bound by the modes. */
    need_containers();
    const char *const *write_timeline =
        LIST("unshare", "--user", built("am-trace"), VERSION_1, "--output", page);
    cr_assert(chmod(page, 0400) == 0);
    fails(RUN(.argv = write_timeline), 1, "Permission denied");
    assert_contains(read_file(page), "<html");
    cr_assert(chmod(page, 0600) == 0 && chmod(in_temp(""), 0500) == 0);
    struct outcome outcome = RUN(.argv = write_timeline);
    cr_assert(chmod(in_temp(""), 0700) == 0);
    assert_status(outcome, 0);
    assert_contains(read_file(page), "traceEvents");
}

Test(reading, outputs_that_cannot_be_renamed_into_place_are_written)
{
    const char *longest = in_temp(text("%0255d", 0));
    assert_status(AM_TRACE(VERSION_1, "--output", longest), 0);
    assert_contains(read_file(longest), "traceEvents");

    need_containers();
    const char *mounted = write_temp("mounted", text("%0200000d", 0));
    assert_status(RUN(.argv = LIST("unshare", "--map-root-user", "--mount", "sh", "-c",
                                   "mount --bind \"$0\" \"$0\" && exec \"$@\" \"$0\"", mounted,
                                   built("am-trace"), VERSION_1, "--output")),
                  0);
    cr_assert(strcmp(read_file(mounted), read_file(longest)) == 0);
    cr_assert_eq(occurrences(RUN(.argv = LIST("ls", in_temp(""))).out, "\n"), 2);
}
