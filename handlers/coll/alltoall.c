/* am_alltoall and am_alltoallv. */
#include "handlers/coll/blocks.h"
#include "handlers/coll/patterns.h"

#include "am/mem/memory.h"

#include <stdlib.h>

/* Block i of the work space has i ranks to go. Each round moves those with one bit of i set. */
static void add_bruck(struct collective *collective, const char *in, char *out, size_t size)
{
    const struct subgroup *group = &collective->team->members;
    size_t count = (size_t)group->count, index = (size_t)group->index;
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
        add_send(collective, rank_at(group, (int)(index + bit)), outgoing, packed);
        add_receive(collective, rank_at(group, (int)index - (int)bit), incoming, packed);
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
    const struct subgroup *group = &collective->team->members;
    size_t offset = 0;
    for (int member = 0; member <= group->index; member++)
        offset += size_at(blocks, member);
    for (int member = group->index;; offset += size_at(blocks, member)) {
        member = wrap(group, member + 1);
        offset = blocks->offsets ? blocks->offsets[member] : member ? offset : 0;
        char *block = blocks->base + offset;
        if (member == group->index)
            return block;
        ami_add_step(collective, action, rank_at(group, member), 0, action == SEND ? block : NULL,
                     block, size_at(blocks, member));
    }
}

/* From the first byte of any block to the last. */
static struct span extent_of(const struct blocks *blocks, int count, size_t total)
{
    if (!blocks->offsets || !total)
        return (struct span){blocks->base, total};
    const char *low = NULL, *high = NULL;
    for (int member = 0; member < count; member++) {
        const char *start = blocks->base + blocks->offsets[member];
        if (!blocks->sizes[member])
            continue;
        low = low && low < start ? low : start;
        high = high > start + blocks->sizes[member] ? high : start + blocks->sizes[member];
    }
    return (struct span){low, (size_t)(high - low)};
}

/* Copies the blocks to the work space, back to back, before anything can arrive on top of them. */
static void set_aside(struct collective *collective, struct blocks *blocks, size_t total)
{
    char *copy = ami_scratch(collective, total), *to = copy;
    if (!copy)
        return;
    for (int member = 0; member < collective->team->members.count; member++) {
        size_t offset = blocks->offsets ? blocks->offsets[member] : (size_t)(to - copy);
        to = mempcpy(to, blocks->base + offset, size_at(blocks, member));
    }
    blocks->base = copy;
    blocks->offsets = NULL;
}

static int by_offset(const void *first, const void *second, void *offsets)
{
    size_t a = ((size_t *)offsets)[*(const int *)first];
    size_t b = ((size_t *)offsets)[*(const int *)second];
    return (a > b) - (a < b);
}

/* Whether each block starts after the last has ended. If not, pair has the first two that fail. */
static bool follow_each_other(const struct blocks *blocks, const int *order, int count, int pair[2])
{
    pair[1] = NOBODY;
    for (int i = 0; i < count; i++) {
        int member = order ? order[i] : i;
        if (!blocks->sizes[member])
            continue;
        pair[0] = pair[1];
        pair[1] = member;
        if (pair[0] != NOBODY &&
            blocks->offsets[member] < blocks->offsets[pair[0]] + blocks->sizes[pair[0]])
            return false;
    }
    return true;
}

/* Two blocks that arrive in one place have no right result. */
static int check_apart(am_t *am, am_team_t *team, const struct blocks *out)
{
    int count = team->members.count, pair[2];
    if (follow_each_other(out, NULL, count, pair))
        return AM_OK;
    int *order = malloc((size_t)count * sizeof *order);
    if (!order)
        return ami_team_abort(am, team, ami_fail_short(am));
    for (int member = 0; member < count; member++)
        order[member] = member;
    qsort_r(order, (size_t)count, sizeof *order, by_offset, (void *)out->offsets);
    bool apart = follow_each_other(out, order, count, pair);
    free(order);
    return apart ? AM_OK
                 : ami_fail(AM_ERR_ARG,
                            "am_alltoallv: the blocks from members %d and %d overlap in out",
                            pair[0], pair[1]);
}

static int alltoall(am_t *am, am_team_t *team, enum call call, struct blocks in, struct blocks out,
                    am_counter_t *done)
{
    int count = team->members.count;
    size_t sent, received, own_size = size_at(&in, team->members.index);
    int status = add_up(call, team, &out, &received);
    if (status == AM_OK)
        status = add_up(call, team, &in, &sent);
    if (status == AM_OK && own_size != size_at(&out, team->members.index))
        status = ami_fail(AM_ERR_ARG, "am_alltoallv: this rank's own two sizes differ");
    if (status == AM_OK && out.offsets)
        status = check_apart(am, team, &out);
    struct collective *collective;
    union signature signature = {{!done, call, .size = in.size}};
    if (status == AM_OK)
        status = ami_collective_create(am, team, signature, &collective);
    if (status != AM_OK)
        return status;
    if (!in.sizes && are_forwarded(team, in.size)) {
        add_bruck(collective, in.base, out.base, in.size); /* which reads all of in first */
    } else {
        struct span source = extent_of(&in, count, sent);
        if (overlaps(extent_of(&out, count, received), source.data, source.size))
            set_aside(collective, &in, sent);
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
