/* The buffers of an allgather or an alltoall. */
#ifndef HANDLERS_COLL_BLOCKS_H
#define HANDLERS_COLL_BLOCKS_H

#include "handlers/coll/collective.h"

/* A block for each member: of one size or of their own, and at offsets or back to back. */
struct blocks {
    char *base;
    size_t size;
    const size_t *sizes, *offsets;
};

static inline size_t size_at(const struct blocks *blocks, int member)
{
    return blocks->sizes ? blocks->sizes[member] : blocks->size;
}

static inline int add_up(enum call call, const am_team_t *team, const struct blocks *blocks,
                         size_t *total)
{
    bool overflow = __builtin_mul_overflow(blocks->size, (size_t)team->members.count, total);
    for (int member = 0; blocks->sizes && member < team->members.count; member++)
        overflow |= __builtin_add_overflow(*total, blocks->sizes[member], total);
    if (overflow || *total > PTRDIFF_MAX / 4)
        return ami_fail(AM_ERR_ARG, "%s: the sizes add up to more than any buffer has",
                        ami_call_names[call]);
    return *total && !blocks->base
               ? ami_fail(AM_ERR_ARG, "%s: a buffer is NULL", ami_call_names[call])
               : AM_OK;
}

#endif
