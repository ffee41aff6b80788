/* The communication patterns that collectives are made of. */
#include "handlers/coll/patterns.h"

#define REDUCING_RADIX 2  /* in a larger group, a late operand holds up all that follow it */
#define GATHERING_RADIX 8 /* larger groups wait less for a late rank, and use more links */

void ami_add_tree_broadcast(struct collective *collective, const struct subgroup *group, int root,
                            char *data, size_t size)
{
    int position = wrap(group, group->index - root), reach = tree_reach(position, group->count);
    if (position)
        add_receive(collective, rank_at(group, group->index - reach), data, size);
    add_fence(collective);
    for (reach /= 2; reach; reach /= 2)
        if (position + reach < group->count)
            add_send(collective, rank_at(group, group->index + reach), data, size);
    add_fence(collective);
}

const char *ami_add_tree_reduce(struct collective *collective, const struct subgroup *group,
                                int root, const char *own, char *out, size_t size)
{
    int position = wrap(group, group->index - root), reach = tree_reach(position, group->count);
    for (int apart = 1; apart < reach && position + apart < group->count; apart *= 2, own = out)
        ami_add_step(collective, RECEIVE, rank_at(group, group->index + apart), 0, own, out, size);
    add_fence(collective);
    if (position)
        add_send(collective, rank_at(group, group->index - reach), own, size);
    add_fence(collective);
    return own;
}

void ami_add_doubling_allreduce(struct collective *collective, const struct subgroup *group,
                                const char *own, char *out, size_t size)
{
    int index = group->index, core = 1;
    while (2 * core <= group->count)
        core *= 2;
    if (index >= core) { /* beyond the power of two: a partner stands in */
        add_send(collective, rank_at(group, index - core), own, size);
        add_receive(collective, rank_at(group, index - core), out, size);
        add_fence(collective);
        return;
    }
    int extra = index + core < group->count ? rank_at(group, index + core) : NOBODY;
    if (extra != NOBODY) {
        ami_add_step(collective, RECEIVE, extra, 0, own, out, size);
        add_fence(collective);
        own = out;
    }
    for (int apart = 1; apart < core; apart *= 2, own = out) {
        add_send(collective, rank_at(group, index ^ apart), own, size);
        ami_add_step(collective, RECEIVE, rank_at(group, index ^ apart), 0, own, out, size);
        add_fence(collective);
    }
    add_copy(collective, out, own, size);
    if (extra != NOBODY)
        add_send(collective, extra, out, size);
    add_fence(collective);
}

/* Sends or receives the parts from first to end as one message. */
static void add_range(struct collective *collective, enum action action, int rank, char *data,
                      const struct subgroup *group, const struct parts *parts, int first, int end)
{
    size_t offset = part_offset(group, parts, first);
    ami_add_step(collective, action, rank, first, action == SEND ? data + offset : NULL,
                 data + offset, part_offset(group, parts, end) - offset);
}

/* Before the round of a given distance, each rank has that many parts, starting with its own. */
void ami_add_dissemination(struct collective *collective, const struct subgroup *group, char *data,
                           const struct parts *parts)
{
    int count = group->count;
    for (int apart = 1; apart < count; apart *= 2) {
        for (enum action action = SEND; action <= RECEIVE; action++) {
            int rank = rank_at(group, group->index + (action == SEND ? -apart : apart));
            int first = wrap(group, group->index + (action == SEND ? 0 : apart));
            int end = first + (apart < count - apart ? apart : count - apart);
            add_range(collective, action, rank, data, group, parts, first,
                      end < count ? end : count);
            if (end > count) /* they run round the end of the buffer */
                add_range(collective, action, rank, data, group, parts, 0, end - count);
        }
        add_fence(collective);
    }
}

void ami_add_linear(struct collective *collective, const struct subgroup *group, int root,
                    enum action at_root, char *data, const struct parts *parts)
{
    int index = group->index;
    if (index != root)
        add_range(collective, opposite(at_root), rank_at(group, root), data, group, parts, index,
                  index + 1);
    for (int other = 0; other < group->count && index == root; other++)
        if (other != root)
            add_range(collective, at_root, rank_at(group, other), data, group, parts, other,
                      other + 1);
    add_fence(collective);
}

/*
 * The two patterns below are butterflies. Write indices with one digit for each factor of
 * the count. In a digit's round, all who differ only in that digit exchange parts at once, so a
 * late rank holds up only those who need its data. The lowest digits move the most, within hosts.
 */
struct round {
    int stride, radix;
};

/* The radix is the largest factor up to most, or else the smallest. */
static struct round round_at(const struct subgroup *group, int stride, int most)
{
    int left = (stride < group->per_host ? group->per_host : group->count) / stride, radix = 1;
    for (int factor = 2; factor <= most || radix == 1; factor++)
        radix = left % factor ? radix : factor;
    return (struct round){stride, radix};
}

static int partner(const struct subgroup *group, struct round round, int apart)
{
    int digit = group->index / round.stride % round.radix;
    return group->index + ((digit + round.radix + apart) % round.radix - digit) * round.stride;
}

/* The parts that owner has after the round: those whose digits so far are the same as its own. */
static void add_share(struct collective *collective, enum action action, int other,
                      const char *from, char *into, const struct subgroup *group,
                      const struct parts *parts, struct round round, int owner)
{
    int span = round.stride * round.radix;
    for (int part = owner % span; part < group->count; part += span) {
        size_t offset = part_offset(group, parts, part);
        ami_add_step(collective, action, rank_at(group, other), part, from ? from + offset : NULL,
                     into + offset, part_offset(group, parts, part + 1) - offset);
    }
}

void ami_add_reduce_scatter(struct collective *collective, const struct subgroup *group,
                            const char *own, char *out, const struct parts *parts)
{
    for (int stride = 1; stride < group->count; own = out) {
        struct round round = round_at(group, stride, REDUCING_RADIX);
        for (int apart = 1; apart < round.radix; apart++)
            add_share(collective, RECEIVE, partner(group, round, -apart), apart == 1 ? own : out,
                      out, group, parts, round, group->index);
        for (int apart = 1; apart < round.radix; apart++) {
            int other = partner(group, round, apart);
            add_share(collective, SEND, other, own, out, group, parts, round, other);
        }
        add_fence(collective);
        stride *= round.radix;
    }
}

static void add_allgather_rounds(struct collective *collective, const struct subgroup *group,
                                 int root, char *data, const struct parts *parts, int stride)
{
    if (stride == group->count)
        return;
    struct round round = round_at(group, stride, GATHERING_RADIX);
    add_allgather_rounds(collective, group, root, data, parts, stride * round.radix);
    for (int apart = 1; apart < round.radix && group->index != root; apart++) {
        int other = partner(group, round, -apart);
        add_share(collective, RECEIVE, other, NULL, data, group, parts, round, other);
    }
    for (int apart = 1; apart < round.radix; apart++)
        if (partner(group, round, apart) != root)
            add_share(collective, SEND, partner(group, round, apart), data, data, group, parts,
                      round, group->index);
    add_fence(collective);
}

void ami_add_butterfly_allgather(struct collective *collective, const struct subgroup *group,
                                 int root, char *data, const struct parts *parts)
{
    add_allgather_rounds(collective, group, root, data, parts, 1);
}
