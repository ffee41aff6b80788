/*
 * Counters and traces. A rank without an observer pays one test for each hook below, and none is on
 * an inlined path. Under an observer, handlers are wrapped and unbatched sends take the general
 * path. Batched sends and idle polls stay inlined: runs and polls are counted afterwards.
 */
#ifndef AM_TRACE_OBSERVE_H
#define AM_TRACE_OBSERVE_H

#include "am/peer/peers.h"
#include "am/trace/stopwatch.h"
#include "am/trace/streams.h"
#include "am/trace/trace.h"

#define STAY_SAMPLES 512

struct tally {
    struct binding binding;
    am_id_t id;
    const char *name;
    am_amount_t received;
    uint64_t calls, parts; /* of ticks */
    typical_t typical;     /* for a message */
    bool is_short;         /* it was when last timed, so it may go untimed */
    uint64_t epoch;        /* the trace's, when it was last told the name */
};

/* A run whose handler takes one message at a time. */
struct calls {
    struct tally *tally;
    const am_msg_t *msg; /* the current one; NULL outside a run */
    const char *first;
    uint64_t counted;
};

struct observer {
    const am_t *am;
    unsigned calls;         /* in progress: nested ones and other threads' too */
    am_activity_t activity; /* of those calls */
    bool handling, handler_is_timed;
    bool call_is_timed;  /* the clock is read when it returns */
    bool call_is_traced; /* it has an event, which fixes its activity */
    bool call_is_sample; /* it was timed from its start, and stands for the untimed ones */
    bool was_batching;   /* at the last reading */
    unsigned polls_seen; /* likewise */
    uint64_t moved;      /* messages and operations since the program's time was last charged */
    typical_t typical[ESTIMATED_ACTIVITIES];
    struct stopwatch watch;
    uint64_t call_ticks, call_readings, handler_began, first_ns;
    uint64_t handled_at; /* polls and moves, when this call's last handler returned */

    am_peer_stats_t *peers;
    uint16_t *counted_of_run; /* by rank: the messages of its open run that are in the counters */
    struct calls run;
    uint64_t sizes[AM_SIZE_CLASSES];
    struct tally **tallies;
    size_t tally_count;
    uint64_t collectives, stays[STAY_SAMPLES];

    struct trace_file trace;
    am_activity_t last_traced;
    uint64_t polling_traced; /* the ticks in polls, at the last event */
    struct streams streams;
};

/* Makes an observer if the settings ask for one. */
int ami_observer_create(am_t *am);
/* At the end of am_init: time counts from here. */
void ami_observer_start(am_t *am);
/* Ends the trace. */
void ami_observer_stop(am_t *am);
void ami_observer_destroy(am_t *am);
/* At the two ends of every public call. */
void ami_observe_call(am_t *am);
void ami_observe_return(am_t *am);
/* Replaces a name's binding by one that counts the call and then makes it. */
void ami_observe_binding(am_t *am, struct tally **tally, am_id_t id, const char *name,
                         struct binding *binding);

/* Around calls of tally->binding for up to most messages, through which the caller moves msg. */
void ami_observe_calls_start(am_t *am, struct tally *tally, const am_msg_t *msg, size_t most);
void ami_observe_calls_end(am_t *am, size_t count);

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
/* The peer is NULL unless the wait is for room. */
void ami_observe_wait(am_t *am, const struct peer *for_room_to);
void ami_observe_batched(am_t *am);
/* Once peer->batch.run has its count, and before it leaves. */
void ami_observe_run_end(am_t *am, const struct peer *peer);

/* Brings the counters up to now. */
void ami_observer_catch_up(am_t *am);
/* An event that the program asks for. The name may be NULL. */
void ami_observe_mark(am_t *am, enum record_type type, const char *name);
void ami_observe_resumption(am_t *am);

static inline void add_amount(am_amount_t *amount, uint64_t count, uint64_t bytes)
{
    amount->count += count;
    amount->bytes += bytes;
}

/* Before a message tries to join a batch. It is counted with its run. */
static inline void observe_batched(am_t *am)
{
    if (unlikely(am->observer))
        ami_observe_batched(am);
}

/* These two are for all else, once the call is admitted and before anything leaves. */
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
