/* am_barrier and am_team_barrier. */
#include "handlers/coll/patterns.h"

static int barrier(am_t *am, am_team_t *team, am_counter_t *done)
{
    struct collective *collective;
    union signature signature = {{!done, CALL_BARRIER, .size = 0}};
    int status = ami_collective_create(am, team, signature, &collective);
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
