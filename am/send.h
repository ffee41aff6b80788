/* The steps that every call which starts something shares. */
#ifndef AM_SEND_H
#define AM_SEND_H

#include "am/outbox.h"

#define WINDOWS_BETWEEN_POLLS 4

int ami_check_message(const am_t *am, const char *call, int rank, am_id_t id, const void *data,
                      size_t size);
/* Whether the call may go ahead. With AM_TRY, a packet with size bytes must be able to leave. */
int ami_admit(am_t *am, const char *call, struct peer *peer, size_t size, unsigned flags);

enum pace { PACE_WINDOW, PACE_UNTIL_SENT };
/*
 * After the call has taken its place in the queue: waits if the caller is too far ahead and may
 * wait. The counter's done does not run meanwhile. Fails only if PACE_UNTIL_SENT could not be met.
 */
int ami_pace(am_t *am, struct peer *peer, unsigned flags, enum pace pace, am_counter_t *counter);

/* A sender that never found a full ring would otherwise never hear that it has been stopped. */
static inline bool owes_a_poll(am_t *am)
{
    uint64_t traffic = am->sent * RING_LINE + am->bulk_bytes;
    if (am->window_polls != am->polls + am->received) {
        am->window_polls = am->polls + am->received;
        am->window_end = traffic + WINDOWS_BETWEEN_POLLS * am->settings.window;
    }
    return traffic > am->window_end;
}

static inline void open_fast_path(am_t *am, struct peer *peer)
{
    if (peer->outbox || peer->batch.start || am->stop_count || peer->lost ||
        peer->sent_phase != phase_with(am, peer))
        return;
    peer->fast_limit = peer->link.ring.limit;
    enlist(am, WITH_FAST_PATH, peer);
}

/* Whether am_send would put a message of one line straight into the ring. */
static inline bool fast_path_is_open(const struct peer *peer)
{
    return (uintptr_t)peer->link.ring.cursor < (uintptr_t)peer->fast_limit;
}

static inline bool may_wait(const am_t *am, unsigned flags)
{
    return !(flags & AM_TRY) && !in_handler(am);
}

#endif
