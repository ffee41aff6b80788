/* Which message a handler ran for, and that it ran after the message was sent. */
#include "tools/trace/loading.h"

#include <stdlib.h>

#define STEP_NS 2 /* between any two instants, so that a viewer can tell what holds what */

static uint64_t stream_key(uint32_t from, uint32_t to, uint32_t name)
{
    return (uint64_t)name << 40 | (uint64_t)from << 20 | to;
}

static uint64_t number_after(const struct trace_event *event)
{
    return event->number + event->count;
}

/* The sends of a stream that no handler has passed yet are chained through next. */
static void match_handler(struct trace *trace, struct trace_event *handler, uint32_t index,
                          uint32_t *oldest, const uint32_t *next)
{
    for (; *oldest != TRACE_NONE; *oldest = next[*oldest]) {
        struct trace_event *message = &trace->ranks[handler->peer].events[*oldest];
        uint64_t from = message->number > handler->number ? message->number : handler->number;
        bool outlasts = number_after(message) > number_after(handler);
        uint64_t to = number_after(outlasts ? handler : message);
        if (from < to) {
            trace->matched_messages += to - from;
            handler->match = *oldest;
            message->match = message->match == TRACE_NONE ? index : message->match;
        }
        if (outlasts)
            return;
    }
}

/* Messages from one rank to another for one name run in order, so counting them pairs them. */
void match_messages(struct trace *trace)
{
    struct map oldest = {0};
    uint32_t **next = new_array((size_t)trace->size, sizeof *next);
    for (uint32_t from = 0; from < (uint32_t)trace->size; from++) {
        next[from] = new_array(trace->ranks[from].event_count, sizeof **next);
        for (size_t i = trace->ranks[from].event_count; i-- > 0;) {
            const struct trace_event *message = &trace->ranks[from].events[i];
            if (message->kind != TRACE_MESSAGE)
                continue;
            uint32_t *first = map_at(&oldest, stream_key(from, message->peer, message->name));
            next[from][i] = *first;
            *first = (uint32_t)i;
        }
    }
    for (uint32_t to = 0; to < (uint32_t)trace->size; to++) {
        for (uint32_t i = 0; i < trace->ranks[to].event_count; i++) {
            struct trace_event *handler = &trace->ranks[to].events[i];
            if (handler->kind == TRACE_HANDLER)
                match_handler(trace, handler, i,
                              map_at(&oldest, stream_key(handler->peer, to, handler->name)),
                              next[handler->peer]);
        }
    }
    for (int from = 0; from < trace->size; from++)
        free(next[from]);
    free(next);
    map_clear(&oldest);
}

struct progress {
    size_t event, instant; /* the next of each */
    bool blocked;          /* at a handler, until its sender has come as far as the message */
};

struct replay {
    const struct loading *loading;
    struct progress *ranks;
    uint32_t *ready;
    size_t ready_count;
};

static void settle_up_to(const struct track *track, struct progress *at, size_t instant)
{
    for (; at->instant <= instant; at->instant++)
        if (at->instant && track->times[at->instant] < track->times[at->instant - 1] + STEP_NS)
            track->times[at->instant] = track->times[at->instant - 1] + STEP_NS;
}

static void replay_rank(struct replay *replay, uint32_t number)
{
    const struct trace_rank *ranks = replay->loading->trace->ranks;
    const struct track *tracks = replay->loading->tracks, *track = &tracks[number];
    struct progress *at = &replay->ranks[number];
    for (; at->event < ranks[number].event_count; at->event++) {
        const struct trace_event *event = &ranks[number].events[at->event];
        struct progress *peer = event->match == TRACE_NONE ? NULL : &replay->ranks[event->peer];
        if (peer && event->kind == TRACE_HANDLER) {
            if ((at->blocked = peer->event <= event->match))
                return;
            int64_t sent = tracks[event->peer].times[ranks[event->peer].events[event->match].start];
            if (track->times[event->start] < sent + STEP_NS)
                track->times[event->start] = sent + STEP_NS;
        } else if (peer && peer->blocked && peer->event == event->match) {
            peer->blocked = false;
            replay->ready[replay->ready_count++] = event->peer;
        }
        settle_up_to(track, at, (size_t)event->start);
    }
    if (track->count)
        settle_up_to(track, at, track->count - 1);
}

/* What aligning the clocks leaves over: an instant that comes before its cause is put after it. */
bool enforce_order(const struct loading *loading)
{
    size_t size = (size_t)loading->trace->size;
    struct replay replay = {loading, new_array(size, sizeof *replay.ranks),
                            new_array(size, sizeof *replay.ready), size};
    for (size_t i = 0; i < size; i++)
        replay.ready[i] = (uint32_t)i;
    while (replay.ready_count)
        replay_rank(&replay, replay.ready[--replay.ready_count]);
    bool sound = true;
    for (size_t i = 0; i < size && sound; i++)
        if (replay.ranks[i].blocked)
            sound =
                bad_file(loading->error, loading->tracks[i].path,
                         "damaged, or another rank's file is: a handler runs before its message "
                         "can have been sent");
    free(replay.ranks);
    free(replay.ready);
    return sound;
}
