/* What strided.c, which has the calls, shares with blocks.c. */
#ifndef HANDLERS_RMA_STRIDED_H
#define HANDLERS_RMA_STRIDED_H

#include "handlers/rma/rma.h"
#include "handlers/rma/shape.h"

/* A call's arguments, once they are checked. */
struct access {
    am_remote_t *remote;
    size_t offset;
    am_shape_t shape;
    size_t span, local_span, total;
};

/* Whether the caller's blocks may be the remote's, at the address of a sibling endpoint. */
static inline bool may_meet_at_owner(const struct access *access, const void *local)
{
    const am_remote_t *remote = access->remote;
    struct span there = {(void *)(uintptr_t)(remote->imported.address + access->offset),
                         access->span};
    return remote->is_sibling &&
           ami_blocks_may_meet(&access->shape, (struct span){local, access->local_span}, there);
}

/* Whether the link would have to move it in chunks so small that a packed message is faster. */
bool ami_blocks_are_fine(const struct access *access, enum transfer_kind kind);
/* Moves the blocks by the link's RMA, and holds back the notice, if any. Returns the outcome. */
int ami_blocks_start(am_t *am, const struct access *access, enum transfer_kind kind, char *local,
                     struct pending_send *notice, am_counter_t *done);

#endif
