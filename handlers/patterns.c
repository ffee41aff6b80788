/* The communication patterns that collectives are made of. */
#include "handlers/collective.h"

size_t ami_part_offset(const struct parts *parts, int index)
{
    if (parts->offsets)
        return parts->offsets[index];
    size_t each = parts->units / parts->count, extra = parts->units % parts->count;
    return ((size_t)index * each + smaller((size_t)index, extra)) * parts->unit_size;
}

/* In a binomial tree, the distance to the parent; children are at each smaller power of two. */
static int tree_reach(int position, int count)
{
    int reach = 1;
    while (reach < count && !(position & reach))
        reach *= 2;
    return reach;
}

void ami_add_tree_broadcast(struct collective *collective, const struct circle *circle, int root,
                            char *data, size_t size)
{
    int position = (circle->index - root + circle->count) % circle->count;
    int reach = tree_reach(position, circle->count);
    if (position)
        add_receive(collective, rank_at(circle, circle->index - reach), data, size);
    for (reach /= 2; reach; reach /= 2)
        if (position + reach < circle->count)
            add_send(collective, rank_at(circle, circle->index + reach), data, size);
}

const char *ami_add_tree_reduce(struct collective *collective, const struct circle *circle,
                                int root, const char *own, char *out, size_t size)
{
    int position = (circle->index - root + circle->count) % circle->count;
    int reach = tree_reach(position, circle->count);
    for (int apart = 1; apart < reach && position + apart < circle->count; apart *= 2, own = out)
        add_step(collective, (struct step){NOBODY, rank_at(circle, circle->index + apart),
                                           .into = out, .receive_size = size, .with = own});
    if (position)
        add_send(collective, rank_at(circle, circle->index - reach), own, size);
    return own;
}

void ami_add_tree_gather(struct collective *collective, const struct circle *circle, char *data,
                         const size_t *offsets)
{
    int index = circle->index, count = circle->count, reach = tree_reach(index, count);
    for (int apart = 1; apart < reach && index + apart < count; apart *= 2) {
        int first = index + apart, end = first + apart < count ? first + apart : count;
        add_receive(collective, circle->ranks[first], data + offsets[first],
                    offsets[end] - offsets[first]);
    }
    if (index)
        add_send(collective, circle->ranks[index - reach], data + offsets[index],
                 offsets[index + reach < count ? index + reach : count] - offsets[index]);
}

/* Both partners put the lower rank's operand first, so all get the same bits. */
void ami_add_doubling_allreduce(struct collective *collective, const struct circle *circle,
                                const char *own, char *out, size_t size)
{
    int index = circle->index, core = 1;
    while (2 * core <= circle->count)
        core *= 2;
    if (index >= core) { /* beyond the power of two: a partner stands in */
        int partner = circle->ranks[index - core];
        add_step(collective, (struct step){partner, partner, own, size, out, size, NULL, false});
        return;
    }
    int guest = index + core < circle->count ? circle->ranks[index + core] : NOBODY;
    if (guest != NOBODY) {
        add_step(collective, (struct step){NOBODY, guest, NULL, 0, out, size, own, false});
        own = out;
    }
    for (int apart = 1; apart < core; apart *= 2, own = out) {
        int partner = circle->ranks[index ^ apart];
        add_step(collective,
                 (struct step){partner, partner, own, size, out, size, own, index & apart});
    }
    add_copy(collective, out, own, size);
    if (guest != NOBODY)
        add_send(collective, guest, out, size);
}

struct range {
    size_t offset, size;
    bool exists;
};

/* The parts from first on run round the end of the buffer, so they make one range or two. */
static struct range range_of(const struct parts *parts, int count, int first, int length,
                             bool wrapped)
{
    first %= count;
    int end = first + length;
    if (wrapped)
        return (struct range){0, end > count ? ami_part_offset(parts, end - count) : 0,
                              end > count};
    size_t offset = ami_part_offset(parts, first);
    return (struct range){offset, ami_part_offset(parts, end < count ? end : count) - offset, true};
}

/* Before the round of a given distance, each rank has that many parts, starting with its own. */
void ami_add_dissemination(struct collective *collective, const struct circle *circle, char *data,
                           const struct parts *parts)
{
    int index = circle->index, count = circle->count;
    for (int apart = 1; apart < count; apart *= 2) {
        int length = apart < count - apart ? apart : count - apart;
        for (int wrapped = 0; wrapped < 2; wrapped++) {
            struct range out = range_of(parts, count, index, length, wrapped);
            struct range in = range_of(parts, count, index + apart, length, wrapped);
            if (out.exists || in.exists)
                add_step(collective,
                         (struct step){out.exists ? rank_at(circle, index - apart) : NOBODY,
                                       in.exists ? rank_at(circle, index + apart) : NOBODY,
                                       data + out.offset, out.size, data + in.offset, in.size, NULL,
                                       false});
        }
    }
}

static struct range part(const struct circle *circle, const struct parts *parts, int back)
{
    return range_of(parts, circle->count, circle->index + 2 * circle->count - back, 1, false);
}

/* Each rank ends with the whole result for the part that has its index. */
void ami_add_ring_reduce_scatter(struct collective *collective, const struct circle *circle,
                                 const char *in, char *out, const struct parts *parts)
{
    for (int round = 0; round < circle->count - 1; round++) {
        struct range sent = part(circle, parts, round + 1), got = part(circle, parts, round + 2);
        add_step(collective,
                 (struct step){rank_at(circle, circle->index + 1),
                               rank_at(circle, circle->index - 1), (round ? out : in) + sent.offset,
                               sent.size, out + got.offset, got.size, in + got.offset, true});
    }
}

void ami_add_ring_allgather(struct collective *collective, const struct circle *circle, char *data,
                            const struct parts *parts)
{
    for (int round = 0; round < circle->count - 1; round++) {
        struct range sent = part(circle, parts, round), got = part(circle, parts, round + 1);
        add_step(collective, (struct step){rank_at(circle, circle->index + 1),
                                           rank_at(circle, circle->index - 1), data + sent.offset,
                                           sent.size, data + got.offset, got.size, NULL, false});
    }
}

void ami_add_barrier(struct collective *collective)
{
    static char nothing;
    const am_team_t *team = collective->team;
    bool flat = is_flat(team);
    const struct circle *circle = flat ? &team->by_host : &team->leaders;
    if (!flat)
        ami_add_tree_reduce(collective, &team->neighbours, 0, &nothing, &nothing, 0);
    for (int apart = 1; apart < circle->count && circle->index != NOBODY; apart *= 2)
        add_step(collective, (struct step){rank_at(circle, circle->index + apart),
                                           rank_at(circle, circle->index - apart), &nothing, 0,
                                           &nothing, 0, NULL, false});
    if (!flat)
        ami_add_tree_broadcast(collective, &team->neighbours, 0, &nothing, 0);
}
