/* am_mem_share: an allgather of keys. */
#include "am/mem/memory.h"
#include "handlers/coll/collective.h"

#include <stdlib.h>
#include <string.h>

static int import_all(am_t *am, const char *keys, const size_t *sizes, am_remote_t **remotes)
{
    int status = AM_OK;
    for (int rank = 0; rank < am->size && status == AM_OK; keys += sizes[rank++])
        if (sizes[rank])
            status = ami_remote_create(am, keys, sizes[rank], &remotes[rank]);
    for (int rank = 0; rank < am->size && status < 0; rank++) {
        if (remotes[rank])
            ami_remote_unreference(remotes[rank]);
        remotes[rank] = NULL;
    }
    return status;
}

int am_mem_share(am_t *am, am_mem_t *mem, am_remote_t **remotes)
{
    ENTER_TO_WAIT(am);
    if (!remotes || (mem && mem->am != am))
        return ami_fail(AM_ERR_ARG,
                        "am_mem_share: remotes is NULL, or mem belongs to another am_t");
    memset(remotes, 0, (size_t)am->size * sizeof(am_remote_t *));
    size_t own_size = mem ? mem->key_size : 0, total = 1;
    size_t *sizes = calloc((size_t)am->size, sizeof *sizes);
    am_team_t *world = &am->collectives->world;
    if (!sizes)
        return ami_team_abort(am, world, ami_fail_errno(__func__));
    int status =
        ami_allgather(am, world, CALL_MEM_SHARE, &own_size, sizes, sizeof own_size, NULL, NULL);
    for (int rank = 0; rank < am->size; rank++)
        total += sizes[rank];
    char *keys = status < 0 ? NULL : malloc(total);
    if (status == AM_OK && !keys)
        status = ami_team_abort(am, world, ami_fail_errno(__func__));
    if (keys)
        status =
            ami_allgather(am, world, CALL_MEM_SHARE, mem ? mem->key : NULL, keys, 0, sizes, NULL);
    if (keys && status == AM_OK)
        status = import_all(am, keys, sizes, remotes);
    free(keys);
    free(sizes);
    return status;
}
