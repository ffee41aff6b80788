/* Everything that leaves goes through here, or through the inlined paths in send.c. */
#ifndef AM_MSG_POST_H
#define AM_MSG_POST_H

#include "am/msg/backlog.h"
#include "am/msg/batch.h"
#include "am/msg/operation.h"

/* Never waits. Unless it is urgent, the message has left if and only if the backlog is then empty.
 */
int ami_post(am_t *am, struct peer *peer, const struct send_desc *desc, unsigned flags);
/* Posts a message whose data is borrowed, and begins an operation that lasts until it has left. */
int ami_operation_stream(am_t *am, struct operation *operation, const struct send_desc *desc);
/* Posts a request, and begins an operation that its reply ends. Returns the outcome. */
int ami_request(am_t *am, struct operation *operation, const struct send_desc *desc,
                unsigned flags);
/* Closes the peer's batch, so that what follows goes behind it. */
int ami_prepare(am_t *am, struct peer *peer);
/* Sends what now fits, to every peer. */
void ami_pump(am_t *am);

static inline void tell(am_t *am, int rank, enum kind kind, uint64_t id)
{
    ami_post(am, peer_of(am, rank), &(struct send_desc){kind, .id = id}, POST_URGENT | POST_VITAL);
}

#endif
