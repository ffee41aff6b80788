/* Traces that the program stops, starts and divides into regions, or that keep only their end. */
#include "am/trace/format.h"
#include "tests/trace/traced.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define RING LIST(TRACING, "AM_TRACE_KEEP=latest", "AM_TRACE_LIMIT=512K")

TestSuite(shaping, .timeout = 120);

/* NULL if the trace has none of that name. */
static const json_t *region(const char *name)
{
    struct outcome outcome = AM_TRACE(TRACE_DIR, "--json");
    assert_status(outcome, 0);
    json_t *regions = json_object_get(json_loads(outcome.out, 0, NULL), "regions"), *one;
    size_t i;
    json_array_foreach (regions, i, one)
        if (strcmp(text_in(one, "name"), name) == 0)
            return one;
    return NULL;
}

Test(shaping, sends_meet_their_own_handlers_across_any_gaps)
{
    for (int seed = 1; seed <= 4; seed++) {
        struct outcome job = RUN(.argv = LIST(OBSERVED, "flicker", text("%d", seed)),
                                 .ranks = 1 + seed % 3, .env = LIST(TRACING));
        assert_status(job, 0);
        struct timeline timeline = checked_timeline(TRACE_DIR);
        double messages = number_after(timeline.outcome.out, "\nmessages:");
        double unmatched = number_after(timeline.outcome.out, "unmatched_messages:");
        cr_assert(messages == number_after(job.out, "recorded:"), "seed %d", seed);
        cr_assert(timeline.arrows > 0 && unmatched > 0 && unmatched < messages, "seed %d", seed);
    }
}

Test(shaping, the_calls_need_no_trace)
{
    assert_status(RUN(.argv = LIST(OBSERVED, "regions")), 0);
    assert_status(RUN(.argv = LIST(OBSERVED, "flicker", "1"), .env = LIST("AM_COUNTERS=1")), 0);
}

Test(shaping, regions_are_added_up_and_drawn_and_a_gap_is_left_out)
{
    struct outcome job = RUN(.argv = LIST(OBSERVED, "regions"), .env = LIST(TRACING));
    assert_status(job, 0);
    struct timeline timeline = checked_timeline(TRACE_DIR);
    double recorded =
        number_after(timeline.outcome.out, "seconds:") - 0.99 * number_after(job.out, "gap:");
    const json_t *step = region("<step>"), *whole = region("whole");
    cr_assert(number_in(step, "count") == 6 && number_in(step, "cut") == 0 && !region("unseen"));
    cr_assert(number_in(whole, "count") == 2 && number_in(whole, "cut") == 2);
    cr_assert(number_in(step, "seconds") > 0.029 &&
              number_in(step, "seconds") < number_in(whole, "seconds"));
    cr_assert(number_in(whole, "seconds") < recorded);
    cr_assert(number_after(timeline.outcome.out, "seconds_in_program:") < recorded);
    assert_contains(timeline.outcome.out, "region_1: whole: ");
    const char *drawn = read_file(in_temp("timeline.json"));
    cr_assert(occurrences(drawn, "\"ph\":\"b\",\"name\":\"<step>\"") == 6);
    cr_assert(occurrences(drawn, "\"ph\":\"e\",\"name\":\"<step>\"") == 6);
    cr_assert(occurrences(drawn, "libam: not recorded") == 1);
    assert_status(AM_TRACE(TRACE_DIR, "--report", in_temp("page.html")), 0);
    assert_contains(read_file(in_temp("page.html")), "<bdi>&#60;step&#62;</bdi>");

    struct outcome tuned = RUN(.argv = LIST(built("am-tune"), "--trace", TRACE_DIR, "--model",
                                            in_source("tests/tune/data/one-host/model")));
    assert_status(tuned, 0);
    cr_assert(number_after(tuned.out, "compute_time:") +
                      number_after(tuned.out, "recorded_communication_time:") <
                  recorded,
              "%s", tuned.out);
    cr_assert(number_after(tuned.out, "waiting_for_late_ranks:") < 0.1, "%s", tuned.out);
}

