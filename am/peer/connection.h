/*
 * The one state machine of every link, whatever its transport. enum link_state lists the states,
 * and docs/architecture.md draws them.
 */
#ifndef AM_PEER_CONNECTION_H
#define AM_PEER_CONNECTION_H

#include "am/peer/peers.h"

/* Starts to connect an idle link. AM_OK if it is connected now, else AM_AGAIN or a failure. */
int ami_connect(struct link *link);

/* The events of transport_env. A loss is only noted; ami_settle_losses acts on it. */
void ami_link_requested(void *core, int rank);
void ami_link_connected(void *core, int rank);
void ami_link_lost(void *core, int rank, enum loss loss, const char *why);
bool ami_presumed_alive(void *core, int rank);

/* Ends the draining links, once their last packets are in. */
void ami_settle_losses(am_t *am);

/* Another rank has lost its link to the peer. This one connects, to judge for itself. */
void ami_suspect(am_t *am, struct peer *peer, int reporter);
void ami_clear_suspicion(am_t *am, int rank);
/* The program has recovered from the peer's death, so no call reports that any more. */
void ami_write_off(am_t *am, struct peer *peer);
/* The first that is dead and not written off, or NULL. */
const struct peer *ami_death_to_recover_from(const am_t *am);
/* The peer is in am_finalize, or has confirmed that this rank is. */
void ami_note_goodbye(am_t *am, struct peer *peer);
void ami_note_goodbye_heard(struct peer *peer);
void ami_begin_leaving(am_t *am);
/*
 * For a packet that is lost although a peer may be waiting for it; the last error says why. This
 * rank gives up all its links, and the others see it as dead.
 */
void ami_leave_job(am_t *am, int status) __attribute__((cold));

/* AM_ERR_PEER for the next death that am_poll and am_wait have not reported. */
int ami_report_death(am_t *am);
/* The same for the index-th death, which a wait on a counter reports. */
int ami_report_death_to_waiter(am_t *am, size_t index);
void ami_describe_gone(const am_t *am, const struct peer *peer) __attribute__((cold));

static inline int ami_fail_gone(const am_t *am, const struct peer *peer)
{
    ami_describe_gone(am, peer);
    return AM_ERR_PEER;
}

static inline bool is_connected(const struct peer *peer)
{
    return link_state(&peer->link) == LINK_CONNECTED;
}

/* Nothing more can be sent to it. */
static inline bool is_lost(const struct peer *peer)
{
    return link_state(&peer->link) >= LINK_DRAINING;
}

/* Nor will anything more come from it. */
static inline bool is_gone(const struct peer *peer)
{
    return link_state(&peer->link) >= LINK_LEFT;
}

static inline bool is_dead(const struct peer *peer)
{
    return link_state(&peer->link) == LINK_DEAD;
}

/* Connecting or connected. */
static inline bool is_in_use(const struct peer *peer)
{
    return link_state(&peer->link) != LINK_IDLE && !is_lost(peer);
}

static inline bool is_over_network(const struct peer *peer)
{
    return !link_can(&peer->link, LINK_SHARED_MEMORY);
}

#endif
