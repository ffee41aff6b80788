/* Events are printed as they are met: a tree of jansson values would dwarf the trace. */
#include "tools/trace/timeline.h"

#include "cli/report.h"
#include "tools/trace/findings.h"
#include "tools/trace/tables.h"

#include <inttypes.h>
#include <stdlib.h>

/* Microseconds, exactly. */
#define TIME "%" PRId64 ".%03" PRId64
#define MICROSECONDS(ns) (ns) / 1000, (ns) % 1000

#define CROWD_GAP_NS 10000 /* sends that are further apart stay apart */

struct timeline {
    FILE *out;
    const struct trace *trace;
    int64_t from, to;
    char **names; /* as JSON */
    int rank;
    uint64_t arrows;
};

/* Takes the value. */
static char *as_json(json_t *value)
{
    char *text = must_have(json_dumps(value, JSON_ENCODE_ANY));
    json_decref(value);
    return text;
}

static bool is_shown(const struct timeline *timeline, const struct trace_event *event)
{
    return event->end >= timeline->from && event->start <= timeline->to;
}

/* Leaves the event open. */
static void begin_event(const struct timeline *timeline, const char *phase, const char *name,
                        const char *category, int rank, int64_t time)
{
    fprintf(timeline->out,
            ",\n{\"ph\":\"%s\",\"name\":%s,\"cat\":\"%s\",\"pid\":%d,\"tid\":%d,\"ts\":" TIME,
            phase, name, category, rank, rank, MICROSECONDS(time));
}

/* Leaves its arguments open. */
static void begin_slice(const struct timeline *timeline, const char *name, const char *category,
                        int64_t start, int64_t end)
{
    begin_event(timeline, "X", name, category, timeline->rank, start);
    fprintf(timeline->out, ",\"dur\":" TIME ",\"args\":{", MICROSECONDS(end - start));
}

static void write_arrow(struct timeline *timeline, const struct trace_event *message)
{
    const struct trace_event *handler =
        &timeline->trace->ranks[message->peer].events[message->match];
    if (!is_shown(timeline, message) || !is_shown(timeline, handler))
        return;
    timeline->arrows++;
    begin_event(timeline, "s", "\"message\"", "message", timeline->rank, message->start);
    fprintf(timeline->out, ",\"id\":%" PRIu64 "}", timeline->arrows);
    begin_event(timeline, "f", "\"message\"", "message", (int)message->peer, handler->start);
    fprintf(timeline->out, ",\"id\":%" PRIu64 ",\"bp\":\"e\"}", timeline->arrows);
}

static void write_send(const struct timeline *timeline, const struct trace_event *event,
                       int64_t end)
{
    static const char *const names[] = {[TRACE_MESSAGE] = "\"am_send\"",
                                        [TRACE_PUT] = "\"am_put\"",
                                        [TRACE_GET] = "\"am_get\"",
                                        [TRACE_ATOMIC] = "\"am_atomic\"",
                                        [TRACE_PART] = "\"part of a collective\""};
    begin_slice(timeline, event->count > 1 ? "\"batched sends\"" : names[event->kind], "send",
                event->start, end);
    if (event->count > 1)
        fprintf(timeline->out, "\"messages\":%" PRIu32 ",", event->count);
    if (event->kind == TRACE_MESSAGE)
        fprintf(timeline->out, "\"handler\":%s,%s", timeline->names[event->name],
                event->batched ? "\"batched\":true," : "");
    fprintf(timeline->out, "\"peer\":%" PRIu32 ",\"bytes\":%" PRIu64 "}}", event->peer,
            event->count * event->size);
}

/* With a counter, collectives overlap calls and each other, so they lie on a track of their own. */
static void write_collective(const struct timeline *timeline, const struct trace_event *event)
{
    const char *name = timeline->names[event->name];
    begin_event(timeline, "b", name, "collective", timeline->rank, event->start);
    fprintf(timeline->out,
            ",\"id2\":{\"local\":\"%" PRIu32 "\"},\"args\":{\"members\":%" PRIu32
            ",\"last to arrive\":%d}}",
            event->peer, event->count, timeline->trace->collectives[event->peer].last_rank);
    begin_event(timeline, "e", name, "collective", timeline->rank, event->end);
    fprintf(timeline->out, ",\"id2\":{\"local\":\"%" PRIu32 "\"}}", event->peer);
}

/* Regions may overlap anything, so they lie on tracks of their own too. */
static void write_regions(const struct timeline *timeline, const struct trace_rank *rank)
{
    for (size_t i = 0; i < rank->region_count; i++) {
        const struct trace_region *region = &rank->regions[i];
        if (region->end < timeline->from || region->start > timeline->to)
            continue;
        const char *name = timeline->names[region->name];
        begin_event(timeline, "b", name, "region", timeline->rank, region->start);
        fprintf(timeline->out, ",\"id2\":{\"local\":\"region %zu\"},\"args\":{%s}}", i,
                region->cut ? "\"cut\":true" : "");
        begin_event(timeline, "e", name, "region", timeline->rank, region->end);
        fprintf(timeline->out, ",\"id2\":{\"local\":\"region %zu\"}}", i);
    }
}

