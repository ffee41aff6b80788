/*
 * The sender's side of AM_RELAY. A message crosses the network to the rank that has the sender's
 * place on the destination's host, and handlers/relay passes it on from there.
 */
#ifndef AM_MSG_RELAY_H
#define AM_MSG_RELAY_H

#include "am/msg/send.h"

#define RELAY_BIT (AM_RELAY & ~AM_BATCH)

void ami_relay_create(am_t *am);
void ami_relay_destroy(am_t *am);
/* ami_admit, for a call that takes AM_RELAY. That becomes AM_BATCH if the message goes directly. */
int ami_admit_message(am_t *am, const char *call, int rank, size_t size, unsigned *flags);
/* For a message that was admitted and is still to be relayed. */
int ami_relay_send(am_t *am, int rank, am_id_t id, const void *data, size_t size, unsigned flags);

/* relay_ledger.c: which relayed messages are known to have run, and which may be lost. */

#define RELAY_REFUSED 0 /* in place of a receipt's number */

/*
 * Asks for a receipt if one is missing, and then clears *settled. Adds to *serial, which so changes
 * with every message.
 */
int ami_relay_settle(am_t *am, int rank, bool *settled, uint64_t *serial);
void ami_relay_receipt(am_t *am, int rank, struct peer *relay, uint64_t number);
/* All that had left by that reading of the clock has run. */
void ami_relay_confirm_all(am_t *am, uint64_t clock);
void ami_relay_peer_gone(am_t *am, struct peer *peer);
/* In these two, NULL ranks are those of the job. AM_ERR_PEER if messages for one may be lost. */
int ami_relay_explain_loss(const am_t *am, const int *ranks, int count);
/* A quiescence has failed, so the program does not rely on what it had sent to them. */
void ami_relay_excuse(am_t *am, const int *ranks, int count);

#endif
