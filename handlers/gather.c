/* Allgather and alltoall. */
#include "handlers/collective.h"

#define BRUCK_RANKS_MIN 5

static size_t size_at(const size_t *sizes, size_t size, int member)
{
    return sizes ? sizes[member] : size;
}

static int add_up(const char *call, const am_team_t *team, const void *buffer, const size_t *sizes,
                  size_t size, size_t *total)
{
    bool overflow = false;
    *total = 0;
    for (int member = 0; member < team->members.count; member++)
        overflow |= __builtin_add_overflow(*total, size_at(sizes, size, member), total);
    if (overflow || *total > PTRDIFF_MAX / 4)
        return ami_fail(AM_ERR_ARG, "%s: the sizes add up to more than any buffer has", call);
    return *total && !buffer ? ami_fail(AM_ERR_ARG, "%s: a buffer is NULL", call) : AM_OK;
}

static bool is_in_host_order(const am_team_t *team)
{
    for (int member = 0; member < team->members.count; member++)
        if (team->positions[member] != member)
            return false;
    return true;
}

/* data holds the members' parts in host order, and offsets has room for the hosts' after theirs. */
static void add_allgather(struct collective *collective, char *data, size_t *offsets)
{
    const am_team_t *team = collective->team;
    int count = team->members.count;
    size_t total = offsets[count];
    if (suits_ring(team, total)) {
        ami_add_ring_allgather(collective, &team->by_host, data,
                               &(struct parts){.offsets = offsets});
        return;
    }
    if (is_flat(team)) {
        ami_add_dissemination(collective, &team->by_host, data,
                              &(struct parts){.offsets = offsets});
        return;
    }
    size_t *host_offsets = offsets + count + 1;
    for (int host = 0; host <= team->leaders.count; host++)
        host_offsets[host] = offsets[team->host_starts[host]];
    ami_add_tree_gather(collective, &team->neighbours, data,
                        offsets + (team->neighbours.ranks - team->by_host.ranks));
    if (team->leaders.index != NOBODY)
        ami_add_dissemination(collective, &team->leaders, data,
                              &(struct parts){.offsets = host_offsets});
    ami_add_tree_broadcast(collective, &team->neighbours, 0, data, total);
}

int ami_allgather(am_t *am, am_team_t *team, enum call call, const void *in, void *out, size_t size,
                  const size_t *sizes, am_counter_t *done)
{
    int count = team->members.count;
    size_t total, own_size = size_at(sizes, size, team->members.index);
    struct collective *collective;
    int status = add_up("am_allgather", team, own_size && !in ? NULL : out, sizes, size, &total);
    if (status < 0)
        return status;
    status = ami_collective_create(am, team, call,
                                   sizes ? ami_hash(sizes, (size_t)count * sizeof *sizes) : size,
                                   !done, &collective);
    if (status < 0)
        return status;
    bool direct = is_in_host_order(team);
    size_t table_size = 2 * ((size_t)count + 1) * sizeof(size_t);
    size_t *offsets = (size_t *)(void *)ami_scratch(collective, table_size + (direct ? 0 : total));
    if (!offsets)
        return ami_collective_run(am, collective, done);
    char *data = direct ? out : collective->scratch + table_size;
    offsets[0] = 0;
    for (int member = 0; member < count; member++)
        offsets[team->positions[member] + 1] = size_at(sizes, size, member);
    for (int position = 0; position < count; position++)
        offsets[position + 1] += offsets[position];
    add_copy(collective, data + offsets[team->by_host.index], in, own_size);
    add_allgather(collective, data, offsets);
    char *to = out;
    for (int member = 0; member < count && !direct; to += size_at(sizes, size, member++))
        add_copy(collective, to, data + offsets[team->positions[member]],
                 size_at(sizes, size, member));
    return ami_collective_run(am, collective, done);
}

int am_allgather(am_t *am, am_team_t *team, const void *in, void *out, size_t size,
                 am_counter_t *done)
{
    ENTER(am);
    return ami_allgather(am, team_or_world(am, team), CALL_ALLGATHER, in, out, size, NULL, done);
}

int am_allgatherv(am_t *am, am_team_t *team, const void *in, void *out, const size_t *sizes,
                  am_counter_t *done)
{
    ENTER(am);
    if (!sizes)
        return ami_fail(AM_ERR_ARG, "am_allgatherv: sizes is NULL");
    return ami_allgather(am, team_or_world(am, team), CALL_ALLGATHERV, in, out, 0, sizes, done);
}

