/* Large data on its way in, which goes to its place without a stop in a packet buffer. */
#ifndef AM_MSG_STREAM_H
#define AM_MSG_STREAM_H

#include "am/context.h"

extern const struct protocol ami_stream_protocol;

bool ami_deliver_apart(void *core, int rank, const void *front, size_t size, struct span data);
/* Makes a whole message in memory from malloc the peer's assembly, which frees it. */
void ami_assembly_adopt(am_t *am, struct peer *peer, char *buffer, size_t size);
/* Forgets the messages of a peer that has gone. */
void ami_deferred_drop(am_t *am, struct peer *peer);

#endif
