/* Turns the records of one rank's file into events. */
#include "tools/trace/loading.h"

#include "tools/trace/records.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct parser {
    struct loading *loading;
    struct trace_rank *rank;
    struct track *track;
    struct reading {
        uint64_t ticks, ns;
    } * clocks;
    size_t clock_count;
    uint64_t ticks, idle_ticks;
    uint32_t call, handler, gap; /* the events that are open */
    struct map collectives;      /* likewise, by key */
    struct map regions;          /* by name, the innermost that is open */
    int64_t resumed;             /* the first instant after the last gap */
    struct map streams;          /* into counts */
    uint64_t *counts;            /* of each stream's messages so far */
    size_t stream_count;
};

/* Until a rank tells its text, a name is its id. */
static uint32_t name_index(struct loading *loading, uint64_t id, const struct record *telling)
{
    struct trace *trace = loading->trace;
    uint32_t *index = map_at(&loading->names, id);
    if (*index == TRACE_NONE) {
        char text[32];
        snprintf(text, sizeof text, "id 0x%016" PRIx64, id);
        trace->names = with_room(trace->names, trace->name_count, sizeof *trace->names);
        trace->names[trace->name_count] = must_have(strdup(text));
        *index = (uint32_t)trace->name_count++;
    }
    if (telling && strncmp(trace->names[*index], "id 0x", 5) == 0) {
        free(trace->names[*index]);
        trace->names[*index] = as_utf8(telling->text, telling->size);
    }
    return *index;
}

static void add_instant(struct track *track, uint64_t ticks, am_activity_t activity)
{
    track->times = with_room(track->times, track->count, sizeof *track->times);
    track->activities = with_room(track->activities, track->count, sizeof *track->activities);
    track->times[track->count] = (int64_t)ticks;
    track->activities[track->count++] = (uint8_t)activity;
}

/* At the latest instant. */
static uint32_t add_event(struct parser *parser, enum trace_kind kind, struct trace_event event)
{
    struct trace_rank *rank = parser->rank;
    event.start = event.end = (int64_t)parser->track->count - 1;
    event.kind = (uint8_t)kind;
    event.count += !event.count;
    event.match = TRACE_NONE;
    event.unfinished = kind < TRACE_MESSAGE;
    rank->events = with_room(rank->events, rank->event_count, sizeof *rank->events);
    rank->events[rank->event_count] = event;
    return (uint32_t)rank->event_count++;
}

static void end_event(struct parser *parser, uint32_t *open)
{
    if (*open == TRACE_NONE)
        return;
    parser->rank->events[*open].end = (int64_t)parser->track->count - 1;
    parser->rank->events[*open].unfinished = false;
    *open = TRACE_NONE;
}

static am_activity_t open_activity(const struct parser *parser)
{
    return parser->call == TRACE_NONE ? AM_IN_PROGRAM : parser->rank->events[parser->call].activity;
}

static void advance(struct parser *parser, const struct record *record)
{
    uint64_t gap = record->time;
    parser->ticks += gap;
    uint32_t idle = TRACE_NONE;
    if (parser->idle_ticks && parser->call == TRACE_NONE && parser->handler == TRACE_NONE &&
        parser->gap == TRACE_NONE) {
        add_instant(parser->track,
                    parser->ticks - (parser->idle_ticks < gap ? parser->idle_ticks : gap),
                    AM_IN_POLLS);
        idle = add_event(parser, TRACE_IDLE_POLLS, (struct trace_event){.activity = AM_IN_POLLS});
    }
    parser->idle_ticks = 0;
    add_instant(parser->track, parser->ticks, record->activity);
    end_event(parser, &idle);
    if (parser->gap != TRACE_NONE)
        parser->resumed = (int64_t)parser->track->count - 1;
    end_event(parser, &parser->gap);
    if (record->activity == AM_IN_HANDLERS)
        return;
    end_event(parser, &parser->handler);
    if (record->activity == open_activity(parser))
        return;
    end_event(parser, &parser->call);
    if (record->activity != AM_IN_PROGRAM)
        parser->call =
            add_event(parser, TRACE_CALL, (struct trace_event){.activity = record->activity});
}

