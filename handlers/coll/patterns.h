/* Lists the steps of collectives. Each pattern ends with a fence. */
#ifndef HANDLERS_COLL_PATTERNS_H
#define HANDLERS_COLL_PATTERNS_H

#include "handlers/coll/collective.h"

static inline void add_send(struct collective *collective, int to, const char *data, size_t size)
{
    ami_add_step(collective, SEND, to, 0, data, NULL, size);
}

static inline void add_receive(struct collective *collective, int from, char *into, size_t size)
{
    ami_add_step(collective, RECEIVE, from, 0, NULL, into, size);
}

static inline void add_copy(struct collective *collective, char *to, const char *from, size_t size)
{
    if (to != from && size)
        ami_add_step(collective, COPY, NOBODY, 0, from, to, size);
}

static inline enum action opposite(enum action action)
{
    return action == SEND ? RECEIVE : SEND;
}

/* In a binomial tree, the distance to the parent; children are at each smaller power of two. */
static inline int tree_reach(int position, int count)
{
    int reach = 1;
    while (reach < count && !(position & reach))
        reach *= 2;
    return reach;
}

/* Later steps begin only when all those so far have retired. */
static inline void add_fence(struct collective *collective)
{
    collective->fence = collective->step_count;
}

/*
 * A buffer with a part for each participant of a group. Either its units are split evenly, or
 * each rank has one unit, or each rank has an entry in offsets and there is one for the end.
 */
struct parts {
    size_t unit_size, units;
    const size_t *offsets;
};

static inline size_t part_offset(const struct subgroup *group, const struct parts *parts, int index)
{
    size_t start = (size_t)start_of(group, index), count = (size_t)group->count;
    if (!parts->units)
        return parts->offsets ? parts->offsets[start] : start * parts->unit_size;
    return ((size_t)index * (parts->units / count) + smaller((size_t)index, parts->units % count)) *
           parts->unit_size;
}

/* Splitting moves the fewest bytes, and leaving data whole takes the fewest messages. */
static inline bool is_split(const am_team_t *team, size_t size)
{
    const struct settings *settings = &team->am->settings;
    return size > settings->whole_size && team->in_parts.global.count > 1 &&
           size / (size_t)team->in_parts.global.count >= settings->split_size;
}

static inline const struct hierarchy *hierarchy_for(const am_team_t *team, size_t size)
{
    return is_split(team, size) ? &team->in_parts : &team->whole;
}

void ami_add_tree_broadcast(struct collective *collective, const struct subgroup *group, int root,
                            char *data, size_t size);
/* Returns where this rank's partial result then is: own, or out. */
const char *ami_add_tree_reduce(struct collective *collective, const struct subgroup *group,
                                int root, const char *own, char *out, size_t size);
void ami_add_doubling_allreduce(struct collective *collective, const struct subgroup *group,
                                const char *own, char *out, size_t size);
/* An allgather in few messages. */
void ami_add_dissemination(struct collective *collective, const struct subgroup *group, char *data,
                           const struct parts *parts);
/* Each part goes between its participant and the root, whose action is given. */
void ami_add_linear(struct collective *collective, const struct subgroup *group, int root,
                    enum action at_root, char *data, const struct parts *parts);
/* Each participant ends with the whole result for its own part. */
void ami_add_reduce_scatter(struct collective *collective, const struct subgroup *group,
                            const char *own, char *out, const struct parts *parts);
/* The reverse. Nothing goes to the root, if there is one, since it has every part already. */
void ami_add_butterfly_allgather(struct collective *collective, const struct subgroup *group,
                                 int root, char *data, const struct parts *parts);

#endif
