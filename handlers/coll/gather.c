/* Allgather and alltoall. */
#include "handlers/coll/patterns.h"

#include "am/mem/memory.h"

#define BRUCK_RANKS_MIN 9 /* below this, forwarding saves too few messages */

/* A block for each member: of one size or of their own, and at offsets or back to back. */
struct blocks {
    char *base;
    size_t size;
    const size_t *sizes, *offsets;
};

static size_t size_at(const struct blocks *blocks, int member)
{
    return blocks->sizes ? blocks->sizes[member] : blocks->size;
}

static int add_up(enum call call, const am_team_t *team, const struct blocks *blocks, size_t *total)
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

/* The blocks are gathered in host order, so that each host's travel as one. */
static void add_allgather(struct collective *collective, const char *in, const struct blocks *out,
                          size_t total)
{
    const am_team_t *team = collective->team;
    int count = team->members.count;
    char *data = out->base;
    size_t *offsets = NULL;
    if (out->sizes || !team->is_in_host_order) {
        size_t table_size = ((size_t)count + 1) * sizeof *offsets;
        offsets = ami_scratch(collective, table_size + (team->is_in_host_order ? 0 : total));
        if (!offsets)
            return;
        data = team->is_in_host_order ? data : collective->scratch + table_size;
        offsets[0] = 0;
        for (int member = 0; member < count; member++)
            offsets[team->positions[member] + 1] = size_at(out, member);
        for (int position = 0; position < count; position++)
            offsets[position + 1] += offsets[position];
    }
    struct parts parts = {out->size, 0, offsets};
    const struct levels *levels = levels_for(team, total);
    const struct circle *local = &levels->local, *wide = &levels->wide;
    add_copy(collective, data + part_offset(local, &parts, local->index), in,
             size_at(out, team->members.index));
    ami_add_dissemination(collective, local, data, &parts);
    if (wide->index != NOBODY && is_split(team, total))
        ami_add_spread(collective, wide, NOBODY, data, &parts);
    else if (wide->index != NOBODY)
        ami_add_dissemination(collective, wide, data, &parts);
    if (local->count > 1)
        ami_add_tree_broadcast(collective, local, 0, data, total);
    char *to = out->base;
    for (int member = 0; member < count && data != out->base; to += size_at(out, member++))
        add_copy(collective, to, data + offsets[team->positions[member]], size_at(out, member));
}

int ami_allgather(am_t *am, am_team_t *team, enum call call, const void *in, void *out, size_t size,
                  const size_t *sizes, am_counter_t *done)
{
    struct blocks blocks = {out, size, sizes, NULL};
    if (!in && size_at(&blocks, team->members.index))
        blocks.base = NULL;
    size_t total;
    struct collective *collective;
    union signature signature = {
        {!done, call,
         .size = sizes ? ami_hash(sizes, (size_t)team->members.count * sizeof *sizes) : size}};
    int status = add_up(call, team, &blocks, &total);
    if (status == AM_OK)
        status = ami_collective_create(am, team, signature, &collective);
    if (status != AM_OK)
        return status;
    add_allgather(collective, in, &blocks, total);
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
        add_send(collective, rank_at(circle, (int)(index + bit)), outgoing, packed);
        add_receive(collective, rank_at(circle, (int)index - (int)bit), incoming, packed);
        add_fence(collective);
        for (size_t first = bit, at = 0; first < count; first += 2 * bit, at += bit * size)
            add_copy(collective, work + first * size, incoming + at,
                     smaller(bit, count - first) * size);
    }
    for (size_t i = 0; i < count; i++)
        add_copy(collective, out + (index + count - i) % count * size, work + i * size, size);
}

/* All the others' blocks at once, starting after this rank's own, which it returns. */
static char *add_blocks(struct collective *collective, enum action action,
                        const struct blocks *blocks)
{
    const struct circle *circle = &collective->team->members;
    size_t offset = 0;
    for (int member = 0; member <= circle->index; member++)
        offset += size_at(blocks, member);
    for (int member = circle->index;; offset += size_at(blocks, member)) {
        member = wrap(circle, member + 1);
        offset = blocks->offsets ? blocks->offsets[member] : member ? offset : 0;
        char *block = blocks->base + offset;
        if (member == circle->index)
            return block;
        ami_add_step(collective, action, circle->ranks[member], 0, action == SEND ? block : NULL,
                     block, size_at(blocks, member));
    }
}

static int alltoall(am_t *am, am_team_t *team, enum call call, struct blocks in, struct blocks out,
                    am_counter_t *done)
{
    size_t total, own_size = size_at(&in, team->members.index);
    int status = add_up(call, team, &out, &total);
    if (status == AM_OK)
        status = add_up(call, team, &in, &total);
    if (status < 0)
        return status;
    if (in.sizes ? own_size != size_at(&out, team->members.index)
                 : overlaps((struct span){in.base, total}, out.base, total))
        return ami_fail(AM_ERR_ARG, "%s: %s", ami_call_names[call],
                        in.sizes ? "this rank's own two sizes differ" : "in and out overlap");
    struct collective *collective;
    union signature signature = {{!done, call, .size = in.size}};
    status = ami_collective_create(am, team, signature, &collective);
    if (status != AM_OK)
        return status;
    if (!in.sizes && in.size <= am->settings.bruck_size && team->members.count >= BRUCK_RANKS_MIN) {
        add_bruck(collective, in.base, out.base, in.size);
    } else {
        const char *own = add_blocks(collective, SEND, &in);
        add_copy(collective, add_blocks(collective, RECEIVE, &out), own, own_size);
    }
    return ami_collective_run(am, collective, done);
}

int am_alltoall(am_t *am, am_team_t *team, const void *in, void *out, size_t size,
                am_counter_t *done)
{
    ENTER(am);
    return alltoall(am, team_or_world(am, team), CALL_ALLTOALL,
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
    return alltoall(am, team_or_world(am, team), CALL_ALLTOALLV,
                    (struct blocks){(char *)in, 0, in_sizes, in_offsets},
                    (struct blocks){out, 0, out_sizes, out_offsets}, done);
}
