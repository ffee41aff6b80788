/*
 * Counters and traces. A rank that has an observer keeps its fast paths closed and its handlers
 * wrapped, so one without pays nothing there, and one test for each hook below.
 */
#ifndef AM_OBSERVE_H
#define AM_OBSERVE_H

#include "am/names.h"
#include "am/trace_format.h"

#define STAY_SAMPLES 512

/* Makes an observer if the settings ask for one. */
int ami_observer_create(am_t *am);
/* At the end of am_init: time counts from here. */
void ami_observer_start(am_t *am);
/* Ends the trace. */
void ami_observer_stop(am_t *am);
void ami_observer_destroy(am_t *am);
/* Replaces a name's binding by one that counts the call and then makes it. */
void ami_observe_binding(am_t *am, struct name *name, struct binding *binding);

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
