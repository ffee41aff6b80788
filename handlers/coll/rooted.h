/* What the collectives with a root share. */
#ifndef HANDLERS_COLL_ROOTED_H
#define HANDLERS_COLL_ROOTED_H

#include "handlers/coll/patterns.h"

/* A root's index in each group: in the global one its leader's, in another host's NOBODY. */
struct root_index {
    int local, global;
};

static inline struct root_index find_root(const am_team_t *team, const struct hierarchy *hierarchy,
                                          int root)
{
    int position = ami_position_of(team, root), local = position - hierarchy->local.first;
    int global = position < hierarchy->global.count ? position : hierarchy->global.count - 1;
    while (start_of(&hierarchy->global, global) > position)
        global--;
    return (struct root_index){local >= 0 && local < hierarchy->local.count ? local : NOBODY,
                               global};
}

static inline int check_arguments(const char *call, const am_team_t *team, const void *in,
                                  const void *out, size_t count, size_t element_size, int root)
{
    size_t size;
    if (root < 0 || root >= team->members.count)
        return ami_fail(AM_ERR_ARG, "%s: root %d is not among the team's %d ranks", call, root,
                        team->members.count);
    if (__builtin_mul_overflow(count, element_size, &size) || size > PTRDIFF_MAX / 2)
        return ami_fail(AM_ERR_ARG, "%s: no buffer has %zu elements; is the count negative?", call,
                        count);
    return count && (!in || !out) ? ami_fail(AM_ERR_ARG, "%s: a buffer is NULL", call) : AM_OK;
}

#endif
