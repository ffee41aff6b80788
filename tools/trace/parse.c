/* Checks one rank's file, and turns its records into events. */
#include "tools/trace/loading.h"

#include "am/trace/format.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define RANKS_MAX (1U << RECORD_FLAGS_SHIFT)
#define ADVICE "; move the file away to read the other ranks"

struct record {
    enum record_type type;
    am_activity_t activity;
    uint64_t time, first, size;
    uint32_t rank;
    unsigned flags;
    const void *text;
    size_t words;
};

struct parser {
    struct loading *loading;
    const struct trace_bytes *file;
    struct trace_rank *rank;
    struct track *track;
    struct reading {
        uint64_t ticks, ns;
    } * clocks;
    size_t clock_count;
    uint64_t ticks, idle_ticks;
    uint64_t operands[1 << RECORD_ACTIVITY_SHIFT][2]; /* the last of each type */
    uint32_t call, handler;                           /* the events that are open */
};

static bool damaged(const struct parser *parser, size_t word, const char *cause)
{
    return bad_file(parser->loading->error, parser->file->path, "damaged at byte %zu: %s" ADVICE,
                    word * sizeof(uint32_t), cause);
}

static bool cut_short(char *error, const struct trace_bytes *file)
{
    return bad_file(error, file->path, "cut short after %zu bytes" ADVICE, file->size);
}

/* Returns false if the record runs past the words that are left. */
static bool decode(struct parser *parser, const uint32_t *words, size_t left, struct record *record)
{
    uint32_t head = words[0];
    uint64_t *operands = parser->operands[record_type(head)];
    *record =
        (struct record){record_type(head), (head & (RECORD_HAS_TIME - 1)) >> RECORD_ACTIVITY_SHIFT,
                        head >> RECORD_TIME_SHIFT, .words = 1};
    uint64_t *fields[] = {&record->time, &operands[0], &operands[1]};
    for (int i = 0; i < 3; i++) {
        if (!(head & RECORD_HAS_TIME << i))
            continue;
        if (record->words + 2 > left)
            return false;
        memcpy(fields[i], words + record->words, sizeof(uint64_t));
        record->words += 2;
    }
    record->first = operands[0];
    record->rank = operands[1] & (RANKS_MAX - 1);
    record->flags = (operands[1] & ((1U << RECORD_SIZE_SHIFT) - 1)) >> RECORD_FLAGS_SHIFT;
    record->size = operands[1] >> RECORD_SIZE_SHIFT;
    record->text = words + record->words;
    if (record->type == RECORD_NAME || record->type == RECORD_COLLECTIVE)
        record->words += (record->size + 3) / 4;
    return record->words <= left;
}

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
    if (parser->idle_ticks && parser->call == TRACE_NONE && parser->handler == TRACE_NONE) {
        add_instant(parser->track,
                    parser->ticks - (parser->idle_ticks < gap ? parser->idle_ticks : gap),
                    AM_IN_POLLS);
        idle = add_event(parser, TRACE_IDLE_POLLS, (struct trace_event){.activity = AM_IN_POLLS});
    }
    parser->idle_ticks = 0;
    add_instant(parser->track, parser->ticks, record->activity);
    end_event(parser, &idle);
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
    *map_at(&loading->running, record->first) =
        add_event(parser, TRACE_COLLECTIVE,
                  (struct trace_event){
                      .count = collective->members, .peer = *index, .name = collective->name});
}

