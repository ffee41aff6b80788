/* AM_TRACE on real jobs, read back through am-trace. */
#include "tests/support/namespaces.h"
#include "tests/trace/names.h"
#include "tests/trace/traced.h"

#include <glob.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { SENT_OUTSIDE_RUNS = 16, PLAIN_OUTSIDE_RUNS = 12, BLOCK = 256 << 10 };

TestSuite(recording, .timeout = 300);

static void every_message_has_its_arrow(int ranks, const char *unmapped, const char *const *env)
{
    assert_status(RUN(.argv = LIST("env", TRACING, OBSERVED, "every_kind", unmapped),
                      .ranks = ranks, .env = env),
                  0);
    struct timeline timeline = checked_timeline(TRACE_DIR);
    cr_assert_str_empty(timeline.outcome.err);
    size_t arrows = 0;
    for (int rank = 0; rank < ranks; rank++) {
        size_t runs = handler_calls(&timeline, "runs", rank);
        cr_assert(handler_calls(&timeline, "plain", rank) == 112 &&
                  handler_calls(&timeline, "held", rank) == 2 && runs > 0);
        arrows += SENT_OUTSIDE_RUNS + runs + handler_slices(&timeline, "plain", rank) -
                  PLAIN_OUTSIDE_RUNS;
    }
    cr_assert(timeline.processes == (size_t)ranks && timeline.arrows == arrows);
}

Test(recording, on_shared_memory)
{
    every_message_has_its_arrow(3, NULL, NULL);
}

Test(recording, on_memory_that_peers_cannot_reach)
{
    every_message_has_its_arrow(2, "unmapped", LIST("AM_CMA=no"));
}

Test(recording, on_ucx)
{
    need_ucx_transport();
    every_message_has_its_arrow(3, NULL, LOOPBACK_TCP);
}

Test(recording, with_a_progress_thread)
{
    assert_status(RUN(.argv = LIST(OBSERVED, "flood", "2000"), .ranks = 2,
                      .env = LIST(TRACING, "AM_THREADS=progress")),
                  0);
    cr_assert(checked_timeline(TRACE_DIR).arrows == 4000);
}

/* Each case is a job, and some have several threads. */
Test(recording, the_conformance_suite_passes_and_its_traces_open)
{
    heavy();
    CONFORMS(.ranks = 3, .arguments = LIST("--scale", "100", "portable"), .env = LIST(TRACING));
    glob_t found;
    cr_assert(glob(text("%s/*-rank-0.amtrace", TRACE_DIR), 0, NULL, &found) == 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *job = text("%.16s", strrchr(found.gl_pathv[i], '/') + strlen("/job-"));
        assert_status(AM_TRACE(TRACE_DIR, "--job", job), 0);
    }
    globfree(&found);
}

/* Its handlers take runs, and send batches of their own. */
Test(recording, batches_keep_the_timeline_of_a_search_small)
{
    assert_status(RUN(.argv = LIST(built("am-bfs"), "--scale", "10", "--roots", "2"), .ranks = 2,
                      .env = LIST(TRACING)),
                  0);
    struct timeline timeline = checked_timeline(TRACE_DIR);
    assert_contains(timeline.outcome.out, "unmatched_messages: 0\n");
    cr_assert(timeline.arrows > 0 && 2 * (double)json_array_size(timeline.events) <
                                         number_after(timeline.outcome.out, "\nmessages:"));
}

Test(recording, a_run_is_one_event_at_each_end)
{
    enum { EACH = 100000 };
    for (const char *const *size = LIST("8", "100"); *size; size++) {
        assert_status(RUN(.argv = LIST(OBSERVED, "batches", text("%d", EACH), *size), .ranks = 2,
                          .env = LIST(TRACING)),
                      0);
        struct timeline timeline = checked_timeline(TRACE_DIR);
        cr_assert(number_after(timeline.outcome.out, "\nmessages:") == 2 * EACH);
        cr_assert(number_after(timeline.outcome.out, "message_bytes:") ==
                  2 * EACH * number_after(*size, ""));
        cr_assert(number_after(timeline.outcome.out, "events:") < EACH / 10.0, "%s",
                  timeline.outcome.out);
        cr_assert(handler_calls(&timeline, "plain", 1) == EACH / 2 && timeline.arrows > 0);
        assert_contains(timeline.outcome.out, "unmatched_messages: 0\n");
    }
}

/* Queries divide runs at the sender, and short polls and changes of the name at the receiver. */
Test(recording, runs_that_are_divided_still_meet)
{
    assert_status(RUN(.argv = LIST(OBSERVED, "audited", "1"), .ranks = 2,
                      .env = LIST(TRACING, "AM_POLL_US=1")),
                  0);
    assert_contains(checked_timeline(TRACE_DIR).outcome.out, "unmatched_messages: 0\n");
}

