/* Batches: runs of messages in one packet, built where the packet will leave from. */
#ifndef AM_MSG_BATCH_H
#define AM_MSG_BATCH_H

#include "am/context.h"

static inline size_t batch_capacity(const am_t *am, const struct peer *peer)
{
    /* A run's count has 16 bits. */
    return smaller(smaller(am->settings.batch_size, peer->link.caps->packet_max), UINT16_MAX) & ~7U;
}

/* Returns false if the message has to travel alone. */
bool ami_batch_add(am_t *am, struct peer *peer, am_id_t id, const void *data, size_t size);
/* A place in a batch for a message that may turn out shorter, or NULL. */
char *ami_batch_reserve(am_t *am, struct peer *peer, am_id_t id, size_t size);
void ami_batch_commit(am_t *am, struct peer *peer, size_t used);
void ami_batch_close(am_t *am, struct peer *peer);

/* linger.c */
void ami_batches_flush(am_t *am);
/* Once a poll: closes the batches that have stopped growing. */
void ami_batches_age(am_t *am);

#endif