static void start_collective(struct parser *parser, const struct record *record)
{
    struct loading *loading = parser->loading;
    struct trace *trace = loading->trace;
    uint32_t *index = map_at(&loading->collectives, record->first);
    if (*index == TRACE_NONE) {
        uint64_t id = trace_checksum(record->text, (record->size + 3) / 4);
        trace->collectives =
            with_room(trace->collectives, trace->collective_count, sizeof *trace->collectives);
        trace->collectives[trace->collective_count] =
            (struct trace_collective){name_index(loading, id, record), record->rank + 1,
                                      .synchronises = record->flags & RECORD_SYNCHRONISES};
        *index = (uint32_t)trace->collective_count++;
    }
    struct trace_collective *collective = &trace->collectives[*index];
    collective->seen++;
    *map_at(&parser->collectives, record->first) =
        add_event(parser, TRACE_COLLECTIVE,
                  (struct trace_event){
                      .count = collective->members, .peer = *index, .name = collective->name});
}

static uint64_t *count_of_stream(struct parser *parser, uint64_t name, uint32_t peer, bool received)
{
    uint32_t *index = map_at(&parser->streams, name << 32 | peer << 1 | received);
    if (*index == TRACE_NONE) {
        parser->counts = with_room(parser->counts, parser->stream_count, sizeof *parser->counts);
        parser->counts[parser->stream_count] = 0;
        *index = (uint32_t)parser->stream_count++;
    }
    return &parser->counts[*index];
}

static void add_traffic(struct parser *parser, const struct record *record)
{
    static const enum trace_kind kinds[] = {
        [RECORD_MESSAGE] = TRACE_MESSAGE, [RECORD_SENDS] = TRACE_MESSAGE,
        [RECORD_PUT] = TRACE_PUT,         [RECORD_GET] = TRACE_GET,
        [RECORD_ATOMIC] = TRACE_ATOMIC,   [RECORD_PART] = TRACE_PART,
        [RECORD_HANDLER] = TRACE_HANDLER, [RECORD_RUN] = TRACE_HANDLER};
    enum record_type type = record->type;
    enum trace_kind kind = kinds[type];
    struct trace_event event = {.size = record->size,
                                .count = 1,
                                .peer = record->rank,
                                .activity = open_activity(parser),
                                .batched = record->flags & AM_BATCH};
    if (type == RECORD_RUN || type == RECORD_SENDS) {
        uint32_t count = (uint32_t)(record->size >> RECORD_RUN_SHIFT);
        event.count = count ? count : 1;
        event.size = record->size & ((1U << RECORD_RUN_SHIFT) - 1);
    }
    if (kind == TRACE_MESSAGE || kind == TRACE_HANDLER) {
        event.name = name_index(parser->loading, record->first, NULL);
        uint64_t *count = count_of_stream(parser, event.name, event.peer, kind == TRACE_HANDLER);
        event.number = *count;
        *count += event.count;
    }
    uint32_t index = add_event(parser, kind, event);
    if (kind == TRACE_HANDLER)
        parser->handler = index;
}

static void add_clock(struct parser *parser, const struct record *record)
{
    size_t count = parser->clock_count;
    if (count && (record->time <= parser->clocks[count - 1].ticks ||
                  record->first < parser->clocks[count - 1].ns))
        return;
    parser->clocks = with_room(parser->clocks, count, sizeof *parser->clocks);
    parser->clocks[parser->clock_count++] = (struct reading){record->time, record->first};
}