Test(recording, with_sends_while_another_thread_is_in_a_handler)
{
    assert_status(
        RUN(.argv = LIST(OBSERVED, "overlapping"), .env = LIST(TRACING, "AM_THREADS=progress")), 0);
    struct timeline timeline = checked_timeline(TRACE_DIR);
    cr_assert(handler_calls(&timeline, "plain", 0) == 100 &&
              handler_calls(&timeline, "slow", 0) == 1);
    assert_contains(timeline.outcome.out, "unmatched_messages: 0\n");
}

Test(recording, names_stay_text)
{
    assert_status(RUN(.argv = LIST(OBSERVED, "odd_names"), .ranks = 2, .env = LIST(TRACING)), 0);
    struct timeline timeline = checked_timeline(TRACE_DIR);
    assert_status(AM_TRACE(TRACE_DIR, "--report", in_temp("page.html")), 0);
    const char *page = read_file(in_temp("page.html"));
    for (size_t i = 0; i < ODD_NAME_COUNT; i++) {
        cr_assert(handler_calls(&timeline, odd_name_list[i].in_timeline, 1) == 1, "name %zu", i);
        assert_contains(page, text("<bdi>%s</bdi>", odd_name_list[i].in_page));
    }
    cr_assert(timeline.arrows == 2 * (ODD_NAME_COUNT + 1));
    cr_assert(!strstr(page, "<script") && !strchr(page, '\033') && !strchr(page, '\xff'));
}

Test(recording, the_report_names_the_late_rank)
{
    assert_status(RUN(.argv = LIST(OBSERVED, "straggle", "1"), .ranks = 3, .env = LIST(TRACING)),
                  0);
    struct outcome outcome = AM_TRACE(TRACE_DIR, "--report", in_temp("page.html"));
    cr_assert(number_after(outcome.out, "latest_rank:") == 1, "%s", outcome.out);
    cr_assert(number_after(outcome.out, "seconds_in_program:") > 0.59);
    cr_assert(number_after(outcome.out, "seconds_in_handlers:") > 0.029);
    assert_contains(outcome.out, "busiest_handler: slow\n");
    const char *page = read_file(in_temp("page.html"));
    assert_contains(page, "<title>rank 2 to rank 0: ");
    assert_contains(page, "<th>late in all\n<tr><td>1<");
}

Test(recording, what_came_before_a_kill_is_readable)
{
    enum { MESSAGES = 20000 }; /* more than a block holds */
    assert_status(RUN(.argv = LIST(OBSERVED, "crash", text("%d", MESSAGES)), .ranks = 2,
                      .env = LIST(TRACING)),
                  128 + SIGKILL);
    struct outcome outcome = AM_TRACE(TRACE_DIR);
    assert_status(outcome, 0);
    cr_assert(number_after(outcome.out, "\nmessages:") == 2 * MESSAGES + 1);
    assert_contains(outcome.out, "unmatched_messages: 0\n");
    assert_contains(outcome.err, "rank 1: it did not reach the end of am_finalize");
    assert_contains(outcome.err, "in the handler 'fatal'");

    assert_status(RUN(.argv = LIST(OBSERVED, "crash", "10"), .ranks = 2, .env = LIST(TRACING)),
                  128 + SIGKILL);
    struct timeline timeline = checked_timeline(TRACE_DIR);
    cr_assert(timeline.arrows == 21 && handler_calls(&timeline, "fatal", 1) == 1);
}

static double peak_kib(const char *messages)
{
    struct outcome outcome =
        RUN(.argv = LIST(OBSERVED, "flood", messages), .ranks = 2, .env = LIST(TRACING));
    assert_status(outcome, 0);
    return number_after(outcome.out, "peak_kib:");
}

Test(recording, memory_is_bounded)
{
    cr_assert(peak_kib("1000000") < peak_kib("50000") + 8192); /* a trace of 16 MB */
}

static void stops_at(struct outcome job, off_t size, const char *cause)
{
    struct stat status;
    assert_status(job, 0);
    assert_contains(job.err, "rank 0 goes on without tracing");
    cr_assert(stat(trace_file(0), &status) == 0 && status.st_size <= size);
    struct outcome outcome = AM_TRACE(TRACE_DIR);
    assert_status(outcome, 0);
    assert_contains(outcome.err, cause);
    cr_assert(number_after(outcome.out, "events:") > (double)size / 16);
}

Test(recording, stops_at_its_limit)
{
    stops_at(
        RUN(.argv = LIST(OBSERVED, "flood", "50000"), .env = LIST(TRACING, "AM_TRACE_LIMIT=600K")),
        2 * BLOCK, "AM_TRACE_LIMIT");
}

