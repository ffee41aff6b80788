#include "tools/trace/findings.h"

#include "am/trace/format.h"
#include "tools/trace/tables.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

const char *const activity_names[ACTIVITY_COUNT] = {"program", "handlers", "polls",      "sends",
                                                    "stalls",  "waits",    "collectives"};

static void count_event(struct findings *findings, const struct trace_event *event)
{
    if (event->kind == TRACE_MESSAGE) {
        findings->messages += event->count;
        findings->bytes += event->count * event->size;
        findings->sizes[event->size ? 64 - __builtin_clzll(event->size) : 0] += event->count;
    } else if (event->kind == TRACE_HANDLER) {
        struct handler_total *total = &findings->handlers[event->name];
        double ns = (double)(event->end - event->start);
        total->name = event->name;
        total->calls += trace_handler_calls(event);
        total->messages += event->count;
        total->bytes += event->count * event->size;
        total->ns += ns;
        total->longest_ns = fmax(total->longest_ns, ns / (double)trace_handler_calls(event));
    }
}

static int busier_first(const void *first, const void *second)
{
    const struct handler_total *a = first, *b = second;
    return (a->ns < b->ns) - (a->ns > b->ns);
}

static int longer_first(const void *first, const void *second)
{
    const struct region_total *a = first, *b = second;
    return (a->ns < b->ns) - (a->ns > b->ns);
}

/* A region within another of its name adds nothing to the time. */
static void add_up_regions(const struct trace *trace, struct findings *findings)
{
    findings->regions = new_array(trace->name_count, sizeof *findings->regions);
    for (const struct trace_rank *rank = trace->ranks; rank < trace->ranks + trace->size; rank++) {
        for (size_t i = 0; i < rank->region_count; i++) {
            const struct trace_region *region = &rank->regions[i];
            struct region_total *total = &findings->regions[region->name];
            double ns = (double)(region->end - region->start);
            total->name = region->name;
            total->count++;
            total->cut += region->cut;
            total->ns += region->outer == TRACE_NONE ? ns : 0;
            total->longest_ns = fmax(total->longest_ns, ns);
        }
    }
    for (size_t i = 0; i < trace->name_count; i++)
        if (findings->regions[i].count)
            findings->regions[findings->region_count++] = findings->regions[i];
    qsort(findings->regions, findings->region_count, sizeof *findings->regions, longer_first);
}

static int later_first(const void *first, const void *second)
{
    const struct lateness *a = first, *b = second;
    return (a->ns < b->ns) - (a->ns > b->ns);
}

static void find_late_ranks(const struct trace *trace, struct findings *findings)
{
    size_t size = (size_t)trace->size;
    findings->late = new_array(size, sizeof *findings->late);
    for (size_t i = 0; i < trace->collective_count; i++) {
        const struct trace_collective *collective = &trace->collectives[i];
        if (!collective->synchronises || collective->seen != collective->members)
            continue;
        struct lateness *late = &findings->late[collective->last_rank];
        late->rank = collective->last_rank;
        late->count++;
        late->ns += (double)(collective->last_start - collective->first_start);
        findings->synchronising++;
    }
    qsort(findings->late, size, sizeof *findings->late, later_first);
    while (findings->late_count < size && findings->late[findings->late_count].ns > 0)
        findings->late_count++;
}

struct findings findings_of(const struct trace *trace)
{
    struct findings findings = {.handlers =
                                    new_array(trace->name_count, sizeof *findings.handlers)};
    for (const struct trace_rank *rank = trace->ranks; rank < trace->ranks + trace->size; rank++) {
        findings.events += rank->event_count;
        findings.all_ns += (double)trace_recorded_ns(rank);
        for (int i = 0; i < ACTIVITY_COUNT; i++)
            findings.ns[i] += (double)rank->ns[i];
        for (size_t i = 0; i < rank->event_count; i++)
            count_event(&findings, &rank->events[i]);
    }
    qsort(findings.handlers, trace->name_count, sizeof *findings.handlers, busier_first);
    while (findings.handler_count < trace->name_count &&
           findings.handlers[findings.handler_count].calls)
        findings.handler_count++;
    findings.unmatched = findings.messages - trace->matched_messages;
    add_up_regions(trace, &findings);
    find_late_ranks(trace, &findings);
    return findings;
}

void findings_free(struct findings *findings)
{
    free(findings->handlers);
    free(findings->regions);
    free(findings->late);
}

static void describe_crash(FILE *out, const struct trace *trace, const struct trace_rank *rank)
{
    fprintf(out, "it did not reach the end of am_finalize; its last event is at %.6f s",
            (double)rank->end / 1e9);
    for (size_t i = rank->event_count; i-- > 0;) {
        const struct trace_event *event = &rank->events[i];
        if (!event->unfinished || event->end != rank->end)
            continue;
        if (event->kind == TRACE_GAP) {
            fputs(", where it stopped the trace", out);
            return;
        }
        char *name = trace_printable(event->kind == TRACE_CALL ? activity_names[event->activity]
                                                               : trace->names[event->name]);
        fprintf(out, event->kind == TRACE_HANDLER ? ", in the handler '%s'" : ", in %s", name);
        free(name);
        return;
    }
}

char *describe_gap(const struct trace *trace, int number)
{
    const struct trace_rank *rank = &trace->ranks[number];
    if (rank->state == TRACE_COMPLETE && !rank->overwritten)
        return NULL;
    char *text = NULL;
    size_t size;
    FILE *out = must_have(open_memstream(&text, &size));
    fprintf(out, "rank %d: ", number);
    if (rank->overwritten)
        fprintf(out, "only its latest events were kept, from %.6f s on%s",
                (double)rank->start / 1e9, rank->state == TRACE_COMPLETE ? "" : "; ");
    if (rank->state == TRACE_MISSING)
        fprintf(out, "job-%016" PRIx64 "-rank-%d" TRACE_SUFFIX " is missing", trace->job, number);
    else if (rank->state == TRACE_CRASHED)
        describe_crash(out, trace, rank);
    else if (rank->state != TRACE_COMPLETE)
        fprintf(out, "recording stopped at %.6f s, because %s", (double)rank->end / 1e9,
                rank->state == TRACE_TOO_LONG ? "the file reached AM_TRACE_LIMIT or ulimit -f"
                                              : "the disk was full or failed, or memory ran out");
    fclose(out);
    return must_have(text);
}
