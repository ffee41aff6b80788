/* The buffers of collectives that have a block for each member. */
#ifndef HANDLERS_COLL_BLOCKS_H
#define HANDLERS_COLL_BLOCKS_H

#include "handlers/coll/collective.h"

#define FORWARDING_RANKS_MIN 9 /* below this, forwarding saves too few messages */

/* Whether blocks of this size travel together by way of other members. */
static inline bool are_forwarded(const am_team_t *team, size_t size)
{
    return size <= team->am->settings.bruck_size && team->members.count >= FORWARDING_RANKS_MIN;
}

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
