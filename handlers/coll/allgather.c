/* am_allgather and am_allgatherv. */
#include "handlers/coll/blocks.h"
#include "handlers/coll/patterns.h"

/*
 * The blocks are gathered in host order, so that each host's travel as one. Only the first step
 * reads in, so it may lie anywhere in out.
 */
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
            offsets[ami_position_of(team, member) + 1] = size_at(out, member);
        for (int position = 0; position < count; position++)
            offsets[position + 1] += offsets[position];
    }
    struct parts parts = {out->size, 0, offsets};
    const struct hierarchy *hierarchy = hierarchy_for(team, total);
    const struct subgroup *local = &hierarchy->local, *global = &hierarchy->global;
    add_copy(collective, data + part_offset(local, &parts, local->index), in,
             size_at(out, team->members.index));
    ami_add_dissemination(collective, local, data, &parts);
    if (global->index != NOBODY && is_split(team, total))
        ami_add_butterfly_allgather(collective, global, NOBODY, data, &parts);
    else if (global->index != NOBODY)
        ami_add_dissemination(collective, global, data, &parts);
    if (local->count > 1)
        ami_add_tree_broadcast(collective, local, 0, data, total);
    char *to = out->base;
    for (int member = 0; member < count && data != out->base; member++) {
        const size_t *block = &offsets[ami_position_of(team, member)];
        add_copy(collective, to, data + block[0], block[1] - block[0]);
        to += block[1] - block[0];
    }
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
