/* Barrier, broadcast and the reductions. Small data goes through each host's leader. */
#include "handlers/collective.h"

static uint64_t mix(uint64_t size, uint64_t root, uint64_t type, uint64_t op)
{
    return size + (root + ((type + (op << 3) + 1) << 21)) * UINT64_C(0x9e3779b97f4a7c15);
}

/* Where a root is: its host among the leaders, and its index there if that is this rank's host. */
struct rooting {
    int position, host, index;
};

static int find_root(const am_team_t *team, const char *call, int root, struct rooting *rooting)
{
    if (root < 0 || root >= team->members.count)
        return ami_fail(AM_ERR_ARG, "%s: root %d is not among the team's %d ranks", call, root,
                        team->members.count);
    int position = team->positions[root], host = 0;
    while (team->host_starts[host + 1] <= position)
        host++;
    bool here = team->neighbours.ranks == team->by_host.ranks + team->host_starts[host];
    *rooting = (struct rooting){position, host, here ? position - team->host_starts[host] : NOBODY};
    return AM_OK;
}

static int check_buffers(const char *call, const void *in, const void *out, size_t count,
                         size_t element_size)
{
    size_t size;
    if (__builtin_mul_overflow(count, element_size, &size) || size > PTRDIFF_MAX / 2)
        return ami_fail(AM_ERR_ARG, "%s: no buffer has %zu elements; is the count negative?", call,
                        count);
    return count && (!in || !out) ? ami_fail(AM_ERR_ARG, "%s: a buffer is NULL", call) : AM_OK;
}

static int barrier(am_t *am, am_team_t *team, am_counter_t *done)
{
    struct collective *collective;
    int status = ami_collective_create(am, team, CALL_BARRIER, 0, !done, &collective);
    if (status != AM_OK)
        return status;
    ami_add_barrier(collective);
    return ami_collective_run(am, collective, done);
}

int am_barrier(am_t *am)
{
    ENTER(am);
    return barrier(am, &am->collectives->world, NULL);
}

int am_team_barrier(am_t *am, am_team_t *team, am_counter_t *done)
{
    ENTER(am);
    return barrier(am, team_or_world(am, team), done);
}

static void add_small_broadcast(struct collective *collective, struct rooting root, char *data,
                                size_t size)
{
    const am_team_t *team = collective->team;
    if (root.index != NOBODY)
        ami_add_tree_broadcast(collective, &team->neighbours, root.index, data, size);
    if (team->leaders.index != NOBODY)
        ami_add_tree_broadcast(collective, &team->leaders, root.host, data, size);
    if (root.index == NOBODY)
        ami_add_tree_broadcast(collective, &team->neighbours, 0, data, size);
}

/* Each rank's part goes between it and the root, one way or the other. */
static void add_star(struct collective *collective, int root, char *data, const struct parts *parts,
                     bool from_root)
{
    const struct circle *circle = &collective->team->by_host;
    bool is_root = circle->index == root;
    for (int index = 0; index < circle->count; index++) {
        if (index == root || (!is_root && index != circle->index))
            continue;
        size_t offset = ami_part_offset(parts, index),
               size = ami_part_offset(parts, index + 1) - offset;
        int other = circle->ranks[is_root ? index : root];
        if (is_root == from_root)
            add_send(collective, other, data + offset, size);
        else
            add_receive(collective, other, data + offset, size);
    }
}

/* The root has every part already, so the ring stops short of it. */
static void add_large_broadcast(struct collective *collective, int root, char *data, size_t size)
{
    const struct circle *circle = &collective->team->by_host;
    struct parts parts = {NULL, size, 1, (size_t)circle->count};
    add_star(collective, root, data, &parts, true);
    size_t first = collective->step_count;
    ami_add_ring_allgather(collective, circle, data, &parts);
    for (size_t i = first; i < collective->step_count; i++) {
        if (circle->index == root)
            collective->steps[i].from = NOBODY;
        if (collective->steps[i].to == circle->ranks[root])
            collective->steps[i].to = NOBODY;
    }
}

int am_broadcast(am_t *am, am_team_t *team, void *data, size_t size, int root, am_counter_t *done)
{
    ENTER(am);
    team = team_or_world(am, team);
    struct rooting rooting;
    struct collective *collective;
    int status = find_root(team, __func__, root, &rooting);
    if (status == AM_OK)
        status = check_buffers(__func__, data, data, size, 1);
    if (status == AM_OK)
        status = ami_collective_create(am, team, CALL_BROADCAST, mix(size, (uint64_t)root, 0, 0),
                                       !done, &collective);
    if (status != AM_OK)
        return status;
    if (suits_ring(team, size) && team->members.count > 2)
        add_large_broadcast(collective, rooting.position, data, size);
    else
        add_small_broadcast(collective, rooting, data, size);
    return ami_collective_run(am, collective, done);
}