static void write_slice(const struct timeline *timeline, const struct trace_event *event)
{
    if (event->kind == TRACE_HANDLER) {
        begin_slice(timeline, timeline->names[event->name], "handler", event->start, event->end);
        fprintf(timeline->out,
                "\"source\":%" PRIu32 ",\"bytes\":%" PRIu64 ",\"messages\":%" PRIu32
                ",\"calls\":%" PRIu64 "%s",
                event->peer, event->size, event->count, trace_handler_calls(event),
                event->unfinished ? "," : "");
    } else {
        char name[32];
        snprintf(name, sizeof name, "\"libam: %s\"",
                 event->kind == TRACE_CALL  ? activity_names[event->activity]
                 : event->kind == TRACE_GAP ? "not recorded"
                                            : "idle polls");
        begin_slice(timeline, name, "library", event->start, event->end);
    }
    fputs(event->unfinished ? "\"unfinished\":true}}" : "}}", timeline->out);
}

/* Where several events sent a run, its handler has one arrow, which starts at the last. */
static bool is_within_run(const struct timeline *timeline, const struct trace_event *event)
{
    const struct trace_rank *ranks = timeline->trace->ranks;
    return event->kind == TRACE_MESSAGE && event->match != TRACE_NONE &&
           ranks[event->peer].events[event->match].match != event - ranks[timeline->rank].events;
}

/* Version 1 has such events in millions, so those that follow each other closely share a slice. */
struct crowd {
    int64_t start, end;
    uint64_t messages, bytes;
    bool of_calls; /* otherwise they are sent within one handler, or between two */
};

static void end_crowd(const struct timeline *timeline, struct crowd *crowd)
{
    if (!crowd->messages)
        return;
    begin_slice(timeline, "\"batched sends\"", "send", crowd->start, crowd->end);
    fprintf(timeline->out, "\"messages\":%" PRIu64 ",\"bytes\":%" PRIu64 "}}", crowd->messages,
            crowd->bytes);
    crowd->messages = crowd->bytes = 0;
}

static void write_rank(const struct timeline *timeline, const struct trace_rank *rank)
{
    struct crowd crowd = {0};
    int64_t handler_end = 0;
    for (size_t i = 0; i < rank->event_count; i++) {
        const struct trace_event *event = &rank->events[i];
        if (!is_shown(timeline, event))
            continue;
        /* A call that starts with a send is one slice, not two. */
        bool is_call = event->kind == TRACE_CALL && event->activity == AM_IN_SENDS &&
                       i + 1 < rank->event_count && event[1].kind >= TRACE_MESSAGE &&
                       event[1].start == event->start;
        int64_t end = is_call ? event->end : event->start + 1;
        event += is_call;
        i += is_call;
        bool crowded = is_within_run(timeline, event);
        if (!crowded || is_call != crowd.of_calls || event->start > crowd.end + CROWD_GAP_NS ||
            (crowd.start < handler_end && end > handler_end))
            end_crowd(timeline, &crowd);
        if (crowded)
            crowd = (struct crowd){crowd.messages ? crowd.start : event->start, end,
                                   crowd.messages + event->count,
                                   crowd.bytes + event->count * event->size, is_call};
        else if (event->kind >= TRACE_MESSAGE)
            write_send(timeline, event, end);
        else if (event->kind == TRACE_COLLECTIVE)
            write_collective(timeline, event);
        else
            write_slice(timeline, event);
        if (event->kind == TRACE_HANDLER)
            handler_end = event->end;
    }
    end_crowd(timeline, &crowd);
}

static void write_metadata(FILE *out, const char *separator, const char *name, int rank,
                           json_t *arguments)
{
    char *text = as_json(json_pack("{ss ss si si so}", "ph", "M", "name", name, "pid", rank, "tid",
                                   rank, "args", arguments));
    fprintf(out, "%s\n%s", separator, text);
    free(text);
}

void write_timeline(FILE *out, const struct trace *trace, int64_t from, int64_t to)
{
    struct timeline timeline = {out, trace, from, to, new_array(trace->name_count, sizeof(char *)),
                                0,   0};
    for (size_t i = 0; i < trace->name_count; i++)
        timeline.names[i] = as_json(json_string(trace->names[i]));
    fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[", out);
    for (int i = 0; i < trace->size && !ferror(out); i++) {
        const struct trace_rank *rank = &trace->ranks[i];
        report_progress("writing rank %d of %d", i, trace->size);
        write_metadata(
            out, i ? "," : "", "process_name", i,
            json_pack("{so}", "name",
                      rank->launcher_rank < 0 || rank->launcher_rank == i
                          ? json_sprintf("rank %d", i)
                          : json_sprintf("rank %d (launcher's rank %d)", i, rank->launcher_rank)));
        write_metadata(out, ",", "process_sort_index", i, json_pack("{si}", "sort_index", i));
        write_metadata(out, ",", "thread_name", i,
                       json_pack("{ss}", "name", rank->host_name ? rank->host_name : "no trace"));
        timeline.rank = i;
        write_rank(&timeline, rank);
        write_regions(&timeline, rank);
    }
    /* Last, since Perfetto ties an arrow to a slice of the same instant only if that came first. */
    for (timeline.rank = 0; timeline.rank < trace->size && !ferror(out); timeline.rank++) {
        const struct trace_rank *rank = &trace->ranks[timeline.rank];
        report_progress("writing the arrows of rank %d of %d", timeline.rank, trace->size);
        for (size_t i = 0; i < rank->event_count; i++)
            if (rank->events[i].kind == TRACE_MESSAGE && rank->events[i].match != TRACE_NONE &&
                !is_within_run(&timeline, &rank->events[i]))
                write_arrow(&timeline, &rank->events[i]);
    }
    fputs("\n]}\n", out);
    for (size_t i = 0; i < trace->name_count; i++)
        free(timeline.names[i]);
    free(timeline.names);
}