/* An end without a beginning began in a gap. */
static void mark_region(struct parser *parser, const struct record *record)
{
    struct trace_rank *rank = parser->rank;
    uint32_t name = name_index(parser->loading, record->first, record);
    uint32_t *open = map_at(&parser->regions, name);
    int64_t now = (int64_t)parser->track->count - 1;
    bool begins = record->type == RECORD_BEGIN;
    if (begins || *open == TRACE_NONE) {
        rank->regions = with_room(rank->regions, rank->region_count, sizeof *rank->regions);
        rank->regions[rank->region_count] =
            (struct trace_region){begins ? now : parser->resumed, now, name, *open, .cut = true};
        *open = begins ? (uint32_t)rank->region_count : TRACE_NONE;
        rank->region_count++;
    } else {
        struct trace_region *region = &rank->regions[*open];
        region->end = now;
        region->cut = false;
        *open = region->outer;
    }
}

static void cut_event(struct parser *parser, uint32_t *open)
{
    if (*open != TRACE_NONE)
        parser->rank->events[*open].end = (int64_t)parser->track->count - 1;
    *open = TRACE_NONE;
}

/* Where the records stop, for a while or for good. */
static void cut_all_that_is_open(struct parser *parser)
{
    cut_event(parser, &parser->call);
    cut_event(parser, &parser->handler);
    FOR_EACH_ENTRY (&parser->collectives, entry)
        cut_event(parser, &entry->value);
    FOR_EACH_ENTRY (&parser->regions, entry)
        for (; entry->value != TRACE_NONE; entry->value = parser->rank->regions[entry->value].outer)
            parser->rank->regions[entry->value].end = (int64_t)parser->track->count - 1;
    map_clear(&parser->collectives);
    map_clear(&parser->regions);
}

static void begin_gap(struct parser *parser)
{
    cut_all_that_is_open(parser);
    parser->track->activities[parser->track->count - 1] = TRACE_IN_GAP;
    parser->gap = add_event(parser, TRACE_GAP, (struct trace_event){.activity = TRACE_IN_GAP});
}

static void count_calls(struct parser *parser, uint32_t calls)
{
    struct trace_event *handler = &parser->rank->events[parser->handler];
    *count_of_stream(parser, handler->name, handler->peer, true) = handler->number + calls;
    handler->count = calls;
    handler->called_for_each = true;
}

static void take_event(struct parser *parser, const struct record *record)
{
    if (record->type == RECORD_CALLED && parser->handler != TRACE_NONE)
        count_calls(parser, (uint32_t)record->first);
    advance(parser, record);
    if (record->type == RECORD_COLLECTIVE)
        start_collective(parser, record);
    else if (record->type == RECORD_FINISHED)
        end_event(parser, map_at(&parser->collectives, record->first));
    else if (record->type == RECORD_BEGIN || record->type == RECORD_END)
        mark_region(parser, record);
    else if (record->type == RECORD_STOP)
        begin_gap(parser);
    else if (record->type != RECORD_TURN && record->type != RECORD_CALLED)
        add_traffic(parser, record);
}

static const char *take_record(void *taker, const struct record *record)
{
    struct parser *parser = taker;
    enum record_type type = record->type;
    if (type >= RECORD_TYPES || !type || record->activity > AM_IN_COLLECTIVES ||
        record->words > RECORD_WORDS_MAX)
        return "a record of no known kind";
    if (record->rank >= (uint32_t)parser->loading->trace->size)
        return "a rank that is not in the job";
    if (record->time > (uint64_t)TIME_MAX - (record_is_event(type) ? parser->ticks : 0))
        return "a time beyond any job's end";
    if (record_starts_handler(type) &&
        (parser->handler != TRACE_NONE || record->activity != AM_IN_HANDLERS))
        return "a handler out of place";
    if (type == RECORD_CALLED &&
        (record->first - 1 > UINT16_MAX || record->activity == AM_IN_HANDLERS))
        return "the end of a run out of place";
    if (record_is_event(type)) {
        take_event(parser, record);
    } else if (type == RECORD_CLOCK) {
        add_clock(parser, record);
    } else if (type == RECORD_IDLE) {
        parser->idle_ticks = record->time;
    } else if (type == RECORD_NAME) {
        name_index(parser->loading, record->first, record);
    } else if (type != RECORD_BLOCK) {
        uint64_t *count = count_of_stream(parser, name_index(parser->loading, record->first, NULL),
                                          record->rank, type == RECORD_RECEIVED);
        if (record->time < *count)
            return "a count of messages that goes back";
        *count = record->time;
    } else if (!parser->track->count) {
        parser->ticks = record->time;
        parser->rank->overwritten = record->first > 0;
    }
    return NULL;
}

