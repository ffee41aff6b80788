/* Receipts: how a rank learns that all the messages that it has sent to a peer have run. */
#ifndef AM_MSG_RECEIPT_H
#define AM_MSG_RECEIPT_H

#include "am/context.h"

extern const struct protocol ami_receipt_request_protocol, ami_receipt_protocol;

/* The receipt follows whatever the handlers of those messages have sent back. */
int ami_request_receipt(am_t *am, struct peer *peer);

static inline bool awaits_receipt(const struct peer *peer)
{
    return peer->receipts.received < peer->receipts.requested;
}

/* Whether something that was sent to it may not have run yet. */
static inline bool is_unconfirmed(const struct peer *peer)
{
    return peer->receipts.received < peer->receipts.serial;
}

#endif
