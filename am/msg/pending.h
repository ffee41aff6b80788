/* A pending send, and its place in a peer's backlog. */
#ifndef AM_MSG_PENDING_H
#define AM_MSG_PENDING_H

#include "am/msg/emit.h"

/* A message that waits for room. */
struct pending_send {
    struct pending_send *next;
    struct send_desc desc;
    uint64_t header;
    size_t sent;
    size_t weight;               /* 0: urgent */
    struct operation *operation; /* finishes when it has left */
    int rank;
    bool blocked; /* until a put has landed */
    bool cancelled;
    uint64_t bytes[]; /* the head, then data that is not borrowed */
};

enum post_flags {
    POST_BORROW = 1, /* the data stays valid until it has left */
    POST_URGENT = 2, /* overtakes the backlog; one packet only */
    POST_VITAL = 4,  /* the peer may wait for it, so this rank leaves the job if it is lost */
};

/* Copies the head, and has room for the data unless it is borrowed. NULL if memory is short. */
struct pending_send *ami_pending_create(struct peer *peer, const struct send_desc *desc,
                                        unsigned flags);
/* Behind all that was sent before; an urgent one, behind the urgent ones. It is not weighed. */
void ami_pending_insert(am_t *am, struct peer *peer, struct pending_send *pending);

/* Unless the hop is the rank itself, makes desc a KIND_INDIRECT with that head. */
static inline void address_by_hop(const am_t *am, int hop, int rank, struct send_desc *desc,
                                  struct indirect_head *head)
{
    *head = (struct indirect_head){(uint32_t)am->rank, (uint32_t)rank, desc->kind};
    if (hop != rank)
        *desc =
            (struct send_desc){KIND_INDIRECT, desc->id, head, sizeof *head, desc->data, desc->size};
}

static inline char *pending_data(struct pending_send *pending)
{
    return (char *)pending->bytes + pending->desc.head_size;
}

#endif