/* Block i of the work space has i ranks to go. Each round moves those with one bit of i set. */
static void add_bruck(struct collective *collective, const char *in, char *out, size_t size)
{
    const struct circle *circle = &collective->team->members;
    size_t count = (size_t)circle->count, index = (size_t)circle->index;
    char *work = ami_scratch(collective, 3 * count * size);
    if (!work)
        return;
    char *outgoing = work + count * size, *incoming = outgoing + count * size;
    add_copy(collective, work, in + index * size, (count - index) * size);
    add_copy(collective, work + (count - index) * size, in, index * size);
    for (size_t bit = 1; bit < count; bit *= 2) {
        size_t packed = 0;
        for (size_t first = bit; first < count; first += 2 * bit) {
            add_copy(collective, outgoing + packed, work + first * size,
                     smaller(bit, count - first) * size);
            packed += smaller(bit, count - first) * size;
        }
        add_step(collective, (struct step){rank_at(circle, (int)(index + bit)),
                                           rank_at(circle, (int)index - (int)bit), outgoing, packed,
                                           incoming, packed, NULL, false});
        for (size_t first = bit, at = 0; first < count; first += 2 * bit, at += bit * size)
            add_copy(collective, work + first * size, incoming + at,
                     smaller(bit, count - first) * size);
    }
    for (size_t i = 0; i < count; i++)
        add_copy(collective, out + (index + count - i) % count * size, work + i * size, size);
}

/* One side of an alltoall. */
struct blocks {
    char *base;
    size_t size;
    const size_t *sizes, *offsets;
};

static char *block_at(const struct blocks *blocks, int member)
{
    return blocks->base +
           (blocks->offsets ? blocks->offsets[member] : (size_t)member * blocks->size);
}

/* Small blocks all leave first. A large one waits for its receiver, so those go in pairs. */
static void add_pairwise(struct collective *collective, const struct blocks *in,
                         const struct blocks *out)
{
    const struct circle *circle = &collective->team->members;
    int count = circle->count, index = circle->index;
    for (int apart = 1; apart < count; apart++) {
        int to = (index + apart) % count;
        if (size_at(in->sizes, in->size, to) <= collective->team->am->settings.eager_size)
            add_send(collective, circle->ranks[to], block_at(in, to),
                     size_at(in->sizes, in->size, to));
    }
    add_copy(collective, block_at(out, index), block_at(in, index),
             size_at(in->sizes, in->size, index));
    for (int apart = 1; apart < count; apart++) {
        int to = (index + apart) % count, from = (index + count - apart) % count;
        size_t size = size_at(in->sizes, in->size, to);
        add_step(collective,
                 (struct step){size > collective->team->am->settings.eager_size ? circle->ranks[to]
                                                                                : NOBODY,
                               circle->ranks[from], block_at(in, to), size, block_at(out, from),
                               size_at(out->sizes, out->size, from), NULL, false});
    }
}

static const size_t *back_to_back(size_t *offsets, const size_t *sizes, size_t count)
{
    for (size_t i = 0, offset = 0; i < count; offset += sizes[i++])
        offsets[i] = offset;
    return offsets;
}

static int alltoall(am_t *am, am_team_t *team, const char *name, struct blocks in,
                    struct blocks out, am_counter_t *done)
{
    size_t count = (size_t)team->members.count, total;
    struct collective *collective;
    int status = add_up(name, team, out.base, out.sizes, out.size, &total);
    if (status == AM_OK)
        status = add_up(name, team, in.base, in.sizes, in.size, &total);
    if (status < 0)
        return status;
    if (in.sizes ? in.sizes[team->members.index] != out.sizes[team->members.index]
                 : total && in.base == out.base)
        return ami_fail(AM_ERR_ARG, "%s: %s", name,
                        in.sizes ? "this rank's own two sizes differ" : "in and out overlap");
    status = ami_collective_create(am, team, in.sizes ? CALL_ALLTOALLV : CALL_ALLTOALL, in.size,
                                   !done, &collective);
    if (status < 0)
        return status;
    size_t *offsets =
        in.sizes ? (size_t *)(void *)ami_scratch(collective, 2 * count * sizeof *offsets) : NULL;
    if (offsets) {
        in.offsets = in.offsets ? in.offsets : back_to_back(offsets, in.sizes, count);
        out.offsets = out.offsets ? out.offsets : back_to_back(offsets + count, out.sizes, count);
    }
    if (!in.sizes && in.size <= am->settings.bruck_size && count >= BRUCK_RANKS_MIN)
        add_bruck(collective, in.base, out.base, in.size);
    else
        add_pairwise(collective, &in, &out);
    return ami_collective_run(am, collective, done);
}

int am_alltoall(am_t *am, am_team_t *team, const void *in, void *out, size_t size,
                am_counter_t *done)
{
    ENTER(am);
    return alltoall(am, team_or_world(am, team), __func__,
                    (struct blocks){(char *)in, size, NULL, NULL},
                    (struct blocks){out, size, NULL, NULL}, done);
}

int am_alltoallv(am_t *am, am_team_t *team, const void *in, const size_t *in_sizes,
                 const size_t *in_offsets, void *out, const size_t *out_sizes,
                 const size_t *out_offsets, am_counter_t *done)
{
    ENTER(am);
    if (!in_sizes || !out_sizes)
        return ami_fail(AM_ERR_ARG, "am_alltoallv: in_sizes or out_sizes is NULL");
    return alltoall(am, team_or_world(am, team), __func__,
                    (struct blocks){(char *)in, 0, in_sizes, in_offsets},
                    (struct blocks){out, 0, out_sizes, out_offsets}, done);
}