Test(shaping, a_long_job_keeps_its_latest_events)
{
    struct outcome job = RUN(.argv = LIST(OBSERVED, "long_run", "40000"), .ranks = 2, .env = RING);
    assert_status(job, 0);
    cr_assert_str_empty(job.err);
    cr_assert(size_of(trace_file(0)) == 2 * TRACE_BLOCK_SIZE);
    struct timeline timeline = checked_timeline(TRACE_DIR);
    assert_contains(timeline.outcome.err, "rank 1: only its latest events were kept");
    assert_contains(timeline.outcome.out, "complete_ranks: 2\n");
    cr_assert(timeline.arrows > 8000 && handler_calls(&timeline, "plain", 1) > 4000);
    cr_assert(!region("opening") && number_in(region("middle"), "cut") == 2);
    cr_assert(number_in(region("closing"), "count") == 2);
}

Test(shaping, a_short_job_keeps_everything_in_a_ring)
{
    assert_status(RUN(.argv = LIST(OBSERVED, "long_run", "100"), .env = RING), 0);
    struct timeline timeline = checked_timeline(TRACE_DIR);
    cr_assert(timeline.arrows == 100 && !*timeline.outcome.err && region("opening"));
}

Test(shaping, a_ring_needs_two_blocks)
{
    struct outcome job = RUN(.argv = LIST(OBSERVED, "regions"),
                             .env = LIST(TRACING, "AM_TRACE_KEEP=latest", "AM_TRACE_LIMIT=511K"));
    assert_status(job, 1);
    assert_contains(job.err, "AM_TRACE_KEEP=latest needs 512K");
}

static off_t start_of_records(off_t place)
{
    return place ? place * (off_t)TRACE_BLOCK_SIZE : (off_t)sizeof(struct trace_header);
}

/* The rank may die as it erases the oldest block, so one of the two may be partly zeros. */
Test(shaping, a_ring_ends_with_the_crash)
{
    assert_status(RUN(.argv = LIST(OBSERVED, "long_run", "40000", "die"), .env = RING),
                  128 + SIGKILL);
    struct outcome outcome = AM_TRACE(TRACE_DIR);
    assert_contains(outcome.err, "s on; it did not reach the end of am_finalize");
    assert_contains(outcome.err, "in the handler 'fatal'");
    int fd = open(trace_file(0), O_RDWR), with_the_crash = 0;
    for (off_t place = 0; place < 2; place++) {
        char kept[1000], zeros[sizeof kept] = "";
        cr_assert(pread(fd, kept, sizeof kept, start_of_records(place)) == sizeof kept);
        cr_assert(pwrite(fd, zeros, sizeof kept, start_of_records(place)) == sizeof kept);
        outcome = AM_TRACE(TRACE_DIR);
        assert_status(outcome, 0);
        with_the_crash += strstr(outcome.err, "in the handler 'fatal'") != NULL;
        cr_assert(pwrite(fd, kept, sizeof kept, start_of_records(place)) == sizeof kept);
    }
    cr_assert(with_the_crash == 1 && close(fd) == 0);
}

Test(shaping, damage_to_a_ring_is_noticed)
{
    assert_status(RUN(.argv = LIST(OBSERVED, "long_run", "40000"), .env = RING), 0);
    const char *path = trace_file(0);
    unsigned seed = 1;
    for (int i = 0; i < 48; i++) {
        off_t offset = i % 4 == 0   ? rand_r(&seed) % size_of(path)
                       : i % 4 == 1 ? (off_t)offsetof(struct trace_header, ring_blocks)
                                    : start_of_records(i % 2) + rand_r(&seed) % 20;
        unsigned char bit = (unsigned char)(1U << rand_r(&seed) % 8);
        flip(path, offset, bit);
        is_refused(path, "");
        flip(path, offset, bit);
    }
    assert_status(AM_TRACE(TRACE_DIR), 0);
    cr_assert(truncate(path, TRACE_BLOCK_SIZE) == 0);
    is_refused(path, "cut short");
}
