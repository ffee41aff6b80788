/* The life of the parts that am/msg owns. */
#ifndef AM_MSG_MSG_H
#define AM_MSG_MSG_H

#include "am/context.h"

int ami_msg_create(am_t *am);
/* Drops and fails all that waits for the peer. */
void ami_msg_peer_gone(am_t *am, struct peer *peer);
/* Drops what has come from a peer that has gone, and has not run. */
void ami_msg_forget(am_t *am, struct peer *peer);
void ami_msg_destroy(am_t *am);

#endif
