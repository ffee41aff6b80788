/* am_broadcast. */
#include "handlers/coll/rooted.h"

static void add_broadcast(struct collective *collective, char *data, size_t size, int member)
{
    const struct hierarchy *hierarchy = hierarchy_for(collective->team, size);
    const struct subgroup *local = &hierarchy->local, *global = &hierarchy->global;
    struct root_index root = find_root(collective->team, hierarchy, member);
    if (root.local != NOBODY)
        ami_add_tree_broadcast(collective, local, root.local, data, size);
    if (global->index != NOBODY && global->count > 2 && is_split(collective->team, size)) {
        struct parts parts = {1, size, NULL};
        ami_add_linear(collective, global, root.global, SEND, data, &parts);
        ami_add_butterfly_allgather(collective, global, root.global, data, &parts);
    } else if (global->index != NOBODY) {
        ami_add_tree_broadcast(collective, global, root.global, data, size);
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