Test(recording, stops_short_of_the_ulimit)
{
    need_program("prlimit");
    stops_at(RUN(.argv = LIST("prlimit", "--fsize=400000", OBSERVED, "flood", "50000"),
                 .env = LIST(TRACING)),
             BLOCK, "ulimit -f");
}

/* The small disk vanishes with the job, so what it holds is copied out. */
static struct outcome flood_a_disk(const char *size)
{
    need_containers();
    const char *script = "mkdir \"$1\" && mount -t tmpfs -o size=$3 small \"$1\" && "
                         "AM_TRACE=\"$1\" \"$0\" flood 50000 && cp -r \"$1\" \"$2\"";
    return RUN(.argv =
                   LIST(CONTAINER, "sh", "-c", script, OBSERVED, in_temp("disk"), TRACE_DIR, size));
}

Test(recording, stops_when_the_disk_is_full)
{
    stops_at(flood_a_disk("600k"), 2 * BLOCK, "the disk was full");
}

Test(recording, a_disk_that_is_full_from_the_start_fails_no_job)
{
    struct outcome outcome = flood_a_disk("4k");
    assert_status(outcome, 0);
    assert_contains(outcome.err, "without tracing: No space left");
    assert_contains(AM_TRACE(TRACE_DIR).err, "no file is named");
}

Test(recording, a_directory_is_made_or_the_job_does_not_start)
{
    const char *deep = in_temp(text("a b/%0200d/c/", 0));
    assert_status(RUN(.argv = LIST(OBSERVED, "flood", "1"), .env = LIST(text("AM_TRACE=%s", deep))),
                  0);
    cr_assert(checked_timeline(deep).arrows == 1);
    const char *file = write_temp("file", "");
    struct outcome outcome = RUN(.argv = LIST(OBSERVED, "flood", "1"), .ranks = 2,
                                 .env = LIST(text("AM_TRACE=%s", file)));
    assert_status(outcome, 1);
    assert_contains(outcome.err, text("AM_TRACE: cannot create %s/", file));
}

Test(recording, jobs_in_one_directory_stay_apart)
{
    assert_status(RUN(.argv = LIST(OBSERVED, "flood", "7"), .ranks = 3, .env = LIST(TRACING)), 0);
    const char *first = text("%.16s", AM_TRACE(TRACE_DIR).out + strlen("job: "));
    assert_status(RUN(.argv = LIST(OBSERVED, "flood", "5"), .ranks = 2, .env = LIST(TRACING)), 0);
    struct timeline timeline = checked_timeline(TRACE_DIR);
    cr_assert(timeline.processes == 2 && timeline.arrows == 10);
    assert_contains(timeline.outcome.err, "holds 2 jobs");
    cr_assert(number_after(AM_TRACE(TRACE_DIR, "--job", first).out, "\nmessages:") == 21);
}

static double mark_seconds(const struct timeline *timeline, int rank)
{
    size_t i;
    json_t *event;
    json_array_foreach (timeline->events, i, event)
        if (number_in(event, "pid") == rank &&
            strcmp(text_in(json_object_get(event, "args"), "handler"), "mark") == 0)
            return number_in(event, "ts") / 1e6;
    cr_assert_fail("rank %d has no mark", rank);
    return 0;
}

/* The hosts booted days apart, and their real-time clocks are minutes out, each in its own way. */
Test(recording, hosts_with_wrong_clocks_are_aligned)
{
    const double slack = 0.05;
    const char *hosts = in_source("tests/hosts/hosts.sh");
    const char *script = "REAL_TIME_ERROR=$((PMI_RANK * (1000 - PMI_RANK * 600))) exec unshare "
                         "--time --fork --monotonic $((PMI_RANK * 200000)) \"$0\" relay 200";
    heavy();
    need_ucx_transport();
    need(RUN(.argv = LIST(hosts, "up", "1", "unshare", "--time", "true")).status == 0,
         "network and time namespaces");
    struct outcome job = RUN(.argv = LIST(hosts, "up", "3", built("amrun"), "-n", "3", hosts,
                                          "place", "1", "sh", "-c", script, OBSERVED),
                             .env = LIST(TRACING));
    assert_status(job, 0);
    struct timeline timeline = checked_timeline(TRACE_DIR);
    cr_assert(timeline.arrows == 3 * 201);
    double earliest = -1e9, latest = 1e9; /* what the timeline's zero can truly have been */
    for (int rank = 0; rank < 3; rank++) {
        char *rest = strstr(job.out, text("mark %d ", rank)) + strlen("mark 0 ");
        earliest = fmax(earliest, strtod(rest, &rest) - mark_seconds(&timeline, rank));
        latest = fmin(latest, strtod(rest, NULL) - mark_seconds(&timeline, rank));
    }
    cr_assert(earliest < latest + slack, "the clocks are %f s apart", earliest - latest);
}
