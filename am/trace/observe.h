/*
 * Counters and traces. A rank that has an observer keeps its fast paths closed and its handlers
 * wrapped, so one without pays nothing there, and one test for each hook below.
 */
#ifndef AM_TRACE_OBSERVE_H
#define AM_TRACE_OBSERVE_H

#include "am/peer/peers.h"
#include "am/trace/trace.h"

#define STAY_SAMPLES 512

struct tally {
    struct binding binding;
    am_id_t id;
    const char *name;
    am_amount_t received;
    uint64_t calls, ticks;
};

struct observer {
    unsigned calls; /* in progress: nested ones and other threads' too */
    am_activity_t activity;
    bool idle; /* the latest call has done nothing yet, so the trace does not know of it */
    uint64_t since, idle_ticks, first_ns;
    uint64_t handled_at; /* polls and moves, when the last handler returned */
    struct trace_file trace;
    uint64_t ticks[AM_ACTIVITIES], sizes[AM_SIZE_CLASSES];
    am_peer_stats_t *peers, *sending_to;
    struct tally **tallies;
    size_t tally_count;
    uint64_t collectives, stays[STAY_SAMPLES];
};

/* Makes an observer if the settings ask for one. */
int ami_observer_create(am_t *am);
/* At the end of am_init: time counts from here. */
void ami_observer_start(am_t *am);
/* Ends the trace. */
void ami_observer_stop(am_t *am);
void ami_observer_destroy(am_t *am);
/* At the two ends of every public call. */
void ami_observe_call(struct observer *observer);
void ami_observe_return(struct observer *observer);
/* Replaces a name's binding by one that counts the call and then makes it. */
void ami_observe_binding(am_t *am, struct tally **tally, am_id_t id, const char *name,
                         struct binding *binding);

struct observed_collective {
    const char *call;
    uint64_t team, number;
    int members;
    bool synchronises;
    bool of_world;
    uint64_t began;
};
void ami_observe_collective_start(am_t *am, struct observed_collective *collective);
void ami_observe_collective_finish(am_t *am, const struct observed_collective *collective);
/* Seconds in a sample of the world's synchronising collectives, the same on every rank. */
void ami_observed_stays(const am_t *am, double seconds[STAY_SAMPLES]);

void ami_observe_send(am_t *am, const struct peer *peer, enum record_type type, am_id_t id,
                      size_t size, unsigned flags);
void ami_observe_refusal(am_t *am, const struct peer *peer);
void ami_observe_wait(am_t *am);

static inline void add_amount(am_amount_t *amount, uint64_t count, uint64_t bytes)
{
    amount->count += count;
    amount->bytes += bytes;
}

/* These two come once the call is admitted, and before anything leaves. */
static inline void observe_message(am_t *am, const struct peer *peer, am_id_t id, size_t size,
                                   unsigned flags)
{
    if (unlikely(am->observer))
        ami_observe_send(am, peer, RECORD_MESSAGE, id, size, flags & AM_BATCH);
}

static inline void observe_transfer(am_t *am, const struct peer *peer, enum record_type type,
                                    size_t size)
{
    if (unlikely(am->observer))
        ami_observe_send(am, peer, type, 0, size, 0);
}

#endif