static void add_traffic(struct parser *parser, const struct record *record)
{
    static const enum trace_kind kinds[] = {
        [RECORD_MESSAGE] = TRACE_MESSAGE, [RECORD_PUT] = TRACE_PUT,
        [RECORD_GET] = TRACE_GET,         [RECORD_ATOMIC] = TRACE_ATOMIC,
        [RECORD_PART] = TRACE_PART,       [RECORD_HANDLER] = TRACE_HANDLER,
        [RECORD_RUN] = TRACE_HANDLER};
    enum trace_kind kind = kinds[record->type];
    struct trace_event event = {.size = record->size,
                                .peer = record->rank,
                                .activity = open_activity(parser),
                                .batched = record->flags & AM_BATCH};
    if (kind == TRACE_MESSAGE || kind == TRACE_HANDLER)
        event.name = name_index(parser->loading, record->first, NULL);
    if (record->type == RECORD_RUN) {
        event.count = (uint32_t)(record->size >> RECORD_RUN_SHIFT);
        event.size = record->size & ((1U << RECORD_RUN_SHIFT) - 1);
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

/* Returns what is wrong with it, or NULL. */
static const char *take_record(struct parser *parser, const struct record *record)
{
    enum record_type type = record->type;
    bool is_handler = type == RECORD_HANDLER || type == RECORD_RUN;
    if (type >= RECORD_TYPES || !type || record->activity > AM_IN_COLLECTIVES ||
        record->words > RECORD_WORDS_MAX)
        return "a record of no known kind";
    if (record->rank >= (uint32_t)parser->loading->trace->size)
        return "a rank that is not in the job";
    if (record->time > (uint64_t)TIME_MAX - (type >= RECORD_TURN ? parser->ticks : 0))
        return "a time beyond any job's end";
    if (is_handler && (parser->handler != TRACE_NONE || record->activity != AM_IN_HANDLERS))
        return "a handler out of place";
    if (type == RECORD_CLOCK) {
        add_clock(parser, record);
    } else if (type == RECORD_IDLE) {
        parser->idle_ticks = record->time;
    } else if (type == RECORD_NAME) {
        name_index(parser->loading, record->first, record);
    } else {
        advance(parser, record);
        if (type == RECORD_COLLECTIVE)
            start_collective(parser, record);
        else if (type == RECORD_FINISHED)
            end_event(parser, map_at(&parser->loading->running, record->first));
        else if (type != RECORD_TURN)
            add_traffic(parser, record);
    }
    return NULL;
}

static bool only_zeros(const struct parser *parser, size_t from, size_t to)
{
    const uint32_t *words = parser->file->data;
    for (; from < to; from++)
        if (words[from])
            return damaged(parser, from, "data after the last record");
    return true;
}

static bool parse_blocks(struct parser *parser)
{
    static const enum trace_state states[] = {[TRACE_FINALIZED] = TRACE_COMPLETE,
                                              [TRACE_AT_LIMIT] = TRACE_TOO_LONG,
                                              [TRACE_WRITE_FAILED] = TRACE_DISK_FULL};
    const uint32_t *words = parser->file->data;
    size_t count = parser->file->size / sizeof *words, block = 0;
    struct record record;
    for (size_t at = sizeof(struct trace_header) / sizeof *words;;) {
        size_t block_end = block + TRACE_BLOCK_WORDS, end = count < block_end ? count : block_end;
        if (at >= end || !decode(parser, words + at, end - at, &record))
            return end < block_end ? cut_short(parser->loading->error, parser->file)
                                   : damaged(parser, at, "a record runs past its block");
        if (!words[at]) { /* the writer died, perhaps with the operands of one more in place */
            parser->rank->state = TRACE_CRASHED;
            return end < block_end ? damaged(parser, at, "the records stop without an ending")
                                   : only_zeros(parser, at + RECORD_WORDS_MAX, count);
        }
        if (record.type != RECORD_SEAL) {
            const char *fault = take_record(parser, &record);
            if (fault)
                return damaged(parser, at, fault);
            at += record.words;
        } else if (record.first != trace_checksum(words + block, at - block) ||
                   record.flags > TRACE_WRITE_FAILED || record.activity || record.time ||
                   record.rank || record.size) {
            return damaged(parser, block, "the block that starts there fails its checksum");
        } else if (record.flags != TRACE_GOES_ON) {
            parser->rank->state = states[record.flags];
            return only_zeros(parser, at + record.words, count);
        } else if (!only_zeros(parser, at + record.words, end)) {
            return false;
        } else {
            at = block = block_end;
        }
    }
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

static void end_unfinished(struct parser *parser)
{
    add_instant(parser->track, parser->ticks, AM_IN_PROGRAM);
    for (size_t i = 0; i < parser->rank->event_count; i++)
        if (parser->rank->events[i].unfinished)
            parser->rank->events[i].end = (int64_t)parser->track->count - 1;
}

static bool check_header(struct loading *loading, const struct trace_bytes *file)
{
    const struct trace_header *header = file->data;
    struct trace *trace = loading->trace;
    char *error = loading->error;
    if (file->size == 0)
        return bad_file(error, file->path, "the file is empty" ADVICE);
    if (memcmp(file->data, TRACE_MAGIC,
               file->size < sizeof header->magic ? file->size : sizeof header->magic) != 0)
        return bad_file(error, file->path, "not a libam trace, or its start is damaged" ADVICE);
    if (file->size >= offsetof(struct trace_header, job) && header->version > TRACE_VERSION)
        return bad_file(error, file->path,
                        "its format is version %" PRIu64
                        ", from a newer libam; this one reads up to "
                        "version %d",
                        header->version, TRACE_VERSION);
    if (file->size < sizeof *header)
        return cut_short(error, file);
    if (file->size / sizeof(uint32_t) > TRACE_NONE / 2 + (size_t)1)
        return bad_file(error, file->path, "larger than any AM_TRACE_LIMIT" ADVICE);
    if (!header->version || header->size > RANKS_MAX || header->rank >= header->size ||
        header->host >= header->size)
        return bad_file(error, file->path, "its header is damaged" ADVICE);
    if (!trace->ranks) {
        trace->job = header->job;
        trace->size = (int)header->size;
        trace->ranks = new_array(header->size, sizeof *trace->ranks);
        loading->tracks = new_array(header->size, sizeof *loading->tracks);
    }
    if (header->job != trace->job || header->size != (uint64_t)trace->size)
        return bad_file(error, file->path,
                        "its header names another job than the other files'" ADVICE);
    if (loading->tracks[header->rank].path)
        return bad_file(error, file->path, "it holds rank %" PRIu64 ", and so does %s",
                        header->rank, loading->tracks[header->rank].path);
    return true;
}

bool parse_file(struct loading *loading, const struct trace_bytes *file)
{
    if (!check_header(loading, file))
        return false;
    const struct trace_header *header = file->data;
    struct parser parser = {loading,
                            file,
                            &loading->trace->ranks[header->rank],
                            &loading->tracks[header->rank],
                            .call = TRACE_NONE,
                            .handler = TRACE_NONE};
    parser.track->path = must_have(strdup(file->path));
    parser.rank->host = (int)header->host;
    parser.rank->host_name = as_utf8(header->host_name, sizeof header->host_name);
    bool sound = parse_blocks(&parser);
    if (sound && parser.clock_count) {
        end_unfinished(&parser);
        convert_ticks(&parser, header->real_ns - header->monotonic_ns);
    } else if (sound) {
        sound = damaged(&parser, sizeof *header / sizeof(uint32_t), "no reading of the clock");
    }
    free(parser.clocks);
    free(loading->running.entries);
    loading->running = (struct map){0};
    return sound;
}
