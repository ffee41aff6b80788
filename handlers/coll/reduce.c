/* Broadcast and the reductions. */
#include "handlers/coll/patterns.h"

/* A root's index in each circle: in the wide one its leader's, in another host's NOBODY. */
struct rooting {
    int local, wide;
};

static struct rooting find_root(const am_team_t *team, const struct levels *levels, int root)
{
    int position = team->positions[root], local = position - levels->local.starts[0];
    int wide = position < levels->wide.count ? position : levels->wide.count - 1;
    while (levels->wide.starts[wide] > position)
        wide--;
    return (struct rooting){local >= 0 && local < levels->local.count ? local : NOBODY, wide};
}

static int check_arguments(const char *call, const am_team_t *team, const void *in, const void *out,
                           size_t count, size_t element_size, int root)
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

static void add_broadcast(struct collective *collective, char *data, size_t size, int member)
{
    const struct levels *levels = levels_for(collective->team, size);
    const struct circle *local = &levels->local, *wide = &levels->wide;
    struct rooting root = find_root(collective->team, levels, member);
    if (root.local != NOBODY)
        ami_add_tree_broadcast(collective, local, root.local, data, size);
    if (wide->index != NOBODY && wide->count > 2 && is_split(collective->team, size)) {
        struct parts parts = {1, size, NULL};
        ami_add_star(collective, wide, root.wide, SEND, data, &parts);
        ami_add_spread(collective, wide, root.wide, data, &parts);
    } else if (wide->index != NOBODY) {
        ami_add_tree_broadcast(collective, wide, root.wide, data, size);
    }
    if (root.local == NOBODY)
        ami_add_tree_broadcast(collective, local, 0, data, size);
}

int am_broadcast(am_t *am, am_team_t *team, void *data, size_t size, int root, am_counter_t *done)
{
    ENTER(am);
    team = team_or_world(am, team);
    struct collective *collective;
    union signature signature = {{!done, CALL_BROADCAST, .root = (unsigned)root, .size = size}};
    int status = check_arguments(__func__, team, data, data, size, 1, root);
    if (status == AM_OK)
        status = ami_collective_create(am, team, signature, &collective);
    if (status != AM_OK)
        return status;
    add_broadcast(collective, data, size, root);
    return ami_collective_run(am, collective, done);
}

/* Leaves the result in the root's out. The others' out is work space. */
static void add_reduce(struct collective *collective, const char *own, char *out, size_t count,
                       int member)
{
    struct parts parts = {collective->reduction.element_size, count, NULL};
    size_t size = count * parts.unit_size;
    const struct levels *levels = levels_for(collective->team, size);
    const struct circle *local = &levels->local, *wide = &levels->wide;
    struct rooting root = find_root(collective->team, levels, member);
    if (root.local == NOBODY)
        own = ami_add_tree_reduce(collective, local, 0, own, out, size);
    if (wide->index != NOBODY && is_split(collective->team, size)) {
        ami_add_reduce_scatter(collective, wide, own, out, &parts);
        ami_add_star(collective, wide, root.wide, RECEIVE, out, &parts);
        own = out;
    } else if (wide->index != NOBODY) {
        own = ami_add_tree_reduce(collective, wide, root.wide, own, out, size);
    }
    if (root.local != NOBODY)
        own = ami_add_tree_reduce(collective, local, root.local, own, out, size);
    if (member == collective->team->members.index)
        add_copy(collective, out, own, size);
}

void ami_add_allreduce(struct collective *collective, const void *in, void *out, size_t count)
{
    struct parts parts = {collective->reduction.element_size, count, NULL};
    size_t size = count * parts.unit_size;
    const struct levels *levels = levels_for(collective->team, size);
    const struct circle *local = &levels->local, *wide = &levels->wide;
    if (local->count > 1)
        in = ami_add_tree_reduce(collective, local, 0, in, out, size);
    if (wide->index != NOBODY && is_split(collective->team, size)) {
        ami_add_reduce_scatter(collective, wide, in, out, &parts);
        ami_add_spread(collective, wide, NOBODY, out, &parts);
    } else if (wide->index != NOBODY) {
        ami_add_doubling_allreduce(collective, wide, in, out, size);
    }
    if (local->count > 1)
        ami_add_tree_broadcast(collective, local, 0, out, size);
}

static int reduce(am_t *am, am_team_t *team, enum call call, const void *in, void *out,
                  size_t count, am_type_t type, am_op_t op, int root, am_counter_t *done)
{
    const char *name = ami_call_names[call];
    bool gets_result = call == CALL_ALLREDUCE || root == team->members.index;
    struct reduction reduction;
    int status = ami_find_reduction(am, name, type, op, &reduction);
    if (status == AM_OK)
        status = check_arguments(name, team, in, gets_result ? out : in, count,
                                 reduction.element_size, root);
    if (status != AM_OK)
        return status;
    size_t size = count * reduction.element_size;
    union signature signature = {{!done, call, op < OP_DEFINED ? type : 0,
                                  op < OP_DEFINED ? (unsigned)op : OP_DEFINED, (unsigned)root,
                                  size}};
    struct collective *collective;
    status = ami_collective_create(am, team, signature, &collective);
    if (status != AM_OK)
        return status;
    collective->reduction = reduction;
    if (call == CALL_ALLREDUCE)
        ami_add_allreduce(collective, in, out, count);
    else if (gets_result || (out = ami_scratch(collective, size)))
        add_reduce(collective, in, out, count, root);
    return ami_collective_run(am, collective, done);
}

int am_reduce(am_t *am, am_team_t *team, const void *in, void *out, size_t count, am_type_t type,
              am_op_t op, int root, am_counter_t *done)
{
    ENTER(am);
    return reduce(am, team_or_world(am, team), CALL_REDUCE, in, out, count, type, op, root, done);
}

int am_allreduce(am_t *am, am_team_t *team, const void *in, void *out, size_t count, am_type_t type,
                 am_op_t op, am_counter_t *done)
{
    ENTER(am);
    return reduce(am, team_or_world(am, team), CALL_ALLREDUCE, in, out, count, type, op, 0, done);
}
