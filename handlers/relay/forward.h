/* What a rank does with relayed messages: it passes them on, or runs them. */
#ifndef HANDLERS_RELAY_FORWARD_H
#define HANDLERS_RELAY_FORWARD_H

#include "am/context.h"

extern const struct protocol ami_relay_protocol, ami_relay_batch_protocol;

/* Tells those for whom this rank relays that it can pass nothing on to the peer. */
void ami_refuse_to_relay(am_t *am, const struct peer *gone);

/* control.c */
extern const struct protocol ami_indirect_protocol;

#endif
