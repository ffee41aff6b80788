/* Teams, each of which is a libam team. */
#include "shmem/team.h"

#include <pthread.h>
#include <stdlib.h>

struct am_shmem_team amsh_world, amsh_shared;

static LIST_HEAD(, am_shmem_team) made;
static pthread_mutex_t made_lock = PTHREAD_MUTEX_INITIALIZER;

/* Collective on the parent. Returns false for the colour AM_NO_TEAM. */
static bool join(const char *call, const struct am_shmem_team *parent, int colour, int key,
                 struct am_shmem_team *team)
{
    AWAIT(call, am_team_split(amsh_job.am, parent->team, colour, key, &team->team));
    if (!team->team)
        return false;
    team->me = am_team_rank(amsh_job.am, team->team);
    team->size = am_team_size(amsh_job.am, team->team);
    team->members = amsh_allocate(call, (size_t)team->size, sizeof *team->members);
    for (int i = 0; i < team->size; i++)
        team->members[i] = am_team_member(amsh_job.am, team->team, i);
    return true;
}

static int first_neighbour(void)
{
    am_rank_info_t info;
    int pe = 0;
    while (pe < amsh_job.me &&
           (am_rank_info(amsh_job.am, pe, &info) < 0 || strcmp(info.route, "shm") != 0))
        pe++;
    return pe;
}

void amsh_teams_open(const char *call)
{
    amsh_world = (struct am_shmem_team){
        .handle = SHMEM_TEAM_WORLD, .me = amsh_job.me, .size = amsh_job.size};
    amsh_default_context = (struct am_shmem_context){.team = &amsh_world};
    amsh_shared = (struct am_shmem_team){.handle = SHMEM_TEAM_SHARED};
    join(call, &amsh_world, first_neighbour(), 0, &amsh_shared);
}

static void discard(const char *call, struct am_shmem_team *team)
{
    amsh_contexts_destroy(call, team);
    free(team->members);
}

void amsh_teams_close(void)
{
    for (struct am_shmem_team *team = LIST_FIRST(&made), *next; team; team = next) {
        next = LIST_NEXT(team, entry);
        discard(NULL, team);
        free(team);
    }
    LIST_INIT(&made);
    discard(NULL, &amsh_shared);
    discard(NULL, &amsh_world);
}

static shmem_team_t split(const char *call, const struct am_shmem_team *parent, int colour, int key,
                          const shmem_team_config_t *config, long mask)
{
    struct am_shmem_team *team = amsh_allocate(call, 1, sizeof *team);
    if (!join(call, parent, colour, key, team)) {
        free(team);
        return SHMEM_TEAM_INVALID;
    }
    team->handle = team;
    team->num_contexts = config && mask & SHMEM_TEAM_NUM_CONTEXTS ? config->num_contexts : 0;
    pthread_mutex_lock(&made_lock);
    LIST_INSERT_HEAD(&made, team, entry);
    pthread_mutex_unlock(&made_lock);
    return team;
}

ROUTINE(int, shmem_team_split_strided, shmem_team_t parent_team, int start, int stride, int size,
        const shmem_team_config_t *config, long config_mask, shmem_team_t *new_team)
{
    const struct am_shmem_team *parent = team_of(CALL, parent_team);
    *new_team = SHMEM_TEAM_INVALID;
    long last = start + (long)stride * ((long)size - 1);
    if (!parent || size < 1 || (stride == 0 && size > 1) || !is_index(start, parent->size) ||
        last < 0 || last >= parent->size)
        return -1;
    int distance = parent->me - start, index = stride ? distance / stride : 0;
    bool is_member = is_index(index, size) && index * stride == distance;
    *new_team = split(CALL, parent, is_member ? 0 : AM_NO_TEAM, index, config, config_mask);
    return 0;
}

ROUTINE(int, shmem_team_split_2d, shmem_team_t parent_team, int xrange,
        const shmem_team_config_t *xaxis_config, long xaxis_mask, shmem_team_t *xaxis_team,
        const shmem_team_config_t *yaxis_config, long yaxis_mask, shmem_team_t *yaxis_team)
{
    const struct am_shmem_team *parent = team_of(CALL, parent_team);
    *xaxis_team = *yaxis_team = SHMEM_TEAM_INVALID;
    if (!parent || xrange < 1)
        return -1;
    *xaxis_team = split(CALL, parent, parent->me / xrange, 0, xaxis_config, xaxis_mask);
    *yaxis_team = split(CALL, parent, parent->me % xrange, 0, yaxis_config, yaxis_mask);
    return 0;
}

ROUTINE(void, shmem_team_destroy, shmem_team_t team)
{
    if (!team_of(CALL, team))
        return;
    if (team == SHMEM_TEAM_WORLD || team == SHMEM_TEAM_SHARED)
        amsh_fail(CALL, "a predefined team cannot be destroyed");
    pthread_mutex_lock(&made_lock);
    LIST_REMOVE(team, entry);
    pthread_mutex_unlock(&made_lock);
    discard(CALL, team);
    require_ok(CALL, am_team_release(amsh_job.am, team->team));
    free(team);
}

ROUTINE(int, shmem_team_my_pe, shmem_team_t team)
{
    const struct am_shmem_team *known = team_of(CALL, team);
    return known ? known->me : -1;
}

ROUTINE(int, shmem_team_n_pes, shmem_team_t team)
{
    const struct am_shmem_team *known = team_of(CALL, team);
    return known ? known->size : -1;
}

ROUTINE(int, shmem_team_get_config, shmem_team_t team, long config_mask,
        shmem_team_config_t *config)
{
    const struct am_shmem_team *known = team_of(CALL, team);
    if (!known || config_mask & ~SHMEM_TEAM_NUM_CONTEXTS || (config_mask && !config))
        return -1;
    if (config_mask)
        config->num_contexts = known->num_contexts;
    return 0;
}

ROUTINE(int, shmem_team_translate_pe, shmem_team_t src_team, int src_pe, shmem_team_t dest_team)
{
    const struct am_shmem_team *from = team_of(CALL, src_team), *to = team_of(CALL, dest_team);
    if (!from || !to || !is_index(src_pe, from->size))
        return -1;
    int pe = member_of(from, src_pe);
    if (!to->members)
        return pe;
    for (int i = 0; i < to->size; i++)
        if (to->members[i] == pe)
            return i;
    return -1;
}

ROUTINE(void *, shmem_team_ptr, shmem_team_t team, const void *dest, int pe)
{
    const struct am_shmem_team *known = team_of(CALL, team);
    return known && is_index(pe, known->size) ? find_mapped(dest, 1, member_of(known, pe)) : NULL;
}
