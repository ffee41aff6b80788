/* Who is alive, and how links begin and end. */
#ifndef AM_PEERS_H
#define AM_PEERS_H

#include "am/context.h"

extern const struct protocol ami_death_protocol, ami_hello_protocol, ami_goodbye_protocol;

void ami_describe_gone(const am_t *am, const struct peer *peer) __attribute__((cold));

static inline int ami_fail_gone(const am_t *am, const struct peer *peer)
{
    ami_describe_gone(am, peer);
    return AM_ERR_PEER;
}

/* Notes the loss; ami_settle_losses acts on it, once the rank's last packets are in. */
void ami_peer_lost(void *core, int rank, const char *why);
/*
 * For a packet that is lost although a peer may be waiting for it; the last error says why. This
 * rank gives up all its links, which needs no memory, and the others see it as dead.
 */
void ami_resign(am_t *am, int status) __attribute__((cold));
bool ami_peer_vouches(void *core, int rank);
void ami_settle_losses(am_t *am);

/* greetings.c */
/* Makes a network link known to both its ends, so that they part in good order. */
void ami_greet(am_t *am, struct peer *peer);
/* Connects the links that should not wait for first use. Endpoints of a process do it together. */
int ami_connect(am_t **ams, int count);
/* Takes leave of the peers. After a failed quiescence, delivers what it can first. */
void ami_part(am_t *am, bool quiesced);

#endif
