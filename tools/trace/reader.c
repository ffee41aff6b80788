/* The steps of reading a trace, and the sums that every user of it wants. */
#include "tools/trace/reader.h"

#include "tools/trace/directory.h"
#include "tools/trace/loading.h"

#include <stdlib.h>

static void give_times(struct trace_rank *rank, const struct track *track, int64_t origin)
{
    rank->start = track->times[0] - origin;
    rank->end = track->times[track->count - 1] - origin;
    for (size_t i = 0; i + 1 < track->count; i++)
        rank->ns[track->activities[i]] += track->times[i + 1] - track->times[i];
    for (size_t i = 0; i < rank->event_count; i++) {
        rank->events[i].start = track->times[rank->events[i].start] - origin;
        rank->events[i].end = track->times[rank->events[i].end] - origin;
    }
    for (size_t i = 0; i < rank->region_count; i++) {
        rank->regions[i].start = track->times[rank->regions[i].start] - origin;
        rank->regions[i].end = track->times[rank->regions[i].end] - origin;
    }
}

static void add_arrival(struct trace_collective *collective, int rank, int64_t time)
{
    if (time < collective->first_start)
        collective->first_start = time;
    if (time >= collective->last_start) {
        collective->last_start = time;
        collective->last_rank = rank;
    }
}

static void add_traffic(struct trace *trace, struct map *pairs, int from, int to,
                        const struct trace_event *event)
{
    uint32_t *index = map_at(pairs, (uint64_t)from << 32 | (uint32_t)to);
    if (*index == TRACE_NONE) {
        trace->traffic = with_room(trace->traffic, trace->traffic_count, sizeof *trace->traffic);
        trace->traffic[trace->traffic_count] = (struct trace_traffic){from, to, 0, 0};
        *index = (uint32_t)trace->traffic_count++;
    }
    trace->traffic[*index].count += event->count;
    trace->traffic[*index].bytes += event->count * event->size;
}

static void sum_up(struct trace *trace, const struct track *tracks)
{
    int64_t origin = INT64_MAX;
    for (int i = 0; i < trace->size; i++)
        if (tracks[i].count && tracks[i].times[0] < origin)
            origin = tracks[i].times[0];
    for (size_t i = 0; i < trace->collective_count; i++)
        trace->collectives[i].first_start = INT64_MAX;
    struct map pairs = {0};
    int *launcher_ranks = new_array((size_t)trace->size, sizeof *launcher_ranks);
    for (int number = 0; number < trace->size; number++) {
        struct trace_rank *rank = &trace->ranks[number];
        if (rank->state == TRACE_MISSING)
            rank->host = rank->launcher_rank = -1;
        else
            give_times(rank, &tracks[number], origin);
        launcher_ranks[number] = rank->launcher_rank;
        trace->complete_ranks += rank->state == TRACE_COMPLETE;
        if (rank->end > trace->duration)
            trace->duration = rank->end;
        for (size_t i = 0; i < rank->event_count; i++) {
            const struct trace_event *event = &rank->events[i];
            if (event->kind == TRACE_COLLECTIVE)
                add_arrival(&trace->collectives[event->peer], number, event->start);
            else if (event->kind == TRACE_GET)
                add_traffic(trace, &pairs, (int)event->peer, number, event);
            else if (event->kind >= TRACE_MESSAGE)
                add_traffic(trace, &pairs, number, (int)event->peer, event);
        }
    }
    trace->launcher_ranks = launcher_ranks_as_text(launcher_ranks, trace->size);
    free(launcher_ranks);
    map_clear(&pairs);
}

static struct trace *finish(struct loading *loading, bool sound)
{
    struct trace *trace = loading->trace;
    if (!loading->tracks) { /* no file got past its header */
        trace_free(trace);
        return NULL;
    }
    if (sound) {
        match_messages(trace);
        align_hosts(loading);
        sound = enforce_order(loading);
    }
    if (sound)
        sum_up(trace, loading->tracks);
    for (int i = 0; i < trace->size; i++) {
        free(loading->tracks[i].path);
        free(loading->tracks[i].times);
        free(loading->tracks[i].activities);
    }
    free(loading->tracks);
    free(loading->names.entries);
    free(loading->collectives.entries);
    if (!sound)
        trace_free(trace);
    return sound ? trace : NULL;
}

struct trace *trace_parse(const struct trace_bytes *files, size_t count, char error[PROBLEM_SIZE])
{
    struct loading loading = {new_array(1, sizeof(struct trace)), .error = error};
    bool sound = count || bad_file(error, "a trace", "it has no files");
    for (size_t i = 0; i < count && sound; i++)
        sound = parse_file(&loading, &files[i]);
    return finish(&loading, sound);
}

struct trace *trace_read(const char *directory, const char *job, char error[PROBLEM_SIZE])
{
    struct loading loading = {new_array(1, sizeof(struct trace)), .error = error};
    struct listing listing;
    bool sound = list_job(directory, job, &listing, error);
    for (size_t i = listing.first; i < listing.end && sound; i++) {
        struct trace_bytes file;
        sound = load_file(directory, listing.entries[i]->d_name, SIZE_MAX, &file, error) &&
                parse_file(&loading, &file);
        file_free(&file);
    }
    loading.trace->other_jobs = listing.jobs - 1;
    listing_free(&listing);
    return finish(&loading, sound);
}

void trace_free(struct trace *trace)
{
    if (!trace)
        return;
    for (int i = 0; i < trace->size; i++) {
        free(trace->ranks[i].host_name);
        free(trace->ranks[i].events);
        free(trace->ranks[i].regions);
    }
    for (size_t i = 0; i < trace->name_count; i++)
        free(trace->names[i]);
    free(trace->ranks);
    free(trace->launcher_ranks);
    free(trace->names);
    free(trace->traffic);
    free(trace->collectives);
    free(trace);
}
