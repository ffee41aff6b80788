/* am_mem_share and am_team_mem_share: an allgather of keys. */
#include "am/mem/memory.h"
#include "handlers/coll/collective.h"

#include <stdlib.h>
#include <string.h>

static int import_all(am_t *am, int count, const char *keys, const size_t *sizes,
                      am_remote_t **remotes)
{
    int status = AM_OK;
    for (int member = 0; member < count && status == AM_OK; keys += sizes[member++])
        if (sizes[member])
            status = ami_remote_create(am, keys, sizes[member], &remotes[member]);
    for (int member = 0; member < count && status < 0; member++) {
        if (remotes[member])
            ami_remote_unreference(remotes[member]);
        remotes[member] = NULL;
    }
    return status;
}

static int share(am_t *am, const char *call, am_team_t *team, am_mem_t *mem, am_remote_t **remotes)
{
    if (!remotes || (mem && mem->am != am))
        return ami_fail(AM_ERR_ARG, "%s: remotes is NULL, or mem belongs to another am_t", call);
    if (team->am != am)
        return fail_foreign_team(call);
    int count = team->members.count;
    memset(remotes, 0, (size_t)count * sizeof(am_remote_t *));
    size_t own_size = mem ? mem->key_size : 0, total = 1;
    size_t *sizes = calloc((size_t)count, sizeof *sizes);
    if (!sizes)
        return ami_team_abort(am, team, ami_fail_errno(call));
    int status =
        ami_allgather(am, team, CALL_MEM_SHARE, &own_size, sizes, sizeof own_size, NULL, NULL);
    for (int member = 0; member < count; member++)
        total += sizes[member];
    char *keys = status < 0 ? NULL : malloc(total);
    if (status == AM_OK && !keys)
        status = ami_team_abort(am, team, ami_fail_errno(call));
    if (keys)
        status =
            ami_allgather(am, team, CALL_MEM_SHARE, mem ? mem->key : NULL, keys, 0, sizes, NULL);
    if (keys && status == AM_OK)
        status = import_all(am, count, keys, sizes, remotes);
    free(keys);
    free(sizes);
    return status;
}

int am_mem_share(am_t *am, am_mem_t *mem, am_remote_t **remotes)
{
    ENTER_TO_WAIT(am);
    return share(am, __func__, &am->collectives->world, mem, remotes);
}

int am_team_mem_share(am_t *am, am_team_t *team, am_mem_t *mem, am_remote_t **remotes)
{
    ENTER_TO_WAIT(am);
    return share(am, __func__, team_or_world(am, team), mem, remotes);
}
