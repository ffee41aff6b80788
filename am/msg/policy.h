/* How data travels. Messages, puts, replies and collectives all ask here. */
#ifndef AM_MSG_POLICY_H
#define AM_MSG_POLICY_H

#include "am/mem/memory.h"

/* Below this, a copy into a packet costs less than gathering does. */
#define GATHER_MIN ((size_t)8 << 10)

enum method {
    BY_COPY,       /* into packets */
    BY_GATHER,     /* the link sends straight from the buffer, with no handshake */
    BY_RENDEZVOUS, /* only an offer travels, and the receiver fetches the bytes */
};

/* What a send may do with its buffer. */
struct buffer_terms {
    bool until_fetched;  /* it may keep it until the receiver has acted */
    const am_mem_t *mem; /* the registered region that covers it, or NULL */
};

enum method ami_choose_method(const am_t *am, const struct peer *peer, size_t size,
                              struct buffer_terms terms);

/* Whether the link's transport has registered the region, which may be NULL. */
static inline bool is_exposed_to(const am_mem_t *mem, const struct link *link)
{
    return mem && mem->registrations[link->via->ops.reach];
}

/* The choice for a buffer that is only borrowed until it has left. */
static inline bool gathers(const struct link *link, size_t size)
{
    return size >= GATHER_MIN && link->caps->gather_max;
}

#endif
