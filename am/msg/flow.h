/* Flow control: gauges on queues, and the pauses that they ask for. */
#ifndef AM_MSG_FLOW_H
#define AM_MSG_FLOW_H

#include "am/context.h"

#define NO_ORIGIN (-1)
#define WINDOWS_BETWEEN_POLLS 4

extern const struct protocol ami_pause_protocol, ami_resume_protocol;

/* If the bytes are relayed, the origin is paused without a new link. */
void ami_gauge_add(am_t *am, struct gauge *gauge, size_t bytes, int origin, bool relayed);
void ami_gauge_remove(am_t *am, struct gauge *gauge, size_t bytes);
/* For a call after which this rank may stay away: resumes every origin, and pauses none meanwhile.
 */
void ami_suspend_pausing(am_t *am);
void ami_restore_pausing(am_t *am);
/* The rank's queue asks this rank to pause, on the hop's link. */
void ami_pause_sends(am_t *am, int rank, int hop, uint64_t queue);
void ami_forget_pauses_from(am_t *am, int rank);
/* Whether outside sends must wait for some rank to resume them. */
bool ami_is_paused(const am_t *am);

/* Whom to slow down for what is queued now. Outside calls wait by themselves. */
static inline int cause(const am_t *am)
{
    return in_handler(am) ? header_origin(am->origin) : NO_ORIGIN;
}

/* About how many bytes this rank has sent. */
static inline uint64_t traffic_of(const am_t *am)
{
    return am->sent * RING_LINE + am->flow.bulk_bytes;
}

/* Of that, how many since it first asked after a poll. */
static inline uint64_t traffic_since_poll(am_t *am)
{
    if (am->flow.window_polls != am->polls + am->received) {
        am->flow.window_polls = am->polls + am->received;
        am->flow.window_start = traffic_of(am);
    }
    return traffic_of(am) - am->flow.window_start;
}

/* A sender that never found a full ring would otherwise never hear that it has been paused. */
static inline bool owes_a_poll(am_t *am)
{
    return traffic_since_poll(am) > WINDOWS_BETWEEN_POLLS * am->settings.window;
}

#endif