/* Between two readings of the clock, ticks are even. Past the last, they keep their mean rate. */
static void convert_ticks(const struct parser *parser, uint64_t epoch_ns)
{
    const struct reading *first = parser->clocks, *last = first + parser->clock_count - 1;
    const struct reading *from = first;
    struct loading *loading = parser->loading;
    if (!loading->origin_ns)
        loading->origin_ns = epoch_ns + first->ns;
    for (size_t i = 0; i < parser->track->count; i++) {
        int64_t *time = &parser->track->times[i];
        while (from < last && from[1].ticks <= (uint64_t)*time)
            from++;
        const struct reading *a = from < last ? from : first, *b = from < last ? from + 1 : last;
        double rate = a == b ? 1 : (double)(b->ns - a->ns) / (double)(b->ticks - a->ticks);
        *time = bounded_time((double)(int64_t)(epoch_ns + from->ns - loading->origin_ns) +
                             rate * (double)(*time - (int64_t)from->ticks));
    }
}

static bool joins_job(struct loading *loading, const char *path, const struct trace_header *header)
{
    struct trace *trace = loading->trace;
    char *error = loading->error;
    if (!trace->ranks) {
        trace->job = header->job;
        trace->size = (int)header->size;
        trace->ranks = new_array(header->size, sizeof *trace->ranks);
        loading->tracks = new_array(header->size, sizeof *loading->tracks);
    }
    if (header->job != trace->job || header->size != (uint64_t)trace->size)
        return bad_file(error, path, "its header names another job than the other files'" ADVICE);
    if (loading->tracks[header->rank].path)
        return bad_file(error, path, "it holds rank %" PRIu64 ", and so does %s", header->rank,
                        loading->tracks[header->rank].path);
    return true;
}

bool parse_file(struct loading *loading, const struct trace_bytes *file)
{
    struct trace_header header;
    if (!read_header(file, &header, loading->error) || !joins_job(loading, file->path, &header))
        return false;
    struct trace_rank *rank = &loading->trace->ranks[header.rank];
    struct parser parser = {loading,
                            rank,
                            &loading->tracks[header.rank],
                            .call = TRACE_NONE,
                            .handler = TRACE_NONE,
                            .gap = TRACE_NONE};
    parser.track->path = must_have(strdup(file->path));
    rank->host = (int)header.host;
    rank->host_name = as_utf8(header.host_name, sizeof header.host_name);
    rank->launcher_rank = (int)header.launcher_rank;
    bool sound = read_records(file, &header, take_record, &parser, &rank->state, loading->error);
    if (sound && parser.clock_count) {
        add_instant(parser.track, parser.ticks, AM_IN_PROGRAM);
        cut_event(&parser, &parser.gap);
        cut_all_that_is_open(&parser);
        convert_ticks(&parser, header.real_ns - header.monotonic_ns);
    } else if (sound) {
        sound = bad_file(loading->error, file->path, "damaged: no reading of the clock" ADVICE);
    }
    free(parser.clocks);
    free(parser.counts);
    map_clear(&parser.streams);
    map_clear(&parser.collectives);
    map_clear(&parser.regions);
    return sound;
}