static const char *add_small_reduce(struct collective *collective, struct rooting root,
                                    const char *own, char *out, size_t size)
{
    const am_team_t *team = collective->team;
    if (root.index == NOBODY)
        own = ami_add_tree_reduce(collective, &team->neighbours, 0, own, out, size);
    if (team->leaders.index != NOBODY)
        own = ami_add_tree_reduce(collective, &team->leaders, root.host, own, out, size);
    if (root.index != NOBODY)
        own = ami_add_tree_reduce(collective, &team->neighbours, root.index, own, out, size);
    return own;
}

static int create_reduction(am_t *am, const char *name, am_team_t *team, const void *in,
                            const void *out, size_t count, am_type_t type, am_op_t op, int root,
                            bool waits, struct collective **collective)
{
    struct reduction reduction;
    int status = ami_find_reduction(am, name, type, op, &reduction);
    if (status == AM_OK)
        status = check_buffers(name, in, out, count, reduction.element_size);
    if (status != AM_OK)
        return status;
    /* Ranks may number their own operations differently. */
    uint64_t parameters =
        op <= AM_XOR ? mix(count, (uint64_t)root + 1, type, (uint64_t)op)
                     : mix(count * reduction.element_size, (uint64_t)root + 1, 0, AM_XOR + 1);
    status = ami_collective_create(am, team, root == NOBODY ? CALL_ALLREDUCE : CALL_REDUCE,
                                   parameters, waits, collective);
    if (status == AM_OK)
        (*collective)->reduction = reduction;
    return status;
}

int am_reduce(am_t *am, am_team_t *team, const void *in, void *out, size_t count, am_type_t type,
              am_op_t op, int root, am_counter_t *done)
{
    ENTER(am);
    team = team_or_world(am, team);
    struct rooting rooting;
    struct collective *collective;
    bool is_root = root == team->members.index;
    int status = find_root(team, __func__, root, &rooting);
    if (status == AM_OK)
        status = create_reduction(am, __func__, team, in, is_root ? out : in, count, type, op, root,
                                  !done, &collective);
    if (status != AM_OK)
        return status;
    size_t element_size = collective->reduction.element_size, size = count * element_size;
    char *partial = is_root ? out : ami_scratch(collective, size);
    if (suits_ring(team, size)) {
        struct parts parts = {NULL, count, element_size, (size_t)team->members.count};
        ami_add_ring_reduce_scatter(collective, &team->by_host, in, partial, &parts);
        add_star(collective, rooting.position, partial, &parts, false);
    } else {
        const char *result = add_small_reduce(collective, rooting, in, partial, size);
        if (is_root)
            add_copy(collective, out, result, size);
    }
    return ami_collective_run(am, collective, done);
}

void ami_add_allreduce(struct collective *collective, const void *in, void *out, size_t count)
{
    const am_team_t *team = collective->team;
    size_t element_size = collective->reduction.element_size, size = count * element_size;
    if (size <= team->am->settings.eager_size && is_flat(team)) {
        ami_add_doubling_allreduce(collective, &team->by_host, in, out, size);
    } else if (suits_ring(team, size)) {
        struct parts parts = {NULL, count, element_size, (size_t)team->members.count};
        ami_add_ring_reduce_scatter(collective, &team->by_host, in, out, &parts);
        ami_add_ring_allgather(collective, &team->by_host, out, &parts);
    } else {
        const char *own = ami_add_tree_reduce(collective, &team->neighbours, 0, in, out, size);
        if (team->leaders.index != NOBODY && size <= team->am->settings.eager_size) {
            ami_add_doubling_allreduce(collective, &team->leaders, own, out, size);
        } else if (team->leaders.index != NOBODY) {
            own = ami_add_tree_reduce(collective, &team->leaders, 0, own, out, size);
            if (team->leaders.index == 0)
                add_copy(collective, out, own, size);
            ami_add_tree_broadcast(collective, &team->leaders, 0, out, size);
        }
        ami_add_tree_broadcast(collective, &team->neighbours, 0, out, size);
    }
}

int am_allreduce(am_t *am, am_team_t *team, const void *in, void *out, size_t count, am_type_t type,
                 am_op_t op, am_counter_t *done)
{
    ENTER(am);
    struct collective *collective;
    int status = create_reduction(am, __func__, team_or_world(am, team), in, out, count, type, op,
                                  NOBODY, !done, &collective);
    if (status != AM_OK)
        return status;
    ami_add_allreduce(collective, in, out, count);
    return ami_collective_run(am, collective, done);
}
