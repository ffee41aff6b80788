#include "tests/trace/traced.h"

#include <fcntl.h>
#include <glob.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { DEPTH_MAX = 8 };

const char *trace_file(int rank)
{
    glob_t found;
    cr_assert(glob(text("%s/*-rank-%d.amtrace", TRACE_DIR, rank), 0, NULL, &found) == 0);
    cr_assert(found.gl_pathc == 1);
    const char *path = text("%s", found.gl_pathv[0]);
    globfree(&found);
    return path;
}

const char *text_in(const json_t *object, const char *key)
{
    const char *value = json_string_value(json_object_get(object, key));
    return value ? value : "";
}

double number_in(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static long long ns_in(const json_t *event, const char *key)
{
    return llround(1000 * number_in(event, key));
}

static bool is(const json_t *event, const char *key, const char *value)
{
    return strcmp(text_in(event, key), value) == 0;
}

static const char *place_of(const json_t *event, char place[64])
{
    snprintf(place, 64, "%.0f %lld", number_in(event, "pid"), ns_in(event, "ts"));
    return place;
}

/* Returns the innermost slice that starts at each place. A passing cr_assert is slow in a loop. */
static json_t *check_nesting(const json_t *events)
{
    json_t *slices = json_object(), *event;
    long long ends[DEPTH_MAX], latest = 0;
    size_t i, depth = 0;
    char place[64];
    json_array_foreach (events, i, event) {
        if (is(event, "ph", "M"))
            latest = 0, depth = 0;
        if (!is(event, "ph", "X"))
            continue;
        long long start = ns_in(event, "ts"), end = start + ns_in(event, "dur");
        while (depth && ends[depth - 1] <= start)
            depth--;
        if (start < latest || end <= start || depth == DEPTH_MAX ||
            (depth && end > ends[depth - 1]))
            cr_assert_fail("out of place: %s", json_dumps(event, 0));
        latest = start;
        ends[depth++] = end;
        json_object_set(slices, place_of(event, place), event);
    }
    return slices;
}

static bool joins_send_to_handler(const json_t *slices, const json_t *tail, const json_t *head)
{
    char place[64];
    const json_t *send = json_object_get(slices, place_of(tail, place));
    const json_t *handler = json_object_get(slices, place_of(head, place));
    const json_t *sent = json_object_get(send, "args"), *got = json_object_get(handler, "args");
    double messages = is(send, "name", "batched sends") ? number_in(sent, "messages")
                                                        : is(send, "name", "am_send");
    return is(head, "ph", "f") && is(head, "bp", "e") &&
           number_in(head, "id") == number_in(tail, "id") &&
           ns_in(tail, "ts") < ns_in(head, "ts") && messages > 0 && is(handler, "cat", "handler") &&
           is(handler, "name", text_in(sent, "handler")) &&
           number_in(sent, "bytes") == messages * number_in(got, "bytes") &&
           number_in(sent, "peer") == number_in(head, "pid") &&
           number_in(got, "source") == number_in(tail, "pid");
}

struct timeline checked_timeline(const char *directory)
{
    struct timeline timeline = {.outcome =
                                    AM_TRACE(directory, "--output", in_temp("timeline.json"))};
    assert_status(timeline.outcome, 0);
    json_error_t error;
    json_t *whole = json_load_file(in_temp("timeline.json"), JSON_REJECT_DUPLICATES, &error),
           *event;
    cr_assert(whole, "line %d: %s", error.line, error.text);
    timeline.events = json_object_get(whole, "traceEvents");
    json_t *slices = check_nesting(timeline.events);
    size_t i;
    double sent = 0;
    json_array_foreach (timeline.events, i, event) {
        sent += is(event, "name", "batched sends")
                    ? number_in(json_object_get(event, "args"), "messages")
                    : is(event, "name", "am_send");
        timeline.processes += is(event, "name", "process_name");
        if (!is(event, "ph", "s"))
            continue;
        if (!joins_send_to_handler(slices, event, json_array_get(timeline.events, i + 1)) ||
            number_in(event, "id") != (double)++timeline.arrows)
            cr_assert_fail("a wrong arrow: %s", json_dumps(event, 0));
    }
    cr_assert(sent == number_after(timeline.outcome.out, "\nmessages:"));
    json_decref(slices);
    return timeline;
}

static size_t add_up_handler(const struct timeline *timeline, const char *name, int rank,
                             bool calls)
{
    size_t i, sum = 0;
    json_t *event;
    json_array_foreach (timeline->events, i, event)
        if (is(event, "cat", "handler") && is(event, "name", name) &&
            number_in(event, "pid") == rank)
            sum += calls ? (size_t)number_in(json_object_get(event, "args"), "calls") : 1;
    return sum;
}

size_t handler_calls(const struct timeline *timeline, const char *name, int rank)
{
    return add_up_handler(timeline, name, rank, true);
}

size_t handler_slices(const struct timeline *timeline, const char *name, int rank)
{
    return add_up_handler(timeline, name, rank, false);
}

off_t size_of(const char *path)
{
    struct stat status;
    cr_assert(stat(path, &status) == 0);
    return status.st_size;
}

void flip(const char *path, off_t offset, unsigned char bits)
{
    unsigned char byte = 0;
    int fd = open(path, O_RDWR);
    cr_assert(pread(fd, &byte, 1, offset) >= 0);
    byte ^= bits;
    cr_assert(pwrite(fd, &byte, 1, offset) == 1 && close(fd) == 0);
}

void is_refused(const char *path, const char *cause)
{
    struct outcome outcome = AM_TRACE(TRACE_DIR, "--output", write_temp("earlier.json", "kept"));
    assert_status(outcome, 2);
    assert_contains(outcome.err, path);
    assert_contains(outcome.err, cause);
    cr_assert_str_eq(read_file(in_temp("earlier.json")), "kept");
}
