/* am_reduce, am_allreduce and am_exscan. */
#include "handlers/coll/rooted.h"

#include "am/mem/memory.h"

/* Leaves the result in the root's out. The others' out is work space. */
static void add_reduce(struct collective *collective, const char *own, char *out, size_t count,
                       int member)
{
    struct parts parts = {collective->reduction.element_size, count, NULL};
    size_t size = count * parts.unit_size;
    const struct hierarchy *hierarchy = hierarchy_for(collective->team, size);
    const struct subgroup *local = &hierarchy->local, *global = &hierarchy->global;
    struct root_index root = find_root(collective->team, hierarchy, member);
    if (root.local == NOBODY)
        own = ami_add_tree_reduce(collective, local, 0, own, out, size);
    if (global->index != NOBODY && is_split(collective->team, size)) {
        ami_add_reduce_scatter(collective, global, own, out, &parts);
        ami_add_linear(collective, global, root.global, RECEIVE, out, &parts);
        own = out;
    } else if (global->index != NOBODY) {
        own = ami_add_tree_reduce(collective, global, root.global, own, out, size);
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
    const struct hierarchy *hierarchy = hierarchy_for(collective->team, size);
    const struct subgroup *local = &hierarchy->local, *global = &hierarchy->global;
    if (local->count > 1)
        in = ami_add_tree_reduce(collective, local, 0, in, out, size);
    if (global->index != NOBODY && is_split(collective->team, size)) {
        ami_add_reduce_scatter(collective, global, in, out, &parts);
        ami_add_butterfly_allgather(collective, global, NOBODY, out, &parts);
    } else if (global->index != NOBODY) {
        ami_add_doubling_allreduce(collective, global, in, out, size);
    }
    if (local->count > 1)
        ami_add_tree_broadcast(collective, local, 0, out, size);
}

/* Each member hands its operand to the next. A scan by recursive doubling then runs in out. */
static void add_exscan(struct collective *collective, const char *in, char *out, size_t size)
{
    const struct subgroup *group = &collective->team->members;
    int index = group->index;
    if (index + 1 < group->count) {
        if (index && overlaps((struct span){in, size}, out, size)) {
            char *copy = ami_scratch(collective, size);
            add_copy(collective, copy, in, size);
            in = copy;
        }
        add_send(collective, rank_at(group, index + 1), in, size);
    }
    if (index)
        add_receive(collective, rank_at(group, index - 1), out, size);
    for (int apart = 1; index && apart < group->count; apart *= 2) {
        add_fence(collective);
        if (index + apart < group->count)
            add_send(collective, rank_at(group, index + apart), out, size);
        if (index > apart)
            ami_add_step(collective, RECEIVE, rank_at(group, index - apart), 0, out, out, size);
    }
}

static int reduce(am_t *am, am_team_t *team, enum call call, const void *in, void *out,
                  size_t count, am_type_t type, am_op_t op, int root, am_counter_t *done)
{
    const char *name = ami_call_names[call];
    bool gets_result = call == CALL_EXSCAN ? team->members.index > 0
                                           : call == CALL_ALLREDUCE || root == team->members.index;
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
    if (gets_result && call != CALL_EXSCAN &&
        unlikely(overlaps((struct span){in, size}, out, size))) {
        add_copy(collective, out, in, size); /* the rest is then done in place */
        in = out;
    }
    if (call == CALL_ALLREDUCE)
        ami_add_allreduce(collective, in, out, count);
    else if (call == CALL_EXSCAN)
        add_exscan(collective, in, out, size);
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

int am_exscan(am_t *am, am_team_t *team, const void *in, void *out, size_t count, am_type_t type,
              am_op_t op, am_counter_t *done)
{
    ENTER(am);
    return reduce(am, team_or_world(am, team), CALL_EXSCAN, in, out, count, type, op, 0, done);
}
