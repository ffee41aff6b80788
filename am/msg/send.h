/* The steps that every call which starts something shares. */
#ifndef AM_MSG_SEND_H
#define AM_MSG_SEND_H

#include "am/call.h"
#include "am/msg/flow.h"
#include "am/msg/post.h"

#define OVERDRAFT_WINDOWS 32
#define BATCHED_BETWEEN_POLLS ((size_t)48 << 10) /* a small part of a ring */

int ami_check_message(const am_t *am, const char *call, int rank, am_id_t id, const void *data,
                      size_t size);
/* Whether the call may go ahead. With AM_TRY, a packet with size bytes must be able to leave. */
int ami_admit(am_t *am, const char *call, struct peer *peer, size_t size, unsigned flags);

enum flow_wait {
    WAIT_FOR_WINDOW,
    WAIT_UNTIL_SENT,      /* the backlog has borrowed the caller's data */
    WAIT_UNTIL_COPY_SENT, /* the same wait, but it can be cut short: see overdraft_of */
};
/*
 * After the call has taken its place in the queue: waits if the caller is too far ahead and may
 * wait. The counter's done does not run meanwhile. Fails only if the message could not be sent.
 */
int ami_flow_wait(am_t *am, struct peer *peer, unsigned flags, enum flow_wait how,
                  am_counter_t *counter);

/* Posts a message that the caller's call has admitted. It may borrow the data until it returns. */
int ami_post_and_wait(am_t *am, struct peer *peer, const struct send_desc *desc, unsigned flags);

/* What a call returns once it has started something with this outcome. */
int ami_conclude(am_t *am, int outcome, struct peer *peer, unsigned flags, am_counter_t *counter);

/* The first sends on a network link do not wait for its handshake, which needs the peer's calls. */
static inline bool awaits_handshake(const struct peer *peer)
{
    return link_state(&peer->link) < LINK_CONNECTED && is_over_network(peer);
}

/*
 * A thread may send while it holds a mutex that a handler takes. So with several threads, sends
 * get this far ahead of flow control before they run a handler or wait for another thread's.
 */
static inline size_t overdraft_of(const am_t *am)
{
    return am->lock.several
               ? smaller(OVERDRAFT_WINDOWS * am->settings.window, am->settings.backlog_limit / 4)
               : 0;
}

static inline bool has_batched_a_lot(am_t *am)
{
    return traffic_since_poll(am) >= BATCHED_BETWEEN_POLLS && !am->lock.several;
}

static inline void open_fast_path(am_t *am, struct peer *peer)
{
    if (peer->pending.first || peer->batch.start || am->flow.brakes || is_lost(peer) ||
        peer->phase.sent != phase_with(am, peer))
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
